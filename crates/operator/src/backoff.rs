//! Growing pauses between attempts.

use std::time::Duration;

/// A pause that doubles with each use, up to a limit.
#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    next: Duration,
    max: Duration,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(250);

    pub(crate) const fn up_to(max: Duration) -> Self {
        Self { next: Self::FIRST, max }
    }

    pub(crate) fn next_pause(&mut self) -> Duration {
        let pause = self.next;
        self.next = (pause * 2).min(self.max);
        pause
    }

    pub(crate) fn reset(&mut self) {
        self.next = Self::FIRST;
    }
}
