//! Credentials from the user's own machine, for commands that need no cluster.

use std::path::PathBuf;
use std::sync::Arc;

use api::NodePool;
use cloud::{Credentials, Error, Provider, Providers, Result};
use openstack::credentials::local;

use crate::manifest;

#[derive(clap::Args)]
pub(crate) struct LocalCredentials {
    #[command(flatten)]
    openstack: OpenStackFile,
    /// CloudStack's cloud-config file
    #[arg(long, value_name = "FILE")]
    cloudstack_config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct OpenStackFile {
    /// OpenStack's clouds.yaml [default: where the openstack command looks]
    #[arg(long, value_name = "FILE")]
    os_client_config_file: Option<PathBuf>,
    /// The entry of clouds.yaml [default: a spec's cloudName, or the only entry]
    #[arg(long, value_name = "NAME", env = "OS_CLOUD")]
    os_cloud: Option<String>,
}

impl LocalCredentials {
    pub(crate) fn names_any(&self) -> bool {
        self.openstack.is_named() || self.cloudstack_config.is_some()
    }

    /// This computer's credentials for a `kind` of spec. If some are named, only those count.
    pub(crate) fn find(&self, kind: &str) -> Result<Option<Credentials>> {
        if kind != openstack::spec::KIND {
            return (self.cloudstack_config.as_ref().map(|_| self.load(kind, ""))).transpose();
        }
        if self.names_any() && !self.openstack.is_named() {
            return Ok(None);
        }
        match self.openstack.load(None) {
            Err(error) if error.has_code(local::NOT_FOUND) && !self.names_any() => Ok(None),
            found => found.map(Some),
        }
    }

    /// A pool's cloud, and what the Secret that its template names would hold.
    pub(crate) fn for_pool<'a>(
        &self,
        pool: &NodePool,
        providers: &'a Providers,
    ) -> Result<(&'a dyn Provider, Credentials)> {
        let template = pool.provider_spec().unwrap_or_default();
        let provider = (providers.for_spec(template))
            .ok_or_else(|| Error::invalid("the template names no cloud that is served"))?;
        let entry = provider.credentials(template)?.entry;
        Ok((&**provider, self.load(provider.kind(), &entry)?))
    }

    /// What a Secret would hold for a spec of this `kind` that names `entry`.
    pub(crate) fn load(&self, kind: &str, entry: &str) -> Result<Credentials> {
        if kind == openstack::spec::KIND {
            return self.openstack.load(Some(entry));
        }
        let path = self
            .cloudstack_config
            .as_ref()
            .ok_or_else(|| Error::waiting("name a file with --cloudstack-config"))?;
        let file = manifest::read(path)
            .map_err(|error| Error::waiting(format!("{}: {error}", path.display())))?;
        Ok(Credentials {
            data: Arc::new([("cloud-config".to_owned(), file)].into()),
            entry: entry.to_owned(),
            fallback_ca: None,
        })
    }
}

impl OpenStackFile {
    fn name(&self) -> Option<&str> {
        self.os_cloud.as_deref().filter(|name| !name.is_empty())
    }

    fn is_named(&self) -> bool {
        self.os_client_config_file.is_some() || self.name().is_some()
    }

    pub(crate) fn load(&self, entry: Option<&str>) -> Result<Credentials> {
        let cloud = local::load(self.os_client_config_file.as_deref(), self.name().or(entry))?;
        Ok(Credentials {
            data: Arc::new(cloud.data),
            entry: cloud.name,
            fallback_ca: None,
        })
    }
}
