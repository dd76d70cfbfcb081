//! The requests that edit a running server and its port in place.

use testbed::{Json, json};

use super::{NOTHING, conform};

#[test]
fn a_ports_groups_pairs_and_tags_are_edited() {
    conform(async |probe| {
        let groups = "network/security-groups";
        let workers = probe.session.id_of(groups, "workers").await;
        let port = probe.port("port", "storage", json!({})).await;
        let path = format!("network/ports/{}", port.text("/id"));
        let revision = format!("revision_number={}", port["revision_number"]);
        let (as_read, put) = (probe.with("if-match", &revision), format!("PUT {path}"));

        let unknown = json!({"port": {"security_groups": [NOTHING]}});
        (probe.ask(&put, unknown, 404, "SecurityGroupNotFound")).await;
        let fresh = probe.get(&path).await["port"].take();
        probe.shows(&fresh, json!({"revision_number": port["revision_number"]}));

        // Each list is replaced, and a pair gets the port's own MAC address.
        let pairs = json!([{"ip_address": "10.9.0.0/24"}]);
        let lists = json!({"port": {"security_groups": [workers], "allowed_address_pairs": pairs}});
        as_read.ask(&put, lists, 200, "").await;
        let pairs = json!([{"ip_address": "10.9.0.0/24", "mac_address": port["mac_address"]}]);
        let lists = json!({"security_groups": [workers], "allowed_address_pairs": pairs});
        probe.shows(&probe.get(&path).await["port"], lists);
        let empty = json!({"port": {"security_groups": [], "allowed_address_pairs": []}});
        let stale = "RevisionNumberConstraintFailed";
        as_read.ask(&put, empty.clone(), 412, stale).await;
        probe.ask(&put, empty.clone(), 200, "").await;
        probe.shows(&probe.get(&path).await, empty);

        for (request, status, text) in [
            ("PUT a=b:c_d-e", 201, ""),
            ("PUT kept", 201, ""),
            ("PUT kept", 201, ""),
            ("DELETE a=b:c_d-e", 204, ""),
            ("DELETE a=b:c_d-e", 404, "TagNotFound"),
        ] {
            let line = request.replace(' ', &format!(" {path}/tags/"));
            probe.send(&line, status, text).await;
        }
        let tags = probe.get(&format!("{path}/tags")).await;
        probe.shows(&tags, json!({"tags": ["kept"]}));
    });
}

#[test]
fn a_servers_tags_and_metadata_are_removed_one_by_one() {
    conform(async |probe| {
        let fields =
            json!({"tags": ["a.json", "kept"], "metadata": {"a b.json": "1", "kept": "1"}});
        let path = probe.launch("edited", fields).await;
        probe.becomes(&path, json!({"status": "ACTIVE"})).await;
        for (item, status) in [
            ("tags/a.json", 204),
            ("metadata/a%20b.json", 204),
            ("metadata/a%20b.json", 404),
        ] {
            probe
                .send(&format!("DELETE {path}/{item}"), status, "")
                .await;
        }
        let left = json!({"tags": ["kept"], "metadata": {"kept": "1", "a b.json": null}});
        probe.shows(&probe.get(&path).await["server"], left);
        probe.remove(&path, 204).await;
    });
}
