//! The page of commands and flags, from their `--help`.

use clap::{Arg, Args, Command, CommandFactory};
use itertools::Itertools;

use super::markdown::{code, code_list, opening, sentence, table};
use crate::kube_flags::ClusterFlags;

const HEADER: [&str; 3] = ["Flag", "Default", "Meaning"];

type Row = [String; 3];

pub(super) fn page() -> Vec<String> {
    let (mut root, mut cluster) = (
        crate::Cli::command(),
        ClusterFlags::augment_args(Command::new("cluster")),
    );
    root.build();
    cluster.build();
    let shared = flags(&cluster).map(row).collect_vec();

    let mut blocks = opening(
        "Commands and flags",
        "This page lists every command of `machinewright` with its flags. \
         A `TIME` is a Go duration, such as `90s` or `1h30m`. A `LIST` is separated by commas.",
        "the doc comments of the flags",
    );
    blocks.push("## Cluster flags".to_owned());
    blocks.push("Most commands that talk to a cluster take these flags.".to_owned());
    blocks.push(table(HEADER, shared.clone()));
    blocks.extend(subcommands(&root, root.get_name(), &shared));
    blocks
}

fn subcommands(parent: &Command, path: &str, shared: &[Row]) -> Vec<String> {
    let mut blocks = Vec::new();
    for command in parent.get_subcommands() {
        if command.is_hide_set() || command.get_name() == "help" {
            continue;
        }
        let path = format!("{path} {}", command.get_name());
        blocks.push(format!("## {path}"));
        let about = command.get_long_about().or(command.get_about());
        let texts = about.into_iter().chain(command.get_after_help());
        blocks.extend(texts.map(|text| sentence(&text.to_string())));
        blocks.extend(tables(command, shared));
        blocks.extend(subcommands(command, &path, shared));
    }
    blocks
}

/// One table for each heading of the help.
fn tables(command: &Command, shared: &[Row]) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut own = flags(command).collect_vec();
    let rows = flags(command).map(row).collect_vec();
    if shared.iter().all(|it| rows.contains(it)) {
        own.retain(|flag| !shared.contains(&row(flag)));
        blocks.push("It takes the [cluster flags](#cluster-flags).".to_owned());
    }
    let headings = own.iter().map(|flag| flag.get_help_heading()).unique();
    // Flags without a heading come first, or they would seem to belong to another's.
    for heading in headings.sorted_by_key(|heading| heading.is_some()) {
        blocks.extend(heading.map(|text| format!("### {text}")));
        let below = own.iter().filter(|flag| flag.get_help_heading() == heading);
        blocks.push(table(HEADER, below.copied().map(row)));
    }
    blocks
}

fn flags(command: &Command) -> impl Iterator<Item = &Arg> {
    let all = command.get_arguments();
    all.filter(|flag| !flag.is_hide_set() && flag.get_id().as_str() != "help")
}

fn row(flag: &Arg) -> Row {
    let short = flag.get_short().map(|letter| format!("-{letter}"));
    let names = code_list(short.into_iter().chain([flag.to_string()]));
    let help = flag.get_long_help().or(flag.get_help());
    let help = help.map(ToString::to_string).unwrap_or_default();
    // A default that clap does not know is described at the end of the help.
    let (help, default) = match help.split_once("[default: ") {
        Some((help, default)) => (help, default.trim_end_matches(']').to_owned()),
        None => (help.as_str(), default_of(flag)),
    };
    [names, default, meaning(flag, help)]
}

fn default_of(flag: &Arg) -> String {
    if flag.is_required_set() {
        "required".to_owned()
    } else if flag.get_action().takes_values() {
        let values = flag.get_default_values().iter();
        code_list(values.map(|value| value.to_string_lossy()))
    } else {
        "off".to_owned()
    }
}

fn meaning(flag: &Arg, help: &str) -> String {
    let mut sentences = Vec::new();
    if !help.is_empty() {
        sentences.push(sentence(help));
    }
    let values = flag.get_possible_values();
    if !values.is_empty() {
        let names = code_list(values.iter().map(|value| value.get_name()));
        sentences.push(format!("One of {names}."));
    }
    if let Some(variable) = flag.get_env() {
        let variable = code(variable.to_string_lossy());
        sentences.push(format!("The variable {variable} sets it too."));
    }
    for alias in flag.get_all_aliases().unwrap_or_default() {
        sentences.push(format!("`--{alias}` is an alias."));
    }
    sentences.join(" ")
}
