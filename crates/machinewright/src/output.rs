//! How the commands print. Text comes from files, clusters and clouds, and must not steer the terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use cloud::http::is_unprintable;
use comfy_table::Table;
use comfy_table::presets::NOTHING;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

/// How many names a line lists.
const LISTED: usize = 10;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub(crate) struct OutputFlag {
    /// The form of the result
    #[arg(
        short = 'o',
        long = "output",
        default_value = "text",
        value_name = "FORMAT",
        ignore_case = true
    )]
    pub(crate) format: Format,
}

impl OutputFlag {
    /// Prints a command's result. `text` must have escaped what it holds. A reader that stops
    /// early is no error, since the exit status is the verdict.
    pub(crate) fn print(
        &self,
        result: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> io::Result<()> {
        let text = match self.format {
            Format::Text => text(),
            Format::Json => escaped_json(&serde_json::to_string_pretty(result)?),
        };
        match writeln!(io::stdout(), "{text}") {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }
}

/// On one line, with whatever is unprintable spelt out.
pub(crate) fn escaped(text: &str) -> String {
    let escaped = |c: char| {
        if is_unprintable(c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escaped).collect()
}

/// Like [`escaped`], but line ends and tabs keep their effect.
pub(crate) fn escaped_lines(text: &str) -> String {
    let line = |line: &str| {
        line.trim_end_matches('\r')
            .split('\t')
            .map(escaped)
            .join("\t")
    };
    text.split('\n').map(line).join("\n")
}

/// JSON of the same meaning. serde escapes only what JSON forbids, which leaves U+202E and others.
pub(crate) fn escaped_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c == '\n' || !is_unprintable(c) {
            escaped.push(c);
        } else {
            let mut units = [0; 2];
            let units = c.encode_utf16(&mut units).iter();
            escaped.extend(units.map(|unit| format!("\\u{unit:04x}")));
        }
    }
    escaped
}

/// Prints a line on standard error. If nobody reads that any more, the command carries on.
pub(crate) fn note(text: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", escaped(text.as_ref()));
}

/// Prints an error with its causes. A cause that its effect quotes already is left out.
pub(crate) fn error(error: &anyhow::Error) {
    note(format!("error: {}", with_causes(error)));
}

fn with_causes(error: &anyhow::Error) -> String {
    let texts = error.chain().map(ToString::to_string);
    texts
        .dedup_by(|effect, cause| effect.ends_with(&format!(": {cause}")) || effect == cause)
        .join(": ")
}

/// Asks on standard error. Anything but a yes, and the end of the input, gets `otherwise`.
pub(crate) fn confirm(question: &str, otherwise: &str) -> io::Result<bool> {
    let _ = write!(io::stderr(), "{} [y/N] ", escaped(question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    if !is_yes {
        note(otherwise);
    }
    Ok(is_yes)
}

/// Prints what is meant for a file or another program. Only a terminal gets it escaped.
pub(crate) fn document(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if out.is_terminal() {
        out.write_all(escaped_lines(&String::from_utf8_lossy(bytes)).as_bytes())?;
    } else {
        out.write_all(bytes)?;
    }
    out.flush()
}

/// Like clap's own `parse_from`, whose errors repeat an argument as it is.
pub(crate) fn parse_or_exit<P: clap::Parser>(
    arguments: impl IntoIterator<Item = impl Into<std::ffi::OsString> + Clone>,
) -> P {
    P::try_parse_from(arguments).unwrap_or_else(|error| {
        if !error.use_stderr() {
            error.exit();
        }
        let _ = write!(io::stderr(), "{}", escaped_lines(&error.to_string()));
        std::process::exit(error.exit_code())
    })
}

/// Columns without borders, as kubectl has them.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| escaped(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of `names`, and how many more there are.
pub(crate) fn some_of(names: &[impl Display]) -> String {
    let listed = names.iter().take(LISTED).join(", ");
    match names.len().saturating_sub(LISTED) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// In the largest unit of which there are at least two.
pub(crate) fn age(born: Timestamp, now: Timestamp) -> String {
    let seconds = cloud::between(born, now).as_secs();
    let mut units = [(86_400, 'd'), (3600, 'h'), (60, 'm')].into_iter();
    let (length, unit) = units
        .find(|(length, _)| seconds >= 2 * length)
        .unwrap_or((1, 's'));
    format!("{}{unit}", seconds / length)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_cause_is_told_once() {
        let quoted = anyhow::anyhow!("no route").context("connect: no route");
        let error = quoted.context("cannot list");
        assert_eq!(with_causes(&error), "cannot list: connect: no route");
    }

    #[test]
    fn escaped_json_means_the_same() {
        let value = json!({"a\u{202e}": ["é\\\u{9b}\n\u{7f}\u{e0041}"]});
        let text = escaped_json(&format!("{value:#}"));
        assert!(
            text.replace('é', "").is_ascii() && !text.contains('\x7f'),
            "{text}"
        );
        assert_eq!(text.parse::<Value>().unwrap(), value);
    }
}
