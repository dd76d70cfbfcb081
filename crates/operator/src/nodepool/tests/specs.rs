use api::names::{AUTOSCALER_MAX_SIZE_ANNOTATION, REVISION_ANNOTATION};
use api::node_pool::{POOL_KEY, READY};

use super::*;
use crate::nodepool::{example_sets, forecast, validate};

#[test]
fn each_mistake_names_its_field() {
    let provider = |value| json!({"template": {"spec": {"providerSpec": {"value": value}}}});
    let value = "spec.template.spec.providerSpec.value";
    for (spec, expected) in [
        (json!({}), ""),
        (json!({"limits": null, "replicas": 0}), ""),
        (provider(json!({"flavor": ""})), ""),
        (
            provider(json!({"Zone": "a"})),
            &format!("{value}.Zone: remove it"),
        ),
        (
            provider(json!({"image": null})),
            &format!("{value}.image: required"),
        ),
        (
            provider(json!({"kind": "Other"})),
            &format!("{value}: is missing, or"),
        ),
        (
            json!({"template": {"metadata": null}}),
            "spec.template.metadata.labels: set",
        ),
        (json!({"limits": null}), "spec: set limits.nodes"),
        (json!({"limits": {"cpu": "many"}}), "spec.limits.cpu: "),
        (json!({"minNodes": 11}), "spec: minNodes must not"),
        (
            json!({"minNodes": 1, "replicas": 1}),
            "spec: a pool with replicas",
        ),
        (
            json!({"flavors": {"names": null}}),
            "spec.flavors: give either",
        ),
        (
            json!({"flavors": {"cpu": {"min": 1}}}),
            "spec.flavors: cpu and memory",
        ),
        (
            json!({"flavors": {"names": null, "pattern": "**"}}),
            "spec.flavors.pattern: must not",
        ),
        (
            json!({"flavors": {"overrides": [{"name": "smal"}]}}),
            "spec.flavors.overrides: each",
        ),
        (
            json!({"zones": [{"name": "a"}, {"name": "a"}]}),
            "spec.zones: give each",
        ),
        (
            json!({"disruption": {"budget": "half"}}),
            "spec.disruption.budget: must be",
        ),
        (
            json!({"disruption": {"consolidateAfter": "1d"}}),
            "spec.disruption.consolidateAfter: ",
        ),
        (
            json!({"update": {"maxSurge": 0}}),
            "spec.update: maxSurge must be above zero, unless maxUnavailable is",
        ),
        (
            json!({"update": {"strategy": "Rebuild", "maxUnavailable": 0}}),
            "spec.update: maxUnavailable must be above zero",
        ),
        (
            json!({"update": {"imageUpdates": "Always"}}),
            "spec.update: imageUpdates must be",
        ),
        (
            json!({"update": {"maxAge": "5m"}}),
            "spec.update: maxAge must be",
        ),
    ] {
        let mut world = World::new(spec);
        let errors = validate(&world.pools[0], &world.providers())
            .errors
            .into_iter();
        let errors = errors
            .map(|it| ::cloud::Error::from(it).message)
            .collect_vec();
        assert_eq!(
            errors.len(),
            usize::from(!expected.is_empty()),
            "{errors:?}"
        );
        assert!(
            errors.iter().all(|it| it.starts_with(expected)),
            "{errors:?}"
        );
        if !expected.is_empty() {
            world.pass();
            assert!(world.condition(READY).has_reason("InvalidConfiguration"));
        }
    }
}

#[test]
fn sets_have_distinct_names_that_begin_a_host_name() {
    let flavors = json!({"names": ["m1.small", "m1-small", "M1 (small)", "東京", "x".repeat(200)]});
    let sets = example_sets(
        &pool("a.b", json!({"flavors": flavors})),
        &World::new(json!({})).providers(),
    );
    let names = sets.iter().map(ResourceExt::name_any).collect_vec();
    assert!(names.len() == 10 && names.iter().all_unique(), "{names:?}");
    for (set, name) in sets.iter().zip(&names) {
        let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        assert!(name.len() <= 57 && name.chars().all(is_plain), "{name}");
        assert!(set.selector().is_ok() && !set.is_autoscaled());
    }
}

/// With a set of two small Machines in zone `b`, made before there was a pool.
fn with_users_set(patch: Value) -> World {
    let mut world = World::new(json!({}));
    let base = json!({
        "metadata": {"name": "own", "namespace": "ns", "uid": "own", "annotations": {
            POOL_KEY: "pool", AUTOSCALER_MAX_SIZE_ANNOTATION: "9",
        }},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"set": "own"}}, "template": {
            "metadata": {"labels": {"set": "own"}},
            "spec": {"providerSpec": {"value": {"image": "old", "flavor": "small", "zone": "b"}}},
        }},
    });
    world.sets.push(MachineSet::clone(&object(base, patch)));
    world.scale_sets();
    world.boot();
    world.boot();
    world
}

#[test]
fn an_adopted_set_keeps_its_machines_and_its_selector_and_loses_its_bounds() {
    let mut world = with_users_set(json!({}));
    world.edit(json!({"replicas": 3}));
    world.run(MINUTE);
    assert_eq!(
        (world.sizes().as_str(), world.made),
        ("2 small b, 1 small a", 3)
    );
    let own = world.sets.iter().find(|it| it.name_any() == "own").unwrap();
    assert!(own.selector().is_ok() && !own.is_autoscaled());
    assert_eq!(
        (world.told("Adopted"), world.told("TwoAutoscalers")),
        (1, 0)
    );
}

#[test]
fn a_set_is_not_adopted_if_a_server_would_be_replaced() {
    let template = |patch| json!({"spec": {"template": patch}});
    let spec = |value| template(json!({"spec": {"providerSpec": {"value": value}}}));
    let evicting = json!({"template": {"spec": {"taints": [{"key": "k", "effect": "NoExecute"}]}}});
    for (set, pool, words) in [
        (
            spec(json!({"image": "other"})),
            json!({}),
            "is not that of any flavor and zone",
        ),
        (
            spec(json!({"zone": "c"})),
            json!({}),
            "is not that of any flavor and zone",
        ),
        (
            template(json!({"metadata": {"annotations": {REVISION_ANNOTATION: "2"}}})),
            json!({}),
            REVISION_ANNOTATION,
        ),
        (json!({}), evicting, "a NoExecute taint"),
        (
            json!({"metadata": {"annotations": {POOL_KEY: "another"}}}),
            json!({}),
            "TwoAutoscalers",
        ),
    ] {
        let mut world = with_users_set(set);
        world.edit(pool);
        let before = world.sets.clone();
        world.step(5);
        assert_eq!(
            (world.told(words), &world.sets),
            (1, &before),
            "{:?}",
            world.events
        );
    }
}

#[test]
fn a_forecast_needs_no_cluster() {
    let mut world = World::new(json!({}));
    world.pools.push(pool(
        "fixed",
        json!({"replicas": 3, "limits": {"nodes": 2}}),
    ));
    world.add_pods(3, 1500);
    world.read_cloud();
    let catalog =
        |it: &NodePool| Catalog::clone(world.readings[&Key::of(it)].catalog.as_ref().unwrap());
    let cluster = planner::Cluster {
        pods: world.pods.iter().map(|it| &it.model).collect(),
        ..planner::Cluster::default()
    };
    let found = forecast(
        world
            .pools
            .iter()
            .map(|it| (it.clone(), catalog(it)))
            .collect(),
        cluster,
    );
    assert_eq!(found.fixed.iter().join(", "), "small in a, small in b");
    assert_eq!((found.short.len(), found.growth.nodes.len()), (1, 1));
}

#[test]
fn a_stated_resource_is_planned_with_and_counts_against_the_limit_on_gpus() {
    let overrides = json!([{"name": "small", "resources": {"amd.com/gpu": 2}}]);
    let flavors = json!({"names": ["small"], "overrides": overrides});
    let mut world = World::new(json!({"flavors": flavors, "limits": {"gpu": 5}}));
    let container = json!({"name": "c", "resources": {"requests": {"amd.com/gpu": 1}}});
    for _ in 0..5 {
        world.add_pod(0, json!({"spec": {"containers": [container]}}));
    }
    world.step(5);
    world.step(5);
    assert_eq!((world.replicas(), world.told("LimitReached")), (2, 1));
}

#[test]
fn max_pods_bounds_what_is_planned_for_a_node() {
    let mut world = World::new(json!({"maxPods": 2}));
    world.add_pods(5, 10);
    world.step(5);
    assert_eq!(world.replicas(), 3);
}

#[test]
fn every_set_gets_the_pools_window_age_and_image_policy() {
    let window = "0 2 * * 6 4h UTC";
    let update = json!({"window": window, "maxAge": "720h", "imageUpdates": "Replace"});
    let mut world = World::new(json!({"replicas": 2, "update": update}));
    let settings = |world: &World| {
        let keys = ["rollout-window", "max-age", "image-updates"];
        let keys = keys.map(|key| format!("machinewright/{key}"));
        let of_set = |set: &MachineSet| {
            keys.iter()
                .flat_map(|it| set.annotations().get(it))
                .join("|")
        };
        world.sets.iter().map(of_set).collect_vec()
    };
    world.run(MINUTE);
    assert_eq!(settings(&world), vec![format!("{window}|720h|Replace"); 2]);
    world.edit(json!({"update": null}));
    world.step(5);
    assert_eq!(settings(&world), ["", ""]);
}
