//! Which Machines may be rebuilt, and which rebuilds begin, go ahead or are cancelled now. No I/O.

use std::iter::once;

use api::MachineSet;
use api::condition::INSTANCE_READY;
use cloud::Reason;
use itertools::Itertools;

use super::budget::Budget;
use super::change::Method;
use super::decide::{Action, Plan, Update};
use super::groups::Groups;
use super::preflight::Verdict;
use super::{hooks, progress};
use crate::fleet::edit::is_too_early;
use crate::fleet::{self, Member};
use crate::rebuild::{self, Record, Refusal, Stage, is_spent};
use crate::{node, repair};

/// Remembers a refused request, which would cost every further member a needless drain.
pub(super) const REFUSAL_ANNOTATION: &str = "machinewright/rebuild-refused";

pub(super) fn refused_request(
    set: &MachineSet,
    members: &[&Member],
    template: u32,
) -> Option<Refusal> {
    let of_members = members.iter().map(|it| Record::of(&it.machine).refusal);
    let mut all = once(fleet::stored(set, REFUSAL_ANNOTATION))
        .chain(of_members)
        .flatten();
    all.find(|it| it.of_request && it.template == template)
}

/// Why a member that differs only in what a rebuild brings is replaced. It reads after "since".
pub(super) fn refusal(groups: &Groups<'_, '_>, member: &Member) -> Option<String> {
    let (machine, record) = (&*member.machine, Record::of(&member.machine));
    let is_under_way = (record.rebuild).is_some_and(|it| it.is_retry || it.stage.is_committed());
    let all_hooks = &machine.spec.lifecycle_hooks;
    let mut all_hooks = all_hooks.pre_drain.iter().chain(&all_hooks.pre_terminate);
    let is_unreachable = member.node.as_deref().is_none_or(node::is_unreachable);
    Some(if let Some(why) = groups.facts.cannot_rebuild {
        why.to_owned()
    } else if member.is_control_plane() {
        "a rebuild would wipe a control plane's state".to_owned()
    } else if let Some(hook) = all_hooks.find(|it| it.name != hooks::NAME) {
        format!("the hook {} waits for a deletion", hook.name)
    } else if let Some(refusal) = record.refusal.filter(|it| it.template == groups.template) {
        refusal.why
    } else if let Some(refusal) = groups.refusal.as_ref().filter(|_| !is_under_way) {
        refusal.why.clone()
    } else if member.has_failed() {
        "the Machine has failed".to_owned()
    } else if is_unreachable && groups.is_down(member) && !is_under_way && !is_spent(member) {
        "the Node is missing or unreachable, so its host may be down".to_owned()
    } else {
        return None;
    })
}

/// A member that a rebuild has left without a ready Node goes first, and needs no budget.
pub(super) fn begin<'a>(groups: &Groups<'a, '_>, budget: &mut Budget, plan: &mut Plan<'a>) {
    let members = groups
        .to_update(Method::Rebuild)
        .filter(|it| groups.may_touch(it) && groups.scale_down_ends(it).is_none())
        .sorted_by_key(|it| !is_spent(it));
    for member in members {
        let is_reachable = (member.node.as_deref()).is_some_and(|it| !node::is_unreachable(it));
        let is_idle = rebuild::stage(&member.machine).is_none()
            && repair::Record::of(&member.machine).repair.is_none();
        if is_spent(member) {
            budget.note_start();
        } else if !(is_idle && is_reachable && budget.take_break_first(groups, member)) {
            continue;
        }
        plan.actions.push(Action::Rebuild(member));
    }
}

/// Until the request, a rebuild is cancelled at no cost.
pub(super) fn review<'a>(
    groups: &Groups<'a, '_>,
    verdict: &Verdict,
    is_open: bool,
    plan: &mut Plan<'a>,
) {
    // A cloud that could not be asked says nothing against the template.
    let is_wrong = matches!(verdict, Verdict::Failed(it) if !it.has_reason(progress::PROGRESSING));
    let is_allowed = !groups.settings.is_paused && !is_wrong;
    for member in groups.members().filter(|it| groups.may_touch(it)) {
        let rebuild = Record::of(&member.machine).rebuild;
        let Some(rebuild) = rebuild.filter(|it| it.stage.may_be_cancelled()) else {
            continue;
        };
        let due = (groups.updates.iter())
            .find(|it| it.member.name() == member.name() && it.change.method == Method::Rebuild);
        // A step that began in the window may end after it, but not days later.
        let is_in_time = is_open || !groups.is_overdue(member);
        let is_safe = plan.stall.is_none() || rebuild.is_retry;
        let needs_approval = match rebuild.stage {
            Stage::Drained => true,
            Stage::Approved => rebuild.template != groups.template,
            _ => false,
        };
        if !(is_allowed && due.is_some() && is_in_time && is_safe) {
            plan.actions.push(Action::CancelRebuild(member));
        } else if *verdict == Verdict::Passed && needs_approval {
            plan.actions.push(Action::ApproveRebuild(member));
        } else if *verdict == Verdict::Passed && due.is_some_and(needs_amending) {
            plan.actions.push(Action::Amend(member));
        }
    }
}

/// The request waits until the server is as its spec says, which a bad spec may never allow.
fn needs_amending(update: &Update<'_>) -> bool {
    let machine = &update.member.machine;
    let unmet = (machine.condition(INSTANCE_READY)).filter(|it| !it.is_true());
    unmet.is_some_and(|it| !it.has_reason(&Reason::Rebuilding.name()))
        && update.change.in_place_spec_keys().next().is_some()
        && !is_too_early(machine)
}
