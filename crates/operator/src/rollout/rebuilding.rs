//! Which Machines may be rebuilt, and which rebuilds begin, go ahead or are cancelled now. No I/O.

use itertools::Itertools;

use super::budget::Budget;
use super::change::Method;
use super::decide::{Action, Plan};
use super::groups::Groups;
use super::hooks;
use super::preflight::Verdict;
use crate::fleet::Member;
use crate::rebuild::{self, Record, Stage, is_spent};
use crate::{node, repair};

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
    let is_allowed = !groups.settings.is_paused && !matches!(verdict, Verdict::Failed(_));
    for member in groups.members().filter(|it| groups.may_touch(it)) {
        let rebuild = Record::of(&member.machine).rebuild;
        let Some(rebuild) = rebuild.filter(|it| it.stage.may_be_cancelled()) else {
            continue;
        };
        let is_due = groups
            .to_update(Method::Rebuild)
            .any(|it| it.name() == member.name());
        // A step that began in the window may end after it, but not days later.
        let is_in_time = is_open || !groups.is_overdue(member);
        let is_safe = plan.stall.is_none() || rebuild.is_retry;
        let needs_approval = match rebuild.stage {
            Stage::Drained => true,
            Stage::Approved => rebuild.template != groups.template,
            _ => false,
        };
        if !(is_allowed && is_due && is_in_time && is_safe) {
            plan.actions.push(Action::CancelRebuild(member));
        } else if *verdict == Verdict::Passed && needs_approval {
            plan.actions.push(Action::ApproveRebuild(member));
        }
    }
}
