//! Finds out, by a dry run, whether admission makes every new Machine of a set outdated.
//! Replacing a Machine would then never end.

use api::{Machine, MachineSet};
use kube::Api;
use kube::api::PostParams;

use super::change::{self, Method};
use super::groups;
use super::node_metadata::NodeMetadata;
use super::settings::Strategy;
use crate::machineset::new_machine;
use crate::runtime::{Context, Error, Key, Result};

/// What to do about it, if a new Machine would be outdated.
pub(super) async fn objection(context: &Context, set: &MachineSet) -> Result<Option<String>> {
    let mut sample = new_machine(set, "");
    sample.metadata.name = None;
    let api = Api::<Machine>::namespaced(context.client.clone(), &Key::of(set).namespace);
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let admitted = match api.create(&dry_run, &sample).await.map_err(Error::from) {
        Ok(admitted) => admitted,
        Err(error) if error.is_refusal() => {
            return Ok(Some(format!("No new Machine can be created: {error}")));
        }
        Err(error) => return Err(error),
    };
    let [spec, template] = [&admitted, &sample].map(|it| it.provider_spec().unwrap_or_default());
    let of_spec =
        change::of_provider_spec(&context.providers, spec, template, &[], Strategy::of(set));
    let change = groups::between(&admitted, set, of_spec, &NodeMetadata::of(set, &[]));
    // Admission also fills in defaults, which need no new server.
    Ok(change.filter(|it| it.method > Method::InPlace).map(|change| {
        format!(
            "An admission webhook or policy changes {} of each new Machine, which is then outdated \
             too: write the same into the template, or exempt this set's Machines",
            change.keys.join(", ")
        )
    }))
}
