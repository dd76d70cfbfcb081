//! Describes VMs for `adopt`, and takes the marks off for `release`.

use api::CredentialsLocation;
use api::names::MARK_KEY;
use async_trait::async_trait;
use cloud::{
    Adoptable, CloudResource, Credentials, Handover, Identity, Instance, Mark, Marked, Result,
    ServerRef, Source,
};
use itertools::Itertools;
use serde_json::json;

use super::{CloudStack, Vms};
use crate::client::{Vm, Volume};
use crate::instance::tag_text;
use crate::session::Project;
use crate::spec::{CLUSTER_TAG, KIND};

#[async_trait]
impl Handover for CloudStack {
    async fn find(
        &self,
        credentials: &Credentials,
        location: &CredentialsLocation,
        _: &Identity,
        wanted: &str,
    ) -> Result<Vec<Adoptable>> {
        let session = self.sessions.open(credentials).await?;
        let mut found = Vec::new();
        for client in session.client.everywhere() {
            for vm in client.vms().await? {
                let is_it = [&vm.id, &vm.name]
                    .iter()
                    .any(|it| it.eq_ignore_ascii_case(wanted));
                if is_it && !vm.is_destroyed() {
                    let project = session.project(vm.project_id.as_deref().unwrap_or_default());
                    found.push(describe(&project.await?, vm, location).await?);
                }
            }
        }
        Ok(found)
    }

    async fn marks(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        identity: &Identity,
    ) -> Result<Vec<CloudResource>> {
        let (project, id) = self.locate(credentials, server).await?;
        let vm = identity.require_own(&id, Vms(project.clone()).get(&id).await?)?;
        let disks = project.client.data_disks().await?;
        let is_own = |disk: &&Volume| disk.mark().is_some_and(|it| identity.owns(&it));
        let mut marks = disks.iter().filter(is_own).map(listed).collect_vec();
        if vm.mark.is_some() || vm.has_tag(&tag_text(CLUSTER_TAG, &identity.cluster)) {
            marks.push(CloudResource::new(Marked::SERVER, &vm.name, &id));
        }
        Ok(marks)
    }

    async fn unmark(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        identity: &Identity,
        resource: &CloudResource,
    ) -> Result<()> {
        let (Project { client, .. }, id) = self.locate(credentials, server).await?;
        if resource.kind != Marked::SERVER {
            let keys = [MARK_KEY.to_owned()];
            return client.untag("Volume", &resource.id, &keys).await.map(drop);
        }
        let Some(vm) = client.vm(&id).await? else {
            return Ok(());
        };
        if vm
            .tags
            .iter()
            .any(|it| it.key == CLUSTER_TAG && it.value == identity.cluster)
        {
            client
                .untag("UserVm", &id, &[CLUSTER_TAG.to_owned()])
                .await?;
        }
        match Mark::strip(&vm.display_name) {
            same if same == vm.display_name => Ok(()),
            "" => client.set_display_name(&id, &vm.name).await,
            rest => client.set_display_name(&id, rest).await,
        }
    }
}

fn listed(disk: &Volume) -> CloudResource {
    CloudResource::new("volume", &disk.name, &disk.id)
}

async fn describe(project: &Project, vm: Vm, location: &CredentialsLocation) -> Result<Adoptable> {
    let disks = project.client.disks_of(&vm.id).await?;
    let (roots, others): (Vec<_>, Vec<_>) = disks.iter().partition(|it| it.type_ == "ROOT");
    let networks = vm.nics.iter().map(|it| json!({"name": it.network_id}));
    let spec = json!({
        "kind": KIND,
        "credentialsSecret": {"name": location.name, "namespace": location.namespace},
        "environment": location.entry,
        "project": project.id,
        "zone": vm.zone,
        "template": vm.template_id,
        "serviceOffering": vm.offering_id,
        "networks": networks.collect_vec(),
    });
    let cluster_tags = vm.tags.iter().filter(|it| it.key == CLUSTER_TAG);
    let clusters = cluster_tags.map(|it| it.value.clone()).collect();
    Ok(Adoptable {
        provider_id: project.provider_id(&vm.id),
        server: Instance {
            clusters,
            ..vm.into_instance(project.session.credentials.nics)
        },
        spec,
        taken: roots.into_iter().map(listed).collect(),
        left: others.into_iter().map(listed).collect(),
    })
}
