//! `machinewright release`: deletes a Machine, and leaves its server running without our marks.
//!
//! 1. An annotation tells the operator to let go, which it confirms by removing its finalizer.
//! 2. The marks come off. Meanwhile the Machine keeps `orphans` away from what still has one.
//! 3. The Machine is deleted, if it is as it was seen: without the finalizer.
//!
//! So no step can cost the server, whichever operator runs, and each can be repeated.

use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use api::names::{FINALIZER, RELEASE_ANNOTATION};
use api::{Machine, ProviderStatus};
use cloud::http::Cause;
use cloud::{CloudResource, Credentials, Handover, Identity, ServerRef};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, ResourceExt};
use operator::orphans::Account;
use operator::runtime::{Error, positive_duration};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Outcome, WrongUsage};
use crate::kube_flags::ClusterFlags;
use crate::logging;
use crate::output::{OutputFlag, confirm, note, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the Machine
    #[arg(value_parser = super::console::machine_name)]
    machine: String,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// How long the operator and the cloud may take
    #[arg(long, default_value = "2m", value_name = "TIME", value_parser = positive_duration)]
    timeout: Duration,
    /// How often progress is checked
    #[arg(long, default_value = "1s", value_name = "TIME", value_parser = positive_duration)]
    poll_interval: Duration,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

struct Release<'a> {
    api: Api<Machine>,
    identity: Identity,
    cloud: &'a dyn Handover,
    credentials: Credentials,
    server: ServerRef,
    poll_interval: Duration,
}

pub(super) async fn execute(args: Args) -> anyhow::Result<Outcome> {
    logging::init_audit(args.output.format.into());
    let (client, namespace) = args.cluster.connect().await?;
    let namespace = namespace
        .ok_or_else(|| WrongUsage("a Machine is in one namespace: give -n, not -A".into()))?;
    let (api, name) = (
        Api::<Machine>::namespaced(client.clone(), &namespace),
        &args.machine,
    );
    let machine = api.get_opt(name).await.map_err(Error::from)?;
    let machine =
        machine.with_context(|| format!("there is no Machine {name} in namespace {namespace}"))?;
    require_ready(&machine)?;
    let account = Account::of_machine(&crate::clouds::for_commands(), &machine)
        .context("the Machine names no cloud credentials")?;
    let release = Release {
        api,
        identity: Identity {
            namespace,
            name: name.clone(),
            uid: machine.uid().unwrap_or_default(),
            cluster: machine.cluster().unwrap_or_default().to_owned(),
            ..Identity::default()
        },
        cloud: (account.provider.handover()).context("this cloud's servers cannot be released")?,
        credentials: operator::fetch_credentials(&client, &account.location).await?,
        server: ServerRef {
            provider_id: machine.provider_id().map(Into::into),
            record: ProviderStatus::of(&machine)?.and_then(|stored| stored.record),
        },
        poll_interval: args.poll_interval,
    };

    let marks = release.marks().await?;
    let row = |it: &CloudResource| [it.kind.into(), it.name.clone(), it.id.clone()];
    let text = || table(["KIND", "NAME", "ID"], marks.iter().map(row));
    args.output.print(&json!({"resources": marks}), text)?;
    note("These stay as they are, without our marks and the cluster's tag. So does the Node.");
    if let Some(owner) = machine.controller() {
        note(format!(
            "{} {} will make a Machine in its place.",
            owner.kind, owner.name
        ));
    }
    if !args.yes && !confirm(&format!("Release Machine {name}?"), "Nothing was released.")? {
        return Ok(Outcome::Problems);
    }
    let deadline = Instant::now() + args.timeout;
    release.stop_operator(deadline).await?;
    let finish = async {
        release.unmark(deadline).await?;
        release.delete(deadline).await
    };
    (finish.await).context("the release is not finished, so run the command again")?;
    note(format!("machine/{name} released"));
    Ok(Outcome::Fine)
}

fn require_ready(machine: &Machine) -> anyhow::Result<()> {
    match operator::release_obstacle(machine) {
        Some(why) => bail!("Machine {} cannot be released: {why}", machine.name_any()),
        None => Ok(()),
    }
}

fn has_finalizer(machine: &Machine) -> bool {
    machine.finalizers().iter().any(|it| it == FINALIZER)
}

impl Release<'_> {
    async fn marks(&self) -> cloud::Result<Vec<CloudResource>> {
        (self
            .cloud
            .marks(&self.credentials, &self.server, &self.identity))
        .await
    }

    /// `None` once it has gone.
    async fn machine(&self) -> anyhow::Result<Option<Machine>> {
        let found = self.api.get_opt(&self.identity.name).await;
        let found = found.map_err(Error::from)?;
        Ok(found.filter(|it| it.metadata.uid.as_ref() == Some(&self.identity.uid)))
    }

    /// Says whether it was written. It is not if the Machine has changed since it was read.
    async fn annotate(&self, machine: &Machine, value: Option<&str>) -> anyhow::Result<bool> {
        let patch = Patch::Merge(json!({"metadata": {
            "resourceVersion": machine.resource_version(),
            "annotations": {RELEASE_ANNOTATION: value},
        }}));
        let (name, params) = (&self.identity.name, PatchParams::default());
        match self
            .api
            .patch(name, &params, &patch)
            .await
            .map_err(Error::from)
        {
            Err(error) if !error.is_conflict() => Err(error).context("cannot change the Machine"),
            outcome => Ok(outcome.is_ok()),
        }
    }

    async fn stop_operator(&self, deadline: Instant) -> anyhow::Result<()> {
        let mut has_asked = false;
        loop {
            let Some(machine) = self.machine().await? else {
                ensure!(has_asked, "the Machine has been deleted meanwhile");
                return Ok(());
            };
            let is_late = Instant::now() > deadline;
            match machine.is_released() {
                true if !has_finalizer(&machine) => return Ok(()),
                true if is_late => has_asked = !self.annotate(&machine, None).await?,
                true => has_asked = true,
                false if is_late => bail!(
                    "the operator has not let go of the Machine within --timeout, so nothing was \
                     changed; see that it runs, and is of this release"
                ),
                false => {
                    require_ready(&machine)?;
                    has_asked = self.annotate(&machine, Some(&self.identity.uid)).await?;
                }
            }
            sleep(self.poll_interval).await;
        }
    }

    async fn unmark(&self, deadline: Instant) -> anyhow::Result<()> {
        let Self {
            cloud,
            credentials,
            server,
            identity,
            ..
        } = self;
        let cause = || Cause {
            namespace: identity.namespace.clone(),
            machine: identity.name.clone(),
            machine_uid: identity.uid.clone(),
            reason: "Release",
            evidence: "asked for with `machinewright release`".to_owned(),
        };
        let mut refusal = None;
        loop {
            let marks = self.marks().await?;
            let Some(CloudResource { kind, id, .. }) = marks.first() else {
                return Ok(());
            };
            if Instant::now() > deadline {
                let why = refusal.unwrap_or("the cloud has not finished".to_owned());
                bail!("{kind} {id} is still marked after --timeout: {why}");
            }
            refusal = None;
            for resource in &marks {
                let unmarked = cause().scope(cloud.unmark(credentials, server, identity, resource));
                refusal = refusal.or(unmarked.await.err().map(|it| it.to_string()));
            }
            sleep(self.poll_interval).await;
        }
    }

    async fn delete(&self, deadline: Instant) -> anyhow::Result<()> {
        while let Some(machine) = self.machine().await? {
            ensure!(
                machine.is_released() && !has_finalizer(&machine),
                "the operator has taken the Machine back"
            );
            let params = DeleteParams::default().preconditions(Preconditions {
                uid: machine.uid(),
                resource_version: machine.resource_version(),
            });
            let deleted = self.api.delete(&self.identity.name, &params).await;
            match deleted.map_err(Error::from) {
                Err(error) if error.is_conflict() && Instant::now() < deadline => {}
                Err(error) if !error.is_not_found() => bail!("cannot delete the Machine: {error}"),
                _ => break,
            }
        }
        Ok(())
    }
}
