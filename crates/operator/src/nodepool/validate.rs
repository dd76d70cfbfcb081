//! All that can be said about a pool without the cloud. It repeats the CRD's rules, for manifests
//! that no API server has seen.

use api::names::{
    CLUSTER_LABEL, IMAGE_UPDATES_ANNOTATION, MAX_AGE_ANNOTATION, ROLLOUT_ANNOTATION,
    ROLLOUT_MAX_SURGE_ANNOTATION, ROLLOUT_MAX_UNAVAILABLE_ANNOTATION, ROLLOUT_WINDOW_ANNOTATION,
};
use api::node_pool::Bounds;
use api::{MachineSet, NodePool};
use cloud::{Identity, Offerings, Problem, Provider, Providers, Validation};
use itertools::{Itertools, iproduct};
use kube::ResourceExt;
use serde_json::Value;

use super::catalog::{Offering, zones};
use super::policy::{Policy, amount_text};
use super::sets::machine_set;
use crate::{fleet, rollout};

const PROVIDER_SPEC: &str = "spec.template.spec.providerSpec.value";

/// Paths start at the pool.
pub fn validate(pool: &NodePool, providers: &Providers) -> Validation {
    let mut all = Validation {
        errors: broken_rules(pool),
        warnings: Vec::new(),
    };
    all.errors
        .extend(Policy::of(&pool.spec).err().into_iter().flatten());
    match cloud_of(pool, providers) {
        Ok((provider, offerings, template)) => {
            of_template(pool, provider, offerings, template, &mut all);
        }
        Err(problem) => all.errors.push(problem),
    }
    if all.errors.is_empty() {
        all.errors.extend(of_update(pool));
    }
    // Each zone repeats what is wrong with the template.
    for problems in [&mut all.errors, &mut all.warnings] {
        let key = |it: &Problem| (it.path.clone(), it.error.message.clone());
        *problems = problems.drain(..).unique_by(key).collect();
    }
    all
}

/// The sets that the pool's named flavors would become. A pattern stands in for a flavor's name.
pub fn example_sets(pool: &NodePool, providers: &Providers) -> Vec<MachineSet> {
    let Ok((_, offerings, _)) = cloud_of(pool, providers) else {
        return Vec::new();
    };
    let flavors = &pool.spec.flavors;
    iproduct!(flavors.names.iter().chain(&flavors.pattern), zones(pool))
        .filter_map(|(flavor, zone)| Offering::unsized_in(pool, offerings, flavor, zone).ok())
        .map(|offering| machine_set(pool, &offering))
        .collect()
}

pub(super) fn cloud_of<'a>(
    pool: &'a NodePool,
    providers: &'a Providers,
) -> Result<(&'a dyn Provider, &'a dyn Offerings, &'a Value), Problem> {
    let found = pool.provider_spec().and_then(|template| {
        let provider = &**providers.for_spec(template)?;
        Some((provider, provider.offerings()?, template))
    });
    let message = "is missing, or of a kind that Machinewright does not serve";
    found.ok_or_else(|| Problem::invalid(PROVIDER_SPEC, message))
}

fn broken_rules(pool: &NodePool) -> Vec<Problem> {
    let (spec, flavors) = (&pool.spec, &pool.spec.flavors);
    let has_bounds = flavors.cpu != Bounds::default() || flavors.memory != Bounds::default();
    let cluster = spec.template.metadata.labels.get(CLUSTER_LABEL);
    let set_cluster = format!("set the label {CLUSTER_LABEL} to the cluster's name");
    let is_unnamed = |name: &String| flavors.pattern.is_none() && !flavors.names.contains(name);
    let rules = [
        (
            pool.name_any().len() > 63,
            "metadata.name",
            "the name becomes a label: shorten it to 63 characters",
        ),
        (
            cluster.is_none_or(String::is_empty),
            "spec.template.metadata.labels",
            &set_cluster,
        ),
        (
            flavors.names.is_empty() == flavors.pattern.is_none(),
            "spec.flavors",
            "give either names or a pattern",
        ),
        (
            has_bounds && flavors.pattern.is_none(),
            "spec.flavors",
            "cpu and memory narrow a pattern down: remove them, or give a pattern",
        ),
        (
            (flavors.pattern.as_ref()).is_some_and(|it| it.chars().all(|it| it == '*')),
            "spec.flavors.pattern",
            "must not match every flavor, since a cloud may have bare-metal and licensed ones",
        ),
        (
            !flavors.names.iter().all_unique(),
            "spec.flavors.names",
            "name each flavor once",
        ),
        (
            flavors.overrides.iter().any(|it| is_unnamed(&it.name)),
            "spec.flavors.overrides",
            "each name must be one of spec.flavors.names",
        ),
        (
            (flavors.overrides.iter()).any(|it| it.cost.is_some_and(|cost| cost < 0.0)),
            "spec.flavors.overrides",
            "a cost must be 0 or more",
        ),
        (
            !spec.zones.iter().map(|it| &it.name).all_unique()
                || spec.zones.iter().any(|it| it.name.is_empty()),
            "spec.zones",
            "give each zone a name, and name it once",
        ),
        (
            spec.replicas.is_none() && spec.limits.nodes.is_none(),
            "spec",
            "set limits.nodes, or replicas for a pool of a fixed size",
        ),
        (
            spec.replicas.is_some() && (spec.min_nodes.is_some() || spec.headroom.is_some()),
            "spec",
            "a pool with replicas ignores pods: remove minNodes and headroom, or replicas",
        ),
        (
            (spec.min_nodes.zip(spec.limits.nodes)).is_some_and(|(min, max)| min > max),
            "spec",
            "minNodes must not exceed limits.nodes",
        ),
        (
            (spec.headroom.as_ref()).is_some_and(|it| it.requests.is_empty() || it.count > 10_000),
            "spec.headroom",
            "give requests, and a count of at most 10000",
        ),
    ];
    let broken = rules.into_iter().filter(|(is_broken, ..)| *is_broken);
    broken
        .map(|(_, path, remedy)| Problem::invalid(path, remedy))
        .collect()
}

fn of_template(
    pool: &NodePool,
    provider: &dyn Provider,
    offerings: &dyn Offerings,
    template: &Value,
    all: &mut Validation,
) {
    let is_placement =
        |key: &str| (offerings.placement_keys().iter()).any(|it| it.eq_ignore_ascii_case(key));
    for (key, value) in template.as_object().into_iter().flatten() {
        if is_placement(key) && !value.is_null() && value != "" {
            let remedy =
                "remove it: a pool takes flavors from spec.flavors, and zones from spec.zones";
            (all.errors).push(Problem::invalid(format!("{PROVIDER_SPEC}.{key}"), remedy));
        }
    }
    let below = |problem: Problem| {
        let path = format!("{PROVIDER_SPEC}.{}", problem.path);
        Problem::new(path.trim_end_matches('.'), problem.error)
    };
    for (index, zone) in zones(pool).into_iter().enumerate() {
        match Offering::unsized_in(pool, offerings, "flavor", zone) {
            Ok(offering) => {
                let labels = &pool.spec.template.metadata.labels;
                let identity = Identity {
                    namespace: pool.namespace().unwrap_or_default(),
                    name: format!("{}-xxxxx", machine_set(pool, &offering).name_any()),
                    cluster: labels.get(CLUSTER_LABEL).cloned().unwrap_or_default(),
                    ..Identity::default()
                };
                let found = provider.validate(&offering.spec, &identity);
                all.errors.extend(found.errors.into_iter().map(below));
                all.warnings.extend(found.warnings.into_iter().map(below));
            }
            Err(error) => (all.errors).push(Problem::new(format!("spec.zones[{index}]"), error)),
        }
    }
}

/// The rollout judges these settings, in the form of a set's annotations.
fn of_update(pool: &NodePool) -> Option<Problem> {
    let (update, mut set) = (&pool.spec.update, MachineSet::default());
    let strategy = super::update::strategy(pool).to_owned();
    // The last name begins some of the others.
    let settings = [
        (
            ROLLOUT_MAX_SURGE_ANNOTATION,
            "maxSurge",
            update.max_surge.as_ref().map(amount_text),
        ),
        (
            ROLLOUT_MAX_UNAVAILABLE_ANNOTATION,
            "maxUnavailable",
            update.max_unavailable.as_ref().map(amount_text),
        ),
        (ROLLOUT_WINDOW_ANNOTATION, "window", update.window.clone()),
        (MAX_AGE_ANNOTATION, "maxAge", update.max_age.clone()),
        (
            IMAGE_UPDATES_ANNOTATION,
            "imageUpdates",
            update.image_updates.clone(),
        ),
        (ROLLOUT_ANNOTATION, "strategy", Some(strategy)),
    ];
    for (key, _, value) in &settings {
        fleet::annotate(&mut set, key, value.clone());
    }
    let found = rollout::validate(&set).errors.into_iter().next()?;
    let message = found.error.message.replace("annotation ", "");
    let message = (settings.iter()).fold(message, |text, (key, field, _)| text.replace(key, field));
    Some(Problem::invalid("spec.update", message))
}
