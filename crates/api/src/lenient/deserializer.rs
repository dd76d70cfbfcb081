//! The serde side. A mismatch is noted and replaced by a zero value, so that one pass finds all.

use std::cell::RefCell;
use std::fmt::Display;

use itertools::Itertools;
use serde::de::{DeserializeSeed, Deserializer, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::failure::Failure;
use super::{Findings, MAX_FINDINGS, UnknownKey};
use crate::suggest;

/// Keys come from users and end up in Events and terminals.
const MAX_SHOWN_KEY_CHARS: usize = 320;

pub(super) struct Lenient<'a> {
    value: &'a Value,
    path: String,
    findings: &'a RefCell<Findings>,
}

impl<'a> Lenient<'a> {
    pub(super) fn new(value: &'a Value, findings: &'a RefCell<Findings>) -> Self {
        Self {
            value,
            path: String::new(),
            findings,
        }
    }

    fn child(&self, key: &str, value: &'a Value) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        let key: String = key.chars().take(MAX_SHOWN_KEY_CHARS).collect();
        Self {
            value,
            path: format!("{}{dot}{}", self.path, key.escape_debug()),
            findings: self.findings,
        }
    }

    fn feed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Failure> {
        let path = self.path.clone();
        seed.deserialize(self).map_err(|failure| failure.at(&path))
    }

    /// The zero value in place of something that is not `wanted`. Null is no mistake.
    fn zero<T: Default>(&self, wanted: impl Display) -> T {
        let found = match self.value {
            Value::Null => return T::default(),
            Value::Array(_) => ", not a list",
            Value::Object(_) => ", not a mapping",
            _ => "",
        };
        self.findings
            .borrow_mut()
            .mismatch(self.path.clone(), format!("must be {wanted}{found}"));
        T::default()
    }

    fn scalar(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Bool(flag) => Some(flag.to_string()),
            // Through f64, 2.0 prints as Go prints it: 2.
            Value::Number(number) if number.is_f64() => {
                number.as_f64().map(|float| float.to_string())
            }
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        }
    }

    fn text(&self) -> String {
        self.scalar().unwrap_or_else(|| self.zero("text"))
    }

    fn entries(&self, wanted: impl Display) -> impl Iterator<Item = (&'a String, &'a Value)> + 'a {
        let entries: Option<&Map<_, _>> = self.value.as_object().or_else(|| self.zero(wanted));
        entries.into_iter().flatten()
    }

    /// The field that a key fills. Of keys that differ only in case, the exact one counts.
    fn field(
        &self,
        key: &str,
        fields: &[&'static str],
        taken: &[(&str, Self)],
    ) -> Option<&'static str> {
        let exact = fields.iter().find(|field| **field == key);
        let free = |field: &str| {
            self.value.get(field).is_none_or(Value::is_null)
                && taken.iter().all(|(name, _)| *name != field)
        };
        exact
            .or_else(|| {
                fields
                    .iter()
                    .find(|field| field.eq_ignore_ascii_case(key) && free(field))
            })
            .copied()
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
            let number = self.scalar().and_then(|text| text.trim().parse().ok());
            visitor.$visit(number.unwrap_or_else(|| {
                self.zero(format_args!("a whole number from {} to {}, without a unit", <$type>::MIN, <$type>::MAX))
            }))
        }
    )*};
}

macro_rules! same_as {
    ($target:ident: $($method:ident($($ignored:ty),*))*) => {$(
        fn $method<V: Visitor<'a>>(self, $(_: $ignored,)* visitor: V) -> Result<V::Value, Failure> {
            self.$target(visitor)
        }
    )*};
}

impl<'a> Deserializer<'a> for Lenient<'a> {
    type Error = Failure;

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32, deserialize_i64 visit_i64 i64,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32, deserialize_u64 visit_u64 u64,
    }
    same_as!(deserialize_f64: deserialize_f32());
    same_as!(deserialize_string: deserialize_str() deserialize_char() deserialize_identifier());
    same_as!(deserialize_string: deserialize_bytes() deserialize_byte_buf());
    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    same_as!(deserialize_unit: deserialize_ignored_any() deserialize_unit_struct(&'static str));

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match (number.as_u64(), number.as_i64()) {
                (Some(number), _) => visitor.visit_u64(number),
                (_, Some(number)) => visitor.visit_i64(number),
                _ => self.deserialize_f64(visitor),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_bool(
            match self
                .scalar()
                .map(|text| text.trim().to_ascii_lowercase())
                .as_deref()
            {
                Some("true" | "yes" | "y" | "on") => true,
                Some("false" | "no" | "n" | "off") => false,
                _ => self.zero("true or false"),
            },
        )
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        let number = self.scalar().and_then(|text| text.trim().parse().ok());
        visitor.visit_f64(
            number
                .filter(|number: &f64| number.is_finite())
                .unwrap_or_else(|| self.zero("a number")),
        )
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_string(self.text())
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        if self.value.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_unit<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Failure> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        let items = self.value.as_array().or_else(|| self.zero("a list"));
        visitor.visit_seq(Items(items.into_iter().flatten().enumerate().map(
            |(index, value)| Self {
                value,
                path: format!("{}[{index}]", self.path),
                findings: self.findings,
            },
        )))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Failure> {
        let entries = self
            .entries("a mapping")
            .map(|(key, value)| (key.as_str(), self.child(key, value)));
        visitor.visit_map(Entries {
            entries,
            value: None,
        })
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let mut known = Vec::new();
        let wanted = format!(
            "a mapping with keys such as {}",
            fields.iter().take(3).format(", ")
        );
        for (key, value) in self.entries(wanted).filter(|(_, value)| !value.is_null()) {
            let child = self.child(key, value);
            if let Some(field) = self.field(key, fields, &known) {
                known.push((field, child));
            } else if let unknown = &mut self.findings.borrow_mut().unknown_keys
                && unknown.len() < MAX_FINDINGS
            {
                unknown.push(UnknownKey {
                    path: child.path,
                    nearest: suggest::nearest(key, fields.iter().copied()),
                });
            }
        }
        visitor.visit_map(Entries {
            entries: known.into_iter(),
            value: None,
        })
    }

    /// Enums without data only.
    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Failure> {
        let text = self.text();
        let variant = variants
            .iter()
            .find(|variant| variant.eq_ignore_ascii_case(&text));
        visitor.visit_enum(
            variant
                .map_or(text.as_str(), |variant| variant)
                .into_deserializer(),
        )
    }
}

struct Items<I>(I);

impl<'a, I: Iterator<Item = Lenient<'a>>> SeqAccess<'a> for Items<I> {
    type Error = Failure;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        self.0.next().map(|item| item.feed(seed)).transpose()
    }
}

struct Entries<'a, I> {
    entries: I,
    value: Option<Lenient<'a>>,
}

impl<'a, I: Iterator<Item = (&'a str, Lenient<'a>)>> MapAccess<'a> for Entries<'a, I> {
    type Error = Failure;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Failure> {
        let Some((key, value)) = self.entries.next() else {
            return Ok(None);
        };
        self.value = Some(value);
        seed.deserialize(key.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Failure> {
        self.value
            .take()
            .ok_or_else(|| serde::de::Error::custom("a value without a key"))?
            .feed(seed)
    }
}
