//! Errors that say what happens next.

use std::fmt;
use std::time::Duration;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What the caller should do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    /// Definitely wrong as written. A Machine that has no server yet fails.
    Invalid,
    /// Something is missing that the user can supply: credentials, a network, a key pair.
    Waiting,
    Quota,
    NoCapacity,
    Throttled,
    Transient,
    /// The cloud said in its own words that the resource does not exist.
    Gone,
}

/// A failure that is safe to show: the message never holds a secret or user data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub class: Class,
    pub message: String,
    /// The cloud's own name for the refusal, such as `OverQuota`.
    pub code: Option<String>,
    pub request_id: Option<String>,
    pub retry_after: Option<Duration>,
    /// The request may have been carried out, or may still be.
    pub outcome_unknown: bool,
}

impl Error {
    pub fn new(class: Class, message: impl Into<String>) -> Self {
        Self {
            class,
            message: message.into(),
            code: None,
            request_id: None,
            retry_after: None,
            outcome_unknown: false,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Class::Invalid, message)
    }

    pub fn waiting(message: impl Into<String>) -> Self {
        Self::new(Class::Waiting, message)
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self::new(Class::Transient, message)
    }

    /// Puts what was being done, or the field at fault, in front of the message.
    #[must_use]
    pub fn context(mut self, context: impl fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    pub fn has_code(&self, code: &str) -> bool {
        self.code.as_deref() == Some(code)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        match &self.request_id {
            Some(id) => write!(f, " (request {id})"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Turns a definite "not found" into `None`, and leaves every other error alone.
pub fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.class == Class::Gone => Ok(None),
        other => other.map(Some),
    }
}
