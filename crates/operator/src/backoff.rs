//! Growing pauses between attempts.

use std::time::{Duration, Instant};

/// A pause that doubles with each use, up to a limit.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    first: Duration,
    next: Duration,
    max: Duration,
}

impl Backoff {
    pub(crate) const fn up_to(max: Duration) -> Self {
        Self::between(Duration::from_millis(250), max)
    }

    pub(crate) const fn between(first: Duration, max: Duration) -> Self {
        Self { first, next: first, max }
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.max);
        pause
    }

    pub(crate) fn reset(&mut self) {
        self.next = self.first;
    }
}

/// When to repeat a write to one object, which the API server has refused.
#[derive(Debug)]
pub(crate) struct Retry {
    pub(crate) at: Instant,
    backoff: Backoff,
}

impl Retry {
    /// The next attempt, given the last if that was refused too.
    pub(crate) fn after(last: Option<Self>) -> Self {
        let mut backoff = last.map_or(Backoff::up_to(Duration::from_mins(5)), |it| it.backoff);
        Self { at: Instant::now() + backoff.next_pause(), backoff }
    }
}
