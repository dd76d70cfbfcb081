//! The seam between the operator and a cloud.

mod error;
pub mod http;

pub use error::{Class, Error, Result, unless_gone};
