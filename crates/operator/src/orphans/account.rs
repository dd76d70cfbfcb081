//! Where to look for cloud resources that have lost their Machine.

use std::sync::Arc;

use api::{CredentialsLocation, Machine, MachineSet, ProviderStatus};
use cloud::{Provider, Providers};
use itertools::Itertools;
use kube::ResourceExt;

use crate::credentials;
use crate::runtime::Key;

/// Credentials that lead to some of a cluster's resources.
#[derive(Clone)]
pub struct Account {
    pub provider: Arc<dyn Provider>,
    pub location: CredentialsLocation,
    /// One of the objects that name them.
    pub named_by: Key,
}

impl Account {
    /// What was recorded wins over the spec, which may have been spoilt since.
    pub fn of_machine(providers: &Providers, machine: &Machine) -> Option<Self> {
        let recorded = ProviderStatus::of(machine)
            .ok()
            .flatten()
            .and_then(|stored| {
                let provider = Arc::clone(providers.of_kind(&stored.kind)?);
                Some(Self {
                    provider,
                    location: stored.credentials?,
                    named_by: Key::of(machine),
                })
            });
        recorded.or_else(|| Self::of_spec(providers, machine.provider_spec()?, Key::of(machine)))
    }

    fn of_spec(providers: &Providers, spec: &serde_json::Value, named_by: Key) -> Option<Self> {
        let provider = Arc::clone(providers.for_spec(spec)?);
        let location = credentials::locate(&*provider, spec, &named_by.namespace).ok()?;
        Some(Self {
            provider,
            location,
            named_by,
        })
    }

    /// Each that some Machine or set names, once.
    pub fn all(providers: &Providers, machines: &[&Machine], sets: &[&MachineSet]) -> Vec<Self> {
        let of_set = |set: &&MachineSet| {
            let spec = set.spec.template.spec.provider_spec.value.as_ref()?;
            Self::of_spec(providers, spec, Key::new(set.namespace()?, set.name_any()))
        };
        let of_machines = machines
            .iter()
            .filter_map(|machine| Self::of_machine(providers, machine));
        of_machines
            .chain(sets.iter().filter_map(of_set))
            .unique_by(ToString::to_string)
            .collect()
    }
}

impl std::fmt::Display for Account {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let CredentialsLocation {
            namespace,
            name,
            entry,
        } = &self.location;
        write!(f, "Secret {namespace}/{name}")?;
        if entry.is_empty() {
            Ok(())
        } else {
            write!(f, ", entry {entry:?}")
        }
    }
}
