use testbed::{Json, json};

use super::conform;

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
