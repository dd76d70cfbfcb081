//! `imageSelector`, as the operator sees it.

use async_trait::async_trait;
use cloud::{Credentials, Image, Images, Problem, Result};
use serde_json::Value;

use super::{OpenStack, decode};
use crate::{resolve, spec};

#[async_trait]
impl Images for OpenStack {
    fn selector(&self, spec: &Value) -> Option<Value> {
        // Most specs have none, and are spared the decoding.
        let mut keys = spec.as_object()?.keys();
        keys.find(|key| key.eq_ignore_ascii_case(spec::SELECTOR_KEY))?;
        spec::validate(spec).errors.is_empty().then_some(())?;
        serde_json::to_value(decode(spec).ok()?.image_selector?).ok()
    }

    fn pinned(&self, spec: &Value, id: &str) -> Value {
        spec::pinned(spec, id)
    }

    async fn newest(&self, credentials: &Credentials, spec: &Value) -> Result<Image> {
        let spec = decode(spec).map_err(Problem::summarize)?;
        let image = resolve::newest_image(&self.session(credentials).await?, &spec).await;
        let image = image.map_err(Problem::summarize)?;
        Ok(Image {
            id: image.id,
            name: image.name,
            created: image.created.unwrap_or_default(),
        })
    }
}
