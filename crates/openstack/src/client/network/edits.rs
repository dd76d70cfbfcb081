//! Changes to lists that others write to as well.

use cloud::Result;
use cloud::lifecycle::Diff;
use http::Method;
use serde::Serialize;
use serde_json::json;

use super::{AddressPair, Networking, Port, Taggable};

/// Each list that is given replaces the port's, even if it is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct PortSecurity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub security_groups: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowed_address_pairs: Option<Vec<AddressPair>>,
}

impl<'a> Networking<'a> {
    /// Fails if the port has changed since it was read.
    pub async fn secure(self, port: &'a Port, security: &PortSecurity) -> Result<()> {
        let call = self.call("secure_port", Method::PUT, &["ports", &port.id]);
        let call = call.body(json!({"port": security}));
        call.if_revision(port.revision_number).done().await
    }

    /// Tags take no precondition, so each gets a request of its own. Only for one that Neutron may
    /// not read back from a path is the whole list read and replaced.
    pub async fn edit_tags(self, kind: Taggable, id: &'a str, diff: &'a Diff) -> Result<()> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=:".contains(c);
        let mut tags = diff.remove.iter().chain(&diff.add);
        if !tags.all(|tag| tag.chars().all(is_plain)) {
            let read = self.call("get_tags", Method::GET, &[kind.collection(), id, "tags"]);
            let tags = diff.apply_to(read.one("tags").await?);
            return self.set_tags(kind, id, &tags).await;
        }
        for (operation, method, tags) in [
            ("remove_tag", Method::DELETE, &diff.remove),
            ("add_tag", Method::PUT, &diff.add),
        ] {
            for tag in tags {
                let path = [kind.collection(), id, "tags", tag];
                self.call(operation, method.clone(), &path).done().await?;
            }
        }
        Ok(())
    }
}
