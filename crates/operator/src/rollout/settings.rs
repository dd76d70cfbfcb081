//! A set's rollout annotations.

use std::time::Duration;

use api::MachineSet;
use api::names::{
    IMAGE_UPDATES_ANNOTATION as IMAGE_UPDATES, MAX_AGE_ANNOTATION as MAX_AGE,
    ROLLOUT_ANNOTATION as ROLLOUT, ROLLOUT_MAX_SURGE_ANNOTATION as MAX_SURGE,
    ROLLOUT_MAX_UNAVAILABLE_ANNOTATION as MAX_UNAVAILABLE, ROLLOUT_PAUSED_ANNOTATION as PAUSED,
    ROLLOUT_WINDOW_ANNOTATION as WINDOW,
};
use cloud::{Problem, Validation};
use jiff::Timestamp;
use kube::ResourceExt;

use super::change::Method;
use super::window::Window;
use crate::amount::Amount;
use crate::fleet::{Member, fingerprint};
use crate::rebuild;

const KEYS: [&str; 7] = [
    ROLLOUT,
    MAX_SURGE,
    MAX_UNAVAILABLE,
    PAUSED,
    WINDOW,
    MAX_AGE,
    IMAGE_UPDATES,
];
const SHORTEST_MAX_AGE: Duration = Duration::from_hours(1);

/// What becomes of a Machine that cannot be edited in place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Strategy {
    #[default]
    RollingUpdate,
    Rebuild,
    InPlaceOnly,
}

impl Strategy {
    fn parse(set: &MachineSet) -> Option<Self> {
        match text(set, ROLLOUT)?.to_lowercase().as_str() {
            "rollingupdate" => Some(Self::RollingUpdate),
            "rebuild" => Some(Self::Rebuild),
            "inplaceonly" => Some(Self::InPlaceOnly),
            _ => None,
        }
    }

    pub(super) fn of(set: &MachineSet) -> Self {
        Self::parse(set).unwrap_or_default()
    }

    /// What it takes to give a Machine a freshly installed disk.
    pub(super) fn for_new_disk(self) -> Method {
        match self {
            Self::Rebuild => Method::Rebuild,
            Self::RollingUpdate | Self::InPlaceOnly => Method::Replace,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Settings {
    pub(super) strategy: Strategy,
    pub(super) max_surge: usize,
    pub(super) max_unavailable: usize,
    /// `Rebuild` has a `max_unavailable` by default, which is not for replacements.
    pub(super) may_delete_first: bool,
    pub(super) is_paused: bool,
    max_age: Option<Duration>,
}

impl Settings {
    /// The error names the annotation and the remedy.
    pub(super) fn of(set: &MachineSet, replicas: usize) -> Result<Self, String> {
        let strategy = Strategy::parse(set).ok_or_else(|| {
            format!(
                "annotation {ROLLOUT} must be RollingUpdate, Rebuild or InPlaceOnly, or be removed"
            )
        })?;
        let rebuilds = strategy == Strategy::Rebuild;
        let surge = amount(set, MAX_SURGE)?.unwrap_or(Amount::Count(1));
        let unavailable = amount(set, MAX_UNAVAILABLE)?.unwrap_or(Amount::Count(rebuilds.into()));
        if rebuilds && unavailable.is_zero() {
            return Err(format!(
                "annotation {MAX_UNAVAILABLE} must be above zero, since a rebuild takes a Machine down"
            ));
        }
        crate::image::Updates::of(set)?;
        text(set, WINDOW).map(window).transpose()?;
        if surge.is_zero() && unavailable.is_zero() {
            return Err(format!(
                "annotation {MAX_SURGE} must be above zero, unless {MAX_UNAVAILABLE} is"
            ));
        }
        let max_surge = surge.rounded_up(replicas.max(1));
        let max_unavailable = unavailable.rounded_down(replicas);
        Ok(Self {
            strategy,
            max_surge,
            max_unavailable: max_unavailable.max((max_surge == 0 || rebuilds).into()),
            may_delete_first: !rebuilds || text(set, MAX_UNAVAILABLE).is_some(),
            is_paused: is_paused(set),
            max_age: text(set, MAX_AGE).map(max_age).transpose()?,
        })
    }

    /// How many Machines are updated at once, after the first.
    pub(super) fn step_size(&self, method: Method) -> usize {
        let size = match method {
            Method::Rebuild => self.max_unavailable,
            Method::Replace if !self.may_delete_first => self.max_surge,
            _ => self.max_surge.saturating_add(self.max_unavailable),
        };
        size.max(1)
    }

    /// Up to a tenth early, so that Machines that were made together do not expire together.
    pub(super) fn expires_at(&self, member: &Member) -> Option<Timestamp> {
        let max_age = self.max_age?;
        let share = fingerprint(&member.machine.uid().unwrap_or_default()) % 1000;
        Some(cloud::after(
            rebuild::installed_at(member),
            max_age - max_age / 10_000 * share,
        ))
    }
}

pub fn is_enabled(set: &MachineSet) -> bool {
    set.annotations().contains_key(ROLLOUT)
}

/// `None` while the window is open, or there is none. `MAX` stands for one that does not open again.
pub(crate) fn window_opens_at(set: &MachineSet, now: Timestamp) -> Option<Timestamp> {
    let window = window(text(set, WINDOW)?).ok()?;
    Some(window.opens_at(now).unwrap_or(Timestamp::MAX)).filter(|time| *time > now)
}

/// Whoever misspells the value still wants a pause.
pub fn is_paused(set: &MachineSet) -> bool {
    text(set, PAUSED).is_some_and(|it| !it.eq_ignore_ascii_case("false"))
}

/// What is wrong with the annotations. Paths start at the set.
pub fn validate(set: &MachineSet) -> Validation {
    let problem = |remedy| Problem::invalid("metadata.annotations", remedy);
    let mut validation = Validation::default();
    if is_enabled(set) {
        validation
            .errors
            .extend(Settings::of(set, 1).err().map(problem));
    } else if let Some(key) = KEYS.iter().find(|key| text(set, key).is_some()) {
        let remedy = format!("annotation {key} has no effect without {ROLLOUT}: RollingUpdate");
        validation.warnings.push(problem(remedy));
    }
    validation
}

/// Changes with any setting. An annotation does not raise the set's generation.
pub(super) fn settings_fingerprint(set: &MachineSet) -> u32 {
    fingerprint(&serde_json::json!(KEYS.map(|key| text(set, key))).to_string())
}

fn text<'a>(set: &'a MachineSet, key: &str) -> Option<&'a str> {
    set.annotations().get(key).map(|value| value.trim())
}

fn amount(set: &MachineSet, key: &str) -> Result<Option<Amount>, String> {
    let parsed = text(set, key).map(str::parse).transpose();
    parsed.map_err(|remedy| format!("annotation {key} {remedy}"))
}

fn window(text: &str) -> Result<Window, String> {
    text.parse().map_err(|problem| {
        format!(
            "annotation {WINDOW} must be five cron fields, a duration and a time zone, such as \
             \"0 2 * * SAT 4h Europe/Berlin\": {problem}"
        )
    })
}

fn max_age(text: &str) -> Result<Duration, String> {
    let age = api::duration::parse(text).ok();
    age.filter(|age| *age >= SHORTEST_MAX_AGE).ok_or_else(|| {
        format!("annotation {MAX_AGE} must be a duration of at least 1h, such as 720h for 30 days")
    })
}
