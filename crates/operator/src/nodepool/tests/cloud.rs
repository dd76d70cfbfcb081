//! A cloud that has flavors and a quota of cores, and makes nothing.

use std::sync::Arc;

use api::node_pool::Zone;
use async_trait::async_trait;
use cloud::*;
use parking_lot::Mutex;
use serde_json::Value;

pub(super) struct Stock {
    /// Each one's name, vCPUs and GPUs. It has 4 GiB for each vCPU.
    pub(super) flavors: Vec<(&'static str, u32, u32)>,
    pub(super) free_cores: Option<u64>,
    pub(super) is_down: bool,
    pub(super) is_quota_down: bool,
}

#[derive(Clone)]
pub(super) struct Cloud(pub(super) Arc<Mutex<Stock>>);

impl Cloud {
    pub(super) fn new() -> Self {
        Self(Arc::new(Mutex::new(Stock {
            flavors: vec![("small", 2, 0), ("large", 8, 0), ("gpu", 8, 1)],
            free_cores: None,
            is_down: false,
            is_quota_down: false,
        })))
    }

    pub(super) fn size_of(&self, spec: &Value) -> Result<Size> {
        let stock = self.0.lock();
        let flavor = stock.flavors.iter().find(|it| spec["flavor"] == it.0);
        let &(name, cpus, gpus) = flavor.ok_or(Error::invalid("no such flavor"))?;
        Ok(Size {
            instance_type: name.into(),
            cpus,
            memory_mib: u64::from(cpus) * 4096,
            gpus,
            zone: spec["zone"].as_str().map(Into::into),
            csi_zone_label: Some("csi/zone"),
            ..Size::default()
        })
    }
}

#[async_trait]
impl Offerings for Cloud {
    fn placement_keys(&self) -> &'static [&'static str] {
        &["flavor", "zone"]
    }

    fn place(&self, template: &Value, flavor: &str, zone: Option<&Zone>) -> Result<Value> {
        let mut spec = template.clone();
        set_spec_key(&mut spec, "flavor", flavor);
        set_spec_key(&mut spec, "zone", zone.map(|it| it.name.clone()));
        Ok(spec)
    }

    async fn flavors(&self, _: &Credentials, _: &Value) -> Result<Vec<Flavor>> {
        let flavor = |&(name, cpus, _): &(&str, u32, u32)| Flavor {
            name: name.into(),
            cpus: cpus.into(),
            memory_mib: u64::from(cpus) * 4096,
        };
        Ok(self.0.lock().flavors.iter().map(flavor).collect())
    }

    async fn need(&self, _: &Credentials, spec: &Value) -> Result<Amounts> {
        if self.0.lock().is_down {
            return Err(Error::transient("the cloud is down"));
        }
        Ok([("cores".into(), self.size_of(spec)?.cpus.into())].into())
    }

    async fn quota(&self, _: &Credentials, spec: &Value) -> Result<Quota> {
        if self.0.lock().is_quota_down {
            return Err(Error::transient("the quota cannot be read"));
        }
        let free = self.0.lock().free_cores;
        Ok(Quota {
            project: spec["project"].to_string(),
            remaining: free.map(|it| ("cores".into(), it)).into_iter().collect(),
        })
    }
}

#[async_trait]
impl Provider for Cloud {
    fn kind(&self) -> &'static str {
        "Fake"
    }

    fn offerings(&self) -> Option<&dyn Offerings> {
        Some(self)
    }

    fn validate(&self, spec: &Value, _: &Identity) -> Validation {
        let missing = spec["image"]
            .is_null()
            .then(|| Problem::invalid("image", "required"));
        Validation {
            errors: missing.into_iter().collect(),
            warnings: Vec::new(),
        }
    }

    fn same_server(&self, one: &Value, other: &Value) -> bool {
        one == other
    }

    async fn size(&self, _: &Credentials, spec: &Value) -> Result<Size> {
        self.size_of(spec)
    }

    fn credentials(&self, _: &Value) -> Result<CredentialsRef> {
        unreachable!()
    }

    fn bootstrap(&self, _: &Value) -> Result<Option<Bootstrap>> {
        unreachable!()
    }

    async fn decide(&self, _: &Request) -> Result<Decision> {
        unreachable!()
    }

    async fn preview(
        &self,
        _: &Credentials,
        _: &Value,
        _: &Identity,
        _: &Vips,
        _: u32,
    ) -> Result<Preview, Vec<Problem>> {
        unreachable!()
    }

    async fn console(&self, _: &Credentials, _: &ServerRef, _: u32) -> Result<String> {
        unreachable!()
    }

    async fn server(&self, _: &Credentials, _: &ServerRef) -> Result<Option<Instance>> {
        unreachable!()
    }

    async fn set_power(&self, _: &Credentials, _: &ServerRef, _: Power) -> Result<()> {
        unreachable!()
    }

    fn marked_resources(&self) -> &dyn MarkedResources {
        unreachable!()
    }
}
