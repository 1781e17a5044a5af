//! The pods and DaemonSets that profiles are judged against, kept small.

use std::sync::Arc;

use berth_cluster::survey::UNFINISHED;
use berth_engine::{
    merge::Binding,
    pinned,
    pod::{Pod, PodSpec},
};
use k8s_openapi::api::{core::v1 as core, node::v1::RuntimeClass};
use kube::{
    Api, Resource,
    api::{ObjectMeta, PartialObjectMeta},
};
use serde::Deserialize;
use tokio::task::JoinSet;

use crate::{
    cache::Cache,
    controllers::{daemon_set::StoredDaemonSet, shapes::Shapes},
    run::Shared,
};

/// The caches that are needed only while there is a profile.
pub(super) struct Workloads {
    /// `None` stands for a pod that is on its way out.
    pub(super) pods: Cache<Option<LivePod>>,
    pub(super) daemon_sets: Cache<Arc<Pod>>,
    pub(super) runtime_classes: Cache<()>,
    pub(super) tasks: JoinSet<()>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct LivePod {
    /// Shared among pods that look alike, as a Deployment's do.
    pub(super) shape: Arc<Pod>,
    pub(super) binding: Binding,
    /// Set while the pod has no node. Only then can it be written to.
    pub(super) waiting: Option<Arc<Waiting>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Waiting {
    pub(super) uid: String,
    pub(super) version: String,
}

impl Workloads {
    pub(super) fn watch(shared: &Shared) -> Self {
        let mut tasks = JoinSet::new();
        let client = &shared.client;
        let allowed = shared.config.allowed_namespaces();
        let unfinished = format!("{allowed},{UNFINISHED}");

        let mut shapes = Shapes::default();
        let pod = move |pod: StoredPod| pod.into_live(&mut shapes);
        let template = |set: StoredDaemonSet| Arc::new(set.spec.template);
        let exists = |_: PartialObjectMeta<RuntimeClass>| ();
        Self {
            pods: Cache::watch(&mut tasks, Api::all(client.clone()), Some(unfinished), pod),
            daemon_sets: Cache::watch(
                &mut tasks,
                Api::all(client.clone()),
                Some(allowed),
                template,
            ),
            runtime_classes: Cache::watch(&mut tasks, Api::all(client.clone()), None, exists),
            tasks,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = core::Pod)]
pub(super) struct StoredPod {
    metadata: ObjectMeta,
    spec: Option<PodSpec>,
}

impl StoredPod {
    fn into_live(self, shapes: &mut Shapes) -> Option<LivePod> {
        let Self { mut metadata, mut spec } = self;
        if metadata.deletion_timestamp.is_some() {
            return None;
        }
        let node = spec.as_mut().and_then(|spec| spec.node_name.take());
        let waiting = node.is_none().then(|| {
            let (uid, version) = (metadata.uid.take(), metadata.resource_version.take());
            Arc::new(Waiting { uid: uid.unwrap_or_default(), version: version.unwrap_or_default() })
        });
        let binding = binding(&metadata);
        Some(LivePod {
            shape: shapes.share(Pod { metadata: Some(metadata.into()), spec }),
            binding,
            waiting,
        })
    }
}

/// How a stored pod came by its node. Its creator is no longer known, so ownership stands in.
fn binding(metadata: &ObjectMeta) -> Binding {
    let mut fields =
        metadata.managed_fields.iter().flatten().filter_map(|entry| entry.fields_v1.as_ref());
    if metadata.owner_references.iter().flatten().any(|owner| owner.kind == "DaemonSet") {
        Binding::DaemonSet
    } else if fields.any(|fields| pinned::is_set_by(&fields.0)) {
        Binding::Pinned
    } else {
        Binding::Scheduled
    }
}
