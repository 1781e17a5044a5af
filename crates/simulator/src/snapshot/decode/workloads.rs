//! Reading the built-in workloads, whose specs differ little.

use std::sync::Arc;

use berth_core::{
    eviction::{NoSurge, max_surge},
    model::kind::{Kind, ObjectId},
};
use k8s_openapi::{
    api::core::v1::PersistentVolumeClaim, apimachinery::pkg::util::intstr::IntOrString,
};
use serde::Deserialize;
use serde_json::Error;

use super::{
    pods::Pods,
    raw::{self, Condition, holding, text},
};
use crate::snapshot::{
    Owner, Rollout, Workload,
    storage::{Claim, Volume},
};

#[derive(Deserialize)]
pub(super) struct RawWorkload<'a> {
    #[serde(borrow)]
    metadata: Option<raw::Metadata<'a>>,
    #[serde(borrow)]
    spec: Option<WorkloadSpec<'a>>,
    #[serde(borrow)]
    status: Option<Status<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct WorkloadSpec<'a> {
    #[serde(borrow)]
    template: Option<raw::RawPod<'a>>,
    #[serde(borrow)]
    job_template: Option<Box<RawWorkload<'a>>>,
    #[serde(alias = "parallelism")]
    replicas: Option<usize>,
    completions: Option<usize>,
    suspend: Option<bool>,
    paused: Option<bool>,
    #[serde(alias = "updateStrategy")]
    strategy: Option<Strategy>,
    ordinals: Option<Ordinals>,
    volume_claim_templates: Option<Vec<PersistentVolumeClaim>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Strategy {
    #[serde(rename = "type")]
    kind: Option<String>,
    rolling_update: Option<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RollingUpdate {
    partition: Option<usize>,
    max_unavailable: Option<IntOrString>,
    max_surge: Option<IntOrString>,
}

impl RollingUpdate {
    /// Whether `maxSurge`, which is rounded up, is set and comes to a pod or more.
    fn surges(&self) -> bool {
        self.max_surge.as_ref().is_some_and(|it| {
            !matches!(it, IntOrString::Int(0)) && *it != IntOrString::String("0%".to_owned())
        })
    }

    /// How many of `replicas` pods a rollout may take down before a new one is Ready.
    fn max_unavailable(&self, kind: Kind, replicas: usize) -> usize {
        let is_deployment = kind == Kind::Deployment;
        let of_replicas = |percent: usize| match replicas.saturating_mul(percent) {
            hundredths if is_deployment => hundredths / 100,
            hundredths => hundredths.div_ceil(100),
        };
        let pods = match &self.max_unavailable {
            _ if kind == Kind::DaemonSet && self.surges() => return 0,
            Some(IntOrString::Int(pods)) => usize::try_from(*pods).unwrap_or(0),
            Some(IntOrString::String(text)) => {
                of_replicas(text.trim_end_matches('%').parse().unwrap_or(0))
            }
            None if is_deployment => of_replicas(25),
            None => 1,
        };
        // Kubernetes takes a pod down when it may neither add nor remove one.
        let may_add = is_deployment && (self.max_surge.is_none() || self.surges());
        pods.max(usize::from(!may_add))
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Status<'a> {
    #[serde(borrow)]
    conditions: Option<Vec<Condition<'a>>>,
    observed_generation: Option<i64>,
    #[serde(alias = "currentNumberScheduled")]
    replicas: Option<usize>,
    #[serde(alias = "updatedNumberScheduled")]
    updated_replicas: Option<usize>,
    desired_number_scheduled: Option<usize>,
    succeeded: Option<usize>,
    current_revision: Option<String>,
    update_revision: Option<String>,
}

#[derive(Deserialize)]
struct Ordinals {
    start: Option<usize>,
}

impl RawWorkload<'_> {
    pub(super) fn read(self, kind: Kind, pods: &mut Pods) -> Result<Workload, Error> {
        let metadata = self.metadata.unwrap_or_default();
        let status = self.status.unwrap_or_default();
        let conditions = status.conditions.as_deref();
        let mut spec = self.spec.unwrap_or_default();
        let is_over = spec.suspend == Some(true)
            || ["Complete", "Failed"].iter().any(|it| holding(conditions, it).is_some());
        if let Some(job) = spec.job_template.take() {
            spec = job.spec.unwrap_or_default();
        }
        let name = metadata.name().to_owned();

        let mut template = pods.template(spec.template.unwrap_or_default())?;
        template.namespace = pods.name(metadata.namespace());
        template.name.clone_from(&name);
        template.owner = Some(Arc::new(Owner::of(kind, &name)));
        for claim in spec.volume_claim_templates.into_iter().flatten() {
            let name = claim.metadata.name.clone().unwrap_or_default();
            let claim = Claim::planned(&name, claim.metadata, claim.spec.unwrap_or_default());
            template.volumes.push(Volume::Claim { name, template: Some(Arc::new(claim)) });
        }

        let strategy = spec.strategy.unwrap_or_default();
        let rolling = strategy.rolling_update.unwrap_or_default();
        let updates = matches!(kind, Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet)
            && spec.paused != Some(true)
            && strategy.kind.as_deref() != Some("OnDelete")
            && rolling.partition.unwrap_or(0) == 0;
        let failure = holding(conditions, "ReplicaFailure").and_then(|it| it.message.as_ref());
        let wanted = spec.replicas.or(status.desired_number_scheduled).unwrap_or(1);
        // Without completions, a Job starts no pod once one has succeeded.
        let to_succeed = match (spec.completions, status.succeeded.unwrap_or(0)) {
            (Some(all), done) => all.saturating_sub(done),
            (None, 0) => usize::MAX,
            (None, _) => 0,
        };
        let wanted = wanted.min(to_succeed);
        let max_unavailable = rolling.max_unavailable(kind, wanted);
        let is_rolling_out = status.observed_generation < metadata.generation()
            || status.updated_replicas.unwrap_or(0) < status.replicas.unwrap_or(0);
        Ok(Workload {
            id: ObjectId::new(kind, &template.namespace, &name),
            uid: text(metadata.uid.as_ref()).to_owned(),
            owner: pods.owner(metadata.owner_references)?,
            template,
            replicas: if is_over { 0 } else { wanted },
            first_ordinal: spec.ordinals.and_then(|it| it.start).unwrap_or(0),
            rollout: match strategy.kind.as_deref() {
                _ if !updates => Rollout::Never,
                Some("Recreate") => Rollout::Recreate,
                _ if max_unavailable == 0 => Rollout::Surging,
                _ => Rollout::Rolling,
            },
            max_unavailable,
            max_surge: match kind {
                Kind::Deployment => {
                    max_surge(strategy.kind.as_deref(), rolling.max_surge.as_ref(), wanted)
                }
                _ => Err(NoSurge::NotADeployment),
            },
            is_rolling_out,
            may_have_older_pods: match kind {
                Kind::StatefulSet | Kind::DaemonSet => {
                    is_rolling_out || status.current_revision != status.update_revision
                }
                // A Deployment makes a new ReplicaSet for each template.
                Kind::ReplicaSet | Kind::ReplicationController => {
                    metadata.owner_references.is_none() && metadata.generation() > Some(1)
                }
                _ => false,
            },
            failure: failure.map(|it| it.0.to_string()),
            is_proposed: false,
        })
    }
}
