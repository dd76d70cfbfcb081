//! `machinewright init`: a first pool and its Secrets, from a `clouds.yaml` and what its cloud offers.

mod manifests;

use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail};
use cloud::{Credentials, Identity, Problem, Vips, set_spec_key};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use self::manifests::{Join, Kind};
use super::{Outcome, WrongUsage};
use crate::kube_flags::namespace_name;
use crate::local_credentials::OpenStackFile;
use crate::output::{document, note};

const ALTERNATIVES_SHOWN: usize = 8;
const ROOT_VOLUME: &str = "rootVolume";
const ROOT_VOLUME_GIB: u32 = 50;
const MAX_NODES: u16 = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A MachineSet has a fixed size, and a NodePool follows the pods
    #[arg(long, default_value = "MachineSet", ignore_case = true)]
    kind: Kind,
    /// Write user data that joins a cluster of this kind [default: none]
    #[arg(
        long,
        value_name = "KIND",
        ignore_case = true,
        conflicts_with = "user_data"
    )]
    join: Option<Join>,
    /// Write what is secret to this file, so that the output can be committed
    #[arg(long, value_name = "FILE")]
    credentials_file: Option<PathBuf>,
    /// The name of the MachineSet or NodePool
    #[arg(long, default_value = "workers", value_parser = namespace_name)]
    name: String,
    /// The namespace that the operator watches
    #[arg(short, long, default_value = "machinewright", value_name = "NAME", value_parser = namespace_name)]
    namespace: String,
    /// The cluster's name. On OpenShift, its infrastructure name
    #[arg(long, default_value = "kubernetes", value_name = "NAME", value_parser = namespace_name)]
    cluster: String,
    /// How many servers to start with. For a NodePool, the fewest
    #[arg(long, default_value_t = 1, value_name = "N")]
    replicas: u16,
    /// The most servers of a NodePool [default: 10]
    #[arg(long, value_name = "N")]
    max_nodes: Option<u16>,
    /// May be repeated for a NodePool [default: the smallest with 2 GiB of memory]
    #[arg(long, value_name = "NAME")]
    flavor: Vec<String>,
    /// May be repeated for a NodePool [default: the cloud chooses]
    #[arg(long, value_name = "NAME")]
    zone: Vec<String>,
    /// Give the user data on a config drive, for a network without the metadata service
    #[arg(long)]
    config_drive: bool,
    /// Boot from a volume of this size [default: none, or 50 if the flavor has no disk]
    #[arg(long, value_name = "GIB", value_parser = clap::value_parser!(u32).range(1..))]
    root_volume: Option<u32>,
    /// [default: the newest]
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// [default: the first that is not external]
    #[arg(long, value_name = "NAME")]
    network: Option<String>,
    /// May be repeated [default: the project's default group]
    #[arg(long, value_name = "NAME")]
    security_group: Vec<String>,
    /// The key pair to log in with [default: none]
    #[arg(long, value_name = "NAME")]
    key_name: Option<String>,
    /// User data of your own, in place of --join [default: none]
    #[arg(long, value_name = "FILE")]
    user_data: Option<PathBuf>,
    #[command(flatten)]
    cloud: OpenStackFile,
}

pub(super) async fn execute(args: &Args) -> anyhow::Result<Outcome> {
    args.check()?;
    let credentials = args.cloud.load(None)?;
    let offer = openstack::offer(&credentials).await?;
    if args.kind == Kind::NodePool && args.flavor.is_empty() {
        note("--flavor: repeat it, so that the pool has some to choose from");
    }
    let flavors = match args.flavor.as_slice() {
        [] => vec![choose("flavor", None, &offer.flavors)?],
        given => given.iter().map(String::as_str).unique().collect(),
    };
    let (credentials_name, user_data_name) = (
        format!("{}-credentials", args.name),
        format!("{}-user-data", args.name),
    );
    let mut spec = json!({
        "apiVersion": "machine.openshift.io/v1alpha1",
        "kind": openstack::spec::KIND,
        "cloudsSecret": {"name": credentials_name},
        "cloudName": credentials.entry,
        "flavor": flavors.first(),
        "image": choose("image", args.image.as_ref(), &offer.images)?,
        "networks": [{"filter": {"name": choose("network", args.network.as_ref(), &offer.networks)?}}],
    });
    args.add_options(&mut spec, &offer.security_groups);

    let mut secrets = vec![args.secret(&credentials_name, &credentials.data)];
    let mut manifests = Vec::new();
    if let Some(path) = &args.user_data {
        let data = crate::manifest::read(path);
        let data = data.with_context(|| format!("--user-data {}", path.display()))?;
        secrets.push(args.secret(&user_data_name, &[("userData".to_owned(), data)].into()));
    } else if let Some(join) = args.join {
        manifests.push(args.join_secret(&user_data_name, join)?);
        note(format!("--join: {}", join.prerequisites()));
    } else {
        note(
            "--user-data: none given, and no --join, so the servers will boot but not join the cluster",
        );
    }
    if args.joins() {
        set_spec_key(&mut spec, "userDataSecret", json!({"name": user_data_name}));
    }

    let mut warnings = preview_all(args, &credentials, &spec, &flavors).await?;
    if args.root_volume.is_none() && warnings.iter().any(|warning| warning.path == ROOT_VOLUME) {
        note(format!(
            "--root-volume: chose {ROOT_VOLUME_GIB} GiB, since the flavor has no disk"
        ));
        set_spec_key(&mut spec, ROOT_VOLUME, json!({"diskSize": ROOT_VOLUME_GIB}));
        warnings = preview_all(args, &credentials, &spec, &flavors).await?;
    }
    for warning in warnings
        .into_iter()
        .map(cloud::Error::from)
        .unique_by(|it| it.message.clone())
    {
        note(format!("warning: {warning}"));
    }
    manifests.push(match args.kind {
        Kind::MachineSet => args.machine_set(&spec),
        Kind::NodePool => args.node_pool(&spec, &flavors),
    });
    if let Some(path) = &args.credentials_file {
        let (file, written) = (path.display(), manifests::write_secrets(path, &secrets));
        written.with_context(|| format!("--credentials-file {file}"))?;
        note(format!(
            "{file} holds the cloud's credentials. Apply it too, and keep it out of Git."
        ));
    } else {
        note("The output holds the cloud's credentials. Keep it private.");
        manifests.splice(..0, secrets);
    }
    document(serde_saphyr::to_string_multiple(&manifests)?.as_bytes())?;
    Ok(Outcome::Fine)
}

/// For each flavor in each zone.
async fn preview_all(
    args: &Args,
    credentials: &Credentials,
    spec: &Value,
    flavors: &[&str],
) -> anyhow::Result<Vec<Problem>> {
    let providers = crate::clouds::for_commands();
    let provider = providers
        .for_spec(spec)
        .context("this build has no OpenStack provider")?;
    let (identity, vips, count) = (args.identity(), Vips::default(), args.replicas.into());
    let zones = args.zone.iter().map(Some).pad_using(1, |_| None);
    let mut warnings = Vec::new();
    for (flavor, zone) in iproduct!(flavors, zones) {
        let mut spec = spec.clone();
        set_spec_key(&mut spec, "flavor", *flavor);
        set_spec_key(&mut spec, "availabilityZone", json!(zone));
        let preview = provider.preview(credentials, &spec, &identity, &vips, count);
        warnings.extend(preview.await.map_err(Problem::summarize)?.warnings);
    }
    Ok(warnings)
}

fn choose<'a>(
    flag: &str,
    given: Option<&'a String>,
    offered: &'a [String],
) -> anyhow::Result<&'a str> {
    match (given, offered) {
        (Some(given), _) => Ok(given),
        (None, [first, rest @ ..]) => {
            note(format!("--{flag}: chose {first}{}", others(rest)));
            Ok(first)
        }
        (None, []) => {
            bail!("the project has no usable {flag}; make one, or name one with --{flag}")
        }
    }
}

fn others(names: &[String]) -> String {
    if names.is_empty() {
        return String::new();
    }
    let more = if names.len() > ALTERNATIVES_SHOWN {
        ", ..."
    } else {
        ""
    };
    format!(
        " (there is also {}{more})",
        names.iter().take(ALTERNATIVES_SHOWN).join(", ")
    )
}

impl Args {
    fn identity(&self) -> Identity {
        Identity {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            cluster: self.cluster.clone(),
            ..Identity::default()
        }
    }

    fn joins(&self) -> bool {
        self.join.is_some() || self.user_data.is_some()
    }

    fn check(&self) -> Result<(), WrongUsage> {
        let is_pool = self.kind == Kind::NodePool;
        let problem = if is_pool && !self.joins() {
            "a NodePool's servers must join the cluster: add --join or --user-data"
        } else if !is_pool && (self.flavor.len() > 1 || self.zone.len() > 1) {
            "a MachineSet has one flavor and one zone: give one, or add --kind NodePool"
        } else if !is_pool && self.max_nodes.is_some() {
            "--max-nodes needs --kind NodePool"
        } else if self.max_nodes.is_some_and(|most| most < self.replicas) {
            "--replicas must not exceed --max-nodes"
        } else if !self.zone.iter().all_unique() {
            "name each --zone once"
        } else if self.credentials_file.as_deref() == Some(Path::new("-")) {
            "--credentials-file needs a file; without it, everything goes to standard output"
        } else {
            return Ok(());
        };
        Err(WrongUsage(problem.into()))
    }

    fn add_options(&self, spec: &mut Value, offered_groups: &[String]) {
        if self.security_group.is_empty() {
            let others = others(offered_groups);
            note(format!(
                "--security-group: none chosen, so the default applies{others}"
            ));
        }
        let groups = Vec::from_iter(self.security_group.iter().map(|it| json!({"name": it})));
        let options = [
            ("keyName", self.key_name.as_ref().map(|it| json!(it))),
            (
                ROOT_VOLUME,
                self.root_volume.map(|it| json!({"diskSize": it})),
            ),
            (
                "securityGroups",
                (!groups.is_empty()).then(|| groups.into()),
            ),
            ("availabilityZone", self.zone.first().map(|it| json!(it))),
            ("configDrive", self.config_drive.then_some(true.into())),
        ];
        for (key, value) in options {
            if let Some(value) = value {
                set_spec_key(spec, key, value);
            }
        }
    }
}
