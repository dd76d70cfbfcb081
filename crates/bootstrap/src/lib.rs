//! User data: templates, join tokens and Ignition.
