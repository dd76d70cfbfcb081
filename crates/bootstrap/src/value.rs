//! The data that a template sees, in the shapes that Go would give it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use itertools::Itertools;

/// A Go value, cheap to clone. Build one with [`record!`](crate::record) and [`ToValue`].
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// No value at all: what a missing map key gives.
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    String(Arc<str>),
    List(Arc<[Value]>),
    /// A map of strings. Asking for a key that it lacks is no error.
    Map(Arc<BTreeMap<Arc<str>, Value>>),
    /// Fields under their Go names, in Go's order. Asking for another is an error.
    Struct(Arc<[(&'static str, Value)]>),
    /// True unless nil, whatever it points at.
    Pointer(Option<Arc<Value>>),
    /// A function without arguments, for `call`, and its result.
    Function(Arc<Value>),
}

impl Value {
    pub(crate) fn is_true(&self) -> bool {
        match self {
            Self::Missing => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::String(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Pointer(target) => target.is_some(),
            Self::Struct(_) | Self::Function(_) => true,
        }
    }

    /// What a pointer points at; anything else is itself.
    pub(crate) fn target(&self) -> &Self {
        match self {
            Self::Pointer(Some(target)) => target.target(),
            other => other,
        }
    }
}

/// Go's `%v`, except that a pointer shows its target where Go would show an address.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Missing | Self::Pointer(None) => f.write_str("<nil>"),
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Int(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number}"),
            Self::String(text) => f.write_str(text),
            Self::List(items) => write!(f, "[{}]", items.iter().format(" ")),
            Self::Map(map) => {
                let entries = map.iter().map(|(key, value)| format!("{key}:{value}"));
                write!(f, "map[{}]", entries.format(" "))
            }
            Self::Struct(fields) => write!(
                f,
                "{{{}}}",
                fields.iter().map(|(_, value)| value).format(" ")
            ),
            Self::Pointer(Some(target)) => write!(f, "{target}"),
            Self::Function(_) => f.write_str("<func>"),
        }
    }
}

/// Builds a [`Value::Struct`] from Go field names and anything that is [`ToValue`].
///
/// ```text
/// record! { Flavor: spec.flavor, Tags: spec.tags, RootVolume: spec.root_volume }
/// ```
#[macro_export]
macro_rules! record {
    ($($field:ident: $value:expr),* $(,)?) => {
        $crate::Value::Struct(::std::sync::Arc::from([
            $((stringify!($field), $crate::ToValue::to_value(&$value))),*
        ]))
    };
}

/// How a type looks to a template. An `Option` is a Go pointer: for a plain Go field, pass the zero value.
pub trait ToValue {
    fn to_value(&self) -> Value;
}

impl ToValue for Value {
    fn to_value(&self) -> Value {
        self.clone()
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value {
        (**self).to_value()
    }
}

impl ToValue for bool {
    fn to_value(&self) -> Value {
        Value::Bool(*self)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl ToValue for $type {
            fn to_value(&self) -> Value {
                Value::Int(i64::try_from(*self).unwrap_or(i64::MAX))
            }
        }
    )*};
}
integers!(i32, i64, u8, u16, u32, u64, usize);

impl ToValue for str {
    fn to_value(&self) -> Value {
        Value::String(self.into())
    }
}

impl ToValue for String {
    fn to_value(&self) -> Value {
        self.as_str().to_value()
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value {
        Value::Pointer(self.as_ref().map(|value| Arc::new(value.to_value())))
    }
}

impl<T: ToValue> ToValue for [T] {
    fn to_value(&self) -> Value {
        self.iter().collect()
    }
}

impl<T: ToValue> ToValue for Vec<T> {
    fn to_value(&self) -> Value {
        self.iter().collect()
    }
}

impl<T: ToValue> ToValue for BTreeMap<String, T> {
    fn to_value(&self) -> Value {
        let entries = self
            .iter()
            .map(|(key, value)| (key.as_str().into(), value.to_value()));
        Value::Map(Arc::new(entries.collect()))
    }
}

/// Collects into a list.
impl<T: ToValue> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().map(|item| item.to_value()).collect())
    }
}
