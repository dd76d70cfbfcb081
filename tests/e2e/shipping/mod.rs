//! What is released: the installation, its policy and monitoring, and the swap with the Go provider.

mod chart;
mod drop_in;
mod init;
mod install;
mod monitoring;
mod swap;

use std::path::PathBuf;

use testbed::{Bed, Scenario};

/// Under the rights that OpenShift gives its provider, and none of ours.
pub(crate) fn with_openshifts_rights(scenario: Scenario) -> Scenario {
    scenario
        .only_rbac("tests/e2e/shipping/openshift-rights.yaml")
        .without_operator()
}

/// Has the operator start under the Go provider's name, with OpenShift's arguments.
pub(crate) fn drop_in(bed: &Bed, gates: &str) {
    let link =
        PathBuf::from(bed.file("placeholder", "")).with_file_name("machine-controller-manager");
    if !link.exists() {
        std::os::unix::fs::symlink(crate::binary(), &link).unwrap();
    }
    let gates = format!("--feature-gates=AWSDedicatedHosts=false,{gates}");
    let arguments = [
        "--logtostderr=true",
        "-v",
        "3",
        "--leader-elect=true",
        "--leader-elect-lease-duration=120s",
        &gates,
    ];
    bed.operator.launch_as(link, &arguments);
}
