//! One example for each rule that limits where a pod may run.

use serde_json::json;

use crate::fixtures::*;
use crate::growing::{expect, one};
use planner::*;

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
