//! External remediation: an object named after the Machine asks another controller to repair it.

use api::Machine;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ListParams, ObjectMeta, PostParams, Preconditions,
    TypeMeta,
};
use kube::core::GroupVersionKind;
use kube::{Api, Client, Resource, ResourceExt, discovery};
use serde_json::Value;

use crate::runtime::{Error, Result};

/// A template, and the requests of its kind in one namespace.
pub(super) struct Requests {
    template: Template,
    api: Api<DynamicObject>,
    existing: Vec<DynamicObject>,
}

impl Requests {
    pub(super) async fn load(
        client: &Client,
        namespace: &str,
        reference: &ObjectReference,
    ) -> Result<Self> {
        let api_of = async |types: &TypeMeta| {
            let kind = GroupVersionKind::try_from(types)
                .map_err(|error| Error::other(error.to_string()))?;
            let (resource, _): (ApiResource, _) = discovery::pinned_kind(client, &kind).await?;
            Ok::<_, Error>(Api::<DynamicObject>::namespaced_with(
                client.clone(),
                namespace,
                &resource,
            ))
        };
        let (Some(api_version), Some(kind), Some(name)) =
            (&reference.api_version, &reference.kind, &reference.name)
        else {
            return Err(Error::other("give its apiVersion, kind and name"));
        };
        let types = TypeMeta {
            api_version: api_version.clone(),
            kind: kind.clone(),
        };
        let template = Template::of(&api_of(&types).await?.get(name).await?, &types)?;
        let api = api_of(&template.types).await?;
        let existing = api.list(&ListParams::default()).await?.items;
        Ok(Self {
            template,
            api,
            existing,
        })
    }

    pub(super) fn exists_for(&self, machine: &Machine) -> bool {
        self.existing
            .iter()
            .any(|it| it.metadata.name == machine.metadata.name)
    }

    pub(super) async fn create(&self, machine: &Machine) -> Result<()> {
        self.api
            .create(&PostParams::default(), &self.template.request_for(machine))
            .await?;
        Ok(())
    }

    /// Deletes the request that was made for this very Machine, if there is one.
    pub(super) async fn withdraw(&self, machine: &Machine) -> Result<()> {
        let ours = self.existing.iter().find(|it| {
            it.metadata.name == machine.metadata.name
                && it.metadata.deletion_timestamp.is_none()
                && it
                    .owner_references()
                    .iter()
                    .any(|owner| Some(&owner.uid) == machine.metadata.uid.as_ref())
        });
        if let Some(request) = ours {
            let params = DeleteParams::default().preconditions(Preconditions {
                uid: request.uid(),
                resource_version: None,
            });
            self.api.delete(&request.name_any(), &params).await?;
        }
        Ok(())
    }
}

struct Template {
    /// Those of a request.
    types: TypeMeta,
    metadata: ObjectMeta,
    body: Value,
}

impl Template {
    fn of(object: &DynamicObject, types: &TypeMeta) -> Result<Self> {
        let mut body = (object
            .data
            .pointer("/spec/template")
            .and_then(Value::as_object)
            .cloned())
        .ok_or_else(|| Error::other("it has no spec.template"))?;
        let mut take = |key, default: &str| {
            let written = body.remove(key);
            written
                .as_ref()
                .and_then(Value::as_str)
                .unwrap_or(default)
                .to_owned()
        };
        let request_types = TypeMeta {
            api_version: take("apiVersion", &types.api_version),
            kind: take(
                "kind",
                types.kind.strip_suffix("Template").unwrap_or(&types.kind),
            ),
        };
        let written: ObjectMeta = body
            .remove("metadata")
            .map(serde_json::from_value)
            .transpose()?
            .unwrap_or_default();
        let group_kind = match types.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", types.kind),
            None => types.kind.clone(),
        };
        let mut annotations = written.annotations.unwrap_or_default();
        annotations.extend([
            (
                "machine.openshift.io/cloned-from-name".to_owned(),
                object.name_any(),
            ),
            (
                "machine.openshift.io/cloned-from-groupkind".to_owned(),
                group_kind,
            ),
        ]);
        let metadata = ObjectMeta {
            labels: written.labels,
            annotations: Some(annotations),
            ..ObjectMeta::default()
        };
        Ok(Self {
            types: request_types,
            metadata,
            body: body.into(),
        })
    }

    fn request_for(&self, machine: &Machine) -> DynamicObject {
        DynamicObject {
            types: Some(self.types.clone()),
            metadata: ObjectMeta {
                name: machine.metadata.name.clone(),
                namespace: machine.namespace(),
                owner_references: Some(Vec::from_iter(machine.owner_ref(&()))),
                ..self.metadata.clone()
            },
            data: self.body.clone(),
        }
    }
}
