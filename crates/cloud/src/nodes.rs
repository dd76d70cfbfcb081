//! Finding the instance behind a Node, which need not have a Machine.

use std::collections::BTreeMap;

use async_trait::async_trait;

use crate::{Address, Credentials, Result};

/// For clouds whose Nodes the operator can initialise and watch over.
#[async_trait]
pub trait Nodes: Send + Sync {
    /// The Node chooses the entry of the credentials. A name that fits no instance is an error,
    /// since a name proves nothing.
    async fn find(&self, credentials: &Credentials, node: &NodeRef<'_>) -> Result<Lookup>;
}

/// What a Node tells about its instance.
#[derive(Clone, Copy, Debug)]
pub struct NodeRef<'a> {
    pub name: &'a str,
    pub provider_id: Option<&'a str>,
    pub labels: &'a BTreeMap<String, String>,
    pub annotations: &'a BTreeMap<String, String>,
}

impl<'a> NodeRef<'a> {
    /// A label wins over an annotation, even when it is empty.
    pub fn metadata(&self, key: &str) -> Option<&'a str> {
        self.labels
            .get(key)
            .or(self.annotations.get(key))
            .map(String::as_str)
    }
}

/// A "place" is the ID of a project or account, and is the same in no two clouds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lookup {
    Found(NodeInstance),
    /// Says nothing about any place that was not searched.
    Missing {
        searched: Vec<String>,
        /// The place that the providerID itself names.
        named: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeInstance {
    pub provider_id: String,
    pub place: String,
    pub addresses: Vec<Address>,
    pub instance_type: String,
    pub zone: String,
    pub region: String,
    /// An error if the cloud itself does not know.
    pub is_shut_down: Result<bool>,
}
