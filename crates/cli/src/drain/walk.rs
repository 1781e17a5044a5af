//! `berth drain --exec`: one node after another, with a command for each.

use std::{cmp::Reverse, collections::BTreeMap, io, process::Stdio, slice};

use berth_client::{ApiError, drain as nodes};
use berth_core::eviction::walk::{Record, Stage, WalkId, is_cordoned, is_ready};
use berth_simulator::{plan::Nodes, snapshot::Snapshot};
use kube::{Client, ResourceExt};
use tokio::{process::Command, time::Instant};

use super::{Unfinished, empty::Emptier};
use crate::{
    Failure,
    moves::{POLL, Session, Stop},
    output::{self, BOLD, GOOD, WARNING},
};

const SHELL: [&str; 2] = if cfg!(windows) { ["cmd", "/C"] } else { ["sh", "-c"] };

pub(super) struct Walk<'a> {
    id: WalkId,
    command: &'a str,
    /// How far earlier runs have come on each node.
    stages: BTreeMap<String, Stage>,
    done_earlier: Vec<String>,
}

impl<'a> Walk<'a> {
    /// Reads what earlier runs have recorded. Gives the nodes that are still to do too, in order.
    pub(super) async fn resume(
        client: &Client,
        snapshot: &Snapshot,
        mut selection: Nodes,
        command: &'a str,
    ) -> Result<(Self, Vec<String>), Failure> {
        let id =
            WalkId::new(&selection.names, selection.selector.as_ref().map(ToString::to_string));
        let mut stages = BTreeMap::new();
        for node in nodes::marked_nodes(client).await? {
            let record = Record::of(&node).filter(|it| it.walk == id);
            stages.extend(record.map(|it| (node.name_any(), it.stage)));
        }
        // The command may have deleted a node, or changed the label that it was selected by.
        if !stages.is_empty() {
            selection.names.retain(|name| snapshot.nodes().any(|it| it.name == *name));
            selection
                .selector
                .take_if(|selector| !snapshot.nodes().any(|it| selector.matches(it.labels())));
        }
        let mut names: Vec<_> =
            selection.resolve(snapshot)?.into_iter().map(str::to_owned).collect();
        let is_begun = |stage: &Stage| (Stage::Emptying..Stage::Done).contains(stage);
        let unselected =
            stages.iter().filter(|(name, stage)| is_begun(stage) && !names.contains(name));
        names.extend(unselected.map(|(name, _)| name.clone()).collect::<Vec<_>>());
        names.sort_by_key(|name| Reverse(stages.get(name).is_some_and(is_begun)));
        let done_earlier =
            names.extract_if(.., |name| stages.get(name) == Some(&Stage::Done)).collect();
        Ok((Self { id, command, stages, done_earlier }, names))
    }

    pub(super) fn done_earlier(&self) -> &[String] {
        &self.done_earlier
    }

    /// Adds each node to `done` once it is. The command may write to standard output if `is_text`.
    pub(super) async fn take(
        &self,
        emptier: &Emptier<'_>,
        names: &[String],
        is_text: bool,
        done: &mut Vec<String>,
    ) -> Result<(), Unfinished> {
        let client = &emptier.session.client;
        let walked = async {
            for name in
                names.iter().skip(1).filter(|it| self.stages.get(*it) <= Some(&Stage::Waiting))
            {
                nodes::enter(client, name, &self.id, Stage::Waiting).await?;
            }
            for name in names {
                self.take_node(emptier, name, is_text).await?;
                done.push(name.clone());
            }
            Ok(())
        }
        .await;
        let forgotten = self.forget(client, walked.is_ok()).await;
        if let (Err(_), Err(error)) = (&walked, &forgotten) {
            output::error(error);
        }
        walked.and(forgotten.map_err(Unfinished::from))
    }

    async fn take_node(
        &self,
        emptier: &Emptier<'_>,
        name: &String,
        is_text: bool,
    ) -> Result<(), Unfinished> {
        let session @ Session { client, progress, .. } = emptier.session;
        if self.stages.get(name) != Some(&Stage::Executed) {
            let mut drained = Vec::new();
            emptier.empty(slice::from_ref(name), None, Some(&self.id), &mut drained).await?;
            if drained.is_empty() {
                progress.say(WARNING, "skip", format_args!("{name} has been deleted"));
                return Ok(());
            }
            if session.interrupt.has_come() {
                return Err(Stop::Interrupted.into());
            }
            nodes::enter(client, name, &self.id, Stage::Executing).await?;
            progress.say(BOLD, "exec", format_args!("{name}: {}", self.command));
            self.execute(name, is_text).await?;
            patiently(session, || nodes::enter(client, name, &self.id, Stage::Executed)).await?;
        }
        await_ready(session, name).await?;
        nodes::enter(client, name, &self.id, Stage::Done).await?;
        let state = match nodes::get(client, name).await? {
            None => "has been deleted",
            Some(node) if is_cordoned(&node) => "is Ready, and keeps the cordon that it had before",
            Some(_) => "is Ready and uncordoned",
        };
        progress.say(GOOD.bold(), "done", format_args!("{name} {state}"));
        Ok(())
    }

    /// It is never killed, since half an upgrade is worse than a slow one.
    async fn execute(&self, node: &str, is_text: bool) -> Result<(), Unfinished> {
        let [shell, flag] = SHELL;
        let mut command = Command::new(shell);
        command.args([flag, self.command]).env("BERTH_NODE", node);
        command.stdout(if is_text { Stdio::inherit() } else { io::stderr().into() });
        let why = match command.status().await {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => status.to_string(),
            Err(error) => format!("cannot start {shell}: {error}"),
        };
        Err(Unfinished::Command { node: node.to_owned(), why })
    }

    /// Removes the taints, and the records too once the walk `is_complete`.
    async fn forget(&self, client: &Client, is_complete: bool) -> Result<(), ApiError> {
        for node in nodes::marked_nodes(client).await? {
            let record = Record::of(&node).filter(|it| it.walk == self.id);
            if record.is_some_and(|it| is_complete || it.stage == Stage::Waiting) {
                nodes::forget(client, &node.name_any()).await?;
            }
        }
        Ok(())
    }
}

/// A node that has just gone down shows as Ready for most of a minute, so this also waits for its
/// kubelet to be heard from.
async fn await_ready(session: &Session, name: &str) -> Result<(), Unfinished> {
    let (client, since) = (&session.client, Instant::now());
    let last_heard = patiently(session, || nodes::heartbeat(client, name)).await?;
    session.progress.say(
        WARNING,
        "wait",
        format_args!("{name}: waiting for its kubelet to report Ready"),
    );
    loop {
        let is_heard = last_heard.is_none()
            || patiently(session, || nodes::heartbeat(client, name)).await? != last_heard;
        let node = patiently(session, || nodes::get(client, name)).await?;
        if node.is_none_or(|it| is_heard && is_ready(&it)) {
            return Ok(());
        }
        if since.elapsed() >= session.timeout {
            return Err(Unfinished::NotReady(name.to_owned()));
        }
        session.interrupt.sleep(POLL).await;
        if session.interrupt.has_come() {
            return Err(Stop::Interrupted.into());
        }
    }
}

/// Repeats a request for up to `--timeout`, since the command may have restarted the API server.
async fn patiently<T, Request: Future<Output = Result<T, ApiError>>>(
    session: &Session,
    request: impl Fn() -> Request,
) -> Result<T, ApiError> {
    let since = Instant::now();
    loop {
        let may_wait = since.elapsed() < session.timeout && !session.interrupt.has_come();
        match request().await {
            Err(error) if error.is_outage() && may_wait => session.interrupt.sleep(POLL).await,
            other => return other,
        }
    }
}
