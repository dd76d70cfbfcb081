//! `plan`, and `check` on NodePools.

use testbed::json;

use super::online::cloud;
use super::*;

const NODE_POOL: &str = "\
apiVersion: machinewright.io/v1alpha1
kind: NodePool
metadata: {name: general}
spec:
  flavors: {names: [m1.small, m1.large]}
  zones: [{name: az1}, {name: az2}]
  limits: {nodes: 10, cpu: 100}
  template:
    metadata:
      labels: {machine.openshift.io/cluster-api-cluster: demo}
    spec:
      providerSpec:
        value:
          cloudsSecret: {name: cloud}
          cloudName: openstack
          userDataSecret: {name: boot}
          image: rhcos
          networks: [{filter: {name: machines}}]
";

/// `spec` is merged into one whose pods ask for `cpu`.
fn workload(kind: &str, name: &str, cpu: Value, spec: Value) -> Value {
    let containers = json!([{"name": "app", "resources": {"requests": {"cpu": cpu}}}]);
    let pod = json!({"spec": {"containers": containers}});
    let mut object = match kind {
        "Pod" => pod,
        _ => json!({"spec": {"template": pod}}),
    };
    let rest = json!({"kind": kind, "metadata": {"name": name}, "spec": spec});
    testbed::merge(&mut object, rest);
    object
}

async fn plan(desk: &Desk, pool: &str, workloads: Value, format: &str) -> Output {
    desk.write("pool.yaml", pool);
    let arguments = ["plan", "-f", "pool.yaml", "-f", "-", "-o", format];
    desk.run(&arguments, &workloads.to_string()).await
}

fn parsed(output: &Output) -> Value {
    (output.stdout.parse()).unwrap_or_else(|_| panic!("{output:?}"))
}

fn of_servers<'a>(report: &'a Value, key: &str) -> Vec<&'a str> {
    (report.items("/servers").iter().map(|it| it.text(key))).collect()
}

#[tokio::test]
async fn it_shows_the_servers_and_why_and_only_reads() {
    let (cloud, desk) = cloud().await;
    let workloads = json!([
        workload("Deployment", "web", json!(1.5), json!({"replicas": 4})),
        workload("DaemonSet", "agent", json!("500m"), json!({})),
        workload("Pod", "huge", json!(64), json!({})),
    ]);
    let output = plan(&desk, NODE_POOL, workloads, "text").await;
    let text = output
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for expected in [
        "default/general m1.small az2 1 2048 MiB 1.5",
        "1 default/general m1.large az1 3500m of 4",
        "1 default/general m1.large az2 3500m of 4",
        "2 pods of Deployment/web",
        "Pod/huge: no server for 1 pod: each needs 64 of cpu, and a new Node has 3500m free",
        "2 servers, at a cost of 16, with room for 4 of 5 pods",
    ] {
        assert!(text.contains(expected), "{expected}: {output:?}");
    }
    assert_eq!((output.code, &*output.stderr), (Some(1), ""));
    let mut writes = cloud.requests().into_iter().filter(|it| it.method != "GET");
    assert!(writes.all(|it| it.path == "/v3/auth/tokens"));
}

#[tokio::test]
async fn each_kind_has_the_pods_that_its_controller_would_make() {
    let (_cloud, desk) = cloud().await;
    let of = |kind, name, spec| workload(kind, name, json!("100m"), spec);
    let mut dumped = of("ReplicaSet", "web-1", json!({"replicas": 2}));
    dumped["metadata"]["ownerReferences"] = json!([{"kind": "Deployment", "name": "web"}]);
    let workloads = json!([
        of("Deployment", "web", json!({"replicas": 2})),
        dumped,
        of("ReplicaSet", "web", json!({})),
        of("StatefulSet", "db", json!({"replicas": "3"})),
        of("Job", "batch", json!({"parallelism": 9, "completions": 4})),
        of("Job", "later", json!({"suspend": true})),
        of("Pod", "one", json!({"nodeName": "old", "nodeSelecter": {}})),
    ]);
    let output = plan(&desk, NODE_POOL, workloads, "json").await;
    let report = parsed(&output);
    let placed = |it: &Value| format!("{} {}", it.text("/object"), it["placed"]);
    assert_eq!(
        Vec::from_iter(report.items("/workloads").iter().map(placed)).join(", "),
        "Deployment/web 2, ReplicaSet/web 1, StatefulSet/db 3, Job/batch 4, Pod/one 1"
    );
    assert_eq!(of_servers(&report, "/flavor"), ["m1.small"; 2]);
    assert!(output.stderr.contains("did you mean nodeSelector?"));
    output.success();
}

#[tokio::test]
async fn volumes_count_where_the_files_tell_their_zone() {
    let (_cloud, desk) = cloud().await;
    let claims = json!([{"metadata": {"name": "data"}, "spec": {"storageClassName": "fast"}}]);
    let spec = json!({"replicas": 2, "volumeClaimTemplates": claims});
    let set = workload("StatefulSet", "db", json!(3), spec);
    let unknown = plan(&desk, NODE_POOL, json!([set]), "json").await;
    assert_eq!(of_servers(&parsed(&unknown), "/zone"), ["az1", "az2"]);
    assert!(unknown.stderr.contains("usable in every zone"));

    let zone = json!({"key": "topology.kubernetes.io/zone", "values": ["az2"]});
    let class = json!({
        "kind": "StorageClass", "metadata": {"name": "fast"}, "provisioner": "csi",
        "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [zone]}],
    });
    let known = plan(&desk, NODE_POOL, json!([set, class]), "json").await;
    assert_eq!(of_servers(&parsed(&known), "/zone"), ["az2", "az2"]);
    assert_eq!(known.stderr, "");
}

#[tokio::test]
async fn a_directory_is_planned_like_its_manifests() {
    let (_cloud, desk) = cloud().await;
    let web = workload("Deployment", "web", json!(3), json!({"replicas": 2}));
    let named = parsed(&plan(&desk, NODE_POOL, web.clone(), "json").await);

    desk.write("web.json", web.to_string());
    desk.write("values.yaml", "replicas: 7");
    let found = parsed(&desk.run(&["plan", "-f", ".", "-o=json"], "").await);
    assert_eq!(of_servers(&found, "/flavor"), ["m1.large"; 2]);
    assert_eq!(found, named);
}

#[tokio::test]
async fn limits_and_sizes_hold_and_bad_input_is_named() {
    let (_cloud, desk) = cloud().await;
    let web = |replicas| workload("Deployment", "web", json!(3), json!({"replicas": replicas}));
    let report = parsed(&plan(&desk, NODE_POOL, json!([web(12)]), "json").await);
    let refusal = &report["workloads"][0]["refusals"][0];
    assert_eq!(
        (&refusal["count"], refusal.text("/reason")),
        (&json!(2), "LimitReached")
    );
    let sized = |size| NODE_POOL.replace("  limits:", &format!("  {size}\n  limits:"));
    for (size, purpose) in [("replicas: 2", "replicas"), ("minNodes: 2", "minNodes")] {
        let report = parsed(&plan(&desk, &sized(size), json!([]), "json").await);
        assert_eq!(of_servers(&report, "/purpose"), [purpose; 2]);
    }

    for (pool, workloads, complaint) in [
        ("", json!([web(1)]), "found no NodePool"),
        (NODE_POOL, json!([web(-1)]), "must be 0 or more"),
        (NODE_POOL, json!([web(100_001)]), "at most 100000 pods"),
        (NODE_POOL, json!([web(1), web(1)]), "in the files twice"),
        (&sized("minNodes: 11"), json!([]), "must not exceed"),
        (&NODE_POOL.replace("rhcos", "rhcoz"), json!([]), "rhcoz"),
    ] {
        let output = plan(&desk, pool, workloads, "text").await;
        assert_eq!((output.code, &*output.stdout), (Some(1), ""));
        assert!(output.stderr.contains(complaint), "{output:?}");
    }
}

#[tokio::test]
async fn check_knows_a_pools_rules_names_and_user_data() {
    let (_cloud, desk) = cloud().await;
    let report = desk.check(NODE_POOL, &[]).await;
    assert_problems(&report, &[]);
    assert_eq!(report.items("/offerings").len(), 4);

    let secret =
        "---\n{kind: Secret, metadata: {name: boot}, stringData: {userData: '{{ .Nope }}'}}";
    for (manifest, problem) in [
        (
            NODE_POOL.replace("m1.large", "m1.larg"),
            "error 1 : m1.larg in az1: flavor",
        ),
        (
            NODE_POOL.replace("rhcos", "rhcoz"),
            "error 1 : m1.small in az1: image",
        ),
        (
            NODE_POOL.replace("nodes: 10, ", ""),
            "error 4 spec: set limits.nodes",
        ),
        (
            NODE_POOL.replace("  zones:", "  zone:"),
            "warning 6 spec.zone: unknown key",
        ),
        (
            format!("{NODE_POOL}          flavor: a"),
            "error 19 flavor: remove it",
        ),
        (
            format!("{NODE_POOL}{secret}"),
            "error 20 : as user data of NodePool/general",
        ),
    ] {
        assert_problems(&desk.check(manifest, &[]).await, &[problem]);
    }
}
