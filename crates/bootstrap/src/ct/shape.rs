//! Describes a part of the config, and converts what was written to that description.

use itertools::Itertools;
use serde_json::Value;

use super::Error;

pub(super) type Object = serde_json::Map<String, Value>;
pub(super) type Rule<T = ()> = Result<T, &'static str>;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    /// Text that must pass a rule, even when it is absent.
    Checked(fn(&str) -> Rule),
    Converted(fn(&str) -> Rule<Value>),
    Flag,
    Integer,
    List(&'static Shape),
    /// A mapping. Its keys turn to camelCase, and empty values other than mappings are left out.
    Fields(&'static [(&'static str, Shape)]),
    /// Left out when absent, and otherwise kept even when empty, false or zero.
    Optional(&'static Shape),
    /// A mapping, and what is checked or rewritten once its fields are converted.
    Finished(&'static Shape, fn(&mut Object) -> Rule),
    Custom(fn(&Value, &str) -> Result<Value, Error>),
}

impl Shape {
    /// Scalars in `written` are text as it was spelt, since only the shape knows their type.
    pub(super) fn read(self, written: &Value, path: &str) -> Result<Value, Error> {
        let here = |problem| Error::new(path, problem);
        match (self, written) {
            (Self::Optional(_), Value::Null) => Ok(Value::Null),
            (Self::Optional(shape), _) => shape.read(written, path),
            (Self::Custom(read), _) => read(written, path),
            (Self::Text, _) => scalar(written).map(Value::from).map_err(here),
            (Self::Checked(rule), _) => scalar(written)
                .and_then(|text| rule(text).map(|()| text.into()))
                .map_err(here),
            (Self::Converted(convert), _) => scalar(written).and_then(convert).map_err(here),
            (Self::Flag | Self::Integer | Self::List(_), Value::Null) => Ok(Value::Null),
            (Self::Flag, _) => typed(written)
                .filter(Value::is_boolean)
                .ok_or_else(|| here("must be true or false")),
            (Self::Integer, _) => typed(written)
                .filter(Value::is_i64)
                .ok_or_else(|| here("must be a whole number")),
            (Self::List(shape), Value::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(n, item)| shape.read(item, &format!("{path}[{n}]")))
                .collect(),
            (Self::List(_), _) => Err(here("must be a list")),
            (Self::Fields(fields), _) => read_fields(fields, written, path).map(Value::Object),
            (Self::Finished(shape, finish), _) => {
                let mut value = shape.read(written, path)?;
                value.as_object_mut().map_or(Ok(()), finish).map_err(here)?;
                Ok(value)
            }
        }
    }
}

pub(super) fn read_fields(
    fields: &[(&'static str, Shape)],
    written: &Value,
    path: &str,
) -> Result<Object, Error> {
    if !(written.is_object() || written.is_null()) {
        return Err(Error::new(path, "must be a mapping"));
    }
    let known = || fields.iter().map(|(key, _)| *key);
    let mut keys = written.as_object().into_iter().flat_map(Object::keys);
    if let Some(unknown) = keys.find(|key| !known().contains(&key.as_str())) {
        let hint = match api::suggest::nearest(unknown, known()) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => format!("the keys here are {}", known().format(", ")),
        };
        return Err(Error::new(path, format!("has an unknown key; {hint}")));
    }
    let mut object = Object::new();
    for (key, shape) in fields {
        let path = format!("{path}.{key}");
        let value = shape.read(
            written.get(key).unwrap_or(&Value::Null),
            path.trim_start_matches('.'),
        )?;
        if !value.is_null() && (matches!(shape, Shape::Optional(_)) || !is_empty(&value)) {
            object.insert(camel_case(key), value);
        }
    }
    Ok(object)
}

fn scalar(written: &Value) -> Rule<&str> {
    match written {
        Value::Null => Ok(""),
        _ => written.as_str().ok_or("must be text"),
    }
}

/// What YAML 1.1 makes of the scalar: `0644` is octal, and `yes` is true.
fn typed(written: &Value) -> Option<Value> {
    api::document::parse(written.as_str()?.as_bytes()).ok()
}

fn is_empty(value: &Value) -> bool {
    *value == "" || *value == false || *value == 0 || value.as_array().is_some_and(Vec::is_empty)
}

pub(super) fn camel_case(key: &str) -> String {
    let previous = std::iter::once(' ').chain(key.chars());
    let letters = key
        .chars()
        .zip(previous)
        .filter(|(letter, _)| *letter != '_');
    letters
        .map(|(letter, previous)| {
            if previous == '_' {
                letter.to_ascii_uppercase()
            } else {
                letter
            }
        })
        .collect()
}

pub(super) fn text<'a>(object: &'a Object, key: &str) -> &'a str {
    object.get(key).and_then(Value::as_str).unwrap_or_default()
}

pub(super) fn integer(object: &Object, key: &str) -> i64 {
    object.get(key).and_then(Value::as_i64).unwrap_or_default()
}

pub(super) fn is_on(object: &Object, key: &str) -> bool {
    object.get(key) == Some(&Value::Bool(true))
}

pub(super) fn items<'a>(
    object: &'a Object,
    key: &str,
) -> impl Iterator<Item = &'a Object> + use<'a> {
    object
        .get(key)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_object)
}

pub(super) fn append(object: &mut Object, key: &str, more: impl IntoIterator<Item = Value>) {
    if let Value::Array(list) = object.entry(key).or_insert(Value::Array(Vec::new())) {
        list.extend(more);
    }
}

pub(super) fn require(condition: bool, otherwise: &'static str) -> Rule {
    if condition { Ok(()) } else { Err(otherwise) }
}
