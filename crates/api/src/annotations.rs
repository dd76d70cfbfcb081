//! Every annotation of ours, with its meaning. A test keeps the list in step with the code.

use crate::suggest;

/// The kinds of object that carry them. A template's annotations are its Machines'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Machine,
    MachineSet,
    MachineHealthCheck,
    NodePool,
    Node,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    User,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Annotation {
    pub key: &'static str,
    pub on: &'static [Kind],
    pub written_by: Writer,
    /// One sentence or two, in Markdown.
    pub meaning: &'static str,
}

const PREFIXES: [&str; 2] = ["machinewright", "machinewright.io"];
/// A prefix that is this few typing errors from ours is taken to mean ours.
const MAX_TYPOS: usize = 2;

pub fn find(key: &str) -> Option<&'static Annotation> {
    ALL.iter().find(|it| it.key == key)
}

/// Whether the key has our prefix, or one that is nearly ours.
pub fn is_meant_for_us(key: &str) -> bool {
    let prefix = key.split('/').next().unwrap_or(key).to_lowercase();
    PREFIXES.iter().any(|ours| {
        prefix.len() <= ours.len() + MAX_TYPOS
            && strsim::damerau_levenshtein(&prefix, ours) <= MAX_TYPOS
    })
}

/// The key that was probably meant. The prefix is left out, since it makes all keys look alike.
pub fn nearest(key: &str) -> Option<&'static str> {
    fn name(key: &str) -> &str {
        key.rsplit('/').next().unwrap_or(key)
    }
    let keys = || ALL.iter().map(|it| it.key);
    let found = suggest::nearest(name(key), keys().map(name))?;
    keys().find(|key| name(key) == found)
}

const MACHINE: &[Kind] = &[Kind::Machine];
const SET: &[Kind] = &[Kind::MachineSet];
const MACHINE_OR_SET: &[Kind] = &[Kind::Machine, Kind::MachineSet];
const CHECK: &[Kind] = &[Kind::MachineHealthCheck];
const NODE: &[Kind] = &[Kind::Node];

const fn setting(key: &'static str, on: &'static [Kind], meaning: &'static str) -> Annotation {
    Annotation {
        key,
        on,
        written_by: Writer::User,
        meaning,
    }
}

const fn record(key: &'static str, on: &'static [Kind], meaning: &'static str) -> Annotation {
    Annotation {
        written_by: Writer::Operator,
        ..setting(key, on, meaning)
    }
}

#[rustfmt::skip]
pub const ALL: &[Annotation] = &[
    setting("machinewright/adopt-from", MACHINE, "The ID of another installation, whose server this Machine may take over. The message of `ClaimRefused` gives it."),
    setting("machinewright/drain-timeout", MACHINE, "A duration from the cordon, after which the drain gives up on the remaining pods, whatever their budgets say. Without it, or with `0`, there is no deadline."),
    setting("machinewright/revision", MACHINE, "Any text. Change it in a set's template to have a rollout replace the Machines."),
    setting("machinewright/server-gone", MACHINE, "The ID of the Machine's server, to confirm that it is gone when the operator cannot prove it."),
    setting("machinewright/volume-detach-timeout", MACHINE, "How long a deletion waits for the Node's volumes to be detached. The default is `5m`, and `0` skips the wait."),

    setting("machinewright/image-updates", SET, "Whether a newer image of an `imageSelector` replaces Machines (`Replace`) or is only for new ones (`NewMachinesOnly`, the default)."),
    setting("machinewright/max-age", SET, "A rollout replaces or rebuilds Machines of this age: a duration of at least `1h`, such as `720h`. By default there is no limit."),
    setting("machinewright/max-pending", SET, "The number of Machines that may be without a server before the set creates no more. The default is twice `--set-concurrency`, which makes 400."),
    setting("machinewright/replacement-surge", SET, "The number of Machines that the set may have beyond `replicas`, counting those that are being deleted. By default there is no limit."),
    setting("machinewright/rollout", SET, "How Machines follow the template: `RollingUpdate`, `Rebuild` or `InPlaceOnly`. Without it, an edit reaches only new Machines."),
    setting("machinewright/rollout-max-surge", SET, "How many extra servers a rollout may use: a number, or a percentage that is rounded up. The default is `1`."),
    setting("machinewright/rollout-max-unavailable", SET, "How many Machines a rollout may take out of service at once: a number, or a percentage that is rounded down. The default is `0`, and `1` for `Rebuild`."),
    setting("machinewright/rollout-paused", SET, "With any value but `false`, the rollout starts nothing new."),
    setting("machinewright/rollout-window", SET, "When a rollout may start a step: five cron fields, a duration and a time zone (UTC if left out), such as `0 2 * * SAT 4h Europe/Berlin`. The default is any time."),
    setting("machinewright.io/nodepool", SET, "Asks the NodePool of this name to adopt the set."),

    setting("machinewright/fence-stopped-after", CHECK, "A duration after which a Node that is not ready, on a stopped server, is fenced and replaced. The default is `off`."),
    setting("machinewright/reboot-limit", CHECK, "How often a Machine is rebooted in 24 hours before the next step is taken. The default is `2`."),
    setting("machinewright/reboot-timeout", CHECK, "How long each stage of a reboot may take before the next step is taken. The default is `5m`."),
    setting("machinewright/remediate-now", CHECK, "Set it to `true` to skip the protections against outages once. The operator then removes it."),
    setting("machinewright/remediation", CHECK, "What is done with an unhealthy Machine: `Replace` (the default), `Reboot,Replace` or `Reboot`."),

    record("machinewright/candidate-for", MACHINE, "The set that this Machine joins once it has proved itself in a rollout."),
    record("machinewright/edit", MACHINE, "The last edit that a rollout made to this Machine in place."),
    record("machinewright/image", MACHINE, "The ID of the image that the server booted."),
    record("machinewright/image-pin", MACHINE_OR_SET, "The image that the `imageSelector` stands for."),
    record("machinewright/node-labels", MACHINE, "Labels for the Node whose values are spelt otherwise than on the Machine."),
    record("machinewright/passed-to-node", MACHINE, "The keys of the labels, annotations and taints that were put on the Node."),
    record("machinewright/rebuild", MACHINE, "The rebuild that is under way, and how far it is."),
    record("machinewright/release", MACHINE, "The Machine's own UID, with which `machinewright release` has the operator let go of the server. Remove it to keep the Machine."),
    record("machinewright/repair", MACHINE, "The repair that is under way, and the recent reboots."),
    record("machinewright/replacement", MACHINE, "The set made this Machine in place of another, and not in order to grow."),
    record("machinewright/vanished-servers", MACHINE, "How many of this Machine's servers vanished while they were being built."),
    record("machinewright/waits-for", MACHINE, "The Machine that must be gone before this one gets a server."),

    record("machinewright/capacity", SET, "The autoscaler's annotations as they were last computed, to tell them from yours."),
    record("machinewright/failed-creates", SET, "The creates in a row that led to no Node. Remove it to try again at once."),
    record("machinewright/fence", SET, "Changed by the set's NodePool, so that an earlier write that arrives late is refused."),
    record("machinewright/next-serial", SET, "The counter from which the next Machine's name is derived."),
    record("machinewright/node-memory", SET, "The allocatable memory of the set's Nodes, kept for when it has none."),
    record("machinewright/offering", SET, "The flavor and zone of a NodePool's set, and what the pool has learnt about them."),
    record("machinewright/rebuild-refused", SET, "Nova refused a rebuild, so the other Machines are replaced until the rollout ends."),
    record("machinewright/rollout-node-metadata", SET, "The labels, annotations and taints that the template wants on its Nodes."),
    record("machinewright/rollout-observed", SET, "The version of the set that the condition `UpToDate` is about."),
    record("machinewright/rollout-stalled", SET, "The template whose Machine did not come up, and when. Remove it to try again."),

    record("machinewright/outage", CHECK, "The mass failure that is under way, and the rounds of remediation in it."),
    record("machinewright/remediations", CHECK, "The recent replacements that did not help, by which further ones are slowed down."),

    record("machinewright/drain-started", NODE, "When the Node was cordoned for a drain."),
    record("machinewright/pods-evicted", NODE, "When the drain had nothing left to evict, and began to wait for late pods."),
    record("machinewright/seen-in", NODE, "The CloudStack project or account in which the Node's VM was last found."),
    record("machinewright/supplied-labels", NODE, "The keys of the labels that were set in place of a cloud controller."),
    record("machinewright/volumes-awaited", NODE, "When the drain began to wait for volumes."),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_in_either_half_of_a_key_is_traced() {
        for (written, meant) in [
            ("machinewright/rolout", Some("machinewright/rollout")),
            ("machinewright.io/rollout", Some("machinewright/rollout")),
            ("MachineWrigth/maxAge", Some("machinewright/max-age")),
            ("machinewright/nodepool", Some("machinewright.io/nodepool")),
            ("machinewright/xyz", None),
        ] {
            assert!(is_meant_for_us(written) && find(written).is_none());
            assert_eq!(nearest(written), meant);
        }
        for other in ["machine.openshift.io/machine", "example.com/rollout", ""] {
            assert!(!is_meant_for_us(other));
        }
    }
}
