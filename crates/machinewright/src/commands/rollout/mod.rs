//! `machinewright rollout`: kubectl's commands of that name, for a MachineSet or a NodePool.

mod status;
mod subject;

use std::io::{Write, stdout};

use anyhow::{Context as _, bail, ensure};
use api::names::REVISION_ANNOTATION;
use api::{MachineSet, NodePool};
use jiff::Timestamp;
use kube::Api;
use kube::api::{Patch, PatchParams};
use operator::runtime::{Error, is_object_name};
use serde_json::{Value, json};

use self::subject::Subject;
use super::{Outcome, WrongUsage};
use crate::kube_flags::ClusterFlags;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Wait until every Machine fits the template. Fails if the rollout stalls or cannot start
    Status(status::Args),
    /// Start nothing new, and drain nothing, until the rollout is resumed
    Pause(Target),
    /// Let a paused rollout go on
    Resume(Target),
    /// Replace every Machine, for instance to take up new user data
    Restart(Target),
}

#[derive(clap::Args)]
pub(crate) struct Target {
    /// A MachineSet, as NAME or machineset/NAME, or a NodePool, as nodepool/NAME
    #[arg(value_name = "NAME", value_parser = named)]
    named: Named,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Clone)]
struct Named {
    is_pool: bool,
    name: String,
}

pub(super) async fn execute(command: Command) -> anyhow::Result<Outcome> {
    let (Command::Status(status::Args { target, .. })
    | Command::Pause(target)
    | Command::Resume(target)
    | Command::Restart(target)) = &command;
    match target.named.is_pool {
        true => execute_for::<NodePool>(command).await,
        false => execute_for::<MachineSet>(command).await,
    }
}

async fn execute_for<K: Subject>(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Status(args) => status::execute::<K>(args).await,
        Command::Pause(target) => {
            let (refusal, patch) = ((true, "is already paused"), K::pause_patch(true));
            target.change::<K>(refusal, patch, "paused").await
        }
        Command::Resume(target) => {
            let (refusal, patch) = ((false, "is not paused"), K::pause_patch(false));
            target.change::<K>(refusal, patch, "resumed").await
        }
        Command::Restart(target) => {
            let metadata = json!({"annotations": {REVISION_ANNOTATION: Timestamp::now()}});
            let patch = json!({"spec": {"template": {"metadata": metadata}}});
            let refusal = (true, "is paused; run `machinewright rollout resume` first");
            target.change::<K>(refusal, patch, "restarted").await
        }
    }
}

impl Target {
    async fn open<K: Subject>(&self) -> anyhow::Result<(Api<K>, K)> {
        let (kind, name) = (K::kind(&()), &self.named.name);
        let (client, namespace) = self.cluster.connect().await?;
        let Some(namespace) = namespace else {
            bail!(WrongUsage(format!(
                "a {kind} is in one namespace: give -n, not -A"
            )));
        };
        let api = Api::<K>::namespaced(client, &namespace);
        let subject = (api.get(name).await.map_err(Error::from))
            .with_context(|| format!("cannot read {kind} {namespace}/{name}"))?;
        subject.require_rollout()?;
        Ok((api, subject))
    }

    /// Refuses with `why` if the subject's being paused equals `if_paused`.
    async fn change<K: Subject>(
        &self,
        (if_paused, why): (bool, &str),
        patch: Value,
        done: &str,
    ) -> anyhow::Result<Outcome> {
        let (api, subject) = self.open::<K>().await?;
        let (kind, name) = (K::kind(&()), &self.named.name);
        if let Some(pool) = subject.pool() {
            bail!(
                "{kind} {name} belongs to a NodePool, which would undo this; name nodepool/{pool}"
            );
        }
        ensure!(subject.is_paused() != if_paused, "{kind} {name} {why}");
        let patched = api
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        (patched.map_err(Error::from)).with_context(|| format!("cannot change {kind} {name}"))?;
        writeln!(stdout(), "{}/{name} {done}", kind.to_lowercase())?;
        Ok(Outcome::Fine)
    }
}

fn named(text: &str) -> Result<Named, &'static str> {
    const REMEDY: &str = "must be NAME, machineset/NAME or nodepool/NAME";
    let (kind, name) = text.split_once('/').unwrap_or(("machineset", text));
    let kind = kind.to_lowercase();
    let is_pool = match kind.split_once('.').unwrap_or((&kind, "")) {
        ("machineset" | "machinesets", "" | "machine.openshift.io") => false,
        ("nodepool" | "nodepools", "" | "machinewright.io") => true,
        _ => return Err(REMEDY),
    };
    let name = is_object_name(name).then(|| name.to_owned());
    name.map(|name| Named { is_pool, name }).ok_or(REMEDY)
}
