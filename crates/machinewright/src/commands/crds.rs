//! `machinewright crds`: the CustomResourceDefinitions, for `kubectl apply`.

use std::io::{Write, stdout};

use super::Outcome;

pub(super) fn execute() -> anyhow::Result<Outcome> {
    stdout().write_all(api::crds_yaml()?.as_bytes())?;
    Ok(Outcome::Fine)
}
