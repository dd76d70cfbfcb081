//! What the cloud offers a pool: each of its flavors in each of its zones, and the quota.

use api::node_pool::Zone;
use api::{MachineSet, NodePool};
use cloud::{
    Amounts, Class, Credentials, Error, Offerings, Problem, Provider, Quota, Result, Size,
};
use futures::future::join_all;
use itertools::{Itertools, iproduct};
use planner::{OfferingId, Resources, default_cost};
use serde_json::Value;

use super::policy::{CPU, GPU, MEMORY, NODES, Policy};
use super::record::Record;
use crate::runtime::Key;

/// What a GPU is taken to be, unless the pool states another resource for its flavor.
const DEFAULT_GPU: &str = "nvidia.com/gpu";

#[derive(Clone, Debug)]
pub struct Catalog {
    pub offerings: Vec<Offering>,
    /// The flavors and zones that cannot be had, and why.
    pub problems: Vec<Problem>,
    pub quota: Result<Quota>,
}

/// A flavor in a zone.
#[derive(Clone, Debug)]
pub struct Offering {
    pub id: OfferingId,
    /// The provider spec of its Machines.
    pub spec: Value,
    pub size: Size,
    pub cost: f64,
    /// The extended resources of its Nodes.
    pub resources: Resources,
    /// What one Machine takes of the quota.
    pub need: Amounts,
}

impl Catalog {
    /// Fails if the cloud cannot be asked, so that an outage never reads as a flavor that is gone,
    /// or as a quota without limits.
    pub async fn read(
        pool: &NodePool,
        provider: &dyn Provider,
        credentials: &Credentials,
    ) -> Result<Self> {
        let policy = &Policy::of(&pool.spec).map_err(Problem::summarize)?;
        let (cloud, template) = (provider.offerings().zip(pool.provider_spec()))
            .ok_or_else(|| Error::invalid("the template names no cloud that serves NodePools"))?;
        let (mut flavors, mut problems) = (pool.spec.flavors.names.clone(), Vec::new());
        if pool.spec.flavors.pattern.is_some() {
            let all = cloud.flavors(credentials, template).await?.into_iter();
            let selected = all.filter(|it| policy.selects(&it.name, it.cpus, it.memory_mib));
            flavors = selected.map(|it| it.name).sorted().dedup().collect();
            if flavors.is_empty() {
                let message = "no flavor matches the pattern within the bounds";
                problems.push(Problem::invalid("spec.flavors", message));
            }
        }
        let wanted = iproduct!(&flavors, zones(pool)).collect_vec();
        let looked_up = join_all(wanted.iter().map(|&(flavor, zone)| async move {
            let offering = Offering::unsized_in(pool, cloud, flavor, zone)?;
            let need = cloud.need(credentials, &offering.spec).await?;
            let size = provider.size(credentials, &offering.spec).await?;
            Ok::<_, Error>(offering.sized(pool, policy, size, need))
        }));
        let mut offerings = Vec::new();
        for (found, &(flavor, zone)) in looked_up.await.into_iter().zip(&wanted) {
            match found {
                Ok(offering) => offerings.push(offering),
                Err(error) if is_outage(&error) => return Err(error),
                Err(error) => {
                    let id = offering_id(pool, flavor, zone.map(|it| it.name.as_str()));
                    problems.push(Problem::new("", error.context(id)));
                }
            }
        }
        let quota = match offerings.first() {
            Some(offering) => match cloud.quota(credentials, &offering.spec).await {
                Err(error) if is_outage(&error) => return Err(error),
                read => read,
            },
            None => Err(Error::waiting("no flavor of the pool can be had")),
        };
        Ok(Self {
            offerings,
            problems,
            quota,
        })
    }

    /// The offering that one of the pool's sets stands for.
    pub fn offering_of(&self, set: &MachineSet) -> Option<&Offering> {
        let record = Record::of(set)?;
        let is_it = |it: &&Offering| it.id.flavor == record.flavor && it.id.zone == record.zone;
        self.offerings.iter().find(is_it)
    }
}

impl Offering {
    /// As far as it can be told without the cloud.
    pub(super) fn unsized_in(
        pool: &NodePool,
        cloud: &dyn Offerings,
        flavor: &str,
        zone: Option<&Zone>,
    ) -> Result<Self> {
        let mut spec = cloud.place(pool.provider_spec().unwrap_or_default(), flavor, zone)?;
        remove_nulls(&mut spec);
        Ok(Self {
            id: offering_id(pool, flavor, zone.map(|it| it.name.as_str())),
            spec,
            size: Size::default(),
            cost: 0.0,
            resources: Resources::default(),
            need: Amounts::new(),
        })
    }

    pub(super) fn sized(
        mut self,
        pool: &NodePool,
        policy: &Policy,
        size: Size,
        need: Amounts,
    ) -> Self {
        let flavor = &self.id.flavor;
        self.resources = policy.resources.get(flavor).cloned().unwrap_or_default();
        if size.gpus > 0 && self.gpus().next().is_none() {
            self.resources = self.resources.with(DEFAULT_GPU, size.gpus.into());
        }
        let stated = (pool.spec.flavors.overrides.iter()).find(|it| it.name == self.id.flavor);
        let usual = default_cost(size.cpus.into(), size.memory_mib, self.gpu_count());
        Self {
            cost: stated.and_then(|it| it.cost).unwrap_or(usual),
            size,
            need,
            ..self
        }
    }

    /// Device plugins name them `nvidia.com/gpu`, `amd.com/gpu`, `gpu.intel.com/i915` and so on.
    pub(super) fn gpus(&self) -> impl Iterator<Item = (&str, u64)> {
        let is_gpu = |name: &str| name.contains("gpu") || name.starts_with("nvidia.com/");
        (self.resources.iter()).filter(move |(name, count)| is_gpu(name) && *count > 0)
    }

    fn gpu_count(&self) -> u64 {
        self.gpus()
            .map(|(_, count)| count)
            .fold(0, u64::saturating_add)
    }

    /// What one Machine takes of its pool's limits.
    pub(super) fn share_of_limits(&self) -> Amounts {
        let amounts = [
            (NODES, 1),
            (CPU, self.size.cpus.into()),
            (MEMORY, self.size.memory_mib),
            (GPU, self.gpu_count()),
        ];
        amounts
            .map(|(name, amount)| (name.to_owned(), amount))
            .into()
    }
}

pub(super) fn is_outage(error: &Error) -> bool {
    matches!(error.class, Class::Transient | Class::Throttled)
}

pub(super) fn offering_id(pool: &NodePool, flavor: &str, zone: Option<&str>) -> OfferingId {
    OfferingId {
        pool: Key::of(pool).to_string(),
        flavor: flavor.to_owned(),
        zone: zone.map(str::to_owned),
    }
}

/// `None` leaves the choice to the cloud.
pub(super) fn zones(pool: &NodePool) -> Vec<Option<&Zone>> {
    match pool.spec.zones.as_slice() {
        [] => vec![None],
        zones => zones.iter().map(Some).collect(),
    }
}

/// A merge patch cannot write a null, so a set's template would differ from it for ever.
fn remove_nulls(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(remove_nulls);
    }
}
