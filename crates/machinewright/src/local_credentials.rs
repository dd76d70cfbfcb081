//! Credentials from the user's own machine, for commands that need no cluster.

use std::path::PathBuf;
use std::sync::Arc;

use cloud::{Credentials, Error, Result};

use crate::manifest;

#[derive(clap::Args)]
pub(crate) struct LocalCredentials {
    /// OpenStack's clouds.yaml [default: where the openstack command looks]
    #[arg(long, value_name = "FILE")]
    os_client_config_file: Option<PathBuf>,
    /// The entry of clouds.yaml [default: the spec's cloudName]
    #[arg(long, value_name = "NAME", env = "OS_CLOUD")]
    os_cloud: Option<String>,
    /// CloudStack's cloud-config file
    #[arg(long, value_name = "FILE")]
    cloudstack_config: Option<PathBuf>,
}

impl LocalCredentials {
    /// What a Secret would hold for a spec of this `kind` that names `entry`.
    pub(crate) fn load(&self, kind: &str, entry: &str) -> Result<Credentials> {
        let (entry, data) = if kind == openstack::spec::KIND {
            let name = self
                .os_cloud
                .as_deref()
                .filter(|name| !name.is_empty())
                .unwrap_or(entry);
            let cloud = openstack::credentials::local::load(
                self.os_client_config_file.as_deref(),
                Some(name),
            )?;
            (cloud.name, cloud.data)
        } else {
            let path = self
                .cloudstack_config
                .as_ref()
                .ok_or_else(|| Error::waiting("name a file with --cloudstack-config"))?;
            let file = manifest::read(path)
                .map_err(|error| Error::waiting(format!("{}: {error}", path.display())))?;
            (entry.to_owned(), [("cloud-config".to_owned(), file)].into())
        };
        Ok(Credentials {
            data: Arc::new(data),
            entry,
            fallback_ca: None,
        })
    }
}
