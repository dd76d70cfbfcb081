//! What a member takes from the template, when it is edited or rebuilt. No I/O.

use api::{Machine, MachineSet, names};
use jiff::Timestamp;
use serde_json::Value;

use super::change::Change;
use super::decide::{Plan, Update};
use super::preflight::{identity, provider_of};
use crate::fleet;
use crate::fleet::edit::Edit;
use crate::image;
use crate::rebuild::{Record, Stage, Target};
use crate::runtime::Context;

pub(super) fn edit(
    context: &Context,
    machine: &mut Machine,
    set: &MachineSet,
    plan: &Plan<'_>,
    watched: bool,
) {
    let template = &set.spec.template.spec;
    let unapplied = change_of(machine, &plan.unapplied);
    let selector = image::selector(context, machine);
    match unapplied {
        // A spec that took every key would no longer tell what its server lacks.
        Some(change) => copy_in_place_keys(context, machine, set, change),
        None => machine.spec.provider_spec = template.provider_spec.clone(),
    }
    // The planner lets a selector come, go or change in place only if it stands for the same image.
    let renames_image = selector != image::selector(context, machine);
    if renames_image {
        image::inherit(context, machine, set);
    }
    let withheld = unapplied.map_or(&[][..], |it| &it.keys);
    (plan.node_metadata).apply(&mut machine.spec, template, withheld);
    let generation = machine.metadata.generation.unwrap_or_default();
    let edit = Edit {
        template: fleet::template_fingerprint(set),
        generation: generation.saturating_add(1),
        at: Timestamp::now(),
        watched,
        applied: false,
        risky: watched && !plan.is_proved && may_cut_off(context, set, plan),
        renames_image,
    };
    edit.put_on(machine);
}

/// Gives a Machine that awaits its rebuild the keys that need none.
pub(super) fn amend(context: &Context, machine: &mut Machine, set: &MachineSet, plan: &Plan<'_>) {
    if let Some(change) = change_of(machine, &plan.updates) {
        copy_in_place_keys(context, machine, set, change);
    }
}

/// The labels and taints go first, since the user data may name them.
pub(super) fn approve_rebuild(
    context: &Context,
    machine: &mut Machine,
    set: &MachineSet,
    plan: &Plan<'_>,
) {
    let template = &set.spec.template.spec;
    plan.node_metadata.apply(&mut machine.spec, template, &[]);
    let mut wanted = machine.clone();
    wanted.spec.provider_spec = template.provider_spec.clone();
    image::inherit(context, &mut wanted, set);
    let revision = set.revision().cloned();
    fleet::annotate(&mut wanted, names::REVISION_ANNOTATION, revision);
    let target = Target::between(machine, &wanted);
    Record::change(machine, |it| {
        (it.stage, it.target) = (Stage::Approved, Some(target));
        it.template = fleet::template_fingerprint(set);
    });
}

fn change_of<'u>(machine: &Machine, updates: &'u [Update<'_>]) -> Option<&'u Change> {
    let is_its = |it: &&Update<'_>| it.member.machine.metadata.name == machine.metadata.name;
    updates.iter().find(is_its).map(|it| &it.change)
}

fn copy_in_place_keys(context: &Context, machine: &mut Machine, set: &MachineSet, change: &Change) {
    let (Ok((provider, template)), Some(spec)) =
        (provider_of(context, set), machine.provider_spec())
    else {
        return;
    };
    let identity = identity(context, set);
    let errors = |spec: &Value| provider.validate(spec, &identity).errors.len();
    let edited = change.edit_in_place(spec, template, |it| errors(it) <= errors(spec));
    machine.spec.provider_spec.value = Some(edited);
}

/// Any member counts, since the first one may have the risky keys from an edit just before.
fn may_cut_off(context: &Context, set: &MachineSet, plan: &Plan<'_>) -> bool {
    let mut specs = (plan.updates.iter()).filter_map(|it| it.member.machine.provider_spec());
    provider_of(context, set)
        .is_ok_and(|(provider, template)| specs.any(|it| provider.may_cut_off(it, template)))
}
