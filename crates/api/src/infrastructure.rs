//! The few fields that are read from OpenShift's Infrastructure object. It is never written.

use std::borrow::Cow;

use k8s_openapi::ClusterResourceScope;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Infrastructure {
    pub metadata: ObjectMeta,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    infrastructure_name: String,
    platform_status: Platforms,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Platforms {
    openstack: Platform,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Platform {
    #[serde(rename = "apiServerInternalIPs")]
    api_ips: Vec<String>,
    #[serde(rename = "ingressIPs")]
    ingress_ips: Vec<String>,
    #[serde(rename = "loadBalancer")]
    load_balancer: LoadBalancer,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct LoadBalancer {
    #[serde(rename = "type")]
    type_: String,
}

impl Infrastructure {
    /// The name of the only such object.
    pub const NAME: &str = "cluster";

    /// What the cluster label of every Machine should say.
    pub fn infrastructure_name(&self) -> Option<&str> {
        Some(self.status.infrastructure_name.as_str()).filter(|name| !name.is_empty())
    }

    /// The API's virtual IPs, then those of ingress. None move between Machines when the user
    /// runs the load balancer.
    pub fn vips(&self) -> Vec<String> {
        let platform = &self.status.platform_status.openstack;
        if platform.load_balancer.type_ == "UserManaged" {
            return Vec::new();
        }
        [platform.api_ips.as_slice(), &platform.ingress_ips].concat()
    }
}

impl kube::Resource for Infrastructure {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        "Infrastructure".into()
    }

    fn group((): &()) -> Cow<'_, str> {
        "config.openshift.io".into()
    }

    fn version((): &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural((): &()) -> Cow<'_, str> {
        "infrastructures".into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn vips_follow_the_load_balancer_type() {
        for (type_, vips) in [
            ("OpenShiftManagedDefault", &["10.0.0.5", "10.0.0.7"][..]),
            ("UserManaged", &[]),
        ] {
            let stored = json!({ "status": { "platformStatus": { "openstack": {
                "apiServerInternalIPs": ["10.0.0.5"],
                "ingressIPs": ["10.0.0.7"],
                "loadBalancer": { "type": type_ },
            }}}});
            let infrastructure: Infrastructure = serde_json::from_value(stored).unwrap();
            assert_eq!(infrastructure.vips(), vips);
        }
    }
}
