//! OpenShift's ControlPlaneMachineSet. Another operator serves it, and we serve its Machines.

use api::{Machine, MachineSpec, Metadata, lenient};
use cloud::{Problem, Validation};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::rules;
use crate::manifest::{NAME_SUFFIX, Object};

pub(super) const TEMPLATE: &str = "spec.template.machines_v1beta1_machine_openshift_io";
pub(super) const PROVIDER_SPEC: &str =
    "spec.template.machines_v1beta1_machine_openshift_io.spec.providerSpec.value";
const DEFAULT_REPLICAS: u32 = 3;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Template {
    metadata: Metadata,
    spec: MachineSpec,
    failure_domains: FailureDomains,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailureDomains {
    #[serde(rename = "platform")]
    _platform: String,
    openstack: Vec<FailureDomain>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureDomain {
    availability_zone: String,
    root_volume: RootVolume,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RootVolume {
    availability_zone: String,
    volume_type: String,
}

/// Only the template is checked.
pub(super) struct Checked {
    /// Paths start at [`TEMPLATE`].
    pub(super) validation: Validation,
    /// A Machine of each failure domain, and how many that domain gets.
    pub(super) machines: Vec<(Machine, u32)>,
}

pub(super) fn is_one(object: &Object) -> bool {
    object.kind().eq_ignore_ascii_case("ControlPlaneMachineSet")
}

pub(super) fn check(object: &Object) -> Checked {
    let refused = |errors| Checked {
        validation: Validation {
            errors,
            warnings: Vec::new(),
        },
        machines: Vec::new(),
    };
    let pointer = format!("/{}", TEMPLATE.replace('.', "/"));
    let Some(written) = object.value.pointer(&pointer) else {
        return refused(vec![Problem::invalid("", "required")]);
    };
    let decoded = match lenient::decode::<Template>(written) {
        Ok(decoded) => decoded,
        Err(error) => {
            let mismatches = error.mismatches.into_iter();
            return refused(
                mismatches
                    .map(|it| Problem::invalid(it.path, it.message))
                    .collect(),
            );
        }
    };
    let template = decoded.value;
    let mut validation = rules::template(&template.metadata.labels, &template.spec);
    let unknown = decoded.unknown_keys.iter();
    (validation.warnings).extend(unknown.map(|it| Problem::invalid(&it.path, it.message())));

    let written = object.value.pointer("/spec/replicas");
    let replicas = written.and_then(|it| lenient::decode::<u32>(it).ok());
    let replicas = replicas.map_or(DEFAULT_REPLICAS, |it| it.value);
    let anywhere = [FailureDomain::default()];
    let domains = match template.failure_domains.openstack.as_slice() {
        [] => &anywhere,
        domains => domains,
    };
    let count = u32::try_from(domains.len()).unwrap_or(u32::MAX);
    let machines = (0..).zip(domains).map(|(index, domain)| {
        let share = replicas / count + u32::from(index < replicas % count);
        (machine(&template, domain, index), share)
    });
    Checked {
        validation,
        machines: machines.collect(),
    }
}

fn machine(template: &Template, domain: &FailureDomain, index: u32) -> Machine {
    let mut machine = Machine {
        metadata: ObjectMeta {
            labels: Some(template.metadata.labels.clone()),
            annotations: Some(template.metadata.annotations.clone()),
            ..ObjectMeta::default()
        },
        spec: template.spec.clone(),
        status: None,
    };
    let cluster = machine.cluster().unwrap_or("cluster");
    machine.metadata.name = Some(format!("{cluster}-master-{NAME_SUFFIX}-{index}"));
    if let Some(spec) = &mut machine.spec.provider_spec.value {
        put(spec, "availabilityZone", &domain.availability_zone);
        // As OpenShift does it: a domain gives no root volume to a template without one.
        if let Some(volume) = spec.get_mut("rootVolume") {
            put(
                volume,
                "availabilityZone",
                &domain.root_volume.availability_zone,
            );
            put(volume, "volumeType", &domain.root_volume.volume_type);
        }
    }
    machine
}

fn put(object: &mut Value, key: &str, text: &str) {
    if let (Some(keys), false) = (object.as_object_mut(), text.is_empty()) {
        keys.insert(key.to_owned(), text.into());
    }
}
