//! Nova's rebuild.

use super::*;

const LAUNCHED_AT: &str = "/OS-SRV-USG:launched_at";

async fn rebuild(
    probe: &Probe<'_>,
    server: &str,
    version: &str,
    body: Value,
    status: u16,
    text: &str,
) {
    let probe = probe.at(&format!("compute {version}"));
    let line = format!("POST {server}/action");
    probe
        .ask(&line, json!({"rebuild": body}), status, text)
        .await;
}

/// Waits until Nova has launched the server anew, and has left it with this status.
async fn relaunched(probe: &Probe<'_>, server: &str, before: &Value, status: &str) -> Value {
    eventually("the server is rebuilt", async || {
        let now = unwrapped(&probe.session.get(server).await);
        let is_done = now["status"] == status && now["OS-EXT-STS:task_state"].is_null();
        (is_done && now.text(LAUNCHED_AT) > before.text(LAUNCHED_AT)).then_some(now)
    })
    .await
}

/// Nova keeps `launched_at` in whole seconds.
async fn let_a_second_pass(server: &Value) {
    let launched_at: jiff::Timestamp = format!("{}Z", server.text(LAUNCHED_AT)).parse().unwrap();
    let has_passed = async || jiff::Timestamp::now().as_second() > launched_at.as_second();
    testbed::until("a second has passed", has_passed).await;
}

#[test]
fn a_rebuild_replaces_image_and_metadata_and_leaves_a_stopped_server_stopped() {
    conform(async |probe| {
        let rhcos = probe.session.id_of("image/images", "rhcos").await;
        let fields = json!({"metadata": {"old": "1"}, "key_name": "demo"});
        let server = probe.launch("rebuilt", fields).await;
        let first = probe.becomes(&server, json!({"status": "ACTIVE"})).await;
        let with = |fields| merged(&json!({"imageRef": rhcos}), fields);
        for (version, fields, text) in [
            (
                "2.56",
                json!({"user_data": "YQ=="}),
                "'user_data' was unexpected",
            ),
            ("2.57", json!({"key_name": "nobody"}), "Invalid key_name"),
            (
                "2.57",
                json!({"imageRef": NOTHING}),
                "Cannot find image for rebuild",
            ),
        ] {
            rebuild(probe, &server, version, with(fields), 400, text).await;
        }
        probe.session.act(id_in(&server), "lock").await;
        rebuild(probe, &server, "2.57", with(json!({})), 409, "is locked").await;
        probe.session.act(id_in(&server), "unlock").await;

        let_a_second_pass(&first).await;
        let body = with(json!({"metadata": {"serial": "1"}, "user_data": "YQ=="}));
        rebuild(
            probe,
            &server,
            "2.57",
            body,
            202,
            r#""metadata":{"serial":"1"}"#,
        )
        .await;
        let second = relaunched(probe, &server, &first, "ACTIVE").await;
        let kept = json!({"image": {"id": rhcos}, "key_name": "demo", "hostId": first["hostId"]});
        probe.shows(&second, kept);

        probe.session.act(id_in(&server), "os-stop").await;
        probe.becomes(&server, json!({"status": "SHUTOFF"})).await;
        let_a_second_pass(&second).await;
        let body = json!({"imageRef": rhcos, "key_name": null});
        rebuild(probe, &server, "2.57", body, 202, r#""status":"REBUILD""#).await;
        let third = relaunched(probe, &server, &second, "SHUTOFF").await;
        probe.shows(
            &third,
            json!({"key_name": null, "metadata": {"serial": "1"}}),
        );
    });
}

#[test]
fn below_2_93_a_root_volume_takes_no_other_image() {
    conform(async |probe| {
        let ubuntu = probe.session.id_of("image/images", "ubuntu").await;
        let rhcos = probe.session.id_of("image/images", "rhcos").await;
        let volume = probe
            .volume("root", json!({"imageRef": ubuntu, "size": 20}))
            .await;
        let fields =
            json!({"imageRef": "", "block_device_mapping_v2": [mapping(&volume, 0, true)]});
        let server = probe.launch("rebuilt", fields).await;
        let first = probe
            .becomes(&server, json!({"status": "ACTIVE", "image": ""}))
            .await;
        let refusal = "Unable to rebuild with a different image for a volume-backed server";
        rebuild(
            probe,
            &server,
            "2.92",
            json!({"imageRef": rhcos}),
            400,
            refusal,
        )
        .await;
        let_a_second_pass(&first).await;
        rebuild(probe, &server, "2.92", json!({"imageRef": ubuntu}), 202, "").await;
        let second = relaunched(probe, &server, &first, "ACTIVE").await;
        probe.shows(&second, json!({"image": ""}));
    });
}
