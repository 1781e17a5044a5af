//! Durations as Go programs read them.

use std::{borrow::Cow, fmt, str::FromStr, time};

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const SECOND: u128 = 1_000_000_000;

/// A length of time, written in whole seconds (`600`) or in Go syntax (`10m`, `1m30s`).
///
/// Pods' environment variables are read with this too, so parsing is exact and takes any input.
/// `kube::core::Duration` goes through floats, and has no whole-seconds form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Duration(time::Duration);

/// Text that is not a [`Duration`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be whole seconds such as 600, or a duration such as 10m or 1m30s")]
pub struct InvalidDuration;

impl Duration {
    /// No time at all.
    pub const ZERO: Self = Self::from_secs(0);

    /// A duration of whole seconds.
    pub const fn from_secs(seconds: u64) -> Self {
        Self(time::Duration::from_secs(seconds))
    }

    /// Whole seconds, rounded up, as pod specs hold them.
    pub fn ceil_secs(self) -> i64 {
        i64::try_from(self.0.as_nanos().div_ceil(SECOND)).unwrap_or(i64::MAX)
    }
}

impl std::ops::Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl From<Duration> for time::Duration {
    fn from(duration: Duration) -> Self {
        duration.0
    }
}

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, InvalidDuration> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let nanos = if text.bytes().all(|byte| byte.is_ascii_digit()) {
            text.parse::<u64>().ok().map(|seconds| u128::from(seconds) * SECOND)
        } else {
            go_nanos(text)
        };
        // Go's durations end where an i64 of nanoseconds does.
        let nanos = nanos.and_then(|nanos| i64::try_from(nanos).ok()).ok_or(InvalidDuration)?;
        Ok(Self(time::Duration::from_nanos(nanos.unsigned_abs())))
    }
}

/// Sums a run of number and unit pairs, such as `1h2.5m`.
fn go_nanos(mut text: &str) -> Option<u128> {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_u128;
    while !text.is_empty() {
        let (number, rest) = text.split_at(text.find(|c| !numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(numeric).unwrap_or(rest.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => 60 * SECOND,
            "h" => 3600 * SECOND,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') {
            return None;
        }
        // Later digits are below a nanosecond in every unit.
        let fraction = fraction.get(..18).unwrap_or(fraction);
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let scale = 10_u128.pow(u32::try_from(fraction.len()).ok()?);
        total = total.checked_add(digits.checked_mul(unit)? / scale)?;
        text = rest;
    }
    Some(total)
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (total, nanos) = (self.0.as_secs(), self.0.subsec_nanos());
        let (hours, minutes, seconds) = (total / 3600, total / 60 % 60, total % 60);
        if hours > 0 {
            write!(f, "{hours}h")?;
        }
        if minutes > 0 {
            write!(f, "{minutes}m")?;
        }
        if nanos > 0 {
            write!(f, "{seconds}.{}s", format!("{nanos:09}").trim_end_matches('0'))?;
        } else if seconds > 0 || total == 0 {
            write!(f, "{seconds}s")?;
        }
        Ok(())
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;

        impl de::Visitor<'_> for Visitor {
            type Value = Duration;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("whole seconds such as 600, or a duration such as 10m")
            }

            fn visit_u64<E: de::Error>(self, seconds: u64) -> Result<Duration, E> {
                self.visit_str(&seconds.to_string())
            }

            fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Duration, E> {
                self.visit_str(&seconds.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
                text.parse().map_err(|error| E::custom(format_args!("{error}, not {text:?}")))
            }
        }

        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::duration()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_whole_seconds_and_go_syntax() {
        for (text, canonical) in [
            ("600", "10m"),
            ("+600", "10m"),
            ("0", "0s"),
            ("90s", "1m30s"),
            ("1.5h", "1h30m"),
            (".5s", "0.5s"),
            ("1.s", "1s"),
            ("1s1h", "1h1s"),
            ("1500ms", "1.5s"),
            ("1µs1us1ns", "0.000002001s"),
            ("0.100000000000000000000000000000000000000001s", "0.1s"),
            ("9223372036854775807ns", "2562047h47m16.854775807s"),
        ] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(duration.to_string(), canonical, "{text}");
            assert_eq!(canonical.parse(), Ok(duration));
        }
    }

    #[test]
    fn refuses_everything_else() {
        let huge = "9".repeat(60) + "h";
        for text in [
            "",
            "+",
            "10d",
            "10 m",
            " 10m",
            "1.5",
            "1m30",
            "m",
            ".s",
            "1..5s",
            "-5",
            "-5s",
            "10M",
            "++5",
            "2562048h",
            "9223372037",
            &huge,
        ] {
            assert_eq!(text.parse::<Duration>(), Err(InvalidDuration), "{text}");
        }
    }

    #[test]
    fn rounds_up_to_whole_seconds() {
        assert_eq!("1001ms".parse::<Duration>().unwrap().ceil_secs(), 2);
        assert_eq!("2s".parse::<Duration>().unwrap().ceil_secs(), 2);
    }
}
