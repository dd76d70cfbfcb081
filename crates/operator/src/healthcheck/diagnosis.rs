//! Words for a symptom, with the likely cause where a server booted and never joined.

use api::{condition, duration};
use kube::ResourceExt;

use super::verdict::Symptom;
use crate::fleet::Member;

/// What else is known about a Machine without a Node.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    pub(super) lacks_user_data: bool,
    /// A Node has the Machine's name.
    pub(super) has_namesake: bool,
    /// A kubelet asked for a certificate in the Machine's name, and has none yet.
    pub(super) awaits_certificate: bool,
}

pub(super) fn describe(
    member: &Member,
    symptom: &Symptom,
    machines: &[Member],
    evidence: impl Fn(&Member) -> Evidence,
) -> String {
    let obstacle = || {
        member
            .obstacle()
            .map(|it| it.to_string())
            .unwrap_or_default()
    };
    match symptom {
        Symptom::Failed => obstacle(),
        Symptom::NodeGone => "its Node is gone".to_owned(),
        Symptom::NodeCondition(state, timeout) => {
            format!(
                "its Node has {state}, which is tolerated for {}",
                duration::format(*timeout)
            )
        }
        Symptom::NoNode(timeout) => {
            let timeout = duration::format(*timeout);
            let server_ready = member
                .machine
                .condition(condition::INSTANCE_READY)
                .is_none_or(|it| it.is_true());
            if member.machine.provider_id().is_some() && server_ready {
                let cause = likely_cause(member, machines, evidence(member));
                format!("its server booted but did not join within {timeout}. {cause}")
            } else {
                format!(
                    "it has no Node after {timeout}, and its server is not up: {}",
                    obstacle()
                )
            }
        }
    }
}

fn likely_cause(member: &Member, machines: &[Member], evidence: Evidence) -> String {
    let console = format!(
        "See `machinewright console --namespace {} {}`",
        member.machine.namespace().unwrap_or_default(),
        member.name()
    );
    let twin_joined = || {
        let same_spec = |it: &&Member| it.machine.provider_spec() == member.machine.provider_spec();
        machines
            .iter()
            .filter(same_spec)
            .any(|it| it.node.is_some() && it.created() >= member.created())
    };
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
    } else if twin_joined() {
        format!(
            "Another Machine with the same spec has joined since, so suspect this server or its host. {console}"
        )
    } else {
        format!(
            "No Machine with the same spec has joined since, so suspect the image, the user data \
             or its token, or the route and security groups towards the API server. {console}"
        )
    }
}
