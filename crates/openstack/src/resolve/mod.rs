//! From a spec to a [`Plan`]: every name looked up, and every request written out.
//!
//! `lookup` reads the cloud through the shared cache, `facts`, `images` and `ports` pick what the
//! spec means, and `build` makes the plan from those facts without I/O.

mod build;
mod choose;
mod facts;
mod images;
mod lookup;
mod plan;
mod pools;
mod ports;
mod search;
mod selector;
mod size;
#[cfg(test)]
mod tests;

use std::time::Duration;

use cloud::{Class, Identity, Problem, Size, Vips};
use itertools::Itertools;
use tokio::time::Instant;

use crate::client::Session;
use crate::client::compute::Flavor;
use crate::client::image::Image;
use crate::spec::{Placement, Spec};
pub(crate) use build::{default_description, port_names, volume_names};
use lookup::Lookup;
pub use plan::{DesiredFloatingIp, Disk, Group, Plan, PlannedPort};
pub use pools::DesiredMember;

/// Machines that wait for the same thing within this time share one look for it.
const WAITING_SHARES: Duration = Duration::from_secs(1);

type Resolved<T> = Result<T, Vec<Problem>>;

/// Placement 0 is the spec's own zone and flavor, and n is `fallbacks[n - 1]`.
///
/// What is wrong as written is `Invalid`, what somebody may yet supply is `Waiting`, a zone that
/// is out of service is `NoCapacity`, and an outage keeps its class.
pub async fn resolve(
    session: &Session,
    spec: &Spec,
    identity: &Identity,
    vips: &Vips,
    placement: usize,
) -> Resolved<Plan> {
    let problems = spec.problems();
    if !problems.is_empty() {
        return Err(problems);
    }
    let placement = &placed(spec, placement)?;
    confirmed(session, |lookup| async move {
        let facts = facts::gather(lookup, spec, placement).await?;
        build::plan(spec, identity, vips, placement, facts)
    })
    .await
}

/// The plan for the spec's own placement, provided that every fallback resolves as well.
pub async fn with_fallbacks(
    session: &Session,
    spec: &Spec,
    identity: &Identity,
    vips: &Vips,
) -> Resolved<Plan> {
    let placements = (0..=spec.fallbacks.len())
        .map(|placement| resolve(session, spec, identity, vips, placement));
    let distinct = |problems: Vec<Problem>| {
        problems
            .into_iter()
            .unique_by(|problem| (problem.path.clone(), problem.error.message.clone()))
            .collect_vec()
    };
    let plans = all(placements.collect()).await.map_err(distinct)?;
    Ok(plans.into_iter().next().unwrap_or_default())
}

/// For a running Machine, whose image or networks may be long gone.
pub async fn floating_ip(session: &Session, spec: &Spec) -> Resolved<Option<DesiredFloatingIp>> {
    confirmed(session, |lookup| facts::floating_ip(lookup, spec)).await
}

/// The IDs of the groups that the entry at `path` names.
pub async fn security_groups(
    session: &Session,
    entry: &crate::spec::SecurityGroup,
    path: &str,
) -> Resolved<Vec<String>> {
    let groups = confirmed(session, |lookup| {
        ports::groups_of(lookup, entry, path.into())
    });
    Ok(groups.await?.into_iter().map(|it| it.id).collect())
}

/// One result for each entry of `loadBalancerPools`, since one pool is no reason to miss another.
pub async fn pools(session: &Session, spec: &Spec) -> Vec<Resolved<DesiredMember>> {
    let entries = spec.load_balancer_pools.iter().enumerate();
    let desired = entries
        .map(|(index, pool)| confirmed(session, move |lookup| pools::resolve(lookup, index, pool)));
    futures::future::join_all(desired).await
}

/// The Node that the spec's own placement would yield.
pub async fn size(session: &Session, spec: &Spec) -> Resolved<Size> {
    let placement = &placed(spec, 0)?;
    confirmed(session, |lookup| size::look_up(lookup, spec, placement)).await
}

/// The spec's image, by no answer from the cache.
pub async fn newest_image(session: &Session, spec: &Spec) -> Resolved<Image> {
    let lookup = Lookup::new(session).no_older_than(Instant::now(), Duration::ZERO);
    images::image(lookup, spec).await
}

pub(crate) async fn flavors(session: &Session) -> cloud::Result<Vec<Flavor>> {
    Lookup::new(session).flavors().await
}

fn placed(spec: &Spec, placement: usize) -> Resolved<Placement<'_>> {
    let missing = || {
        vec![Problem::invalid(
            "fallbacks",
            "the entry to try next has been removed",
        )]
    };
    spec.placement(placement).ok_or_else(missing)
}

/// Runs `attempt` on cached answers, but lets no old answer hold up or fail a Machine.
async fn confirmed<'a, T, F>(session: &'a Session, attempt: impl Fn(Lookup<'a>) -> F) -> Resolved<T>
where
    F: Future<Output = Resolved<T>>,
{
    let started = Instant::now();
    let cached = Lookup::new(session);
    let mut result = attempt(cached).await;
    for (class, slack) in [
        (Class::Waiting, WAITING_SHARES),
        (Class::NoCapacity, WAITING_SHARES),
        (Class::Invalid, Duration::ZERO),
    ] {
        if result
            .as_ref()
            .is_err_and(|problems| problems.iter().any(|problem| problem.error.class == class))
        {
            result = attempt(cached.no_older_than(started, slack)).await;
        }
    }
    result
}

/// Gathers the problems of independent steps, so that all are reported at once.
#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    /// The step's value, or a stand-in that [`Self::unless_any`] keeps from being used.
    fn take<T: Default>(&mut self, step: Resolved<T>) -> T {
        step.unwrap_or_else(|problems| {
            self.0.extend(problems);
            T::default()
        })
    }

    fn unless_any<T>(self, value: T) -> Resolved<T> {
        if self.0.is_empty() {
            Ok(value)
        } else {
            Err(self.0)
        }
    }
}

/// Runs steps side by side, and gives all their values or all their problems.
async fn all<T: Default>(steps: Vec<impl Future<Output = Resolved<T>>>) -> Resolved<Vec<T>> {
    let results = futures::future::join_all(steps).await;
    let mut problems = Problems::default();
    let values = results
        .into_iter()
        .map(|result| problems.take(result))
        .collect();
    problems.unless_any(values)
}

/// Blames a key of the spec for an error.
trait At<T> {
    fn at(self, path: impl Into<String>) -> Resolved<T>;
}

impl<T> At<T> for cloud::Result<T> {
    fn at(self, path: impl Into<String>) -> Resolved<T> {
        self.map_err(|error| vec![Problem::new(path, error)])
    }
}
