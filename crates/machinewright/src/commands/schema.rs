//! `machinewright schema`: JSON Schemas of our kinds, with the provider specs.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use api::json_schema::{self, KindSchema};
use itertools::Itertools;

use super::{Outcome, WrongUsage};
use crate::{clouds, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this kind, such as MachineSet. Without it, one schema covers all kinds
    kind: Option<String>,
    /// Write a file for each kind, as DIR/GROUP/KIND_VERSION.json, which suits kubeconform
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
}

pub(super) fn execute(args: &Args) -> anyhow::Result<Outcome> {
    let providers = clouds::for_commands();
    let specs = providers.iter().map(|it| (it.kind(), it.spec_schema()));
    let mut kinds = json_schema::of_kinds(&specs.collect_vec());
    if let Some(wanted) = &args.kind {
        let known = kinds.iter().map(|it| &it.kind).join(", ");
        kinds.retain(|it| it.kind.eq_ignore_ascii_case(wanted));
        if kinds.is_empty() {
            return Err(WrongUsage(format!("the kind must be one of {known}")).into());
        }
    }
    match (&args.output_dir, kinds.as_slice()) {
        (Some(dir), _) => kinds.iter().try_for_each(|it| write(dir, it))?,
        (None, [only]) => output::document(format!("{:#}\n", only.schema).as_bytes())?,
        (None, all) => output::document(format!("{:#}\n", json_schema::combined(all)).as_bytes())?,
    }
    Ok(Outcome::Fine)
}

fn write(dir: &Path, kind: &KindSchema) -> anyhow::Result<()> {
    let dir = dir.join(&kind.group);
    let file = dir.join(format!(
        "{}_{}.json",
        kind.kind.to_lowercase(),
        kind.version
    ));
    fs::create_dir_all(&dir)
        .and_then(|()| fs::write(&file, format!("{:#}\n", kind.schema)))
        .with_context(|| format!("cannot write {}", file.display()))?;
    output::note(format!("wrote {}", file.display()));
    Ok(())
}
