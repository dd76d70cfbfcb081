//! What the proxy knows of CloudStack's API, where the parameter `command` tells calls apart.

use serde_json::{Value, json};

use crate::proxy::{Dialect, parameter};
use crate::{Call, Json, Proxy, Request};

pub(super) struct CloudStackDialect;

impl Dialect for CloudStackDialect {
    fn classify(&self, line: &str) -> Call {
        match parameter(line, "command").unwrap_or_default().as_str() {
            "listVirtualMachines" if parameter(line, "id").is_some() => Call::ReadServer,
            "listVirtualMachines" => Call::ListServers,
            "deployVirtualMachine" => Call::CreateServer,
            "destroyVirtualMachine" | "expungeVirtualMachine" => Call::DeleteServer,
            _ if line.starts_with("GET ") => Call::Read,
            _ => Call::Change,
        }
    }

    /// A data disk is made by its VM's deploy, so the log cannot show whose it is.
    fn target(&self, line: &str) -> Option<String> {
        let is = |name, value| parameter(line, name).as_deref() == Some(value);
        let target = parameter(line, "id").or(parameter(line, "resourceids"));
        target.filter(|_| !is("command", "deleteVolume") && !is("resourcetype", "Volume"))
    }

    fn error(&self, status: u16) -> Value {
        json!({"errorresponse": {"errorcode": status, "errortext": "Injected fault"}})
    }

    fn adjust_reply(&self, proxy: &Proxy, _: &Request, reply: &mut Value) {
        let vms = reply.pointer_mut("/listvirtualmachinesresponse/virtualmachine");
        for vm in vms.and_then(Value::as_array_mut).into_iter().flatten() {
            if vm["state"] == "Running" && proxy.is_booting(vm.text("/id")) {
                vm["state"] = "Starting".into();
            }
        }
    }
}
