//! Lists and their filters.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::Value;

use super::{Kind, visible};
use crate::openstack::cloud::Cloud;
use crate::openstack::document::Document;
use crate::openstack::http::{Answer, Refusal, Request};

/// One key of a query, with its values in lower case. A repeated key means "or".
struct Filter<'a> {
    key: &'a str,
    wanted: HashSet<String>,
}

impl Filter<'_> {
    fn selects(&self, document: &Value) -> bool {
        match document.at(self.key) {
            // The usual case, and it must stay quick with a hundred IDs and thousands of ports.
            Value::String(text) => self.wanted.contains(&text.to_lowercase()),
            Value::Array(fixed_ips) if self.key == "fixed_ips" => {
                let mut parts = self
                    .wanted
                    .iter()
                    .filter_map(|wanted| wanted.split_once('='));
                parts.all(|(key, wanted)| fixed_ips.iter().any(|fixed| fixed.matches(key, wanted)))
            }
            _ => self
                .wanted
                .iter()
                .any(|wanted| document.matches(self.key, wanted)),
        }
    }
}

pub(super) fn list(cloud: &Cloud, request: &Request, kind: Kind) -> Answer {
    let keys = request
        .filters()
        .filter(|key| !key.contains("tags"))
        .unique();
    let filter = |key| Filter {
        key,
        wanted: request.parameters(key).map(str::to_lowercase).collect(),
    };
    let filters = keys.map(filter).collect_vec();
    if let Some(Filter { key, .. }) = filters.iter().find(|filter| !kind.filters_by(filter.key)) {
        return Err(Refusal::invalid(format!(
            "['{key}'] is invalid attribute for filtering"
        )));
    }
    if let Some(marker) = request.parameter("marker") {
        cloud.neutron.find(kind, &request.caller, marker)?;
    }
    let documents = (cloud.neutron.all(kind))
        .filter(|document| filters.iter().all(|filter| filter.selects(document)))
        .filter(|document| visible(document, &request.caller))
        .filter(|document| request.is_past_marker(document.text("id")))
        .filter(|document| request.selects_tags(&document.texts("tags")));
    let mut page = request.page(documents.cloned(), cloud.page_size(usize::MAX));
    if request.parameter("fields").is_some() {
        for fields in page.items.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|key, _| request.parameters("fields").contains(key.as_str()));
        }
    }
    page.reply(&kind.plural(), request)
}
