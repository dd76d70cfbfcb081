//! `machinewright diff` says what applying does, and does nothing.

use testbed::{Output, command, merge};

use super::*;

async fn diff(bed: &Bed, manifest: &Value, flags: &[&str]) -> Output {
    let mut diff = command(crate::binary());
    diff.args(["diff", "-f", "-"]).args(flags);
    diff.env("KUBECONFIG", bed.kubeconfig());
    Output::of(diff, &manifest.to_string()).await
}

/// The forecast for the one object that differs.
async fn forecast(bed: &Bed, manifest: &Value) -> Value {
    let output = diff(bed, manifest, &["-o", "json"]).await;
    assert_eq!(output.code, Some(1), "{}{}", output.stdout, output.stderr);
    output.stdout.parse::<Value>().unwrap()["objects"][0].take()
}

fn to<'a>(action: &str, forecast: &'a Value) -> Vec<&'a str> {
    let machines = forecast.items("/machines").iter();
    let chosen = machines.filter(|it| it["action"] == action);
    chosen.map(|it| it.text("/name")).collect()
}

fn edited(manifest: &Value, replicas: usize, spec: Value) -> Value {
    let mut manifest = manifest.clone();
    let template = json!({"spec": {"providerSpec": {"value": spec}}});
    let patch = json!({"spec": {"replicas": replicas, "template": template}});
    merge(&mut manifest, patch);
    manifest
}

async fn roll_out(bed: &Bed, manifest: &Value) -> Vec<Value> {
    let set = bed.apply(manifest).await;
    let replicas = manifest["spec"]["replicas"].as_u64().unwrap();
    let status = ["rollout", "status", &set.name];
    bed.machinewright(&status).await.success();
    set.runs(replicas as usize).await
}

#[test]
fn what_is_forecast_is_what_then_happens() {
    scenario().run(async |bed| {
        let draft = bed
            .machine_set("pool", 4)
            .annotate(ROLLOUT, "RollingUpdate");
        let mut manifest = draft.annotate(MAX_SURGE, "2").manifest;
        manifest["spec"]["template"]["spec"]["metadata"] = json!({"labels": {"team": "a"}});
        let new = forecast(bed, &manifest).await;
        assert_eq!(
            (new.text("/change"), &new["creates"]),
            ("created", &json!(4))
        );
        assert_eq!(bed.proxy.count("^POST .*/(ports|servers)"), 0);
        let first = roll_out(bed, &manifest).await;
        assert!(
            diff(bed, &manifest, &[])
                .await
                .success()
                .contains("is unchanged\n")
        );

        // A key that has left the file leaves the set, as with kubectl.
        let node = json!({"spec": {"template": {"spec": {"metadata": null}}}});
        merge(&mut manifest, node);
        manifest = edited(&manifest, 3, json!({}));
        let smaller = forecast(bed, &manifest).await;
        let label = "spec.metadata.labels.team";
        assert_eq!(smaller["machines"][0]["keys"], json!([label]));
        assert_eq!(smaller["steps"], 2);
        let kept = roll_out(bed, &manifest).await;
        assert_eq!(to("edit", &smaller), names(&kept));
        let mut gone = names(&first);
        gone.retain(|it| !names(&kept).contains(it));
        assert_eq!(to("delete", &smaller), gone);
        assert!(
            kept.iter()
                .all(|it| it["spec"]["metadata"]["labels"].is_null())
        );

        let spec = json!({"image": "rhcos", "serverMetadata": {"password": "hunter2"}});
        manifest = edited(&manifest, 3, spec);
        let set = bed.cluster.object_for(&manifest);
        let generation = set.get().await["metadata"]["generation"].take();
        let text = diff(bed, &manifest, &["--server-side", "--force-conflicts"]).await;
        let text = text.stdout + &text.stderr;
        assert!(
            text.contains("replace 3 Machines, because of spec.providerSpec.value.image"),
            "{text}"
        );
        assert!(
            text.contains("2 steps\n  preflight: passes\n  quota: suffices"),
            "{text}"
        );
        let replaced = forecast(bed, &manifest).await;
        assert!(!format!("{text}{replaced}").contains("hunter2"));
        assert_eq!(to("replace", &replaced), names(&kept));
        assert_eq!(set.get().await["metadata"]["generation"], generation);

        let history = History::record(bed).await;
        let last = roll_out(bed, &manifest).await;
        assert!(last.iter().all(|it| image(it) == "rhcos"));
        assert_eq!(history.take(bed).await.distinct(), 6);
    });
}

#[test]
fn a_failing_preflight_and_a_short_quota_are_told_beforehand() {
    scenario().run(async |bed| {
        bed.openstack().project("tight").await;
        let draft = bed.machine_set("pool", 2).annotate(ROLLOUT, "RollingUpdate");
        let manifest = draft.provider(json!({"cloudName": "tight"})).manifest;
        roll_out(bed, &manifest).await;

        let mut new_image = edited(&manifest, 2, json!({"image": "rhcos"}));
        let quota = forecast(bed, &new_image).await["quota"].take();
        assert_eq!(quota["passes"], false);
        assert!(quota.text("/message").contains("instances"), "{quota}");
        let settings = json!({
            MAX_SURGE: "0", "machinewright/rollout-max-unavailable": "1", "machinewright/rollout-paused": "true",
        });
        merge(&mut new_image, json!({"metadata": {"annotations": settings}}));
        let without_surge = forecast(bed, &new_image).await;
        assert_eq!(without_surge["quota"]["passes"], true);
        assert!(without_surge.text("/held").starts_with("Paused"));

        // A Secret among the files counts as applied.
        let renamed = edited(&manifest, 2, json!({"userDataSecret": {"name": "next"}}));
        let secret = json!({"kind": "Secret", "metadata": {"name": "next"}, "stringData": {"userData": "#"}});
        let with_secret = forecast(bed, &json!([renamed, secret])).await;
        assert_eq!(with_secret["preflight"]["passes"], true);
        let preflight = forecast(bed, &renamed).await["preflight"].take();
        let set = bed.apply(&renamed).await;
        let message = set.condition("UpToDate", "InvalidConfiguration").await;
        assert_eq!(preflight, json!({"passes": false, "message": message}));
    });
}

#[test]
fn a_lone_machine_and_a_set_without_a_rollout_keep_their_servers() {
    scenario().run(async |bed| {
        let (set, machine) = (bed.machine_set("pool", 1).manifest, bed.machine("lone"));
        bed.apply(&set).await.runs(1).await;
        bed.apply(&machine.manifest).await.running().await;
        let spec = json!({"flavor": "m1.large", "floatingIPNetwork": "public"});
        let files = [
            bed.file("set.json", edited(&set, 2, spec.clone()).to_string()),
            bed.file("lone.json", machine.provider(spec).manifest.to_string()),
        ];
        let arguments = ["diff", "-f", &files[0], "-f", &files[1]];
        let (output, lone) = (bed.machinewright(&arguments).await, bed.name("lone"));
        assert_eq!(output.code, Some(1));
        for line in [
            "create 1 Machine\n  only new Machines get the new template".to_owned(),
            format!("in place, because of spec.providerSpec.value.floatingIPNetwork: {lone}"),
            format!("cannot apply spec.providerSpec.value.flavor to 1 Machine: {lone}"),
        ] {
            assert!(output.stdout.contains(&line), "{}", output.stdout);
        }

        let mut misspelt = set.clone();
        misspelt["spec"]["replica"] = 2.into();
        for (manifest, cause) in [
            (misspelt, "spec.replica"),
            (json!({"kind": "Pod"}), "found no Machine"),
            (json!({"kind": "Machine"}), "metadata.name"),
            (json!("text"), "<stdin>"),
        ] {
            let output = diff(bed, &manifest, &[]).await;
            assert_eq!(output.code, Some(2));
            assert!(output.stderr.contains(cause), "{}", output.stderr);
        }
    });
}

#[test]
fn each_strategy_has_its_own_forecast() {
    scenario().run(async |bed| {
        let draft = |strategy| bed.machine_set("pool", 2).annotate(ROLLOUT, strategy);
        let members = roll_out(bed, &draft("Rebuild").manifest).await;
        let image = json!({"image": "rhcos", "tags": ["a"]});
        for (strategy, spec, actions) in [
            ("Rebuild", &image, &["rebuild"][..]),
            ("Rebuild", &json!({"flavor": "m1.large"}), &["replace"]),
            ("InPlaceOnly", &image, &["edit", "skip"]),
        ] {
            let manifest = edited(&draft(strategy).manifest, 2, spec.clone());
            let forecast = forecast(bed, &manifest).await;
            assert_eq!(forecast.items("/machines").len(), 2 * actions.len());
            for action in actions {
                assert_eq!(to(action, &forecast), names(&members), "{forecast}");
            }
            assert_eq!(forecast["quota"].is_null(), actions != ["replace"]);
        }
    });
}

#[test]
fn sim_the_quota_must_hold_every_larger_server() {
    scenario().run(async |bed| {
        let draft = bed
            .machine_set("pool", 3)
            .annotate(ROLLOUT, "RollingUpdate");
        roll_out(bed, &draft.manifest).await;
        let larger = edited(&draft.manifest, 3, json!({"flavor": "m1.large"}));
        assert_eq!(forecast(bed, &larger).await["quota"]["passes"], true);

        // There is room for the first larger server, and no more.
        let cloud = bed.openstack();
        let flavors = cloud.list("compute/flavors/detail").await;
        let cores = |name| {
            flavors.iter().find(|it| it["name"] == name).unwrap()["vcpus"]
                .as_u64()
                .unwrap()
        };
        let cores = json!({"cores": 3 * cores("m1.small") + cores("m1.large")});
        crate::quota::set_quota(bed, "openstack", "compute/os-quota-sets", cores).await;
        let quota = forecast(bed, &larger).await["quota"].take();
        assert_eq!(quota["passes"], false);
        assert!(quota.text("/message").starts_with("cores"), "{quota}");
    });
}
