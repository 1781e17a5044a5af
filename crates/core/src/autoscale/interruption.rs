//! Whether a pod that has ended took calls with it.
//!
//! A pod that drains well exits the moment its last call ends, so its last reading is busy too.
//! How it exited is what tells the two apart.

use super::Activity;
use crate::idle::WaitOutcome;

/// The status that some runtimes, such as the JVM, exit with after a clean stop on SIGTERM.
const TERMINATED: i32 = 143;

/// The status of a process that SIGKILL ended.
const KILLED: i32 = 137;

/// How many seconds a busy kubelet may take to signal a process and see it exit. This is less than
/// the 5 that a watchdog is given to idle, so one that drains is not taken for one that quit.
const KUBELET_LAG: i64 = 3;

/// How a pod's main container ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// Its exit status.
    pub code: i32,
    /// How many seconds after the pod's deletion, if it was deleted.
    pub after: Option<i64>,
    /// The seconds that it was given.
    pub grace: i64,
    /// The seconds of that which its preStop hook sleeps.
    pub pre_stop: i64,
    /// What its sidecar reported, if it had one.
    pub wait: Option<WaitOutcome>,
}

impl Exit {
    /// The requests that its sidecar left in flight. That count is later than any scrape.
    pub fn requests_left(self) -> Option<u64> {
        if let Some(WaitOutcome::TimedOut { requests }) = self.wait { requests } else { None }
    }
}

/// How calls were lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Interruption {
    #[error(
        "it was killed when its grace period of {0}s ran out; lengthen that with the profile's termination"
    )]
    GraceRanOut(i64),
    #[error(
        "its process exited as soon as it was told to stop; set termination.waitForIdle in its \
         profile, or make it finish its requests on SIGTERM"
    )]
    DidNotDrain,
    #[error(
        "it got SIGTERM when waitForIdle had waited for as long as a request may take; raise \
         termination.longestRequest, or the timeout in the pod's environment"
    )]
    WaitTimedOut,
    #[error(
        "its preStop hook did not reach the sidecar of waitForIdle; see the pod's FailedPreStopHook event"
    )]
    HookFailed,
    #[error("its process failed with exit status {0}")]
    Failed(i32),
    #[error("it was deleted by force, before its process had stopped")]
    Vanished,
}

impl Interruption {
    /// Checks a pod that had calls at its last reading. `exit` is `None` if none was reported.
    pub fn of(exit: Option<Exit>, activity: Activity) -> Option<Self> {
        let Some(Exit { code, after, grace, pre_stop, wait }) = exit else {
            // One that no longer answers may have drained while the watch was being renewed.
            return matches!(activity, Activity::Busy(_)).then_some(Self::Vanished);
        };
        match wait {
            Some(WaitOutcome::Idle) => return None,
            Some(WaitOutcome::TimedOut { .. }) => return Some(Self::WaitTimedOut),
            Some(WaitOutcome::Waiting) => return Some(Self::GraceRanOut(grace)),
            Some(WaitOutcome::NoServer) => {
                return (![0, TERMINATED].contains(&code)).then_some(Self::Failed(code));
            }
            Some(WaitOutcome::NotCalled) | None => {}
        }
        // These times are in whole seconds, and from two clocks.
        match (code, after) {
            (KILLED, Some(after)) if after.saturating_add(1) >= grace => {
                Some(Self::GraceRanOut(grace))
            }
            (_, Some(after)) if after <= pre_stop.saturating_add(KUBELET_LAG) => {
                Some(if wait.is_some() { Self::HookFailed } else { Self::DidNotDrain })
            }
            (0, _) | (TERMINATED, Some(_)) => None,
            _ => Some(Self::Failed(code)),
        }
    }
}
