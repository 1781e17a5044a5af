//! What a pod's status says beyond its phase. Most pods that run have nothing to say.

use std::{collections::BTreeMap, sync::Arc};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PodReport {
    /// Why the scheduler has tried it and failed: its message, or else its reason.
    pub(crate) unschedulable: Option<Arc<str>>,
    pub(crate) nominated_node: Option<Arc<str>>,
    /// The first container that waits because something has failed, or else that waits at all.
    pub(crate) waiting: Option<ContainerWait>,
    /// Whether its volumes are mounted and its sandbox runs, though it is Pending.
    pub(crate) has_sandbox: bool,
    /// Why its kubelet has failed it.
    pub(crate) failure: Option<Arc<str>>,
    /// The ResourceClaim that was made for each of its own names for one. `None` if none is needed.
    /// The one for its extended resources has the empty name.
    pub(crate) claim_names: BTreeMap<String, Option<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContainerWait {
    pub(crate) container: Arc<str>,
    pub(crate) reason: Arc<str>,
    /// It may be empty.
    pub(crate) message: Arc<str>,
}

impl ContainerWait {
    /// Whether every container waits so as it starts.
    pub(crate) fn is_routine(&self) -> bool {
        ["ContainerCreating", "PodInitializing"].contains(&&*self.reason)
    }
}
