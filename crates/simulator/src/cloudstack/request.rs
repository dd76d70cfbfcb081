//! The parameters of one call, and the check of their signature.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;
use jiff::Timestamp;
use ring::hmac;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::refusal::{Refusal, Reply};

const MAX_STRING: usize = 255;

pub(super) struct Params {
    /// Sorted by name as sent, which is the order of signing.
    pairs: BTreeMap<String, String>,
    pub posted: bool,
}

impl Params {
    pub(super) fn parse(query: &str, form: &[u8], posted: bool) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes())
            .chain(form_urlencoded::parse(form))
            .map(|(name, value)| (name.into_owned(), value.into_owned()))
            .collect();
        Self { pairs, posted }
    }

    pub(super) fn command(&self) -> &str {
        self.pairs.get("command").map_or("", String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let mut pairs = self.pairs.iter();
        let (_, value) = pairs.find(|(sent, _)| sent.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    pub(super) fn required(&self, name: &str) -> Reply<&str> {
        self.get(name).ok_or_else(|| {
            let command = self.command().to_lowercase();
            Refusal::parameter(format!(
                "Unable to execute API command {command} due to missing parameter {name}"
            ))
        })
    }

    pub(super) fn text(&self, name: &str) -> Reply<Option<&str>> {
        match self.get(name) {
            Some(value) if value.chars().count() > MAX_STRING => Err(Refusal::parameter(format!(
                "Value greater than max allowed length {MAX_STRING} for param: {name}"
            ))),
            value => Ok(value),
        }
    }

    pub(super) fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)
            .map(|value| value.eq_ignore_ascii_case("true"))
    }

    pub(super) fn number(&self, name: &str) -> Reply<Option<usize>> {
        let invalid = |_| Refusal::parameter(format!("Invalid value for parameter {name}"));
        self.get(name)
            .map(|value| value.parse().map_err(invalid))
            .transpose()
    }

    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        self.get(name)
            .map_or_else(Vec::new, |list| list.split(',').collect())
    }

    /// The entries `name[i].field=value`, in the order of `i`.
    pub(super) fn maps(&self, name: &str) -> Reply<Vec<BTreeMap<&str, &str>>> {
        let mut maps = BTreeMap::<usize, BTreeMap<_, _>>::new();
        for (sent, value) in &self.pairs {
            let Some((_, rest)) = sent
                .split_once('[')
                .filter(|(map, _)| map.eq_ignore_ascii_case(name))
            else {
                continue;
            };
            let (index, field) = rest
                .split_once("].")
                .and_then(|(index, field)| Some((index.parse().ok()?, field)))
                .ok_or_else(|| Refusal::new(430, format!("Unable to decode parameter {sent}")))?;
            maps.entry(index).or_default().insert(field, value.as_str());
        }
        Ok(maps.into_values().collect())
    }

    pub(super) fn verify(&self, api_key: &str, secret_key: &str, now: Timestamp) -> Reply<()> {
        let signed = (self.pairs.iter())
            .filter(|(name, _)| !name.eq_ignore_ascii_case("signature"))
            .map(|(name, value)| {
                let encoded: String = form_urlencoded::byte_serialize(value.as_bytes()).collect();
                format!("{name}={}", encoded.replace('+', "%20"))
            })
            .join("&")
            .to_lowercase();
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, secret_key.as_bytes());
        let signature = STANDARD.encode(hmac::sign(&key, signed.as_bytes()));
        let expires = self
            .get("expires")
            .and_then(|time| time.parse::<Timestamp>().ok());
        let fresh =
            self.get("signatureVersion") != Some("3") || expires.is_some_and(|time| time >= now);
        let genuine =
            self.get("apiKey") == Some(api_key) && self.get("signature") == Some(&signature);
        (genuine && fresh)
            .then_some(())
            .ok_or_else(Refusal::unauthorized)
    }

    /// The body of a list: the page that was asked for, and the count over all pages.
    pub(super) fn page(&self, item: &str, rows: Vec<Value>, max_size: usize) -> Reply {
        let (page, size) = match (self.number("page")?, self.number("pagesize")?) {
            (None, None) => (1, max_size),
            (Some(page @ 1..), Some(size)) if size <= max_size => (page, size),
            (Some(_), Some(_)) => {
                return Err(Refusal::parameter(format!(
                    "Page size can't exceed max allowed page size value: {max_size}"
                )));
            }
            _ => {
                return Err(Refusal::parameter(
                    "\"page\" and \"pagesize\" must be specified together",
                ));
            }
        };
        let count = rows.len();
        let rows = rows
            .into_iter()
            .skip((page - 1).saturating_mul(size))
            .take(size)
            .collect_vec();
        Ok(match (count, rows.is_empty()) {
            (0, _) => json!({}),
            (_, true) => json!({"count": count}),
            _ => json!({"count": count, item: rows}),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verifies(query: &str, now: &str) -> bool {
        let params = Params::parse(query, b"apiKey=Test-Key_1&response=json", true);
        params
            .verify("Test-Key_1", "Test-Secret_1", now.parse().unwrap())
            .is_ok()
    }

    #[test]
    fn a_signature_holds_until_it_expires() {
        let query = "command=listVirtualMachines&keyword=a+b*c%2Bd/%C3%A9:(x)&signatureVersion=3\
                     &expires=2030-01-02T03:04:05%2B0000&signature=LuVQX/vPrpXSUGeD3PHVGLT2pYQ%3D";
        assert!(verifies(query, "2030-01-02T03:04:05Z"));
        assert!(!verifies(query, "2030-01-02T03:04:06Z"));
        assert!(!verifies(
            &query.replace("(x)", "(y)"),
            "2030-01-01T00:00:00Z"
        ));
    }

    #[test]
    fn a_tilde_must_be_escaped_for_signing() {
        let signed = |signature| format!("command=listZones&keyword=a~b&signature={signature}");
        assert!(verifies(
            &signed("fkvyrYJvHb2TOUPYXuwjR2UrZmE%3D"),
            "2030-01-01T00:00:00Z"
        ));
        assert!(!verifies(
            &signed("YdIaXp8llT1/Q5T5Xaq5KDjqEzI%3D"),
            "2030-01-01T00:00:00Z"
        ));
    }

    #[test]
    fn lists_are_paged() {
        let page = |query: &str, rows: u8| {
            let rows = (0..rows).map(Value::from).collect();
            Params::parse(query, b"", false)
                .page("vm", rows, 2)
                .map_err(|refusal| refusal.code)
        };
        assert_eq!(page("", 0), Ok(json!({})));
        assert_eq!(page("", 3), Ok(json!({"count": 3, "vm": [0, 1]})));
        assert_eq!(
            page("page=2&pagesize=2", 3),
            Ok(json!({"count": 3, "vm": [2]}))
        );
        assert_eq!(page("page=3&pagesize=2", 3), Ok(json!({"count": 3})));
        assert_eq!(page("page=1", 3), Err(431));
        assert_eq!(page("page=1&pagesize=3", 3), Err(431));
    }
}
