//! Whether a request matches a Machine.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use api::{Machine, Phase, ProviderStatus};
use jiff::SignedDuration;
use k8s_openapi::api::certificates::v1::CertificateSigningRequest as Csr;

use super::request::{AltName, NODE_USER_PREFIX, NODES_GROUP, Request};
use crate::{ownership, rebuild};

pub(super) const CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client-kubelet";
pub(super) const SERVING_SIGNER: &str = "kubernetes.io/kubelet-serving";
pub(super) const OPENSHIFT_USER: &str =
    "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";
pub(super) const OPENSHIFT_GROUPS: [&str; 3] = [
    "system:authenticated",
    "system:serviceaccounts",
    "system:serviceaccounts:openshift-machine-config-operator",
];
const TOKEN_USER_PREFIX: &str = "system:bootstrap:";
const TOKEN_GROUP: &str = "system:bootstrappers";
const OWN_TOKEN_GROUP: &str = "system:bootstrappers:machinewright";
/// How far the clocks of two API servers may differ.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Client,
    Serving,
}

impl Purpose {
    /// `None` for a request that is settled or not ours to judge, such as a Node's renewal of its
    /// client certificate.
    pub(super) fn of(csr: &Csr) -> Option<Self> {
        let mut conditions = csr
            .status
            .iter()
            .flat_map(|status| &status.conditions)
            .flatten();
        if conditions.any(|it| matches!(&*it.type_, "Approved" | "Denied" | "Failed")) {
            return None;
        }
        let user = user(csr);
        match &*csr.spec.signer_name {
            CLIENT_SIGNER if user == OPENSHIFT_USER || user.starts_with(TOKEN_USER_PREFIX) => {
                Some(Self::Client)
            }
            SERVING_SIGNER if user.starts_with(NODE_USER_PREFIX) => Some(Self::Serving),
            _ => None,
        }
    }

    fn usage(self) -> &'static str {
        match self {
            Self::Client => "client auth",
            Self::Serving => "server auth",
        }
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Serving => "serving",
        })
    }
}

pub(super) struct Facts<'a> {
    /// For a client certificate, the Machines named like the Node. Else those linked to it.
    pub(super) machines: &'a [Arc<Machine>],
    /// What the cloud gives that Machine's server besides the addresses in its status.
    pub(super) extra_addresses: &'a [IpAddr],
    pub(super) node_exists: bool,
    pub(super) join_window: Duration,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the usages are not those of a kubelet")]
    Usages,
    #[error("the requester's groups are not those of a kubelet")]
    Groups,
    #[error("no Machine matches the Node's name")]
    NoMachine,
    #[error("Machines in several namespaces match the Node's name")]
    SeveralMachines,
    #[error("the Machine has failed, is being deleted or has no claim to its server")]
    MachineUnfit,
    #[error("the Machine has no addresses yet")]
    NoAddresses,
    #[error("the Node's name is not among the Machine's: give the kubelet the Machine's name")]
    NodeName,
    #[error("a client certificate may carry no DNS name or IP address")]
    ClientAltNames,
    #[error("a Node of that name exists: delete it if it is stale")]
    NodeExists,
    #[error("the Machine already has a Node")]
    AlreadyJoined,
    #[error("the bootstrap token is not the one that was made for this Machine")]
    WrongToken,
    #[error("the request is older than the Machine")]
    TooEarly,
    #[error("the server came up longer ago than --join-window allows")]
    TooLate,
    #[error("the requester is another Node")]
    OtherNode,
    #[error("a serving certificate needs a DNS name or an IP address")]
    NoAltNames,
    #[error("{0:?} is not among the Machine's addresses")]
    ForeignAltName(String),
}

impl Refusal {
    /// An honest kubelet meets these when it is quicker than the operator.
    pub(super) fn is_passing(&self) -> bool {
        matches!(self, Self::NoMachine | Self::NoAddresses)
    }

    pub(super) fn is_foreign_ip(&self) -> bool {
        matches!(self, Self::ForeignAltName(name) if name.parse::<IpAddr>().is_ok())
    }
}

/// The Machine that vouches for the request.
pub(super) fn decide<'a>(
    csr: &Csr,
    purpose: Purpose,
    request: &Request,
    facts: &Facts<'a>,
) -> Result<&'a Machine, Refusal> {
    let mut usages = set(csr.spec.usages.as_deref());
    usages.remove("key encipherment");
    require(
        usages == ["digital signature", purpose.usage()].into(),
        Refusal::Usages,
    )?;

    let machine = match facts.machines {
        [] => return Err(Refusal::NoMachine),
        [machine] => machine,
        _ => return Err(Refusal::SeveralMachines),
    };
    let unfit = machine.is_deleting()
        || machine.phase() == Some(Phase::Failed)
        || ownership::is_refused(machine);
    require(!unfit, Refusal::MachineUnfit)?;
    require(!machine.addresses().is_empty(), Refusal::NoAddresses)?;
    // A link alone proves nothing: any kubelet can claim a booting Machine's providerID.
    require(has_name(machine, &request.node), Refusal::NodeName)?;

    match purpose {
        Purpose::Client => check_client(csr, request, machine, facts)?,
        Purpose::Serving => check_serving(csr, request, machine, facts)?,
    }
    Ok(machine)
}

fn check_client(
    csr: &Csr,
    request: &Request,
    machine: &Machine,
    facts: &Facts,
) -> Result<(), Refusal> {
    let groups = set(csr.spec.groups.as_deref());
    let token = user(csr).strip_prefix(TOKEN_USER_PREFIX);
    let genuine = match token {
        Some(_) => groups.contains(TOKEN_GROUP),
        None => groups == OPENSHIFT_GROUPS.into(),
    };
    require(genuine, Refusal::Groups)?;
    require(request.names.is_empty(), Refusal::ClientAltNames)?;
    require(machine.node_name().is_none(), Refusal::AlreadyJoined)?;
    require(!facts.node_exists, Refusal::NodeExists)?;

    // Our token is good for one Machine, and that Machine takes no other. It expires by itself.
    let recorded = ProviderStatus::of(machine).map_err(|_| Refusal::WrongToken)?;
    let issued = recorded.and_then(|status| status.join_token);
    if issued.is_some() || groups.contains(OWN_TOKEN_GROUP) {
        return require(
            issued.is_some() && token == issued.as_deref(),
            Refusal::WrongToken,
        );
    }

    // A credential that all servers share proves little, so the time has to fit too.
    let [asked, born] = [&csr.metadata, &machine.metadata].map(|meta| {
        meta.creation_timestamp
            .as_ref()
            .map(|time| time.0)
            .unwrap_or_default()
    });
    let up = ProviderStatus::server_first_seen(machine).unwrap_or(born);
    let up = up.max(rebuild::last_start(machine).unwrap_or(up));
    require(born.duration_since(asked) <= CLOCK_SKEW, Refusal::TooEarly)?;
    require(
        asked <= up || asked.duration_since(up).unsigned_abs() <= facts.join_window,
        Refusal::TooLate,
    )
}

fn check_serving(
    csr: &Csr,
    request: &Request,
    machine: &Machine,
    facts: &Facts,
) -> Result<(), Refusal> {
    let groups = set(csr.spec.groups.as_deref());
    require(
        groups.is_superset(&[NODES_GROUP, "system:authenticated"].into()),
        Refusal::Groups,
    )?;
    require(
        user(csr).strip_prefix(NODE_USER_PREFIX) == Some(&request.node),
        Refusal::OtherNode,
    )?;
    require(!request.names.is_empty(), Refusal::NoAltNames)?;
    request.names.iter().try_for_each(|name| match name {
        AltName::Dns(name) => require(
            has_name(machine, name),
            Refusal::ForeignAltName(name.clone()),
        ),
        AltName::Ip(ip) => {
            let mut ours = addresses(machine, &["InternalIP", "ExternalIP"]);
            require(
                ours.any(|text| text.parse() == Ok(*ip)) || facts.extra_addresses.contains(ip),
                Refusal::ForeignAltName(ip.to_string()),
            )
        }
    })
}

fn has_name(machine: &Machine, name: &str) -> bool {
    addresses(machine, &["InternalDNS", "ExternalDNS", "Hostname"])
        .any(|ours| ours.trim_end_matches('.').eq_ignore_ascii_case(name))
}

fn addresses<'a>(machine: &'a Machine, types: &[&str]) -> impl Iterator<Item = &'a str> {
    let matching = machine
        .addresses()
        .iter()
        .filter(|address| types.contains(&&*address.type_));
    matching.map(|address| &*address.address)
}

fn user(csr: &Csr) -> &str {
    csr.spec.username.as_deref().unwrap_or_default()
}

fn set(list: Option<&[String]>) -> BTreeSet<&str> {
    list.unwrap_or_default()
        .iter()
        .map(String::as_str)
        .collect()
}

fn require(holds: bool, otherwise: Refusal) -> Result<(), Refusal> {
    holds.then_some(()).ok_or(otherwise)
}
