//! What a provider is told about a Machine.

use std::sync::Arc;

use api::{Machine, ProviderStatus, names};
use cloud::{Consent, Credentials, Goal, Identity, Peers, Request, ServerRef, Vips};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::claim::seniority;
use crate::runtime::{Context, Index, Key, Store};

pub(super) fn identity(context: &Context, machine: &Machine) -> Identity {
    let Key { namespace, name } = Key::of(machine);
    Identity {
        installation: context.installation.clone(),
        namespace,
        name,
        uid: machine.uid().unwrap_or_default(),
        cluster: machine.cluster().unwrap_or_default().to_owned(),
    }
}

pub(super) fn build(
    context: &Context,
    machine: &Arc<Machine>,
    goal: Goal,
    stored: &ProviderStatus,
    credentials: Credentials,
    wake: &cloud::Wake,
) -> Request {
    let identity = identity(context, machine);
    let annotation = |key: &str| {
        machine
            .annotations()
            .get(key)
            .map(|value| value.trim().to_owned())
    };
    let now = Timestamp::now();
    Request {
        pool: machine
            .controller()
            .map_or(&identity.uid, |set| &set.uid)
            .clone(),
        identity,
        goal,
        spec: machine.provider_spec().cloned().unwrap_or_default(),
        server: ServerRef {
            provider_id: machine.provider_id().map(str::to_owned),
            record: stored.record.clone(),
        },
        credentials,
        vips: Vips {
            addresses: context
                .infrastructure()
                .map(|it| it.vips())
                .unwrap_or_default(),
        },
        consent: Consent {
            adopt_from: annotation(names::ADOPT_FROM_ANNOTATION),
            server_gone: annotation(names::SERVER_GONE_ANNOTATION),
        },
        machine_created: machine.creation_timestamp().map_or(now, |time| time.0),
        peers: Arc::new(Rivals {
            machines: context.machines.clone(),
            machine: Arc::clone(machine),
        }),
        wake: Arc::clone(wake),
        now,
    }
}

struct Rivals {
    machines: Store<Machine>,
    machine: Arc<Machine>,
}

impl Peers for Rivals {
    fn holder_of(&self, server_id: &str) -> Option<String> {
        let claimants = self.machines.find(Index::ServerId, server_id);
        let holder = claimants
            .iter()
            .min_by_key(|claimant| seniority(claimant))?;
        (holder.uid() != self.machine.uid()).then(|| Key::of(&**holder).to_string())
    }
}
