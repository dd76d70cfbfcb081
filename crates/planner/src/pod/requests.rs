//! What a pod asks of a Node in all.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::shape::Source;
use crate::resources::{CPU, MEMORY};
use crate::{BadQuantity, Resources};

pub(super) fn is_sidecar(container: &core::Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

pub(super) fn of_pod(spec: &core::PodSpec, source: Source) -> Result<Resources, BadQuantity> {
    // An init container runs alone, but for the sidecars that started before it.
    let (mut running, mut peak) = (Resources::default(), Resources::default());
    for container in spec.init_containers.iter().flatten() {
        let mut requests = of_container(container, source)?;
        if is_sidecar(container) {
            running.add(&requests);
        } else {
            requests.add(&running);
            peak.raise_to(&requests);
        }
    }
    for container in &spec.containers {
        running.add(&of_container(container, source)?);
    }
    running.raise_to(&peak);

    let mut total = stated(spec.resources.as_ref(), &running)?
        .iter()
        .filter(|(name, _)| [CPU, MEMORY].contains(name) || name.starts_with("hugepages-"))
        .fold(running.clone(), |total, (name, amount)| {
            total.with(name, amount)
        });
    total.add(&parse(spec.overhead.as_ref())?);
    Ok(total)
}

/// While a container is resized in place, it holds the larger of its old and new requests.
fn of_container(container: &core::Container, source: Source) -> Result<Resources, BadQuantity> {
    let mut requests = stated(container.resources.as_ref(), &Resources::default())?;
    let Source::Pod(Some(pod)) = source else {
        return Ok(requests);
    };
    let mut statuses = [&pod.container_statuses, &pod.init_container_statuses]
        .into_iter()
        .flatten()
        .flatten();
    if let Some(status) = statuses.find(|it| it.name == container.name)
        && let Some(actual) = &status.resources
    {
        let mut conditions = pod.conditions.iter().flatten();
        if conditions
            .any(|it| it.type_ == "PodResizePending" && it.reason.as_deref() == Some("Infeasible"))
        {
            requests = Resources::default();
        }
        requests.raise_to(&parse(actual.requests.as_ref())?);
        requests.raise_to(&parse(status.allocated_resources.as_ref())?);
    }
    Ok(requests)
}

/// The API server fills in a missing request from the limit, unless containers within state one.
fn stated(
    resources: Option<&core::ResourceRequirements>,
    within: &Resources,
) -> Result<Resources, BadQuantity> {
    let requests = parse(resources.and_then(|it| it.requests.as_ref()))?;
    let limits = parse(resources.and_then(|it| it.limits.as_ref()))?;
    let defaults = limits.iter().filter(|(name, _)| !within.has(name));
    Ok(defaults.chain(requests.iter()).collect())
}

fn parse(quantities: Option<&BTreeMap<String, Quantity>>) -> Result<Resources, BadQuantity> {
    quantities.map_or(Ok(Resources::default()), Resources::parse)
}
