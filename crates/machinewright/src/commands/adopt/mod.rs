//! `machinewright adopt`: makes Machines for servers that exist.
//!
//! Its only write is to create a Machine with a providerID. The operator does the rest.

mod surroundings;

use anyhow::{Context as _, bail, ensure};
use api::names::CLUSTER_LABEL;
use api::{Infrastructure, Machine};
use cloud::{Adoptable, CloudResource, Identity, Marked};
use itertools::Itertools;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use operator::orphans::Account;
use operator::runtime::{Error, Key};
use serde::Serialize;

use self::surroundings::Surroundings;
use super::{Outcome, WrongUsage, orphans};
use crate::kube_flags::ClusterFlags;
use crate::output::{OutputFlag, confirm, counted, note, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name or ID of a server
    #[arg(value_name = "SERVER", required = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    servers: Vec<String>,
    /// The Machine's name, for one server [default: its Node's, or else the server's]
    #[arg(long, value_name = "NAME", value_parser = super::console::machine_name)]
    name: Option<String>,
    /// The cluster's name [default: that of the other Machines]
    #[arg(long = "cluster", value_name = "NAME")]
    cluster_name: Option<String>,
    /// The Secret with the credentials [default: those that Machines and MachineSets name]
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
    /// The one cloud or environment of --secret to search [default: all]
    #[arg(long, value_name = "NAME", requires = "secret")]
    entry: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

#[derive(Serialize)]
struct Adoption {
    machine: Machine,
    /// What is deleted with the Machine from then on.
    taken: Vec<CloudResource>,
    left: Vec<CloudResource>,
}

pub(super) async fn execute(args: Args) -> anyhow::Result<Outcome> {
    if args.name.is_some() && args.servers.len() > 1 {
        bail!(WrongUsage("--name is for one server".into()));
    }
    let (client, namespace) = args.cluster.connect().await?;
    let namespace = namespace
        .ok_or_else(|| WrongUsage("a Machine is in one namespace: give -n, not -A".into()))?;
    let adoptions = prepare(&args, &client, &namespace).await?;
    let json = serde_json::json!({"adoptions": adoptions});
    args.output.print(&json, || as_table(&adoptions))?;
    if adoptions.is_empty() {
        return Ok(Outcome::Fine);
    }
    note(
        "Deleting a Machine deletes its server. Have the tool that made the server forget it, as \
         `terraform state rm` does.",
    );
    let question = format!("Make {}?", counted(adoptions.len(), "Machine"));
    if !args.yes && !confirm(&question, "Nothing was adopted.")? {
        return Ok(Outcome::Problems);
    }
    let api = Api::<Machine>::namespaced(client, &namespace);
    for Adoption { machine, .. } in &adoptions {
        let (name, created) = (
            machine.name_any(),
            api.create(&PostParams::default(), machine).await,
        );
        (created.map_err(Error::from)).with_context(|| format!("cannot create Machine {name}"))?;
        note(format!("machine/{name} created"));
    }
    Ok(Outcome::Fine)
}

/// Leaves out the servers that have their Machine, so that the command can be repeated.
async fn prepare(args: &Args, client: &Client, namespace: &str) -> anyhow::Result<Vec<Adoption>> {
    // A server that is not marked yet may be held from another namespace.
    let machines = match orphans::machines(client, None).await {
        Ok(all) => all,
        Err(_) => orphans::machines(client, Some(namespace)).await?,
    };
    let machines = machines.iter().map(|it| &*it.object).collect_vec();
    let surroundings = Surroundings::read(client, namespace).await?;
    let (secret, entry) = (args.secret.as_deref(), args.entry.as_deref());
    let accounts = orphans::accounts(client, Some(namespace), secret, entry).await?;
    let identity = Identity {
        namespace: namespace.to_owned(),
        cluster: cluster_name(args, client, namespace, &machines).await?,
        ..Identity::default()
    };

    let mut adoptions = Vec::<Adoption>::new();
    for wanted in &args.servers {
        let found = find(client, &accounts, &identity, wanted).await?;
        let holds = |it: &&Machine| it.server_id() == Some(&found.server.id);
        let planned = adoptions.iter().map(|it| &it.machine);
        let mut all = machines.iter().copied().chain(planned);
        if let Some(holder) = all.clone().find(holds) {
            note(format!(
                "{wanted} has the Machine {} already",
                Key::of(holder)
            ));
            continue;
        }
        let name = surroundings.name_for(&found.server, args.name.as_deref());
        let adoption = name.and_then(|name| Adoption::new(found, &name, &identity));
        let adoption = adoption.with_context(|| format!("server {wanted}"))?;
        let key = Key::of(&adoption.machine);
        ensure!(
            all.all(|it| Key::of(it) != key),
            "server {wanted}: the name of Machine {key} is taken; choose another with --name"
        );
        (surroundings.check(&adoption.machine)).with_context(|| format!("server {wanted}"))?;
        adoptions.push(adoption);
    }
    Ok(adoptions)
}

async fn cluster_name(
    args: &Args,
    client: &Client,
    namespace: &str,
    machines: &[&Machine],
) -> anyhow::Result<String> {
    if let Some(name) = &args.cluster_name {
        if name.is_empty() || api::labels::value(name) != *name {
            bail!(WrongUsage("--cluster must be the value of a label".into()));
        }
        return Ok(name.clone());
    }
    let infrastructure = Api::<Infrastructure>::all(client.clone());
    let infrastructure = infrastructure.get(Infrastructure::NAME).await.ok();
    let neighbours = (machines.iter()).filter(|it| it.namespace().as_deref() == Some(namespace));
    let usual = neighbours.filter_map(|it| it.cluster()).all_equal_value();
    let name = (infrastructure.as_ref()).and_then(|it| it.infrastructure_name());
    let remedy = "the Machines do not tell the cluster's name; give it with --cluster";
    Ok(name.or(usual.ok()).context(remedy)?.to_owned())
}

async fn find(
    client: &Client,
    accounts: &[Account],
    identity: &Identity,
    wanted: &str,
) -> anyhow::Result<Adoptable> {
    let mut found = Vec::new();
    for account in accounts {
        let Some(cloud) = account.provider.handover() else {
            continue;
        };
        let search = async {
            let credentials = operator::fetch_credentials(client, &account.location).await?;
            (cloud.find(&credentials, &account.location, identity, wanted)).await
        };
        // One that cannot be searched may hold a namesake.
        let context = || format!("cannot search {account}; choose with --secret and --entry");
        found.extend(search.await.with_context(context)?);
    }
    let found = found.into_iter().unique_by(|it| it.server.id.clone());
    match found.at_most_one() {
        Ok(Some(server)) => Ok(server),
        Ok(None) => bail!(
            "no server has the name or ID {wanted:?} in {}",
            accounts.iter().join(" or ")
        ),
        Err(several) => bail!(
            "several servers are named {wanted:?}; give one's ID: {}",
            several.map(|it| it.server.id).join(", ")
        ),
    }
}

impl Adoption {
    fn new(found: Adoptable, name: &str, identity: &Identity) -> anyhow::Result<Self> {
        let server = &found.server;
        if let Some(mark) = &server.mark {
            bail!(
                "it has the mark of a Machine in namespace {} of the installation {}; run \
                 `machinewright release` there, or see docs/recovery.md if that Machine is lost",
                mark.namespace,
                mark.installation
            );
        }
        ensure!(
            server.is_running_or_stopped(),
            "it is {}; try again when it runs, or is stopped",
            server.status
        );
        ensure!(
            server.clusters.is_empty() || server.clusters.contains(&identity.cluster),
            "its tags say that it belongs to the cluster {}; if that is this one, give that name \
             with --cluster, and otherwise have that cluster let go of it and remove those tags",
            server.clusters.join(" and ")
        );
        ensure!(
            operator::runtime::is_object_name(name),
            "its name does not do for a Machine; give one with --name"
        );
        let mut machine = Machine::new(name, Default::default());
        machine.metadata.namespace = Some(identity.namespace.clone());
        (machine.labels_mut()).insert(CLUSTER_LABEL.to_owned(), identity.cluster.clone());
        machine.spec.provider_id = Some(found.provider_id);
        machine.spec.provider_spec.value = Some(found.spec);
        let own = CloudResource::new(Marked::SERVER, &server.name, &server.id);
        Ok(Self {
            machine,
            taken: [own].into_iter().chain(found.taken).collect(),
            left: found.left,
        })
    }
}

fn as_table(adoptions: &[Adoption]) -> String {
    let rows = adoptions.iter().flat_map(|adoption| {
        let taken = adoption
            .taken
            .iter()
            .map(|it| (it, "is deleted with the Machine"));
        let left = adoption.left.iter().map(|it| (it, "is not taken over"));
        taken.chain(left).map(|(it, fate)| {
            let machine = adoption.machine.name_any();
            [
                machine,
                it.kind.into(),
                it.name.clone(),
                it.id.clone(),
                fate.into(),
            ]
        })
    });
    match adoptions {
        [] => "Nothing is left to adopt.".to_owned(),
        _ => table(["MACHINE", "KIND", "NAME", "ID", "FROM THEN ON"], rows),
    }
}
