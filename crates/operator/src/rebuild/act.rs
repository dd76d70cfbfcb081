//! Carries out a rebuild's steps. Each write has a precondition, and can be the last before a crash.

use std::sync::Arc;
use std::time::Duration;

use api::{Machine, Phase, ProviderStatus, Severity, condition};
use cloud::http::Cause;
use cloud::{Credentials, Power, Provider, RebuildStatus, Rebuilds, ServerRef};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{Api, ResourceExt};

use super::decide::Step;
use super::record::{
    OldNode, Rebuild, Record, Refusal, SCALE_DOWN_DISABLED, Stage, is_scale_down_disabled,
};
use crate::runtime::{Context, Error, Result, Wake};
use crate::{credentials, drain, fleet};

pub(super) struct Pass<'a> {
    pub(super) context: &'a Context,
    pub(super) wake: &'a Wake,
    pub(super) machine: &'a Machine,
    pub(super) node: Option<&'a Node>,
    pub(super) rebuild: &'a Rebuild,
}

/// The way to a Machine's server.
pub(super) struct Cloud<'a> {
    pub(super) provider: &'a dyn Provider,
    pub(super) rebuilds: &'a dyn Rebuilds,
    pub(super) credentials: Credentials,
    pub(super) server: ServerRef,
}

impl Pass<'_> {
    /// Gives what is waited for, or `None` if the Machine or its Node has changed.
    pub(super) async fn take(&self, step: Step) -> Result<Option<(Severity, String)>> {
        let machine = self.machine;
        match step {
            Step::Wait(why) => return Ok(Some((Severity::Info, why))),
            Step::Report(why) => return Ok(Some((Severity::Warning, why))),
            Step::Start => return Ok(Some((Severity::Info, self.start().await?))),
            Step::Enter(stage) => self.enter(stage).await?,
            Step::Refuse(why) => self.refuse(machine, why).await?,
            Step::Request {
                serial,
                launched_at,
            } => self.request(serial, launched_at).await?,
            Step::Accept => self.accept(machine).await?,
            Step::NoteNode => self.note_node(self.linked_node().await?).await?,
            Step::DeleteNode => self.delete_node().await?,
            Step::Unlink => self.unlink().await?,
            Step::Undo => {
                self.restore_node().await?;
                self.end("RebuildCancelled", "The server is not rebuilt")
                    .await?;
            }
            Step::Finish => self.end("Rebuilt", "The new Node is ready").await?,
        }
        Ok(None)
    }

    pub(super) fn pause(&self) -> Duration {
        let waited = cloud::between(self.rebuild.began, Timestamp::now());
        self.context.settings.timing.pause_when_blocked(waited)
    }

    pub(super) async fn cloud(&self) -> Result<Cloud<'_>> {
        let unknown = || Error::other("the Machine's status names no server that can be rebuilt");
        let stored = ProviderStatus::of(self.machine).ok().flatten();
        let stored = stored.ok_or_else(unknown)?;
        let provider = self.context.providers.of_kind(&stored.kind);
        let provider = &**provider.ok_or_else(unknown)?;
        let location = stored.credentials.ok_or_else(unknown)?;
        Ok(Cloud {
            provider,
            rebuilds: provider.rebuilds().ok_or_else(unknown)?,
            credentials: credentials::read(self.context, &location, self.wake).await?,
            server: ServerRef {
                provider_id: None,
                record: stored.record,
            },
        })
    }

    pub(super) async fn status(&self) -> Result<RebuildStatus> {
        let cloud = self.cloud().await?;
        let spec = self.machine.provider_spec().unwrap_or_default();
        let status = cloud
            .rebuilds
            .status(&cloud.credentials, &cloud.server, spec);
        Ok(status.await?)
    }

    /// Runs a write to the cloud, with its cause for the audit trail.
    pub(super) async fn send<T>(&self, write: impl Future<Output = T>) -> Result<T> {
        let Rebuild { stage, began, .. } = self.rebuild;
        let cause = Cause {
            namespace: self.machine.namespace().unwrap_or_default(),
            machine: self.machine.name_any(),
            machine_uid: self.machine.uid().unwrap_or_default(),
            reason: "Rebuild",
            evidence: format!(
                "a rollout's rebuild began at {began}, and is at the stage {stage:?}"
            ),
        };
        self.context.while_leading(cause.scope(write)).await
    }

    async fn start(&self) -> Result<String> {
        let cloud = self.cloud().await?;
        let start = (cloud.provider).set_power(&cloud.credentials, &cloud.server, Power::On);
        self.send(start).await??;
        let message = "Asked the cloud to start the server";
        (self.context.events).normal(self.machine, "StartingServer", message);
        Ok(message.to_owned())
    }

    async fn enter(&self, stage: Stage) -> Result<()> {
        let stored = self.store(self.machine, |_, record| {
            record.enter(stage);
            if stage == Stage::Booting {
                record.rebuilt_at = Some(now());
            }
        });
        stored.await.map(drop)
    }

    pub(super) async fn refuse(&self, machine: &Machine, why: String) -> Result<()> {
        let message = format!("The server is not rebuilt, since {why}");
        let template = self.rebuild.template;
        self.store(machine, |_, record| {
            let of_request = record.stage() == Some(Stage::Requested);
            record.refusal = Some(Refusal {
                template,
                why,
                of_request,
            });
            record.enter(Stage::Cancelling);
        })
        .await?;
        (self.context.events).warning(machine, "RebuildRefused", message);
        Ok(())
    }

    pub(super) async fn accept(&self, machine: &Machine) -> Result<()> {
        self.store(machine, |machine, record| {
            if let Some(rebuild) = &mut record.rebuild {
                rebuild.stage = Stage::Rebuilding;
                rebuild.target.take().inspect(|it| it.apply(machine));
            }
            (record.rebuilt_at, record.refusal) = (Some(now()), None);
        })
        .await?;
        (self.context.events).normal(machine, "Rebuilding", "The cloud is rebuilding the server");
        Ok(())
    }

    async fn end(&self, reason: &'static str, message: &str) -> Result<()> {
        (self.store(self.machine, |_, record| record.rebuild = None)).await?;
        self.context.events.normal(self.machine, reason, message);
        Ok(())
    }

    pub(super) async fn store(
        &self,
        machine: &Machine,
        change: impl FnOnce(&mut Machine, &mut Record),
    ) -> Result<Arc<Machine>> {
        let (mut changed, mut record) = (machine.clone(), Record::of(machine));
        change(&mut changed, &mut record);
        record.put_on(&mut changed);
        self.context.machines.update(machine, &changed).await
    }

    /// The store drops the boot ID.
    pub(super) async fn linked_node(&self) -> Result<Option<OldNode>> {
        let Some(node) = self.node else {
            let uid = self.machine.node_ref().and_then(|link| link.uid.clone());
            return Ok(uid.map(|uid| OldNode {
                uid,
                boot_id: String::new(),
            }));
        };
        let nodes = Api::<Node>::all(self.context.client.clone());
        let whole = nodes.get_opt(&node.name_any()).await?;
        let info = whole.and_then(|it| it.status?.node_info);
        Ok(Some(OldNode {
            uid: node.uid().unwrap_or_default(),
            boot_id: info.map(|it| it.boot_id).unwrap_or_default(),
        }))
    }

    async fn note_node(&self, old_node: Option<OldNode>) -> Result<()> {
        let mut noted = self.machine.clone();
        Record::change(&mut noted, |rebuild| {
            if let Some(request) = &mut rebuild.request {
                request.old_node = old_node;
            }
        });
        self.context.machines.update(self.machine, &noted).await?;
        Ok(())
    }

    /// While no operator ran, the new kubelet may have taken the Node over. It would not register
    /// again.
    async fn delete_node(&self) -> Result<()> {
        let (Some(node), Some(old)) = (self.node, self.rebuild.old_node()) else {
            return Ok(());
        };
        let boot_id = self.linked_node().await?.unwrap_or_default().boot_id;
        if boot_id.is_empty() || boot_id == old.boot_id {
            return self.context.nodes.delete(node).await;
        }
        self.restore_node().await?;
        self.note_node(None).await
    }

    async fn unlink(&self) -> Result<()> {
        let mut unlinked = self.machine.clone();
        let status = unlinked.status.get_or_insert_default();
        (status.node_ref, status.phase) = (None, Some(Phase::Provisioned));
        status.last_updated = Some(now());
        let machines = &self.context.machines;
        machines.update_status(self.machine, &unlinked).await?;
        Ok(())
    }

    pub(super) async fn disable_scale_down(&self, node: &Node) -> Result<Arc<Node>> {
        let mut annotated = node.clone();
        fleet::annotate(&mut annotated, SCALE_DOWN_DISABLED, Some("true".into()));
        self.context.nodes.update(node, &annotated).await
    }

    async fn restore_node(&self) -> Result<()> {
        let Some(node) = self.node else {
            return Ok(());
        };
        let mut restored = drain::undone(node, self.rebuild.was_cordoned);
        if is_scale_down_disabled(node) && !self.rebuild.was_scale_down_disabled {
            fleet::annotate(&mut restored, SCALE_DOWN_DISABLED, None);
        }
        self.context.nodes.update(node, &restored).await.map(drop)
    }
}

fn now() -> Timestamp {
    condition::whole_seconds(Timestamp::now())
}
