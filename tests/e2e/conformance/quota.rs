use testbed::{Json, json};

use super::{Probe, conform, id_in, mapping, merged, with_device};

/// In a project of its own, so that no other test moves the figures.
#[test]
fn limits_and_refusals() {
    conform(async |probe| {
        let cloud = probe.bed.openstack();
        let admin = probe.logged_in(cloud.auth("admin")).await;
        let project = admin
            .make(
                "identity/projects",
                201,
                json!({"project": {"name": probe.bed.id}}),
            )
            .await;
        let project = project.text("/id");
        let token = probe
            .with("x-subject-token", &cloud.token())
            .get("identity/auth/tokens")
            .await;
        let role = admin.session.id_of("identity/roles", "member").await;
        let grant = format!(
            "PUT identity/projects/{project}/users/{}/roles/{role}",
            token.text("/token/user/id")
        );
        admin.send(&grant, 204, "").await;
        let member = probe
            .logged_in(merged(
                &cloud.auth("openstack"),
                json!({"project_name": probe.bed.id}),
            ))
            .await;

        for (path, limits) in [
            (
                "compute/os-quota-sets",
                json!({"quota_set": {"instances": 1, "server_group_members": 0}}),
            ),
            (
                "volumev3/os-quota-sets",
                json!({"quota_set": {"volumes": 1, "gigabytes": 5}}),
            ),
            ("network/quotas", json!({"quota": {"floatingip": 0}})),
        ] {
            member
                .ask(&format!("PUT {path}/{project}"), limits.clone(), 403, "")
                .await;
            admin
                .ask(&format!("PUT {path}/{project}"), limits, 200, "")
                .await;
        }
        neutron(&member, project).await;
        cinder(&member).await;
        nova(&member).await;
        admin
            .send(&format!("DELETE identity/projects/{project}"), 204, "")
            .await;
    });
}

async fn neutron(probe: &Probe<'_>, project: &str) {
    let details = probe
        .get(&format!("network/quotas/{project}/details"))
        .await;
    let unused = |limit| json!({"limit": limit, "used": 0, "reserved": 0});
    probe.shows(
        &details["quota"],
        json!({"floatingip": unused(0), "port": unused(500), "trunk": unused(-1)}),
    );
    let public = probe.session.id_of("network/networks", "public").await;
    let floating = json!({"floatingip": {"floating_network_id": public}});
    let refusal = "Quota exceeded for resources: ['floatingip']";
    let answer = probe
        .ask("POST network/floatingips", floating, 409, refusal)
        .await;
    probe.shows(&answer.body, json!({"NeutronError": {"type": "OverQuota"}}));
}

async fn cinder(probe: &Probe<'_>) {
    let (post, sized) = (
        "POST volumev3/volumes",
        |size| json!({"volume": {"size": size}}),
    );
    probe
        .ask(post, sized(6), 413, "VolumeSizeExceedsAvailableQuota")
        .await;
    let volume = probe.volume("volume", json!({})).await;
    let answer = probe.ask(post, sized(1), 413, "VolumeLimitExceeded").await;
    probe.shows(&answer.body, json!({"overLimit": {"retryAfter": "0"}}));
    let figures = json!({"maxTotalVolumes": 1, "totalVolumesUsed": 1, "maxTotalVolumeGigabytes": 5, "totalGigabytesUsed": 1});
    probe.shows(
        &probe.get("volumev3/limits").await["limits"]["absolute"],
        figures,
    );

    // A refusal for a full group leaves the volume reserved for a server that never was.
    let groups = "compute/os-server-groups";
    let group = probe
        .make(
            groups,
            200,
            json!({"server_group": {"name": probe.bed.id, "policies": ["affinity"]}}),
        )
        .await;
    let server = probe.server_request("refused").await;
    let server = merged(&server, with_device(&server, mapping(&volume, -1, true)));
    let grouped = json!({"server": server, "os:scheduler_hints": {"group": group["id"]}});
    probe
        .ask(
            "POST compute/servers",
            grouped,
            403,
            "too many servers in group",
        )
        .await;
    probe.shows(
        &probe.get(&volume).await["volume"],
        json!({"status": "reserved", "attachments": []}),
    );
    let reserved = "status must be available or downloading to reserve";
    probe
        .ask(
            "POST compute/servers",
            json!({"server": server}),
            400,
            reserved,
        )
        .await;
    probe
        .send(
            &format!("DELETE {volume}"),
            400,
            "status must be available or error",
        )
        .await;
    let (newer, attachments) = (probe.at("volume 3.27"), "volumev3/attachments");
    probe.send(&format!("GET {attachments}"), 404, "").await;
    let found = newer
        .get(&format!("{attachments}?volume_id={}", id_in(&volume)))
        .await;
    probe
        .send(
            &format!(
                "GET compute/servers/{}",
                found.text("/attachments/0/instance")
            ),
            404,
            "itemNotFound",
        )
        .await;
    newer
        .send(
            &format!("DELETE {attachments}/{}", found.text("/attachments/0/id")),
            200,
            "",
        )
        .await;
    probe.remove(&volume, 202).await;
    probe
        .remove(&format!("{groups}/{}", group.text("/id")), 204)
        .await;
}

async fn nova(probe: &Probe<'_>) {
    let request = probe.server_request("refused").await;
    let huge = probe.session.id_of("compute/flavors", "m1.huge").await;
    let oversize = json!({"server": merged(&request, json!({"flavorRef": huge}))});
    let refusal = "Quota exceeded for cores: Requested 2000, but already used 0 of 20 cores";
    probe
        .ask("POST compute/servers", oversize, 403, refusal)
        .await;

    let server = probe.launch("server", json!({})).await;
    probe.becomes(&server, json!({"status": "ACTIVE"})).await;
    probe.shows(
        &probe.get("compute/limits").await["limits"]["absolute"],
        json!({
            "maxTotalInstances": 1, "totalInstancesUsed": 1,
            "maxTotalCores": 20, "totalCoresUsed": 1,
            "maxTotalRAMSize": 51_200, "totalRAMUsed": 2048,
            "maxServerGroups": 10, "maxServerGroupMembers": 0,
        }),
    );
    let refusal = "Quota exceeded for instances: Requested 1, but already used 1 of 1 instances";
    probe
        .ask(
            "POST compute/servers",
            json!({"server": request}),
            403,
            refusal,
        )
        .await;
    probe.remove(&server, 204).await;
}
