//! Whether the project's quota holds a change at its worst moment.

use api::MachineSet;
use cloud::{Amounts, Class, Credentials, Provider};
use itertools::Itertools;
use serde_json::Value;

use super::Check;
use crate::fleet::Member;
use crate::image;
use crate::rollout::preflight::{credentials_of, identity, provider_of, vips};
use crate::runtime::{Context, Wake};

#[derive(Default)]
pub(super) struct Turnover<'a> {
    pub(super) creates: usize,
    pub(super) deleted: Vec<&'a Member>,
    pub(super) replaced: Vec<&'a Member>,
    pub(super) surge: usize,
}

impl Turnover<'_> {
    /// The most servers that there are beyond today's.
    fn extra(&self) -> usize {
        (self.creates + self.surge.min(self.replaced.len())).saturating_sub(self.deleted.len())
    }
}

/// `None` if no server is made, or the cloud does not tell.
pub(super) async fn check(
    context: &Context,
    set: &MachineSet,
    turnover: &Turnover<'_>,
    wake: &Wake,
) -> Option<Check> {
    if turnover.creates == 0 && turnover.replaced.is_empty() {
        return None;
    }
    let (provider, _) = provider_of(context, set).ok()?;
    let spec = image::pinned_template(provider, set);
    let credentials = credentials_of(context, provider, &spec, wake).await.ok()?;
    let (identity, vips) = (identity(context, set), vips(context));
    let extra = turnover.extra().try_into().ok()?;
    let preview = provider.preview(&credentials, &spec, &identity, &vips, extra);
    let mut warnings = preview.await.ok()?.warnings.into_iter();
    match warnings.find(|it| it.error.class == Class::Quota) {
        Some(shortage) => Some(Check::unless(Some(shortage.error.message))),
        None => with_growth(provider, &credentials, &spec, turnover).await,
    }
}

/// Also counts what each new server takes more than the one that it replaces.
async fn with_growth(
    provider: &dyn Provider,
    credentials: &Credentials,
    spec: &Value,
    turnover: &Turnover<'_>,
) -> Option<Check> {
    let offerings = provider.offerings()?;
    let new = offerings.need(credentials, spec).await.ok()?;
    let times = |amount: u64, count: usize| amount.saturating_mul(count as u64);
    let mut peak: Amounts = (new.iter())
        .map(|(name, amount)| (name.clone(), times(*amount, turnover.extra())))
        .collect();
    // The last ones are still there at the worst moment, and have given nothing back.
    let gone = turnover.replaced.iter().skip(turnover.surge);
    for (old, count) in gone.filter_map(|it| it.machine.provider_spec()).counts() {
        // Their image may be gone by now, and has no bearing on their size.
        if provider.rebuilds().is_some_and(|it| it.suffices(old, spec)) {
            continue;
        }
        let old = offerings.need(credentials, old).await.ok()?;
        for (name, sum) in &mut peak {
            let [new, old] = [&new, &old].map(|it| it.get(name).copied().unwrap_or(0));
            *sum = sum.saturating_add(times(new.saturating_sub(old), count));
        }
    }
    let remaining = offerings.quota(credentials, spec).await.ok()?.remaining;
    Some(Check::unless(peak.iter().find_map(|(name, needed)| {
        let left = remaining.get(name).filter(|left| *left < needed)?;
        Some(format!(
            "{name}: the change needs {needed} more, and {left} are left"
        ))
    })))
}
