use std::collections::BTreeMap;

use cloud::{Class, Timing};
use simulator::cloudstack::{CloudStack as Simulator, Fault, Settings};

use super::*;

const LABELS: &str = "environment-label = dc\nproject-id-label = project\nnode-name-label = vm\n";
const UNKNOWN_VM: &str = "915653c4-298b-4d74-bdee-4ced282114f1";

/// Two environments, each with `kubernetes` as its default project.
struct World {
    east: Simulator,
    west: Simulator,
    credentials: cloud::Credentials,
    provider: CloudStack,
}

impl World {
    async fn new(settings: &str) -> Self {
        let start = async || Simulator::start(Settings::default()).await.unwrap();
        let (east, west) = (start().await, start().await);
        let mut ini = format!("[global]\n{LABELS}{settings}\n");
        for (name, cloud) in [("east", &east), ("west", &west)] {
            let (
                url,
                Settings {
                    api_key,
                    secret_key,
                    ..
                },
            ) = (cloud.api_url(), cloud.settings());
            ini += &format!(
                "[environment \"{name}\"]\napi-url={url}\napi-key={api_key}\nsecret-key={secret_key}\nproject-id=kubernetes\n"
            );
        }
        let data = Arc::new([("cloud-config".into(), ini.into_bytes())].into());
        let http = cloud::http::Settings {
            rate: 1000,
            ..Default::default()
        };
        let provider = CloudStack::new(http, Timing::default(), Default::default());
        Self {
            east,
            west,
            credentials: cloud::Credentials {
                data,
                ..Default::default()
            },
            provider,
        }
    }

    /// `labels` reads `key=value,key=value`; a key that starts with `@` is an annotation.
    async fn find(&self, name: &str, provider_id: Option<&str>, labels: &str) -> Result<Lookup> {
        let pairs = labels.split(',').filter_map(|pair| pair.split_once('='));
        let (annotations, labels): (BTreeMap<_, _>, _) =
            pairs.partition(|(key, _)| key.starts_with('@'));
        let [annotations, labels] = [annotations, labels].map(|map| {
            map.iter()
                .map(|(key, value)| (key.replace('@', ""), value.to_string()))
                .collect()
        });
        let node = NodeRef {
            name,
            provider_id,
            labels: &labels,
            annotations: &annotations,
        };
        self.provider.find(&self.credentials, &node).await
    }

    async fn by_name(&self, name: &str, labels: &str) -> Result<String> {
        self.find(name, None, labels)
            .await
            .map(|lookup| instance(lookup).provider_id)
    }

    async fn by_id(&self, id: &str) -> Result<Lookup> {
        self.find("node", Some(id), "dc=east").await
    }
}

fn instance(lookup: Lookup) -> NodeInstance {
    match lookup {
        Lookup::Found(instance) => instance,
        missing => panic!("{missing:?}"),
    }
}

/// Returns the VM's ID and its providerID's last two parts.
fn launch(cloud: &Simulator, name: &str, project: &str, network: &str) -> (String, String) {
    let id = cloud.launch(name, project, network).unwrap();
    let tail = format!(
        "{}/{id}",
        cloud.id_of("project", project).unwrap_or_default()
    );
    (id, tail)
}

#[tokio::test]
async fn labels_and_annotations_choose_environment_project_and_name() {
    let world = World::new("").await;
    let (id, east) = launch(&world.east, "node", "kubernetes", "nodes");
    let (_, west) = launch(&world.west, "node", "kubernetes", "nodes");
    let (_, other) = launch(&world.west, "node", "other", "storage");
    let (_, own) = launch(&world.west, "plain", "", "nodes");
    for (labels, environment, tail) in [
        ("dc=east", "east", &east),
        ("@dc=west", "west", &west),
        ("dc=east,@dc=west", "east", &east),
        ("dc=west,project=other", "west", &other),
        ("dc=west,project=,@project=other,@vm=plain", "west", &own),
        (&format!("dc=east,vm={id}"), "east", &east),
    ] {
        let expected = format!("custom-cloudstack://{environment}/{tail}");
        assert_eq!(
            world.by_name("node", labels).await,
            Ok(expected),
            "{labels}"
        );
    }
    for labels in [
        "",
        "dc=north",
        "dc=east,project=nowhere",
        "dc=east,project=other",
    ] {
        assert_eq!(
            world.by_name("node", labels).await.unwrap_err().class,
            Class::Waiting,
            "{labels}"
        );
    }
}

#[tokio::test]
async fn a_name_must_match_whole_and_once_in_both_filter_modes() {
    let world = World::new("").await;
    world.east.configure(|settings| settings.page_size = 2);
    for name in ["node-10", "node-11", "node-12", "twin"] {
        launch(&world.east, name, "kubernetes", "nodes");
    }
    launch(&world.east, "twin", "kubernetes", "storage");
    let (_, tail) = launch(&world.east, "node-1", "kubernetes", "nodes");
    for substring_names in [false, true] {
        world
            .east
            .configure(|settings| settings.substring_names = substring_names);
        assert!(
            world
                .by_name("node-1", "dc=east")
                .await
                .unwrap()
                .ends_with(&tail)
        );
        assert!(
            world
                .by_name("de-10", "dc=east")
                .await
                .unwrap_err()
                .message
                .starts_with("no VM is named")
        );
        assert!(
            world
                .by_name("twin", "dc=east")
                .await
                .unwrap_err()
                .message
                .starts_with("several VMs")
        );
    }
}

#[tokio::test]
async fn every_form_of_provider_id_is_found_and_the_setting_chooses_one() {
    let world = World::new("provider-id-format = external-cloudstack").await;
    let (id, tail) = launch(&world.east, "vm", "other", "nodes");
    world
        .east
        .edit_vm(&id, |vm| vm.public_ip = Some("192.0.2.1".into()));
    let expected = NodeInstance {
        provider_id: format!("external-cloudstack://{id}"),
        place: world.east.id_of("project", "other").unwrap(),
        addresses: vec![
            cloud::Address::Internal("10.1.0.10".into()),
            cloud::Address::External("192.0.2.1".into()),
        ],
        instance_type: "small".into(),
        zone: "zone-a".into(),
        region: "zone-a".into(),
        is_shut_down: Ok(false),
    };
    for provider_id in [
        format!("custom-cloudstack://east/{tail}"),
        format!("custom-cloudstack://east/kubernetes/{id}"),
        format!("cloudstack:///{id}"),
        format!("external-cloudstack://{id}"),
    ] {
        assert_eq!(
            world.by_id(&provider_id).await,
            Ok(Lookup::Found(expected.clone())),
            "{provider_id}"
        );
    }
}

#[tokio::test]
async fn both_forms_of_absence_name_the_places_searched() {
    let world = World::new("").await;
    let project = world.east.id_of("project", "kubernetes").unwrap();
    for remove in [Simulator::expunge, Simulator::purge] {
        let (id, tail) = launch(&world.east, "vm", "kubernetes", "nodes");
        remove(&world.east, &id);
        let Ok(Lookup::Missing { searched, named }) = world.by_id(&format!("east/{tail}")).await
        else {
            panic!("not missing");
        };
        assert!(searched.contains(&project) && named.as_ref() == Some(&project));
    }
}

#[tokio::test]
async fn no_failure_looks_like_absence() {
    let world = World::new("").await;
    let (in_west, _) = launch(&world.west, "vm", "kubernetes", "nodes");
    for id in [
        format!("cloudstack:///{in_west}"),
        format!("north//{UNKNOWN_VM}"),
        format!("east/nowhere/{UNKNOWN_VM}"),
    ] {
        assert_eq!(
            world.by_id(&id).await.unwrap_err().class,
            Class::Waiting,
            "{id}"
        );
    }
    for code in [401, 431, 530, 531] {
        let (command, text) = ("listVirtualMachines".into(), "entity does not exist".into());
        world.east.inject(Fault {
            command,
            code,
            text,
            takes_effect: false,
        });
        assert!(
            world.by_id(&format!("east//{UNKNOWN_VM}")).await.is_err(),
            "{code}"
        );
    }
}

#[test]
fn an_unknown_state_is_neither_up_nor_down() {
    for state in [
        "Stopped",
        "Stopping",
        "Error",
        "Destroyed",
        "Expunging",
        "Shutdown",
        "Shutdowned",
    ] {
        assert_eq!(is_shut_down(state), Ok(true), "{state}");
    }
    for state in ["Running", "Starting", "Migrating", "Restoring"] {
        assert_eq!(is_shut_down(state), Ok(false), "{state}");
    }
    assert!(is_shut_down("Unknown").is_err());
}
