//! Describes servers for `adopt`, and takes the marks off for `release`.

use api::names::{ATTEMPT_KEY, MACHINE_KEY, MARK_KEY};
use api::{CredentialsLocation, provider_id};
use async_trait::async_trait;
use cloud::lifecycle::{Diff, Record as _};
use cloud::{
    Adoptable, CloudResource, Credentials, Error, Handover, Identity, Mark, Marked, Result,
    ServerRef, Source, set_spec_key, unless_gone,
};
use itertools::Itertools;
use serde_json::json;

use super::record::Record;
use super::resources::{Found, Kind};
use super::servers::{IMAGE_KEY, OPENSHIFT_CLUSTER_KEY, Servers, instance};
use super::{OpenStack, SCHEME};
use crate::client::compute::Server;
use crate::client::network::Port;
use crate::client::{Filter, Session};
use crate::spec;

const METADATA_KEYS: [&str; 4] = [IMAGE_KEY, ATTEMPT_KEY, MACHINE_KEY, MARK_KEY];

#[async_trait]
impl Handover for OpenStack {
    async fn find(
        &self,
        credentials: &Credentials,
        location: &CredentialsLocation,
        identity: &Identity,
        wanted: &str,
    ) -> Result<Vec<Adoptable>> {
        let session = self.session(credentials).await?;
        // By a list, since an administrator who asks by ID is shown any project's server.
        let prefix = if provider_id::is_uuid(wanted) {
            ""
        } else {
            wanted
        };
        let servers = session.compute().servers_with_prefix(prefix).await?.servers;
        let mut found = Vec::new();
        for server in servers {
            if server.name == wanted || server.id.eq_ignore_ascii_case(wanted) {
                found.push(describe(&session, server, location, identity).await?);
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
        let record = Record::open(server.record.as_ref())?;
        let id = (record.server.id()).ok_or_else(|| Error::waiting("the Machine has no server"))?;
        let (session, _) = self.session_of(credentials, server).await?;
        let server = identity.require_own(id, Servers(session.clone()).get(id).await?)?;
        let tag = cluster_tag(identity);

        let ports = session.network().ports(&session.own_project()).await?;
        let mut marks = Vec::new();
        for kind in Kind::ALL {
            let marked = kind.handler().list_marked(&session, &ports).await?;
            let own = marked.into_iter().filter(|it| identity.owns(&it.mark));
            marks.extend(own.map(|it| CloudResource {
                parent: it.parent,
                ..CloudResource::new(it.kind, &it.name, &it.id)
            }));
        }
        // What was adopted has the tag and no mark.
        let attached = ports_and_trunks(&session, &ports, id).await?;
        marks.extend(
            attached
                .iter()
                .filter(|it| it.tags.contains(&tag))
                .map(listed),
        );
        if server.mark.is_some() || server.has_tag(&tag) {
            marks.push(CloudResource::new(Marked::SERVER, &server.name, id));
        }
        Ok(marks.into_iter().unique_by(|it| it.id.clone()).collect())
    }

    async fn unmark(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        identity: &Identity,
        resource: &CloudResource,
    ) -> Result<()> {
        let (session, _) = self.session_of(credentials, server).await?;
        let (id, tag) = (&resource.id, cluster_tag(identity));
        let (neutron, cinder) = (session.network(), session.volume());
        let Some(kind) = (Kind::ALL.iter()).find(|it| it.handler().name() == resource.kind) else {
            return unmark_server(&session, id, identity).await;
        };
        let (description, tags) = match kind {
            Kind::Port => neutron.port(id).await.map(|it| (it.description, it.tags))?,
            Kind::Trunk => neutron
                .trunk(id)
                .await
                .map(|it| (it.description, it.tags))?,
            Kind::FloatingIp => {
                (neutron.floating_ip(id).await).map(|it| (it.description, it.tags))?
            }
            Kind::Volume => (cinder.get(id).await?.description, Vec::new()),
            Kind::Member => return unmark_member(&session, resource).await,
        };
        // The mark goes last, since a resource is found by it.
        if let Some(taggable) = kind.handler().in_neutron()
            && tags.contains(&tag)
        {
            let diff = Diff {
                remove: vec![tag],
                add: Vec::new(),
            };
            neutron.edit_tags(taggable, id, &diff).await?;
        }
        if Mark::find(&description).is_some_and(|it| identity.owns(&it)) {
            let text = Mark::strip(&description);
            kind.handler().set_description(&session, id, text).await?;
        }
        Ok(())
    }
}

fn cluster_tag(identity: &Identity) -> String {
    spec::cluster_tag(&identity.namespace, &identity.cluster)
}

fn listed(found: &Found) -> CloudResource {
    CloudResource::new(found.kind.handler().name(), &found.name, &found.id)
}

async fn ports_and_trunks(session: &Session, ports: &[Port], server: &str) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for port in ports.iter().filter(|it| it.device_id == server) {
        found.push(port.into());
        if let Some(details) = &port.trunk_details {
            let trunk = unless_gone(session.network().trunk(&details.trunk_id).await)?;
            found.extend(trunk.as_ref().map(Found::from));
        }
    }
    Ok(found)
}

async fn describe(
    session: &Session,
    server: Server,
    location: &CredentialsLocation,
    identity: &Identity,
) -> Result<Adoptable> {
    let on_server = Filter::by("device_id", &server.id);
    let mut ports = session.network().ports(&on_server).await?;
    ports.sort_by_key(|it| it.created_at);
    let attached = ports_and_trunks(session, &ports, &server.id).await?;
    let (mut taken, mut left): (Vec<_>, Vec<_>) = (Vec::new(), Vec::new());
    for found in &attached {
        let list = if found.is_leftover_of(identity) {
            &mut taken
        } else {
            &mut left
        };
        list.push(listed(found));
    }
    let networks = ports.iter().map(|it| json!({"uuid": it.network_id}));
    let mut spec = json!({
        "apiVersion": "machine.openshift.io/v1alpha1",
        "kind": spec::KIND,
        "cloudsSecret": {"name": location.name, "namespace": location.namespace},
        "cloudName": location.entry,
        "flavor": server.flavor.original_name,
        "image": server.image,
        "availabilityZone": server.availability_zone,
        "networks": networks.collect_vec(),
    });
    let mut lacks_image = server.image.is_empty();
    for attachment in &server.volumes {
        let volume = session.volume().get(&attachment.id).await?;
        let list = if attachment.delete_on_termination {
            &mut taken
        } else {
            &mut left
        };
        list.push(listed(&Found::from(&volume)));
        if let Some(image) = volume.source_image.filter(|_| lacks_image) {
            set_spec_key(&mut spec, "image", image.image_id);
            set_spec_key(
                &mut spec,
                "rootVolume",
                json!({"diskSize": volume.size_gib}),
            );
            lacks_image = false;
        }
    }
    Ok(Adoptable {
        provider_id: provider_id::format(SCHEME, &server.id),
        server: instance(server),
        spec,
        taken,
        left,
    })
}

async fn unmark_server(session: &Session, id: &str, identity: &Identity) -> Result<()> {
    let nova = session.compute();
    let server = nova.server(id).await?;
    // By these OpenShift's installer would destroy the server, and a namesake Machine adopt it.
    if server.metadata.get(OPENSHIFT_CLUSTER_KEY) == Some(&identity.cluster) {
        nova.remove_metadata(id, OPENSHIFT_CLUSTER_KEY).await?;
    }
    let openshifts = format!("{OPENSHIFT_CLUSTER_KEY}={}", identity.cluster);
    for tag in [openshifts, cluster_tag(identity)] {
        if server.tags.contains(&tag) {
            nova.remove_tag(id, &tag).await?;
        }
    }
    for key in METADATA_KEYS {
        if server.metadata.contains_key(key) {
            nova.remove_metadata(id, key).await?;
        }
    }
    Ok(())
}

async fn unmark_member(session: &Session, resource: &CloudResource) -> Result<()> {
    let (pool, octavia) = (resource.parent.as_deref(), session.balancer());
    let (pool, id) = (pool.unwrap_or_default(), &resource.id);
    let member = octavia.member(pool, id).await?;
    let mut fields = json!({"name": Mark::strip(&member.name)});
    // An Octavia without tags refuses the word.
    if !member.tags.is_empty() {
        let kept = member
            .tags
            .into_iter()
            .filter(|it| Mark::find(it).is_none());
        set_spec_key(&mut fields, "tags", kept.collect_vec());
    }
    octavia.put_member(pool, id, fields).await
}
