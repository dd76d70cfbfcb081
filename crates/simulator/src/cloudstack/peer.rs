//! A client that others wrote, against the simulator.

use std::process::Command;

use serde_json::Value;

use super::{CloudStack, Settings};

/// Runs Python's `cs`, which signs the call and waits for its job.
fn cs(cloud: &CloudStack, secret_key: &str, arguments: &[&str]) -> Result<Value, String> {
    let program = std::env::var_os("MACHINEWRIGHT_CS").expect("MACHINEWRIGHT_CS names the program");
    let output = Command::new(program)
        .env_clear()
        .env("CLOUDSTACK_ENDPOINT", cloud.api_url())
        .env("CLOUDSTACK_KEY", cloud.settings().api_key)
        .env("CLOUDSTACK_SECRET", secret_key)
        .args(arguments)
        .output()
        .unwrap();
    // It prints nothing for an empty result.
    let printed = serde_json::from_slice(&output.stdout).unwrap_or(Value::Null);
    let complaint = String::from_utf8_lossy(&output.stderr);
    if complaint.is_empty() {
        Ok(printed)
    } else {
        Err(complaint.into())
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Python client cs: make test-cs"]
async fn python_cs_deploys_lists_and_destroys() {
    let cloud = CloudStack::start(Settings::default()).await.unwrap();
    let call = |arguments: &[&str]| cs(&cloud, &cloud.settings().secret_key, arguments).unwrap();
    let id = |item: &str, arguments: &[&str]| {
        format!(
            "{item}id={}",
            call(arguments)[item][0]["id"].as_str().unwrap()
        )
    };
    let project = id("project", &["listProjects", "name=kubernetes"]);

    let deployed = call(&[
        "--post",
        "deployVirtualMachine",
        "name=Worker-0",
        "displayname=a b*c+d/é:(x)",
        "userdata=I2MKPj4+Pz8/YQ==",
        &project,
        &id("zone", &["listZones", "name=zone-b"]),
        &id(
            "template",
            &["listTemplates", "templatefilter=executable", "name=flatcar"],
        ),
        &id(
            "serviceoffering",
            &["listServiceOfferings", "name=Large Instance"],
        ),
    ]);
    let vm = &deployed["virtualmachine"];
    assert_eq!(
        [&vm["state"], &vm["displayname"]],
        ["Running", "a b*c+d/é:(x)"]
    );
    assert_eq!(cloud.vms()[0].user_data, b"#c\n>>>???a");

    assert_eq!(
        call(&["listVirtualMachines", &project])["virtualmachine"][0],
        *vm
    );
    assert_eq!(
        call(&["listVirtualMachines"])["virtualmachine"],
        Value::Null
    );
    assert!(
        cs(&cloud, "wrong", &["listZones"])
            .unwrap_err()
            .contains("401")
    );

    call(&[
        "destroyVirtualMachine",
        &format!("id={}", vm["id"].as_str().unwrap()),
        "expunge=true",
    ]);
    assert_eq!(cloud.vms(), []);
}
