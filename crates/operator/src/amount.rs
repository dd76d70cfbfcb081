//! A number of Machines, written as a count or as a share of a pool's size.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    pub(crate) fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    pub(crate) fn rounded_up(self, size: usize) -> usize {
        self.hundredths(size).div_ceil(100)
    }

    pub(crate) fn rounded_down(self, size: usize) -> usize {
        self.hundredths(size) / 100
    }

    fn hundredths(self, size: usize) -> usize {
        match self {
            Self::Count(count) => count.saturating_mul(100),
            Self::Percent(percent) => percent.saturating_mul(size),
        }
    }
}

impl FromStr for Amount {
    /// The remedy, to follow the field's name.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.strip_suffix('%') {
            Some(percent) => percent.trim_end().parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        };
        parsed.map_err(|_| "must be a whole number or a percentage, such as 2 or 25%")
    }
}
