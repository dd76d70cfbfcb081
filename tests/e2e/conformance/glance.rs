use simulator::openstack::Image;
use testbed::{Json, json};

use super::{NOTHING, conform};

#[test]
fn finding_images() {
    conform(async |probe| {
        for query in [
            "name=rhcos",
            "name=eq:rhcos",
            "name=eq:RHCOS",
            "name=rhcos&visibility=all",
        ] {
            probe
                .lists(&format!("image/images?{query}"), &["rhcos"])
                .await;
        }
        for query in [
            "name=rhc",
            "name=eq:rh:cos",
            "colour=blue",
            "name=rhcos&os_hidden=true",
        ] {
            probe.lists(&format!("image/images?{query}"), &[]).await;
        }
        probe
            .send("GET image/images?name=rh:cos", 400, "unknown operator")
            .await;

        let page = probe.get("image/images?name=rhcos&limit=1").await;
        let image =
            json!({"status": "active", "min_disk": 10, "min_ram": 0, "visibility": "public"});
        probe.shows(&page, json!({"images": [image]}));
        probe.shows(
            &probe
                .get(&format!("image/images/{}", page.text("/images/0/id")))
                .await,
            image,
        );
        let next = page
            .text("/next")
            .strip_prefix("/v2/")
            .expect("a path after a full page");
        probe.lists(&format!("image/{next}"), &[]).await;
    });
}

#[test]
fn anothers_community_image_is_listed_only_on_request() {
    conform(async |probe| {
        let name = probe.bed.name("community");
        let admin = probe.bed.openstack().admin().await;
        let id = if testbed::lab().is_some() {
            let image = json!({"name": name, "visibility": "community"});
            admin
                .post("image/images", image)
                .await
                .text("/id")
                .to_owned()
        } else {
            let image = Image {
                visibility: "community",
                ..Image::named(&name)
            };
            probe.bed.openstack().simulator().add_image(image)
        };
        let path = format!("image/images/{id}");
        probe.shows(&probe.get(&path).await, json!({"visibility": "community"}));
        for (query, found) in [
            (String::new(), false),
            ("&visibility=all".to_owned(), true),
            ("&visibility=community".to_owned(), true),
            (format!("&visibility=community&owner={NOTHING}"), false),
        ] {
            let expected: &[&str] = if found { &[&name] } else { &[] };
            probe
                .lists(&format!("image/images?name={name}{query}"), expected)
                .await;
        }
        if testbed::lab().is_some() {
            admin.delete(&path).await;
        }
    });
}

#[test]
fn selecting_images() {
    conform(async |probe| {
        let (name, tag) = (probe.bed.name("tagged"), "k8s:1.33, stable");
        let admin = probe.bed.openstack().admin().await;
        // It has no data, so it stays queued.
        let id = if testbed::lab().is_some() {
            let image = json!({
                "name": name, "visibility": "public", "tags": [tag, "node"], "os_version": "24.04",
            });
            let created = admin.post("image/images", image).await;
            created.text("/id").to_owned()
        } else {
            probe.bed.openstack().simulator().add_image(Image {
                status: "queued",
                tags: vec![tag, "node"],
                properties: vec![("os_version", "24.04")],
                ..Image::named(&name)
            })
        };
        for (query, found) in [
            ("tag=node&tag=k8s%3A1.33%2C+stable", true),
            ("tag=NODE", true),
            ("tag=node&tag=other", false),
            ("status=queued", true),
            ("status=active", false),
        ] {
            let expected: &[&str] = if found { &[&name] } else { &[] };
            probe
                .lists(&format!("image/images?name={name}&{query}"), expected)
                .await;
        }
        let page = probe.get(&format!("image/images?name={name}")).await;
        probe.shows(&page, json!({"images": [{"os_version": "24.04"}]}));
        let created = page.text("/images/0/created_at");
        assert!(created.parse::<jiff::Timestamp>().is_ok(), "{created}");
        if testbed::lab().is_some() {
            admin.delete(&format!("image/images/{id}")).await;
        }
    });
}
