//! A Machine's members in Octavia pools.
//!
//! [`join`] and [`leave`] write into the record which members there should be, and which are on
//! their way out. [`tend`] then brings the cloud in line with the record, one change at a time.

mod join;
mod leave;
mod tend;
