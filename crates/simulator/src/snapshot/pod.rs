//! A pod that exists, or a template for one.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use berth_api::names::{DEFAULT_SCHEDULER, REPLACES_LABEL, SCHEDULER_ACCOUNT, SCHEDULER_LABEL};
use berth_core::{
    admission::drift,
    model::{
        kind::Kind,
        placement_mode::PlacementMode,
        pod::{self, Metadata, PodSpec},
        selector::Labels,
    },
};
use k8s_openapi::{api::core::v1::Toleration, jiff::Timestamp};

use super::{CompiledSpec, PodClaim, PodReport, Resource, Resources, WrittenSpec, storage::Volume};

/// A pod. What it has in common with other pods is shared with them.
#[derive(Clone, Debug)]
pub struct PodInfo {
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name. A template has its workload's.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its `nodeName`.
    pub node: Option<Arc<str>>,
    /// What created it.
    pub(crate) owner: Option<Arc<Owner>>,
    pub(crate) metadata: Arc<Metadata>,
    pub(crate) spec: Arc<CompiledSpec>,
    /// The volumes that bear on scheduling.
    pub(crate) volumes: Vec<Volume>,
    pub(crate) origin: Origin,
    pub(crate) phase: Phase,
    /// When its kubelet took it on, in seconds since the epoch.
    pub(crate) started: Option<i64>,
    pub(crate) report: Option<Arc<PodReport>>,
    pub(crate) marks: Option<Arc<EvictionMarks>>,
    /// Whether Berth has marked it as having calls in flight.
    pub(crate) is_busy: bool,
    /// What it holds during a resize, where that is not what its spec asks for.
    pub(crate) resizing: Option<Arc<Resources>>,
}

/// What a pod's annotations and volumes say about evicting it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct EvictionMarks {
    /// cluster-autoscaler's annotation.
    pub(crate) safe_to_evict: Option<bool>,
    /// Karpenter's annotation.
    pub(crate) do_not_disrupt: Protection,
    /// A volume whose data would not follow it to another node. One that goes with the pod comes first.
    pub(crate) local_volume: Option<(LocalVolume, String)>,
    /// What cluster-autoscaler counts as local storage, unless an annotation lets all of that go.
    pub(crate) local_storage: Vec<String>,
}

/// For how long its annotations ask that a pod not be disrupted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Protection {
    #[default]
    None,
    Until(Timestamp),
    Always,
}

/// A kind of volume that a replacement does not get the data of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum LocalVolume {
    EmptyDir,
    Ephemeral,
    HostPath,
}

/// An owner reference.
#[derive(Clone, Debug)]
pub(crate) struct Owner {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl Owner {
    pub(crate) fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self { api_version: api_version.to_owned(), kind: kind.to_owned(), name: name.to_owned() }
    }

    pub(crate) fn of(kind: Kind, name: &str) -> Self {
        Self::new(kind.api_version(), kind.name(), name)
    }

    pub(crate) fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether its kind is not one of Kubernetes' own.
    pub(crate) fn is_custom(&self) -> bool {
        self.group().contains('.')
    }

    /// Its kind, if that is one of Kubernetes' workloads.
    pub(crate) fn workload_kind(&self) -> Option<Kind> {
        Kind::of(&self.api_version, &self.kind).filter(|it| Kind::WORKLOADS.contains(it))
    }
}

/// An object is the same in every version of its API.
impl PartialEq for Owner {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.kind == other.kind && self.group() == other.group()
    }
}

impl Eq for Owner {}

impl Hash for Owner {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.kind, &self.name).hash(state);
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// How a pod came by its `nodeName`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A scheduler bound it, or is yet to.
    Scheduled,
    /// It was created with it, by this field manager if that is known.
    Pinned(Option<Box<str>>),
    /// The snapshot lacks the managed fields that would tell.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    /// It does not exist yet.
    Planned,
    Pending,
    /// Running, but not Ready.
    Running,
    Ready,
    /// Deleted, and still holding its room.
    Terminating,
    /// It holds nothing.
    Finished,
}

impl PodInfo {
    pub(crate) fn labels(&self) -> &Labels {
        static NONE: Labels = Labels::new();
        self.metadata.labels.as_ref().unwrap_or(&NONE)
    }

    pub(crate) fn placement(&self) -> &PodSpec {
        &self.spec.written.placement
    }

    pub(crate) fn tolerations(&self) -> &[Toleration] {
        self.placement().tolerations.as_deref().unwrap_or_default()
    }

    /// Its scheduler, unless that is the cluster's own.
    pub(crate) fn other_scheduler(&self) -> Option<&str> {
        let name = self.placement().scheduler_name.as_deref();
        name.filter(|it| !["", DEFAULT_SCHEDULER].contains(it))
    }

    pub(crate) fn priority(&self) -> i32 {
        self.placement().priority.unwrap_or_default()
    }

    /// For how long either autoscaler's annotation asks that it not be disrupted.
    pub(crate) fn protection(&self) -> Protection {
        match self.marks.as_deref() {
            Some(EvictionMarks { safe_to_evict: Some(false), .. }) => Protection::Always,
            Some(marks) => marks.do_not_disrupt,
            None => Protection::None,
        }
    }

    /// The SchedulerPolicy that it runs, if it is a pod of a secondary scheduler.
    pub(crate) fn scheduler_policy(&self) -> Option<&str> {
        let label = |key| self.labels().get(key).map(String::as_str);
        label(SCHEDULER_LABEL)
            .filter(|_| label("app.kubernetes.io/name") == Some(SCHEDULER_ACCOUNT))
    }

    pub(super) fn local_volume(&self) -> Option<&(LocalVolume, String)> {
        self.marks.as_ref()?.local_volume.as_ref()
    }

    pub(crate) fn nominated_node(&self) -> Option<&str> {
        self.report.as_ref()?.nominated_node.as_deref()
    }

    pub(crate) fn device_claims(&self) -> &[PodClaim] {
        self.spec.written.rest.resource_claims.as_deref().unwrap_or_default()
    }

    /// Its requests for resources that a device plugin or a DeviceClass provides.
    pub(crate) fn extended_resources(&self) -> impl Iterator<Item = &(Resource, i64)> {
        self.spec.requests.iter().filter(|(resource, _)| resource.name().contains('/'))
    }

    /// Whether both stand for one stored pod.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.name == other.name && self.namespace == other.namespace && !self.is_planned()
    }

    /// What it takes of its node.
    pub(crate) fn holds(&self) -> &Resources {
        self.resizing.as_deref().unwrap_or(&self.spec.requests)
    }

    pub(crate) fn grace_seconds(&self) -> i64 {
        self.placement().termination_grace_period_seconds.unwrap_or(pod::DEFAULT_GRACE_SECONDS)
    }

    /// How long it may take to stop.
    pub fn grace_period(&self) -> Duration {
        Duration::from_secs(self.grace_seconds().clamp(0, u32::MAX.into()).unsigned_abs())
    }

    /// Whether it is Ready, and not on its way out.
    pub(crate) fn is_ready(&self) -> bool {
        self.phase == Phase::Ready
    }

    /// Whether it has neither finished nor been deleted.
    pub(crate) fn is_active(&self) -> bool {
        !matches!(self.phase, Phase::Terminating | Phase::Finished)
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.phase == Phase::Terminating
    }

    pub(crate) fn is_planned(&self) -> bool {
        self.phase == Phase::Planned
    }

    /// The UID of the pod that it is to replace, until a ReplicaSet adopts it.
    pub(crate) fn replaces(&self) -> Option<&String> {
        self.labels().get(REPLACES_LABEL)
    }

    pub(crate) fn is_spare(&self) -> bool {
        self.replaces().is_some()
    }

    pub(crate) fn has_pre_stop(&self) -> bool {
        self.placement().containers.iter().flatten().any(|it| it.pre_stop().is_some())
    }

    /// Whether it is waiting for a node.
    pub(crate) fn is_waiting(&self) -> bool {
        self.is_active() && self.node.is_none()
    }

    pub(crate) fn is_pinned(&self) -> bool {
        matches!(self.origin, Origin::Pinned(_))
    }

    /// Whether it works towards an end, as a Job's pod does, and so has something to lose.
    pub(crate) fn runs_to_completion(&self) -> bool {
        self.spec.written.rest.restart_policy.as_deref().is_some_and(|it| it != "Always")
    }

    pub(crate) fn is_mirror(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|it| it.mirror.is_some())
    }

    pub(crate) fn is_owned_by(&self, kind: Kind) -> bool {
        self.owner.as_ref().is_some_and(|it| it.kind == kind.name() && it.workload_kind().is_some())
    }

    /// Whether Longhorn's controllers created it, on a node of their choosing.
    pub(crate) fn is_pinned_by_longhorn(&self) -> bool {
        self.owner.as_ref().is_some_and(|it| it.api_version.starts_with("longhorn.io/"))
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.is_owned_by(Kind::DaemonSet)
    }

    pub(crate) fn placement_mode(&self) -> PlacementMode {
        match self.origin {
            _ if self.is_daemon() => PlacementMode::DaemonSet,
            Origin::Pinned(_) => PlacementMode::Pinned,
            Origin::Scheduled | Origin::Unknown => PlacementMode::Scheduled,
        }
    }

    /// The profiles in its `berth.dev/applied`, with the hash of each.
    pub(crate) fn applied_profiles(&self) -> impl Iterator<Item = (&str, &str)> {
        drift::applied_profiles(self.metadata.annotations.as_ref())
    }

    /// Who set its `nodeName`, as far as that is known.
    pub(crate) fn creator(&self) -> String {
        let manager = match &self.origin {
            Origin::Pinned(name) => name.as_deref().filter(|it| *it != "kube-controller-manager"),
            _ => None,
        };
        match (manager, &self.owner) {
            (Some(manager), Some(owner)) => format!("{manager} (for {owner})"),
            (Some(manager), None) => manager.to_owned(),
            (None, Some(owner)) => owner.to_string(),
            (None, None) => "its creator".to_owned(),
        }
    }

    /// The pod as a scheduler was given it.
    pub(crate) fn unbound(&self) -> Self {
        Self { node: if self.is_pinned() { self.node.clone() } else { None }, ..self.clone() }
    }

    pub(crate) fn with_spec(&self, draft: WrittenSpec) -> Self {
        Self { spec: Arc::new(draft.into()), ..self.clone() }
    }

    pub(crate) fn with_placement(&self, placement: PodSpec) -> Self {
        self.with_spec(WrittenSpec { placement, rest: self.spec.written.rest.clone() })
    }

    /// The pod without its `nodeName`, and so left to a scheduler.
    pub(crate) fn unpinned(self) -> Self {
        Self { node: None, origin: Origin::Scheduled, ..self }
    }

    pub(crate) fn with_label(mut self, key: &str, value: &str) -> Self {
        let labels = Arc::make_mut(&mut self.metadata).labels.get_or_insert_default();
        labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// The pod as admission reads it.
    pub(crate) fn projection(&self) -> pod::Pod {
        let node_name = if self.is_pinned() { self.node.as_deref().map(Into::into) } else { None };
        pod::Pod {
            metadata: Some(Metadata::clone(&self.metadata)),
            spec: Some(PodSpec { node_name, ..self.placement().clone() }),
        }
    }

    /// Equal for pods that share their labels and spec, for as long as both exist.
    pub(crate) fn template_key(&self) -> TemplateKey {
        let (metadata, spec) = (Arc::as_ptr(&self.metadata).addr(), Arc::as_ptr(&self.spec).addr());
        TemplateKey(self.namespace.clone(), metadata, spec, self.placement_mode())
    }
}

/// A key for work that need be done only once for all of a workload's pods.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct TemplateKey(Arc<str>, usize, usize, PlacementMode);

impl fmt::Display for PodInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.phase {
            Phase::Planned => "a new pod for",
            _ if self.node.is_none() && self.nominated_node().is_some() => "the nominated pod",
            _ => "pod",
        };
        write!(f, "{what} {}/{}", self.namespace, self.name)
    }
}
