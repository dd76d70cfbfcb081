//! The clouds that this binary serves.

use std::sync::Arc;

use cloud::{Providers, Timing, http};
use cloudstack::CloudStack;
use openstack::OpenStack;

/// OpenStack comes first, which makes it the cloud of specs that name no kind.
pub(crate) fn providers(
    pace: http::Settings,
    timing: Timing,
    metrics: &http::Metrics,
) -> Providers {
    Providers::new(vec![
        Arc::new(OpenStack::new(pace, timing, metrics.clone())),
        Arc::new(CloudStack::new(pace, timing, metrics.clone())),
    ])
}

/// For commands that ask a few questions and end.
pub(crate) fn for_commands() -> Providers {
    providers(
        http::Settings::default(),
        Timing::default(),
        &http::Metrics::default(),
    )
}
