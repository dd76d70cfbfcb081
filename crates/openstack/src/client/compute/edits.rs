//! A server's tags and metadata.

use std::collections::BTreeMap;

use cloud::http::Effect;
use cloud::{Error, Result};
use http::Method;
use serde_json::json;

use super::Compute;

impl<'a> Compute<'a> {
    pub async fn add_tag(self, id: &'a str, tag: &'a str) -> Result<()> {
        let path = ["servers", id, "tags", segment(tag)?];
        let call = self.call("tag_server", Method::PUT, &path).await?;
        call.done().await
    }

    pub async fn remove_tag(self, id: &'a str, tag: &'a str) -> Result<()> {
        let path = ["servers", id, "tags", segment(tag)?];
        let call = self.call("untag_server", Method::DELETE, &path).await?;
        call.done().await
    }

    pub async fn merge_metadata(self, id: &'a str, items: &BTreeMap<String, String>) -> Result<()> {
        let path = ["servers", id, "metadata"];
        let call = self.call("set_server_metadata", Method::POST, &path);
        (call.await?.body(json!({"metadata": items})))
            .effect(Effect::IdempotentWrite)
            .done()
            .await
    }

    pub async fn remove_metadata(self, id: &'a str, key: &'a str) -> Result<()> {
        let path = ["servers", id, "metadata", segment(key)?];
        let call = self.call("unset_server_metadata", Method::DELETE, &path);
        call.await?.done().await
    }
}

/// A URL drops such a segment, and the request would then be about the whole list.
fn segment(text: &str) -> Result<&str> {
    let visible = text.replace(['\t', '\n', '\r'], "");
    if matches!(&*visible, "" | "." | "..") {
        return Err(Error::invalid(format!(
            "{text:?} cannot be named in a request to Nova; revert the edit, or replace the Machine"
        )));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_tag_stands_for_all_tags() {
        for (tag, is_sent) in [("a.b", true), ("...", true), (".", false), ("..", false)] {
            assert_eq!(super::segment(tag).is_ok(), is_sent, "{tag}");
        }
    }
}
