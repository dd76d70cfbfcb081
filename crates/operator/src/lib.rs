//! The controllers, one folder each, and the [`runtime`] that they share. No cloud is known by name.

mod credentials;
mod machine;
mod node;
mod run;
pub mod runtime;
mod userdata;

pub use run::run;
