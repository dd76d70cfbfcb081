//! Which Machines a rolling replacement deletes, holds and lets go.

use std::time::Duration;

use api::names::{REVISION_ANNOTATION, ROLLOUT_ANNOTATION, ROLLOUT_MAX_SURGE_ANNOTATION};
use api::{Condition, MachineSet, Severity, condition};
use cloud::{after, between};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::SelectorExt;
use serde_json::{Value, json};

use super::hooks;
use crate::fleet::{Member, Obstacle, fingerprint};

/// Names a template whose Machines did not come up. Without this memory, an autoscaler that
/// removes each failed replacement would let a broken template eat the pool.
pub(super) const STALLED_ANNOTATION: &str = "machinewright/rollout-stalled";
pub(super) const STALLED: &str = "Stalled";

pub(super) struct Facts<'a, 'f> {
    pub(super) name: &'f str,
    /// `None` if it is gone or going.
    pub(super) set: Option<&'a MachineSet>,
    /// All those of the namespace.
    pub(super) machines: &'a [Member],
    /// What is wrong with the template's provider spec.
    pub(super) template_problem: Option<String>,
    /// Whether a server made from this provider spec is what the template would give.
    pub(super) fits_template: &'f dyn Fn(&'a Value) -> bool,
    pub(super) patience: Duration,
    pub(super) retry_min: Duration,
    pub(super) retry_max: Duration,
    pub(super) now: Timestamp,
}

#[derive(Debug, Default)]
pub(super) struct Plan<'a> {
    /// Serving and outdated: to be held, then deleted.
    pub(super) retire: Vec<&'a Member>,
    /// Not serving: to be deleted outright.
    pub(super) discard: Vec<&'a Member>,
    /// To have their hooks lifted.
    pub(super) lift: Vec<&'a Member>,
    pub(super) condition: Option<Condition>,
    /// The value of [`STALLED_ANNOTATION`].
    pub(super) stalled_template: Option<String>,
    pub(super) wake_at: Option<Timestamp>,
}

impl Plan<'_> {
    pub(super) fn touches_machines(&self) -> bool {
        !(self.retire.is_empty() && self.discard.is_empty() && self.lift.is_empty())
    }
}

pub(super) fn decide<'a>(facts: &Facts<'a, '_>) -> Plan<'a> {
    let hooked = (facts.machines.iter())
        .filter(|it| hooks::holder(&it.machine) == Some(facts.name))
        .collect_vec();
    let Some(set) = facts
        .set
        .filter(|set| set.annotations().contains_key(ROLLOUT_ANNOTATION))
    else {
        return Plan {
            lift: hooked,
            ..Plan::default()
        };
    };
    let pool = match Pool::new(set, facts) {
        Ok(pool) => pool,
        Err(problem) => return blocked(set, problem),
    };
    let problem = facts.template_problem.clone().map_or(Ok(()), Err);
    let mut plan = match problem.and_then(|()| max_surge(set, pool.replicas)) {
        Ok(surge) => pool.advance(surge, facts),
        Err(problem) => blocked(set, problem),
    };
    // Hooks also go from a Machine that got them and was then not deleted.
    let keep = |it: &Member| {
        pool.still_needed()
            .iter()
            .chain(&plan.retire)
            .any(|kept| kept.name() == it.name())
    };
    let lift = hooked.into_iter().filter(|it| !keep(it)).collect();
    plan.lift = lift;
    plan
}

fn blocked<'a>(set: &MachineSet, problem: String) -> Plan<'a> {
    Plan {
        condition: Some(Condition::no(
            condition::UP_TO_DATE,
            Severity::Error,
            "InvalidConfiguration",
            problem,
        )),
        stalled_template: set.annotations().get(STALLED_ANNOTATION).cloned(),
        ..Plan::default()
    }
}

/// How many Machines may be replaced at once, or what is wrong with the set's rollout annotations.
pub fn max_surge(set: &MachineSet, replicas: usize) -> Result<usize, String> {
    let setting = |key| {
        set.annotations()
            .get(key)
            .map(|value: &String| value.trim())
    };
    if !setting(ROLLOUT_ANNOTATION).is_some_and(|it| it.eq_ignore_ascii_case("RollingUpdate")) {
        return Err(format!(
            "annotation {ROLLOUT_ANNOTATION} must be RollingUpdate, or be removed"
        ));
    }
    let text = setting(ROLLOUT_MAX_SURGE_ANNOTATION).unwrap_or("1");
    let positive = |digits: &str| digits.parse::<usize>().ok().filter(|number| *number > 0);
    let surge = match text.strip_suffix('%') {
        Some(percent) => {
            positive(percent).map(|it| it.saturating_mul(replicas).div_ceil(100).max(1))
        }
        None => positive(text),
    };
    surge.ok_or(format!(
        "annotation {ROLLOUT_MAX_SURGE_ANNOTATION} must be above zero, such as 2 or 25%"
    ))
}

/// A set's Machines, sorted by the part that they play.
struct Pool<'a> {
    set: &'a MachineSet,
    replicas: usize,
    /// Up to date and available.
    done: Vec<&'a Member>,
    /// Up to date, and not available.
    pending: Vec<&'a Member>,
    /// Outdated and available.
    serving: Vec<&'a Member>,
    /// Outdated, and not available.
    idle: Vec<&'a Member>,
    /// Deleted, but kept serving by the hooks. The first to be deleted come first.
    held: Vec<&'a Member>,
    /// Deleted and on their way out.
    leaving: Vec<&'a Member>,
}

impl<'a> Pool<'a> {
    fn new(set: &'a MachineSet, facts: &Facts<'a, '_>) -> Result<Self, String> {
        let replicas = set.replicas().map_err(|error| error.to_string())?;
        let selector = set.selector().map_err(|error| error.to_string())?;
        let revision = set
            .spec
            .template
            .metadata
            .annotations
            .get(REVISION_ANNOTATION);
        let [done, pending, serving, idle, held, leaving] = Default::default();
        let mut pool = Self {
            set,
            replicas,
            done,
            pending,
            serving,
            idle,
            held,
            leaving,
        };
        let is_hooked = |it: &Member| hooks::holder(&it.machine) == Some(facts.name);
        let in_order = (facts.machines.iter())
            .filter(|it| it.is_controlled_by(set) && selector.matches(it.machine.labels()))
            .sorted_by_key(|it| (!is_hooked(it), it.deleted_at(), it.created()));
        for it in in_order {
            let up_to_date = || {
                it.machine.annotations().get(REVISION_ANNOTATION) == revision
                    && it.machine.provider_spec().is_some_and(facts.fits_template)
            };
            let part = if !it.machine.is_deleting() {
                match (up_to_date(), it.is_available(set, facts.now)) {
                    (true, true) => &mut pool.done,
                    (true, false) => &mut pool.pending,
                    (false, true) => &mut pool.serving,
                    (false, false) => &mut pool.idle,
                }
            } else if is_hooked(it) && it.is_ready() {
                &mut pool.held
            } else {
                &mut pool.leaving
            };
            part.push(it);
        }
        Ok(pool)
    }

    fn members(&self) -> usize {
        self.done.len() + self.pending.len() + self.serving.len() + self.idle.len()
    }

    fn shortfall(&self) -> usize {
        self.replicas
            .saturating_sub(self.done.len() + self.serving.len())
    }

    /// The held Machines without which the pool would be below its size.
    fn still_needed(&self) -> &[&'a Member] {
        self.held
            .split_at(self.held.len().saturating_sub(self.shortfall()))
            .1
    }

    fn advance(&self, surge: usize, facts: &Facts<'a, '_>) -> Plan<'a> {
        let outdated = self.serving.len() + self.idle.len();
        if outdated == 0 && self.held.is_empty() {
            return Plan {
                condition: Some(Condition::yes(condition::UP_TO_DATE)),
                ..Plan::default()
            };
        }
        let now = facts.now;
        let failed = || self.pending.iter().copied().filter(|it| it.has_failed());
        let overdue_at = |since| after(since, facts.patience);
        let boots_overdue_at = || self.pending.iter().map(|it| overdue_at(it.created()));
        let exits_overdue_at = || {
            self.held
                .iter()
                .chain(&self.leaving)
                .filter_map(|it| it.deleted_at())
                .map(overdue_at)
        };

        let template = &self.set.spec.template;
        let template = json!([
            template.spec.provider_spec,
            template.metadata.annotations.get(REVISION_ANNOTATION)
        ]);
        let template = format!("{:08x}", fingerprint(&template.to_string()));
        let failing = failed().next().is_some() || boots_overdue_at().any(|time| time <= now);
        let failed_before = self.set.annotations().get(STALLED_ANNOTATION) == Some(&template);
        let distrusted = self.done.is_empty() && (failing || failed_before);
        let stalled = failing || distrusted || exits_overdue_at().any(|time| time <= now);

        let mut plan = Plan::default();
        // A surplus is the set's to remove first, and may well be the same Machines.
        if self.members() <= self.replicas {
            plan.discard
                .extend(failed().filter(|it| self.retry_at(it, facts) <= now));
            plan.discard
                .extend(self.idle.iter().filter(|it| it.has_failed()));
            if plan.discard.is_empty() && !distrusted {
                self.replace_next(surge, &mut plan);
            }
        }
        let members = self.pending.iter().chain(&self.idle);
        plan.wake_at = (failed().map(|it| self.retry_at(it, facts)))
            .chain(members.filter_map(|it| it.available_at(self.set)))
            .chain(boots_overdue_at())
            .chain(exits_overdue_at())
            .filter(|time| *time > now)
            .min();
        plan.condition = Some(self.progress(outdated + self.held.len(), stalled, distrusted));
        plan.stalled_template = distrusted.then_some(template);
        plan
    }

    fn replace_next(&self, surge: usize, plan: &mut Plan<'a>) {
        let room = |in_use: usize| surge.saturating_sub(in_use);
        let mut broken = self
            .idle
            .iter()
            .copied()
            .filter(|it| !it.is_ready())
            .peekable();
        if broken.peek().is_some() {
            // Held Machines take no room here: one may be waiting for just this to be replaced.
            let replacements = self.pending.len() + self.replicas.saturating_sub(self.members());
            plan.discard
                .extend(broken.take(room(replacements.max(self.leaving.len()))));
        } else {
            let extra_servers = self.held.len() + self.leaving.len();
            plan.retire.extend(
                self.serving
                    .iter()
                    .take(room(extra_servers.max(self.shortfall()))),
            );
        }
    }

    /// Waits as long again as the held Machine had waited for this attempt, so the delay doubles.
    fn retry_at(&self, failed: &Member, facts: &Facts<'_, '_>) -> Timestamp {
        let held_since = self.held.first().and_then(|it| it.deleted_at());
        let waited = held_since.map_or(Duration::MAX, |since| between(since, failed.created()));
        let failed_at = failed
            .machine
            .status
            .as_ref()
            .and_then(|status| status.last_updated);
        after(
            failed_at.unwrap_or(failed.created()),
            waited.max(facts.retry_min).min(facts.retry_max),
        )
    }

    fn progress(&self, left: usize, stalled: bool, distrusted: bool) -> Condition {
        let mut message = format!("{left} left to replace");
        let awaited = self.pending.iter().chain(&self.idle).chain(&self.leaving);
        if let Some((_, waits)) =
            Obstacle::summary(awaited.filter_map(|it| Some((it.obstacle()?, 1))))
        {
            message = format!("{message}; {waits}");
        }
        if distrusted {
            message = format!(
                "{message}. No Machine of this template has come up: correct or revert it, or \
                 remove the annotation {STALLED_ANNOTATION} to try it again"
            );
        }
        let (severity, reason) = if stalled {
            (Severity::Warning, STALLED)
        } else {
            (Severity::Info, "Progressing")
        };
        Condition::no(condition::UP_TO_DATE, severity, reason, message)
    }
}
