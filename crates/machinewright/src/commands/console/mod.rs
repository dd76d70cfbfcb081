//! `machinewright console`: a Machine's console log, which often says why it never joined.

mod explain;

use std::io::{Write, stdout};

use anyhow::Context as _;
use api::{Machine, ProviderStatus};
use cloud::ServerRef;
use kube::Api;
use operator::orphans::Account;
use operator::runtime::Error;

use self::explain::{Diagnosis, diagnose};
use super::{Outcome, WrongUsage};
use crate::kube_flags::ClusterFlags;
use crate::output::escaped_lines;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The name of the Machine
    #[arg(value_parser = machine_name)]
    machine: String,
    /// How many lines to read, counted from the end
    #[arg(long, default_value = "1000", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    tail: u32,
    /// Instead of the log, print why the server did not join and what to do. Exits with 1 if the
    /// log shows a cause
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> anyhow::Result<Outcome> {
    let (client, namespace) = args.cluster.connect().await?;
    let namespace = namespace
        .ok_or_else(|| WrongUsage("a Machine is in one namespace: drop --all-namespaces".into()))?;
    let machines = Api::<Machine>::namespaced(client.clone(), &namespace);
    let machine = machines.get_opt(&args.machine).await.map_err(Error::from)?;
    let machine = machine.with_context(|| {
        format!(
            "there is no Machine {} in namespace {namespace}",
            args.machine
        )
    })?;

    let providers = crate::clouds::for_commands();
    let account = Account::of_machine(&providers, &machine)
        .context("the Machine names no cloud credentials")?;
    let credentials = operator::fetch_credentials(&client, &account.location).await?;
    let server = ServerRef {
        provider_id: machine.provider_id().map(Into::into),
        record: ProviderStatus::of(&machine)?.and_then(|stored| stored.record),
    };
    let log = account
        .provider
        .console(&credentials, &server, args.tail)
        .await?;
    if !args.explain {
        write!(stdout(), "{}", harmless(&log))?;
        return Ok(Outcome::Fine);
    }
    let diagnosis = diagnose(&log);
    writeln!(stdout(), "{}", diagnosis.explanation())?;
    Ok(match diagnosis {
        Diagnosis::Failed(_) => Outcome::Problems,
        Diagnosis::Joined | Diagnosis::Discovered | Diagnosis::Unknown => Outcome::Fine,
    })
}

/// The name becomes part of a URL.
pub(super) fn machine_name(text: &str) -> Result<String, &'static str> {
    let is_name = operator::runtime::is_object_name(text);
    is_name
        .then(|| text.into())
        .ok_or("a Machine is named with lower-case letters, digits, '-' and '.'")
}

/// Whoever controls the server writes this text, so only line ends and tabs keep their effect.
fn harmless(log: &str) -> String {
    log.lines().map(|line| escaped_lines(line) + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_cannot_steer_the_terminal() {
        let log = "ok\tété\r\r\n\x1b]0;title\x07\u{9b}2J\rlast";
        assert_eq!(
            harmless(log),
            "ok\tété\n\\u{1b}]0;title\\u{7}\\u{9b}2J\\rlast\n"
        );
    }
}
