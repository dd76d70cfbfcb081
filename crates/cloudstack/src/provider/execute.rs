//! Carries out a step.

use std::sync::Arc;

use async_trait::async_trait;
use bootstrap::UserData;
use cloud::{Class, Done, Error, Identity, Inventory, Note, Purpose, Result, Work, unless_gone};
use jiff::Timestamp;

use super::decide::Step;
use super::record::{Chore, Record};
use crate::client::{Client, Vm, Volume};
use crate::plan::Plan;
use crate::session::{Project, Session};

pub(super) struct Task {
    pub step: Step,
    pub doer: Doer,
}

pub(super) struct Doer {
    pub project: Project,
    pub inventory: Arc<Inventory>,
    pub identity: Identity,
    pub record: Record,
}

#[async_trait]
impl Work for Task {
    fn purpose(&self) -> Purpose {
        self.step.purpose()
    }

    fn provider_id_prefix(&self) -> Option<String> {
        Some(self.doer.project.provider_id(""))
    }

    async fn run(self: Box<Self>, user_data: Option<UserData>) -> Done {
        let Self { step, mut doer } = *self;
        let result = match step {
            Step::Deploy(plan) => doer.deploy(&plan, user_data).await,
            Step::Mark(vm) => doer.mark(&vm).await,
            Step::TagVm(vm, tags) => {
                let job = doer.project.client.tag("UserVm", &vm, &tags).await;
                job.map(|job| doer.follow(job))
            }
            Step::TagDisk(disk) => {
                let tags = [(
                    api::names::MARK_KEY.into(),
                    doer.identity.mark().to_string(),
                )]
                .into();
                let job = doer.project.client.tag("Volume", &disk, &tags).await;
                job.map(|job| doer.follow(job))
            }
            Step::Destroy(vm) => doer.destroy(&vm).await,
            Step::DeleteDisk(disk) => doer
                .project
                .client
                .delete_volume(&disk)
                .await
                .map(|()| None),
        };
        let (notes, error) = match result {
            Ok(note) => (note.into_iter().collect(), None),
            Err(error) => (Vec::new(), Some(error)),
        };
        Done {
            record: doer.record.to_value(),
            notes,
            error,
        }
    }
}

impl Doer {
    async fn deploy(&mut self, plan: &Plan, user_data: Option<UserData>) -> Result<Option<Note>> {
        let client = &self.project.client;
        let encoded = user_data
            .map(|data| data.encoded().replace(['\r', '\n'], ""))
            .filter(|data| !data.is_empty());
        let accepted = client
            .start(
                &plan
                    .command(client, &self.identity)
                    .with_some("userdata", encoded),
            )
            .await;
        if accepted
            .as_ref()
            .is_err_and(|error| error.class == Class::Waiting)
        {
            self.project.forget_lookups();
        }
        self.record.deploy_job = accepted
            .as_ref()
            .ok()
            .map(|accepted| accepted.jobid.clone());
        let nameless = || Error {
            outcome_unknown: true,
            ..Error::transient("the deploy was accepted, but no VM is named")
        };
        let id = accepted.and_then(|accepted| accepted.id.ok_or_else(nameless));
        self.record.tenure.server.finish(id.clone())?;
        Ok(Some(Note::normal(
            "Created",
            format!("Deployed VM {}", id?),
        )))
    }

    async fn mark(&self, id: &str) -> Result<Option<Note>> {
        let client = &self.project.client;
        if let Some(vm) = client.vm(id).await? {
            client
                .set_display_name(id, &self.identity.mark().append_to(&vm.display_name))
                .await?;
        }
        self.inventory.changed(id);
        Ok(None)
    }

    async fn destroy(&mut self, id: &str) -> Result<Option<Note>> {
        let is_held = self.record.tenure.server.id.as_deref() == Some(id);
        let is_own = |vm: &Vm, disk: &Volume| match (&self.record.data_disk, self.record.disk_id())
        {
            (_, Some(recorded)) if is_held => disk.id == recorded,
            (asked, _) => asked.is_some() && disk.was_deployed_at(vm.created),
        };
        let Some(job) = remove_vm(&self.project.session, &self.project.client, id, is_own).await?
        else {
            self.inventory.changed(id);
            return Ok(None);
        };
        self.follow(job);
        self.inventory.deleting(id);
        if is_held {
            self.record.tenure.deletion_accepted(Timestamp::now());
        }
        let twin = format!("Destroying VM {id}, a second one made for this Machine");
        Ok((!is_held).then(|| Note::warning("DuplicateServer", twin)))
    }

    fn follow(&mut self, job: String) -> Option<Note> {
        self.record.chore = Some(Chore {
            job,
            started: Timestamp::now(),
        });
        None
    }
}

/// Starts the job that takes a VM and its own disks as far as the keys may. `None` if it is gone.
///
/// Other disks, such as persistent volumes, are detached and kept.
pub(crate) async fn remove_vm(
    session: &Session,
    client: &Client,
    id: &str,
    is_own: impl Fn(&Vm, &Volume) -> bool,
) -> Result<Option<String>> {
    let Some(vm) = client.vm(id).await? else {
        return Ok(None);
    };
    // Asking to expunge without the right fails the job and leaves the VM running.
    let may_expunge = session.may_expunge().await?;
    unless_gone(match (vm.is_destroyed(), may_expunge) {
        (true, false) => return Ok(None),
        (true, true) => client.expunge(id).await,
        (false, _) => {
            let disks = client.data_disks_of(id).await?.into_iter();
            let own: Vec<_> = disks
                .filter(|disk| is_own(&vm, disk))
                .map(|disk| disk.id)
                .collect();
            client.destroy(id, may_expunge, &own).await
        }
    })
}
