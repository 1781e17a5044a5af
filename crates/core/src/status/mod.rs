//! Each resource's status, from what has been observed.

pub mod nodes;
pub mod profile;
pub mod sidecar;

use std::fmt::Display;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// The type of the one condition that every Berth resource has.
pub const READY: &str = "Ready";

/// The condition that is true when every instance of a scheduler runs its policy's configuration.
pub const ACCEPTED: &str = "Accepted";

/// The most entries in a list of warnings or problems.
pub const MAX_LISTED: usize = 10;

/// The most characters in a message.
const MAX_MESSAGE: usize = 2000;

/// The `Ready` condition among these.
pub fn ready(conditions: &[Condition]) -> Option<&Condition> {
    conditions.iter().find(|condition| condition.type_ == READY)
}

/// Makes conditions that keep their transition time for as long as their status stays the same.
pub struct Conditions<'a> {
    /// The conditions that are stored.
    pub previous: &'a [Condition],
    /// The resource's generation.
    pub generation: Option<i64>,
    /// The time.
    pub now: Time,
}

impl Conditions<'_> {
    /// A condition that is `True` or `False`.
    pub fn make(&self, kind: &str, holds: bool, reason: &str, message: impl Display) -> Condition {
        self.with_status(kind, if holds { "True" } else { "False" }, reason, message)
    }

    /// A condition that is `Unknown`.
    pub fn unknown(&self, kind: &str, reason: &str, message: impl Display) -> Condition {
        self.with_status(kind, "Unknown", reason, message)
    }

    fn with_status(
        &self,
        kind: &str,
        status: &str,
        reason: &str,
        message: impl Display,
    ) -> Condition {
        let unchanged = self.previous.iter().find(|it| it.type_ == kind && it.status == status);
        let since = unchanged.map_or(&self.now, |it| &it.last_transition_time);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: shortened(message),
            observed_generation: self.generation,
            last_transition_time: since.clone(),
        }
    }
}

/// A message, cut to the length that a status holds.
pub fn shortened(message: impl Display) -> String {
    message.to_string().chars().take(MAX_MESSAGE).collect()
}
