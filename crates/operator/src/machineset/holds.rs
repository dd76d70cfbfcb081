//! How many of its missing Machines a set may create now, and why no more.

use api::condition::{BACKING_OFF, CREATES_ALLOWED, TOO_MANY_PENDING, WAITING_FOR_DELETION};
use api::{Condition, InvalidSet, MachineSet, Severity, names};
use jiff::Timestamp;

use crate::fleet::breaker::{self, Breaker, Failures};
use crate::fleet::{self, Member};
use crate::runtime::Backoff;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    /// For a set that names none.
    pub(super) max_pending: usize,
    pub(super) delays: Backoff,
    pub(super) failures: Failures,
}

#[derive(Debug)]
pub(super) struct Allowance {
    pub(super) creates: usize,
    pub(super) breaker: Breaker,
    pub(super) hold: Option<Condition>,
    pub(super) wake_at: Option<Timestamp>,
}

/// `burst` is the most that one pass creates.
pub(super) fn allowance(
    set: &MachineSet,
    members: &[&Member],
    candidates: &[&Member],
    deleting: usize,
    burst: usize,
    limits: Limits,
    now: Timestamp,
) -> Result<Allowance, InvalidSet> {
    let missing = set.replicas()?.saturating_sub(members.len());
    let all = [members, candidates].concat();
    let mut breaker = Breaker::counting(set, &all, missing, limits.failures, now);
    let wake_at = breaker.admit(&all, limits.delays, now);
    let surge = set.replacement_surge()?.unwrap_or(usize::MAX);
    let waiting = missing.min(deleting.saturating_sub(surge));
    let withheld = breaker.withheld.max(waiting);
    let wanted = missing.saturating_sub(withheld).min(burst);

    let max_pending = set.max_pending()?.map_or(limits.max_pending, usize::from);
    let room = max_pending.saturating_sub(members.iter().filter(|it| it.is_pending()).count());
    // Each pass that creates lists the members first, so it waits until there is room for many.
    let is_full = room < wanted.min(max_pending.div_ceil(2));

    let is_in_doubt = missing > 0 || all.iter().any(|it| it.machine.node_name().is_none());
    let hold = if breaker.is_open() && is_in_doubt {
        Some(backing_off(set, &breaker, limits.delays))
    } else if is_full {
        Some(too_many_pending(set, max_pending))
    } else {
        (waiting > 0).then(|| waiting_for_deletion(waiting))
    };
    Ok(Allowance {
        creates: if is_full { 0 } else { wanted.min(room) },
        breaker,
        hold,
        wake_at,
    })
}

fn backing_off(set: &MachineSet, breaker: &Breaker, delays: Backoff) -> Condition {
    let message = format!(
        "{} creates in a row led to no Node. Until a Node joins or the template changes, one is \
         repeated at a time, and the next not before {:.0}. To repeat them all now: {}",
        breaker.failures,
        breaker.next_trial(delays),
        fleet::annotate_command(set, &format!("{}-", breaker::ANNOTATION)),
    );
    Condition::no(CREATES_ALLOWED, Severity::Warning, BACKING_OFF, message)
}

fn too_many_pending(set: &MachineSet, max_pending: usize) -> Condition {
    let raised = format!(
        "{}={}",
        names::MAX_PENDING_ANNOTATION,
        max_pending.saturating_mul(2)
    );
    let message = format!(
        "At most {max_pending} Machines may be without a server, so more are made once these have \
         theirs. To allow more: {}",
        fleet::annotate_command(set, &raised),
    );
    Condition::no(CREATES_ALLOWED, Severity::Info, TOO_MANY_PENDING, message)
}

fn waiting_for_deletion(count: usize) -> Condition {
    let message = format!(
        "{count} are made once Machines that are being deleted have gone, because of the annotation \
         {}. A NodePool raises it as far as its limits allow",
        names::REPLACEMENT_SURGE_ANNOTATION,
    );
    Condition::no(
        CREATES_ALLOWED,
        Severity::Info,
        WAITING_FOR_DELETION,
        message,
    )
}
