//! The `ct` postprocessor: a Container Linux Config becomes Ignition 2.2.0.
//!
//! The result is that of container-linux-config-transpiler 0.9.0 for the platform `openstack-metadata`, with
//! its warnings as errors. Each section is described by a [`Shape`], which checks and converts it.

mod daemons;
mod options;
mod shape;
mod storage;
#[cfg(test)]
mod tests;
mod units;
mod updates;

use serde_json::{Value, json};

use shape::{Object, Rule, Shape, Shape::*, append, text};

/// Names a place by the keys that `ct` knows, and so never quotes the input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{path}{}{problem}", if path.is_empty() { "" } else { ": " })]
pub struct Error {
    path: String,
    problem: String,
}

impl Error {
    fn new(path: &str, problem: impl ToString) -> Self {
        Self {
            path: path.to_owned(),
            problem: problem.to_string(),
        }
    }
}

pub(crate) fn transpile(yaml: &[u8]) -> Result<String, Error> {
    let config = api::document::parse_verbatim(yaml).map_err(|error| Error::new("", error))?;
    if config.is_null() {
        return Err(Error::new("", "the config is empty"));
    }
    Ok(CONFIG.read(&config, "")?.to_string())
}

const CONFIG: Shape = Finished(
    &Fields(&[
        ("ignition", IGNITION),
        ("storage", storage::STORAGE),
        ("systemd", units::SYSTEMD),
        ("networkd", units::NETWORKD),
        (
            "passwd",
            Fields(&[("users", List(&USER)), ("groups", List(&GROUP))]),
        ),
        ("docker", Optional(&daemons::DOCKER)),
        ("etcd", Optional(&Custom(daemons::etcd))),
        ("flannel", Optional(&Custom(daemons::flannel))),
        ("update", Optional(&updates::UPDATE)),
        ("locksmith", Optional(&updates::LOCKSMITH)),
    ]),
    expand_shorthands,
);

/// Ignition has no sections for these daemons: they become units and a file.
fn expand_shorthands(config: &mut Object) -> Rule {
    let mut units = daemons::metadata_units().to_vec();
    units.extend(
        ["docker", "etcd", "flannel"]
            .iter()
            .filter_map(|key| config.remove(*key)),
    );
    if let Some(Value::Object(systemd)) = config.get_mut("systemd")
        && let Some(Value::Array(written)) = systemd.insert("units".to_owned(), units.into())
    {
        append(systemd, "units", written);
    }
    let file = updates::file(config.remove("update"), config.remove("locksmith"));
    if let (Some(Value::Object(storage)), Some(file)) = (config.get_mut("storage"), file) {
        append(storage, "files", [file]);
    }
    Ok(())
}

const IGNITION: Shape = Finished(
    &Fields(&[
        (
            "config",
            Fields(&[
                ("append", List(&REFERENCE)),
                ("replace", Optional(&REFERENCE)),
            ]),
        ),
        (
            "timeouts",
            Fields(&[
                ("http_response_headers", Optional(&Integer)),
                ("http_total", Optional(&Integer)),
            ]),
        ),
        (
            "security",
            Fields(&[(
                "tls",
                Fields(&[("certificate_authorities", List(&REFERENCE))]),
            )]),
        ),
    ]),
    |ignition| {
        ignition.insert("version".to_owned(), json!("2.2.0"));
        Ok(())
    },
);

const REFERENCE: Shape = Fields(&[("source", URL), ("verification", VERIFICATION)]);

const URL: Shape = Checked(
    |source| match url::Url::parse(source).as_ref().map(url::Url::scheme) {
        _ if source.is_empty() => Ok(()),
        Ok("data") if source.contains(',') => Ok(()),
        Ok("http" | "https" | "oem" | "tftp" | "s3") => Ok(()),
        _ => Err("must be a URL with the scheme http, https, tftp, s3, oem or data"),
    },
);

const VERIFICATION: Shape = Finished(
    &Fields(&[("hash", Fields(&[("function", Text), ("sum", Text)]))]),
    |verification| {
        let Some(Value::Object(hash)) = verification.remove("hash") else {
            return Ok(());
        };
        match (text(&hash, "function"), text(&hash, "sum")) {
            ("", "") => {}
            ("sha512", sum) if sum.len() == 128 => {
                verification.insert("hash".to_owned(), format!("sha512-{sum}").into());
            }
            _ => return Err("hash needs the function sha512 and a sum of 128 digits"),
        }
        Ok(())
    },
);

const CREATE: Shape = Optional(&Custom(|_, path| {
    Err(Error::new(
        path,
        "is no longer read; move its keys up one level",
    ))
}));

const USER: Shape = Fields(&[
    ("name", Text),
    ("password_hash", Optional(&Text)),
    ("ssh_authorized_keys", List(&Text)),
    ("create", CREATE),
    ("uid", Optional(&Integer)),
    ("gecos", Text),
    ("home_dir", Text),
    ("no_create_home", Flag),
    ("primary_group", Text),
    ("groups", List(&Text)),
    ("no_user_group", Flag),
    ("system", Flag),
    ("no_log_init", Flag),
    ("shell", Text),
]);

const GROUP: Shape = Fields(&[
    ("name", Text),
    ("gid", Optional(&Integer)),
    ("password_hash", Text),
    ("system", Flag),
]);
