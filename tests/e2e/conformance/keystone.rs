use testbed::{Json, Value, json};

use super::{Answer, NOTHING, Probe, conform};

async fn login(
    probe: &Probe<'_>,
    method: &str,
    proof: &Value,
    scope: &Value,
    outcome: (u16, &str),
) -> Answer {
    let mut auth = json!({"identity": {"methods": [method], method: proof}});
    if !scope.is_null() {
        auth["scope"] = scope.clone();
    }
    let anonymous = probe.with("x-auth-token", "");
    anonymous
        .ask(
            "POST identity/auth/tokens",
            json!({"auth": auth}),
            outcome.0,
            outcome.1,
        )
        .await
}

#[test]
fn logins() {
    conform(async |probe| {
        let (none, domain) = (&Value::Null, json!({"name": "Default"}));
        let auth = probe.bed.openstack().auth("openstack");
        let password = auth.text("/password");
        let user =
            |password| json!({"user": {"name": "demo", "domain": domain, "password": password}});
        let project = |name| json!({"project": {"name": name, "domain": domain}});
        let (demo, refused) = (project("demo"), (401, "requires authentication"));

        let scoped = login(probe, "password", &user(password), &demo, (201, "")).await;
        let token = &scoped.body["token"];
        let catalog = token.items("/catalog").iter();
        let compute = catalog
            .filter(|service| service["type"] == "compute")
            .collect::<Vec<_>>();
        let endpoints = ["public", "internal", "admin"]
            .map(|it| json!({"interface": it, "region": "RegionOne", "region_id": "RegionOne"}));
        probe.shows(&json!(compute), json!([{"endpoints": endpoints}]));
        login(probe, "password", &user("wrong"), &demo, refused).await;
        login(
            probe,
            "password",
            &user(password),
            &project("nowhere"),
            refused,
        )
        .await;
        login(
            probe,
            "password",
            &user(password),
            &project("tight"),
            refused,
        )
        .await;
        let homeless = json!({"user": {"name": "demo", "password": password}});
        login(
            probe,
            "password",
            &homeless,
            &demo,
            (400, "Expecting to find domain in"),
        )
        .await;

        let unscoped = login(probe, "password", &user(password), none, (201, "")).await;
        probe.shows(
            &unscoped.body,
            json!({"token": {"project": null, "catalog": null}}),
        );
        probe
            .with("x-auth-token", &unscoped.token)
            .lists("network/ports", &[])
            .await;

        let again = login(
            probe,
            "token",
            &json!({"id": scoped.token}),
            &demo,
            (201, ""),
        )
        .await;
        probe.shows(
            &again.body,
            json!({"token": {"expires_at": token["expires_at"]}}),
        );
        let garbled = (404, "Could not recognize Fernet token");
        login(probe, "token", &json!({"id": "garbled"}), &demo, garbled).await;

        let method = "application_credential";
        let credentials = format!("identity/users/{}/{method}s", token.text("/user/id"));
        let name = probe.bed.name("credential");
        let made = probe
            .make(&credentials, 201, json!({method: {"name": name}}))
            .await;
        let by_id = json!({"id": made["id"], "secret": made["secret"]});
        let answer = login(probe, method, &by_id, none, (201, "catalog")).await;
        probe.shows(
            &answer.body,
            json!({"token": {"project": token["project"]}}),
        );
        login(
            probe,
            method,
            &by_id,
            &demo,
            (401, "cannot request a scope"),
        )
        .await;
        login(
            probe,
            method,
            &json!({"id": made["id"], "secret": "wrong"}),
            none,
            refused,
        )
        .await;
        let mut by_name = json!({"name": name, "secret": made["secret"]});
        login(probe, method, &by_name, none, (400, "")).await;
        by_name["user"] = json!({"name": "demo", "domain": domain});
        login(probe, method, &by_name, none, (201, "catalog")).await;
        probe
            .send(
                &format!("DELETE {credentials}/{}", made.text("/id")),
                204,
                "",
            )
            .await;
        login(
            probe,
            method,
            &by_id,
            none,
            (404, "Could not find Application Credential"),
        )
        .await;
    });
}

#[test]
fn each_service_shapes_its_errors() {
    conform(async |probe| {
        for (collection, shape) in [
            ("compute/servers", r#"{"itemNotFound":{"#),
            ("volumev3/volumes", r#"{"itemNotFound":{"#),
            ("network/ports", r#""type":"PortNotFound""#),
            ("network/trunks", r#""type":"TrunkNotFound""#),
            ("network/floatingips", r#""type":"FloatingIPNotFound""#),
            ("image/images", r#""code":"404 Not Found""#),
            ("load-balancer/pools", r#""faultcode":"Client""#),
            // A wrong path is a 404 too, and must not read as "gone".
            ("compute/nowhere", r#""code":"404 Not Found""#),
            ("network/nowhere", r#""type":"HTTPNotFound""#),
        ] {
            probe
                .send(&format!("GET {collection}/{NOTHING}"), 404, shape)
                .await;
        }
        let members = format!("GET load-balancer/pools/{NOTHING}/members");
        probe.send(&members, 404, r#""description":"Pool"#).await;
        let image = format!("GET image/images/{NOTHING}");
        probe
            .with("accept", "*/*")
            .send(&image, 404, "<html>")
            .await;

        let stranger = probe.with("x-auth-token", "garbled");
        for path in [
            "compute/servers",
            "network/ports",
            "volumev3/volumes",
            "load-balancer/pools",
        ] {
            stranger
                .send(&format!("GET {path}"), 401, r#"{"error":{"#)
                .await;
        }
        stranger
            .send("GET image/images", 401, r#""code":"401 Unauthorized""#)
            .await;
    });
}
