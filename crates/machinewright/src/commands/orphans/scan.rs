//! Compares the clouds' marked resources with the cluster's Machines.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context as _, bail};
use api::{CredentialsLocation, Machine, MachineSet};
use cloud::{Credentials, Marked, OrphanFilter, Providers};
use itertools::Itertools;
use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;
use operator::orphans::Account;
use operator::runtime::{Error, Guarded, Installation, Key};

use super::Args;
use crate::kube_flags::within;
use crate::output::note;

pub(super) struct Scanner {
    client: Client,
    namespace: Option<String>,
    installation: Installation,
    grace: Duration,
    accounts: Vec<(Account, cloud::Result<Credentials>)>,
    /// By a resource's ID, the index of the first account that showed it.
    homes: RefCell<HashMap<String, usize>>,
}

pub(super) struct Scan {
    pub orphans: Vec<Marked>,
    /// One for each account that could not be read.
    pub problems: Vec<String>,
    gone: HashSet<String>,
}

impl Scan {
    pub(super) fn is_gone(&self, resource: &Marked) -> bool {
        self.gone.contains(&resource.id)
    }
}

impl Scanner {
    pub(super) async fn new(args: &Args) -> anyhow::Result<Self> {
        let (client, namespace) = args.cluster.connect().await?;
        let (secret, entry) = (args.secret.as_deref(), args.entry.as_deref());
        let accounts = accounts(&client, namespace.as_deref(), secret, entry).await?;
        let mut opened = Vec::new();
        for account in accounts {
            let credentials = operator::fetch_credentials(&client, &account.location).await;
            opened.push((account, credentials));
        }
        Ok(Self {
            installation: Installation::fetch(&client, args.clone.cloned_at)
                .await
                .context("cannot read the cluster's ID")?,
            client,
            namespace,
            grace: args.grace,
            accounts: opened,
            homes: RefCell::default(),
        })
    }

    pub(super) async fn scan(&self) -> anyhow::Result<Scan> {
        let (mut marked, mut problems, mut read) = (Vec::new(), Vec::new(), HashSet::new());
        for (index, (account, credentials)) in self.accounts.iter().enumerate() {
            let resources = account.provider.marked_resources();
            match async { resources.marked(&credentials.clone()?).await }.await {
                Ok(found) => {
                    for resource in &found {
                        self.homes
                            .borrow_mut()
                            .entry(resource.id.clone())
                            .or_insert(index);
                    }
                    read.insert(index);
                    marked.extend(found);
                }
                Err(error) => problems.push(format!("{account} was not searched: {error}")),
            }
        }
        let machines = machines(&self.client, self.namespace.as_deref()).await?;
        let filter = OrphanFilter {
            installations: &self.installation.ids(),
            namespace: self.namespace.as_deref(),
            machines: &machines.iter().map(|it| &*it.object).collect_vec(),
            grace: self.grace,
            now: Timestamp::now(),
        };
        let present: HashSet<_> = marked.iter().map(|resource| &resource.id).collect();
        let homes = self.homes.borrow();
        let gone = homes
            .iter()
            .filter(|(id, home)| read.contains(*home) && !present.contains(id));
        Ok(Scan {
            orphans: filter.orphans(&marked),
            problems,
            gone: gone.map(|(id, _)| id.clone()).collect(),
        })
    }

    pub(super) async fn discard(&self, resource: &Marked) -> cloud::Result<()> {
        let home = self
            .homes
            .borrow()
            .get(&resource.id)
            .and_then(|index| self.accounts.get(*index));
        let (account, credentials) =
            home.ok_or_else(|| cloud::Error::transient("no account has shown it"))?;
        account
            .provider
            .marked_resources()
            .discard(&credentials.clone()?, resource)
            .await
    }
}

/// Those in a Secret, or else those that Machines and sets name.
pub(crate) async fn accounts(
    client: &Client,
    namespace: Option<&str>,
    secret: Option<&str>,
    entry: Option<&str>,
) -> anyhow::Result<Vec<Account>> {
    let providers = crate::clouds::for_commands();
    match secret.zip(namespace) {
        Some((name, namespace)) => {
            in_secret(client, &providers, Key::new(namespace, name), entry).await
        }
        None => in_use(client, &providers, namespace).await,
    }
}

/// A Machine that cannot be decoded owns its resources all the same.
pub(crate) async fn machines(
    client: &Client,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Guarded<Machine>>> {
    let list = within::<Guarded<Machine>>(client, namespace)
        .list(&ListParams::default())
        .await;
    let list = list.map_err(Error::from).context("cannot list Machines")?;
    Ok(list.items)
}

fn warn_of_malformed<K: kube::Resource<DynamicType = ()> + Clone>(objects: &[Guarded<K>]) {
    for object in objects {
        if let Some(problem) = &object.problem {
            let warning = format!(
                "{} {} cannot be read: {problem}",
                K::kind(&()),
                Key::of(object)
            );
            note(format!("warning: {warning}"));
        }
    }
}

async fn in_use(
    client: &Client,
    providers: &Providers,
    namespace: Option<&str>,
) -> anyhow::Result<Vec<Account>> {
    let machines = machines(client, namespace).await?;
    let sets = within::<Guarded<MachineSet>>(client, namespace)
        .list(&ListParams::default())
        .await;
    let sets = match sets.map_err(Error::from) {
        Err(error) if error.is_not_found() => Vec::new(),
        sets => sets.context("cannot list MachineSets")?.items,
    };
    warn_of_malformed(&machines);
    warn_of_malformed(&sets);
    let machines = machines.iter().map(|it| &*it.object).collect_vec();
    let sets = sets.iter().map(|it| &*it.object).collect_vec();
    let accounts = Account::all(providers, &machines, &sets);
    if accounts.is_empty() {
        bail!(
            "no Machine or MachineSet names any cloud credentials; name their Secret with --secret"
        );
    }
    Ok(accounts)
}

async fn in_secret(
    client: &Client,
    providers: &Providers,
    secret: Key,
    only: Option<&str>,
) -> anyhow::Result<Vec<Account>> {
    let location = |entry| CredentialsLocation {
        namespace: secret.namespace.clone(),
        name: secret.name.clone(),
        entry,
    };
    let credentials = operator::fetch_credentials(client, &location(String::new())).await?;
    let mut accounts = Vec::new();
    for provider in providers.iter() {
        let entries = provider
            .marked_resources()
            .entries(&credentials)
            .into_iter();
        accounts.extend(
            entries
                .filter(|entry| only.is_none_or(|only| only == entry))
                .map(|entry| Account {
                    provider: provider.clone(),
                    location: location(entry),
                    named_by: secret.clone(),
                }),
        );
    }
    if accounts.is_empty() {
        bail!(
            "Secret {secret} holds no readable cloud credentials{}",
            only.map(|only| format!(" named {only:?}"))
                .unwrap_or_default()
        );
    }
    Ok(accounts)
}
