//! Whether the operator has the rights that `config/rbac` grants. The API server answers an access
//! review and stores nothing.

use cloud::Finding;
use futures::future::try_join_all;
use itertools::{Itertools, iproduct};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec, SubjectAccessReview,
    SubjectAccessReviewSpec,
};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding};
use kube::api::PostParams;
use kube::{Api, Client};
use operator::runtime::{Error, Key};

use super::cluster::Cluster;

const OPERATOR: &[u8] = include_bytes!("../../../../../config/rbac/operator.yaml");
const JOIN_TOKENS: &[u8] = include_bytes!("../../../../../config/rbac/join-tokens.yaml");
/// The namespace that the manifests are written for.
const HOME: &str = "machinewright";
/// The most resources that a finding names.
const MAX_LISTED: usize = 6;

type Right = ResourceAttributes;

/// Without an account, the operator would run with the caller's own rights.
pub(super) async fn diagnose(cluster: &Cluster, account: Option<&Key>) -> Vec<Finding> {
    let who = account.map_or("this kubeconfig".to_owned(), |key| {
        format!("ServiceAccount {key}")
    });
    let lacking = async |manifests| {
        let rights = granted_by(manifests, cluster.namespace.as_deref());
        let answers = try_join_all(
            rights
                .iter()
                .map(|it| is_allowed(&cluster.client, account, it)),
        )
        .await?;
        let lacking = rights
            .into_iter()
            .zip(answers)
            .filter(|(_, allowed)| !allowed);
        Ok::<_, Error>(lacking.map(|(right, _)| right).collect_vec())
    };
    match tokio::try_join!(lacking(OPERATOR), lacking(JOIN_TOKENS)) {
        Ok((usual, tokens)) => judge(&who, &usual, tokens.is_empty()),
        Err(error) => vec![Finding::warning(
            "rights",
            format!("those of {who} cannot be told: {error}"),
            "run this with an administrator's kubeconfig",
        )],
    }
}

fn judge(who: &str, lacking: &[Right], may_make_tokens: bool) -> Vec<Finding> {
    let message = || format!("{who} may not {}", describe(lacking));
    let remedy =
        "apply config/rbac/operator.yaml, with its bindings for this account and namespace";
    let usual = match lacking {
        [] => Finding::ok("rights", format!("{who} has those that the operator needs")),
        _ if lacking.iter().all(is_optional) => Finding::warning("rights", message(), remedy),
        _ => Finding::error("rights", message(), remedy),
    };
    let tokens = (!may_make_tokens).then(|| {
        Finding::warning(
            "rights",
            format!("{who} may not make join tokens"),
            "if the user data uses .Token or .K3sToken, apply config/rbac/join-tokens.yaml",
        )
    });
    [usual].into_iter().chain(tokens).collect()
}

/// Machines can be made and deleted without these.
fn is_optional(right: &Right) -> bool {
    let text = |field: &Option<String>| field.clone().unwrap_or_default();
    match (&*text(&right.group), &*text(&right.resource)) {
        ("certificates.k8s.io" | "storage.k8s.io", _) => true,
        (_, "persistentvolumeclaims" | "configmaps" | "events") => true,
        // Only NodePools need these.
        ("machinewright.io" | "policy", _) | (_, "persistentvolumes") => true,
        (_, "machinesets") if matches!(&*text(&right.verb), "create" | "delete") => true,
        (_, "pods") if text(&right.verb) == "watch" => true,
        (_, "daemonsets" | "namespaces") => text(&right.verb) != "get",
        (_, "secrets") => text(&right.verb) != "get",
        _ => text(&right.subresource) == "finalizers",
    }
}

/// Such as `get/list nodes, create pods/eviction`.
fn describe(rights: &[Right]) -> String {
    let path = |right: &&Right| right.resource.iter().chain(&right.subresource).join("/");
    let sorted = rights
        .iter()
        .sorted_by_key(|right| (is_optional(right), path(right)));
    let mut groups = Vec::new();
    for (path, rights) in &sorted.chunk_by(path) {
        let verbs = rights
            .filter_map(|right| right.verb.as_ref())
            .unique()
            .join("/");
        groups.push(format!("{verbs} {path}"));
    }
    let more = if groups.len() > MAX_LISTED {
        ", and more"
    } else {
        ""
    };
    format!("{}{more}", groups.iter().take(MAX_LISTED).join(", "))
}

/// Each right that the manifests bind, with those for Machines moved to `namespace`.
fn granted_by(manifests: &[u8], namespace: Option<&str>) -> Vec<Right> {
    // The cluster-wide kinds have the same fields.
    let (mut roles, mut bindings) = (Vec::<Role>::new(), Vec::<RoleBinding>::new());
    for document in api::document::parse_all(manifests).unwrap_or_default() {
        let mut object = document.value;
        let kind = object.as_object_mut().and_then(|it| it.remove("kind"));
        match kind.as_ref().and_then(|kind| kind.as_str()) {
            Some("Role" | "ClusterRole") => roles.extend(serde_json::from_value(object)),
            Some("RoleBinding" | "ClusterRoleBinding") => {
                bindings.extend(serde_json::from_value(object))
            }
            _ => {}
        }
    }
    let mut rights = Vec::new();
    for (binding, role) in iproduct!(&bindings, &roles) {
        if role.metadata.name.as_ref() == Some(&binding.role_ref.name) {
            let namespace = match binding.metadata.namespace.as_deref() {
                Some(HOME) => namespace,
                other => other,
            };
            rights.extend(
                role.rules
                    .iter()
                    .flatten()
                    .flat_map(|rule| rights_of(rule, namespace)),
            );
        }
    }
    rights
}

fn rights_of(rule: &PolicyRule, namespace: Option<&str>) -> Vec<Right> {
    let (groups, resources) = (
        rule.api_groups.iter().flatten(),
        rule.resources.iter().flatten(),
    );
    let names = match &rule.resource_names {
        Some(names) => names.iter().map(Some).collect(),
        None => vec![None],
    };
    let right = |(group, path, verb, name): (&String, &String, &String, Option<&String>)| {
        let mut path = path.split('/').map(str::to_owned);
        Right {
            group: Some(group.clone()),
            resource: path.next(),
            subresource: path.next(),
            verb: Some(verb.clone()),
            name: name.cloned(),
            namespace: namespace.map(str::to_owned),
            ..Right::default()
        }
    };
    iproduct!(groups, resources, &rule.verbs, names)
        .map(right)
        .collect()
}

async fn is_allowed(client: &Client, account: Option<&Key>, right: &Right) -> Result<bool, Error> {
    let (client, parameters) = (client.clone(), PostParams::default());
    let resource_attributes = Some(right.clone());
    let status = match account {
        Some(Key { namespace, name }) => {
            let all = "system:serviceaccounts";
            let spec = SubjectAccessReviewSpec {
                user: Some(format!("system:serviceaccount:{namespace}:{name}")),
                groups: Some(vec![
                    all.into(),
                    format!("{all}:{namespace}"),
                    "system:authenticated".into(),
                ]),
                resource_attributes,
                ..Default::default()
            };
            let review = SubjectAccessReview {
                spec,
                ..Default::default()
            };
            Api::all(client).create(&parameters, &review).await?.status
        }
        None => {
            let spec = SelfSubjectAccessReviewSpec {
                resource_attributes,
                ..Default::default()
            };
            let review = SelfSubjectAccessReview {
                spec,
                ..Default::default()
            };
            Api::all(client).create(&parameters, &review).await?.status
        }
    };
    Ok(status.is_some_and(|status| status.allowed))
}

#[cfg(test)]
mod tests {
    use cloud::Severity;

    use super::*;

    fn about(resource: &str) -> Vec<Right> {
        let mut rights = granted_by(OPERATOR, Some("pools"));
        rights.retain(|right| right.resource.as_deref() == Some(resource));
        rights
    }

    #[test]
    fn the_shipped_rights_are_asked_for_where_they_are_bound() {
        let cases = [
            ("machines", Some("pools")),
            ("nodes", None),
            ("configmaps", Some("kube-public")),
        ];
        for (resource, namespace) in cases {
            let rights = about(resource);
            let namespaces = rights.iter().map(|it| it.namespace.as_deref()).dedup();
            assert_eq!(namespaces.collect_vec(), [namespace], "{resource}");
        }
        assert_eq!(
            describe(&granted_by(JOIN_TOKENS, None)),
            "create/delete secrets"
        );
    }

    #[test]
    fn only_a_right_that_machines_need_is_an_error() {
        for (resource, severity) in [
            ("signers", Severity::Warning),
            ("nodepools", Severity::Warning),
            ("secrets", Severity::Error),
        ] {
            assert_eq!(judge("it", &about(resource), true)[0].severity, severity);
        }
    }
}
