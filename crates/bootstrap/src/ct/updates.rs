//! `update` and `locksmith`, which share one file.

use itertools::Itertools;
use serde_json::{Value, json};

use super::daemons::quote;
use super::shape::{Shape, Shape::*, require, text};
use super::storage::data_url;

pub(super) const UPDATE: Shape =
    Finished(&Fields(&[("group", Text), ("server", Text)]), |update| {
        let known = is_one_of(text(update, "group"), "stable beta alpha");
        require(
            known || update.contains_key("server"),
            "group must be stable, beta or alpha, unless server is set",
        )
    });

pub(super) const LOCKSMITH: Shape = Finished(
    &Fields(&[
        (
            "reboot_strategy",
            Optional(&Checked(|name| {
                require(
                    name.is_empty() || is_one_of(name, "reboot etcd-lock off"),
                    "must be reboot, etcd-lock or off",
                )
            })),
        ),
        (
            "window_start",
            Optional(&Checked(|start| {
                require(is_window_start(start), "must be like 23:00 or Sun 23:00")
            })),
        ),
        (
            "window_length",
            Optional(&Checked(|length| {
                require(
                    length.is_empty() || api::duration::parse(length).is_ok(),
                    "must be a duration such as 1h30m",
                )
            })),
        ),
        ("group", Optional(&Text)),
        ("etcd_endpoints", Optional(&Text)),
        ("etcd_cafile", Optional(&Text)),
        ("etcd_certfile", Optional(&Text)),
        ("etcd_keyfile", Optional(&Text)),
    ]),
    |locksmith| {
        let both_or_neither =
            text(locksmith, "windowStart").is_empty() == text(locksmith, "windowLength").is_empty();
        require(
            both_or_neither,
            "window_start and window_length need each other",
        )
    },
);

const LOCKSMITH_VARIABLES: [(&str, &str); 8] = [
    ("rebootStrategy", "REBOOT_STRATEGY"),
    ("windowStart", "LOCKSMITHD_REBOOT_WINDOW_START"),
    ("windowLength", "LOCKSMITHD_REBOOT_WINDOW_LENGTH"),
    ("group", "LOCKSMITHD_GROUP"),
    ("etcdEndpoints", "LOCKSMITHD_ENDPOINT"),
    ("etcdCafile", "LOCKSMITHD_ETCD_CAFILE"),
    ("etcdCertfile", "LOCKSMITHD_ETCD_CERTFILE"),
    ("etcdKeyfile", "LOCKSMITHD_ETCD_KEYFILE"),
];

pub(super) fn file(update: Option<Value>, locksmith: Option<Value>) -> Option<Value> {
    fn setting<'a>(section: &'a Option<Value>, key: &str) -> Option<&'a str> {
        section.as_ref()?.get(key)?.as_str()
    }
    let group = setting(&update, "group").map(|group| format!("GROUP={}", group.to_lowercase()));
    let server = setting(&update, "server").map(|server| format!("SERVER={server}"));
    let variables = LOCKSMITH_VARIABLES
        .iter()
        .filter_map(|(key, name)| Some(format!("{name}={}", quote(setting(&locksmith, key)?))));
    // The first line is the group's, even when there is none.
    let contents = [group.unwrap_or_default()]
        .into_iter()
        .chain(server)
        .chain(variables)
        .join("\n");
    (!contents.is_empty()).then(|| {
        json!({
            "filesystem": "root",
            "path": "/etc/coreos/update.conf",
            "mode": 0o644,
            "contents": { "source": data_url(&contents), "verification": {} },
        })
    })
}

fn is_one_of(word: &str, words: &str) -> bool {
    words
        .split(' ')
        .any(|known| known.eq_ignore_ascii_case(word))
}

fn is_window_start(start: &str) -> bool {
    let is_time = |time| jiff::civil::Time::strptime("%H:%M", time).is_ok();
    match start.split_whitespace().collect_vec().as_slice() {
        [] => true,
        [time] => is_time(time),
        [day, time] => is_one_of(day, "sun mon tue wed thu fri sat") && is_time(time),
        _ => false,
    }
}
