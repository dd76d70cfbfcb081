//! Amounts of CPU, memory and the like, and Kubernetes' way of writing them.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
pub(crate) const PODS: &str = "pods";

/// Amounts by their Kubernetes names. `cpu` is in millicores, and all else in whole units.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(BTreeMap<String, u64>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("{name}: {text:?} is not a quantity such as 2, 500m or 4Gi")]
pub struct BadQuantity {
    pub name: String,
    pub text: String,
}

impl Resources {
    /// Rounds up, as the scheduler does.
    pub fn parse(quantities: &BTreeMap<String, Quantity>) -> Result<Self, BadQuantity> {
        quantities
            .iter()
            .map(|(name, Quantity(text))| match parse(name, text) {
                Some(amount) => Ok((name, amount)),
                None => Err(BadQuantity {
                    name: name.clone(),
                    text: text.clone(),
                }),
            })
            .collect()
    }

    #[must_use]
    pub fn with(mut self, name: &str, amount: u64) -> Self {
        self.0.insert(name.into(), amount);
        self
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u64)> {
        self.0.iter().map(|(name, amount)| (name.as_str(), *amount))
    }

    /// Whether it is stated, even as zero.
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.merge(other, u64::saturating_add);
    }

    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.merge(other, u64::max);
    }

    fn merge(&mut self, other: &Self, combine: fn(u64, u64) -> u64) {
        for (name, amount) in other.iter() {
            self.0.insert(name.into(), combine(self.get(name), amount));
        }
    }
}

impl<N: Into<String>> FromIterator<(N, u64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (N, u64)>>(amounts: I) -> Self {
        let named = amounts.into_iter().map(|(name, it)| (name.into(), it));
        Self(named.collect())
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each = |(name, amount)| format!("{name} {}", quantity(name, amount));
        write!(f, "{}", self.iter().map(each).format(", "))
    }
}

/// Writes an amount as a manifest would. Bytes are rounded down to MiB once there is one.
pub fn quantity(name: &str, amount: u64) -> String {
    let is_bytes = [MEMORY, "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-");
    match amount {
        _ if name == CPU && amount.is_multiple_of(1000) => (amount / 1000).to_string(),
        _ if name == CPU => format!("{amount}m"),
        _ if !is_bytes || amount < 1 << 20 => amount.to_string(),
        _ if amount.is_multiple_of(1 << 30) => format!("{}Gi", amount >> 30),
        _ => format!("{}Mi", amount >> 20),
    }
}

/// Too large an amount becomes the largest that there is.
pub(crate) fn parse(name: &str, text: &str) -> Option<u64> {
    let text = text.trim();
    let text = text.strip_prefix('+').unwrap_or(text);
    let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number = text.strip_suffix(suffix)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let position = |suffixes: &[&str]| {
        (0..)
            .zip(suffixes)
            .find(|it| *it.1 == suffix)
            .map(|it| it.0)
    };
    let (twos, tens): (i32, i32) =
        if let Some(n) = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
            (10 * n, 0)
        } else if let Some(n) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
            (0, 3 * n - 9)
        } else {
            (
                0,
                suffix.strip_prefix(['e', 'E'])?.parse::<i16>().ok()?.into(),
            )
        };
    let tens = tens + if name == CPU { 3 } else { 0 } - i32::try_from(fraction.len()).ok()?;
    let scale = 10_u128.saturating_pow(tens.unsigned_abs());
    let amount = digits.saturating_mul(1 << twos);
    let amount = if tens < 0 {
        amount.div_ceil(scale)
    } else {
        amount.saturating_mul(scale)
    };
    Some(amount.try_into().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_in_kubernetes() {
        for (name, text, amount) in [
            (CPU, "2", 2000),
            (CPU, "250m", 250),
            (CPU, "0.1", 100),
            (CPU, ".5", 500),
            (CPU, "+1.", 1000),
            (CPU, "100u", 1),
            (MEMORY, "1.5Gi", 3 << 29),
            (MEMORY, "129M", 129_000_000),
            (MEMORY, "129e6", 129_000_000),
            (MEMORY, "15E-1", 2),
            (MEMORY, "2E", 2_000_000_000_000_000_000),
            (MEMORY, "1288490188800m", 1_288_490_189),
            (MEMORY, "0", 0),
            (MEMORY, "99Ei", u64::MAX),
            (MEMORY, "1e999", u64::MAX),
        ] {
            assert_eq!(parse(name, text), Some(amount), "{text}");
        }
        for text in [
            "", ".", "Gi", "-1", "1GB", "1K", "1.2.3", "1e", "1 Gi", "１",
        ] {
            assert_eq!(parse(MEMORY, text), None, "{text}");
        }
    }

    #[test]
    fn amounts_are_written_as_in_a_manifest() {
        let amounts = [(CPU, 1500), (MEMORY, 2 << 30), ("example.com/gpu", 1)];
        assert_eq!(
            Resources::from_iter(amounts).to_string(),
            "cpu 1500m, example.com/gpu 1, memory 2Gi"
        );
        assert_eq!(quantity(CPU, 64_000), "64");
        assert_eq!(quantity(MEMORY, 1_000_000_000), "953Mi");
    }
}
