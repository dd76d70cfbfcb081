//! Finds the nearest miss of an item that got no Node.

use std::cmp::Reverse;

use super::buy::rounded;
use super::market::{Allowance, cost};
use crate::simulation::{Class, Obstacle, Offer, Simulation};
use crate::{Miss, Refusal};

pub(super) fn explain<'a>(
    simulation: &mut Simulation<'a>,
    allowance: &Allowance,
    class: &Class<'a>,
) -> Refusal {
    if let Some(why) = class.unmodelled() {
        return Refusal::NotModelled(why.clone());
    }
    let offers = simulation.problem.offers.iter().rev();
    let refusals =
        offers.filter_map(|offer| Some((offer, refusal(simulation, allowance, class, offer)?)));
    let nearest =
        refusals.max_by_key(|(offer, refusal)| (nearness(refusal), Reverse(rounded(cost(offer)))));
    nearest.map_or(Refusal::NoOfferings, |(_, refusal)| refusal)
}

/// None if the offer is no concern of the class.
fn refusal<'a>(
    simulation: &mut Simulation<'a>,
    allowance: &Allowance,
    class: &Class<'a>,
    offer: &Offer,
) -> Option<Refusal> {
    let (verdict, free) = simulation.try_node(offer.site, |simulation, slot| {
        let verdict = class
            .check_node(simulation.node(slot))
            .and_then(|()| simulation.check(class, slot, None));
        (verdict, simulation.slots[slot].free.clone())
    });
    let miss = match verdict {
        Err(Obstacle::OtherPool) => return None,
        Err(Obstacle::Taint(taint)) => Miss::Taint(taint.clone()),
        Err(Obstacle::NodeSelector) => Miss::NodeSelector,
        Err(Obstacle::Volume) => Miss::Volume,
        Err(Obstacle::Resources) => {
            let requests = class
                .requests
                .iter()
                .map(|&(it, needed)| (it, needed.unsigned_abs(), free[it].max(0).unsigned_abs()));
            let short = requests.filter(|(_, needed, available)| needed > available);
            let (dimension, needed, available) =
                short.min_by_key(|&(_, needed, available)| covered(needed, available))?;
            Miss::Resource {
                name: simulation.problem.dimensions[dimension].into(),
                needed,
                available,
            }
        }
        Err(Obstacle::HostPort(port)) => Miss::HostPort(port),
        Err(Obstacle::AttachLimit(driver)) => Miss::AttachLimit(driver.into()),
        Err(Obstacle::AntiAffinity) => Miss::AntiAffinity,
        Err(Obstacle::Affinity) => Miss::Affinity,
        Err(Obstacle::Spread(key)) => Miss::Spread(key.into()),
        Ok(()) if !offer.offering.is_meant_for(&class.shape.requests) => Miss::Gpu,
        Ok(()) => match allowance.refusal(offer) {
            Some(refusal) => return Some(refusal),
            None => Miss::OtherPods,
        },
    };
    Some(Refusal::NothingFits {
        offering: offer.id.clone(),
        miss,
    })
}

/// Greater for an offer that passed more of the checks.
fn nearness(refusal: &Refusal) -> (u8, u64) {
    let stage = match refusal {
        Refusal::NotModelled(_) | Refusal::NoOfferings => 0,
        Refusal::NothingFits { miss, .. } => match miss {
            Miss::NodeSelector => 1,
            Miss::Taint(_) => 2,
            Miss::Volume => 3,
            Miss::Resource {
                needed, available, ..
            } => return (4, covered(*needed, *available)),
            Miss::Gpu => 5,
            Miss::HostPort(_) | Miss::AttachLimit(_) => 6,
            Miss::Affinity | Miss::AntiAffinity | Miss::Spread(_) => 7,
            Miss::OtherPods => 8,
        },
        Refusal::Unavailable { .. } => 9,
        Refusal::Limit { .. } => 10,
        Refusal::Quota { .. } => 11,
    };
    (stage, 0)
}

fn covered(needed: u64, available: u64) -> u64 {
    rounded(available as f64 / needed as f64)
}
