//! Under the name `machine-controller-manager`: the Go provider's command line, as flags of `run`.

mod config_map;

use std::time::Duration;

use anyhow::anyhow;
use clap::Parser;
use operator::runtime::{DropIn, Key};

use crate::commands::{Command, WrongUsage, run};

pub(crate) const NAME: &str = "machine-controller-manager";

/// OpenShift runs the others itself.
const CONTROLLERS: [&str; 5] = ["machine", "drain", "capacity", "image", "rollout"];
const LEASE_NAME: &str = "cluster-api-provider-openstack-leader";
const LEASE_DURATION: Duration = Duration::from_secs(120);

/// Go flags that never take the next argument as their value.
const SWITCHES: [&str; 10] = [
    "add_dir_header",
    "alsologtostderr",
    "h",
    "help",
    "leader-elect",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
    "version",
];
/// klog's, and those that OpenShift passes to other providers.
const IGNORED: [&str; 16] = [
    "add_dir_header",
    "alsologtostderr",
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "logtostderr",
    "max-concurrent-reconciles",
    "one_output",
    "skip_headers",
    "skip_log_headers",
    "stderrthreshold",
    "tls-cipher-suites",
    "tls-min-version",
    "v",
    "vmodule",
];

/// Machinewright in the place of OpenShift's OpenStack provider. It also takes that provider's
/// flags, with one dash or two.
#[derive(Parser)]
#[command(name = NAME, version, args_override_self = true)]
struct Flags {
    #[command(flatten)]
    run: run::Args,
}

pub(crate) async fn command(arguments: impl Iterator<Item = String>) -> anyhow::Result<Command> {
    let arguments: Vec<_> = arguments.collect();
    let given = parse_or_exit(arguments.iter().cloned())?;
    let (client, namespace) = given.connect().await?;
    let key = Key::new(namespace, config_map::NAME);
    let mut flags = Vec::new();
    for (name, value) in config_map::read(client, &key, given.timing.retry_min).await {
        let flag = config_map::flag(&name, &value).and_then(checked);
        let flag = flag.map_err(|why| anyhow!("ConfigMap {key}: {name}: {why}"))?;
        crate::output::note(format!("ConfigMap {key} gives {flag}"));
        flags.push(flag);
    }
    // Of two values, the later one counts.
    let args = parse_or_exit(flags.into_iter().chain(arguments))?;
    Ok(Command::Run(Box::new(args)))
}

fn parse_or_exit(arguments: impl Iterator<Item = String>) -> Result<run::Args, WrongUsage> {
    let (flags, drop_in) = translate(arguments)?;
    let arguments = std::iter::once(NAME.to_owned()).chain(flags);
    let mut args = crate::output::parse_or_exit::<Flags>(arguments).run;
    args.drop_in = Some(drop_in);
    Ok(args)
}

/// Tries a flag by itself, so that an error can name its key.
fn checked(flag: String) -> Result<String, String> {
    let (flags, _) = translate(std::iter::once(flag.clone())).map_err(|error| error.0)?;
    let Err(error) = Flags::try_parse_from(std::iter::once(NAME.to_owned()).chain(flags)) else {
        return Ok(flag);
    };
    // What follows the message and its tip is about the command line.
    let text = error.to_string();
    let lines = text.lines().map(str::trim).filter(|it| !it.is_empty());
    let lines = lines.take_while(|it| !it.starts_with("Usage:") && !it.starts_with("For more"));
    Err(Vec::from_iter(lines.map(|it| it.trim_start_matches("error: "))).join("; "))
}

/// A flag that the Go provider does not have is passed on, so those of `run` work too.
fn translate(
    mut arguments: impl Iterator<Item = String>,
) -> Result<(Vec<String>, DropIn), WrongUsage> {
    let (mut namespace, mut lease, mut drop_in) =
        (String::new(), LEASE_DURATION, DropIn::default());
    let mut passed_on = Vec::new();
    while let Some(argument) = arguments.next() {
        let flag = argument.strip_prefix("--").or(argument.strip_prefix('-'));
        let flag =
            flag.ok_or_else(|| WrongUsage(format!("{argument:?} is no flag; see --help")))?;
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, value.to_owned()),
            None if SWITCHES.contains(&flag) => (flag, "true".to_owned()),
            None => (
                flag,
                arguments
                    .next()
                    .ok_or_else(|| WrongUsage(format!("--{flag} needs a value")))?,
            ),
        };
        let wrong = |problem| WrongUsage(format!("--{name}: {problem}"));
        match name {
            _ if IGNORED.contains(&name) => {}
            "h" | "help" => passed_on.push("--help".to_owned()),
            "version" => passed_on.extend(
                boolean(&value)
                    .map_err(wrong)?
                    .then(|| "--version".to_owned()),
            ),
            "namespace" => namespace = value,
            "leader-elect" => {
                passed_on.push(format!("--{name}={}", boolean(&value).map_err(wrong)?))
            }
            "leader-elect-lease-duration" => {
                lease = operator::runtime::positive_duration(&value).map_err(wrong)?
            }
            "feature-gates" => {
                drop_in.has_migration =
                    migration_gate(&value, drop_in.has_migration).map_err(wrong)?
            }
            "controllers" => passed_on.push(controllers(&value).map_err(wrong)?),
            "token_ttl" => passed_on.push(format!("--token-ttl={value}")),
            "kubeconfig" | "leader-elect-resource-namespace" if value.is_empty() => {}
            _ => passed_on.push(format!("--{name}={value}")),
        }
    }
    // The Go provider's proportions: it renews a lease of 120 s every 20 s, for up to 110 s.
    let time =
        |name, duration| format!("--leader-elect-{name}={}", api::duration::format(duration));
    let defaults = [
        format!("--controllers={}", CONTROLLERS.join(",")),
        format!("--leader-elect-resource-name={LEASE_NAME}"),
        time("lease-duration", lease),
        time("renew-deadline", lease * 11 / 12),
        time("retry-period", lease / 6),
        if namespace.is_empty() {
            "--all-namespaces".into()
        } else {
            format!("--namespace={namespace}")
        },
    ];
    Ok((defaults.into_iter().chain(passed_on).collect(), drop_in))
}

/// Controllers can only be switched off: a second one beside OpenShift's would fight it.
fn controllers(list: &str) -> Result<String, String> {
    let is_exclusion = |word: &str| {
        word.trim()
            .strip_prefix('-')
            .is_some_and(|name| CONTROLLERS.contains(&name))
    };
    let own = CONTROLLERS.join(",");
    if !list.split(',').all(is_exclusion) {
        return Err(format!(
            "name those of {own} to switch off, such as -rollout"
        ));
    }
    Ok(format!("--controllers={own},{list}"))
}

/// The one gate that matters here. OpenShift passes those of every platform.
fn migration_gate(gates: &str, mut is_on: bool) -> Result<bool, String> {
    for gate in gates
        .split(',')
        .map(str::trim)
        .filter(|gate| !gate.is_empty())
    {
        let (name, value) = gate
            .split_once('=')
            .ok_or(format!("write {gate}=true or {gate}=false"))?;
        if name.trim() == "MachineAPIMigration" {
            is_on = boolean(value.trim())?;
        }
    }
    Ok(is_on)
}

fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The flags that follow the defaults, if `run` accepts them all.
    fn translated(line: &str) -> Result<(String, bool), String> {
        let words = line.split_whitespace().map(str::to_owned);
        let (flags, drop_in) = translate(words).map_err(|error| error.0)?;
        let all = std::iter::once(NAME).chain(flags.iter().map(String::as_str));
        Flags::try_parse_from(all).map_err(|error| error.to_string())?;
        Ok((
            flags.join(" ").replace("--leader-elect-", "--"),
            drop_in.has_migration,
        ))
    }

    #[test]
    fn openshifts_arguments_are_taken() {
        let line = "--logtostderr=true --v=3 --leader-elect=true --leader-elect-lease-duration=120s \
                    --namespace=m --feature-gates=AWSDedicatedHosts=false,MachineAPIMigration=true";
        let (flags, has_migration) = translated(line).unwrap();
        assert!(
            flags.ends_with("--retry-period=20s --namespace=m --leader-elect=true"),
            "{flags}"
        );
        assert!(has_migration);
    }

    #[test]
    fn switching_a_controller_off_switches_none_on() {
        let (flags, _) = translated("--controllers=-rollout").unwrap();
        assert!(
            flags.ends_with("=machine,drain,capacity,image,rollout,-rollout"),
            "{flags}"
        );
    }

    #[test]
    fn flags_are_read_as_go_reads_them() {
        let (flags, has_migration) =
            translated("-leader-elect -v 3 -token_ttl 5m -namespace= --cloud-rate 5").unwrap();
        assert!(
            flags.ends_with("--all-namespaces --leader-elect=true --token-ttl=5m --cloud-rate=5"),
            "{flags}"
        );
        assert!(!has_migration);
        for (line, complaint) in [
            ("-namespace", "needs a value"),
            ("-controllers=all", "to switch off"),
            ("-leader-elect false", "is no flag"),
            ("-leader-elect=maybe", "neither true nor false"),
            ("-feature-gates=A", "write A=true"),
            ("-namespaze=m", "unexpected argument"),
        ] {
            assert!(translated(line).unwrap_err().contains(complaint), "{line}");
        }
    }
}
