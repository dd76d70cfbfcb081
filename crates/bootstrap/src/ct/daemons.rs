//! Docker, etcd, flannel and the metadata agent, each of which becomes a unit with a drop-in.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Error;
use super::options::{ETCD, FLANNEL, Options, Release};
use super::shape::{Object, Rule, Shape, Shape::*, camel_case, is_on, read_fields, text};

pub(super) fn metadata_units() -> [Value; 2] {
    let dropins = json!([{
        "name": "20-clct-provider-override.conf",
        "contents": "[Service]\nEnvironment=COREOS_METADATA_OPT_PROVIDER=--provider=openstack-metadata",
    }]);
    [
        json!({ "name": "coreos-metadata.service", "dropins": dropins }),
        json!({ "name": "coreos-metadata-sshkeys@.service", "enabled": true, "dropins": dropins }),
    ]
}

fn unit(service: &str, drop_in: &str, contents: &str) -> Value {
    json!({
        "name": format!("{service}.service"),
        "enable": true,
        "dropins": [{ "name": format!("20-clct-{drop_in}.conf"), "contents": contents }],
    })
}

pub(super) const DOCKER: Shape = Custom(|written, path| {
    let docker = read_fields(&[("flags", List(&Text))], written, path)?;
    let flags = docker
        .get("flags")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    let flags = flags.filter_map(Value::as_str).join(" ");
    Ok(unit(
        "docker",
        "docker",
        &format!("[Service]\nEnvironment=\"DOCKER_OPTS={flags}\""),
    ))
});

pub(super) fn etcd(written: &Value, path: &str) -> Result<Value, Error> {
    const DAEMON: Daemon = Daemon {
        name: "etcd",
        releases: &[(2, 3), (3, 0), (3, 1), (3, 2), (3, 3)],
        default_release: (3, 0),
        options: ETCD,
        settings: &[("version", Text)],
    };
    let (_, contents) = DAEMON.read(written, path)?;
    Ok(unit("etcd-member", "etcd-member", &contents))
}

pub(super) fn flannel(written: &Value, path: &str) -> Result<Value, Error> {
    const DAEMON: Daemon = Daemon {
        name: "flannel",
        releases: &[(0, 5), (0, 6), (0, 7)],
        default_release: (0, 6),
        options: FLANNEL,
        settings: &[("version", Text), ("network_config", Text)],
    };
    let (flannel, mut contents) = DAEMON.read(written, path)?;
    let network = text(&flannel, "networkConfig");
    if !network.is_empty() {
        if serde_json::from_str::<Object>(network).is_err() {
            return Err(Error::new(path, "network_config must be a JSON object"));
        }
        if is_on(&flannel, "kubeSubnetMgr") {
            return Err(Error::new(
                path,
                "takes network_config or kube_subnet_mgr, not both",
            ));
        }
        let flags = [
            ("etcdEndpoints", "endpoints"),
            ("etcdCafile", "ca-file"),
            ("etcdCertfile", "cert-file"),
            ("etcdKeyfile", "key-file"),
        ];
        let flags = flags
            .iter()
            .filter_map(|(key, flag)| Some(format!(" --{flag}={}", argument(flannel.get(*key)?))))
            .join("");
        contents += &format!(
            "\nExecStartPre=/usr/bin/etcdctl{flags} set /coreos.com/network/config {}",
            quote(network)
        );
    }
    Ok(unit("flanneld", "flannel", &contents))
}

/// A daemon that is started through its wrapper script, with one flag for each option.
struct Daemon {
    name: &'static str,
    releases: &'static [Release],
    default_release: Release,
    options: Options,
    /// The keys that are not flags.
    settings: &'static [(&'static str, Shape)],
}

impl Daemon {
    /// The converted section, and its drop-in.
    fn read(&self, written: &Value, path: &str) -> Result<(Object, String), Error> {
        let version = written.get("version").and_then(Value::as_str);
        let release = version.map_or(Some(self.default_release), release_of);
        let release = release
            .filter(|release| self.releases.contains(release))
            .ok_or_else(|| {
                let known = self
                    .releases
                    .iter()
                    .map(|(major, minor)| format!("{major}.{minor}.N"))
                    .join(", ");
                Error::new(path, format!("version must be one of {known}"))
            })?;
        let options = self
            .options
            .iter()
            .filter(|(_, _, since)| *since <= release);
        let mut options = options
            .map(|(key, shape, _)| (*key, Optional(shape)))
            .collect_vec();
        // Only etcd 2 gets its flags in alphabetical order.
        if release.0 == 2 {
            options.sort_by_key(|(key, _)| *key);
        }
        let section = read_fields(&[self.settings, &options].concat(), written, path)?;

        let flags = options
            .iter()
            .filter_map(|(key, _)| Some(flag(key, section.get(&camel_case(key))?, release)))
            .join("");
        let mut contents = String::from(if flags.contains(['{', '}']) {
            AFTER_METADATA
        } else {
            "[Service]\n"
        });
        let flags = substitute(&flags).map_err(|problem| Error::new(path, problem))?;
        let (name, prefix) = (self.name, self.name.to_uppercase());
        contents.extend(
            version.map(|version| format!("Environment=\"{prefix}_IMAGE_TAG=v{version}\"\n")),
        );
        contents +=
            &format!("ExecStart=\nExecStart=/usr/lib/coreos/{name}-wrapper ${prefix}_OPTS{flags}");
        Ok((section, contents))
    }
}

const AFTER_METADATA: &str = "[Unit]\nRequires=coreos-metadata.service\nAfter=coreos-metadata.service\n\n\
    [Service]\nEnvironmentFile=/run/metadata/coreos\n";

fn release_of(version: &str) -> Option<Release> {
    let numbers = version
        .split(['-', '+'])
        .next()?
        .split('.')
        .map(|number| number.parse().ok());
    let (major, minor, patch) = numbers.collect_tuple()?;
    patch.and(major.zip(minor))
}

fn flag(key: &str, value: &Value, release: Release) -> String {
    let name = if key == "interface" { "iface" } else { key };
    let value = match value.as_str() {
        // It was a number until it gained units.
        Some(hours)
            if key == "auto_compaction_retention"
                && release < (3, 3)
                && hours.parse::<i64>().is_ok() =>
        {
            hours.to_owned()
        }
        _ => argument(value),
    };
    format!(" \\\n  --{}={value}", name.replace('_', "-"))
}

fn argument(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), quote)
}

/// In double quotes, with the escapes that Go writes and systemd reads.
pub(super) fn quote(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
        _ if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        _ => c.to_string(),
    });
    format!("\"{}\"", escaped.format(""))
}

/// Turns dynamic data such as `{HOSTNAME}` into the variables that the metadata agent sets.
fn substitute(mut flags: &str) -> Rule<String> {
    let mut result = String::new();
    while let Some((before, rest)) = flags.split_once('{')
        && let Some((name, after)) = rest.split_once('}')
    {
        let variable = match name {
            "HOSTNAME" => "HOSTNAME",
            "PRIVATE_IPV4" => "IPV4_LOCAL",
            "PUBLIC_IPV4" => "IPV4_PUBLIC",
            _ => {
                return Err(
                    "the only dynamic data are {HOSTNAME}, {PRIVATE_IPV4} and {PUBLIC_IPV4}",
                );
            }
        };
        result += &format!("{before}${{COREOS_OPENSTACK_{variable}}}");
        flags = after;
    }
    Ok(result + flags)
}
