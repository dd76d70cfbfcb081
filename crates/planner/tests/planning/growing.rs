//! One example for each rule of growing.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::fixtures::*;
use planner::*;

/// The planned Nodes as `flavor/zone`, and then each distinct reason.
fn outcome(world: &World) -> String {
    let growth = world.grow();
    let nodes = growth.nodes.iter().map(|it| {
        format!(
            "{}/{}",
            it.offering.flavor,
            it.offering.zone.as_ref().unwrap()
        )
    });
    let refusals = growth.refusals.values().map(ToString::to_string).unique();
    let shortfalls = growth.shortfalls.iter().map(ToString::to_string);
    nodes.sorted().chain(refusals).chain(shortfalls).join(" ")
}

#[track_caller]
fn expect<const N: usize>(cases: [(World, &str); N]) {
    let outcomes = cases
        .iter()
        .enumerate()
        .map(|(row, (world, expected))| (row, outcome(world), expected));
    // Most rows leave out the bracket that names the nearest offering.
    let wrong = outcomes.filter(|(_, got, expected)| {
        got != *expected && got.split(" (the nearest").next() != Some(expected)
    });
    let wrong = wrong
        .map(|(row, got, expected)| format!("row {row}: {got:?}, not {expected:?}"))
        .join("\n");
    assert!(wrong.is_empty(), "{wrong}");
}

fn one(spec: Value) -> World {
    World::new().pods("web", 1, [asks(1.0, 1.0), spec])
}

fn cores(name: &str, cores: u32) -> Value {
    container(name, json!({"cpu": cores.to_string()}))
}

#[test]
fn the_cheapest_nodes_that_hold_the_pods_are_bought() {
    let pods = |count, cores, gib| World::new().pods("web", count, [asks(cores, gib)]);
    let priced = |it: &mut Offering| it.cost = if it.flavor == "2x8" { 5.0 } else { it.cost };
    expect([
        (World::new(), ""),
        (pods(1, 1.0, 1.0), "2x8/a"),
        (pods(1, 1.0, 9.0), "4x16/a"),
        (pods(2, 3.0, 1.0), "4x16/a 4x16/b"),
        (pods(5, 3.0, 1.0), "16x64/a"),
        (pods(18, 1.0, 1.0), "16x64/a 2x8/b"),
        (pods(111, 0.0, 0.0), "2x8/a 2x8/b"),
        (pods(3, 1.0, 1.0).with_offerings(priced), "4x16/a"),
        (
            pods(1, 1.0, 1.0).with_offerings(|it| it.cost = 0.0),
            "2x8/a",
        ),
        (
            pods(1, 64.0, 1.0),
            "needs 64 of cpu, and a new Node has 16 free (the nearest is 16x64 in a, of the pool main)",
        ),
        (
            pods(1, 1.0, 99.0),
            "needs 99Gi of memory, and a new Node has 64Gi free",
        ),
        (
            pods(1, 1.0, 1.0).with(|it| it.pools.clear()),
            "has no NodePool that offers a flavor",
        ),
    ]);
}

#[test]
fn room_on_ready_and_coming_nodes_is_used_first() {
    let world = |state| one(json!({})).node("n", "2x8", "a").state(state);
    expect([
        (world(NodeState::Ready), ""),
        (world(NodeState::Coming), ""),
        (world(NodeState::Unready), "2x8/b"),
        (world(NodeState::Departing), "2x8/a"),
        (
            world(NodeState::Ready).running("old", 1, [asks(2.0, 1.0)]),
            "2x8/b",
        ),
        (
            world(NodeState::Ready)
                .running("old", 1, [asks(2.0, 1.0)])
                .patched(json!({"status": {"phase": "Succeeded"}})),
            "",
        ),
        (
            world(NodeState::Ready)
                .pods("vip", 1, [asks(2.0, 1.0)])
                .patched(json!({"status": {"nominatedNodeName": "n"}})),
            "2x8/b",
        ),
    ]);
    let growth = world(NodeState::Coming).node("ready", "2x8", "b").grow();
    assert_eq!(
        growth.placements.into_values().collect_vec(),
        [Target::Node("ready".into())]
    );
}

#[test]
fn only_pods_that_need_a_node_get_one() {
    let pod = |patch| one(json!({})).patched(patch);
    let owned_by = |kind| json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": kind, "name": "x", "uid": "1", "controller": true}]}});
    let departing = || {
        World::new()
            .node("n", "2x8", "a")
            .state(NodeState::Departing)
            .running("web", 1, [asks(1.0, 1.0)])
    };
    let (ownerless, terminating) = (
        json!({"metadata": {"ownerReferences": []}}),
        json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
    );
    expect([
        (pod(ownerless.clone()), "2x8/a"),
        (pod(json!({"status": {"conditions": []}})), ""),
        (
            pod(
                json!({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}}),
            ),
            "",
        ),
        (
            pod(json!({"status": {"nominatedNodeName": "unlisted"}})),
            "",
        ),
        (pod(json!({"spec": {"nodeName": "unlisted"}})), ""),
        (pod(owned_by("DaemonSet")), ""),
        (pod(terminating.clone()), ""),
        (departing(), "2x8/a"),
        (departing().patched(owned_by("Node")), ""),
        (departing().patched(ownerless), ""),
        (departing().patched(terminating), ""),
    ]);
}

#[test]
fn requests_add_up_as_in_the_scheduler() {
    let sidecar = |count| merged(cores("side", count), json!({"restartPolicy": "Always"}));
    let limited = json!({"name": "main", "resources": {"limits": {"cpu": "3"}}});
    let resizing = |reason| {
        json!({
            "containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "500m"}}, "allocatedResources": {"cpu": "700m"}}],
            "conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}],
        })
    };
    for (patch, millicores) in [
        (
            json!({"spec": {"containers": [cores("a", 1), cores("b", 2)]}}),
            3000,
        ),
        (
            json!({"spec": {"initContainers": [cores("a", 3), cores("b", 2)]}}),
            3000,
        ),
        (json!({"spec": {"initContainers": [sidecar(2)]}}), 3000),
        (
            json!({"spec": {"initContainers": [sidecar(2), cores("a", 3)]}}),
            5000,
        ),
        (
            json!({"spec": {"initContainers": [cores("a", 4), sidecar(2)]}}),
            4000,
        ),
        (json!({"spec": {"overhead": {"cpu": "250m"}}}), 1250),
        (
            json!({"spec": {"resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}}),
            5000,
        ),
        (
            json!({"spec": {"resources": {"limits": {"cpu": "4"}}}}),
            1000,
        ),
        (
            json!({"spec": {"resources": {"limits": {"cpu": "4"}}, "containers": [{"name": "a"}]}}),
            4000,
        ),
        (json!({"spec": {"containers": [limited]}}), 3000),
        (json!({"status": resizing("Deferred")}), 1000),
        (json!({"status": resizing("Infeasible")}), 700),
    ] {
        let world = one(json!({})).patched(patch.clone());
        assert_eq!(
            world.as_cluster(|it| it.pods[0].shape.requests.get("cpu")),
            millicores,
            "{patch}"
        );
    }
}

#[test]
fn daemon_sets_take_their_share_once() {
    let agent = |world: World, more| world.daemon_set("agent", merged(asks(1.0, 1.0), more));
    let big = || World::new().pods("web", 1, [asks(2.0, 1.0)]);
    let own_pod = json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true}]}});
    expect([
        (agent(big(), json!({})), "4x16/a"),
        (agent(big(), json!({"nodeSelector": {ZONE: "a"}})), "2x8/b"),
        (agent(big().node("n", "2x8", "a"), json!({})), "4x16/b"),
        (
            agent(
                one(json!({}))
                    .node("n", "2x8", "a")
                    .running("agent", 1, [asks(1.0, 1.0)])
                    .patched(own_pod),
                json!({}),
            ),
            "",
        ),
    ]);
}

#[test]
fn selectors_and_taints_choose_among_offerings() {
    let terms = |terms| {
        one(json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}))
    };
    let rule = |key, operator, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let tainted = |toleration| {
        one(json!({"tolerations": [toleration]}))
            .with_offerings(|it| it.node.taints = vec![taint("team", "NoSchedule")])
    };
    let unmatched = "has a node selector or node affinity that no new Node would match";
    let untolerated = "does not tolerate the taint team:NoSchedule";
    expect([
        (
            one(json!({"nodeSelector": {ZONE: "c", "flavor": "4x16"}})),
            "4x16/c",
        ),
        (one(json!({"nodeSelector": {HOSTNAME: "old"}})), unmatched),
        (terms(json!([rule(ZONE, "NotIn", &["a"])])), "2x8/b"),
        (terms(json!([rule("cores", "Gt", &["4"])])), "16x64/a"),
        (
            terms(json!([
                rule("cores", "Lt", &["2"]),
                rule(ZONE, "In", &["c"])
            ])),
            "2x8/c",
        ),
        (terms(json!([rule(HOSTNAME, "Exists", &[])])), "2x8/a"),
        (terms(json!([rule(ZONE, "DoesNotExist", &[])])), unmatched),
        (terms(json!([{}])), unmatched),
        (
            terms(
                json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["old"]}]}]),
            ),
            unmatched,
        ),
        (tainted(json!({"key": "team"})), "2x8/a"),
        (tainted(json!({"operator": "Exists"})), "2x8/a"),
        (tainted(json!({"key": "team", "value": "red"})), untolerated),
        (
            tainted(json!({"key": "team", "effect": "NoExecute"})),
            untolerated,
        ),
    ]);
}

#[test]
fn preferences_only_break_ties() {
    let prefers = |key, value| {
        let preference =
            json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        one(
            json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": preference}]}}}),
        )
    };
    let shunned = |it: &mut Offering| {
        it.node
            .taints
            .extend((it.zone == Some("a".into())).then(|| taint("old", "PreferNoSchedule")))
    };
    expect([
        (prefers(ZONE, "c"), "2x8/c"),
        (prefers("flavor", "16x64"), "2x8/a"),
        (one(json!({})).with_offerings(shunned), "2x8/b"),
        (
            World::new().pods(
                "web",
                2,
                [
                    asks(1.0, 1.0),
                    spread("web", ZONE, json!({"whenUnsatisfiable": "ScheduleAnyway"})),
                ],
            ),
            "2x8/a",
        ),
    ]);
}

#[test]
fn host_ports_conflict_by_protocol_and_address() {
    let port = |more| json!({"containers": [{"name": "a", "ports": [merged(json!({"containerPort": 80, "hostPort": 80}), more)]}]});
    let pair = |first, second| one(port(first)).pods("other", 1, [port(second)]);
    let on_host = json!({"hostNetwork": true, "containers": [{"name": "a", "ports": [{"containerPort": 80}]}]});
    expect([
        (pair(json!({}), json!({"protocol": "TCP"})), "2x8/a 2x8/b"),
        (pair(json!({}), json!({"protocol": "UDP"})), "2x8/a"),
        (
            pair(
                json!({"hostIP": "192.0.2.1"}),
                json!({"hostIP": "192.0.2.2"}),
            ),
            "2x8/a",
        ),
        (
            pair(json!({"hostIP": "192.0.2.1"}), json!({"hostIP": "0.0.0.0"})),
            "2x8/a 2x8/b",
        ),
        (
            one(port(json!({}))).daemon_set("proxy", on_host),
            "needs the host port 80, which a DaemonSet takes",
        ),
    ]);
}

#[test]
fn volumes_decide_the_zone_and_fill_attach_limits() {
    let names = ["p", "q", "r", "s"];
    let volumes = || {
        names
            .iter()
            .fold(World::new(), |world, name| world.volume("one", name, "b"))
    };
    let class = |mode| {
        let zones = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["c"]}]}]);
        let class = json!({"metadata": {"name": "fast"}, "provisioner": DRIVER, "volumeBindingMode": mode, "allowedTopologies": zones});
        one(mounts(&["p"]))
            .claim("one", "p", json!({"spec": {"storageClassName": "fast"}}))
            .with(|it| it.storage.push(class))
    };
    let by_label = |it: &mut World| {
        it.storage[0]["spec"]["nodeAffinity"].take();
        it.storage[0]["metadata"]["labels"] =
            json!({"failure-domain.beta.kubernetes.io/zone": "x__c"});
    };
    let exclusive =
        |it: &mut World| it.storage[1]["spec"]["accessModes"] = json!(["ReadWriteOncePod"]);
    let unbound =
        "waits for the PersistentVolumeClaim p to be bound, which a new Node would not bring about";
    expect([
        (volumes().pods("db", 1, [mounts(&["p"])]), "2x8/b"),
        (
            volumes().pods("db", 1, [mounts(&["p"])]).with(by_label),
            "2x8/c",
        ),
        (volumes().pods("db", 5, [mounts(&["p", "q", "r"])]), "2x8/b"),
        (
            names.iter().fold(volumes(), |world, name| {
                world.pods("db", 1, [mounts(&[name])])
            }),
            "2x8/b 2x8/b",
        ),
        (
            volumes().pods("db", 1, [mounts(&names)]),
            "has more volumes of disks.example.com than a new Node could attach",
        ),
        (
            one(mounts(&["p"])).volume("one", "p", "x"),
            "has a volume that no new Node could reach",
        ),
        (
            one(json!({"volumes": [{"name": "tmp", "ephemeral": {}}]})).volume(
                "one",
                "web-0-tmp",
                "c",
            ),
            "2x8/c",
        ),
        (
            one(mounts(&["p"])).volume("two", "p", "a"),
            "needs the PersistentVolumeClaim p, which does not exist",
        ),
        (class("WaitForFirstConsumer"), "2x8/c"),
        (class("Immediate"), unbound),
        (
            class("WaitForFirstConsumer").pods("zzz", 1, [mounts(&["p"])]),
            &format!("2x8/c {unbound}"),
        ),
        (
            volumes()
                .with(exclusive)
                .node("n", "2x8", "b")
                .running("old", 1, [mounts(&["p"])])
                .pods("db", 1, [mounts(&["p"])]),
            "needs the PersistentVolumeClaim p, which is ReadWriteOncePod and taken by another pod",
        ),
    ]);
    let ties = |world: World| world.as_cluster(|it| it.storage.ties(it.pods[0]));
    assert!(ties(volumes().pods("db", 1, [mounts(&["p"])])));
    assert!(!ties(class("WaitForFirstConsumer")));
}

#[test]
fn pod_affinity_holds_in_both_directions_and_across_namespaces() {
    let db = |world: World, zone, spec| {
        world
            .node("n", "2x8", zone)
            .running("db", 1, [asks(2.0, 1.0), spec])
    };
    let elsewhere = |more| {
        db(one(beside(merged(term("db", ZONE), more))), "c", json!({}))
            .patched(json!({"metadata": {"namespace": "two"}}))
    };
    let unmet = "has a pod affinity that no new Node would satisfy";
    expect([
        (db(one(beside(term("db", ZONE))), "c", json!({})), "2x8/c"),
        (db(one(beside(term("db", HOSTNAME))), "c", json!({})), unmet),
        (
            one(beside(term("db", HOSTNAME))).pods("db", 1, [asks(0.5, 1.0)]),
            "2x8/a",
        ),
        (
            one(beside(term("db", HOSTNAME))).pods("db", 1, [asks(2.0, 1.0)]),
            "4x16/a",
        ),
        (
            World::new().pods("web", 5, [asks(1.0, 1.0), beside(term("web", HOSTNAME))]),
            "16x64/a",
        ),
        (
            World::new().pods("web", 2, [asks(3.0, 1.0), beside(term("web", ZONE))]),
            "4x16/a 4x16/a",
        ),
        (elsewhere(json!({})), unmet),
        (elsewhere(json!({"namespaces": ["two"]})), "2x8/c"),
        (elsewhere(json!({"namespaceSelector": {}})), "2x8/c"),
        (
            elsewhere(json!({"namespaceSelector": {"matchLabels": {"team": "blue"}}})),
            "2x8/c",
        ),
        (
            elsewhere(json!({"namespaceSelector": {"matchLabels": {"team": "red"}}})),
            unmet,
        ),
        (
            World::new().pods("web", 2, [apart_from(term("web", HOSTNAME))]),
            "2x8/a 2x8/b",
        ),
        (
            World::new().pods("web", 4, [apart_from(term("web", ZONE))]),
            "2x8/a 2x8/b 2x8/c is kept from every new Node by a pod anti-affinity",
        ),
        (
            db(
                one(json!({"nodeSelector": {ZONE: "a"}})),
                "a",
                apart_from(term("web", ZONE)),
            ),
            "is kept from every new Node by a pod anti-affinity",
        ),
    ]);
}

#[test]
fn spread_pods_get_nodes_of_their_share_in_each_zone() {
    let web = |count, key, more| {
        World::new().pods("web", count, [asks(1.0, 1.0), spread("web", key, more)])
    };
    let barred = |it: &mut Offering| {
        it.unavailable = (it.zone == Some("c".into())).then(|| "no host took a server".into())
    };
    // Zone c has a full Node that none of the pods is on, and can get no other.
    let stuck = |world: World| {
        world
            .node("n", "2x8", "c")
            .running("other", 1, [asks(2.0, 1.0)])
            .with_offerings(barred)
    };
    let tainted = |it: &mut World| it.nodes[0].taints.push(taint("old", "NoSchedule"));
    let not_c = json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["c"]}]}]}}}});
    let avoiding = |more| {
        stuck(World::new().pods(
            "web",
            8,
            [asks(1.0, 1.0), spread("web", ZONE, more), not_c.clone()],
        ))
    };
    let old_revision = |more| {
        let world = World::new()
            .node("n", "4x16", "a")
            .running("web", 2, [asks(1.0, 1.0)])
            .node("m", "2x8", "b")
            .running("other", 1, [asks(2.0, 1.0)]);
        world
            .pods("web", 1, [asks(1.0, 1.0), spread("web", ZONE, more)])
            .patched(json!({"metadata": {"labels": {"revision": "2"}}}))
    };
    let held_up = "2x8/a 2x8/b would fit 2x8 in c, of the pool main, which is unavailable: no host took a server";
    expect([
        (web(3, ZONE, json!({})), "2x8/a 2x8/b 2x8/c"),
        (web(48, ZONE, json!({})), "16x64/a 16x64/b 16x64/c"),
        (web(4, ZONE, json!({"maxSkew": 4})), "4x16/a"),
        (
            web(8, ZONE, json!({})).with_offerings(barred),
            "4x16/a 4x16/b",
        ),
        (
            web(8, ZONE, json!({"minDomains": 3})).with_offerings(barred),
            held_up,
        ),
        (stuck(web(8, ZONE, json!({}))), held_up),
        (stuck(web(8, ZONE, json!({}))).with(tainted), held_up),
        (
            stuck(web(8, ZONE, json!({"nodeTaintsPolicy": "Honor"}))).with(tainted),
            "4x16/a 4x16/b",
        ),
        (avoiding(json!({})), "4x16/a 4x16/b"),
        (
            avoiding(json!({"nodeAffinityPolicy": "Ignore"})),
            "2x8/a 2x8/b has a topology spread over topology.kubernetes.io/zone that no new Node would satisfy",
        ),
        (old_revision(json!({})), "2x8/c"),
        (old_revision(json!({"matchLabelKeys": ["revision"]})), ""),
        (
            web(3, HOSTNAME, json!({"minDomains": 3})),
            "2x8/a 2x8/b 2x8/c",
        ),
        (stuck(web(2, HOSTNAME, json!({}))), "2x8/a 2x8/b"),
        (
            web(1, "rack", json!({})),
            "has a topology spread over rack that no new Node would satisfy",
        ),
    ]);
}

#[test]
fn what_cannot_be_modelled_gets_no_server() {
    expect([
        (
            one(json!({"resourceClaims": [{"name": "fpga"}]})),
            "has the resource claim fpga, and claimed devices cannot be planned for",
        ),
        (
            one(json!({"schedulerName": "batch"})),
            "is placed by the scheduler batch, whose rules are unknown",
        ),
        (one(json!({"schedulerName": "default-scheduler"})), "2x8/a"),
        (
            one(json!({"tolerations": [{"key": "age", "operator": "Lt"}]})),
            "has a toleration with the operator Lt, which cannot be planned for",
        ),
        (
            one(json!({"volumes": [{"name": "data", "rbd": {}}]})),
            "names the disk of its volume data directly; use a PersistentVolumeClaim",
        ),
        (
            one(json!({"overhead": {"cpu": "lots"}})),
            "has a request that cannot be read: cpu: \"lots\" is not a quantity such as 2, 500m or 4Gi",
        ),
    ]);
}

#[test]
fn a_gpu_flavor_is_bought_only_for_a_pod_that_asks() {
    let world = || World::of([pool("main", &[(2, 8, 0), (8, 32, 1)], &["a"])]);
    expect([
        (
            world().pods("train", 2, [asks_gpu(1.0, 1.0)]),
            "8x32g1/a 8x32g1/a",
        ),
        (
            world()
                .pods("train", 1, [asks_gpu(1.0, 1.0)])
                .pods("web", 3, [asks(2.0, 1.0)]),
            "8x32g1/a",
        ),
        (
            world().pods("web", 1, [asks(4.0, 1.0)]),
            "fits only flavors with a GPU, and asks for none",
        ),
        (
            world()
                .pods("web", 1, [asks(1.0, 1.0)])
                .with_offerings(|it| it.cost = 10.0 - 9.0 * it.gpus.len() as f64),
            "2x8/a",
        ),
        (
            World::new().pods("train", 1, [asks_gpu(1.0, 1.0)]),
            "needs 1 of example.com/gpu, and a new Node has 0 free",
        ),
    ]);
}

#[test]
fn heavier_pools_come_first_and_limits_and_quota_hold() {
    let heavy = |nodes| Pool {
        weight: 1,
        limits: amounts(&[("nodes", nodes)]),
        ..pool("heavy", &[(8, 32, 0)], &["z"])
    };
    let web = |count, cores| World::new().pods("web", count, [asks(cores, 1.0)]);
    let limit = |nodes| move |it: &mut World| it.pools[0].limits = amounts(&[("nodes", nodes)]);
    let quota = |cores| move |it: &mut World| it.quota = amounts(&[("cores", cores)]);
    expect([
        (web(1, 1.0).with(|it| it.pools.push(heavy(1))), "8x32/z"),
        (
            web(10, 1.0).with(|it| it.pools.push(heavy(1))),
            "2x8/a 8x32/z",
        ),
        (web(6, 1.0).with(limit(1)), "16x64/a"),
        (
            web(1, 1.0).with(limit(0)),
            "would fit 2x8 in a, but the pool main is at its limit of nodes (1 needed, 0 left)",
        ),
        (
            web(1, 3.0).with(quota(3)),
            "would fit 4x16 in a, but the project lacks quota for cores (4 needed, 3 left)",
        ),
        (
            web(5, 3.0).with(quota(8)),
            "4x16/a 4x16/b would fit 4x16 in a, but the project lacks quota for cores (4 needed, 0 left)",
        ),
        (
            web(10, 1.0)
                .with(|it| it.pools.push(heavy(1)))
                .with(quota(9)),
            "8x32/z would fit 2x8 in a, but the project lacks quota for cores (2 needed, 1 left)",
        ),
    ]);
}

#[test]
fn priority_decides_when_not_all_fits() {
    let world = World::new()
        .pods("bulk", 9, [asks(2.0, 1.0)])
        .pods(
            "vip",
            2,
            [
                asks(1.0, 1.0),
                apart_from(term("vip", ZONE)),
                json!({"priority": 1}),
            ],
        )
        .with(|it| it.quota = amounts(&[("cores", 16)]));
    let growth = world.grow();
    assert!(
        growth.refusals.keys().all(|it| it.name.starts_with("bulk")),
        "{growth:?}"
    );
    assert!(
        growth
            .refusals
            .values()
            .all(|it| it.reason() == "QuotaExceeded")
    );
    assert!(growth.placements.len() >= 8, "{growth:?}");
}

#[test]
fn headroom_and_min_nodes_are_kept_up() {
    let headroom = |count, cores: u64| {
        move |it: &mut World| {
            it.pools[0].headroom = Some(Headroom {
                count,
                requests: Resources::default().with("cpu", cores * 1000),
            });
        }
    };
    let min_nodes = |it: &mut World| it.pools[0].min_nodes = 2;
    let foreign = |it: &mut World| it.nodes[0].offering = None;
    expect([
        (World::new().with(headroom(2, 2)), "4x16/a"),
        (
            World::new()
                .with(headroom(1, 1))
                .with_offerings(|it| it.node.taints = vec![taint("team", "NoSchedule")]),
            "2x8/a",
        ),
        (World::new().with(headroom(1, 1)).node("n", "2x8", "a"), ""),
        (
            World::new()
                .with(headroom(1, 1))
                .node("n", "2x8", "a")
                .with(foreign),
            "2x8/a",
        ),
        (
            World::new().with(headroom(1, 32)),
            "headroom needs 32 of cpu, and a new Node has 16 free",
        ),
        (World::new().with(min_nodes), "2x8/a 2x8/b"),
        (World::new().with(min_nodes).node("n", "4x16", "a"), "2x8/b"),
        (
            World::new()
                .with(min_nodes)
                .pods("web", 1, [asks(3.0, 1.0)]),
            "2x8/b 4x16/a",
        ),
        (
            World::new()
                .with(min_nodes)
                .with(|it| it.quota = amounts(&[("instances", 1)])),
            "2x8/a minNodes would fit 2x8 in a, but the project lacks quota for instances (1 needed, 0 left)",
        ),
    ]);
    let purposes = |world: World| world.grow().nodes.iter().map(|it| it.purpose).collect_vec();
    assert_eq!(
        purposes(World::new().with(min_nodes).with(headroom(1, 1))),
        [Purpose::Headroom, Purpose::MinNodes]
    );
    assert_eq!(
        purposes(one(json!({})).with(headroom(1, 1))),
        [Purpose::Pods]
    );
}
