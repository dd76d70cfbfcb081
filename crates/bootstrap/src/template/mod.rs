//! Go's `text/template`, within fixed limits.
//!
//! `gotmpl` parses and formats. Evaluation is ours, because `gotmpl` has no structs or pointers, bounds
//! neither steps nor memory, and quotes data in its errors.

mod check;
mod eval;
mod functions;
mod print;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use gotmpl::TemplateError;
use gotmpl::parse::{ListNode, Node, Parser, Pos, SmolStr};

use crate::Value;

const MAX_SOURCE: usize = 256 << 10;
const MAX_ELSE_IFS: usize = 100;
const MAX_VARIABLES: usize = 200;
const MAX_DEPTH: usize = 200;
const MAX_STEPS: usize = 100_000;
/// Bytes that functions may read and make, in all.
const MAX_MEMORY: usize = 16 << 20;
const MAX_OUTPUT: usize = 1 << 20;
/// Several times what the deepest template takes in a debug build.
const STACK_BYTES: usize = 16 << 20;

/// The parser stops quietly at a stray `end` and forgives a missing one. Either way, a mark added to the
/// source is then not the last thing at the top level.
const END_MARK: char = '\0';

/// What is wrong with a template. It never holds the template's text or data, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("not valid Go template syntax")]
    Syntax,
    #[error("each if, range, with, define and block needs exactly one end")]
    Unbalanced,
    #[error("unknown function")]
    UnknownFunction,
    #[error("unknown field; the fields here are {}", .0.join(", "))]
    UnknownField(Vec<&'static str>),
    #[error("{0}")]
    Misuse(&'static str),
    #[error("over the limit of {0} {1}")]
    Limit(usize, &'static str),
    #[error("rendering could not run to its end")]
    Aborted,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("template{}: {problem}{}", .line.map(|line| format!(", line {line}")).unwrap_or_default(), .problem.hint())]
pub struct Error {
    pub line: Option<usize>,
    pub problem: Problem,
}

impl Problem {
    /// Jinja, Helm and `docker inspect` have braces too, and theirs can fail in any of these ways.
    fn hint(&self) -> &'static str {
        match self {
            Self::Limit(..) | Self::Aborted => "",
            _ => {
                "; if the braces are for another tool, add the key disableTemplating to the Secret"
            }
        }
    }

    fn at(self, position: Pos) -> Error {
        Error {
            line: Some(position.line),
            problem: self,
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self {
            line: None,
            problem,
        }
    }
}

/// The fields of the data that any action, reached or not, asks for.
pub(crate) fn mentions(source: &str) -> Result<BTreeSet<SmolStr>, Error> {
    on_own_stack(|| Ok(Template::parse(source)?.fields))
}

pub(crate) fn render(source: &str, data: &Value) -> Result<String, Error> {
    on_own_stack(|| eval::render(&Template::parse(source)?, data))
}

/// Parsing and evaluation recurse, and the caller's stack may be too small for the deepest template.
fn on_own_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work);
        let outcome = worker.ok().and_then(|worker| worker.join().ok());
        outcome.unwrap_or(Err(Problem::Aborted.into()))
    })
}

struct Template {
    body: ListNode,
    named: BTreeMap<SmolStr, ListNode>,
    /// The first name of each chain of fields.
    fields: BTreeSet<SmolStr>,
}

impl Template {
    fn parse(source: &str) -> Result<Self, Error> {
        bound_parser(source)?;
        let marked = format!("{source}{END_MARK}");
        let (mut body, defines) = Parser::new(&marked, "{{", "}}")
            .and_then(Parser::parse)
            .map_err(syntax_error)?;
        let Some(Node::Text(last)) = body.nodes.last_mut() else {
            return Err(Problem::Unbalanced.into());
        };
        last.text = last
            .text
            .strip_suffix(END_MARK)
            .ok_or(Problem::Unbalanced)?
            .into();

        let mut fields = check::check(&body)?;
        let mut named = BTreeMap::<_, ListNode>::new();
        for define in defines {
            fields.extend(check::check(&define.body)?);
            if named.get(&define.name).is_none_or(ListNode::is_empty_tree) {
                named.insert(define.name, define.body);
            } else if !define.body.is_empty_tree() {
                return Err(Problem::Misuse("this name is defined twice").at(define.pos));
            }
        }
        Ok(Self {
            body,
            named,
            fields,
        })
    }
}

/// The parser recurses without limit on `else if`, and copies the body of each `block`.
fn bound_parser(source: &str) -> Result<(), Problem> {
    let actions = || {
        source
            .split("{{")
            .skip(1)
            .map(|action| action.trim_start_matches('-').trim_start())
    };
    let blocks = actions()
        .filter(|action| action.starts_with("block"))
        .count();
    let else_ifs = actions()
        .filter_map(|action| action.strip_prefix("else"))
        .filter(|rest| rest.trim_start().starts_with(['i', 'w']))
        .count();
    if source.len() > MAX_SOURCE {
        Err(Problem::Limit(MAX_SOURCE, "bytes"))
    } else if source.len().saturating_mul(1 + blocks) > MAX_SOURCE {
        Err(Problem::Limit(
            MAX_SOURCE,
            "bytes, counted again for each block; use define",
        ))
    } else if else_ifs > MAX_ELSE_IFS {
        Err(Problem::Limit(
            MAX_ELSE_IFS,
            "uses of `else if` and `else with`",
        ))
    } else {
        Ok(())
    }
}

fn syntax_error(error: TemplateError) -> Error {
    match error {
        // Only the parser's own depth limit has no position.
        TemplateError::Parse { line: 0, .. } => Problem::Limit(100, "levels of nesting").into(),
        TemplateError::Parse { line, .. } | TemplateError::Lex { line, .. } => Error {
            line: Some(line),
            problem: Problem::Syntax,
        },
        _ => Problem::Syntax.into(),
    }
}
