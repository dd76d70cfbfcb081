//! Wire types, well-known names and the readers for what users write.

pub mod document;
pub mod lenient;
pub mod suggest;
