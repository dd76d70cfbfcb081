//! The seam between the operator and a cloud.

mod error;

pub use error::{Class, Error, Result, unless_gone};
