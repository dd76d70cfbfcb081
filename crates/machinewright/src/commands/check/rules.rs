//! What must hold outside the provider spec. Paths start at the object.

use std::collections::BTreeMap;

use api::{InvalidSet, Machine, MachineHealthCheck, MachineSet, MachineSpec, NodePool, names};
use cloud::{Problem, Providers, Validation};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use serde_json::Value;

use crate::manifest::NAME_SUFFIX;

/// A Node's name is also its hostname label.
const MAX_NODE_NAME: usize = 63;
const SERVER_LABELS: [&str; 3] = [
    names::INSTANCE_TYPE_LABEL,
    names::REGION_LABEL,
    names::ZONE_LABEL,
];
const TAINT_EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const MEMORY_UNITS: [&str; 8] = ["Ki", "Mi", "Gi", "Ti", "k", "M", "G", "T"];

#[derive(Default)]
struct Rules(Validation);

impl Rules {
    fn refuse_if(&mut self, broken: bool, path: impl Into<String>, remedy: impl Into<String>) {
        if broken {
            self.0.errors.push(Problem::invalid(path, remedy));
        }
    }

    /// `added` is the length that Machines' names gain over the object's.
    fn name(&mut self, metadata: &ObjectMeta, added: usize) {
        let (path, name) = match (&metadata.name, &metadata.generate_name) {
            (Some(name), _) => ("metadata.name", name.clone()),
            (_, Some(prefix)) => ("metadata.generateName", format!("{prefix}{NAME_SUFFIX}")),
            _ => return self.refuse_if(true, "metadata.name", "required"),
        };
        let is_part = |part: &str| {
            let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            !part.is_empty() && part.chars().all(allowed) && part.trim_matches('-') == part
        };
        self.refuse_if(
            !name.split('.').all(is_part),
            path,
            "must be lower-case letters and digits, joined by - or .",
        );
        let excess = (name.len() + added).saturating_sub(MAX_NODE_NAME);
        self.refuse_if(excess > 0, path, format!("too long for the name of a Node, which has {MAX_NODE_NAME} characters at most; shorten it by {excess}"));
    }

    fn labels(&mut self, path: &str, labels: &BTreeMap<String, String>) {
        for (key, value) in labels {
            let remedy = "a label's value has up to 63 letters, digits, - _ or . and starts and ends with a letter or digit";
            self.refuse_if(
                api::labels::value(value) != *value,
                format!("{path}.{key}"),
                remedy,
            );
        }
    }

    /// A Machine, or the template of one, at `prefix`.
    fn machine(&mut self, prefix: &str, labels: &BTreeMap<String, String>, spec: &MachineSpec) {
        let path = format!("{prefix}metadata.labels");
        let clusterless = labels
            .get(names::CLUSTER_LABEL)
            .is_none_or(String::is_empty);
        self.refuse_if(
            clusterless,
            &path,
            format!("needs {}, with the cluster's name", names::CLUSTER_LABEL),
        );
        self.labels(&path, labels);
        self.labels(
            &format!("{prefix}spec.metadata.labels"),
            &spec.metadata.labels,
        );
        for (index, taint) in spec.taints.iter().enumerate() {
            let unknown = !TAINT_EFFECTS.contains(&taint.effect.as_str());
            self.refuse_if(
                unknown,
                format!("{prefix}spec.taints[{index}].effect"),
                format!("must be one of {}", TAINT_EFFECTS.join(", ")),
            );
        }
        self.refuse_if(
            spec.provider_spec.value.is_none(),
            format!("{prefix}spec.providerSpec.value"),
            "required",
        );
    }

    fn autoscaling(&mut self, set: &MachineSet) {
        let path = |key| format!("metadata.annotations.{key}");
        let [min, max] = [
            names::AUTOSCALER_MIN_SIZE_ANNOTATION,
            names::AUTOSCALER_MAX_SIZE_ANNOTATION,
        ]
        .map(|key| {
            let size = set.annotations().get(key)?.parse::<u32>();
            self.refuse_if(
                size.is_err(),
                path(key),
                "must be a whole number from 0; invalid bounds stop the autoscaler for every set",
            );
            size.ok()
        });
        if let (Some(min), Some(max)) = (min, max) {
            let remedy = format!(
                "the minimum {min} is above the maximum {max}, which stops the autoscaler for every set"
            );
            self.refuse_if(
                min > max,
                path(names::AUTOSCALER_MIN_SIZE_ANNOTATION),
                remedy,
            );
        }
        if min.is_some() && !set.is_autoscaled() {
            let remedy = format!(
                "the autoscaler ignores a set without {}",
                names::AUTOSCALER_MAX_SIZE_ANNOTATION
            );
            self.0.warnings.push(Problem::invalid(
                path(names::AUTOSCALER_MIN_SIZE_ANNOTATION),
                remedy,
            ));
        }
        if let Some(memory) = set.annotations().get(names::CAPACITY_MEMORY_ANNOTATION) {
            let unit = memory.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
            let valid = unit != memory && MEMORY_UNITS.contains(&unit);
            self.refuse_if(
                !valid,
                path(names::CAPACITY_MEMORY_ANNOTATION),
                "needs a unit, as in 8192Mi or 8Gi; a bare number means bytes",
            );
        }
    }

    fn rollout(&mut self, set: &MachineSet) {
        let found = operator::rollout::validate(set);
        self.0.errors.extend(found.errors);
        self.0.warnings.extend(found.warnings);
    }

    fn selector(&mut self, set: &MachineSet) {
        if let Err(error) = set.selector() {
            self.refuse_if(true, "spec.selector", error.to_string());
        }
        let selector = &set.spec.selector;
        let equal = selector.match_labels.iter().flatten().map(|(key, _)| key);
        let expressions = selector.match_expressions.iter().flatten();
        for key in equal.chain(expressions.map(|it| &it.key)).unique() {
            if SERVER_LABELS.contains(&key.as_str()) {
                let remedy = format!(
                    "{key} is set from each Machine's server, and cannot follow the server where that would take the Machine out of its set; select on a label of your own"
                );
                self.0
                    .warnings
                    .push(Problem::invalid("spec.selector", remedy));
            }
        }
    }

    fn duration(&mut self, path: String, duration: Option<&str>) {
        if let Some(Err(error)) = duration.map(api::duration::parse) {
            self.refuse_if(true, path, error.to_string());
        }
    }
}

pub(super) fn machine(machine: &Machine) -> Validation {
    let mut rules = Rules::default();
    rules.name(&machine.metadata, 0);
    rules.machine("", machine.labels(), &machine.spec);
    rules.0
}

pub(super) fn machine_set(set: &MachineSet) -> Validation {
    let mut rules = Rules::default();
    rules.name(&set.metadata, "-".len() + NAME_SUFFIX.len());
    rules.labels("metadata.labels", set.labels());
    rules.machine(
        "spec.template.",
        &set.spec.template.metadata.labels,
        &set.spec.template.spec,
    );
    rules.refuse_if(
        set.spec.replicas.is_some_and(i32::is_negative),
        "spec.replicas",
        InvalidSet::Replicas.to_string(),
    );
    rules.selector(set);
    if let Err(error) = set.max_pending().and(set.replacement_surge()) {
        rules.refuse_if(true, "metadata.annotations", error.to_string());
    }
    rules.rollout(set);
    rules.autoscaling(set);
    rules.0
}

pub(super) fn node_pool(pool: &NodePool, providers: &Providers) -> Validation {
    let (mut rules, template) = (Rules::default(), &pool.spec.template);
    rules.name(&pool.metadata, 0);
    rules.labels("metadata.labels", pool.labels());
    rules.machine("spec.template.", &template.metadata.labels, &template.spec);
    let image_updates = pool.spec.update.image_updates.as_deref();
    rules.refuse_if(
        image_updates.is_some_and(|it| !["NewMachinesOnly", "Replace"].contains(&it)),
        "spec.update.imageUpdates",
        "must be NewMachinesOnly or Replace",
    );
    let mut found = operator::nodepool::validate(pool, providers);
    // Both know of some faults.
    (rules.0.errors).retain(|own| found.errors.iter().all(|it| it.path != own.path));
    found.errors.extend(rules.0.errors);
    found
}

/// A NodePool's quantities may be written as whole numbers.
fn is_quantity(path: &str) -> bool {
    let parents = [
        "limits",
        "reserved",
        "headroom.requests",
        "flavors.cpu",
        "flavors.memory",
    ];
    let is_below = |parent: &&str| path.starts_with(&format!("spec.{parent}."));
    parents.iter().any(is_below) || path.contains("].resources.")
}

/// Paths start at the template.
pub(super) fn template(labels: &BTreeMap<String, String>, spec: &MachineSpec) -> Validation {
    let mut rules = Rules::default();
    rules.machine("", labels, spec);
    rules.0
}

pub(super) fn health_check(check: &MachineHealthCheck) -> Validation {
    let mut rules = Rules::default();
    if let Err(error) = api::labels::selector(&check.spec.selector) {
        rules.refuse_if(true, "spec.selector", error.to_string());
    }
    rules.duration(
        "spec.nodeStartupTimeout".to_owned(),
        check.spec.node_startup_timeout.as_deref(),
    );
    for (index, condition) in check.spec.unhealthy_conditions.iter().enumerate() {
        rules.duration(
            format!("spec.unhealthyConditions[{index}].timeout"),
            condition.timeout.as_deref(),
        );
    }
    rules.0
}

/// Where an object as written differs from its decoded form in ways that we forgive, and the API
/// server does not.
pub(super) fn spelling(written: &Value, decoded: &Value, path: &str, found: &mut Vec<Problem>) {
    let mut refused = |path: &str, remedy: &str| {
        found.push(Problem::invalid(
            path,
            format!("the API server will refuse this; {remedy}"),
        ))
    };
    match (written, decoded) {
        (Value::String(_), Value::Number(_) | Value::Bool(_)) => refused(path, "remove the quotes"),
        (Value::Number(number), Value::String(_)) if number.is_u64() && is_quantity(path) => {}
        (Value::Number(_) | Value::Bool(_), Value::String(_)) => {
            refused(path, "put the value in quotes")
        }
        (Value::Array(written), Value::Array(decoded)) => {
            for (index, (written, decoded)) in written.iter().zip(decoded).enumerate() {
                spelling(written, decoded, &format!("{path}[{index}]"), found);
            }
        }
        (Value::Object(written), Value::Object(decoded)) => {
            for (key, decoded) in decoded {
                let path = format!("{path}{}{key}", if path.is_empty() { "" } else { "." });
                if let Some(written) = written.get(key) {
                    spelling(written, decoded, &path, found);
                } else if written.keys().any(|other| other.eq_ignore_ascii_case(key)) {
                    found.push(Problem::invalid(
                        path,
                        format!("the API server will refuse this; spell the key {key}"),
                    ));
                }
            }
        }
        _ => {}
    }
}
