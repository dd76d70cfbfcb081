//! `make bench`: how soon a fleet is up, and at what cost. See `docs/performance.md`.
//!
//! Each run has a control plane of its own, and ends with the audit. It needs Linux, for `/proc`.

#![allow(
    clippy::expect_used,
    clippy::indexing_slicing,
    reason = "a panic is how a run fails"
)]

mod chart;
mod floor;
mod meters;
mod node_pool;
mod nodes;
mod report;
mod rollout;
mod runs;
mod timeline;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use testbed::{Bed, Scenario, Value, json};

use crate::report::Run;

#[derive(Parser)]
struct Arguments {
    /// The path of the machinewright binary
    binary: PathBuf,
    /// Fleet sizes
    #[arg(long, default_value = "20", value_delimiter = ',', value_parser = clap::value_parser!(u16).range(2..))]
    machines: Vec<u16>,
    /// Seconds for which a server shows BUILD
    #[arg(long, default_value_t = 30)]
    boot: u64,
    /// Gives each Machine a root volume, which the simulator takes this many seconds to make
    #[arg(long)]
    volumes: Option<u64>,
    /// Milliseconds added to each cloud request
    #[arg(long, default_value_t = 0)]
    latency: u64,
    /// How many servers of others the simulated project holds
    #[arg(long, default_value_t = 0)]
    foreign: usize,
    /// The path of another provider's machine-controller-manager
    #[arg(long)]
    peer: Option<PathBuf>,
    /// Measures a rollout with this many percent of surge, and nothing else
    #[arg(long, conflicts_with = "volumes", value_parser = clap::value_parser!(u8).range(1..=100))]
    rollout: Option<u8>,
    /// Measures these rows of the NodePool's table, and nothing else
    #[arg(long, value_delimiter = ',', conflicts_with = "rollout")]
    node_pool: Vec<node_pool::Row>,
    /// Runs those rows at this share of their size, to try them out
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u8).range(1..=100))]
    percent: u8,
    #[arg(long, value_delimiter = ',')]
    skip: Vec<Part>,
    /// The directory for bench.json and the charts
    #[arg(long)]
    out: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Floor,
    /// The cost at rest, a restart, and changes behind the operator's back
    Rest,
    Fairness,
    Deletion,
}

/// What every contestant is asked to do.
#[derive(Clone, Copy)]
struct Work {
    machines: usize,
    boot: Duration,
    /// How long a root volume takes, if Machines have one.
    volume_time: Option<Duration>,
    latency: Duration,
    foreign: usize,
}

fn main() -> std::io::Result<()> {
    let arguments = Arguments::parse();
    let binary = arguments.binary.canonicalize()?;
    let peer = arguments.peer.map(|it| it.canonicalize()).transpose()?;
    let wants = |part| !arguments.skip.contains(&part);
    let scenario = || {
        let plain = Scenario::new(&binary).with_default_flags().private();
        plain.without_guests().without_operator()
    };
    std::fs::create_dir_all(&arguments.out)?;
    if !arguments.node_pool.is_empty() {
        let setup = node_pool::Setup {
            binary: &binary,
            percent: arguments.percent.into(),
        };
        return node_pool::run(setup, &arguments.node_pool, &arguments.out);
    }

    let mut all = Vec::new();
    for machines in arguments.machines.into_iter().map(usize::from) {
        let work = Work {
            machines,
            boot: Duration::from_secs(arguments.boot),
            volume_time: arguments.volumes.map(Duration::from_secs),
            latency: Duration::from_millis(arguments.latency),
            foreign: arguments.foreign,
        };
        let mut ours = Run::new("Machinewright", machines);
        if let Some(percent) = arguments.rollout {
            scenario().run(async |bed| {
                work.stage(bed).await;
                rollout::run(bed, work, percent.into(), &mut ours).await;
            });
            all.push(ours);
            continue;
        }
        scenario().flag("--leader-elect", "").run(async |bed| {
            work.stage(bed).await;
            runs::machinewright(bed, work, wants, &mut ours).await;
        });
        if wants(Part::Fairness) {
            scenario().run(async |bed| {
                work.stage(bed).await;
                runs::fairness(bed, work, &mut ours).await;
            });
        }
        let mut runs = vec![ours];
        if wants(Part::Floor) {
            let mut run = Run::new("Floor", machines);
            scenario().run(async |bed| {
                work.stage(bed).await;
                floor::run(bed, work, &mut run).await;
            });
            runs.push(run);
        }
        if let Some(peer) = &peer {
            let mut run = Run::new("Peer", machines);
            let status = json!({"platformStatus": {"type": "OpenStack", "openstack": {}}});
            scenario().infrastructure(status).run(async |bed| {
                work.stage(bed).await;
                runs::peer(bed, work, peer, &mut run).await;
            });
            runs.push(run);
        }
        let chart = arguments.out.join(format!("ready-{machines}.svg"));
        std::fs::write(chart, chart::draw(work, &runs))?;
        all.extend(runs);
    }
    print!("{}", report::table(&all));
    let results = json!({
        "cloud": cloud_name(),
        "bootSeconds": arguments.boot,
        "volumeSeconds": arguments.volumes,
        "latencyMilliseconds": arguments.latency,
        "foreignServers": arguments.foreign,
        "runs": Vec::from_iter(all.iter().map(Run::to_json)),
    });
    std::fs::write(arguments.out.join("bench.json"), format!("{results:#}\n"))
}

fn cloud_name() -> &'static str {
    testbed::lab().map_or("simulated OpenStack", |_| "real OpenStack")
}

impl Work {
    async fn stage(self, bed: &Bed) {
        bed.proxy.forget_reads();
        bed.proxy.latency(self.latency);
        if testbed::lab().is_some() {
            assert_eq!(self.foreign, 0, "only the simulator takes --foreign");
            assert_eq!(self.volume_time, None, "only the simulator takes --volumes");
            return bed.proxy.boot_time_in_all(self.boot);
        }
        let cloud = bed.openstack();
        let simulator = cloud.simulator();
        let network = cloud.id_of("network/networks", "machines").await;
        let more = json!({"network_id": network, "name": "more", "cidr": "10.128.0.0/14"});
        simulator.add_subnet("demo", more).expect("a subnet");
        let project = simulator.project_id("demo").expect("a project");
        let admin = cloud.admin().await;
        let compute = json!({"quota_set": {"instances": 100_000}});
        let path = format!("compute/os-quota-sets/{project}");
        admin.put(&path, compute).await;
        let path = format!("network/quotas/{project}");
        admin.put(&path, json!({"quota": {"port": 100_000}})).await;
        let path = format!("volumev3/os-quota-sets/{project}");
        admin
            .put(&path, json!({"quota_set": {"volumes": 100_000}}))
            .await;
        for number in 0..self.foreign {
            bed.cloud.launch(&format!("foreign-{number}")).await;
        }
        simulator.configure(|options| {
            options.boot_time = self.boot;
            options.volume_time = self.volume_time.unwrap_or(options.volume_time);
        });
    }

    /// What is added to the testbed's provider spec.
    fn provider_spec(self) -> Value {
        match self.volume_time {
            Some(_) => json!({"rootVolume": {"diskSize": 1, "sourceUUID": "ubuntu"}}),
            None => json!({}),
        }
    }
}
