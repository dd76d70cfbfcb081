//! The type of an unquoted scalar, by the YAML 1.1 rules that kubectl follows.

use serde_json::{Number, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scalars {
    Typed,
    Verbatim,
}

impl Scalars {
    pub(super) fn resolve(self, plain: &str) -> Value {
        match plain {
            "" | "~" | "null" | "Null" | "NULL" => Value::Null,
            _ if self == Self::Verbatim => plain.into(),
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                true.into()
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off"
            | "OFF" => false.into(),
            _ => number(plain).map_or_else(|| plain.into(), Value::Number),
        }
    }
}

fn number(plain: &str) -> Option<Number> {
    if !plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let digits = plain.replace('_', "");
    // JSON has no infinity, so what would be one stays text.
    integer(&digits).or_else(|| Number::from_f64(digits.parse().ok()?))
}

fn integer(text: &str) -> Option<Number> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    Number::from_i128(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}
