//! NodePools. The rules of their decisions are tested as tables, in `operator::nodepool`.

mod commands;
mod fixed;
mod installation;
mod pods;

use itertools::Itertools;
use testbed::{Bed, Json, Kind, Object, Value};

const POOL: &str = "machinewright.io/nodepool";
const ZONE: &str = "machine.openshift.io/zone";

/// How many of the Machines are in each of the bed's zones.
fn spread(bed: &Bed, machines: &[Value]) -> [usize; 2] {
    let count = |zone| machines.iter().filter(|it| it.label(ZONE) == zone).count();
    bed.zones().map(count)
}

fn names(machines: &[Value]) -> Vec<&str> {
    machines.iter().map(Json::name).sorted().collect()
}

async fn sets(bed: &Bed, pool: &Object) -> Vec<Value> {
    let mut sets = bed.cluster.list(Kind::MACHINE_SET).await;
    sets.retain(|it| it.label(POOL) == pool.name);
    sets
}

/// Waits until the condition is true of the pool's present spec.
async fn reaches(pool: &Object, type_: &str) {
    pool.until(&format!("is {type_}"), |it| {
        let condition = it.condition(type_);
        condition["status"] == "True"
            && condition["observedGeneration"] == it["metadata"]["generation"]
    })
    .await;
}
