//! Images that follow a selector.

use std::time::Duration;

use super::*;

const PIN: &str = "machinewright/image-pin";
const UPDATES: &str = "machinewright/image-updates";

fn selecting(selector: Value) -> Value {
    json!({"image": null, "imageSelector": selector})
}

fn booted(machine: &Value) -> &str {
    machine.annotation("machinewright/image")
}

fn aged(hours: u64) -> Image {
    Image {
        age: Duration::from_hours(hours),
        ..Image::named("node")
    }
}

async fn pins(set: &Object, id: &str) {
    set.until(&format!("pins {id}"), |it| it.annotation(PIN).contains(id))
        .await;
}

async fn all_boot(set: &Object, count: usize, id: &str) {
    until(&format!("{count} Machines run {id}"), async || {
        let machines = set.machines().await;
        machines.len() == count && machines.iter().all(|it| booted(it) == id && serves(it))
    })
    .await;
}

on_every_cloud!(a_machine_shows_the_image_that_it_booted);

async fn a_machine_shows_the_image_that_it_booted(bed: &Bed) {
    let machine = bed.machine("worker").await.running().await;
    let created = bed.proxy.requests(Call::CreateServer).remove(0);
    assert!(!booted(&machine).is_empty());
    assert!(format!("{created:?}").contains(booted(&machine)));
}

#[test]
fn core_a_selector_stands_in_for_an_image_and_replaces_nothing() {
    scenario().run(async |bed| {
        let id = bed.openstack().id_of("image/images", "ubuntu").await;
        let selector = json!({"name": "ubuntu", "properties": {"disk_format": "raw"}});
        let mut spec = selecting(selector);
        let pool = Pool::new(bed, 1).await;
        edit_provider_spec(&pool.set, spec.clone()).await;
        spec["rootVolume"] = json!({"diskSize": 10});
        let lone = bed.machine("lone").provider(spec).await;

        pins(&pool.set, &id).await;
        pool.reaches("True").await;
        pool.assert_kept().await;
        let member = pool.set.machines().await.remove(0);
        assert_eq!(image(&member), "");
        assert_ne!(member.condition("SpecApplied")["status"], "False");
        assert_eq!(booted(&lone.running().await), id);

        // The way back is as free.
        edit_provider_spec(&pool.set, json!({"image": id, "imageSelector": null})).await;
        pool.reaches("True").await;
        pool.assert_kept().await;
        let member = pool.set.machines().await.remove(0);
        assert_eq!((image(&member), member.annotation(PIN)), (&*id, ""));
        assert_ne!(member.condition("SpecApplied")["status"], "False");

        let other = json!({"value": {"imageSelector": {"name": "rhcos"}}});
        lone.patch(json!({"spec": {"providerSpec": other}})).await;
        let said = lone.condition("SpecApplied", "False").await;
        assert!(said.contains("imageSelector"), "{said}");
    });
}

#[test]
fn sim_a_set_moves_only_to_newer_images_and_replaces_only_when_told_to() {
    scenario().flag("--lookup-ttl", "200ms").run(async |bed| {
        let cloud = bed.openstack().simulator();
        let [older, first] = [9, 8].map(|hours| cloud.add_image(aged(hours)));
        cloud.add_image(aged(0));
        cloud.add_image(Image {
            visibility: "community",
            ..aged(2)
        });
        let spec = selecting(json!({"name": "node", "minAge": "1h"}));
        let pool = Pool::from(bed, bed.machine_set("pool", 1).provider(spec)).await;
        let (set, template) = (&pool.set, pool.set.get().await["spec"]["template"].take());
        all_boot(set, 1, &first).await;

        let outage = bed.proxy.on("^GET .*/images\\?.*status=active").refuse(503);
        let second = cloud.add_image(aged(5));
        assert!(set.event("ImageNotSelected").await.contains(&first));
        set.scale(2).await;
        all_boot(set, 2, &first).await;
        outage.lift();

        pins(set, &second).await;
        set.scale(3).await;
        member(bed, set, "has the new image", |it| booted(it) == second).await;
        set.runs(3).await;
        pool.reaches("True").await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 3);

        set.annotate(UPDATES, "Replace").await;
        all_boot(set, 3, &second).await;
        assert_eq!(bed.proxy.count(Call::CreateServer), 5);

        // The newer two are withdrawn, and the set does not go back until it is asked to.
        cloud.remove_image(&first);
        cloud.remove_image(&second);
        set.scale(4).await;
        let added = member(bed, set, "has no server", |it| booted(it).is_empty()).await;
        added.says("is gone; to take the newest match").await;
        assert!(set.get().await.annotation(PIN).contains(&second));
        set.annotate(UPDATES, "NewMachinesOnly").await;
        set.patch(json!({"metadata": {"annotations": {PIN: null}}}))
            .await;
        assert_eq!(booted(&added.running().await), older);
        assert_eq!(set.get().await["spec"]["template"], template);
    });
}

#[test]
fn sim_a_restart_or_another_selector_resolves_afresh_and_a_bad_one_costs_nothing() {
    scenario().flag("--lookup-ttl", "1h").run(async |bed| {
        let cloud = bed.openstack().simulator();
        let stable = cloud.add_image(Image {
            tags: vec!["stable", "k8s"],
            properties: vec![("os_version", "24.04")],
            ..aged(9)
        });
        cloud.add_image(Image {
            tags: vec!["stable", "k8s"],
            ..aged(8)
        });
        let draft = (bed.machine_set("pool", 1)).provider(selecting(json!({"name": "node"})));
        let pool = Pool::from(bed, draft).await;
        let newest = cloud.add_image(aged(1));
        pool.revise().await;
        all_boot(&pool.set, 1, &newest).await;

        edit_provider_spec(&pool.set, selecting(json!({"tags": ["stabel"]}))).await;
        let message = pool.reaches("InvalidConfiguration").await;
        assert!(
            message.contains("imageSelector: no active image"),
            "{message}"
        );
        assert!(pool.set.get().await.annotation(PIN).contains(&newest));

        let selector = json!({"tags": ["Stable", "k8s"], "properties": {"os_version": "24.04"}});
        edit_provider_spec(&pool.set, selecting(selector)).await;
        all_boot(&pool.set, 1, &stable).await;
        assert_eq!(pool.counts().await, (1, 2, 3));
    });
}

/// With the controller `image` off, nothing but the Machines themselves can bring the pin about.
#[test]
fn sim_a_sets_machines_agree_and_a_lone_one_resolves_its_selector_once() {
    let scenario = scenario().flag("--controllers", "all,-image");
    scenario.run(async |bed| {
        let cloud = bed.openstack().simulator();
        let spec = selecting(json!({"name": "node"}));
        let lone = bed.machine("lone").provider(spec.clone()).await;
        lone.says("no active image matches").await;
        let first = cloud.add_image(aged(2));
        let set = bed.machine_set("pool", 2).provider(spec).await;
        all_boot(&set, 2, &first).await;
        let pin = lone.running().await.annotation(PIN).to_owned();

        let second = cloud.add_image(aged(1));
        bed.operator.restart().await;
        set.scale(3).await;
        all_boot(&set, 3, &first).await;
        assert_eq!(lone.get().await.annotation(PIN), pin);
        assert_eq!(booted(&lone.get().await), first);

        let manifest = bed
            .machine("new")
            .provider(selecting(json!({"name": "node"})));
        let file = bed.file("machine.json", manifest.manifest.to_string());
        let clouds = bed.file("clouds.yaml", bed.openstack().clouds_yaml().to_string());
        let arguments = ["check", "-f", &file, "--os-client-config-file", &clouds];
        let plan = bed.machinewright(&arguments).await.success();
        assert!(plan.contains(&format!("image ID: {second}")), "{plan}");
    });
}

#[test]
fn sim_a_rebuild_takes_the_pinned_image_also_onto_a_root_volume() {
    scenario().flag("--lookup-ttl", "200ms").run(async |bed| {
        let cloud = bed.openstack().simulator();
        let first = cloud.add_image(aged(2));
        let mut spec = selecting(json!({"name": "node"}));
        spec["rootVolume"] = json!({"diskSize": 20});
        let pool = Pool::rebuilding(bed, 1, spec).await;
        all_boot(&pool.set, 1, &first).await;

        pool.set.annotate(UPDATES, "Replace").await;
        let second = cloud.add_image(aged(1));
        all_boot(&pool.set, 1, &second).await;
        pool.reaches("True").await;
        pool.assert_kept().await;
        let machine = pool.machine().get().await;
        assert!(machine.annotation(PIN).contains(&second));
        assert_ne!(machine.condition("SpecApplied")["status"], "False");
        assert_eq!(super::rebuild::rebuilds(bed).len(), 1);
    });
}

#[test]
fn in_place_only_leaves_a_machine_its_image_when_a_selector_stands_for_another() {
    scenario().run(async |bed| {
        let pool = Pool::new(bed, 1).await;
        pool.set.annotate(ROLLOUT, "InPlaceOnly").await;
        let mut spec = selecting(json!({"name": "rhcos"}));
        spec["tags"] = json!(["blue"]);
        edit_provider_spec(&pool.set, spec).await;
        pool.reaches("NeedsReplacement").await;
        assert_eq!(image(&pool.machine().get().await), "ubuntu");
        let server = bed.server(&pool.machine()).await;
        assert!(server.raw.items("/tags").contains(&json!("blue")));
    });
}

#[test]
fn sim_a_machine_that_has_begun_follows_the_pin_away_from_a_deleted_image() {
    scenario().flag("--lookup-ttl", "200ms").run(async |bed| {
        let cloud = bed.openstack().simulator();
        let first = cloud.add_image(aged(2));
        let held = bed.proxy.on("^POST .*/ports").hold_reply();
        let spec = selecting(json!({"name": "node"}));
        let set = bed.machine_set("pool", 1).provider(spec).await;
        held.hit(1).await;
        cloud.remove_image(&first);
        let second = cloud.add_image(aged(1));
        pins(&set, &second).await;
        held.lift();
        all_boot(&set, 1, &second).await;
    });
}
