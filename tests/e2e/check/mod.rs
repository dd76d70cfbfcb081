//! `machinewright check` and `render`, as a user runs them: with files, and without a cluster.

mod corpus;
mod offline;
mod online;
mod plan;
mod render;
mod repository;

use tempfile::TempDir;
use testbed::{Json, Output, Value, command, scratch_dir};

/// Line numbers matter: `flavor` is on line 21.
const POOL: &str = "\
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata:
  name: pool
  annotations: {}
spec:
  replicas: 3
  selector:
    matchLabels: {pool: a}
  template:
    metadata:
      labels:
        pool: a
        machine.openshift.io/cluster-api-cluster: demo
    spec:
      providerSpec:
        value:
          cloudsSecret: {name: cloud}
          cloudName: openstack
          userDataSecret: {name: boot}
          flavor: m1.small
          image: rhcos
          networks: [{filter: {name: machines}}]
          rootVolume: {diskSize: 10}
";
const SPEC: &str = "spec.template.spec.providerSpec.value";

/// A scratch directory to run the binary in.
struct Desk(TempDir);

impl Desk {
    fn new() -> Self {
        Self(scratch_dir())
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.0.path().join(name), contents).unwrap();
        self
    }

    async fn run(&self, arguments: &[&str], input: &str) -> Output {
        let mut command = command(crate::binary());
        command.args(arguments).current_dir(self.0.path());
        Output::of(command, input).await
    }

    /// The JSON report on one manifest, after checking that the exit status agrees with it.
    async fn check(&self, manifest: impl AsRef<[u8]>, flags: &[&str]) -> Value {
        self.write("m.yaml", manifest);
        let output = self
            .run(
                &[&["check", "-f", "m.yaml", "-o", "json"], flags].concat(),
                "",
            )
            .await;
        let report: Value =
            serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
        let failed = report
            .items("/problems")
            .iter()
            .any(|problem| problem["severity"] == "error");
        assert_eq!(output.code, Some(failed.into()), "{output:?}");
        report
    }
}

/// Each problem as `severity line path: message`, with the path of the provider spec cut short.
fn problems(report: &Value) -> Vec<String> {
    let describe = |problem: &Value| {
        let path = problem.text("/path");
        let path = path
            .rsplit_once("providerSpec.value.")
            .map_or(path, |(_, key)| key);
        format!(
            "{} {} {path}: {}",
            problem.text("/severity"),
            problem["line"],
            problem.text("/message")
        )
    };
    report.items("/problems").iter().map(describe).collect()
}

#[track_caller]
fn assert_problems(report: &Value, starts: &[&str]) {
    let found = problems(report);
    let agree = found.len() == starts.len()
        && found
            .iter()
            .zip(starts)
            .all(|(found, start)| found.starts_with(start));
    assert!(agree, "expected {starts:#?}, found {found:#?}");
}

/// `text` as editors and shells on Windows save it.
fn saved_forms(text: &str) -> [Vec<u8>; 4] {
    let crlf = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{crlf}");
    let utf16 = |unit: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(unit).collect();
    [
        crlf.into(),
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}
