//! Whether the project's quota holds the extra servers of a change.

use api::MachineSet;
use cloud::Class;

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
    let extra = turnover.creates + turnover.surge.min(turnover.replaced.len());
    let extra = extra
        .saturating_sub(turnover.deleted.len())
        .try_into()
        .ok()?;
    let (provider, _) = provider_of(context, set).ok()?;
    let spec = image::pinned_template(provider, set);
    let credentials = credentials_of(context, provider, &spec, wake).await.ok()?;
    let (identity, vips) = (identity(context, set), vips(context));
    let preview = provider.preview(&credentials, &spec, &identity, &vips, extra);
    let mut warnings = preview.await.ok()?.warnings.into_iter();
    let shortage = warnings.find(|it| it.error.class == Class::Quota);
    Some(Check::unless(shortage.map(|it| it.error.message)))
}
