//! Every file of the corpus's user data, through `machinewright render`.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use testbed::{Json, Output, Value, command, shared};

enum Outcome {
    /// Equal to this file.
    Text(&'static str),
    /// Equal to this file, as JSON.
    Ignition(&'static str),
    Contains(&'static [&'static str]),
    Refused(&'static str),
}

const FILES: [(&str, Outcome); 8] = [
    (
        "clc-etcd-dynamic.yaml",
        Outcome::Ignition("clc-etcd-dynamic.ign.json"),
    ),
    (
        "clc-every-section.yaml",
        Outcome::Ignition("clc-every-section.ign.json"),
    ),
    (
        "clc-ssh-key.yaml",
        Outcome::Ignition("clc-ssh-key.ign.json"),
    ),
    (
        "clc-file-without-mode.yaml",
        Outcome::Refused("storage.files[0]: needs a mode"),
    ),
    (
        "clc-worker.yaml.tmpl",
        Outcome::Contains(&[
            "apiServerEndpoint%3A%20api.cluster.invalid%3A6443",
            "token%3A%20xxxxxx.xxxxxxxxxxxxxxxx",
            "node %H machine=openshift-machine-api/ostest-h8q6h-master-0",
            r#""mode":420"#,
        ]),
    ),
    ("go-features.txt.tmpl", Outcome::Text("go-features.txt")),
    (
        "machine-fields.sh.tmpl",
        Outcome::Contains(&[
            "owner=openshift-machine-api/ostest-h8q6h-master-0",
            "join=[xxxxxx.xxxxxxxxxxxxxxxx] shell=${HOME:-none}",
        ]),
    ),
    (
        "removed-fields.sh.tmpl",
        Outcome::Refused("line 2: unknown field; the fields here are ObjectMeta"),
    ),
];

const PUBLISHED_KEY: &str = "clc-ssh-key.published.json";
const PUBLISHED_DROP_IN: &str = "clc-etcd-dynamic.published-ec2.conf";

fn path(file: &str) -> PathBuf {
    shared().join("corpus/userdata").join(file)
}

fn read(file: &str) -> String {
    fs::read_to_string(path(file)).unwrap()
}

fn json(text: &str) -> Value {
    text.parse().unwrap()
}

async fn render(file: &str) -> Output {
    let mut render = command(crate::binary());
    render
        .args(["render", "-f"])
        .arg(shared().join("corpus/machines/dual-stack-master.yaml"));
    render.arg("--user-data").arg(path(file));
    render.args(file.starts_with("clc-").then_some("--postprocessor=ct"));
    Output::of(render, "").await
}

#[tokio::test]
#[ignore = "needs the corpus: make test-corpus"]
async fn every_file_has_its_outcome() {
    let mut covered = BTreeSet::from([PUBLISHED_KEY, PUBLISHED_DROP_IN]);
    for (file, outcome) in FILES {
        let output = render(file).await;
        covered.insert(file);
        if let Outcome::Text(expected) | Outcome::Ignition(expected) = outcome {
            covered.insert(expected);
        }
        match outcome {
            Outcome::Text(expected) => assert_eq!(output.success(), read(expected)),
            Outcome::Ignition(expected) => {
                assert_eq!(json(&output.success()), json(&read(expected)))
            }
            Outcome::Contains(parts) => {
                let text = output.success();
                assert!(
                    parts.iter().all(|part| text.contains(part)),
                    "{file}: {text}"
                );
            }
            Outcome::Refused(cause) => assert!(
                output.code == Some(1) && output.stderr.contains(cause),
                "{file}: {output:?}"
            ),
        }
    }
    for entry in path("").read_dir().unwrap() {
        let file = entry.unwrap().file_name();
        assert!(
            covered.contains(file.to_str().unwrap()),
            "{file:?} has no stated outcome"
        );
    }
}

#[tokio::test]
#[ignore = "needs the corpus: make test-corpus"]
async fn ct_agrees_with_its_published_examples() {
    let with_key = json(&render("clc-ssh-key.yaml").await.success());
    assert_eq!(with_key["passwd"], json(&read(PUBLISHED_KEY))["passwd"]);

    let with_etcd = json(&render("clc-etcd-dynamic.yaml").await.success());
    let published = read(PUBLISHED_DROP_IN).replace("_EC2_", "_OPENSTACK_");
    assert_eq!(
        with_etcd.text("/systemd/units/2/dropins/0/contents"),
        published.trim_end()
    );
}
