//! What the controllers would do about a new version of a set or a Machine. Changes nothing.
//!
//! Every answer comes from the code that would act: the set's choice of what to create and delete,
//! the planner, and the preflight.

mod machine;
mod quota;

use std::sync::Arc;

use api::condition::STALLED;
use api::{Condition, MachineSet};
use cloud::Image;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

pub use self::machine::of_machine;
use self::quota::Turnover;
use super::change::Method;
use super::local_state::LocalState;
use super::preflight::{self, Verdict};
use super::settings::{Settings, is_enabled};
use crate::fleet::{self, Member, candidate};
use crate::image::{self, Pin};
use crate::machineset::{self, Scaling};
use crate::runtime::{Context, Controller, Key, Queue, Result, Wake};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    /// How many Machines are added.
    pub creates: usize,
    pub machines: Vec<Effect>,
    /// How many rounds the rollout takes, if each succeeds.
    pub steps: usize,
    /// The template changes, and no present Machine follows it.
    pub new_machines_only: bool,
    /// The image that the selector comes to stand for, if that changes.
    pub image: Option<Image>,
    /// Why the changes to Machines do not begin at once.
    pub held: Option<String>,
    /// `None` if nothing is asked of the cloud.
    pub preflight: Option<Check>,
    /// `None` if no server is made, or the quota is not known.
    pub quota: Option<Check>,
}

/// What happens to one Machine that exists.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Effect {
    pub name: String,
    pub action: Action,
    /// The keys that call for it. Never their values.
    pub keys: Vec<String>,
    /// For one that is replaced, although its set asks for a rebuild.
    pub why_not_rebuilt: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Adopt,
    Release,
    Edit,
    Rebuild,
    Replace,
    Delete,
    /// It stays as it is, although the keys differ.
    Skip,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub passes: bool,
    pub message: Option<String>,
}

impl Effect {
    fn new(member: &Member, action: Action, keys: Vec<String>) -> Self {
        Self {
            name: member.name().to_owned(),
            action,
            keys,
            why_not_rebuilt: None,
        }
    }
}

impl Check {
    pub(crate) fn unless(problem: Option<String>) -> Self {
        Self {
            passes: problem.is_none(),
            message: problem,
        }
    }
}

/// `live` is the set as it is, and `set` as it would be stored.
pub async fn of_set(
    context: &Context,
    live: Option<&MachineSet>,
    mut set: MachineSet,
) -> Result<Forecast> {
    let wake = waker(Key::of(&set));
    let mut forecast = Forecast::default();
    if let Some(pin) = image::next_pin(context, &set, &wake).await {
        pin.put_on(&mut set);
        let old = live.and_then(Pin::of).map(|it| it.image.id);
        forecast.image = (old.as_ref() != Some(&pin.image.id)).then_some(pin.image);
    }
    let all = fleet::members_with_malformed(context, &wake.key().namespace);
    let scaling = match machineset::scaling(&set, &all) {
        Ok(scaling) => scaling,
        Err(problem) => {
            forecast.preflight = Some(Check::unless(Some(problem.to_string())));
            return Ok(forecast);
        }
    };
    forecast.add_scaling(&scaling);

    let machines = scaling.outcome(&set, &all);
    let mut local = LocalState::default();
    let plan = |local: &LocalState| {
        let (key, now) = (wake.key(), Timestamp::now());
        super::plan(context, key, Some(&set), &machines, local, 0, now)
    };
    let draft = plan(&local);
    let is_edited = live.is_some_and(|live| live.spec.template != set.spec.template);
    let problem = preflight::template_problem(context, &set)
        .or_else(|| is_enabled(&set).then(|| Settings::of(&set, 1).err())?);
    if problem.is_some() {
        forecast.preflight = Some(Check::unless(problem));
    } else if draft.needs_preflight || scaling.creates > 0 || is_edited && !is_enabled(&set) {
        // The controller checks only for a rollout, but new Machines would meet the same faults.
        let outdated = match is_enabled(&set) {
            true => draft.updates.iter().map(|it| it.member).collect(),
            false => scaling.members.clone(),
        };
        let outdated = outdated
            .iter()
            .map(|it| Arc::clone(&it.machine))
            .collect_vec();
        (local.preflight.check(context, &set, &outdated, &wake)).await?;
        forecast.preflight = Some(Check::unless(
            match local.preflight.verdict(Timestamp::now()) {
                Verdict::Failed(condition) => condition.message,
                _ => None,
            },
        ));
    }

    // The preflight has found out which credentials see the same servers.
    let plan = plan(&local);
    forecast.steps = plan.steps;
    forecast.new_machines_only = is_edited && plan.updates.is_empty() && plan.unapplied.is_empty();
    forecast.held = (plan.condition.as_ref())
        .filter(|_| !plan.updates.is_empty())
        .and_then(hold);
    forecast.machines.extend(plan.updates.iter().map(|it| {
        let action = match it.change.method {
            Method::InPlace => Action::Edit,
            Method::Rebuild => Action::Rebuild,
            Method::Replace => Action::Replace,
        };
        Effect {
            why_not_rebuilt: it.refusal.clone(),
            ..Effect::new(it.member, action, it.change.keys.clone())
        }
    }));
    let skipped = plan.unapplied.iter();
    (forecast.machines)
        .extend(skipped.map(|it| Effect::new(it.member, Action::Skip, it.change.keys.clone())));
    (forecast.machines).sort_by(|a, b| (a.action, &a.name).cmp(&(b.action, &b.name)));

    if forecast.preflight.as_ref().is_some_and(|it| it.passes) {
        let replaced = (plan.updates.iter()).filter(|it| it.change.method == Method::Replace);
        let settings = Settings::of(&set, set.replicas().unwrap_or(0));
        // A candidate gives its room back, either itself or through the Machine that it replaces.
        let candidates =
            (all.iter()).filter(|it| candidate::set_name(&it.machine) == Some(&wake.key().name));
        let turnover = Turnover {
            creates: scaling.creates,
            deleted: scaling.deletes.iter().copied().chain(candidates).collect(),
            replaced: replaced.map(|it| it.member).collect(),
            surge: settings.map_or(0, |it| it.max_surge),
        };
        forecast.quota = quota::check(context, &set, &turnover, &wake).await;
    }
    Ok(forecast)
}

impl Forecast {
    /// Takes in a set that rolls after the others. The first check that fails stands.
    pub(crate) fn add(&mut self, next: Self) {
        self.creates += next.creates;
        self.machines.extend(next.machines);
        self.steps += next.steps;
        self.new_machines_only |= next.new_machines_only;
        self.image = self.image.take().or(next.image);
        self.held = self.held.take().or(next.held);
        for (own, next) in [
            (&mut self.preflight, next.preflight),
            (&mut self.quota, next.quota),
        ] {
            *own = own
                .take()
                .into_iter()
                .chain(next)
                .min_by_key(|it| it.passes);
        }
    }

    fn add_scaling(&mut self, scaling: &Scaling<'_>) {
        self.creates = scaling.creates;
        for (members, action, key) in [
            (&scaling.adopt, Action::Adopt, "spec.selector"),
            (&scaling.release, Action::Release, "spec.selector"),
            (&scaling.deletes, Action::Delete, "spec.replicas"),
        ] {
            let effects = (members.iter()).map(|it| Effect::new(it, action, vec![key.into()]));
            self.machines.extend(effects);
        }
    }
}

fn hold(condition: &Condition) -> Option<String> {
    let reason = condition.reason.as_deref()?;
    let message = condition.message.as_deref().unwrap_or_default();
    (["Paused", "WaitingForWindow", STALLED].contains(&reason))
        .then(|| format!("{reason}: {message}"))
}

/// Nobody waits to be woken.
fn waker(key: Key) -> Wake {
    Queue::new(Controller::Rollout).waker(key)
}
