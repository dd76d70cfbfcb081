//! Checks a template against the cloud and the API server before a rollout acts on it.

use std::collections::HashSet;
use std::sync::Arc;

use api::{Condition, Machine, MachineSet, ProviderStatus, names};
use cloud::{
    Class, Credentials, CredentialsRef, Error, Identity, Problem, Provider, ServerRef, Vips,
};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use super::{admission, progress};
use crate::credentials;
use crate::image::{self, Pin};
use crate::runtime::{self, Context, Key, Result, Wake};

const FIELD: &str = "spec.template.spec.providerSpec.value";
/// One server may just have gone, which says nothing of its project.
const SAMPLES: usize = 3;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Verdict {
    #[default]
    Due,
    Passed,
    /// With what `UpToDate` is to say.
    Failed(Condition),
}

/// The last check of one template.
#[derive(Default)]
pub(super) struct Preflight {
    verdict: Verdict,
    failures: u32,
    expires_at: Timestamp,
    /// The members' credentials whose servers the template's credentials can see.
    pub(super) same_project: Vec<CredentialsRef>,
    /// The ID of the image that the template stands for.
    pub(super) image: Option<String>,
}

impl Preflight {
    /// A failure stands until a later check passes.
    pub(super) fn verdict(&self, now: Timestamp) -> Verdict {
        match self.verdict {
            Verdict::Passed if self.is_due(now) => Verdict::Due,
            _ => self.verdict.clone(),
        }
    }

    pub(super) fn is_due(&self, now: Timestamp) -> bool {
        self.expires_at <= now
    }

    /// Nothing tells us when the cloud or a webhook changes. A pass may also have expired before
    /// the plan was made, at `planned_at`.
    pub(super) fn retry_at(&self, planned_at: Timestamp) -> Option<Timestamp> {
        (self.verdict(planned_at) != Verdict::Passed).then_some(self.expires_at)
    }

    /// `outdated` are the members to update.
    pub(super) async fn run(
        &mut self,
        context: &Context,
        set: &MachineSet,
        outdated: &[Arc<Machine>],
        wake: &Wake,
    ) -> Result<()> {
        match image::refresh(context, set, wake).await {
            // That makes it another template, which is checked in its turn.
            Ok(Some(pin)) if Pin::of(set).as_ref() != Some(&pin) => Ok(()),
            // A set that has a pin goes on with it.
            Ok(_) | Err(runtime::Error::Cloud(_)) => self.check(context, set, outdated, wake).await,
            Err(error) => Err(error),
        }
    }

    /// Like [`Self::run`], but leaves the set's image as it is pinned.
    pub(super) async fn check(
        &mut self,
        context: &Context,
        set: &MachineSet,
        outdated: &[Arc<Machine>],
        wake: &Wake,
    ) -> Result<()> {
        let failure = match self.resolve(context, set, outdated, wake).await {
            Ok(()) if lacks_pin(context, set) => Some(progress::unpinned()),
            Ok(()) => admission::objection(context, set)
                .await?
                .map(progress::stalled),
            // Its request ID would change the condition with each try.
            Err(Error { class, message, .. }) => Some(match class {
                Class::Throttled | Class::Transient => {
                    progress::progressing(format!("Cannot check the template yet: {message}"))
                }
                _ => progress::invalid(format!("{FIELD}: {message}")),
            }),
        };
        let timing = &context.settings.timing;
        let (verdict, lifetime, failures) = match failure {
            None => (Verdict::Passed, timing.lookup_ttl.max(timing.retry_max), 0),
            Some(condition) => (
                Verdict::Failed(condition),
                cloud::backoff(timing.retry_min, timing.retry_max, self.failures),
                self.failures.saturating_add(1),
            ),
        };
        (self.verdict, self.failures) = (verdict, failures);
        self.expires_at = cloud::after(Timestamp::now(), lifetime);
        Ok(())
    }

    pub(super) async fn resolve(
        &mut self,
        context: &Context,
        set: &MachineSet,
        outdated: &[Arc<Machine>],
        wake: &Wake,
    ) -> cloud::Result<()> {
        let (provider, spec) = provider_of(context, set).map_err(Error::invalid)?;
        let (identity, namespace) = (identity(context, set), &wake.key().namespace);
        let warnings = |spec: &Value| provider.validate(spec, &identity).warnings;
        let earlier = outdated.iter().filter_map(|it| it.provider_spec()).unique();
        let unknown = new_unknown_keys(warnings(spec), earlier.map(warnings));
        if !unknown.is_empty() {
            let found = Problem::summarize(unknown);
            let remedy = "A new unknown key starts no rollout: correct or remove it";
            return Err(Error::invalid(format!("{found} ({remedy})")));
        }
        if let Some(bootstrap) = provider.bootstrap(spec)? {
            let secret = bootstrap.secret;
            let key = Key::new(secret.namespace.as_ref().unwrap_or(namespace), &secret.name);
            if (context.secrets.get(&key.namespace, &key.name, wake).await?).is_none() {
                return Err(Error::waiting(format!(
                    "the user-data Secret {key} does not exist"
                )));
            }
        }

        let credentials = credentials_of(context, provider, spec, wake).await?;
        provider.forget_lookups(&credentials).await?;
        let (pinned, vips) = (image::pinned_template(provider, set), vips(context));
        let preview = provider
            .preview(&credentials, &pinned, &identity, &vips, 1)
            .await;
        let preview = preview.map_err(Problem::summarize)?;
        self.image = preview.image;
        let mut unresolved = preview.warnings;
        // A Machine runs without a pool that does not exist, but would never prove itself.
        unresolved.retain(|it| !it.path.is_empty() && it.error.class == Class::Waiting);
        if !unresolved.is_empty() {
            return Err(Problem::summarize(unresolved));
        }
        self.same_project = same_project(provider, &credentials, spec, outdated).await?;
        Ok(())
    }
}

pub(super) async fn credentials_of(
    context: &Context,
    provider: &dyn Provider,
    spec: &Value,
    wake: &Wake,
) -> cloud::Result<Credentials> {
    let location = credentials::locate(provider, spec, &wake.key().namespace)?;
    credentials::read(context, &location, wake).await
}

pub(super) fn vips(context: &Context) -> Vips {
    let addresses = context.infrastructure().map(|it| it.vips());
    Vips {
        addresses: addresses.unwrap_or_default(),
    }
}

/// Without its pin, the planner cannot tell which members have the template's image.
fn lacks_pin(context: &Context, set: &MachineSet) -> bool {
    provider_of(context, set).is_ok_and(|(provider, spec)| {
        image::selection(provider, spec).is_some() && Pin::current(provider, set).is_none()
    })
}

/// What can be found wrong without asking anybody.
pub(super) fn template_problem(context: &Context, set: &MachineSet) -> Option<String> {
    let (provider, spec) = match provider_of(context, set) {
        Ok(found) => found,
        Err(problem) => return Some(problem),
    };
    let errors = provider.validate(spec, &identity(context, set)).errors;
    (!errors.is_empty()).then(|| Problem::summarize(errors).context(FIELD).to_string())
}

pub(super) fn provider_of<'a>(
    context: &'a Context,
    set: &'a MachineSet,
) -> Result<(&'a dyn Provider, &'a Value), String> {
    let spec = set.provider_spec();
    let found = spec.and_then(|spec| Some((&**context.providers.for_spec(spec)?, spec)));
    found.ok_or_else(|| {
        format!("{FIELD} is missing, or of a kind that Machinewright does not serve")
    })
}

pub(super) fn identity(context: &Context, set: &MachineSet) -> Identity {
    let Key { namespace, name } = Key::of(set);
    let cluster = set.spec.template.metadata.labels.get(names::CLUSTER_LABEL);
    Identity {
        installation: context.installation.id.clone(),
        namespace,
        name,
        uid: set.uid().unwrap_or_default(),
        cluster: cluster.cloned().unwrap_or_default(),
    }
}

/// The template's unknown keys that some member lacks, given the warnings about each spec. A key
/// that all of them have is no misspelling of this edit.
pub(super) fn new_unknown_keys(
    mut template: Vec<Problem>,
    members: impl Iterator<Item = Vec<Problem>>,
) -> Vec<Problem> {
    // An item of a list may have moved.
    let key = |it: &Problem| it.path.split(['[', ']']).step_by(2).collect::<String>();
    let members = members
        .map(|warnings| warnings.iter().map(key).collect::<HashSet<_>>())
        .collect_vec();
    template.retain(|it| {
        it.error.message.starts_with(api::lenient::UNKNOWN_KEY)
            && members.iter().any(|known| !known.contains(&key(it)))
    });
    template
}

async fn same_project(
    provider: &dyn Provider,
    credentials: &Credentials,
    template: &Value,
    members: &[Arc<Machine>],
) -> cloud::Result<Vec<CredentialsRef>> {
    let own = provider.credentials(template)?;
    let (mut asked, mut found) = (Vec::new(), Vec::new());
    // Those that serve come last.
    for machine in members.iter().rev().filter(|it| it.provider_id().is_some()) {
        let Ok(theirs) = provider.credentials(machine.provider_spec().unwrap_or_default()) else {
            continue;
        };
        let tries = asked.iter().filter(|it| **it == theirs).count();
        if theirs == own || found.contains(&theirs) || tries >= SAMPLES {
            continue;
        }
        let server = ServerRef {
            provider_id: machine.provider_id().map(str::to_owned),
            record: ProviderStatus::of(machine)
                .ok()
                .flatten()
                .and_then(|it| it.record),
        };
        match provider.server(credentials, &server).await {
            Ok(Some(_)) => found.push(theirs),
            Err(error) if matches!(error.class, Class::Throttled | Class::Transient) => {
                return Err(error);
            }
            _ => asked.push(theirs),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_that_came_too_late_for_its_check_is_made_again() {
        let at = |second| Timestamp::constant(second, 0);
        let passed = Preflight {
            verdict: Verdict::Passed,
            expires_at: at(10),
            ..Preflight::default()
        };
        assert_eq!(passed.retry_at(at(9)), None);
        assert_eq!(passed.retry_at(at(10)), Some(at(10)));
    }
}
