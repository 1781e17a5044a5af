//! What is known of one pod's load.

use std::time::Duration;

use super::{Elapsed, Reading, ScrapeError};

/// How often a pod is read.
pub const SCRAPE_INTERVAL: Duration = Duration::from_secs(2);

/// A reading that is older than this proves nothing.
const MAX_AGE: Duration = Duration::from_secs(8);

/// What a pod is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// No one has tried to read it yet.
    Unknown,
    /// It cannot be read.
    Unread,
    /// It has this many calls.
    Busy(u64),
    /// It has none.
    Idle {
        /// The first reading of those in a row that showed none.
        since: Elapsed,
        /// The last.
        seen: Elapsed,
    },
}

impl Activity {
    /// The requests that it is known to have in flight.
    pub fn calls(self) -> u64 {
        if let Self::Busy(calls) = self { calls } else { 0 }
    }
}

/// One pod's readings.
#[derive(Clone, Debug, Default)]
pub struct LoadHistory {
    latest: Option<(Elapsed, Result<Reading, ScrapeError>)>,
    last_good: Option<Reading>,
    idle_since: Option<Elapsed>,
}

impl LoadHistory {
    /// For a pod that is not serving yet, so that whatever it rejects is new.
    pub fn from_zero() -> Self {
        Self { last_good: Some(Reading::default()), ..Self::default() }
    }

    /// Takes a reading that came `at`, and gives how many rejections in it are new.
    pub fn record(&mut self, at: Elapsed, reading: Result<Reading, ScrapeError>) -> u64 {
        let good = reading.as_ref().ok().copied();
        self.idle_since = good.filter(|it| it.in_flight == 0).and(self.idle_since.or(Some(at)));
        self.latest = Some((at, reading));
        let Some(now) = good else { return 0 };
        // A counter that has fallen belongs to a new process, which began at zero.
        let before = self.last_good.replace(now);
        before.map_or(0, |before| now.rejected.checked_sub(before.rejected).unwrap_or(now.rejected))
    }

    /// What the pod is doing.
    pub fn activity(&self, now: Elapsed) -> Activity {
        match (&self.latest, self.idle_since) {
            (None, _) => Activity::Unknown,
            (Some((at, _)), _) if now > *at + MAX_AGE => Activity::Unread,
            (Some((_, Err(_))), _) => Activity::Unread,
            (Some((seen, Ok(_))), Some(since)) => Activity::Idle { since, seen: *seen },
            (Some((_, Ok(reading))), None) => Activity::Busy(reading.in_flight),
        }
    }

    /// Why the latest reading failed, if it did.
    pub fn last_scrape_error(&self) -> Option<&ScrapeError> {
        self.latest.as_ref()?.1.as_ref().err()
    }

    /// The calls in flight when the pod could last be read.
    pub fn last_calls(&self) -> u64 {
        self.last_good.map_or(0, |it| it.in_flight)
    }
}
