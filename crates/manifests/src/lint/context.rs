//! What every object is checked against: the other objects, and the cluster.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::Duration;
use berth_core::{
    admission::merge::ACK_WAIT,
    model::{kind::Kind, text::list},
};
use berth_simulator::{
    feasibility::KnownCluster,
    snapshot::{Loader, NotChecked, Snapshot},
};
use serde::Deserialize;

use super::{CONTEXT_KINDS, INSTALLED, OPTIONAL_KINDS, Options, replicas::Replicas};
use crate::{Object, berth_kind, document::Definitions};

/// Each queue worker's ack wait, and what sets it.
type AckWaits = BTreeSet<(Duration, String)>;

/// The SchedulerPolicy that reads each ConfigMap entry, by the entry's map and key.
type SchedulerEntries = BTreeMap<[String; 2], String>;

/// What the objects in the files say of each other.
pub(super) struct FileFacts {
    replicas: Replicas,
    ack_waits: AckWaits,
    scheduler_entries: SchedulerEntries,
    definitions: Definitions<()>,
    /// The objects that have several definitions.
    duplicates: BTreeSet<String>,
    names_other_namespaces: bool,
}

impl FileFacts {
    pub(super) fn new() -> Self {
        Self {
            replicas: Replicas::default(),
            ack_waits: AckWaits::new(),
            scheduler_entries: SchedulerEntries::new(),
            definitions: Definitions::new(),
            duplicates: BTreeSet::new(),
            names_other_namespaces: false,
        }
    }

    /// Takes note of an object, and adds it to the cluster if others are checked against its kind.
    pub(super) fn add(&mut self, object: &Object, namespace: &str, cluster: &mut Loader) {
        self.replicas.add(object, namespace);
        self.ack_waits.extend(ack_waits(object));
        self.scheduler_entries.extend(scheduler_entry(object));
        self.names_other_namespaces |= object.namespace().is_some_and(|it| it != namespace);
        if self.definitions.add(object, namespace, ()).is_some() {
            self.duplicates.insert(format!("{} {}", object.kind, object.name()));
        }
        let is_context = |it: &Kind| {
            CONTEXT_KINDS.contains(it) || OPTIONAL_KINDS.contains(it) || *it == Kind::Service
        };
        if let Some(kind) = Kind::of(object.api_version, object.kind).filter(is_context) {
            let json = object.applied(kind.is_namespaced().then_some(namespace)).to_string();
            // One that cannot be read stays unknown. Its mistakes are for the rules to report.
            let _ = cluster.propose(kind, json.as_bytes());
        }
    }

    pub(super) fn note_gaps(&self, snapshot: &Snapshot, namespace: &str, notes: &mut NotChecked) {
        if !self.duplicates.is_empty() {
            notes.insert(format!(
                "which definition is meant, of objects that have several ({}); each is checked, and other objects against the last",
                list(&self.duplicates, 3)
            ));
        }
        if snapshot.is_blank() {
            let which = match snapshot.nodes().count() {
                0 => "the taints and labels of real nodes".to_owned(),
                known => format!("any node but the {known} among the files"),
            };
            notes.insert(format!("{which}; add --cluster or --snapshot"));
        } else {
            notes.extend(CONTEXT_KINDS.iter().filter_map(|kind| snapshot.gap(*kind)));
        }
        notes.require(snapshot, CONTEXT_KINDS, (!self.names_other_namespaces).then_some(namespace));
        notes.require(snapshot, INSTALLED, None);
    }
}

pub(super) struct LintContext<'a> {
    pub(super) options: Options<'a>,
    pub(super) snapshot: &'a Snapshot,
    pub(super) known_cluster: KnownCluster<'a>,
    pub(super) replicas: Replicas,
    pub(super) ack_waits: AckWaits,
    pub(super) scheduler_entries: SchedulerEntries,
}

impl<'a> LintContext<'a> {
    pub(super) fn new(files: FileFacts, snapshot: &'a Snapshot, options: Options<'a>) -> Self {
        let FileFacts { replicas, mut ack_waits, scheduler_entries, .. } = files;
        // The files have the last word, since they are what the cluster is to become.
        if ack_waits.is_empty() {
            let running = snapshot.values_of(ACK_WAIT);
            ack_waits.extend(
                running.filter_map(|(id, value)| Some((value.parse().ok()?, id.to_string()))),
            );
        }
        let known_cluster = KnownCluster::new(snapshot);
        Self { options, snapshot, known_cluster, replicas, ack_waits, scheduler_entries }
    }
}

/// Those in a workload's variables, or in the values for OpenFaaS's chart.
fn ack_waits(object: &Object) -> impl Iterator<Item = (Duration, String)> {
    let containers = object.value["spec"]["template"]["spec"]["containers"].as_array();
    let variables =
        containers.into_iter().flatten().filter_map(|it| it["env"].as_array()).flatten();
    let set = variables
        .filter(|it| it["name"] == ACK_WAIT)
        .map(|it| (&it["value"], format!("{} {}", object.kind, object.name())));
    let in_values = object.value["queueWorker"]
        .get("ackWait")
        .map(|it| (it, object.document.file().to_owned()));
    set.chain(in_values)
        .filter_map(|(value, source)| Some((Duration::deserialize(value).ok()?, source)))
}

fn scheduler_entry(object: &Object) -> Option<([String; 2], String)> {
    berth_kind(object).filter(|it| *it == Kind::SchedulerPolicy)?;
    let reference = &object.value["spec"]["configMapRef"];
    let entry = [reference["name"].as_str()?, reference["key"].as_str()?];
    Some((entry.map(str::to_owned), object.name().to_owned()))
}
