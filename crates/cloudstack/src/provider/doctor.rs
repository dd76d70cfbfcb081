//! Whether Machines will work with these keys. Only reads.

use cloud::http::{self, Lane, Limiter, Metrics, Request, Settings};
use cloud::{Finding, Result};
use futures::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::CloudStack;
use crate::catalog::{self, Kind};
use crate::client::Command;
use crate::credentials::Access;
use crate::session::{Project, Session};

const OLDEST: (u32, u32) = (4, 18);
/// No Machine can be made and deleted without these.
const NEEDED: [&str; 8] = [
    "deployVirtualMachine",
    "listVirtualMachines",
    "destroyVirtualMachine",
    "queryAsyncJobResult",
    "listVolumes",
    "listZones",
    "listTemplates",
    "listServiceOfferings",
];
/// Each with what needs it.
const OPTIONAL: [(&str, &str); 11] = [
    ("createTags", "tags and data disks"),
    ("deleteTags", "edits of tags"),
    ("deleteVolume", "data disks"),
    ("listDiskOfferings", "data disks"),
    ("listNetworks", "networks"),
    ("listSSHKeyPairs", "key pairs"),
    ("listAffinityGroups", "affinity groups"),
    ("listSecurityGroups", "security groups"),
    ("updateVirtualMachine", "adoption"),
    ("stopVirtualMachine", "repairs"),
    ("startVirtualMachine", "repairs"),
];
/// Our name for each limit, and how the fields of an account or project begin.
const ASK: &str = "ask the cloud's administrator to allow it in the keys' role";

pub(super) async fn diagnose(cloud: &CloudStack, given: &cloud::Credentials) -> Vec<Finding> {
    let remedy = "correct the credentials: see docs/cloudstack.md";
    let session = match cloud.sessions.open(given).await {
        Ok(session) => session,
        Err(error) => return vec![Finding::failed("login", &error, remedy)],
    };
    let access = &session.environment.access;
    let (project, offset) = futures::join!(session.project_or_default(""), clock_offset(access));
    // Also after a refusal, since a wrong clock makes every signature expire.
    let clock = offset.ok().map(|it| Finding::of_clock("CloudStack", it));
    let project = match project {
        Ok(project) => project,
        Err(error) => {
            return [Finding::failed("login", &error, remedy)]
                .into_iter()
                .chain(clock)
                .collect();
        }
    };
    // The rest of a URL may hold a password.
    let origin = access.url.origin().ascii_serialization();
    let login = Finding::ok("login", format!("{} at {origin}", project.describe()));
    let (version, zones, rights, expunging, quota) = futures::join!(
        version(&session),
        zones(&project),
        rights(&session),
        expunging(&session),
        quota(&project),
    );
    let insecure = access.tls.insecure.then(Finding::of_unverified_tls);
    let findings = [login].into_iter().chain(insecure).chain([version, zones]);
    findings
        .chain(rights)
        .chain([expunging, quota])
        .chain(clock)
        .collect()
}

/// The request is not signed, since the refusal has a date too.
async fn clock_offset(access: &Access) -> Result<Option<SignedDuration>> {
    let settings = Settings::default();
    let client = http::Client::new(&access.url, &access.tls, &settings, Metrics::default())?;
    let mut url = access.url.clone();
    url.set_query(Some("command=listCapabilities&response=json"));
    let request = Request::new("cloudstack", "listCapabilities", ::http::Method::GET, url);
    let offset =
        |reply: &http::Reply| Ok(reply.date().map(|it| it.duration_since(Timestamp::now())));
    (client.send(&Limiter::new(&settings), &Lane::Poll, &request, offset)).await
}

async fn version(session: &Session) -> Finding {
    match session
        .client
        .call::<Value>(&Command::new("listCapabilities"))
        .await
    {
        Ok(reply) => {
            let version = reply.pointer("/capability/cloudstackversion");
            judge_version(version.and_then(Value::as_str).unwrap_or("unknown"))
        }
        Err(error) => Finding::failed("version", &error, ASK).as_warning(),
    }
}

fn judge_version(version: &str) -> Finding {
    let mut numbers = version
        .split('.')
        .map_while(|number| number.parse::<u32>().ok());
    let message = format!("CloudStack {}", http::printable(version));
    if numbers
        .next()
        .zip(numbers.next())
        .is_some_and(|it| it < OLDEST)
    {
        let remedy = format!(
            "upgrade to {}.{} or later, or try a Machine first",
            OLDEST.0, OLDEST.1
        );
        return Finding::warning(
            "version",
            format!("{message} is older than we support"),
            remedy,
        );
    }
    Finding::ok("version", message)
}

async fn zones(project: &Project) -> Finding {
    match catalog::list(&project.client, Kind::Zone, None).await {
        Ok(zones) if zones.is_empty() => Finding::error(
            "zones",
            "these keys see no zone",
            "ask the cloud's administrator for one",
        ),
        Ok(zones) => {
            let names = Vec::from_iter(zones.into_iter().map(|zone| zone.name));
            Finding::ok("zones", http::printable(&names.join(", ")))
        }
        Err(error) => Finding::failed("zones", &error, ASK),
    }
}

async fn rights(session: &Session) -> Vec<Finding> {
    let commands = NEEDED
        .into_iter()
        .chain(OPTIONAL.map(|(command, _)| command));
    let asked = commands
        .clone()
        .map(|command| session.client.role_allows(command));
    let answers = match try_join_all(asked).await {
        Ok(answers) => answers,
        Err(error) => return vec![Finding::failed("rights", &error, ASK).as_warning()],
    };
    if answers.contains(&None) {
        return vec![Finding::warning(
            "rights",
            "cannot be told, since the role lacks listApis",
            "compare the role with the commands in docs/cloudstack.md",
        )];
    }
    let lacking = commands
        .zip(answers)
        .filter(|(_, allowed)| *allowed == Some(false));
    judge_rights(&Vec::from_iter(lacking.map(|(command, _)| command)))
}

fn judge_rights(lacking: &[&str]) -> Vec<Finding> {
    if lacking.is_empty() {
        return vec![Finding::ok(
            "rights",
            "the role allows every command that Machines use",
        )];
    }
    let needed = Vec::from_iter(NEEDED.into_iter().filter(|it| lacking.contains(it))).join(", ");
    let optional = OPTIONAL.into_iter().filter(|(it, _)| lacking.contains(it));
    let optional =
        Vec::from_iter(optional.map(|(it, purpose)| format!("{it} (for {purpose})"))).join(", ");
    let finding =
        |commands: &String| Finding::error("rights", format!("the role lacks {commands}"), ASK);
    let needed = (!needed.is_empty()).then(|| finding(&needed));
    let optional = (!optional.is_empty()).then(|| finding(&optional).as_warning());
    needed.into_iter().chain(optional).collect()
}

async fn expunging(session: &Session) -> Finding {
    let remedy =
        "ask the cloud's administrator for allow.user.expunge.recover.vm and expungeVirtualMachine";
    match session.may_expunge().await {
        Ok(true) => Finding::ok("expunging", "nothing shows that it is forbidden"),
        Ok(false) => Finding::warning(
            "expunging",
            "not allowed, so a deleted Machine's VM keeps its name and address for a while",
            remedy,
        ),
        Err(error) => Finding::failed("expunging", &error, remedy).as_warning(),
    }
}

async fn quota(project: &Project) -> Finding {
    match super::offerings::usages(project).await {
        Ok(usages) => Finding::of_quota(&usages),
        Err(error) => Finding::failed("quota", &error, ASK).as_warning(),
    }
}

#[cfg(test)]
mod tests {
    use cloud::Severity;

    use super::*;

    #[test]
    fn only_a_version_that_is_known_to_be_old_is_a_warning() {
        let cases = [
            ("4.9.3", Severity::Warning),
            ("4.18.0.0", Severity::Ok),
            ("4.22.0.0-SNAPSHOT", Severity::Ok),
            ("unknown", Severity::Ok),
        ];
        for (version, severity) in cases {
            assert_eq!(judge_version(version).severity, severity, "{version}");
        }
    }
}
