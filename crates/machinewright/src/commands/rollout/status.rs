//! `machinewright rollout status`: follows the condition `UpToDate` to its end.

use std::io::{IsTerminal, Write, stderr, stdout};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use api::condition::{INVALID_CONFIGURATION, STALLED};
use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use operator::rollout::NEEDS_REPLACEMENT;
use operator::runtime::Error;
use tokio::time::{Instant, interval};

use super::{Outcome, Subject, Target};
use crate::output::{escaped, note};

const CLEAR_LINE: &str = "\r\x1b[K";
const TICK: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// With --watch=false, print the present state and end
    #[arg(short, long, default_value_t = true, action = clap::ArgAction::Set, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    watch: bool,
    /// How long to wait before failing. 0 means for ever
    #[arg(long, default_value = "0", value_name = "TIME", value_parser = api::duration::parse)]
    timeout: Duration,
    #[command(flatten)]
    pub(super) target: Target,
}

pub(super) async fn execute<K: Subject>(args: Args) -> anyhow::Result<Outcome> {
    let (api, mut subject) = args.target.open::<K>().await?;
    let (kind, name) = (K::kind(&()), &args.target.named.name);
    let uid = subject.meta().uid.clone();
    let mut changes = pin!(watcher::watch_object(api, name).default_backoff());
    let (mut display, mut ticks) = (Display::new(), interval(TICK));
    loop {
        match awaited(&subject)? {
            Some(text) if args.watch => display.show(text, subject.counts()),
            last => {
                drop(display);
                let done = || format!("{}/{name} successfully rolled out", kind.to_lowercase());
                writeln!(stdout(), "{}", escaped(&last.unwrap_or_else(done)))?;
                return Ok(Outcome::Fine);
            }
        }
        ensure!(
            args.timeout.is_zero() || display.began.elapsed() < args.timeout,
            "the rollout of {kind} {name} has not ended within --timeout"
        );
        tokio::select! {
            _ = ticks.tick() => {}
            Some(change) = changes.next() => match change.map_err(Error::from) {
                Ok(new) => {
                    let new = new.filter(|it| it.meta().uid == uid && it.meta().deletion_timestamp.is_none());
                    subject = new.with_context(|| format!("{kind} {name} has been deleted"))?;
                }
                Err(error) if error.is_forbidden() => bail!("cannot watch {kind} {name}: {error}"),
                Err(error) => display.print(&format!("warning: {error}")),
            },
        }
    }
}

/// `None` once the rollout is complete. An error if it needs somebody's help.
fn awaited(subject: &impl Subject) -> anyhow::Result<Option<String>> {
    subject.require_rollout()?;
    let Some(condition) = subject.progress() else {
        return Ok(Some(
            "Waiting for the operator to see the latest change".into(),
        ));
    };
    let [reason, message] =
        [&condition.reason, &condition.message].map(|it| it.as_deref().unwrap_or(""));
    ensure!(
        ![
            STALLED,
            INVALID_CONFIGURATION,
            NEEDS_REPLACEMENT,
            "NotOffered"
        ]
        .contains(&reason),
        "{reason}: {message}"
    );
    Ok((!condition.is_true()).then(|| format!("{reason}: {message}")))
}

/// A line for each change. On a terminal, a last line below them keeps the time.
struct Display {
    began: Instant,
    is_terminal: bool,
    last: String,
}

impl Display {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            is_terminal: stderr().is_terminal(),
            last: String::new(),
        }
    }

    fn show(&mut self, text: String, (available, wanted): (i32, i32)) {
        if text != self.last {
            self.print(&text);
            self.last = text;
        }
        let elapsed = api::duration::format(Duration::from_secs(self.began.elapsed().as_secs()));
        self.replace_last_line(&format!(
            "{elapsed} so far, {available} of {wanted} available"
        ));
    }

    fn print(&self, line: &str) {
        self.replace_last_line("");
        note(line);
    }

    fn replace_last_line(&self, text: &str) {
        if self.is_terminal {
            // If nobody reads it any more, the command carries on.
            let _ = write!(stderr(), "{CLEAR_LINE}{text}");
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.replace_last_line("");
    }
}
