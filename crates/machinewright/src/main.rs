//! The `machinewright` binary: flags, commands and wiring.

// These macros escape nothing, and panic if the reader has left. Use `output`.
#![warn(clippy::print_stderr, clippy::print_stdout)]

mod clouds;
mod commands;
mod drop_in;
mod files;
mod kube_flags;
mod local_credentials;
mod logging;
mod manifest;
mod offerings;
mod output;
mod signals;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::commands::{Command, Outcome, WrongUsage};

/// Turns Kubernetes Machines into OpenStack and CloudStack servers.
#[derive(Parser)]
#[command(
    version,
    after_help = "\
Examples:
  machinewright init --os-cloud openstack --join kubeadm --credentials-file secret.yaml > workers.yaml
  machinewright check -f workers.yaml
  machinewright diff -f workers.yaml
  machinewright plan -f pool.yaml -f deployment.yaml
  machinewright status -n machinewright --watch
  machinewright console workers-x7k2p -n machinewright
  source <(machinewright completions bash)

Exit status: 0 fine, 1 problems found, 2 wrong usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// The work is mostly waiting. A thread for each core of a large host would only cost memory.
#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    // Fails only if a provider is installed already.
    #[expect(deprecated, reason = "the other provider needs a large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match execute().await {
        Ok(Outcome::Fine) => ExitCode::SUCCESS,
        Ok(Outcome::Problems) => ExitCode::FAILURE,
        Ok(Outcome::NoAnswer) => ExitCode::from(2),
        // The reader, such as `head`, has seen enough.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::error(&error);
            ExitCode::from(if error.is::<WrongUsage>() { 2 } else { 1 })
        }
    }
}

async fn execute() -> anyhow::Result<Outcome> {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let command = if program.ends_with(drop_in::NAME) {
        drop_in::command(arguments.map(|argument| argument.to_string_lossy().into_owned())).await?
    } else {
        // Help and errors then show the command as it was typed.
        let is_plugin = program.ends_with("kubectl-machinewright");
        let program = if is_plugin {
            "kubectl machinewright".into()
        } else {
            program
        };
        output::parse_or_exit::<Cli>([program.into_os_string()].into_iter().chain(arguments))
            .command
    };
    command.execute().await
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let io = error.downcast_ref::<std::io::Error>();
    io.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
