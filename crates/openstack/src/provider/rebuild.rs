//! Rebuilds. A serial number in the server's metadata shows which request Nova has accepted, since
//! Nova stores the metadata in the write that starts the task.

use async_trait::async_trait;
use cloud::lifecycle::Record as _;
use cloud::{
    Class, Credentials, Error, Problem, RebuildRequest, RebuildStatus, Rebuilds, Result, ServerRef,
    Vips,
};
use serde_json::Value;

use super::record::Record;
use super::servers::{IMAGE_KEY, instance, mark_metadata};
use super::{OpenStack, decode, server_id};
use crate::client::code;
use crate::client::compute::{Installation, Rebuild, RootDisk};
use crate::resolve;
use crate::spec::{self, Boot, Spec};

const SERIAL_KEY: &str = "machinewright-rebuild";

#[async_trait]
impl Rebuilds for OpenStack {
    fn suffices(&self, spec: &Value, wanted: &Value) -> bool {
        let specs = decode(spec).ok().zip(decode(wanted).ok());
        specs.is_some_and(|(spec, wanted)| spec::same_server(&rebuilt(spec, &wanted), &wanted))
    }

    fn without_pools(&self, spec: &Value) -> Value {
        let mut spec = spec.clone();
        if let Some(fields) = spec.as_object_mut() {
            fields.retain(|key, _| !key.eq_ignore_ascii_case("loadBalancerPools"));
        }
        spec
    }

    async fn status(
        &self,
        credentials: &Credentials,
        server: &ServerRef,
        spec: &Value,
    ) -> Result<RebuildStatus> {
        let (id, spec) = (server_id(server)?, decode(spec).unwrap_or_default());
        let (session, _) = self.session_of(credentials, server).await?;
        let (server, installation) = session.compute().server_to_rebuild(&id).await?;
        let refusal = match installation.has_vtpm() {
            true => Some("Nova rebuilds no server that has a vTPM".to_owned()),
            false => {
                (session
                    .compute()
                    .rebuild_obstacle(root_disk(&spec, &installation)))
                .await?
            }
        };
        let serial = server.metadata.get(SERIAL_KEY);
        Ok(RebuildStatus {
            serial: serial.and_then(|it| it.parse().ok()).unwrap_or(0),
            launched_at: installation.launched_at,
            is_wiped: matches!(
                server.task_state.as_deref(),
                Some("rebuild_block_device_mapping" | "rebuild_spawning")
            ),
            refusal,
            server: instance(server),
        })
    }

    async fn rebuild(&self, request: RebuildRequest<'_>) -> Result<()> {
        let (id, identity) = (server_id(request.server)?, request.identity);
        let spec = decode(request.spec).map_err(Problem::summarize)?;
        let (session, _) = self.session_of(request.credentials, request.server).await?;
        let placement = Record::open(request.server.record.as_ref())?.placement;
        let placement = placement.min(spec.fallbacks.len());
        let plan = resolve::resolve(&session, &spec, identity, &Vips::default(), placement).await;
        // What does not resolve speaks against the spec, and not against rebuilding this server.
        let plan = plan.map_err(|problems| Error {
            class: Class::Waiting,
            ..Problem::summarize(problems)
        })?;

        let (server, installation) = session.compute().server_to_rebuild(&id).await?;
        // The spec's new metadata follows as an edit, which records whose each key is.
        let mut metadata = server.metadata;
        metadata.extend(mark_metadata(identity));
        metadata.insert(SERIAL_KEY.into(), request.serial.to_string());
        let root_disk = root_disk(&spec, &installation);
        if matches!(root_disk, RootDisk::Volume) {
            metadata.insert(IMAGE_KEY.into(), plan.image.id.clone());
        }
        // A key pair is its user's, so one that stays may be unknown to these credentials.
        let is_new_key = installation.key_name != plan.server.key_name;
        let rebuild = Rebuild {
            root_disk,
            image_id: plan.image.id,
            key_name: is_new_key.then(|| spec.key_name.clone()),
            metadata,
            user_data: request.user_data.map(|it| it.encoded().into()),
        };
        let reply = session.compute().rebuild_server(&id, &rebuild).await;
        self.project(&session).inventory.changed(&id);
        reply.map_err(classified)
    }
}

/// `spec` with all that a rebuild takes from `wanted`.
fn rebuilt(mut spec: Spec, wanted: &Spec) -> Spec {
    let wanted = wanted.clone();
    if let Some((root, new)) = spec.root_volume.as_mut().zip(wanted.root_volume) {
        root.source_uuid = new.source_uuid;
    }
    Spec {
        image: wanted.image,
        image_selector: wanted.image_selector,
        image_owner: wanted.image_owner,
        user_data_secret: wanted.user_data_secret,
        key_name: wanted.key_name,
        ..spec
    }
}

/// An adopted server may boot from a volume whatever its spec says, and show an image all the same.
fn root_disk(spec: &Spec, installation: &Installation) -> RootDisk {
    match spec.boot() == Boot::Local && installation.has_image() {
        true => RootDisk::Local,
        false => RootDisk::Volume,
    }
}

/// Waiting ends no refusal by policy, of the microversion, or for a vTPM, which is a 409 on some
/// releases.
fn classified(mut error: Error) -> Error {
    let is_final = ["vTPM-enabled", "is not supported by the API"];
    if error.has_code(code::FORBIDDEN) || is_final.iter().any(|it| error.message.contains(it)) {
        error.class = Class::Invalid;
    }
    error
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rebuild_brings_image_user_data_and_key_and_nothing_else() {
        let root = |size, image| json!({"rootVolume": {"diskSize": size, "sourceUUID": image}});
        for (old, new, expected) in [
            (json!({"image": "a"}), json!({"image": "b"}), true),
            (json!({"imageOwner": "a"}), json!({"imageOwner": "b"}), true),
            (
                json!({"image": "a"}),
                json!({"imageSelector": {"id": "b"}}),
                true,
            ),
            (json!({"keyName": "a"}), json!({}), true),
            (json!({}), json!({"userDataSecret": {"name": "b"}}), true),
            (
                json!({}),
                json!({"image": "b", "floatingIPNetwork": "public"}),
                true,
            ),
            (root(20, "a"), root(20, "b"), true),
            (root(20, "a"), root(30, "b"), false),
            (json!({"image": "a"}), root(20, "a"), false),
            (json!({}), json!({"image": "b", "flavor": "large"}), false),
            (json!({}), json!({"configDrive": true}), false),
        ] {
            let [spec, wanted] = [&old, &new].map(|it| decode(it).unwrap());
            let suffices = spec::same_server(&rebuilt(spec, &wanted), &wanted);
            assert_eq!(suffices, expected, "{old} {new}");
        }
    }
}
