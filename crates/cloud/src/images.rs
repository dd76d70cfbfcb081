//! Specs that select their image, instead of naming it.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Credentials, Result};

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Image {
    pub id: String,
    pub name: String,
    pub created: Timestamp,
}

#[async_trait]
pub trait Images: Send + Sync {
    /// The spec's selector, in one spelling. `None` also if the spec is wrong as written.
    fn selector(&self, spec: &Value) -> Option<Value>;

    /// The spec, made to boot this very image.
    fn pinned(&self, spec: &Value, id: &str) -> Value;

    /// Asks the cloud afresh for the newest image that the spec's selector matches.
    async fn newest(&self, credentials: &Credentials, spec: &Value) -> Result<Image>;
}
