//! `machinewright orphans`: cloud resources that carry this cluster's mark and have no Machine.

mod scan;

use std::collections::{HashMap, HashSet};
use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use cloud::Marked;
use cloud::http::Cause;
use jiff::Timestamp;
use operator::runtime::positive_duration;
use serde_json::json;

use self::scan::Scanner;
pub(super) use self::scan::{accounts, machines};
use super::Outcome;
use crate::kube_flags::{CloneFlag, ClusterFlags};
use crate::logging;
use crate::output::{Format, OutputFlag, age, confirm, escaped_json, note, table};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Spare whatever is younger than this
    #[arg(long, default_value = "10m", value_name = "TIME", value_parser = api::duration::parse)]
    grace: Duration,
    /// Search with this Secret's credentials [default: those that Machines and MachineSets name]
    #[arg(long, value_name = "NAME", conflicts_with = "all_namespaces")]
    secret: Option<String>,
    /// The one cloud or environment of --secret to search [default: all]
    #[arg(long, value_name = "NAME", requires = "secret")]
    entry: Option<String>,
    /// Delete what is listed, after asking
    #[arg(long)]
    delete: bool,
    /// Do not ask
    #[arg(short, long, requires = "delete")]
    yes: bool,
    /// How long the deletion may take
    #[arg(long, default_value = "5m", value_name = "TIME", value_parser = positive_duration)]
    timeout: Duration,
    /// How often the deletion's progress is checked
    #[arg(long, default_value = "2s", value_name = "TIME", value_parser = positive_duration)]
    poll_interval: Duration,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    clone: CloneFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> anyhow::Result<Outcome> {
    logging::init_audit(args.output.format.into());
    let scanner = Scanner::new(&args).await?;
    let scan = scanner.scan().await?;
    for problem in &scan.problems {
        note(format!("warning: {problem}"));
    }
    match args.output.format {
        Format::Json => {
            let json = format!("{:#}", as_json(&scan.orphans));
            writeln!(stdout(), "{}", escaped_json(&json))?;
        }
        Format::Text if scan.orphans.is_empty() => note("No orphans found."),
        Format::Text => writeln!(stdout(), "{}", as_table(&scan.orphans, Timestamp::now()))?,
    }
    let question = format!("Delete these {} resources for good?", scan.orphans.len());
    let is_clean = scan.orphans.is_empty()
        || (args.delete
            && (args.yes || confirm(&question, "Nothing was deleted.")?)
            && delete(&scanner, scan.orphans, &args).await?);
    Ok(if is_clean && scan.problems.is_empty() {
        Outcome::Fine
    } else {
        Outcome::Problems
    })
}

fn evidence(orphan: &Marked) -> String {
    let (field, cloud::Mark { namespace, uid, .. }) = (orphan.marked_in, &orphan.mark);
    format!("marked in its {field} for Machine UID {uid} of namespace {namespace}")
}

fn cause(orphan: &Marked) -> Cause {
    Cause {
        namespace: orphan.mark.namespace.clone(),
        machine: String::new(),
        machine_uid: orphan.mark.uid.clone(),
        reason: "Orphan",
        evidence: format!("{}; no Machine has that UID", evidence(orphan)),
    }
}

fn as_table(orphans: &[Marked], now: Timestamp) -> String {
    let row = |orphan: &Marked| {
        [
            orphan.kind.into(),
            orphan.name.clone(),
            orphan.id.clone(),
            orphan
                .created
                .map_or("unknown".into(), |created| age(created, now)),
            evidence(orphan),
        ]
    };
    table(
        ["KIND", "NAME", "ID", "AGE", "EVIDENCE"],
        orphans.iter().map(row),
    )
}

fn as_json(orphans: &[Marked]) -> serde_json::Value {
    let item = |orphan: &Marked| {
        json!({
            "kind": orphan.kind,
            "name": orphan.name,
            "id": orphan.id,
            "created": orphan.created,
            "namespace": orphan.mark.namespace,
            "machineUID": orphan.mark.uid,
            "markedIn": orphan.marked_in,
        })
    };
    json!({"orphans": orphans.iter().map(item).collect::<Vec<_>>()})
}

/// Deletes only what was confirmed and is an orphan still. Returns whether all of it is gone.
async fn delete(scanner: &Scanner, mut left: Vec<Marked>, args: &Args) -> anyhow::Result<bool> {
    let started = Instant::now();
    let (mut accepted, mut refusals) = (HashSet::new(), HashMap::new());
    let say = |resource: &Marked, what: &str| {
        let Marked { kind, name, id, .. } = resource;
        note(format!("{kind} {name} ({id}): {what}"));
    };
    loop {
        let scan = scanner.scan().await?;
        // An account that could not be read says nothing about what is gone.
        for gone in left.extract_if(.., |resource| scan.is_gone(resource)) {
            say(&gone, "deleted");
        }
        if left.is_empty() || started.elapsed() > args.timeout {
            break;
        }
        for orphan in &scan.orphans {
            let is_due =
                orphan.users.is_empty() && left.iter().any(|confirmed| confirmed.id == orphan.id);
            if is_due && !accepted.contains(&orphan.id) {
                match cause(orphan).scope(scanner.discard(orphan)).await {
                    Ok(()) => drop(accepted.insert(orphan.id.clone())),
                    Err(error) => drop(refusals.insert(orphan.id.clone(), error)),
                }
            }
        }
        tokio::time::sleep(args.poll_interval).await;
    }
    for resource in &left {
        let why = match refusals.get(&resource.id) {
            _ if accepted.contains(&resource.id) => "the cloud has not finished deleting it".into(),
            Some(refusal) => refusal.to_string(),
            None => "it is in use".into(),
        };
        say(resource, &format!("still there after --timeout: {why}"));
    }
    Ok(left.is_empty())
}
