//! The lifecycle hooks with which release 4a32448 kept a deleted Machine serving until its
//! replacement did. They are only lifted now.

use api::Machine;

pub(super) const NAME: &str = "machinewright/rollout";
const OWNER_PREFIX: &str = "machineset/";

/// The name of the set whose rollout holds this Machine. It outlasts the owner reference.
pub(crate) fn holder(machine: &Machine) -> Option<&str> {
    let hooks = &machine.spec.lifecycle_hooks;
    let hook = hooks
        .pre_drain
        .iter()
        .chain(&hooks.pre_terminate)
        .find(|hook| hook.name == NAME)?;
    hook.owner.strip_prefix(OWNER_PREFIX)
}

#[cfg(test)]
pub(crate) fn hold(machine: &mut Machine, set: &str) {
    lift(machine);
    let hook = api::LifecycleHook {
        name: NAME.to_owned(),
        owner: format!("{OWNER_PREFIX}{set}"),
    };
    let hooks = &mut machine.spec.lifecycle_hooks;
    hooks.pre_drain.push(hook.clone());
    hooks.pre_terminate.push(hook);
}

pub(super) fn lift(machine: &mut Machine) {
    let hooks = &mut machine.spec.lifecycle_hooks;
    hooks.pre_drain.retain(|hook| hook.name != NAME);
    hooks.pre_terminate.retain(|hook| hook.name != NAME);
}
