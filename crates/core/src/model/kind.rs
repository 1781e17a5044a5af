//! The kinds of object that placement depends on.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};

use super::{custom_workload::CustomKind, field_path::FieldPath, text};

macro_rules! kinds {
    ($($kind:ident $api_version:literal $plural:literal $short:literal $namespaced:literal,)*) => {
        /// A kind of object that Berth reads.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
        pub enum Kind {
            $(
                #[doc = concat!("`", $plural, "`")]
                $kind,
            )*
            /// Any other kind that has a pod template. It is never listed.
            Custom,
        }

        impl Kind {
            /// Every kind, with profiles first since they say which variables Berth reads.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            const fn facts(self) -> Facts {
                match self {
                    $(Self::$kind => Facts {
                        name: stringify!($kind),
                        api_version: $api_version,
                        plural: $plural,
                        short: $short,
                        is_namespaced: $namespaced,
                    },)*
                    Self::Custom => Facts {
                        name: "Workload",
                        api_version: "",
                        plural: "workloads",
                        short: "",
                        is_namespaced: true,
                    },
                }
            }
        }
    };
}

struct Facts {
    name: &'static str,
    api_version: &'static str,
    plural: &'static str,
    short: &'static str,
    is_namespaced: bool,
}

kinds! {
    PlacementProfile "berth.dev/v1alpha1" "placementprofiles" "profile" false,
    PlacementPool "berth.dev/v1alpha1" "placementpools" "pool" false,
    ClusterPlacement "berth.dev/v1alpha1" "clusterplacements" "" false,
    SchedulerPolicy "berth.dev/v1alpha1" "schedulerpolicies" "" false,
    Node "v1" "nodes" "no" false,
    Pod "v1" "pods" "po" true,
    Namespace "v1" "namespaces" "ns" false,
    Deployment "apps/v1" "deployments" "deploy" true,
    ReplicaSet "apps/v1" "replicasets" "rs" true,
    StatefulSet "apps/v1" "statefulsets" "sts" true,
    DaemonSet "apps/v1" "daemonsets" "ds" true,
    Job "batch/v1" "jobs" "" true,
    CronJob "batch/v1" "cronjobs" "cj" true,
    ReplicationController "v1" "replicationcontrollers" "rc" true,
    LimitRange "v1" "limitranges" "limits" true,
    RuntimeClass "node.k8s.io/v1" "runtimeclasses" "" false,
    PriorityClass "scheduling.k8s.io/v1" "priorityclasses" "pc" false,
    MutatingWebhookConfiguration "admissionregistration.k8s.io/v1" "mutatingwebhookconfigurations" "" false,
    PodDisruptionBudget "policy/v1" "poddisruptionbudgets" "pdb" true,
    Service "v1" "services" "svc" true,
    ResourceQuota "v1" "resourcequotas" "quota" true,
    Event "v1" "events" "ev" true,
    PersistentVolumeClaim "v1" "persistentvolumeclaims" "pvc" true,
    PersistentVolume "v1" "persistentvolumes" "pv" false,
    StorageClass "storage.k8s.io/v1" "storageclasses" "sc" false,
    CSINode "storage.k8s.io/v1" "csinodes" "" false,
    CSIDriver "storage.k8s.io/v1" "csidrivers" "" false,
    CSIStorageCapacity "storage.k8s.io/v1" "csistoragecapacities" "" true,
    VolumeAttachment "storage.k8s.io/v1" "volumeattachments" "" false,
    DeviceClass "resource.k8s.io/v1" "deviceclasses" "" false,
    DeviceTaintRule "resource.k8s.io/v1" "devicetaintrules" "" false,
    ResourceSlice "resource.k8s.io/v1" "resourceslices" "" false,
    ResourceClaim "resource.k8s.io/v1" "resourceclaims" "" true,
    ResourceClaimTemplate "resource.k8s.io/v1" "resourceclaimtemplates" "" true,
    NodePool "karpenter.sh/v1" "nodepools" "" false,
}

impl Kind {
    /// Berth's own resources that act on pods and nodes.
    pub const POLICIES: &[Self] =
        &[Self::PlacementProfile, Self::PlacementPool, Self::ClusterPlacement];

    /// The kinds that have a pod template.
    pub const WORKLOADS: &[Self] = &[
        Self::Deployment,
        Self::ReplicaSet,
        Self::StatefulSet,
        Self::DaemonSet,
        Self::Job,
        Self::CronJob,
        Self::ReplicationController,
    ];

    /// The other kinds that decide what the API server makes of a template.
    pub const ADMISSION: &[Self] = &[
        Self::Namespace,
        Self::LimitRange,
        Self::RuntimeClass,
        Self::PriorityClass,
        Self::MutatingWebhookConfiguration,
    ];

    /// The other kinds that decide whether a replacement can start before its pod stops.
    pub const SURGE: &[Self] = &[Self::Service, Self::ResourceQuota];

    /// The kinds that the volume filters read.
    pub const STORAGE: &[Self] = &[
        Self::PersistentVolumeClaim,
        Self::PersistentVolume,
        Self::StorageClass,
        Self::CSINode,
        Self::CSIDriver,
        Self::CSIStorageCapacity,
        Self::VolumeAttachment,
    ];

    /// The kinds of dynamic resource allocation.
    pub const DEVICES: &[Self] = &[
        Self::DeviceClass,
        Self::ResourceSlice,
        Self::ResourceClaim,
        Self::ResourceClaimTemplate,
        Self::DeviceTaintRule,
    ];

    /// Whether so few answers depend on it that a snapshot is whole without it.
    pub fn is_optional(self) -> bool {
        Self::SURGE.contains(&self) || Self::DEVICES.contains(&self) || self == Self::NodePool
    }

    /// The kind of an object, whatever its version, if Berth reads it.
    pub fn of(api_version: &str, name: &str) -> Option<Self> {
        // Two groups serve the same events.
        let api_version = if group(api_version) == "events.k8s.io" { "v1" } else { api_version };
        let is_it = |it: &Self| it.name() == name && group(it.api_version()) == group(api_version);
        Self::ALL.iter().copied().find(is_it)
    }

    /// As in an object's `kind`.
    pub const fn name(self) -> &'static str {
        self.facts().name
    }

    /// The version that Berth reads.
    pub const fn api_version(self) -> &'static str {
        self.facts().api_version
    }

    /// As in its URL.
    pub const fn plural(self) -> &'static str {
        self.facts().plural
    }

    /// Ends a message about an object that is not among those `known`: the one meant, or where to look.
    pub fn hint<'a>(self, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
        match text::suggestion(name, known) {
            none if none.is_empty() => self.where_to_look(),
            meant => meant,
        }
    }

    /// Ends a message with the command that lists objects of this kind.
    pub fn where_to_look(self) -> String {
        let everywhere = if self.is_namespaced() { " -A" } else { "" };
        format!("; see kubectl get {}{everywhere}", self.plural())
    }

    /// Whether its objects are in namespaces.
    pub const fn is_namespaced(self) -> bool {
        self.facts().is_namespaced
    }

    /// The keys that lead to the pod template, of which a pod has none.
    pub fn template_path(self) -> &'static [&'static str] {
        match self {
            Self::Pod => &[],
            Self::CronJob => &["spec", "jobTemplate", "spec", "template"],
            _ => &["spec", "template"],
        }
    }
}

fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// As kubectl takes it, in lower case.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_lowercase())
    }
}

/// Text that names no [`Kind`].
#[derive(Debug, thiserror::Error)]
#[error("{written:?} is not a type that Berth reads{hint}")]
pub struct UnknownKind {
    written: String,
    hint: String,
}

impl UnknownKind {
    /// Whether it looks like a misspelling of a kind.
    pub fn has_suggestion(&self) -> bool {
        !self.hint.is_empty()
    }
}

/// Reads a kind as people give it to kubectl: `deploy`, `Deployment`, `deployments.apps`.
impl FromStr for Kind {
    type Err = UnknownKind;

    fn from_str(text: &str) -> Result<Self, UnknownKind> {
        let word = text.split('.').next().unwrap_or_default();
        let is_it = |kind: &Self| {
            let Facts { name, plural, short, .. } = kind.facts();
            !word.is_empty() && [name, plural, short].iter().any(|it| it.eq_ignore_ascii_case(word))
        };
        Self::ALL.iter().copied().find(is_it).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(Self::to_string).collect();
            let hint = text::suggestion(word, names.iter().map(String::as_str));
            UnknownKind { written: text.to_owned(), hint }
        })
    }
}

/// The name of a pod, a workload or a node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace, which is empty for a node.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// What [`Kind::Custom`] stands for.
    pub custom: Option<Arc<CustomKind>>,
}

impl ObjectId {
    /// An object of a built-in kind.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned(), custom: None }
    }

    /// A workload of any other kind.
    pub fn custom(kind: CustomKind, namespace: &str, name: &str) -> Self {
        Self { custom: Some(Arc::new(kind)), ..Self::new(Kind::Custom, namespace, name) }
    }

    /// As in the object's `kind`.
    pub fn kind_name(&self) -> &str {
        self.custom.as_ref().map_or(self.kind.name(), |it| &it.name)
    }

    /// Where the object has its pod template.
    pub fn template_path(&self) -> FieldPath {
        let built_in = || FieldPath::of(self.kind.template_path());
        self.custom.as_ref().map_or_else(built_in, |it| it.template.clone())
    }
}

impl Serialize for ObjectId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut id = serializer.serialize_struct("ObjectId", 3)?;
        id.serialize_field("kind", self.kind_name())?;
        id.serialize_field("namespace", &self.namespace)?;
        id.serialize_field("name", &self.name)?;
        id.end()
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind_name().to_lowercase(), self.namespace, self.name)?;
        match &self.custom {
            Some(it) if it.template.steps().len() > 2 => write!(f, " ({})", it.template),
            _ => Ok(()),
        }
    }
}
