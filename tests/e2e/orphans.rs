//! `machinewright orphans`, and the operator's count.

use itertools::Itertools;
use testbed::{
    Bed, CREDENTIALS, Json, Object, Output, Platform, Scenario, Value, command, json, until,
};

fn scenario() -> Scenario {
    crate::scenario()
        .flag(
            "--orphan-count-interval",
            if testbed::lab().is_some() {
                "1h"
            } else {
                "300ms"
            },
        )
        .flag("--orphan-grace", "0")
}

/// As people do to a Machine that will not go.
async fn strip(bed: &Bed, machine: &Object) {
    bed.operator.kill();
    machine
        .patch(json!({"metadata": {"finalizers": null}}))
        .await;
    machine.remove().await;
    bed.operator.start().await;
}

async fn orphans(bed: &Bed, arguments: &[&str], input: &str) -> Output {
    let mut orphans = command(crate::binary());
    orphans
        .env("KUBECONFIG", bed.kubeconfig())
        .args(["orphans", "--poll-interval=200ms"])
        .args(arguments);
    Output::of(orphans, input).await
}

/// Loses a Machine that has resources of these kinds, and clears up after it.
async fn lose(bed: &Bed, provider: Value, kinds: &[&str]) {
    let (lost, kept) = (
        bed.machine("lost").provider(provider).await,
        bed.machine("kept").await,
    );
    bed.stranger(&bed.name("stranger")).await;
    let (was, _) = tokio::join!(lost.running(), kept.running());
    let its_own = async || {
        let mut resources = bed.cloud.resources().await;
        resources.retain(|it| {
            it.mark
                .as_ref()
                .is_some_and(|mark| mark.uid == was.text("/metadata/uid"))
        });
        resources
    };
    let has_all = async || {
        its_own()
            .await
            .iter()
            .map(|it| it.kind)
            .sorted()
            .eq(kinds.iter().copied())
    };
    until("the Machine has all its resources", has_all).await;
    assert_eq!(orphans(bed, &["--grace=0"], "").await.success(), "");

    strip(bed, &lost).await;
    assert_eq!(
        orphans(bed, &[], "").await.success(),
        "",
        "the grace period spares it"
    );
    let listing = orphans(bed, &["--grace=0", "-o=json"], "").await;
    assert_eq!(listing.code, Some(1));
    let listed: Value = listing.stdout.parse().unwrap();
    let listed = listed
        .items("/orphans")
        .iter()
        .map(|it| it.text("/id").to_owned())
        .sorted()
        .collect_vec();
    assert_eq!(
        listed,
        its_own()
            .await
            .into_iter()
            .map(|it| it.id)
            .sorted()
            .collect_vec()
    );
    if testbed::lab().is_none() {
        let counted = async || {
            bed.operator
                .metrics()
                .await
                .contains("machinewright_orphans{kind=\"server\"} 1")
        };
        until("the operator counts the server", counted).await;
    }

    let declined = orphans(bed, &["--grace=0", "--delete"], "n\n").await;
    assert!(
        declined.code == Some(1) && declined.stdout.contains(was.text("/metadata/uid")),
        "{declined:?}"
    );
    assert_eq!(its_own().await.len(), kinds.len());
    orphans(bed, &["--grace=0", "--delete"], "y\n")
        .await
        .success();
    assert_eq!(its_own().await, []);
    assert_eq!(bed.cloud.servers().await.len(), 2);
}

#[test]
fn core_a_stripped_machine_shows_with_all_its_resources() {
    scenario().run(async |bed| {
        let provider = json!({
            "trunk": true,
            "rootVolume": {"diskSize": 1},
            "floatingIPNetwork": "public",
            "loadBalancerPools": [{"name": "api-pool", "protocolPort": 6443}],
        });
        lose(
            bed,
            provider,
            &["floating IP", "member", "port", "server", "trunk", "volume"],
        )
        .await;
    });
}

#[test]
fn on_cloudstack_a_stripped_machine_shows_with_its_disk() {
    scenario().on(Platform::CloudStack).run(async |bed| {
        let provider = json!({"project": "other", "dataDisk": {"offering": "20GB"}});
        lose(bed, provider, &["server", "volume"]).await;
    });
}

on_every_cloud!(sim_the_last_machines_orphans_are_found_by_their_secret);

async fn sim_the_last_machines_orphans_are_found_by_their_secret(bed: &Bed) {
    let machine = bed.machine("last").await;
    machine.running().await;
    strip(bed, &machine).await;
    let blind = orphans(bed, &[], "").await;
    assert!(
        blind.code == Some(1) && blind.stderr.contains("--secret"),
        "{blind:?}"
    );

    let delete = ["--secret", CREDENTIALS, "--grace=0", "--delete", "--yes"];
    let outage = bed.proxy.on(testbed::Call::ListServers).refuse(500);
    let unread = orphans(bed, &delete, "").await;
    assert!(
        unread.code == Some(1) && unread.stderr.contains("was not searched"),
        "{unread:?}"
    );
    outage.lift();

    // The same credentials, from a namespace whose Machines made nothing.
    let other = bed.name("other");
    bed.draft(testbed::Kind::NAMESPACE, "other").await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": CREDENTIALS}, "stringData": bed.cloud.credentials()});
    bed.cluster.in_namespace(&other).create(secret).await;
    assert_eq!(
        orphans(bed, &[&delete[..], &["-n", &other]].concat(), "")
            .await
            .success(),
        ""
    );

    assert!(
        orphans(bed, &delete, "")
            .await
            .success()
            .contains(&machine.name)
    );
    bed.assert_nothing_left().await;
}
