//! Carries out the repair that a health check has begun: stop the server, see it stopped, taint the
//! Node out of service, and start the server when its pods and volumes have gone.
//!
//! The health check keeps the time, and decides what follows a repair that takes too long. A repair
//! goes on when its check is paused or deleted, so that no server is left off halfway.

mod decide;
mod record;

use std::sync::Arc;

use api::condition::{self, REPAIRED};
use api::{Condition, Machine, ProviderStatus, ServerState, Severity, names};
use cloud::http::Cause;
use cloud::{Credentials, Instance, Power, Provider, ServerRef};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use self::decide::{Facts, Step};
use self::record::Repair;
pub(crate) use self::record::{Kind, Record, Stage};
use crate::fleet::{self, Member};
use crate::runtime::{Context, Controller, Error, Key, Next, Queue, Result, Wake};
use crate::volumes::Volumes;
use crate::{credentials, node, ownership, pod};

pub(crate) async fn run(context: Arc<Context>) {
    let queue = Queue::new(Controller::HealthCheck);
    fleet::on_member_change(&context, &queue, |machine| {
        let is_concerned =
            Record::of(machine).repair.is_some() || machine.condition(REPAIRED).is_some();
        Vec::from_iter(is_concerned.then(|| Key::of(machine)))
    });
    let volumes = Arc::new(Volumes::new(&context));
    queue
        .run(context, |context, key| {
            reconcile(context, volumes.clone(), queue.waker(key))
        })
        .await;
}

async fn reconcile(context: Arc<Context>, volumes: Arc<Volumes>, wake: Wake) -> Result<Next> {
    let Some(machine) = context
        .machines
        .get(wake.key())
        .filter(|it| !it.is_released())
    else {
        return Ok(Next::Idle);
    };
    let Member { machine, node } = fleet::member(&context, machine);
    let Some(repair) = Record::of(&machine).repair else {
        report(&context, &machine, None).await?;
        return Ok(Next::Idle);
    };
    let pass = Pass {
        context: &context,
        volumes: &volumes,
        wake: &wake,
        machine: &machine,
        // Stopping this server proves nothing about a Node on another.
        node: node
            .as_deref()
            .filter(|it| !ownership::has_lost(&machine, it)),
        repair,
    };
    let unrepaired = |severity, message| {
        let reason = match repair.stage {
            Stage::Stopping => "Stopping",
            Stage::Fencing => "Fencing",
            Stage::Fenced => "Fenced",
            Stage::Booting => "Booting",
        };
        Some(Condition::no(REPAIRED, severity, reason, message))
    };
    match pass.advance().await {
        Ok(None) => Ok(Next::Idle),
        Ok(Some(wait)) => {
            report(&context, &machine, unrepaired(Severity::Info, wait)).await?;
            let waited = cloud::between(repair.since, Timestamp::now());
            Ok(Next::After(
                context.settings.timing.pause_when_blocked(waited),
            ))
        }
        Err(error) if error.is_conflict() => Err(error),
        Err(error) => {
            // Without its request ID, which would make every retry a new cause.
            let cause = match &error {
                Error::Cloud(error) => error.message.clone(),
                other => other.to_string(),
            };
            if report(&context, &machine, unrepaired(Severity::Warning, cause)).await? {
                context
                    .events
                    .warning(&*machine, "RepairFailed", error.to_string());
            }
            Err(error)
        }
    }
}

/// Says whether the condition changed.
async fn report(context: &Context, machine: &Machine, new: Option<Condition>) -> Result<bool> {
    let reported = fleet::with_condition(machine, REPAIRED, new);
    context.machines.update_status(machine, &reported).await?;
    Ok(reported != *machine)
}

struct Pass<'a> {
    context: &'a Context,
    volumes: &'a Volumes,
    wake: &'a Wake,
    machine: &'a Machine,
    node: Option<&'a Node>,
    repair: Repair,
}

impl Pass<'_> {
    /// Takes one step, and gives what is waited for. With `None`, a change brings the next pass.
    async fn advance(&self) -> Result<Option<String>> {
        let facts = Facts {
            repair: self.repair,
            node: self.node,
            stored: self.machine.server_status(),
            settling_time: self.context.settings.timing.settling_time,
            now: Timestamp::now(),
        };
        let may_act = !self.machine.is_deleting()
            && !self.context.settings.is_the_originals(self.machine)
            && !self.machine.server_is(ServerState::Gone)
            && !self.machine.server_is(ServerState::Foreign);
        let step = match facts.by_node() {
            Some(step) => step,
            None if may_act => facts.by_server(self.server().await?.as_ref()),
            None => return Ok(None),
        };
        match step {
            Step::Wait(why) => return Ok(Some(why)),
            Step::Stop => return self.set_power(Power::Off).await.map(Some),
            Step::Release => return self.release().await,
            Step::Enter(stage) => self.enter(stage).await?,
            Step::Taint => self.taint().await?,
            Step::Finish => self.finish().await?,
        }
        Ok(None)
    }

    async fn cloud(&self) -> Result<(&dyn Provider, Credentials, ServerRef)> {
        let unknown = || Error::other("the Machine's status does not say where its server is");
        let stored = ProviderStatus::of(self.machine)
            .ok()
            .flatten()
            .ok_or_else(unknown)?;
        let provider = self
            .context
            .providers
            .of_kind(&stored.kind)
            .ok_or_else(unknown)?;
        let location = stored.credentials.ok_or_else(unknown)?;
        let credentials = credentials::read(self.context, &location, self.wake).await?;
        let server = ServerRef {
            provider_id: None,
            record: stored.record,
        };
        Ok((&**provider, credentials, server))
    }

    async fn server(&self) -> Result<Option<Instance>> {
        let (provider, credentials, server) = self.cloud().await?;
        Ok(provider.server(&credentials, &server).await?)
    }

    async fn set_power(&self, power: Power) -> Result<String> {
        let (provider, credentials, server) = self.cloud().await?;
        let request = provider.set_power(&credentials, &server, power);
        let request = self.cause().scope(request);
        self.context.while_leading(request).await??;
        let (reason, message) = match power {
            Power::Off => ("StoppingServer", "Asked the cloud to stop the server"),
            Power::On => ("StartingServer", "Asked the cloud to start the server"),
        };
        self.context.events.normal(self.machine, reason, message);
        Ok(message.to_owned())
    }

    fn cause(&self) -> Cause {
        let Repair { stage, since, .. } = self.repair;
        let ready = self.node.and_then(|it| node::condition(it, "Ready"));
        let ready = ready.map_or("missing", |condition| &condition.status);
        Cause {
            namespace: self.machine.namespace().unwrap_or_default(),
            machine: self.machine.name_any(),
            machine_uid: self.machine.uid().unwrap_or_default(),
            reason: "Repair",
            evidence: format!(
                "a health check's repair is at the stage {stage:?} since {since}; the Node's Ready condition is {ready}"
            ),
        }
    }

    async fn taint(&self) -> Result<()> {
        let (Some(node), true) = (self.node, self.repair.owns_taint) else {
            let repair = Repair {
                owns_taint: true,
                ..self.repair
            };
            return self.store(Some(repair)).await;
        };
        let mut tainted = node.clone();
        let taints = tainted
            .spec
            .get_or_insert_default()
            .taints
            .get_or_insert_default();
        taints.push(Taint {
            key: names::OUT_OF_SERVICE_TAINT.into(),
            value: Some("nodeshutdown".into()),
            effect: "NoExecute".into(),
            time_added: Some(Time(condition::whole_seconds(Timestamp::now()))),
        });
        self.context.nodes.update(node, &tainted).await?;
        let message = format!(
            "The server is stopped, so Node {} is out of service",
            node.name_any()
        );
        self.context
            .events
            .normal(self.machine, "NodeFenced", message);
        Ok(())
    }

    async fn release(&self) -> Result<Option<String>> {
        if let Some(node) = self.node {
            let pods = pod::list(&self.context.client, node).await?;
            let leaving = pods
                .iter()
                .filter(|it| has_to_leave(it))
                .map(Key::of)
                .collect_vec();
            if !leaving.is_empty() {
                let leaving = pod::names(leaving.iter());
                return Ok(Some(format!("Waiting for Kubernetes to remove {leaving}")));
            }
            // The cloud refuses a detach while it starts or deletes the server.
            let attached = self.volumes.attached(node, &pods).await?;
            if !attached.is_empty() {
                let attached = pod::names(attached.iter());
                return Ok(Some(format!(
                    "Waiting for volumes to be detached: {attached}"
                )));
            }
        }
        match self.repair.kind {
            Kind::Reboot => self.set_power(Power::On).await.map(Some),
            Kind::Fence => self.enter(Stage::Fenced).await.map(|()| None),
        }
    }

    async fn finish(&self) -> Result<()> {
        if let Some(node) = self.node
            && self.repair.owns_taint
            && decide::is_tainted(node)
        {
            let mut taints = node::taints(node).to_vec();
            taints.retain(|taint| taint.key != names::OUT_OF_SERVICE_TAINT);
            let mut lifted = node.clone();
            lifted.spec.get_or_insert_default().taints = Some(taints);
            self.context.nodes.update(node, &lifted).await?;
        }
        self.store(None).await?;
        self.context
            .events
            .normal(self.machine, "Repaired", "The Node is ready again");
        Ok(())
    }

    async fn enter(&self, stage: Stage) -> Result<()> {
        let since = condition::whole_seconds(Timestamp::now());
        self.store(Some(Repair {
            stage,
            since,
            ..self.repair
        }))
        .await
    }

    async fn store(&self, repair: Option<Repair>) -> Result<()> {
        let mut record = Record::of(self.machine);
        record.repair = repair;
        let stored = record.put_on(self.machine);
        self.context
            .machines
            .update(self.machine, &stored)
            .await
            .map(drop)
    }
}

/// Whether the taint makes Kubernetes delete the pod.
fn has_to_leave(pod: &Pod) -> bool {
    let mut tolerations = pod
        .spec
        .iter()
        .flat_map(|it| it.tolerations.iter().flatten());
    let tolerates = tolerations.any(|it| {
        matches!(
            it.key.as_deref(),
            None | Some("" | names::OUT_OF_SERVICE_TAINT)
        ) && matches!(it.effect.as_deref(), None | Some("" | "NoExecute"))
    });
    !tolerates && !pod::is_mirror(pod) && !pod::has_finished(pod)
}
