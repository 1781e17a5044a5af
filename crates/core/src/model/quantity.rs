//! Resource quantities as exact integers.

use std::str::FromStr;

/// The start of the name of a huge page resource. The page size follows.
pub const HUGE_PAGES: &str = "hugepages-";

/// Whether a resource's request may be below its limit.
pub(crate) fn is_overcommittable(resource: &str) -> bool {
    (!resource.contains('/') || resource.contains("kubernetes.io/"))
        && !resource.starts_with(HUGE_PAGES)
}

/// The value of a Kubernetes quantity such as `500m`, `1.5Gi` or `1e3`.
///
/// Held in billionths and rounded up, which is the precision that Kubernetes keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(u128);

/// Text that is not a quantity, or is a negative one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a quantity such as 500m, 2 or 128Mi")]
pub struct InvalidQuantity;

impl Amount {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// One unit.
    pub const ONE: Self = Self(1_000_000_000);

    /// A thousandth of a unit.
    pub const MILLI: Self = Self(1_000_000);

    /// The sum, or the largest amount if that overflows.
    #[must_use]
    pub fn saturating_add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The difference, or zero if `other` is more.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// How many `unit`s this is, rounded up.
    pub fn in_units_of(self, unit: Self) -> i64 {
        self.0.div_ceil(unit.0.max(1)).try_into().unwrap_or(i64::MAX)
    }

    /// The next whole number of thousandths, which is how the API server stores a resource.
    #[must_use]
    pub fn rounded_up(self) -> Self {
        Self(self.0.div_ceil(Self::MILLI.0).saturating_mul(Self::MILLI.0))
    }

    /// This many times as much.
    #[must_use]
    pub fn times(self, factor: usize) -> Self {
        Self(self.0.saturating_mul(factor as u128))
    }

    /// How many times `part` fits into this.
    pub(crate) fn whole_times(self, part: Self) -> u128 {
        self.0 / part.0.max(1)
    }

    /// Whether this is a whole number of `unit`s.
    pub fn is_multiple_of(self, unit: Self) -> bool {
        self.0.is_multiple_of(unit.0)
    }
}

impl FromStr for Amount {
    type Err = InvalidQuantity;

    fn from_str(text: &str) -> Result<Self, InvalidQuantity> {
        billionths(text).map(Self).ok_or(InvalidQuantity)
    }
}

fn billionths(text: &str) -> Option<u128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    let (power_of_two, power_of_ten): (u32, i32) = match suffix {
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "" => (0, 0),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        _ => (0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?),
    };
    let value = digits.checked_mul(1 << power_of_two)?;
    let shift = power_of_ten.checked_add(9)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let scale = 10_u128.checked_pow(shift.unsigned_abs());
    if shift >= 0 {
        value.checked_mul(scale?)
    } else {
        Some(value.div_ceil(scale.unwrap_or(u128::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str) -> Amount {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_value_are_equal() {
        for (one, other) in [
            ("0.5", "500m"),
            ("+.5", "5e-1"),
            ("1.5Gi", "1536Mi"),
            ("1Ki", "1024"),
            ("1E", "1e18"),
            ("1E3", "1k"),
            ("1.", "1000000u"),
            ("0.1n", "1n"),
            ("1e-400", "1n"),
        ] {
            assert_eq!(amount(one), amount(other), "{one} and {other}");
        }
    }

    #[test]
    fn values_that_a_float_would_confuse_stay_apart() {
        assert!(amount("9007199254740993") > amount("9007199254740992"));
        assert!(amount("1G") < amount("1Gi"));
    }

    #[test]
    fn refuses_what_is_not_a_quantity() {
        for text in ["", ".", "m", "-1", "1K", "1gi", "1 Gi", "1.2.3", "1e", "1e2147483647", "1e99"]
        {
            assert_eq!(text.parse::<Amount>(), Err(InvalidQuantity), "{text}");
        }
    }
}
