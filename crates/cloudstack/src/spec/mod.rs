//! `CloudstackProviderSpec`: what a Machine asks of CloudStack. No I/O.
//!
//! An empty string means that a key is absent. Whatever names a cloud resource takes a name or an ID.

#[cfg(test)]
mod tests;
mod validate;

use std::collections::BTreeMap;

use api::lenient::{self, Decoded};
use cloud::lifecycle::Digests;
use cloud::{Problem, SecretRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const KIND: &str = "CloudstackProviderSpec";
/// The tag that names a VM's cluster.
pub(crate) const CLUSTER_TAG: &str = "machinewright-cluster";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub credentials_secret: SecretReference,
    pub environment: String,
    pub project: String,
    pub zone: String,
    pub template: String,
    pub service_offering: String,
    pub custom_size: Option<CustomSize>,
    /// The first gets the default NIC.
    pub networks: Vec<Network>,
    #[serde(rename = "rootDiskGiB")]
    pub root_disk_gib: Option<u32>,
    pub data_disk: Option<DataDisk>,
    pub key_pair: String,
    pub affinity_groups: Vec<String>,
    pub security_groups: Vec<String>,
    pub tags: BTreeMap<String, String>,
    pub user_data_secret: SecretReference,

    // Accepted, and without effect.
    api_version: String,
    kind: String,
    metadata: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub(crate) struct SecretReference {
    name: String,
    namespace: String,
}

/// For an offering that leaves sizes to the user.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub(crate) struct CustomSize {
    pub cpus: u32,
    /// A constrained offering fixes the speed itself.
    #[serde(rename = "cpuMHz")]
    pub cpu_mhz: Option<u32>,
    #[serde(rename = "memoryMiB")]
    pub memory_mib: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Network {
    pub name: String,
    pub ip_address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default)]
pub(crate) struct DataDisk {
    pub offering: String,
    #[serde(rename = "sizeGiB")]
    pub size_gib: Option<u32>,
}

impl Spec {
    pub(crate) fn decode(value: &Value) -> Result<Decoded<Self>, Vec<Problem>> {
        lenient::decode(value).map_err(|error| {
            let mismatches = error.mismatches.into_iter();
            mismatches
                .map(|it| Problem::invalid(it.path, it.message))
                .collect()
        })
    }

    /// A spec that may be acted on.
    pub(crate) fn checked(value: &Value) -> Result<Self, Vec<Problem>> {
        let spec = Self::decode(value)?.value;
        let problems = spec.problems();
        if problems.is_empty() {
            Ok(spec)
        } else {
            Err(problems)
        }
    }

    /// The given keys alone, which must stay readable when others are beyond repair.
    pub(crate) fn only(keys: &[&str], value: &Value) -> cloud::Result<Self> {
        let mut fields = value.as_object().cloned().unwrap_or_default();
        fields.retain(|name, _| keys.iter().any(|key| key.eq_ignore_ascii_case(name)));
        Ok(Self::decode(&json!(fields))
            .map_err(Problem::summarize)?
            .value)
    }

    /// Without what is edited in place, or has no bearing on the VM.
    pub(crate) fn essence(self) -> Self {
        Self {
            api_version: String::new(),
            kind: String::new(),
            metadata: Value::Null,
            tags: BTreeMap::new(),
            ..self
        }
    }

    pub(crate) fn editable_digests(&self) -> Digests {
        Digests::of(json!({"tags": self.tags.iter().collect::<Vec<_>>()}))
    }

    /// Of the keys that only a new VM can have. Other credentials are in force at once.
    pub(crate) fn fixed_digests(&self) -> Digests {
        Digests::of(json!(Self {
            credentials_secret: SecretReference::default(),
            environment: String::new(),
            ..self.clone().essence()
        }))
    }

    /// What templates see as `.MachineSpec`.
    pub(crate) fn template_value(&self) -> bootstrap::Value {
        let networks = self.networks.iter().map(|network| {
            bootstrap::record! { Name: network.name, IPAddress: network.ip_address }
        });
        bootstrap::record! {
            Environment: self.environment,
            Project: self.project,
            Zone: self.zone,
            Template: self.template,
            ServiceOffering: self.service_offering,
            Networks: networks.collect::<bootstrap::Value>(),
            KeyPair: self.key_pair,
            AffinityGroups: self.affinity_groups,
            SecurityGroups: self.security_groups,
            Tags: self.tags,
        }
    }
}

impl SecretReference {
    pub(crate) fn named(&self) -> Option<SecretRef> {
        let namespace = Some(self.namespace.clone()).filter(|namespace| !namespace.is_empty());
        (!self.name.is_empty()).then(|| SecretRef {
            namespace,
            name: self.name.clone(),
        })
    }
}

pub(crate) use validate::name_problem;
