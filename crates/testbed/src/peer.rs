//! OpenShift's own programs, run beside ours or in its place.

use std::path::Path;

use serde_json::json;

use crate::{Bed, Kind, Process, command, until};

/// Ends on drop. A failing test prints its log.
pub struct Peer(Process);

impl Peer {
    /// For those that would otherwise listen on every interface.
    pub const NO_LISTENERS: [&str; 2] = ["--health-addr=0", "--metrics-bind-address=0"];

    /// Starts it in the test's namespace, and waits until it works.
    pub async fn start(bed: &Bed, program: &Path, flags: &[&str]) -> Self {
        // The Go provider takes the cluster's name from here.
        let infrastructure = Kind("config.openshift.io/v1", "Infrastructure");
        let infrastructure = bed.cluster.object(infrastructure, "cluster");
        let status = json!({"infrastructureName": bed.id});
        infrastructure.patch_status(status).await;

        let name = program.file_name().expect("a program's path").display();
        let mut command = command(program);
        command.env("KUBECONFIG", bed.kubeconfig());
        command.args(["--namespace", bed.namespace()]).args(flags);
        let log = bed.file(&format!("{name}.log"), "");
        let mut peer = Self(Process::spawn(&mut command, log.into()));
        until(&format!("{name} has started"), async || {
            assert_eq!(peer.0.exit_status(), None, "{name} ended");
            peer.0.log().contains("Starting workers")
        })
        .await;
        peer
    }

    /// Starts the program of this name from the directory in `MACHINEWRIGHT_PEERS`, with no listener.
    pub async fn named(bed: &Bed, name: &str) -> Self {
        let flags = match name {
            "machineset" => &[&Self::NO_LISTENERS[..], &["--webhook-enabled=false"]].concat()[..],
            // It has neither a listener nor these flags.
            "nodelink-controller" => &[],
            _ => &Self::NO_LISTENERS,
        };
        let directory = std::env::var_os("MACHINEWRIGHT_PEERS");
        let directory = directory.expect("MACHINEWRIGHT_PEERS is set");
        Self::start(bed, &Path::new(&directory).join(name), flags).await
    }

    pub fn process_id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- Peer log\n{}", self.0.log());
        }
    }
}
