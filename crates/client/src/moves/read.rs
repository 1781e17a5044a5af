//! Reading a moving pod's workload. No cache is used, since each step depends on the last write.

use std::{fmt::Debug, time::Duration};

use berth_api::names::REPLACES_LABEL;
use berth_core::{
    eviction::{
        DisruptionBudget, NoSurge, Owners, Replica, Surge, Workload, is_shareable, max_surge,
        replacement::{ReplicaSet, missing_service},
    },
    model::{
        kind::Kind,
        selector::{Labels, Selector},
    },
};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::DeploymentStrategy,
        core::v1::{PersistentVolumeClaim, Pod},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{GetParams, ListParams, ObjectMeta},
    core::Request,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::Move;
use crate::{ApiError, Attempt, list::path};

/// A Deployment, a ReplicaSet, a StatefulSet or a ReplicationController.
#[derive(Deserialize)]
struct Controller {
    metadata: ObjectMeta,
    spec: ControllerSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ControllerSpec {
    replicas: usize,
    selector: PodSelector,
    #[serde(default)]
    template: Map<String, Value>,
    #[serde(default)]
    strategy: DeploymentStrategy,
    #[serde(default)]
    min_ready_seconds: u64,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum PodSelector {
    /// A ReplicationController's.
    Labels(Labels),
    Selector(LabelSelector),
}

/// A workload, with the objects that writes are made from.
pub(super) struct Reading {
    pub(super) workload: Workload,
    /// The pod's controller, if that belongs to a Deployment.
    pub(super) replica_set: Option<ReplicaSet>,
    pods: Vec<Pod>,
}

impl Reading {
    /// Only the workload and its pods, which is all that cancelling depends on.
    pub(super) async fn of_pods(client: &Client, moving: &Move) -> Result<Self, ApiError> {
        Reader { client, namespace: &moving.namespace }.workload(moving).await
    }

    /// Adds what else the move depends on.
    pub(super) async fn complete(self, client: &Client, moving: &Move) -> Result<Self, ApiError> {
        let (reader, mut reading) = (Reader { client, namespace: &moving.namespace }, self);
        let Some(pod) = reading.pod(&moving.uid) else { return Ok(reading) };

        let labels = pod.labels().clone();
        let budgets = reader.list::<PodDisruptionBudget>(None).await?;
        let budgets = budgets.into_iter().map(DisruptionBudget::from);
        reading.workload.budgets = budgets.filter(|it| it.selects(&labels)).collect();

        // Each of these is read only at the one stage that depends on it.
        match (reading.workload.replacement_of(&moving.uid), &reading.replica_set) {
            (None, Some(set)) if reading.workload.surge.is_ok() => {
                if let Some(why) = reader.why_not_surge(set, &labels).await? {
                    reading.workload.surge = Err(why);
                }
            }
            (Some(new), _) if new.is_ready() => {
                let slices = reader.list(None).await?;
                reading.workload.missing_service = missing_service(&slices, &moving.uid, &new.uid);
            }
            _ => {}
        }
        Ok(reading)
    }

    pub(super) fn pod(&self, uid: &str) -> Option<&Pod> {
        self.pods.iter().find(|it| it.metadata.uid.as_deref() == Some(uid))
    }

    pub(super) fn replacement_of(&self, uid: &str) -> Option<&Pod> {
        self.pod(&self.workload.replacement_of(uid)?.uid)
    }

    pub(super) fn has_pod_named(&self, name: &str) -> bool {
        self.pods.iter().any(|it| it.metadata.name.as_deref() == Some(name))
    }
}

struct Reader<'a> {
    client: &'a Client,
    namespace: &'a str,
}

impl Reader<'_> {
    /// The workload with its pods. Once its controller has gone, only a replacement is left to find.
    async fn workload(&self, moving: &Move) -> Result<Reading, ApiError> {
        let (kind, name) = &moving.controller;
        let own = self.controller(*kind, name).await?;
        let deployment = match own.as_ref().and_then(Controller::deployment) {
            Some(name) if *kind == Kind::ReplicaSet => {
                self.controller(Kind::Deployment, name).await?
            }
            _ => None,
        };
        let top = deployment.as_ref().or(own.as_ref());
        let selector = top.and_then(Controller::selector);
        let selector = selector.unwrap_or_else(|| format!("{REPLACES_LABEL}={}", moving.uid));
        let pods = self.list::<Pod>(Some(&selector)).await?;

        let replica_set =
            own.as_ref().filter(|_| deployment.is_some()).map(Controller::replica_set);
        let owners = Owners {
            controller: own.as_ref().and_then(|it| it.metadata.uid.as_deref()),
            deployment: deployment.as_ref().and_then(|it| it.metadata.name.as_deref()),
        };
        let workload = Workload {
            name: match owners.deployment {
                Some(name) => format!("{}/{name}", Kind::Deployment),
                None => format!("{kind}/{name}"),
            },
            replicas: top.map_or(0, |it| it.spec.replicas),
            revision_replicas: own.as_ref().map_or(0, |it| it.spec.replicas),
            surge: match (&deployment, &replica_set) {
                (Some(deployment), Some(set)) if set.hash().is_some() => deployment.surge(set),
                _ => Err(NoSurge::NotADeployment),
            },
            pods: pods.iter().filter_map(|pod| Replica::new(pod, owners)).collect(),
            budgets: Vec::new(),
            missing_service: None,
        };
        Ok(Reading { workload, replica_set, pods })
    }

    async fn controller(&self, kind: Kind, name: &str) -> Result<Option<Controller>, ApiError> {
        let request =
            Request::new(path(kind, Some(self.namespace))).get(name, &GetParams::default());
        let sent = async { self.client.request(request.map_err(kube::Error::BuildRequest)?).await };
        match sent.await.to(format_args!("read {kind} {}/{name}", self.namespace)) {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    async fn why_not_surge(
        &self,
        set: &ReplicaSet,
        pod: &Labels,
    ) -> Result<Option<NoSurge>, ApiError> {
        let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), self.namespace);
        for name in set.claims() {
            let action = format!("read PersistentVolumeClaim {}/{name}", self.namespace);
            let claim = claims.get_opt(&name).await.to(action)?;
            if !is_shareable(claim.and_then(|it| it.spec?.access_modes).iter().flatten()) {
                return Ok(Some(NoSurge::ExclusiveVolume(format!("its claim {name}"))));
            }
        }
        Ok(set.check(pod, &self.list(None).await?).err())
    }

    async fn list<K>(&self, labels: Option<&str>) -> Result<Vec<K>, ApiError>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + DeserializeOwned,
    {
        let params =
            ListParams { label_selector: labels.map(str::to_owned), ..ListParams::default() };
        let listed = Api::<K>::namespaced(self.client.clone(), self.namespace).list(&params).await;
        Ok(listed
            .to(format_args!("list {} in namespace {}", K::plural(&()), self.namespace))?
            .items)
    }
}

impl Controller {
    fn deployment(&self) -> Option<&str> {
        let owner = self
            .metadata
            .owner_references
            .iter()
            .flatten()
            .find(|it| it.controller == Some(true))?;
        (Kind::of(&owner.api_version, &owner.kind)? == Kind::Deployment).then_some(&owner.name)
    }

    fn selector(&self) -> Option<String> {
        let selector = match &self.spec.selector {
            PodSelector::Labels(labels) => Selector::from_labels(labels),
            PodSelector::Selector(selector) => Selector::from_label_selector(selector)?,
        };
        selector.requirements().next().is_some().then(|| selector.to_string())
    }

    fn surge(&self, set: &ReplicaSet) -> Result<Surge, NoSurge> {
        let ControllerSpec { strategy, replicas, min_ready_seconds, .. } = &self.spec;
        let written = strategy.rolling_update.as_ref().and_then(|it| it.max_surge.as_ref());
        let max_pods = max_surge(strategy.type_.as_deref(), written, *replicas)?;
        Ok(Surge {
            max_pods: if set.repels_by_hash() { 1 } else { max_pods },
            min_ready: Duration::from_secs(*min_ready_seconds),
        })
    }

    fn replica_set(&self) -> ReplicaSet {
        ReplicaSet {
            name: self.metadata.name.clone().unwrap_or_default(),
            uid: self.metadata.uid.clone().unwrap_or_default(),
            template: self.spec.template.clone(),
        }
    }
}
