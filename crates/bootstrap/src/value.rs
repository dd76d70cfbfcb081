//! The data that a template sees, in the shapes that Go would give it.

use std::collections::BTreeMap;
use std::sync::Arc;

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
