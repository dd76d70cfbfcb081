//! Service offerings, zones and resource limits, as a NodePool asks for them.

use api::node_pool::Zone;
use async_trait::async_trait;
use cloud::{
    Amounts, Credentials, Error, Flavor, Offerings, Problem, Quota, Result, Usage, set_spec_key,
};
use serde_json::Value;

use super::CloudStack;
use crate::catalog::{self, Kind};
use crate::client::Command;
use crate::session::Project;
use crate::spec::Spec;

const VMS: &str = "VMs";
const CPUS: &str = "CPUs";
const MEMORY: &str = "memory MiB";
const VOLUMES: &str = "volumes";
const STORAGE: &str = "storage GiB";
/// Our name for each limit, and the stem of its fields.
const LIMITS: [(&str, &str); 5] = [
    (VMS, "vm"),
    (CPUS, "cpu"),
    (MEMORY, "memory"),
    (VOLUMES, "volume"),
    (STORAGE, "primarystorage"),
];

#[async_trait]
impl Offerings for CloudStack {
    fn placement_keys(&self) -> &'static [&'static str] {
        &["serviceOffering", "zone"]
    }

    fn place(&self, template: &Value, flavor: &str, zone: Option<&Zone>) -> Result<Value> {
        let mut spec = template.clone();
        set_spec_key(&mut spec, "serviceOffering", flavor);
        let Some(zone) = zone else {
            return Ok(spec);
        };
        if zone.volume_zone.is_some() {
            return Err(Error::invalid(
                "volumeZone: CloudStack keeps a VM's disks in its own zone; remove it",
            ));
        }
        set_spec_key(&mut spec, "zone", zone.name.as_str());
        if !zone.networks.is_empty() {
            set_spec_key(&mut spec, "networks", zone.networks.clone());
        }
        Ok(spec)
    }

    async fn flavors(&self, credentials: &Credentials, template: &Value) -> Result<Vec<Flavor>> {
        let project = self.project_named_in(credentials, template).await?;
        let offerings = catalog::list(&project.client, Kind::ServiceOffering, None).await?;
        let sized = offerings.into_iter().filter(|it| !it.is_custom);
        let flavors = sized.map(|it| Flavor {
            name: it.name,
            cpus: it.cpus.into(),
            memory_mib: it.memory_mib.into(),
        });
        Ok(flavors.collect())
    }

    async fn need(&self, credentials: &Credentials, spec: &Value) -> Result<Amounts> {
        let resolved = self.plan(credentials, spec).await;
        let (project, plan) = resolved.map_err(Problem::summarize)?;
        let (size, disk) = (plan.size(&project), plan.spec.data_disk.as_ref());
        let data_gib = disk.and_then(|it| it.size_gib).map_or(0, u64::from);
        let amounts = [
            (VMS, 1),
            (CPUS, size.cpus.into()),
            (MEMORY, size.memory_mib),
            (VOLUMES, 1 + u64::from(disk.is_some())),
            (STORAGE, size.disk_gib.unwrap_or(0).saturating_add(data_gib)),
        ];
        Ok(amounts.map(|(name, amount)| (name.into(), amount)).into())
    }

    async fn quota(&self, credentials: &Credentials, spec: &Value) -> Result<Quota> {
        let project = self.project_named_in(credentials, spec).await?;
        let left = |it: Usage| Some((it.name.to_owned(), it.limit?.saturating_sub(it.used)));
        Ok(Quota {
            remaining: usages(&project)
                .await?
                .into_iter()
                .filter_map(left)
                .collect(),
            project: project.owner,
        })
    }
}

impl CloudStack {
    async fn project_named_in(&self, credentials: &Credentials, spec: &Value) -> Result<Project> {
        let name = Spec::only(&["project"], spec)?.project;
        let session = self.sessions.open(credentials).await?;
        session.project_or_default(&name).await
    }
}

pub(super) async fn usages(project: &Project) -> Result<Vec<Usage>> {
    let (command, item) = match &project.id {
        Some(id) => (
            Command::new("listProjects")
                .with("listall", true)
                .with("id", id),
            "project",
        ),
        None => (Command::new("listAccounts"), "account"),
    };
    let owners = project.client.list::<Value>(&command, item).await?;
    Ok(owners.first().map(usages_of).unwrap_or_default())
}

/// A limit is text: a number, or `Unlimited`.
fn usages_of(owner: &Value) -> Vec<Usage> {
    let number = |key: String| {
        let value = owner.get(key)?;
        value.as_u64().or_else(|| value.as_str()?.parse().ok())
    };
    let usage = |(name, field)| Usage {
        name,
        used: number(format!("{field}total")).unwrap_or_default(),
        limit: number(format!("{field}limit")),
    };
    LIMITS.map(usage).into()
}

#[test]
fn limits_are_read_from_text() {
    let owner = serde_json::json!({
        "vmlimit": "20", "vmtotal": 3, "cpulimit": "Unlimited", "cputotal": 6,
    });
    let finding = cloud::Finding::of_quota(&usages_of(&owner));
    assert_eq!(finding.message, "VMs 3/20");
}
