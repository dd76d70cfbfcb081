//! Nothing that was released goes missing. `tests/released/` lists it.

mod annotations;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use testbed::{
    Bed, CREDENTIALS, Call, Json, Kind, Scenario, Value, command, documents, json, merge,
    repository, scratch_dir, until,
};

/// A binary, and the file or directory that lists all that it must have.
#[derive(Clone, Copy)]
pub(crate) struct Build<'a> {
    pub(crate) binary: &'a str,
    pub(crate) lists: &'a str,
}

fn today() -> Build<'static> {
    Build {
        binary: crate::binary(),
        lists: "tests/released",
    }
}

const SECTIONS: &str = "commandLines crdFields specKeys jsonFields poolJsonFields metrics \
    describedMetrics chartValues makeTargets conditionTypes reasons keys";

impl Build<'_> {
    fn entries(self, section: &str) -> Vec<String> {
        let mut entries = Vec::new();
        for (path, text) in source::files(&repository().join("tests/released")) {
            if path.starts_with(repository().join(self.lists)) {
                let mut list: BTreeMap<String, Vec<String>> =
                    serde_saphyr::from_str(&text).unwrap();
                for name in list.keys() {
                    assert!(
                        SECTIONS.split(' ').contains(&&**name),
                        "nothing checks {name}"
                    );
                }
                entries.extend(list.remove(section).unwrap_or_default());
            }
        }
        assert!(!entries.is_empty(), "no list has {section}");
        entries
    }

    /// Fails with each entry of the section that is missing. `made_up` shows that the check can fail.
    #[track_caller]
    fn assert_kept(self, section: &str, made_up: &str, exists: impl Fn(&str) -> bool) {
        assert!(!exists(made_up), "the check accepts {made_up}");
        let mut missing = self.entries(section);
        missing.retain(|entry| !exists(entry));
        assert!(missing.is_empty(), "{section} have gone: {missing:#?}");
    }
}

fn stdout(program: impl AsRef<Path>, arguments: &[&str]) -> String {
    let output = command(program).args(arguments).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

/// Every path in `value`, such as `problems[].line`, each after `prefix`.
fn paths(prefix: &str, value: &Value) -> BTreeSet<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|it| (format!("{prefix}[]"), it)).collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(key, it)| (format!("{prefix}.{key}"), it))
            .collect(),
        _ => Vec::new(),
    };
    let below = children.iter().flat_map(|(path, it)| paths(path, it));
    below.chain([prefix.to_owned()]).collect()
}

#[test]
fn commands_and_flags() {
    assert_command_lines(today());
}

/// A wrong word is refused before a later `--help` is read. So a hidden alias counts.
pub(crate) fn assert_command_lines(build: Build<'_>) {
    let dir = scratch_dir();
    for name in ["machinewright", "machine-controller-manager"] {
        std::os::unix::fs::symlink(build.binary, dir.path().join(name)).unwrap();
    }
    let parses = |line: &str| {
        let (program, arguments) = line.split_once(' ').unwrap();
        let mut command = command(dir.path().join(program));
        command.args(arguments.split(' ')).arg("--help");
        command.output().unwrap().status.success()
    };
    for made_up in ["made-up", "check -o=made-up", "completions made-up"] {
        assert!(!parses(&format!("machinewright {made_up}")), "{made_up}");
    }
    assert!(!parses("machine-controller-manager -made-up=1"));
    build.assert_kept("commandLines", "machinewright run --made-up=1s", parses);
}

#[test]
fn crd_fields() {
    assert_crd_fields(today());
}

pub(crate) fn assert_crd_fields(build: Build<'_>) {
    let crds: Vec<Value> = serde_saphyr::from_multiple(&stdout(build.binary, &["crds"])).unwrap();
    build.assert_kept("crdFields", "Machine.spec.madeUp", |entry| {
        let (kind, path) = entry.split_once('.').unwrap();
        let path = path.replace('.', "/properties/").replace("[]", "/items");
        let pointer = format!("/spec/versions/0/schema/openAPIV3Schema/properties/{path}");
        (crds.iter())
            .any(|it| it.text("/spec/names/kind") == kind && it.pointer(&pointer).is_some())
    });
}

#[test]
fn spec_keys() {
    assert_spec_keys(today());
}

/// `check` warns of each key that it does not know.
pub(crate) fn assert_spec_keys(build: Build<'_>) {
    let dir = scratch_dir();
    let file = dir.path().join("machine.json").display().to_string();
    let is_known = |entry: &str| {
        let (kind, path) = entry.split_once('.').unwrap();
        let nest = |value, key: &str| match key.strip_suffix("[]") {
            Some(key) => json!({key: [value]}),
            None => json!({key: value}),
        };
        let mut spec = path.rsplit('.').fold(json!(1), nest);
        spec["kind"] = kind.into();
        spec["witness"] = json!(1);
        let machine = json!({
            "apiVersion": "machine.openshift.io/v1beta1",
            "kind": "Machine",
            "metadata": {"name": "worker"},
            "spec": {"providerSpec": {"value": spec}},
        });
        std::fs::write(&file, machine.to_string()).unwrap();
        let report = stdout(build.binary, &["check", "--offline", "-f", &file]);
        let unknown: Vec<_> = (report.lines().filter(|it| it.contains("unknown key"))).collect();
        match unknown[..] {
            // The spec was read, and all else in it is known.
            [warning] => warning.contains("witness"),
            // Reading stopped because the key takes no number.
            [] => report.contains(&format!("value.{}: ", path.replace("[]", "[0]"))),
            _ => false,
        }
    };
    assert!(!is_known("CloudstackProviderSpec.networks[].madeUp"));
    build.assert_kept("specKeys", "OpenstackProviderSpec.ports[].madeUp", is_known);
}

async fn json_fields(bed: &Bed, arguments: &[&str]) -> BTreeSet<String> {
    let output = bed.machinewright(&[arguments, &["-o=json"]].concat()).await;
    let value = serde_json::from_str(&output.stdout);
    let value = value.unwrap_or_else(|_| panic!("{output:?}"));
    paths(arguments[0], &value)
}

#[test]
fn sim_json_fields() {
    assert_json_fields(today());
}

pub(crate) fn assert_json_fields(build: Build<'_>) {
    Scenario::new(build.binary).run(async |bed| {
        let fields = async |arguments: &[&str]| json_fields(bed, arguments).await;
        let (set, single) = (bed.machine_set("pool", 1).await, bed.machine("one").await);
        set.runs(1).await;
        single.running().await;
        let mut found = fields(&["status"]).await;

        let clouds = bed.cloud.credentials();
        let clouds = bed.file("clouds.yaml", clouds.text("/clouds.yaml"));
        let misspelt = bed.machine("two").provider(json!({"flavour": "m1.small"}));
        let manifest = bed.file("machine.json", misspelt.manifest.to_string());
        found.extend(fields(&["check", "-f", &manifest, "--os-client-config-file", &clouds]).await);

        bed.operator.kill();
        let no_finalizer = json!({"metadata": {"finalizers": null}});
        single.patch(no_finalizer).await;
        single.remove().await;
        let secret = format!("--secret={CREDENTIALS}");
        let delete = ["--grace=0", "--delete", "--yes", "--poll-interval=200ms"];
        found.extend(fields(&[&["orphans", &secret], &delete[..]].concat()).await);

        build.assert_kept("jsonFields", "status.madeUp", |it| found.contains(it));
    });
}

#[test]
fn sim_json_fields_around_a_node_pool() {
    crate::scenario().run(async |bed| {
        let draft = bed.node_pool("pool").with(json!({"spec": {"replicas": 1}}));
        let mut pool = draft.manifest;
        bed.apply(&pool).await.runs(1).await;
        let image = json!({"spec": {"providerSpec": {"value": {"image": "rhcos"}}}});
        merge(&mut pool, json!({"spec": {"template": image}}));
        let pod = |name: &str, cpu: u32| {
            let container = json!({"name": "app", "resources": {"requests": {"cpu": cpu}}});
            json!({"kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}})
        };
        let pool = bed.file("pool.json", pool.to_string());
        let pods = json!([pod("small", 1), pod("huge", 9999)]);
        let pods = bed.file("pods.json", pods.to_string());
        let clouds = bed.cloud.credentials();
        let clouds = bed.file("clouds.yaml", clouds.text("/clouds.yaml"));

        let mut found = BTreeSet::new();
        for arguments in [
            &["status"][..],
            &["doctor"],
            &["diff", "-f", &pool],
            &[
                "plan",
                "-f",
                &pool,
                &pods,
                "--os-client-config-file",
                &clouds,
            ],
        ] {
            found.extend(json_fields(bed, arguments).await);
        }
        today().assert_kept("poolJsonFields", "plan.madeUp", |it| found.contains(it));
    });
}

/// Another test compares the descriptors with what is served.
#[test]
fn described_metrics() {
    today().assert_kept(
        "describedMetrics",
        "machinewright_leader made_up",
        |entry| {
            let words = entry.split(' ').collect_vec();
            let metric = api::metrics::ALL.iter().find(|it| it.name == words[0]);
            metric.is_some_and(|it| words[1..].iter().all(|label| it.labels.contains(label)))
        },
    );
}

#[test]
fn sim_metrics() {
    assert_metrics(today());
}

/// A series appears only once there is something to count, so each kind of trouble is caused.
pub(crate) fn assert_metrics(build: Build<'_>) {
    let scenario = Scenario::new(build.binary).flag("--orphan-count-interval", "500ms");
    scenario.run(async |bed| {
        let keyless = json!({"keyName": "absent"});
        bed.machine("keyless").provider(keyless).await;
        let (set, stopped) = (bed.machine_set("pool", 1).await, bed.machine("one").await);
        stopped.running().await;
        bed.cloud.stop(&bed.server(&stopped).await.id).await;

        let unhealthy = bed.cluster.object_for(&set.runs(1).await[0]);
        bed.proxy.on(Call::DeleteServer).refuse(403);
        let labels = set.get().await["spec"]["selector"].take();
        let not_ready = json!({"type": "Ready", "status": "False", "timeout": "1s"});
        let check = json!({"spec": {"selector": labels, "unhealthyConditions": [not_ready]}});
        bed.draft(Kind::HEALTH_CHECK, "check").with(check).await;
        bed.node(&unhealthy).remove().await;

        let served = async |entry: &str| has_series(&bed.operator.metrics().await, entry);
        for entry in build.entries("metrics") {
            until(&format!("{entry} is served"), async || served(&entry).await).await;
        }
        assert!(!served("machinewright_made_up").await);
        assert!(!served("machinewright_queue_depth made_up").await);
    });
}

/// `entry` is a name, and then its labels.
fn has_series(metrics: &str, entry: &str) -> bool {
    let words = entry.split(' ').collect_vec();
    metrics.lines().any(|line| {
        let has_label = |label| {
            ['{', ',']
                .iter()
                .any(|c| line.contains(&format!("{c}{label}=")))
        };
        line.split(['{', ' ']).next() == Some(words[0]) && words[1..].iter().all(has_label)
    })
}

#[test]
fn chart_values() {
    let values = &documents("config/chart/values.yaml")[0];
    let templates = source::files(&repository().join("config/chart/templates"));
    let templates = templates.iter().map(|(_, text)| text).join("\n");
    today().assert_kept("chartValues", "madeUp", |key| {
        let used = regex::Regex::new(&format!(r"\.Values\.{key}\b")).unwrap();
        values.get(key).is_some() && used.is_match(&templates)
    });
}

#[test]
fn make_targets() {
    let help = stdout("make", &["help"]);
    today().assert_kept("makeTargets", "test-made-up", |target| {
        (help.lines()).any(|line| line.split(' ').next() == Some(target))
    });
}
