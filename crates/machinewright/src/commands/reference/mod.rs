//! `machinewright reference`: the pages of the manual that are generated from the code.

mod annotations;
mod flags;
mod markdown;
mod metrics;
mod reasons;

use super::Outcome;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    page: Page,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Page {
    Flags,
    Annotations,
    Reasons,
    Metrics,
}

pub(super) fn execute(args: &Args) -> anyhow::Result<Outcome> {
    let blocks = match args.page {
        Page::Flags => flags::page(),
        Page::Annotations => annotations::page(),
        Page::Reasons => reasons::page(),
        Page::Metrics => metrics::page(),
    };
    output::document(format!("{}\n", blocks.join("\n\n")).as_bytes())?;
    Ok(Outcome::Fine)
}
