//! What a provider can tell about a spec without making anything.

use crate::{Class, Error};

/// One thing that is wrong with a provider spec.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Where, below `providerSpec.value`: `networks[0].filter.name`. Empty for the whole spec.
    pub path: String,
    pub error: Error,
}

impl Problem {
    pub fn new(path: impl Into<String>, error: Error) -> Self {
        Self {
            path: path.into(),
            error,
        }
    }

    pub fn invalid(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self::new(path, Error::invalid(message))
    }

    /// The one error that stands for all of `problems`. Definite ones hide the rest, since only
    /// they decide a Machine's fate.
    pub fn summarize(mut problems: Vec<Self>) -> Error {
        if problems
            .iter()
            .any(|problem| problem.error.class == Class::Invalid)
        {
            problems.retain(|problem| problem.error.class == Class::Invalid);
        }
        // An outage fails every look-up in the same words.
        problems.dedup_by(|a, b| a.error.message == b.error.message);
        problems
            .into_iter()
            .map(Error::from)
            .reduce(|mut all, next| {
                all.message = format!("{}; {}", all.message, next.message);
                all
            })
            .unwrap_or_else(|| Error::transient("the provider spec could not be resolved"))
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        match problem.path.as_str() {
            "" => problem.error,
            path => problem.error.context(path),
        }
    }
}

/// The verdict on a spec's structure.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Validation {
    pub errors: Vec<Problem>,
    /// What is accepted but probably not meant, such as an unknown key.
    pub warnings: Vec<Problem>,
}

/// What would be made for a spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Preview {
    pub resources: Vec<PlannedResource>,
    /// The ID of the image, where a selector could stand for it.
    pub image: Option<String>,
    /// What would hold it up, such as a lack of quota.
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct PlannedResource {
    /// `server`, `port`, `volume` and so on.
    pub kind: &'static str,
    pub name: String,
    pub details: std::collections::BTreeMap<&'static str, String>,
}

/// The Node that a spec would yield, for scaling from zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub instance_type: String,
    pub cpus: u32,
    pub memory_mib: u64,
    /// The root disk, where its size is known.
    pub disk_gib: Option<u64>,
    pub gpus: u32,
    /// In Kubernetes' spelling: `amd64`, `arm64`.
    pub architecture: Option<String>,
    pub zone: Option<String>,
    pub region: Option<String>,
    /// The label under which the cloud's CSI driver repeats the zone, and pins volumes to it.
    pub csi_zone_label: Option<&'static str>,
}

/// The cluster's virtual IPs, which any of its servers may come to answer for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vips {
    /// The API's first, then the ingress'. Empty if the user manages the load balancer.
    pub addresses: Vec<String>,
}

/// A Secret that a spec names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretRef {
    /// `None` stands for the Machine's own.
    pub namespace: Option<String>,
    pub name: String,
}

/// Where a spec's credentials are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CredentialsRef {
    pub secret: SecretRef,
    /// The cloud or environment within the Secret.
    pub entry: String,
}

/// What it takes to render a spec's user data.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    pub secret: SecretRef,
    /// What templates see as `.MachineSpec`.
    pub machine_spec: bootstrap::Value,
    /// What precedes the server's ID in a providerID.
    pub provider_id_prefix: String,
    pub limits: bootstrap::Limits,
}
