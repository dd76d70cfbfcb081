//! Flavors, zones and quota, as a NodePool asks for them.

use api::node_pool::Zone;
use async_trait::async_trait;
use cloud::{
    Amounts, Credentials, Error, Flavor, Identity, Offerings, Problem, Quota, Result, Vips,
    set_spec_key, spec_key,
};
use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};

use super::need::{Need, Resource, Section};
use crate::client::Session;
use crate::provider::{OpenStack, decode};
use crate::resolve;

const ZONE: &str = "availabilityZone";

#[async_trait]
impl Offerings for OpenStack {
    fn placement_keys(&self) -> &'static [&'static str] {
        &["flavor", ZONE, "fallbacks"]
    }

    fn place(&self, template: &Value, flavor: &str, zone: Option<&Zone>) -> Result<Value> {
        place(template, flavor, zone)
    }

    async fn flavors(&self, credentials: &Credentials, _: &Value) -> Result<Vec<Flavor>> {
        let flavors = resolve::flavors(&self.session(credentials).await?).await?;
        let sized = flavors.into_iter().map(|it| Flavor {
            name: it.name,
            cpus: it.vcpus,
            memory_mib: it.ram_mib,
        });
        Ok(sized.collect())
    }

    async fn need(&self, credentials: &Credentials, spec: &Value) -> Result<Amounts> {
        let need = need(&self.session(credentials).await?, spec).await?;
        Ok((need.amounts.iter().map(|(it, amount)| (name(it), *amount))).collect())
    }

    async fn quota(&self, credentials: &Credentials, spec: &Value) -> Result<Quota> {
        let session = &self.session(credentials).await?;
        let need = need(session, spec).await?;
        let sections = need.amounts.keys().map(Resource::section);
        let sections = sections.unique().collect_vec();
        let readings = try_join_all(sections.iter().map(|it| super::read(session, it))).await?;
        let allowances = readings.into_iter().flatten().flatten();
        let remaining = allowances.filter_map(|(resource, allowance)| {
            let limit = allowance.limit?;
            // Under unified limits, Nova shows 0 for a limit that is not set. Only a create tells.
            let may_be_unset = limit == 0 && resource.section() == Section::Compute;
            (!may_be_unset).then(|| (name(&resource), limit.saturating_sub(allowance.used)))
        });
        let account = session.account();
        Ok(Quota {
            project: format!("{} in {}", account.project_id, account.region),
            remaining: remaining.collect(),
        })
    }
}

async fn need(session: &Session, spec: &Value) -> Result<Need> {
    let spec = decode(spec).map_err(Problem::summarize)?;
    // Whose server it is changes nothing about its size.
    let (identity, vips) = (Identity::default(), Vips::default());
    let plan = resolve::resolve(session, &spec, &identity, &vips, 0).await;
    Ok(Need::of(&plan.map_err(Problem::summarize)?))
}

fn name(resource: &Resource) -> String {
    match resource {
        Resource::GroupMembers(group) => format!("{} of {group}", resource.name()),
        _ => resource.name().to_owned(),
    }
}

fn place(template: &Value, flavor: &str, zone: Option<&Zone>) -> Result<Value> {
    let mut spec = template.clone();
    set_spec_key(&mut spec, "flavor", flavor);
    let Some(zone) = zone else {
        return Ok(spec);
    };
    set_spec_key(&mut spec, ZONE, zone.name.as_str());
    if !zone.networks.is_empty() {
        set_spec_key(&mut spec, "networks", zone.networks.clone());
    }
    if let Some(volume_zone) = &zone.volume_zone
        && place_volumes(&mut spec, volume_zone) == 0
    {
        return Err(Error::invalid(
            "volumeZone: the template has no rootVolume and no additional volume; remove it",
        ));
    }
    Ok(spec)
}

/// Returns how many volumes there are.
fn place_volumes(spec: &mut Value, zone: &str) -> usize {
    let mut count = 0;
    if let Some(root) = spec_key(spec, "rootVolume").filter(|it| it.is_object()) {
        set_spec_key(root, ZONE, zone);
        count += 1;
    }
    let devices = spec_key(spec, "additionalBlockDevices").and_then(Value::as_array_mut);
    for storage in (devices.into_iter().flatten()).filter_map(|it| spec_key(it, "storage")) {
        let kind = spec_key(storage, "type").and_then(|it| it.as_str());
        if kind.is_some_and(|it| it.eq_ignore_ascii_case("Volume")) {
            match spec_key(storage, "volume").filter(|it| it.is_object()) {
                Some(volume) => set_spec_key(volume, ZONE, zone),
                None => set_spec_key(storage, "volume", json!({ ZONE: zone })),
            }
            count += 1;
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_brings_its_volume_zone_and_networks() {
        let zone = json!({"name": "az1", "volumeZone": "v1", "networks": [{"uuid": "own"}]});
        let zone = serde_json::from_value(zone).unwrap();
        let local = json!({"storage": {"type": "Local"}});
        let template = json!({
            "Networks": [{"uuid": "common"}],
            "RootVolume": {"diskSize": 10, "availabilityzone": "other"},
            "additionalBlockDevices": [local, {"storage": {"type": "Volume"}}],
        });
        let placed = json!({
            "flavor": "small", ZONE: "az1", "networks": [{"uuid": "own"}],
            "RootVolume": {"diskSize": 10, ZONE: "v1"},
            "additionalBlockDevices": [local, {"storage": {"type": "Volume", "volume": {ZONE: "v1"}}}],
        });
        assert_eq!(place(&template, "small", Some(&zone)), Ok(placed));
        assert_eq!(
            place(&json!({}), "small", None),
            Ok(json!({"flavor": "small"}))
        );
        let refusal = place(&json!({}), "small", Some(&zone)).unwrap_err();
        assert!(refusal.message.starts_with("volumeZone"), "{refusal}");
    }
}
