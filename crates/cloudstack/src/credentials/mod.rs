//! Endpoints, keys and settings, from a Secret and from nothing else.
//!
//! The Secret holds either an INI file under `cloud-config`, or one key for each setting.

mod ini;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use cloud::http::Tls;
use cloud::{Error, Result};
use itertools::Itertools;
use secrecy::SecretString;
use url::Url;

use crate::provider_id::Form;
use ini::Section;

const INI_KEY: &str = "cloud-config";
const CA_KEY: &str = "ca.crt";
/// The name of the one environment of a format that names none.
const UNNAMED: &str = "default";

#[derive(Clone, Debug)]
pub(crate) struct Credentials {
    environments: BTreeMap<String, Environment>,
    pub provider_id_form: Form,
    pub labels: Labels,
    pub nics: Nics,
}

#[derive(Clone, Debug)]
pub(crate) struct Environment {
    pub name: String,
    pub access: Access,
    /// The default project, by name or ID. Empty for none.
    pub project: String,
    pub zone: Option<String>,
    pub region: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub url: Url,
    pub api_key: SecretString,
    pub secret_key: SecretString,
    pub tls: Tls,
}

/// Which labels or annotations of a Node say where its VM is.
#[derive(Clone, Debug, Default)]
pub(crate) struct Labels {
    pub environment: Option<String>,
    pub project: Option<String>,
    pub name: Option<String>,
}

/// Which NICs have a Node's addresses.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Nics {
    pub internal: i64,
    pub external: i64,
}

impl Credentials {
    pub(crate) fn read(given: &cloud::Credentials) -> Result<Self> {
        Self::from_secret(given).map_err(|error| error.context("the credentials Secret"))
    }

    fn from_secret(given: &cloud::Credentials) -> Result<Self> {
        let secret = &given.data;
        let ca = secret
            .get(CA_KEY)
            .map(Vec::as_slice)
            .or(given.fallback_ca.as_deref())
            .unwrap_or_default();
        match secret.get(INI_KEY) {
            Some(file) => Self::from_ini(&String::from_utf8_lossy(file), ca)
                .map_err(|error| error.context(INI_KEY)),
            None if secret.contains_key("api-url") => {
                let text = |value: &[u8]| {
                    String::from_utf8_lossy(value)
                        .trim_start_matches('\u{feff}')
                        .trim()
                        .into()
                };
                let keys = secret
                    .iter()
                    .map(|(key, value)| (key.clone(), text(value)))
                    .collect();
                Self::new(
                    &keys,
                    vec![Environment::read(UNNAMED, &keys, ca)?],
                    Form::ClusterApi,
                )
            }
            None => Err(Error::waiting(format!(
                "needs the keys api-url, api-key and secret-key, or an INI file under {INI_KEY}"
            ))),
        }
    }

    /// Each format implies the providerID of the tool that it comes from.
    fn from_ini(text: &str, ca: &[u8]) -> Result<Self> {
        let mut ini = ini::parse(text)?;
        let global = ini.remove(&("global".into(), None)).unwrap_or_default();
        let named: Vec<_> = (ini.iter())
            .filter(|((section, _), _)| section == "environment")
            .map(|((_, name), keys)| {
                let name = name.as_deref().unwrap_or(UNNAMED);
                Environment::read(name, keys, ca)
                    .map_err(|error| error.context(format_args!("environment {name:?}")))
            })
            .try_collect()?;
        if named.is_empty() {
            return Self::new(
                &global,
                vec![Environment::read(UNNAMED, &global, ca)?],
                Form::External,
            );
        }
        Self::new(&global, named, Form::Custom)
    }

    fn new(global: &Section, environments: Vec<Environment>, usual_form: Form) -> Result<Self> {
        let index = |key| match text(global, key) {
            Some(index) => index
                .parse()
                .map_err(|_| Error::waiting(format!("{key}: must be a whole number"))),
            None => Ok(0),
        };
        let form = text(global, "provider-id-format")
            .map(|form| form.parse::<Form>())
            .transpose();
        Ok(Self {
            environments: environments
                .into_iter()
                .map(|it| (it.name.clone(), it))
                .collect(),
            provider_id_form: form
                .map_err(|error| error.context("provider-id-format"))?
                .unwrap_or(usual_form),
            labels: Labels {
                environment: text(global, "environment-label"),
                project: text(global, "project-id-label"),
                name: text(global, "node-name-label"),
            },
            nics: Nics {
                internal: index("internal-ip-index")?,
                external: index("external-ip-index")?,
            },
        })
    }

    pub(crate) fn environment_names(&self) -> Vec<String> {
        self.environments.keys().cloned().collect()
    }

    /// An empty name stands for the only environment.
    pub(crate) fn environment(&self, name: &str) -> Result<&Environment> {
        let found = match name {
            "" => self.environments.values().exactly_one().ok(),
            _ => self.environments.get(name),
        };
        found.ok_or_else(|| {
            let known = self
                .environments
                .keys()
                .map(|name| format!("{name:?}"))
                .join(", ");
            Error::waiting(match name {
                "" => format!("no environment is named, and the credentials have several: {known}"),
                _ => format!("the credentials have no environment {name:?}, only {known}"),
            })
        })
    }
}

impl Environment {
    fn read(name: &str, keys: &Section, ca: &[u8]) -> Result<Self> {
        if name.contains('/') {
            return Err(Error::waiting(
                "the name is part of providerIDs, and may hold no slash",
            ));
        }
        let required = |key| {
            text(keys, key).ok_or_else(|| {
                Error::waiting(format!(
                    "{key}: is missing, and no environment variable stands in for it"
                ))
            })
        };
        let url = Url::parse(&required("api-url")?).ok();
        let url =
            url.filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        let insecure =
            flag(keys, "ssl-no-verify")? == Some(true) || flag(keys, "verify-ssl")? == Some(false);
        Ok(Self {
            name: name.into(),
            access: Access {
                url: url.ok_or_else(|| {
                    Error::waiting("api-url: must be like https://cloud.example.com/client/api")
                })?,
                api_key: required("api-key")?.into(),
                secret_key: required("secret-key")?.into(),
                tls: Tls {
                    extra_ca: ca.into(),
                    insecure,
                    identity: None,
                },
            },
            project: text(keys, "project-id").unwrap_or_default(),
            zone: text(keys, "zone"),
            region: text(keys, "region"),
        })
    }
}

fn text(keys: &Section, key: &str) -> Option<String> {
    keys.get(key).filter(|value| !value.is_empty()).cloned()
}

fn flag(keys: &Section, key: &str) -> Result<Option<bool>> {
    let read = |value: String| match value.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(Error::waiting(format!("{key}: must be true or false"))),
    };
    text(keys, key).map(read).transpose()
}
