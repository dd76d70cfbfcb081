//! CloudStack's errors. The code is the HTTP status, or a field of a failed job.

use serde_json::{Value, json};

pub(super) type Reply<T = Value> = Result<T, Refusal>;

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub code: u16,
    pub text: String,
}

impl Refusal {
    pub(super) fn new(code: u16, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { code, text }
    }

    pub(super) fn unauthorized() -> Self {
        Self::new(
            401,
            "unable to verify user credentials and/or request signature",
        )
    }

    pub(super) fn parameter(text: impl Into<String>) -> Self {
        Self::new(431, text)
    }

    pub(super) fn internal(text: impl Into<String>) -> Self {
        Self::new(530, text)
    }

    /// The same words serve for every parameter that holds an ID.
    pub(super) fn unknown_id(parameter: &str, id: &str) -> Self {
        Self::parameter(format!(
            "Unable to execute API command due to invalid value. Invalid parameter {parameter} \
             value={id} due to incorrect long value format, or entity does not exist or due to \
             incorrect parameter annotation for the field in api cmd class."
        ))
    }

    pub(super) fn body(&self) -> Value {
        json!({"uuidList": [], "errorcode": self.code, "cserrorcode": 9999, "errortext": self.text})
    }
}
