//! Kubernetes releases.

use std::{fmt, str::FromStr};

/// A Kubernetes release, by its minor version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u16);

impl Release {
    /// The newest whose fields and plugins Berth knows.
    pub const KNOWN: Self = Self(34);

    /// The newest whose default filters Berth models.
    pub const MODELLED: Self = Self(37);

    /// The oldest that Berth is tested on.
    pub const OLDEST: Self = Self(33);

    /// What to tell someone whose cluster runs this, if it is too old.
    pub fn too_old(self) -> Option<String> {
        let oldest = Self::OLDEST;
        (self < oldest).then(|| format!("the cluster runs Kubernetes {self}, and Berth needs {oldest} or later; upgrade the cluster"))
    }
}

/// Text that names no release.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be a Kubernetes version, such as 1.34")]
pub struct InvalidRelease;

impl FromStr for Release {
    type Err = InvalidRelease;

    /// Reads `1.34`, `v1.34.3-eks-1` or what `kube-scheduler --version` prints.
    fn from_str(text: &str) -> Result<Self, InvalidRelease> {
        let version = text.trim().trim_start_matches("Kubernetes ").trim_start_matches('v');
        let minor = version.strip_prefix("1.").and_then(|it| it.split(['.', '-', '+']).next());
        minor.and_then(|it| it.parse().ok()).map(Self).ok_or(InvalidRelease)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}
