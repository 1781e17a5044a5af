//! Fights with another writer.

use std::time::{Duration, Instant};

/// Notices when the same change has to be made again and again, because something undoes it.
#[derive(Debug)]
pub(crate) struct Repeats<T>(Option<(T, Instant, u32)>);

impl<T> Default for Repeats<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> Repeats<T> {
    /// This many repeats, each soon after the last, are a fight.
    const FIGHT: u32 = 3;
    const SOON: Duration = Duration::from_mins(2);
    /// A change that has stood for this long has won.
    const WON: Duration = Duration::from_secs(5);

    /// Records that a change was made.
    pub(crate) fn note(&mut self, change: T) {
        let earlier =
            self.0.take().filter(|(last, at, _)| *last == change && at.elapsed() < Self::SOON);
        self.0 = Some((change, Instant::now(), earlier.map_or(0, |(.., repeats)| repeats + 1)));
    }

    /// Whether the last change could still be repeated.
    pub(crate) fn is_recent(&self) -> bool {
        self.0.as_ref().is_some_and(|(_, at, _)| at.elapsed() < Self::SOON)
    }

    /// Until when this change must not be made again, if that is still to come.
    pub(crate) fn held_until(&self, change: &T) -> Option<Instant> {
        let (_, at, repeats) = self.0.as_ref().filter(|(last, ..)| last == change)?;
        let seconds = 2_u64.saturating_pow(repeats.checked_sub(Self::FIGHT)? + 1).min(60);
        Some(*at + Duration::from_secs(seconds)).filter(|until| *until > Instant::now())
    }

    /// Until when the last change counts as contested, if that is still to come.
    pub(crate) fn contested_until(&self) -> Option<Instant> {
        let (_, at, _) = self.0.as_ref().filter(|(.., repeats)| *repeats >= Self::FIGHT)?;
        Some(*at + Self::WON).filter(|until| *until > Instant::now())
    }
}
