//! `print`, `println` and `printf`.

use itertools::Itertools;

use super::Problem;
use super::functions::{Memory, WRONG_ARGUMENTS};
use crate::Value;

/// The widest padding that `gotmpl` makes.
const MAX_WIDTH: usize = u16::MAX as usize;
/// Handing an operand to `gotmpl` costs about as much as handling this many bytes.
const OPERAND_COST: usize = 1024;

pub(super) fn print(arguments: &[Value], memory: &mut Memory) -> Result<String, Problem> {
    let mut text = String::new();
    let mut after_other = false;
    for argument in arguments {
        let is_other = !matches!(argument.target(), Value::String(_));
        if std::mem::replace(&mut after_other, is_other) && is_other {
            text.push(' ');
        }
        text += &printed(argument, memory)?;
    }
    Ok(text)
}

pub(super) fn println(arguments: &[Value], memory: &mut Memory) -> Result<String, Problem> {
    let words: Vec<_> = arguments
        .iter()
        .map(|argument| printed(argument, memory))
        .try_collect()?;
    Ok(words.join(" ") + "\n")
}

fn printed(value: &Value, memory: &mut Memory) -> Result<String, Problem> {
    let text = value.to_string();
    memory.spend(text.len())?;
    Ok(text)
}

pub(super) fn printf(
    mut format: &str,
    arguments: &[Value],
    memory: &mut Memory,
) -> Result<String, Problem> {
    let mut call = Printf {
        format: String::new(),
        operands: Vec::new(),
        longest: 0,
        memory,
    };
    let mut arguments = arguments.iter();
    // From a verb that picks its own operand onwards, the format goes as it is.
    while let Some((text, verb, rest)) =
        next_verb(format).filter(|(_, verb, _)| !verb.contains(['[', '*']))
    {
        call.format += text;
        match if verb.ends_with('%') {
            None
        } else {
            arguments.next()
        } {
            Some(argument) => call.spread(verb, argument)?,
            None => call.format += verb,
        }
        format = rest;
    }
    call.format += format;
    arguments.try_for_each(|argument| call.add_operand(argument))?;
    call.run()
}

/// The text before the first verb, that verb, and the rest.
fn next_verb(format: &str) -> Option<(&str, &str, &str)> {
    let (text, rest) = format.split_at_checked(format.find('%')?)?;
    let (at, letter) = rest.char_indices().skip(1).find(|(_, c)| !is_flag(*c))?;
    let (verb, rest) = rest.split_at_checked(at + letter.len_utf8())?;
    Some((text, verb, rest))
}

fn is_flag(c: char) -> bool {
    "+-# .*[]0123456789".contains(c)
}

/// A call of `gotmpl`'s `printf`, which formats only scalars as Go does.
struct Printf<'a> {
    format: String,
    operands: Vec<gotmpl::Value>,
    longest: usize,
    memory: &'a mut Memory,
}

impl Printf<'_> {
    /// Go applies a verb to each member of a list, a map or a struct.
    fn spread(&mut self, verb: &str, value: &Value) -> Result<(), Problem> {
        self.memory.spend(verb.len())?;
        let (open, members, close): (_, Vec<(Option<Value>, &Value)>, _) = match value.target() {
            Value::List(items) => ("[", items.iter().map(|item| (None, item)).collect(), "]"),
            Value::Struct(fields) => (
                "{",
                fields.iter().map(|(_, field)| (None, field)).collect(),
                "}",
            ),
            Value::Map(map) => (
                "map[",
                map.iter()
                    .map(|(key, item)| (Some(Value::String(key.clone())), item))
                    .collect(),
                "]",
            ),
            scalar => {
                self.format += verb;
                return self.add_operand(scalar);
            }
        };
        self.format += open;
        for (n, (key, member)) in members.into_iter().enumerate() {
            self.format += if n == 0 { "" } else { " " };
            if let Some(key) = key {
                self.spread(verb, &key)?;
                self.format += ":";
            }
            self.spread(verb, member)?;
        }
        self.format += close;
        Ok(())
    }

    fn add_operand(&mut self, value: &Value) -> Result<(), Problem> {
        self.memory.spend(OPERAND_COST)?;
        let text = printed(value, self.memory)?;
        self.longest = self.longest.max(text.len());
        self.operands.push(match value.target() {
            Value::Missing | Value::Pointer(_) => gotmpl::Value::Nil,
            Value::Bool(truth) => gotmpl::Value::Bool(*truth),
            Value::Int(number) => gotmpl::Value::Int(*number),
            Value::Float(number) => gotmpl::Value::Float(*number),
            _ => gotmpl::Value::String(text.into()),
        });
        Ok(())
    }

    /// `gotmpl` offers the function only through a template, and cannot be stopped, so the size is bounded first.
    fn run(self) -> Result<String, Problem> {
        // A verb turns one byte into at most five.
        let most = |verb| widest(verb).saturating_add(self.longest.saturating_mul(5));
        self.memory.spend(OPERAND_COST)?;
        self.memory.fits(
            self.format
                .split('%')
                .skip(1)
                .map(most)
                .fold(0, usize::saturating_add),
        )?;
        let operands = (0..=self.operands.len())
            .map(|n| format!("(index . {n})"))
            .join(" ");
        let data = [gotmpl::Value::String(self.format.into())]
            .into_iter()
            .chain(self.operands);
        gotmpl::execute(
            &format!("{{{{printf {operands}}}}}"),
            &gotmpl::Value::List(data.collect()),
        )
        .map_err(|_| WRONG_ARGUMENTS)
    }
}

/// An upper bound on the width and precision of the verb at the start of `verb`.
fn widest(verb: &str) -> usize {
    let flags = verb.split(|c| !is_flag(c)).next().unwrap_or_default();
    let numbers = flags
        .split(|c: char| !c.is_ascii_digit())
        .filter(|digits| !digits.is_empty());
    let widths = numbers.map(|digits| digits.parse().unwrap_or(MAX_WIDTH).min(MAX_WIDTH));
    widths
        .chain(flags.matches('*').map(|_| MAX_WIDTH))
        .fold(0, usize::saturating_add)
}
