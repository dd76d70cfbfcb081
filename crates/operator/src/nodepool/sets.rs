//! The MachineSet that an offering becomes, and the adoption of one that a user made. No I/O.

use api::names::{
    AUTOSCALER_MAX_SIZE_ANNOTATION, AUTOSCALER_MIN_SIZE_ANNOTATION, CLUSTER_LABEL,
    REVISION_ANNOTATION,
};
use api::node_pool::POOL_KEY;
use api::{MachineSet, MachineSpec, NodePool};
use cloud::Provider;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use planner::OfferingId;
use serde_json::json;

use super::catalog::{Catalog, Offering};
use super::record::Record;
use crate::fleet::{self, Member, fingerprint};

const SET_LABEL: &str = "machine.openshift.io/cluster-api-machineset";
/// Leaves room in a host name for the set's suffix and the Machine's.
const LONGEST_STEM: usize = 50;

/// An empty set.
pub fn machine_set(pool: &NodePool, offering: &Offering) -> MachineSet {
    let name = name(pool, &offering.id);
    let mut set = MachineSet::new(&name, Default::default());
    set.metadata.namespace = pool.namespace();
    set.spec.replicas = Some(0);
    set.spec.template.metadata.labels = [(SET_LABEL.to_owned(), name)].into();
    set.spec.selector.match_labels = Some(set.spec.template.metadata.labels.clone());
    follow(pool, offering, &mut set);
    set
}

/// Brings one of the pool's sets in line with the pool, and leaves its size alone.
pub fn follow(pool: &NodePool, offering: &Offering, set: &mut MachineSet) {
    let mut template = pool.spec.template.clone();
    template.spec.provider_spec.value = Some(offering.spec.clone());
    template.spec.provider_id = None;
    let on_node = &mut template.spec.metadata.labels;
    on_node.insert(POOL_KEY.to_owned(), pool.name_any());
    // Pods' volumes select on it, and the CSI driver sets it only some time after the Node joins.
    if let Some((key, zone)) = offering.size.csi_zone_label.zip(offering.size.zone.clone()) {
        on_node.entry(key.to_owned()).or_insert(zone);
    }
    let labels = &mut template.metadata.labels;
    labels.insert(POOL_KEY.to_owned(), pool.name_any());
    // A selector cannot change, and an adopted set has its own.
    let selector = &set.spec.selector;
    let by_label = selector.match_labels.iter().flat_map(|it| it.keys());
    let by_expression = selector
        .match_expressions
        .iter()
        .flatten()
        .map(|it| &it.key);
    for key in by_label.chain(by_expression) {
        match set.spec.template.metadata.labels.get(key) {
            Some(value) => labels.insert(key.clone(), value.clone()),
            None => labels.remove(key),
        };
    }
    let cluster = labels.get_key_value(CLUSTER_LABEL);
    (set.labels_mut()).extend(cluster.map(|(key, value)| (key.clone(), value.clone())));
    set.spec.template = template;
    set.spec.min_ready_seconds = pool.spec.update.min_ready_seconds;
    claim(pool, set);

    let OfferingId { flavor, zone, .. } = offering.id.clone();
    let mut record = Record {
        size: offering.share_of_limits(),
        flavor,
        zone,
        ..Record::of(set).unwrap_or_default()
    };
    let template = template_fingerprint(pool, record.zone.as_deref());
    if record.template != template {
        (record.template, record.strikes, record.node) = (template, None, None);
    }
    record.put_on(set);
    super::update::pass_on(pool, set);
}

/// Makes a set the pool's alone: the cluster autoscaler ignores one without bounds.
pub(super) fn claim(pool: &NodePool, set: &mut MachineSet) {
    set.labels_mut()
        .insert(POOL_KEY.to_owned(), pool.name_any());
    fleet::annotate(set, POOL_KEY, Some(pool.name_any()));
    fleet::annotate(set, AUTOSCALER_MIN_SIZE_ANNOTATION, None);
    fleet::annotate(set, AUTOSCALER_MAX_SIZE_ANNOTATION, None);
    if api::controller_of(set).is_none()
        && let Some(owner) = pool.controller_owner_ref(&())
    {
        set.owner_references_mut().push(OwnerReference {
            block_owner_deletion: Some(true),
            ..owner
        });
    }
}

pub(super) fn is_controlled_by(set: &MachineSet, pool: &NodePool) -> bool {
    api::controller_of(set).is_some_and(|it| Some(&it.uid) == pool.metadata.uid.as_ref())
}

pub(super) fn asks_for_adoption(set: &MachineSet, pool: &NodePool) -> bool {
    set.namespace() == pool.namespace()
        && set.annotations().get(POOL_KEY).map(|it| it.trim()) == pool.metadata.name.as_deref()
        && api::controller_of(set).is_none()
        && !set.is_deleting()
}

/// The offering whose servers the set has. Otherwise, what an update would replace them for.
pub(super) fn offering_to_adopt<'a>(
    pool: &NodePool,
    catalog: &'a Catalog,
    provider: &dyn Provider,
    set: &MachineSet,
    members: &[Member],
) -> Result<&'a Offering, String> {
    let makes = |spec: &MachineSpec, offering: &Offering| {
        let spec = spec.provider_spec.value.as_ref();
        spec.is_some_and(|it| provider.same_server(it, &offering.spec))
    };
    let mut offerings = catalog.offerings.iter();
    let offering = offerings
        .find(|it| makes(&set.spec.template.spec, it))
        .ok_or(
            "its provider spec is not that of any flavor and zone of the pool; copy it into the \
         pool's template, and list its flavor and zone there",
        )?;
    let template = &pool.spec.template;
    let revision = template.metadata.annotations.get(REVISION_ANNOTATION);
    for member in members.iter().filter(|it| !it.machine.is_deleting()) {
        let machine = &member.machine;
        let mut evicting = template
            .spec
            .taints
            .iter()
            .filter(|it| it.effect == "NoExecute");
        let difference = if !makes(&machine.spec, offering) {
            "its provider spec"
        } else if machine.annotations().get(REVISION_ANNOTATION) != revision {
            REVISION_ANNOTATION
        } else if evicting.any(|it| !machine.spec.taints.contains(it)) {
            "a NoExecute taint"
        } else {
            continue;
        };
        return Err(format!(
            "Machine {} differs from the pool's template in {difference}, and would be replaced; \
             make the two alike, or delete the Machine",
            member.name()
        ));
    }
    Ok(offering)
}

pub(super) fn template_fingerprint(pool: &NodePool, zone: Option<&str>) -> u32 {
    let zone = (pool.spec.zones.iter()).find(|it| Some(it.name.as_str()) == zone);
    fingerprint(&json!([pool.spec.template, pool.spec.startup_taints, zone]).to_string())
}

/// The same in every pass, so that a create is safe to repeat. It begins its Machines' host names.
fn name(pool: &NodePool, id: &OfferingId) -> String {
    let parts = [
        Some(pool.name_any()),
        Some(id.flavor.clone()),
        id.zone.clone(),
    ];
    let text = parts.iter().flatten().join(" ").to_ascii_lowercase();
    let mut words =
        (text.split(|it: char| !it.is_ascii_alphanumeric())).filter(|it| !it.is_empty());
    let stem: String = words.join("-").chars().take(LONGEST_STEM).collect();
    // Different flavors and zones can come to the same stem.
    let suffix = fingerprint(&json!(parts).to_string()) >> 8;
    format!("{}-{suffix:06x}", stem.trim_end_matches('-'))
}
