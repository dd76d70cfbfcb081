//! The planner's tables. In them, `a`, `b` and `c` are old Machines, and `x`, `y` and `z` new ones.

mod edits;
mod hooks;
mod rebuilding;
mod replacing;
mod settings;

use std::time::Duration;

use api::MachineSet;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::budget::Order;
use super::change::{self, Change, Method};
use super::decide::{Action, Facts, Plan, decide};
use super::preflight::Verdict;
use crate::fleet::fixtures::{NOW, ago, booted, fresh, running, set};
use crate::fleet::{Member, candidate};
use crate::runtime::Backoff;

/// `settings` reads `rollout-max-surge=2;max-age=1h`.
fn rolling(replicas: i32, settings: &str) -> MachineSet {
    let mut set = set(replicas);
    let pairs = settings.split(';').filter_map(|it| it.split_once('='));
    for (key, value) in [("rollout", "RollingUpdate")].into_iter().chain(pairs) {
        (set.annotations_mut()).insert(format!("machinewright/{key}"), value.into());
    }
    set
}

const NO_SURGE: &str = "rollout-max-surge=0;rollout-max-unavailable=1";

/// The set as it is once the plan has been recorded.
fn after(set: &MachineSet, machines: &[Member]) -> MachineSet {
    let (plan, mut set) = (decide(&facts(Some(set), machines)), set.clone());
    for (key, value) in [
        (super::stall::ANNOTATION, plan.stall),
        (
            super::node_metadata::ANNOTATION,
            plan.node_metadata.annotation(),
        ),
    ] {
        crate::fleet::annotate(&mut set, key, value);
    }
    let mut condition = plan.condition.unwrap();
    condition.observed_generation = set.metadata.generation;
    set.status.get_or_insert_default().conditions = vec![condition];
    set
}

fn with_spec(member: Member, spec: Value) -> Member {
    member.with(|it| it.spec.provider_spec.value = Some(spec))
}

fn outdated(member: Member) -> Member {
    with_spec(member, json!({ "image": "old" }))
}

fn old(name: &str) -> Member {
    outdated(running(name))
}

fn booting(name: &str) -> Member {
    fresh(name).aged(20)
}

fn up(name: &str) -> Member {
    running(name).aged(20)
}

fn dark(member: Member) -> Member {
    member.ready_is("Unknown", 600)
}

impl Member {
    fn replacing(self, name: &str) -> Self {
        self.candidate_for(&old(name))
    }

    fn waiting_for(self, name: &str) -> Self {
        self.annotated(candidate::WAITS_FOR_ANNOTATION, name)
    }

    fn server_is(self, ready: api::Condition, seconds: i64) -> Self {
        self.with(|it| {
            let conditions = &mut it.status.get_or_insert_default().conditions;
            api::condition::set(conditions, ready, ago(seconds));
        })
    }

    fn marked_for(self, name: &str) -> Self {
        self.with(|it| candidate::set_successor(it, Some(name)))
    }
}

fn compare(spec: &Value) -> Option<Change> {
    change::between(spec, &json!({ "image": "new" }), |it| {
        match it["image"].as_str() {
            Some("new") => Method::InPlace,
            Some("rebuildable") => Method::Rebuild,
            _ => Method::Replace,
        }
    })
}

fn facts<'a>(set: Option<&'a MachineSet>, machines: &'a [Member]) -> Facts<'a, 'a> {
    Facts {
        name: "pool",
        set,
        machines,
        template_problem: None,
        preflight: Verdict::Passed,
        compare: &|it| compare(it.provider_spec().unwrap_or_default()),
        awaits_pin: false,
        cannot_rebuild: None,
        is_malformed: &|it| it.name() == "malformed",
        failures: 0,
        started: ago(9000),
        node_grace: Duration::from_secs(60),
        timeout: Duration::from_secs(600),
        delays: Backoff {
            min: Duration::from_secs(1),
            max: Duration::from_secs(300),
        },
        now: NOW,
    }
}

/// The condition's reason, then what is done to which Machines.
fn outline(plan: &Plan<'_>) -> String {
    let state =
        (plan.condition.as_ref()).map_or("off", |it| it.reason.as_deref().unwrap_or("done"));
    let actions = plan.actions.iter().map(|action| {
        let (verb, member, other) = match *action {
            Action::Create {
                old,
                order: Order::MakeFirst,
            } => ("surge", old, None),
            Action::Create { old, .. } => ("break", old, None),
            Action::Swap { candidate, old } => ("swap", candidate, Some(old)),
            Action::Reassign { candidate, old } => ("reassign", candidate, Some(old)),
            Action::Edit {
                member,
                watched: true,
            } => ("try", member, None),
            Action::Edit { member, .. } => ("edit", member, None),
            Action::Rebuild(member) => ("rebuild", member, None),
            Action::ApproveRebuild(member) => ("approve", member, None),
            Action::Amend(member) => ("amend", member, None),
            Action::CancelRebuild(member) => ("cancel", member, None),
            Action::Withdraw(member) => ("withdraw", member, None),
            Action::Discard(member) => ("discard", member, None),
            Action::Unmark(member) => ("unmark", member, None),
            Action::LiftHooks(member) => ("lift", member, None),
        };
        let names = [Some(member), other]
            .into_iter()
            .flatten()
            .map(Member::name)
            .join(">");
        format!(" {verb} {names}")
    });
    state.to_owned() + &actions.collect::<String>()
}

fn planned(set: &MachineSet, machines: &[Member]) -> String {
    outline(&decide(&facts(Some(set), machines)))
}

fn message(set: &MachineSet, machines: &[Member]) -> String {
    let condition = decide(&facts(Some(set), machines)).condition;
    condition.unwrap().message.unwrap()
}

#[track_caller]
fn assert_plans<const N: usize>(set: &MachineSet, rows: [(Vec<Member>, &str); N]) {
    let (planned, expected): (Vec<_>, Vec<_>) = (rows.iter())
        .map(|(machines, expected)| (planned(set, machines), *expected))
        .unzip();
    assert_eq!(planned, expected);
}
