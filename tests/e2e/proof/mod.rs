//! The promise, under every crash and under random faults. See `docs/reliability.md`.

mod chaos;
mod crashes;
mod edit;
mod life;
mod limits;
mod node_pool;
mod rollout;
mod step;

use std::sync::Mutex;
use std::thread;

use testbed::{Bed, Call, Json, Platform, Request, Scenario, Value, json};

const PLATFORMS: [Platform; 2] = [Platform::OpenStack, Platform::CloudStack];

/// Polls more slowly than other scenarios do, since many run at once.
fn scenario(platform: Platform) -> Scenario {
    let scenario = crate::scenario().on(platform).api_proxy().crowded();
    if testbed::lab().is_some() {
        return scenario;
    }
    scenario
        .flag("--poll-interval", "400ms")
        .flag("--full-list-interval", "2s")
        .flag("--lookup-ttl", "1m")
}

/// What a provider spec needs for the Machine to have one of everything.
fn everything(platform: Platform) -> Value {
    match platform {
        Platform::OpenStack => json!({
            "trunk": true,
            "rootVolume": {"diskSize": 10},
            "additionalBlockDevices": [{"name": "data", "sizeGiB": 1, "storage": {"type": "Volume"}}],
            "floatingIPNetwork": "public",
            "loadBalancerPools": [{"name": "api-pool", "protocolPort": 80, "drainTimeout": "300ms"}],
        }),
        Platform::CloudStack => json!({
            "dataDisk": {"offering": "custom", "sizeGiB": 1},
            "tags": {"team": "web"},
        }),
    }
}

/// The creates of servers that reached the cloud, and that it did not refuse.
fn launches(bed: &Bed) -> Vec<Request> {
    let mut creates = bed.proxy.requests(Call::CreateServer);
    creates.retain(|create| create.forwarded && !create.was_refused());
    creates
}

/// A field of a server's create, by its place in Nova's body or its name in CloudStack's form.
fn field(create: &Request, pointer: &str, parameter: &str) -> String {
    (create.parameter(parameter)).unwrap_or_else(|| create.json().text(pointer).to_owned())
}

/// A variable of `make chaos`.
fn variable(name: &str) -> Option<String> {
    let value = std::env::var(format!("MACHINEWRIGHT_{name}"));
    value.ok().filter(|value| !value.is_empty())
}

fn number(name: &str) -> Option<u64> {
    variable(name).map(|text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is no number"))
    })
}

/// Runs the cases, `JOBS` at a time, and then fails with the `command` of each one that failed.
fn side_by_side<T: Sync>(
    cases: &[T],
    command: impl Fn(&T) -> String + Sync,
    run: impl Fn(&T) + Sync,
) {
    assert!(!cases.is_empty(), "nothing is selected");
    let (queue, failed) = (Mutex::new(cases.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some(case) = next() {
            // A panic shows its thread's name.
            let named = thread::Builder::new().name(command(case));
            let outcome =
                thread::scope(|scope| named.spawn_scoped(scope, || run(case)).unwrap().join());
            failed
                .lock()
                .unwrap()
                .extend(outcome.err().map(|_| command(case)));
        }
    };
    thread::scope(|scope| {
        for _ in 0..number("JOBS").unwrap_or(10) {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner().unwrap();
    assert!(
        failed.is_empty(),
        "{} of {} failed. To repeat them:\n{}",
        failed.len(),
        cases.len(),
        failed.join("\n")
    );
}
