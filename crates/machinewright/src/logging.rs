//! Logs, on standard error. `RUST_LOG` sets the level.

use std::io::{self, IsTerminal, Write, stderr};

use cloud::http::AUDIT_TARGET;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::{DefaultFields, Writer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use crate::output::{Format, escaped, escaped_json};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum LogFormat {
    Text,
    Json,
}

impl From<Format> for LogFormat {
    fn from(format: Format) -> Self {
        match format {
            Format::Text => Self::Text,
            Format::Json => Self::Json,
        }
    }
}

pub(crate) fn init(format: LogFormat, level: LevelFilter) {
    let mut filter = EnvFilter::builder()
        .with_default_directive(level.into())
        .from_env_lossy();
    // Changing the level of the rest must not end the audit trail.
    let is_chosen = std::env::var("RUST_LOG").is_ok_and(|chosen| chosen.contains(AUDIT_TARGET));
    if !is_chosen && let Ok(directive) = audit_directive().parse() {
        filter = filter.add_directive(directive);
    }
    install(format, filter);
}

/// For a command that changes the cloud, and logs nothing else.
pub(crate) fn init_audit(format: LogFormat) {
    install(format, EnvFilter::new(audit_directive()));
}

fn audit_directive() -> String {
    format!("{AUDIT_TARGET}=info")
}

fn install(format: LogFormat, filter: EnvFilter) {
    // kube logs the replies that it cannot decode, Secrets included. We report its errors ourselves.
    let without_kube = filter_fn(|metadata| !metadata.target().starts_with("kube_"));
    let colour =
        stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let layer = match format {
        LogFormat::Text => fmt::layer()
            .with_writer(stderr)
            .with_ansi(colour)
            .with_target(false)
            .fmt_fields(EscapedFields)
            .boxed(),
        LogFormat::Json => fmt::layer()
            .with_writer(|| EscapedJson)
            .json()
            .flatten_event(true)
            .with_span_list(false)
            .boxed(),
    };
    tracing_subscriber::registry()
        .with(filter)
        .with(without_kube)
        .with(layer)
        .init();
}

/// Keeps what an entry quotes on one line, and from steering the terminal.
struct EscapedFields;

impl<'w> FormatFields<'w> for EscapedFields {
    fn format_fields<R: RecordFields>(&self, mut out: Writer<'w>, fields: R) -> std::fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        out.write_str(&escaped(&text))
    }
}

/// Standard error, for whole lines of JSON.
struct EscapedJson;

impl Write for EscapedJson {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        stderr().write_all(escaped_json(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        stderr().flush()
    }
}
