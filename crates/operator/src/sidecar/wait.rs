//! One wait for the pod to be idle.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    net::IpAddr,
    time::Duration,
};

use berth_core::{
    idle::{Observation, Sockets, WaitOutcome, observe},
    policy::idle::IdleWait,
};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::scrape::MetricsEndpoint;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Looks at a pod.
pub(super) trait Observer {
    fn observe(&mut self) -> impl Future<Output = Observation> + Send;
}

pub(super) async fn wait_until_idle(wait: &IdleWait, observer: &mut impl Observer) -> WaitOutcome {
    sleep(wait.delay.into()).await;
    let mut latest = Observation::Unreadable;
    let poll = async {
        loop {
            let previous = std::mem::replace(&mut latest, observer.observe().await);
            if let Some(outcome) = WaitOutcome::after(previous, latest) {
                return outcome;
            }
            sleep(POLL_INTERVAL).await;
        }
    };
    let ended = timeout(wait.timeout.into(), poll).await;
    ended.unwrap_or_else(|_| WaitOutcome::timed_out(latest))
}

/// Looks at the pod that this process is in.
pub(super) struct PodObserver<'a> {
    wait: &'a IdleWait,
    gauge: Option<MetricsEndpoint>,
    has_warned: bool,
}

impl<'a> PodObserver<'a> {
    pub(super) fn new(wait: &'a IdleWait, pod_ip: IpAddr) -> Self {
        let gauge = wait.gauge.clone().map(|rules| MetricsEndpoint::new(pod_ip, rules));
        Self { wait, gauge, has_warned: false }
    }
}

impl Observer for PodObserver<'_> {
    async fn observe(&mut self) -> Observation {
        let reading = match &mut self.gauge {
            Some(gauge) => Some(gauge.read().await),
            None => None,
        };
        let sockets = read_sockets();
        let in_flight = reading.as_ref().and_then(|it| Some(it.as_ref().ok()?.in_flight));
        let observation = observe(self.wait, in_flight, sockets.as_ref().ok());
        if observation == Observation::Unreadable && !std::mem::replace(&mut self.has_warned, true)
        {
            if let Some(Err(error)) = reading {
                warn!("cannot read the pod's gauge, so it counts as busy: {error}");
            } else if let Err(error) = sockets {
                warn!("cannot read /proc/net/tcp, so the pod counts as busy: {error}");
            }
        }
        observation
    }
}

fn read_sockets() -> io::Result<Sockets> {
    let mut sockets = Sockets::default();
    // A kernel without IPv6 has no table for it.
    for table in [File::open("/proc/net/tcp")?].into_iter().chain(File::open("/proc/net/tcp6")) {
        for line in BufReader::new(table).lines() {
            sockets.add_line(&line?);
        }
    }
    Ok(sockets)
}
