//! Taking the steps: each is begun, and then watched until the cluster has recovered from it.

use std::time::Duration;

use berth_cluster::{
    disruption::{self, Eviction},
    survey::{self, Query},
};
use berth_engine::{
    evict::{Action, Stage, Step, came_back, is_replaced},
    snapshot::{Id, Kind, Loader, Pod, Snapshot},
};
use futures::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use kube::Client;
use tokio::time::{Instant, sleep};

use super::describe;
use crate::output::{self, GOOD, inert};

const POLL: Duration = Duration::from_secs(1);

/// How long a controller is given to pin a pod again, before the pod is taken to have left.
const SETTLE: Duration = Duration::from_secs(5);

pub(super) struct Mover<'a> {
    pub(super) client: Client,
    /// One that reports a budget's refusal at once, and does not retry.
    pub(super) evictor: Client,
    pub(super) before: &'a Snapshot,
    pub(super) patience: Duration,
    /// Whether each finished step is printed.
    pub(super) speaks: bool,
}

/// Why no further step is taken.
type Stop = String;

impl Mover<'_> {
    /// Takes the steps, `at_once` at a time. Gives how many are done, and why not all.
    pub(super) async fn take(&self, steps: &[&Step], at_once: usize) -> (usize, Option<Stop>) {
        let style = ProgressStyle::with_template("{bar:24.green} {pos}/{len} {wide_msg}");
        let bar = ProgressBar::new(steps.len() as u64)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let (mut done, mut stopped) = (0, None);
        for batch in
            steps.chunk_by(|a, b| a.stage == b.stage).flat_map(|stage| stage.chunks(at_once))
        {
            for (step, outcome) in
                batch.iter().zip(join_all(batch.iter().map(|it| self.step(it, &bar))).await)
            {
                match outcome {
                    Ok(()) => {
                        done += 1;
                        bar.inc(1);
                        let line = format!("{GOOD}done{GOOD:#} {}\n", inert(describe(step)));
                        // A reader that has gone away is no reason to leave a move half made.
                        let _ = self.speaks.then(|| bar.suspend(|| output::show(&line)));
                    }
                    Err(why) => stopped = stopped.or(Some(why)),
                }
            }
            if stopped.is_some() {
                break;
            }
        }
        // A slow controller may have pinned one again since.
        for step in steps.iter().filter(|it| it.stage == Stage::Pinned) {
            if stopped.is_none() {
                stopped = self.stayed_away(&step.pod).await.err();
            }
        }
        bar.finish_and_clear();
        (done, stopped)
    }

    async fn step(&self, step: &Step, bar: &ProgressBar) -> Result<(), Stop> {
        let deadline = Instant::now() + self.patience + step.pod.grace_period();
        let waiter = Waiter { deadline, bar };
        match &step.action {
            Action::Restart { workload } => self.restart(workload, &waiter).await,
            Action::Evict => self.evict(step, &waiter).await,
            Action::Skip => Ok(()),
        }
    }

    async fn restart(&self, id: &Id, waiter: &Waiter<'_>) -> Result<(), Stop> {
        disruption::restart(&self.client, id).await.map_err(|it| it.to_string())?;
        while !disruption::is_rolled_out(&self.client, id).await.map_err(|it| it.to_string())? {
            waiter
                .pause(format!("the rollout of {id}; berth explain says what holds it up"))
                .await?;
        }
        Ok(())
    }

    async fn evict(&self, step: &Step, waiter: &Waiter<'_>) -> Result<(), Stop> {
        let pod = &*step.pod;
        let is_there = async || {
            let now = self.pods(pod, Some(format!("metadata.name={}", pod.name))).await?;
            Ok::<_, Stop>(now.pods().any(|it| it.uid == pod.uid))
        };
        while let Eviction::Later(why) =
            disruption::evict(&self.evictor, pod).await.map_err(|it| it.to_string())?
            && is_there().await?
        {
            waiter
                .pause(format!("permission to evict {pod} ({})", why.trim_end_matches('.')))
                .await?;
        }
        while is_there().await? {
            waiter.pause(format!("{pod} to stop")).await?;
        }
        if step.stage == Stage::Pinned {
            waiter.bar.set_message(inert(format_args!("watching whether {pod} comes back")));
            let until = Instant::now() + SETTLE;
            while Instant::now() < until {
                sleep(POLL).await;
                self.stayed_away(pod).await?;
            }
        }
        while !is_replaced(
            pod,
            self.before,
            &self.pods(pod, Query::new(Kind::Pod, None).fields).await?,
        ) {
            waiter.pause(format!("the replacement of {pod} to be Ready")).await?;
        }
        Ok(())
    }

    async fn stayed_away(&self, pod: &Pod) -> Result<(), Stop> {
        let node = pod.node.as_deref().unwrap_or_default();
        match came_back(
            pod,
            self.before,
            &self.pods(pod, Some(format!("spec.nodeName={node}"))).await?,
        ) {
            Some((new, creator)) => Err(format!(
                "{pod} came back to {node} as {}, created by {creator}. Stop that, or take it off the node, and run this again",
                new.name
            )),
            None => Ok(()),
        }
    }

    /// Some of the pods in a pod's namespace, as they are now.
    async fn pods(&self, beside: &Pod, fields: Option<String>) -> Result<Snapshot, Stop> {
        let (query, mut loader) =
            (Query { fields, ..Query::new(Kind::Pod, Some(&beside.namespace)) }, Loader::default());
        survey::read(&self.client, vec![query], &beside.namespace, &mut loader)
            .await
            .map_err(|it| it.to_string())?;
        let now = loader.finish();
        now.gap(Kind::Pod).map_or(Ok(()), Err)?;
        Ok(now)
    }
}

struct Waiter<'a> {
    deadline: Instant,
    bar: &'a ProgressBar,
}

impl Waiter<'_> {
    async fn pause(&self, awaited: String) -> Result<(), Stop> {
        if Instant::now() >= self.deadline {
            return Err(format!("--timeout passed while waiting for {awaited}"));
        }
        self.bar.set_message(inert(format_args!("waiting for {awaited}")));
        sleep(POLL).await;
        Ok(())
    }
}
