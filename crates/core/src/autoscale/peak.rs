//! The most replicas that the load has needed lately.

use std::{collections::VecDeque, time::Duration};

use super::Elapsed;

/// A maximum over a sliding window. Each entry is later and lower than the one before it.
#[derive(Clone, Debug, Default)]
pub(super) struct RecentPeak(VecDeque<(Elapsed, u32)>);

impl RecentPeak {
    pub(super) fn replicas(&self) -> u32 {
        self.0.front().map_or(0, |(_, replicas)| *replicas)
    }

    /// Records what is needed now, and forgets what was needed a whole `window` ago.
    pub(super) fn record(&mut self, now: Elapsed, needed: u32, window: Duration) {
        self.0.retain(|(at, replicas)| *replicas > needed && now < *at + window);
        self.0.push_back((now, needed));
    }
}
