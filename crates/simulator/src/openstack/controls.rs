//! What a test can do to the simulator that no API offers.
//!
//! Projects and users go by name: `demo`, `tight` and `admin`. A document is what the API takes in
//! a create request, and may also carry the `id` to use.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::document::Document;
use super::http::Refusal;
use super::neutron::Kind;
use super::{Flavor, Image, LoggedRequest, OpenStack, Options, neutron, nova};

/// The cloud refused what a test tried to add.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Rejected(String);

impl From<Refusal> for Rejected {
    fn from(refusal: Refusal) -> Self {
        Self(refusal.message)
    }
}

/// A server as its hypervisor knows it, whatever the lists show.
#[derive(Clone, Debug)]
pub struct ServerSummary {
    pub id: String,
    pub name: String,
    pub project_id: String,
    pub status: &'static str,
    pub zone: String,
    pub flavor: String,
    /// Fixed addresses, in the order of its ports.
    pub addresses: Vec<String>,
    pub tags: Vec<String>,
    pub metadata: BTreeMap<String, String>,
}

/// Looking.
impl OpenStack {
    /// Every request since the start or [`Self::clear_requests`], oldest first.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        self.cloud().log.clone()
    }

    pub fn clear_requests(&self) {
        self.cloud().log.clear();
    }

    /// The servers of all projects that are not deleted, oldest first. Costs no request.
    pub fn servers(&self) -> Vec<ServerSummary> {
        nova::summaries(&self.cloud())
    }

    /// The decoded user data that a server received, if any.
    pub fn user_data(&self, server_id: &str) -> Option<Vec<u8>> {
        let cloud = self.cloud();
        let encoded = cloud.nova.servers.get(server_id)?.user_data.as_ref()?;
        BASE64_STANDARD.decode(encoded).ok()
    }

    pub fn project_id(&self, project: &str) -> Result<String, Rejected> {
        Ok(self.cloud().keystone.member_of(project)?.project)
    }
}

/// Seeding. Each method that makes an ID returns it.
impl OpenStack {
    pub fn add_image(&self, image: Image) -> String {
        let mut cloud = self.cloud();
        let now = cloud.now;
        cloud.glance.add(image, now)
    }

    pub fn remove_image(&self, id: &str) {
        self.cloud().glance.images.remove(id);
    }

    pub fn add_flavor(&self, flavor: Flavor) -> String {
        let id = flavor.id.clone();
        self.cloud().nova.flavors.insert(id.clone(), flavor);
        id
    }

    /// Adds an availability zone to Nova and Cinder.
    pub fn add_zone(&self, name: &str, hosts: usize) {
        self.cloud().add_zone(name, hosts);
    }

    /// A root volume of a `multiattach` type needs microversion 2.60.
    pub fn add_volume_type(&self, name: &str, multiattach: bool) -> String {
        self.cloud().cinder.add_type(name, multiattach)
    }

    pub fn add_network(&self, project: &str, document: Value) -> Result<String, Rejected> {
        self.add_to_neutron(Kind::Network, project, &document)
    }

    pub fn add_subnet(&self, project: &str, document: Value) -> Result<String, Rejected> {
        self.add_to_neutron(Kind::Subnet, project, &document)
    }

    pub fn add_security_group(&self, project: &str, document: Value) -> Result<String, Rejected> {
        self.add_to_neutron(Kind::SecurityGroup, project, &document)
    }

    /// The document has a `name` and a `policy`.
    pub fn add_server_group(&self, project: &str, document: Value) -> Result<String, Rejected> {
        let mut cloud = self.cloud();
        let owner = cloud.keystone.member_of(project)?;
        Ok(cloud
            .nova
            .add_group(&owner, &document, document.text("policy")))
    }

    fn add_to_neutron(
        &self,
        kind: Kind,
        project: &str,
        fields: &Value,
    ) -> Result<String, Rejected> {
        let mut cloud = self.cloud();
        let owner = cloud.keystone.member_of(project)?;
        Ok(neutron::add(&mut cloud, kind, &owner, fields)?)
    }
}

/// Identity.
impl OpenStack {
    /// Adds a project and a user of the same name, with OpenStack's default quotas.
    pub fn add_project(&self, name: &str, password: &str) -> String {
        self.cloud().keystone.add_project(name, password).project
    }

    /// Every token issued so far gets 401 from now on.
    pub fn expire_tokens(&self) {
        self.cloud().keystone.tokens.clear();
    }

    /// Changes a password, which ends that user's tokens.
    pub fn set_password(&self, user: &str, password: &str) -> Result<(), Rejected> {
        Ok(self.cloud().keystone.set_password(user, password)?)
    }

    pub fn add_application_credential(
        &self,
        user: &str,
        name: &str,
        secret: &str,
    ) -> Result<String, Rejected> {
        let keystone = &mut self.cloud().keystone;
        let owner = keystone.member_of(user)?;
        Ok(keystone.add_credential(owner, name, secret))
    }

    /// Lets the user `trustee` act in `project`, by logging in with the returned trust as scope.
    pub fn add_trust(&self, trustee: &str, project: &str) -> Result<String, Rejected> {
        Ok(self.cloud().keystone.add_trust(trustee, project)?)
    }
}

/// Trouble.
impl OpenStack {
    /// Changes the settings. Work under way keeps its deadline.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.cloud().options);
    }

    /// Takes down the cell that holds these servers: lists skip them, and their own paths answer
    /// 500 (a read shows `UNKNOWN` from 2.69). An empty list brings the cell back.
    pub fn set_cell_down(&self, server_ids: &[&str]) {
        self.cloud().nova.unreachable = server_ids.iter().map(|&id| id.to_owned()).collect();
    }

    /// How many servers a zone holds before builds end in "No valid host". `None` is no limit.
    pub fn set_zone_capacity(&self, zone: &str, servers: Option<usize>) -> Result<(), Rejected> {
        let mut cloud = self.cloud();
        let found = cloud.nova.zones.get_mut(zone);
        found
            .ok_or_else(|| Rejected(format!("no zone is named {zone}")))?
            .capacity = servers.map(|servers| servers.try_into().unwrap_or(i64::MAX));
        Ok(())
    }

    /// Keeps new servers in `BUILD`, not yet scheduled, until [`Self::release_builds`].
    pub fn hold_builds(&self) {
        self.cloud().nova.held.get_or_insert_default();
    }

    pub fn release_builds(&self) {
        nova::release_builds(&mut self.cloud());
    }

    /// The scheduler refuses the next rebuild that brings another image. Calls add up.
    pub fn refuse_next_rebuild(&self) {
        self.cloud().nova.refusals_ahead += 1;
    }

    /// The next create or rebuild to be accepted ends in `ERROR` on its host, with this fault. Calls
    /// add up.
    pub fn fail_next_build(&self, message: &str) {
        self.cloud().nova.next_faults.push_back(message.to_owned());
    }

    /// The next volume ends in `error`, as when no backend has room. Calls add up.
    pub fn fail_next_volume(&self) {
        self.cloud().cinder.failures_ahead += 1;
    }

    /// Puts a pool or a load balancer into `ERROR`, or back to `ACTIVE`.
    pub fn set_provisioning_status(&self, id: &str, status: &str) {
        self.cloud().octavia.set_status(id, status);
    }

    /// The next member to be made, changed or deleted ends in `ERROR`, while its load balancer
    /// returns to `ACTIVE`. Calls add up.
    pub fn fail_next_member(&self) {
        self.cloud().octavia.failures_ahead += 1;
    }
}
