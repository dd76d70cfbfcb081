//! `machinewright completions`: a shell's completion script.

use std::io::{Write, stdout};

use clap::CommandFactory;
use clap_complete::Shell;

use super::Outcome;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn execute(args: &Args) -> anyhow::Result<Outcome> {
    // Not straight to the output: the generator panics if its reader has left.
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut crate::Cli::command(),
        env!("CARGO_BIN_NAME"),
        &mut script,
    );
    stdout().write_all(&script)?;
    Ok(Outcome::Fine)
}
