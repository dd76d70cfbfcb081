//! How many replacements may start now, and in which order each one makes and breaks.

use super::groups::{Groups, is_being_rebuilt, waits};
use crate::fleet::Member;
use crate::fleet::candidate::is_candidate;
use crate::rebuild::{self, is_spent};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    /// The old Machine goes when its successor has proved itself.
    MakeFirst,
    /// The successor gets its server when the old Machine has gone.
    BreakFirst,
}

pub(super) struct Budget {
    starts: usize,
    pub(super) surge: usize,
    pub(super) unavailable: usize,
    /// How many ready and how many available members the set can spare. Only the first may go
    /// to a member that is ready but not available.
    spare_ready: usize,
    spare_available: usize,
}

impl Budget {
    /// With `one_at_a_time`, nothing starts while another replacement is under way.
    pub(super) fn new(groups: &Groups<'_, '_>, surging: usize, one_at_a_time: bool) -> Self {
        let settings = groups.settings;
        // A candidate that failed has its server until it is gone.
        let discarded = groups.leaving.iter().chain(&groups.unfit);
        let outdated = || groups.updates.iter().map(|it| it.member);
        let rebuilding = || outdated().filter(|it| is_being_rebuilt(it));
        let is_new = |it: &&&Member| {
            waits(it) || is_being_rebuilt(it) || rebuild::last_start(&it.machine).is_some()
        };
        let under_way = surging
            + discarded.filter(|it| is_candidate(&it.machine)).count()
            + rebuilding().filter(|it| !is_spent(it)).count()
            + groups.pending.iter().filter(is_new).count();
        let floor = groups.replicas.saturating_sub(settings.max_unavailable);
        let spare = |counts: &dyn Fn(&Member) -> bool| {
            let count = groups.members().filter(|it| counts(it)).count();
            count.saturating_sub(floor)
        };
        Self {
            starts: match one_at_a_time {
                true => 1_usize.saturating_sub(under_way),
                false => usize::MAX,
            },
            surge: settings.max_surge.saturating_sub(groups.extra_servers()),
            unavailable: settings
                .max_unavailable
                .saturating_sub(groups.pending.len() + rebuilding().count()),
            spare_ready: spare(&|it| it.is_ready() && !is_being_rebuilt(it)),
            spare_available: spare(&|it| groups.is_available(it)),
        }
    }

    /// Uses the safest order that there is room for.
    pub(super) fn take(&mut self, groups: &Groups<'_, '_>, old: &Member) -> Option<Order> {
        if self.starts == 0 || self.surge == 0 || old.machine.node_name().is_none() {
            let is_allowed = groups.settings.may_delete_first || costs_nothing(old);
            return (is_allowed && self.take_break_first(groups, old)).then_some(Order::BreakFirst);
        }
        (self.starts, self.surge) = (self.starts - 1, self.surge - 1);
        Some(Order::MakeFirst)
    }

    /// For what starts whatever the budget.
    pub(super) fn note_start(&mut self) {
        self.starts = self.starts.saturating_sub(1);
    }

    pub(super) fn take_break_first(&mut self, groups: &Groups<'_, '_>, old: &Member) -> bool {
        let Some(starts) = self.starts.checked_sub(1) else {
            return false;
        };
        if !costs_nothing(old) {
            // A Node that is not ready may recover within its grace.
            let is_ready = !groups.is_down(old);
            let (Some(unavailable), Some(spare_ready), Some(spare_available)) = (
                self.unavailable.checked_sub(1),
                self.spare_ready.checked_sub(is_ready.into()),
                self.spare_available
                    .checked_sub(groups.is_available(old).into()),
            ) else {
                return false;
            };
            self.unavailable = unavailable;
            (self.spare_ready, self.spare_available) = (spare_ready, spare_available);
        }
        self.starts = starts;
        true
    }
}

/// It has never had a Node, or a rebuild has left it without one.
pub(super) fn costs_nothing(old: &Member) -> bool {
    old.machine.node_name().is_none() || is_spent(old)
}
