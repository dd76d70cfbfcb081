//! What a Machine, a Secret or a cloud's reply can make the operator do. See `docs/security.md`.

use testbed::{Bed, CREDENTIALS, Call, Json, Kind, Pattern, Platform, Refusal, USER_DATA, json};

use crate::scenario;

#[test]
fn only_its_own_namespace_is_watched_unless_told_otherwise() {
    scenario().api_proxy().without_operator().run(async |bed| {
        let other = bed.draft(Kind::NAMESPACE, "other").await.name;
        let outsider = bed
            .machine("outsider")
            .with(json!({"metadata": {"namespace": other}}))
            .await;
        bed.operator.unflag("--namespace");
        bed.operator.start().await;
        bed.machine("insider").await.running().await;

        assert_eq!(outsider.get().await["metadata"]["finalizers"], json!(null));
        let own = format!("/namespaces/{}/", bed.namespace());
        for request in bed.api().requests("/(machines|machinesets|secrets)") {
            assert!(request.line.contains(&own), "{}", request.line);
        }
    });
}

#[test]
fn the_shipped_roles_allow_no_more_than_the_operator_needs() {
    scenario().rbac("config/rbac/join-tokens.yaml").without_operator().run(async |bed| {
        let own = bed.namespace();
        let user = format!("system:serviceaccount:{own}:machinewright");
        let may = async |verb: &str, group: &str, resource: &str, namespace: &str| {
            let attributes = json!({"verb": verb, "group": group, "resource": resource, "namespace": namespace});
            let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
            let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let reply = bed.cluster.send(testbed::Method::POST, path, &review).await;
            reply.unwrap()["status"]["allowed"] == true
        };
        testbed::until("the roles are in force", async || may("create", "", "secrets", "kube-system").await).await;
        for (verb, group, resource, namespace) in [
            ("get", "", "secrets", "kube-system"),
            ("list", "", "secrets", ""),
            ("create", "", "secrets", own),
            ("create", "", "pods", own),
            ("create", "", "nodes", ""),
            ("create", "machine.openshift.io", "machines", "default"),
            ("create", "rbac.authorization.k8s.io", "rolebindings", own),
        ] {
            assert!(!may(verb, group, resource, namespace).await, "{verb} {resource} in {namespace:?}");
        }
    });
}

#[test]
fn a_secret_cannot_borrow_the_operators_environment_or_files() {
    scenario().tls().without_operator().run(async |bed| {
        let whole = bed.openstack().clouds_yaml();
        let password = whole.text("/clouds/openstack/auth/password");
        bed.operator.env("OS_PASSWORD", password);
        bed.operator.env(
            "OS_CLIENT_SECURE_FILE",
            &bed.file("secure.yaml", whole.to_string()),
        );
        bed.operator.start().await;

        let ca = bed.file("ca.pem", bed.proxy.ca().unwrap());
        let with = async |entry| {
            let mut clouds = whole.clone();
            testbed::merge(&mut clouds["clouds"]["openstack"], entry);
            bed.secret(CREDENTIALS, json!({"clouds.yaml": clouds.to_string()}))
                .await
        };
        with(json!({"auth": {"password": null}})).await;
        let machine = bed.machine("worker").await;
        machine.says("password").await;
        with(json!({"cacert": ca})).await;
        machine.says("CA certificate").await;
        assert_eq!(bed.proxy.count(Pattern::any()), 0);
    });
}

#[test]
fn sim_a_paging_link_leads_no_token_elsewhere() {
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    elsewhere.set_nonblocking(true).unwrap();
    let address = elsewhere.local_addr().unwrap();
    scenario().run(async |bed| {
        bed.openstack()
            .simulator()
            .configure(|options| options.page_size = Some(1));
        bed.proxy.on(Call::ListServers).edit(move |reply| {
            if let Some(link) = reply.pointer_mut("/servers_links/0/href") {
                let query = link.text("").split_once('?').unwrap().1;
                *link = format!("http://{address}/servers/detail?{query}").into();
            }
        });
        bed.machine_set("workers", 2).await.runs(2).await;
        bed.proxy.sees(1, "/servers/detail.*marker=").await;
    });
    assert!(elsewhere.accept().is_err());
}

/// The audit searches the log, the Events and the statuses.
async fn no_canary_shows(bed: &Bed) {
    let canary = format!("canary-{}", bed.id.repeat(2));
    bed.keep_secret(&canary);
    let broken = format!("{{{{ [ \"{canary}\n\t{canary}: {canary}");
    let machine = bed.machine("worker").await;
    machine.running().await;

    bed.secret(USER_DATA, json!({"userData": broken})).await;
    bed.machine("late").await.says("user-data Secret").await;
    bed.audit().await;
    bed.secret(
        CREDENTIALS,
        json!({"clouds.yaml": broken, "cloud-config": broken}),
    )
    .await;
    machine.waits_for("WaitingForInput").await;

    let status = bed.machinewright(&["status"]).await;
    let shown = [bed.operator.metrics().await, status.stdout, status.stderr].concat();
    assert!(shown.contains(&machine.name));
    assert!(
        bed.secrets().iter().all(|secret| !shown.contains(secret)),
        "{shown}"
    );
}

#[test]
fn broken_secrets_show_nowhere_on_openstack() {
    scenario().env("RUST_LOG", "trace").run(no_canary_shows);
}

#[test]
fn broken_secrets_show_nowhere_on_cloudstack() {
    scenario()
        .on(Platform::CloudStack)
        .env("RUST_LOG", "trace")
        .run(no_canary_shows);
}

/// Nova's refusals can quote the request, and a gateway's its headers.
async fn a_refusal_that_quotes_secrets_is_redacted(bed: &Bed) {
    let first = bed.proxy.on(Call::CreateServer).once().lose_request();
    let machine = bed.machine("worker").await;
    first.hit(1).await;
    let sent = &bed.proxy.requests(Call::CreateServer)[0];
    let user_data = sent
        .parameter("userdata")
        .unwrap_or_else(|| sent.json().text("/server/user_data").into());
    let key = sent.parameter("apiKey").or(sent.parameter("apikey"));
    let key = key.unwrap_or_else(|| sent.headers["x-auth-token"].to_str().unwrap().into());
    let text = format!("Quoting {key} and {user_data}");
    let body = match sent.parameter("command") {
        Some(_) => json!({"deployvirtualmachineresponse": {"errorcode": 431, "errortext": text}}),
        None => json!({"badRequest": {"code": 400, "message": text}}),
    };
    let status = if sent.parameter("command").is_some() {
        431
    } else {
        400
    };
    bed.proxy
        .on(Call::CreateServer)
        .refuse(Refusal::new(status).body(body));
    machine.says("Quoting").await;
}

on_every_cloud!(a_refusal_that_quotes_secrets_is_redacted);
