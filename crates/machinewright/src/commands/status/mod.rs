//! `machinewright status`: pools, sets and Machines as a tree, with the cause of every wait.

mod report;
mod tree;

use std::io::{IsTerminal, Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use api::{Machine, MachineSet, NodePool};
use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use operator::runtime::{Error, Guarded, Kind, positive_duration};

use self::report::Report;
use super::Outcome;
use crate::kube_flags::{ClusterFlags, within};
use crate::output::{Format, OutputFlag, escaped_json, note};

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep running, and print again after each change. JSON is then one document a line
    #[arg(short, long)]
    watch: bool,
    /// With --watch, the shortest time between two printings
    #[arg(long, default_value = "500ms", value_name = "TIME", value_parser = positive_duration)]
    interval: Duration,
    #[command(flatten)]
    output: OutputFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
}

pub(super) async fn execute(args: Args) -> anyhow::Result<Outcome> {
    let (client, namespace) = args.cluster.connect().await?;
    let (machines, sets, pools, nodes) = tokio::join!(
        Source::<Machine>::open(within(&client, namespace.as_deref()), args.watch),
        Source::<MachineSet>::open(within(&client, namespace.as_deref()), args.watch),
        Source::<NodePool>::open(within(&client, namespace.as_deref()), args.watch),
        Source::<Node>::open(Api::all(client.clone()), args.watch),
    );
    let machines = machines.map_err(|error| match error.is_not_found() {
        true => Error::other("the CRDs are missing: run `machinewright crds | kubectl apply -f -`"),
        false => error,
    });
    let machines = machines.context("cannot list Machines")?;
    let (sets, nodes) = (optional(sets)?, optional(nodes)?);
    // Most clusters have no NodePools, and most roles do not mention them.
    let pools = match pools {
        Err(error) if error.is_forbidden() || error.is_not_found() => None,
        pools => optional(pools)?,
    };

    let redraw = args.watch && matches!(args.output.format, Format::Text) && stdout().is_terminal();
    let mut shown = None;
    loop {
        let sets = sets.as_ref().map(Source::objects).unwrap_or_default();
        let report = Report::new(
            &pools.as_ref().map(Source::objects).unwrap_or_default(),
            &sets,
            machines.objects(),
            nodes.as_ref().map(Source::objects),
        );
        let mut text = match args.output.format {
            Format::Json if args.watch => escaped_json(&serde_json::to_string(&report)?),
            Format::Json => escaped_json(&serde_json::to_string_pretty(&report)?),
            Format::Text => tree::draw(&report, namespace.is_none(), Timestamp::now()),
        };
        if redraw {
            text.insert_str(0, CLEAR_SCREEN);
        }
        // On a terminal the ages tick. Elsewhere a line is added only for news.
        let state = Some((report, redraw.then(|| text.clone())));
        if state != shown {
            writeln!(stdout(), "{text}")?;
            shown = state;
        }
        if !args.watch {
            return Ok(Outcome::Fine);
        }
        tokio::time::sleep(args.interval).await;
    }
}

/// The Machines are worth showing even to someone who may read nothing else.
fn optional<K: Kind>(source: Result<Source<K>, Error>) -> anyhow::Result<Option<Source<K>>> {
    match source {
        Err(error) if error.is_forbidden() || error.is_not_found() => {
            warn::<K>(error);
            Ok(None)
        }
        source => {
            Ok(Some(source.with_context(|| {
                format!("cannot list {}", K::plural(&()))
            })?))
        }
    }
}

fn warn<K: Kind>(problem: impl std::fmt::Display) {
    note(format!("warning: {}: {problem}", K::plural(&())));
}

/// All objects of a kind: listed once, and then kept current if asked to.
struct Source<K: Kind>(Store<Guarded<K>>);

impl<K: Kind> Source<K> {
    async fn open(api: Api<Guarded<K>>, watch: bool) -> Result<Self, Error> {
        let (store, mut writer) = reflector::store();
        for object in api.list(&ListParams::default()).await? {
            if let Some(problem) = &object.problem {
                warn::<K>(format!("{} cannot be read: {problem}", object.name_any()));
            }
            writer.apply_watcher_event(&Event::Apply(object));
        }
        if watch {
            let events = watcher::watcher(api, watcher::Config::default())
                .default_backoff()
                .reflect(writer);
            tokio::spawn(events.for_each(async |event| {
                if let Err(error) = event {
                    warn::<K>(Error::from(error));
                }
            }));
        }
        Ok(Self(store))
    }

    fn objects(&self) -> Vec<Arc<K>> {
        self.0.state().iter().filter_map(|it| it.whole()).collect()
    }
}
