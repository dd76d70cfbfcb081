//! User data: templates, join tokens and Ignition.

mod user_data;
mod value;

pub use user_data::UserData;
pub use value::{ToValue, Value};
