//! The kinds of rule that validation applies, and the problems found so far.

use std::net::IpAddr;

use cloud::Problem;

use super::tags::{MAX_SERVER_TAG_CHARS, is_server_tag};

/// Each entry costs a look-up or a resource.
const MAX_ENTRIES: usize = 64;
/// Of metadata, descriptions and Neutron's tags.
pub(super) const MAX_TEXT_CHARS: usize = 255;

#[derive(Default)]
pub(super) struct Rules(pub(super) Vec<Problem>);

impl Rules {
    pub(super) fn refuse_if(&mut self, broken: bool, path: impl Into<String>, remedy: &str) {
        if broken {
            self.0.push(Problem::invalid(path, remedy));
        }
    }

    /// Visits each entry of a list of bounded length, with its path.
    pub(super) fn each<'a, T>(
        &mut self,
        path: &str,
        list: &'a [T],
        mut check: impl FnMut(&mut Self, &str, &'a T),
    ) {
        self.refuse_if(
            list.len() > MAX_ENTRIES,
            path,
            &format!("may have {MAX_ENTRIES} entries at most"),
        );
        for (index, entry) in list.iter().enumerate().take(MAX_ENTRIES) {
            check(self, &format!("{path}[{index}]"), entry);
        }
    }

    pub(super) fn text(&mut self, path: &str, text: &str) {
        self.refuse_if(
            text.chars().count() > MAX_TEXT_CHARS,
            path,
            &format!("may have {MAX_TEXT_CHARS} characters at most"),
        );
        // The cloud answers 500, which would be retried for ever.
        self.refuse_if(
            text.chars().any(|c| c.len_utf8() == 4),
            path,
            "holds a character that OpenStack cannot store, such as an emoji; remove it",
        );
    }

    pub(super) fn server_tag(&mut self, path: &str, tag: &str) {
        if is_server_tag(tag) {
            self.text(path, tag);
        } else {
            self.refuse_if(
                true,
                path,
                &format!("must have 1 to {MAX_SERVER_TAG_CHARS} characters, without / or a comma"),
            );
        }
    }

    pub(super) fn port_tags(&mut self, path: &str, tags: &[String]) {
        self.each(path, tags, |rules, path, tag| {
            rules.refuse_if(tag.is_empty(), path, "must not be empty");
            rules.text(path, tag);
        });
    }

    pub(super) fn address(&mut self, path: String, address: &str) {
        self.refuse_if(
            !address.is_empty() && address.parse::<IpAddr>().is_err(),
            path,
            "must be an IP address",
        );
    }

    pub(super) fn mac_address(&mut self, path: String, mac: &str) {
        let digits = mac.replace([':', '-', '.'], "");
        let valid = digits.len() == 12 && digits.chars().all(|c| c.is_ascii_hexdigit());
        self.refuse_if(
            !mac.is_empty() && !valid,
            path,
            "must be a MAC address such as fa:16:3e:00:00:01",
        );
    }
}
