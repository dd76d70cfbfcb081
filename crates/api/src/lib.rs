//! Wire types, well-known names and the readers for what users write.
