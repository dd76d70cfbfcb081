//! The likely cause of a server that booted and never joined.

use kube::ResourceExt;

use crate::fleet::Member;
use crate::rebuild::installed_at;
use crate::runtime::{Context, Index, Key};

/// What else is known about a Machine without a Node.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Evidence {
    pub(crate) lacks_user_data: bool,
    /// A Node has the Machine's name.
    pub(crate) has_namesake: bool,
    /// A kubelet asked for a certificate in the Machine's name, and has none yet.
    pub(crate) awaits_certificate: bool,
}

impl Evidence {
    pub(crate) fn gather(context: &Context, member: &Member) -> Self {
        Self {
            lacks_user_data: member.machine.provider_spec().is_some_and(|spec| {
                let provider = context.providers.for_spec(spec);
                provider.is_some_and(|provider| matches!(provider.bootstrap(spec), Ok(None)))
            }),
            has_namesake: context.nodes.get(&Key::cluster(member.name())).is_some(),
            awaits_certificate: !context.csrs.find(Index::NodeName, member.name()).is_empty(),
        }
    }
}

pub(crate) fn likely_cause(member: &Member, machines: &[Member], evidence: Evidence) -> String {
    let console = format!(
        "See `machinewright console --explain --namespace {} {}`",
        member.machine.namespace().unwrap_or_default(),
        member.name()
    );
    let is_twin = |it: &&Member| it.machine.provider_spec() == member.machine.provider_spec();
    let joined = machines.iter().filter(|it| it.node.is_some());
    let newest_twin = joined.filter(is_twin).map(installed_at).max();
    if evidence.has_namesake {
        "A Node of its name exists but is not linked: compare its providerID and addresses with \
         the Machine's, and delete it if it is a leftover"
            .to_owned()
    } else if evidence.awaits_certificate {
        "Its kubelet reached the API server, but its certificate request is not approved: \
         see `kubectl get csr`"
            .to_owned()
    } else if evidence.lacks_user_data {
        "The provider spec names no user data, so nothing tells the server to join".to_owned()
    } else if newest_twin.is_some_and(|created| created >= installed_at(member)) {
        format!(
            "Another Machine with the same spec has joined since, so suspect this server or its host. {console}"
        )
    } else {
        let lead = match newest_twin {
            Some(_) => {
                "An older Machine with the same spec did join, so this one may only be slow. Otherwise"
            }
            None => "No Machine with the same spec has joined, so",
        };
        format!(
            "{lead} suspect the image, the user data or its token, or the route and security \
             groups towards the API server. {console}"
        )
    }
}
