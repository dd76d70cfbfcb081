//! `make demo`: the examples in `manifests/`, on a real API server and a simulated cloud.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use testbed::{Bed, Json, Kind, Object, Platform, Scenario, Value, json, until};
use tokio::sync::Mutex;

const WORKLOAD: &str = "manifests/node-pool-workload.yaml";

#[derive(Parser)]
struct Arguments {
    /// The path of the machinewright binary
    binary: PathBuf,
    #[arg(long, default_value = "openstack")]
    cloud: Platform,
    /// Delete the examples at the end, and exit
    #[arg(long)]
    once: bool,
}

/// What the story needs to know of a cloud.
struct Examples {
    machine: &'static str,
    set: &'static str,
    node_pool: &'static str,
    /// A change to the provider spec that needs new servers.
    upgrade: Value,
}

fn examples(cloud: Platform) -> Examples {
    match cloud {
        Platform::OpenStack => Examples {
            machine: "manifests/machine.yaml",
            set: "manifests/machine-set.yaml",
            node_pool: "manifests/node-pool.yaml",
            upgrade: json!({"image": "rhcos"}),
        },
        Platform::CloudStack => Examples {
            machine: "manifests/cloudstack-machine.yaml",
            set: "manifests/cloudstack-machine-set.yaml",
            node_pool: "manifests/cloudstack-node-pool.yaml",
            upgrade: json!({"template": "flatcar"}),
        },
    }
}

fn main() -> std::io::Result<()> {
    let arguments = Arguments::parse();
    let examples = examples(arguments.cloud);
    let has_controllers = testbed::has_controllers();
    let mut scenario = Scenario::new(arguments.binary.canonicalize()?)
        .on(arguments.cloud)
        .flag("--full-list-interval", "2s")
        .flag("--consolidation-interval", "1s")
        .flag("--disruption-delay", "1s");
    if has_controllers {
        scenario = scenario.with_controllers();
    }
    println!("Starting etcd, kube-apiserver, a simulated cloud and machinewright");
    scenario.namespace("machinewright").run(async |bed| {
        bed.proxy.boot_time(Duration::from_secs(1));
        let story = async {
            let (machine, set) = show_fleet(bed, &examples).await;
            if has_controllers {
                show_node_pool(bed, &examples).await;
            } else {
                println!("\nSKIPPED: the NodePool, which needs kube-scheduler and kube-controller-manager in PATH.");
            }
            if arguments.once {
                clear_up(bed, &examples, &machine, &set).await;
            } else {
                invite(bed, &set).await;
            }
        };
        tokio::select! {
            () = story => {}
            () = narrate(bed) => {}
        }
    });
    Ok(())
}

async fn show_fleet(bed: &Bed, examples: &Examples) -> (Object, Object) {
    heading(bed, "A Machine becomes a server, and then a Node").await;
    let machine = apply(bed, examples.machine).await;
    machine.running().await;
    kubectl(bed, &["get", "machines", "-o", "wide"]).await;

    heading(bed, "A MachineSet scales up").await;
    let set = apply(bed, examples.set).await;
    kubectl(bed, &["scale", "machineset", &set.name, "--replicas=3"]).await;
    let members = set.runs(3).await;

    heading(
        bed,
        "A server is destroyed behind its back, and the set heals",
    )
    .await;
    if let Some(victim) = members.first() {
        let victim = bed.cluster.object(Kind::MACHINE, victim.name());
        bed.destroy(&bed.server(&victim).await.id).await;
        victim.gone().await;
    }
    let outdated = set.runs(3).await;

    heading(
        bed,
        "Its template changes, and it rolls without falling below its size",
    )
    .await;
    let spec = json!({"spec": {"providerSpec": {"value": examples.upgrade}}});
    let patch = json!({"spec": {"template": spec}}).to_string();
    kubectl(
        bed,
        &[
            "patch",
            "machineset",
            &set.name,
            "--type=merge",
            "-p",
            &patch,
        ],
    )
    .await;
    until("the set has turned over", async || {
        let members = set.machines().await;
        (members.iter()).all(|new| outdated.iter().all(|old| old.name() != new.name()))
    })
    .await;
    set.runs(3).await;

    heading(bed, "It scales down").await;
    kubectl(bed, &["scale", "machineset", &set.name, "--replicas=1"]).await;
    set.runs(1).await;
    kubectl(bed, &["get", "machinesets,machines"]).await;
    (machine, set)
}

async fn show_node_pool(bed: &Bed, examples: &Examples) {
    heading(bed, "A NodePool brings the servers that pending pods need").await;
    let pool = apply(bed, examples.node_pool).await;
    let disruption = json!({"consolidateAfter": "2s", "budget": "100%"});
    let patch = json!({"spec": {"disruption": disruption}}).to_string();
    kubectl(
        bed,
        &[
            "patch",
            "nodepool",
            &pool.name,
            "--type=merge",
            "-p",
            &patch,
        ],
    )
    .await;
    pool.runs(1).await;
    let web = apply(bed, WORKLOAD).await;
    kubectl(bed, &["scale", "deployment", &web.name, "--replicas=8"]).await;
    web.until("has its pods", |it| {
        it.pointer("/status/readyReplicas") == Some(&8.into())
    })
    .await;
    let own = format!("--selector=machinewright.io/nodepool={}", pool.name);
    kubectl(bed, &["get", "machines", &own]).await;
    let nominations = [
        "--field-selector=reason=Nominated",
        "-o=custom-columns=POD:involvedObject.name,EVENT:message",
    ];
    kubectl(bed, &[&["get", "events"], &nominations[..]].concat()).await;

    heading(bed, "The pods go, and so do all servers but its minNodes").await;
    kubectl(bed, &["scale", "deployment", &web.name, "--replicas=0"]).await;
    pool.runs(1).await;
    kubectl(bed, &["get", "nodepools"]).await;
    kubectl(bed, &["delete", "-f", WORKLOAD, "-f", examples.node_pool]).await;
    pool.runs(0).await;
}

/// A garbage collector may not be running, so the set is emptied before it is deleted.
async fn clear_up(bed: &Bed, examples: &Examples, machine: &Object, set: &Object) {
    heading(bed, "Everything goes without a trace").await;
    kubectl(bed, &["scale", "machineset", &set.name, "--replicas=0"]).await;
    set.runs(0).await;
    kubectl(bed, &["delete", "-f", examples.set, "-f", examples.machine]).await;
    machine.gone().await;
    bed.assert_nothing_left().await;
    assert!(bed.cloud.servers().await.is_empty());
    println!("\nThe cloud is empty: no server, and nothing else that a Machine made.");
}

async fn invite(bed: &Bed, set: &Object) {
    let kubectl = testbed::program("kubectl");
    heading(bed, "Your turn. In another terminal:").await;
    println!("export KUBECONFIG={}", bed.kubeconfig().display());
    println!("alias kubectl={}", kubectl.display());
    println!("kubectl get machines,nodes");
    println!("kubectl scale machineset {} --replicas=20", set.name);
    println!("kubectl describe machines");
    println!("\n# Ctrl-C stops everything");
    let _ = tokio::signal::ctrl_c().await;
}

async fn apply(bed: &Bed, file: &str) -> Object {
    kubectl(bed, &["apply", "-f", file]).await;
    bed.cluster.object_for(&testbed::documents(file).remove(0))
}

async fn kubectl(bed: &Bed, arguments: &[&str]) {
    let quoted = arguments.iter().map(|argument| {
        let quote = if argument.contains('"') { "'" } else { "" };
        format!("{quote}{argument}{quote}")
    });
    report_changes(bed).await;
    println!("$ kubectl {}", quoted.collect::<Vec<_>>().join(" "));
    print!("{}", bed.kubectl(arguments).await.success());
}

async fn heading(bed: &Bed, text: &str) {
    report_changes(bed).await;
    println!("\n# {text}");
}

async fn narrate(bed: &Bed) {
    loop {
        report_changes(bed).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Prints the phases that have changed since the last call.
async fn report_changes(bed: &Bed) {
    static SHOWN: Mutex<BTreeMap<String, String>> = Mutex::const_new(BTreeMap::new());
    let mut shown = SHOWN.lock().await;
    let machines = bed.cluster.list(Kind::MACHINE).await;
    let phases = machines
        .iter()
        .map(|m| (m.name().to_owned(), m.phase().to_owned()));
    let now: BTreeMap<_, _> = phases.filter(|(_, phase)| !phase.is_empty()).collect();
    for name in shown.keys().filter(|name| !now.contains_key(*name)) {
        println!("    {name:12} gone");
    }
    for (name, phase) in &now {
        if shown.get(name) != Some(phase) {
            println!("    {name:12} {phase}");
        }
    }
    *shown = now;
}
