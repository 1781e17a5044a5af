//! `berth cleanup`

mod schedulers;

use std::time::Duration;

use berth_api::names::{CLUSTER_PLACEMENT, WEBHOOK_CONFIGURATION};
use berth_client::{
    ApiError, Attempt, StoredCluster, StoredPool, drain,
    moves::{self, Spare},
    nodes::{self, CONCURRENCY, Versioned},
    webhooks::Phase,
    write,
};
use berth_core::{
    eviction::{Intent, walk},
    model::node::Node,
    nodes::undo,
    policy::catalog::Policies,
};
use clap::Args;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{
    ClusterArgs, Failure, Outcome,
    output::{self, BOLD, escaped},
};

/// Another writer can get in between a read and a write, so the steps are worked out again.
const ATTEMPTS: usize = 5;

/// Undo Berth's changes to the cluster, even if the operator is down
///
/// Removes the webhook configurations, pauses the controllers, stops the schedulers that Berth
/// runs, removes the spare pods of unfinished moves, and restores the nodes' taints and labels. Your pods and resources stay. Without --yes it
/// only shows what it would do. It refuses while the default scheduler is wrapped.
#[derive(Args)]
#[command(
    after_help = "Examples:\n  berth cleanup\n  berth cleanup --yes && helm uninstall berth -n berth-system"
)]
pub(crate) struct Cleanup {
    /// Make the changes, instead of only showing them
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    cluster: ClusterArgs,
}

enum Step {
    Unregister(Phase),
    Pause,
    StopScheduler { namespace: String, name: String },
    CancelMove(Spare),
    ForgetDrain { node: String, uncordons: bool },
    Restore(Box<Restore>),
    Release(Box<StoredPool>),
}

struct Restore {
    node: Versioned,
    restored: Node,
    /// The resources in its record that no longer exist, and so cannot confirm it.
    deleted: Vec<String>,
}

impl Cleanup {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let (client, _) = self.cluster.checked_client().await?;
        schedulers::require_unwrapped(&client).await?;
        let steps = plan(&client).await?;
        if steps.is_empty() {
            output::show("There is nothing to undo.\n")?;
            return Ok(Outcome::Clean);
        }
        output::show(&steps.iter().map(|it| escaped(it.describe()) + "\n").collect::<String>())?;
        if !self.yes {
            let advice = "To do this, add --yes.";
            output::show(&format!("\n{BOLD}Nothing has been changed.{BOLD:#} {advice}\n"))?;
            return Ok(Outcome::Clean);
        }

        let errors = execute(&client, steps).await?;
        if errors.is_empty() {
            let after = "To use Berth again, run helm upgrade and set paused: false.";
            output::show(&format!("\n{BOLD}Done.{BOLD:#} {after}\n"))?;
            return Ok(Outcome::Clean);
        }
        errors.iter().for_each(output::error);
        Err("the rest is done; correct these and run berth cleanup --yes again".into())
    }
}

async fn plan(client: &Client) -> Result<Vec<Step>, ApiError> {
    let mut steps = Vec::new();
    for phase in Phase::BOTH {
        let found = phase.api(client).get_opt(WEBHOOK_CONFIGURATION).await;
        if found.to(format_args!("read {}", phase.describe()))?.is_some() {
            steps.push(Step::Unregister(phase));
        }
    }
    let pools = StoredPool::list(client).await?.unwrap_or_default();
    let cluster = StoredCluster::list(client).await?;
    let can_pause = cluster.is_some();
    let cluster = cluster.unwrap_or_default();
    let policies = Policies {
        pools: pools.iter().map(|pool| (pool.name_any(), pool.read())).collect(),
        cluster: cluster.first().map(StoredCluster::read),
        ..Policies::default()
    };
    let spares = match moves::spares(client, None).await {
        // The rest is what an emergency needs.
        Err(error) if error.is_forbidden() => {
            output::not_checked(error);
            Vec::new()
        }
        other => other?,
    };
    // An operator that is alive, or comes back, would otherwise make its changes again.
    let deployments = schedulers::deployments(client).await?;
    let has_work =
        !(pools.is_empty() && cluster.is_empty() && deployments.is_empty() && spares.is_empty());
    if has_work && can_pause && !policies.is_paused() {
        steps.push(Step::Pause);
    }
    for (namespace, name) in deployments {
        steps.push(Step::StopScheduler { namespace, name });
    }
    steps.extend(spares.into_iter().map(Step::CancelMove));
    for node in drain::marked_nodes(client).await? {
        steps.push(Step::ForgetDrain {
            uncordons: walk::would_uncordon(&node),
            node: node.name_any(),
        });
    }
    for node in nodes::list(client).await? {
        let restored = undo(&node.node, &policies);
        if restored != *node.node {
            let deleted = node.node.deleted_owners(&policies).into_iter().map(|it| it.id).collect();
            steps.push(Step::Restore(Box::new(Restore { node, restored, deleted })));
        }
    }
    let finalized = pools.into_iter().filter(|pool| pool.read().has_finalizer);
    steps.extend(finalized.map(|pool| Step::Release(Box::new(pool))));
    Ok(steps)
}

/// Takes the steps, and says why any could not be taken, or did not last.
async fn execute(client: &Client, mut steps: Vec<Step>) -> Result<Vec<String>, ApiError> {
    let mut errors = Vec::new();
    for _ in 0..ATTEMPTS {
        errors.clear();
        for stage in steps.chunk_by(|a, b| std::mem::discriminant(a) == std::mem::discriminant(b)) {
            // A pool that is being deleted must outlast the last node that holds something of its.
            if matches!(stage, [Step::Release(_), ..]) && !errors.is_empty() {
                break;
            }
            let taken = stream::iter(stage).map(|step| step.take(client));
            let results: Vec<_> = taken.buffer_unordered(CONCURRENCY).collect().await;
            let failures = results.into_iter().filter_map(Result::err);
            errors.extend(failures.filter(|it| !it.is_not_found()).map(|it| it.to_string()));
        }
        // An operator may have had writes under way when it was paused.
        tokio::time::sleep(Duration::from_millis(500)).await;
        steps = plan(client).await?;
        if steps.is_empty() {
            return Ok(Vec::new());
        }
    }
    if errors.is_empty() {
        let why = "an operator or a GitOps tool keeps undoing this, so stop that";
        errors.extend(steps.iter().map(|step| format!("{why}: {}", step.describe())));
    }
    Ok(errors)
}

impl Step {
    fn describe(&self) -> String {
        match self {
            Self::Unregister(phase) => format!("delete {}", phase.describe()),
            Self::Pause => format!("set paused: true in ClusterPlacement {CLUSTER_PLACEMENT}"),
            Self::StopScheduler { namespace, name } => format!(
                "delete Deployment {namespace}/{name}, so that pods which name its scheduler stay Pending"
            ),
            Self::Release(pool) => {
                format!("remove the finalizer of PlacementPool {}", pool.name_any())
            }
            Self::CancelMove(Spare { name, of, .. }) => format!(
                "delete the spare pod {}/{name}, unless ReplicaSet {} is short of a Ready one",
                of.namespace, of.controller.1
            ),
            Self::ForgetDrain { node, uncordons } => {
                let cordon = if *uncordons { ", and its cordon" } else { "" };
                format!("node {node}: remove the record of berth drain{cordon}")
            }
            Self::Restore(restore) => restore.describe(),
        }
    }

    async fn take(&self, client: &Client) -> Result<(), ApiError> {
        let taken = match self {
            Self::Unregister(phase) => {
                let api = phase.api(client);
                api.delete(WEBHOOK_CONFIGURATION, &DeleteParams::default()).await.map(drop)
            }
            Self::Pause => {
                let paused = json!({"apiVersion": berth_api::API_VERSION, "kind": "ClusterPlacement", "metadata": {"name": CLUSTER_PLACEMENT}, "spec": {"paused": true}});
                let apply = PatchParams::apply("berth-cleanup").force();
                let api = Api::<StoredCluster>::all(client.clone());
                api.patch(CLUSTER_PLACEMENT, &apply, &Patch::Apply(paused)).await.map(drop)
            }
            Self::StopScheduler { namespace, name } => {
                let api = Api::<Deployment>::namespaced(client.clone(), namespace);
                api.delete(name, &DeleteParams::background()).await.map(drop)
            }
            Self::CancelMove(Spare { of, expires, .. }) => {
                let progress =
                    of.advance(client, |_| Intent::Cancel, Timestamp::now, *expires).await;
                return progress.outcome.map(drop);
            }
            Self::ForgetDrain { node, .. } => return drain::forget(client, node).await,
            Self::Restore(it) => it.node.change_to(&it.restored, client).await.map(drop),
            Self::Release(pool) => {
                let version = pool.resource_version().unwrap_or_default();
                let patch = write::set_finalizer(&version, pool.finalizers(), false);
                let api = Api::<StoredPool>::all(client.clone());
                api.patch(&pool.name_any(), &write::patch_params(), &patch).await.map(drop)
            }
        };
        taken.to(format_args!("do this: {}", self.describe()))
    }
}

impl Restore {
    fn describe(&self) -> String {
        let (from, to) = (&self.node.node, &self.restored);
        let mut parts = Vec::new();
        for (verb, changes) in [("remove", from.difference(to)), ("restore", to.difference(from))] {
            for change in changes {
                let kind = if change.as_taint().is_some() { "taint" } else { "label" };
                parts.push(format!("{verb} {kind} {change}"));
            }
        }
        let what = if parts.is_empty() { "remove Berth's record" } else { &parts.join(", ") };
        let source = match &self.deleted[..] {
            [] => String::new(),
            all => format!(" (by the node's own record of the deleted {})", all.join(", ")),
        };
        format!("node {}: {what}{source}", to.name)
    }
}
