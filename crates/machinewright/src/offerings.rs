//! How the commands show what a NodePool can buy.

use operator::nodepool::Offering;
use serde::Serialize;

use crate::output::table;

#[derive(Debug, Serialize)]
pub(crate) struct OfferingRow {
    pool: String,
    flavor: String,
    zone: Option<String>,
    cpus: u32,
    #[serde(rename = "memoryMiB")]
    memory_mib: u64,
    cost: f64,
}

impl OfferingRow {
    pub(crate) fn new(offering: &Offering) -> Self {
        Self {
            pool: offering.id.pool.clone(),
            flavor: offering.id.flavor.clone(),
            zone: offering.id.zone.clone(),
            cpus: offering.size.cpus,
            memory_mib: offering.size.memory_mib,
            cost: offering.cost,
        }
    }
}

pub(crate) fn as_table(offerings: &[OfferingRow]) -> String {
    let row = |it: &OfferingRow| {
        [
            it.pool.clone(),
            it.flavor.clone(),
            it.zone.clone().unwrap_or("-".into()),
            it.cpus.to_string(),
            format!("{} MiB", it.memory_mib),
            cost_text(it.cost),
        ]
    };
    let header = ["POOL", "OFFERS", "ZONE", "VCPUS", "MEMORY", "COST"];
    table(header, offerings.iter().map(row))
}

/// Without the noise of adding floats. Prices by the hour need four places.
pub(crate) fn cost_text(cost: f64) -> String {
    ((cost * 10_000.0).round() / 10_000.0).to_string()
}
