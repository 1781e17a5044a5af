//! Reading one pod's metrics, in a task of its own, so that no pod can hold another up.

use std::{net::IpAddr, sync::Arc};

use berth_core::{
    autoscale::{Reading, SCRAPE_INTERVAL, ScrapeError},
    policy::load::LoadRules,
};
use tokio::{
    sync::{Notify, mpsc::UnboundedSender},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::scrape::MetricsEndpoint;

/// One reading of one pod.
pub(super) struct Sample {
    pub(super) uid: Arc<str>,
    pub(super) at: Instant,
    pub(super) reading: Result<Reading, ScrapeError>,
}

/// Reads a pod until it is dropped.
pub(super) struct Scraper {
    scrape_now: Arc<Notify>,
    _task: JoinSet<()>,
}

impl Scraper {
    pub(super) fn start(
        uid: Arc<str>,
        ip: IpAddr,
        rules: Arc<LoadRules>,
        samples: UnboundedSender<Sample>,
    ) -> Self {
        let scrape_now = Arc::new(Notify::new());
        let woken = scrape_now.clone();
        let mut task = JoinSet::new();
        task.spawn(async move {
            let mut endpoint = MetricsEndpoint::new(ip, rules);
            // The second reading comes early, by a part that spreads the pods over the period.
            let mut pause =
                SCRAPE_INTERVAL * uid.bytes().map(u32::from).sum::<u32>().wrapping_rem(20) / 20;
            loop {
                let begun = Instant::now();
                let reading = endpoint.read().await;
                if samples.send(Sample { uid: uid.clone(), at: Instant::now(), reading }).is_err() {
                    return;
                }
                tokio::select! {
                    () = sleep_until(begun + std::mem::replace(&mut pause, SCRAPE_INTERVAL)) => {}
                    () = woken.notified() => {}
                }
            }
        });
        Self { scrape_now, _task: task }
    }

    /// Has the next reading begin now.
    pub(super) fn scrape_now(&self) {
        self.scrape_now.notify_one();
    }
}
