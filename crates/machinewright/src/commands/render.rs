//! `machinewright render`: the user data that a Machine would boot from.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use api::{Machine, MachineSet};
use bootstrap::{Inputs, Join, Options, Source, Token, UserData};
use cloud::Bootstrap;
use serde_json::json;

use super::{Outcome, WrongUsage};
use crate::{clouds, manifest, output};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A manifest, or - for standard input. Its first Machine or MachineSet counts
    #[arg(short, long, visible_alias = "filename")]
    file: PathBuf,
    /// What the user-data Secret would hold under userData, or - for standard input
    #[arg(long, value_name = "FILE")]
    user_data: PathBuf,
    /// As the Secret's key postprocessor
    #[arg(long, value_parser = ["ct"])]
    postprocessor: Option<String>,
    /// As the Secret's key disableTemplating
    #[arg(long)]
    disable_templating: bool,
    /// For a manifest that names no namespace
    #[arg(short, long, default_value = "default")]
    namespace: String,
}

pub(super) fn execute(args: &Args) -> anyhow::Result<Outcome> {
    if args.file == Path::new("-") && args.user_data == args.file {
        bail!(WrongUsage(
            "only one of --file and --user-data can be standard input".into()
        ));
    }
    let in_manifest = || args.file.display().to_string();
    let machine = first_machine(&args.file, &args.namespace).with_context(in_manifest)?;
    let bootstrap = bootstrap_of(&machine).with_context(in_manifest)?;

    let options = Options {
        disable_templating: args.disable_templating,
        ct: args.postprocessor.is_some(),
    };
    let user_data = manifest::read(&args.user_data)
        .map_err(anyhow::Error::from)
        .and_then(|bytes| with_placeholders(&Source::new(&bytes, options)?, &machine, &bootstrap))
        .map_err(with_flag)
        .with_context(|| args.user_data.display().to_string())?;
    output::document(user_data.as_bytes())?;
    Ok(Outcome::Fine)
}

/// Here a flag stands for the Secret's key.
fn with_flag(error: anyhow::Error) -> anyhow::Error {
    match error.to_string() {
        text if text.contains("disableTemplating") => {
            anyhow::anyhow!("{text} (here: --disable-templating)")
        }
        _ => error,
    }
}

/// Renders with stand-ins for what only a cluster can supply.
pub(super) fn with_placeholders(
    source: &Source,
    machine: &Machine,
    bootstrap: &Bootstrap,
) -> anyhow::Result<UserData> {
    let user_data = source.render(&Inputs {
        machine,
        machine_spec: &bootstrap.machine_spec,
        provider_id_prefix: &bootstrap.provider_id_prefix,
        token: Some(&Token::placeholder()),
        join: &Join::placeholder(),
    })?;
    // People want to read it, so it is shown as it was before any compression.
    user_data.fit(bootstrap.limits)?;
    Ok(user_data)
}

fn first_machine(path: &Path, namespace: &str) -> anyhow::Result<Machine> {
    let documents = api::document::parse_all(&manifest::read(path)?)?;
    for object in documents.into_iter().flat_map(manifest::objects) {
        if object.is::<Machine>() {
            return Ok(manifest::as_stored(object.decode()?.value, namespace));
        } else if object.is::<MachineSet>() {
            return Ok(manifest::member(&object.decode()?.value, namespace));
        }
    }
    bail!("holds no Machine and no MachineSet")
}

fn bootstrap_of(machine: &Machine) -> anyhow::Result<Bootstrap> {
    let mut spec = machine
        .provider_spec()
        .context("providerSpec.value is missing")?
        .clone();
    let providers = clouds::for_commands();
    let provider = providers
        .for_spec(&spec)
        .context("providerSpec.value.kind names no cloud that Machinewright serves")?;
    if let Some(bootstrap) = provider.bootstrap(&spec)? {
        return Ok(bootstrap);
    }
    // Templates are often written before the Secret that will hold them is named.
    if let Some(keys) = spec.as_object_mut() {
        keys.insert("userDataSecret".to_owned(), json!({ "name": "user-data" }));
    }
    provider
        .bootstrap(&spec)?
        .context("this cloud takes no user data")
}
