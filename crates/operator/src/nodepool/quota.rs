//! What remains of the quotas once every Machine that the pools have asked for has its server.

use cloud::Amounts;
use itertools::Itertools;

use super::pool::{Pool, Set, subtract};

/// All projects' quotas under one set of names.
pub(super) struct Quotas {
    pub(super) remaining: Amounts,
    names_projects: bool,
}

impl Quotas {
    /// A Machine that got its server while the quota was being read may count twice, until the
    /// next reading. None goes uncounted.
    pub(super) fn of(pools: &[Pool]) -> Self {
        let mut quotas = Self {
            remaining: Amounts::new(),
            names_projects: !pools.iter().filter_map(project).all_equal(),
        };
        for reader in pools {
            let Ok(quota) = &reader.catalog.quota else {
                continue;
            };
            let mut remaining = quota.remaining.clone();
            let sharing = pools.iter().filter(|it| project(it) == project(reader));
            for set in sharing.flat_map(|it| &it.sets) {
                let uids = set
                    .machines
                    .iter()
                    .filter_map(|it| it.member.machine.metadata.uid.as_ref());
                let counted = uids.filter(|uid| reader.counted.contains(*uid)).count();
                if let Some(offering) = &set.offering {
                    subtract(
                        &mut remaining,
                        &offering.need,
                        set.servers().saturating_sub(counted),
                    );
                }
            }
            for (name, left) in quotas.named(reader, &remaining) {
                let least = quotas.remaining.entry(name).or_insert(left);
                *least = left.min(*least);
            }
        }
        quotas
    }

    /// What one Machine of the set takes.
    pub(super) fn need(&self, pool: &Pool, set: &Set) -> Amounts {
        let need = set.offering.as_ref().map(|it| self.named(pool, &it.need));
        need.unwrap_or_default()
    }

    fn named(&self, pool: &Pool, amounts: &Amounts) -> Amounts {
        let suffix = match project(pool) {
            Some(project) if self.names_projects => format!(" of project {project}"),
            Some(_) => String::new(),
            None => return Amounts::new(),
        };
        let named = amounts
            .iter()
            .map(|(name, it)| (format!("{name}{suffix}"), *it));
        named.collect()
    }
}

fn project(pool: &Pool) -> Option<&str> {
    Some(&pool.catalog.quota.as_ref().ok()?.project)
}
