//! Ctrl-C and SIGTERM, as a request to stop and leave no spare pod behind.

use std::{future, process, time::Duration};

use tokio::{sync::watch, time::timeout};

use crate::output;

/// The exit status by which shells report Ctrl-C.
const INTERRUPTED: i32 = 130;

pub(crate) struct Interrupt(watch::Receiver<bool>);

impl Interrupt {
    /// A second signal ends the process at once.
    pub(super) fn listen() -> Self {
        let (sender, receiver) = watch::channel(false);
        tokio::spawn(async move {
            signal().await;
            output::note("stopping, and removing spare pods; interrupt again to exit at once");
            sender.send_replace(true);
            signal().await;
            process::exit(INTERRUPTED);
        });
        Self(receiver)
    }

    pub(crate) fn has_come(&self) -> bool {
        *self.0.borrow()
    }

    /// Sleeps, unless it comes meanwhile.
    pub(crate) async fn sleep(&self, time: Duration) {
        let _ = timeout(time, self.0.clone().wait_for(|has_come| *has_come)).await;
    }
}

/// A signal that cannot be caught keeps its usual effect.
async fn signal() {
    #[cfg(unix)]
    let terminated = async {
        use tokio::signal::unix::{SignalKind, signal};
        signal(SignalKind::terminate()).ok()?.recv().await
    };
    #[cfg(not(unix))]
    let terminated = async { None };
    tokio::select! {
        Ok(()) = tokio::signal::ctrl_c() => {}
        Some(()) = terminated => {}
        else => future::pending().await,
    }
}
