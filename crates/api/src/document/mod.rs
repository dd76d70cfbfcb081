//! Bytes to values, for every file that users write: YAML 1.1 or JSON, as UTF-8 or UTF-16.
//!
//! Values are built from the events of serde-saphyr's parser, which keeps each key's line and
//! each scalar's spelling at hand. Errors never quote the source, since it may hold a password.

mod build;
mod encoding;
mod scalar;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::de::IgnoredAny;
use serde_json::Value;

use build::{Builder, Node};
pub use encoding::text;
use scalar::Scalars;

/// The size of a file.
pub const MAX_BYTES: usize = 4 << 20;
/// Lists and mappings inside each other, counted after aliases are expanded.
pub const MAX_DEPTH: usize = 64;
/// Keys and values in a file, counted after aliases are expanded.
pub const MAX_NODES: usize = 250_000;
/// The text of all keys and values in a file, counted after aliases are expanded.
pub const MAX_EXPANDED_BYTES: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub line: Option<usize>,
    pub message: String,
}

impl Error {
    fn at(line: usize, message: impl Into<String>) -> Self {
        Self {
            line: Some(line),
            message: message.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// One document of a file.
pub struct Document {
    pub value: Value,
    /// The lines of keys that repeat an earlier key of their mapping. The last one counts.
    pub repeated_keys: Vec<usize>,
    root: Node,
}

impl Document {
    /// The line of a key path such as `spec.ports[1].tags`, whatever its letter case. A path that
    /// the document lacks gets the line of its nearest ancestor.
    pub fn line(&self, path: &str) -> usize {
        self.root.line_of(path)
    }
}

/// Reads a file of one document. An empty file is `null`.
pub fn parse(bytes: &[u8]) -> Result<Value, Error> {
    only(read(bytes, Scalars::Typed)?)
}

/// Like [`parse`], but every scalar other than null is the text as written, so that the password
/// `0123456` is not an octal number. [`crate::lenient`] gives the types back where they are wanted.
pub fn parse_verbatim(bytes: &[u8]) -> Result<Value, Error> {
    only(read(bytes, Scalars::Verbatim)?)
}

/// Reads every document of a file that is not empty.
pub fn parse_all(bytes: &[u8]) -> Result<Vec<Document>, Error> {
    read(bytes, Scalars::Typed)
}

fn read(bytes: &[u8], scalars: Scalars) -> Result<Vec<Document>, Error> {
    let text = text(bytes)?;
    let mut builder = Builder::new(scalars);
    let mut documents = Vec::new();
    let mut lines_before = 0;
    for part in split_json_stream(&text) {
        let built = builder.documents(part, lines_before);
        documents.extend(built.map_err(|error| with_hint(error, &text))?);
        lines_before += part.matches('\n').count();
    }
    Ok(documents)
}

/// Text pasted from a web page or a chat has flaws that the eye misses, and that the parser trips
/// over only some lines later.
fn with_hint(mut error: Error, text: &str) -> Error {
    let flaw = |line: &str| match line.trim_start_matches([' ', '\t']) {
        line if line.starts_with('\u{a0}') || line.contains(":\u{a0}") => {
            Some("has a no-break space; type a plain one")
        }
        line if line.starts_with("```") => Some("is a Markdown fence; remove it"),
        line if line.starts_with("//") => Some("is a // comment; use #"),
        _ => None,
    };
    let mut lines = (1..=error.line.unwrap_or_default()).zip(text.lines());
    if let Some((number, flaw)) = lines.find_map(|(number, line)| Some((number, flaw(line)?))) {
        error.message += &format!(" (line {number} {flaw})");
    }
    error
}

/// Cuts after each JSON object if the text is nothing but such objects, which is what `jq` prints
/// and kubectl accepts, but is not YAML.
fn split_json_stream(text: &str) -> Vec<&str> {
    if !text.trim_start().starts_with('{') {
        return vec![text];
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut parts = Vec::new();
    let mut start = 0;
    while let Some(item) = stream.next() {
        match (item, text.get(start..stream.byte_offset())) {
            (Ok(_), Some(part)) => parts.push(part),
            _ => return vec![text],
        }
        start = stream.byte_offset();
    }
    parts
}

fn only(documents: Vec<Document>) -> Result<Value, Error> {
    let mut documents = documents.into_iter();
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(Error::at(
            second.line(""),
            "a second document begins here; the file must hold only one",
        )),
        (first, None) => Ok(first.map_or(Value::Null, |document| document.value)),
    }
}
