//! The checks that Nova makes on a body before it looks anything up.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::openstack::document::{Document, keys, unstorable};
use crate::openstack::http::{Answer, Refusal, require};

/// The fields of a server, and the microversion that brought each.
const SERVER_FIELDS: [(&str, u32); 16] = [
    ("name", 1),
    ("flavorRef", 1),
    ("imageRef", 1),
    ("adminPass", 1),
    ("availability_zone", 1),
    ("key_name", 1),
    ("metadata", 1),
    ("config_drive", 1),
    ("networks", 1),
    ("security_groups", 1),
    ("user_data", 1),
    ("block_device_mapping_v2", 1),
    ("OS-DCF:diskConfig", 1),
    ("description", 19),
    ("tags", 52),
    ("hostname", 90),
];

/// Nova's message repeats the value, even when that is user data.
pub(super) fn invalid(field: &str, value: &str, problem: &str) -> Refusal {
    Refusal::invalid(format!(
        "Invalid input for field/attribute {field}. Value: {value}. '{value}' {problem}"
    ))
}

pub(super) fn only(field: &str, document: &Value, allowed: impl Fn(&str) -> bool) -> Answer<()> {
    match keys(document).find(|key| !allowed(key)) {
        None => Ok(()),
        Some(key) => Err(Refusal::invalid(format!(
            "Invalid input for field/attribute {field}. Value: {document}. \
             Additional properties are not allowed ('{key}' was unexpected)"
        ))),
    }
}

pub(super) fn server(server: &Value, version: u32) -> Answer<()> {
    let known = |key: &str| {
        SERVER_FIELDS
            .iter()
            .any(|&(name, since)| name == key && version >= since)
    };
    only("server", server, known)?;
    for key in keys(server).filter(|&key| key != "description") {
        require!(
            server.has(key),
            invalid(key, "None", "is not of the right type")
        );
    }
    require!(
        version < 37 || server.has("networks"),
        invalid("server", "networks", "is a required property")
    );
    length("name", server.text("name"), 1, 255)?;
    for key in ["availability_zone", "key_name"]
        .into_iter()
        .filter(|key| server.has(key))
    {
        length(key, server.text(key), 1, 255)?;
    }
    let user_data = server.text("user_data");
    length("user_data", user_data, 0, 65_535)?;
    require!(
        BASE64_STANDARD.decode(user_data).is_ok(),
        invalid("user_data", user_data, "is not a 'base64'")
    );
    for device in server.list("block_device_mapping_v2") {
        only("block_device_mapping_v2", device, |key| match key {
            "tag" => version >= 42,
            "volume_type" => version >= 67,
            _ => true,
        })?;
    }
    tags(&server.texts("tags"))
}

pub(super) fn tags(tags: &[&str]) -> Answer<()> {
    require!(
        tags.len() <= 50,
        invalid("tags", &tags.join(", "), "is too long")
    );
    for tag in tags {
        length("tags", tag, 1, 60)?;
        require!(
            !tag.contains(['/', ',']),
            invalid("tags", tag, "does not match '^[^,/]*$'")
        );
    }
    Ok(())
}

pub(super) fn metadata(metadata: &Value) -> Answer<BTreeMap<String, String>> {
    let entry = |key: &str| {
        length("metadata", key, 1, 255)?;
        let plain = key
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "-_:. ".contains(it));
        require!(
            plain,
            invalid("metadata", key, "does not match any of the regexes")
        );
        require!(
            metadata.at(key).is_string(),
            invalid(key, key, "is not of type 'string'")
        );
        let value = metadata.text(key);
        length(key, value, 0, 255)?;
        require!(
            !unstorable(value),
            500,
            "Unexpected API Error. <class 'oslo_db.exception.DBDataError'>"
        );
        Ok((key.to_owned(), value.to_owned()))
    };
    keys(metadata).map(entry).collect()
}

fn length(field: &str, value: &str, least: usize, most: usize) -> Answer<()> {
    let length = value.chars().count();
    require!(length >= least, invalid(field, value, "is too short"));
    require!(length <= most, invalid(field, value, "is too long"));
    Ok(())
}
