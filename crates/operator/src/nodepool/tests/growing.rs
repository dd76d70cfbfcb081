use super::*;

fn ready(spec: Value) -> World {
    let mut world = World::new(spec);
    world.read_cloud();
    world
}

#[test]
fn pods_are_gathered_until_a_second_passes_or_ten_in_all() {
    for (arrivals, planned_at) in [(1, 1), (4, 4), (30, 10)] {
        let mut world = ready(json!({}));
        let planned = (0..30).find(|second| {
            world.add_pods((*second < arrivals).into(), 100);
            world.pass();
            world.wait(1);
            world.replicas() > 0
        });
        assert_eq!(planned, Some(planned_at));
    }
}

#[test]
fn each_pod_is_told_once_which_machine_comes_or_why_none_does() {
    let mut world = World::new(json!({"flavors": {"names": ["large"]}}));
    world.guest = None;
    world.add_pods(250, 100);
    world.add_pod(64_000, json!({}));
    world.add_pod(
        100,
        json!({"spec": {"resourceClaims": [{"name": "device"}]}}),
    );
    world.add_pod(
        100,
        json!({"spec": {"schedulingGates": [{"name": "g"}]}, "status": null}),
    );
    world.run(MINUTE);
    assert_eq!(world.sizes(), "2 large a, 2 large b");
    assert_eq!(world.told("Nominated: Machine m"), 250);
    assert_eq!(
        world.told("NothingFits: No Machine is coming: the pod needs 64"),
        1
    );
    assert_eq!(world.told("NotModelled"), 1);
    assert_eq!(world.events.len(), 252 + world.told("AddingMachines"));
}

#[test]
fn a_restart_at_any_point_buys_nothing_twice() {
    let mut world = World::new(json!({}));
    world.add_pods(7, 1500);
    world.add_pods(2, 5000);
    world.step(5);
    let sizes = world.sizes();
    world.members.clear();
    for step in [World::pass, World::scale_sets, World::boot, World::boot] {
        step(&mut world);
        world.restart();
        world.pass();
        assert_eq!(world.sizes(), sizes);
    }
}

#[test]
fn booting_and_departing_machines_count_against_the_limits() {
    let mut world = World::new(json!({"flavors": {"names": ["small"]}, "limits": {"nodes": 3}}));
    world.add_pods(2, 1500);
    world.run(MINUTE);
    world.members[0] = world.members[0].clone().deleted(0);
    world.add_pods(5, 1500);
    world.wait(5);
    world.pass();
    // The set replaces the one that goes, and that is the third.
    assert_eq!(world.replicas(), 2);
    world.run(MINUTE);
    assert_eq!((world.replicas(), world.pending()), (3, 4));
    assert!(world.told("LimitReached") >= 4);
}

#[test]
fn pools_share_a_projects_quota_however_old_the_reading() {
    let small = json!({"names": ["small"]});
    for (project, expected) in [(json!(null), 3), (json!("another"), 6)] {
        let mut world = World::new(json!({"flavors": small, "limits": {"nodes": 3}, "weight": 1}));
        let template = json!({"spec": {"providerSpec": {"value": {"project": project}}}});
        world.pools.push(pool(
            "other",
            json!({"flavors": small, "template": template}),
        ));
        world.cores = Some(6);
        world.read_cloud();
        for _ in 0..5 {
            world.add_pods(2, 1500);
            world.wait(5);
            world.pass();
            world.scale_sets();
            world.boot();
        }
        assert_eq!(world.replicas(), expected);
        assert_eq!(world.pools[0].status.as_ref().unwrap().replicas, Some(3));
        assert!(world.told("QuotaExceeded") > 0);
    }
}

#[test]
fn a_short_quota_is_met_with_another_flavor_and_ends_with_the_next_reading() {
    let cheap = json!({"overrides": [{"name": "large", "cost": 1}]});
    let mut world = World::new(json!({"flavors": cheap, "zones": [{"name": "a"}]}));
    world.cores = Some(4);
    world.add_pods(3, 1500);
    world.run(MINUTE);
    assert_eq!((world.sizes().as_str(), world.pending()), ("2 small a", 1));
    assert_eq!(world.state("large", "a"), Some(OfferingState::OutOfQuota));
    world.cores = Some(100);
    world.step(5);
    assert_eq!(world.sizes(), "1 large a, 2 small a");
}

#[test]
fn headroom_and_min_nodes_are_kept_without_pods() {
    let headroom = json!({"count": 2, "requests": {"cpu": "1500m"}});
    for (spec, with_a_pod) in [
        (json!({"minNodes": 2}), 2),
        (json!({"headroom": headroom}), 3),
    ] {
        let mut world = World::new(spec);
        world.run(30 * MINUTE);
        assert_eq!(
            (world.sizes().as_str(), world.made),
            ("1 small a, 1 small b", 2)
        );
        world.add_pods(1, 1500);
        world.step(5);
        assert_eq!((world.pending(), world.replicas()), (0, with_a_pod));
    }
}

#[test]
fn what_a_real_node_offers_replaces_the_estimate() {
    let mut world = World::new(json!({"zones": [{"name": "a"}, {"name": "b"}]}));
    world.guest = Some(json!({"status": {"allocatable": {"cpu": "1800m"}}}));
    world.add_pods(1, 1900);
    world.run(15);
    world.guest = Some(json!({}));
    world.run(20 * MINUTE);
    world.restart();
    world.add_pods(4, 1900);
    world.run(MINUTE);
    assert_eq!(
        (world.pending(), world.made, world.told("Broken")),
        (0, 3, 0)
    );
    assert!(!world.sizes().contains("small"), "{}", world.sizes());

    let mut told = World::new(json!({"reserved": {"cpu": "200m"}}));
    told.add_pods(1, 1900);
    told.step(5);
    assert_eq!(told.sizes(), "1 large a");
}

#[test]
fn a_node_is_still_to_come_while_it_starts_but_not_for_ever() {
    let taints = json!([{"key": "cni", "effect": "NoSchedule"}]);
    let gpu = json!({"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": 1, "nvidia.com/gpu": 1}}}]}});
    for (pod, guest, flavor) in [
        (json!({}), json!({"spec": {"taints": taints}}), "small"),
        (
            gpu,
            json!({"status": {"allocatable": {"cpu": null}}}),
            "gpu",
        ),
    ] {
        let flavors = json!({"names": ["small", "gpu"]});
        let mut world = World::new(
            json!({"flavors": flavors, "startupTaints": taints, "zones": [{"name": "a"}]}),
        );
        world.guest = Some(guest);
        world.add_pod(1000, pod);
        world.run(14 * MINUTE);
        assert_eq!((world.made, world.sizes()), (1, format!("1 {flavor} a")));
        world.run(30 * MINUTE);
        assert_eq!(
            (world.made, world.state(flavor, "a")),
            (2, Some(OfferingState::Broken))
        );
    }
}

#[test]
fn a_pod_gets_the_zone_that_it_selects_by_either_label() {
    for label in [api::names::NODE_ZONE_LABEL, "csi/zone"] {
        let mut world = World::new(json!({}));
        world.add_pod(100, json!({"spec": {"nodeSelector": {label: "b"}}}));
        world.run(MINUTE);
        assert_eq!(world.sizes(), "1 small b");
        assert_eq!(world.members[0].node.as_ref().unwrap().labels()[label], "b");
    }
}

#[test]
fn the_pods_of_a_departing_node_have_room_made_before_they_are_evicted() {
    let mut world = World::new(json!({}));
    world.add_pods(1, 1500);
    world.run(MINUTE);
    stage::mark(Arc::make_mut(&mut world.members[0].machine), "a test");
    world.pass();
    world.scale_sets();
    world.pass();
    assert_eq!((world.pending(), world.replicas()), (0, 1));
    assert!(world.members[0].machine.is_deleting());
}

#[test]
fn a_pod_that_the_scheduler_refuses_for_reasons_of_its_own_gets_no_server() {
    let mut world = World::new(json!({"minNodes": 1}));
    world.run(MINUTE);
    world.add_pods(1, 100);
    for _ in 0..30 {
        world.wait(5);
        world.pass();
    }
    assert_eq!((world.replicas(), world.told("FitsExistingNode")), (1, 1));
}

#[test]
fn a_deleted_machine_is_replaced_early_only_within_the_limits() {
    for (limit, early) in [(4, 0), (5, 1), (9, 3)] {
        let mut world = World::new(json!({"replicas": 4, "limits": {"nodes": limit}}));
        world.run(MINUTE);
        for member in &mut world.members[1..] {
            *member = member.clone().deleted(0);
        }
        // Nothing is drained.
        for _ in 0..5 {
            world.scale_sets();
            world.restart();
            world.pass();
        }
        assert_eq!(world.members.len(), 4 + early);
        world.run(MINUTE);
        assert_eq!((world.members.len(), world.made), (4, 7));
    }
}

#[test]
fn room_that_a_set_gives_up_is_used_only_once_its_controller_knows() {
    let flavors = json!({"names": ["small"]});
    let mut world = World::new(json!({"replicas": 4, "flavors": flavors, "limits": {"nodes": 4}}));
    world.full_zones = vec!["a"];
    world.step(5);
    // One fails while the other of its set is still to be made.
    world.members.remove(1);
    world.boot();
    world.sets[0].metadata.generation = Some(2);
    for _ in 0..2 {
        world.restart();
        world.pass();
        assert_eq!(world.sizes(), "2 small b");
    }
    world
        .sets
        .iter_mut()
        .for_each(|it| it.metadata.generation = None);
    world.run(MINUTE);
    assert_eq!(world.sizes(), "4 small b");
}

#[test]
fn a_set_of_another_owner_with_an_offerings_name_is_left_alone_and_named() {
    let mut world = World::new(json!({"flavors": {"names": ["small"]}, "zones": [{"name": "a"}]}));
    world.add_pods(1, 1500);
    world.run(MINUTE);
    world.pools[0].metadata.uid = Some("made again".into());
    world.add_pods(1, 1500);
    world.run(MINUTE);
    assert_eq!(
        (world.made, world.told("exists and is not the pool's")),
        (1, 1)
    );
    world.sets.clear();
    world.run(MINUTE);
    assert_eq!(world.pending(), 0);
}

#[test]
fn a_replacement_that_the_limit_holds_back_is_promised_to_no_pod() {
    for (limit, told) in [(1, "LimitReached"), (2, "Nominated")] {
        let mut world = World::new(json!({"limits": {"nodes": limit}}));
        world.add_pods(1, 1500);
        world.run(MINUTE);
        world.members[0] = world.members[0].clone().deleted(0);
        world.set_state(0, planner::PodState::Unschedulable);
        world.events.clear();
        for _ in 0..3 {
            world.wait(5);
            world.pass();
            world.scale_sets();
        }
        assert_eq!(
            (world.told(told), world.replicas()),
            (1, 1),
            "{:?}",
            world.events
        );
    }
}

#[test]
fn a_pod_of_absurd_size_is_refused() {
    let mut world = World::new(json!({}));
    let requests = Value::from_iter((0..33).map(|it| (format!("example.com/r{it}"), 1)));
    let container = json!({"name": "c", "resources": {"requests": requests}});
    world.add_pod(100, json!({"spec": {"containers": [container]}}));
    for it in 0..50 {
        let requests = json!({format!("example.com/r{it}"): 1});
        let container = json!({"name": "c", "resources": {"requests": requests}});
        world.add_pod(100, json!({"spec": {"containers": [container]}}));
    }
    world.run(MINUTE);
    assert_eq!(
        (world.told("more than 32 kinds"), world.told("NothingFits")),
        (1, 50)
    );
    assert!(world.told("that no Node has") > 0 && world.made == 0);
}
