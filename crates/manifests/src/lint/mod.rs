//! Finding placement mistakes in manifests, with or without a cluster.
//!
//! Each object becomes a [`Subject`], which every rule in [`RULES`] then looks at.

mod finding;
mod function;
mod replicas;
mod rules;
mod schema;
mod subject;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::Duration;
use berth_core::{
    admission::merge::ACK_WAIT,
    model::{kind::Kind, release::Release, text::list},
};
use berth_simulator::{
    feasibility::KnownCluster,
    snapshot::{Loader, NotChecked, Snapshot},
};
use serde::Deserialize;

use self::{replicas::Replicas, subject::Subject};
use crate::{Document, Object, openfaas::Environment};

pub use finding::{Excerpt, Finding, Severity};
pub use rules::{RULES, Rule, UnknownRule};

/// The kinds that manifests are checked against, whether they come from a cluster or from the files.
pub const CONTEXT_KINDS: &[Kind] = &[
    Kind::PlacementProfile,
    Kind::PlacementPool,
    Kind::ClusterPlacement,
    Kind::Node,
    Kind::Namespace,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::StorageClass,
    Kind::PersistentVolumeClaim,
];

/// Those that some rules use if they are there.
pub const OPTIONAL_KINDS: &[Kind] = &[Kind::ResourceQuota, Kind::NodePool, Kind::DeviceClass];

/// The kinds that show what runs in the cluster: Berth's webhook, and a queue with its timeout.
pub const INSTALLED: &[Kind] = &[Kind::MutatingWebhookConfiguration, Kind::Deployment];

/// How to lint.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The namespace of objects that name none.
    pub namespace: &'a str,
    /// The Kubernetes that the files are for.
    pub release: Release,
    /// The rules to leave out.
    pub allowed: &'a [&'static Rule],
    /// The variables that a `stack.yml` may use.
    pub environment: Environment<'a>,
}

/// The outcome of [`lint`].
#[derive(Debug, Default)]
pub struct Report {
    /// In the order of the files.
    pub findings: Vec<Finding>,
    /// What could not be checked.
    pub not_checked: NotChecked,
    /// How many objects were looked at.
    pub objects: usize,
}

/// What every subject is checked against.
struct LintContext<'a> {
    options: Options<'a>,
    snapshot: &'a Snapshot,
    known_cluster: KnownCluster<'a>,
    replicas: Replicas<'a>,
    /// Each queue worker's ack wait, and what sets it.
    ack_waits: BTreeSet<(Duration, String)>,
    /// The SchedulerPolicy that reads each ConfigMap entry, by the entry's map and key.
    scheduler_entries: BTreeMap<(&'a str, &'a str), &'a str>,
}

/// Lints documents, as additions to whatever `cluster` holds.
pub fn lint(documents: &[Document], mut cluster: Loader, options: Options) -> Report {
    let objects: Vec<_> = documents.iter().flat_map(Document::objects).collect();
    for object in &objects {
        if let Some(kind) = Kind::of(object.api_version, object.kind).filter(|it| {
            CONTEXT_KINDS.contains(it) || OPTIONAL_KINDS.contains(it) || *it == Kind::Service
        }) {
            let json =
                object.applied(kind.is_namespaced().then_some(options.namespace)).to_string();
            // One that cannot be read stays unknown. Its mistakes are for the rules to report.
            let _ = cluster.propose(kind, json.as_bytes());
        }
    }
    let snapshot = cluster.snapshot();
    let context = LintContext {
        options,
        snapshot,
        known_cluster: KnownCluster::new(snapshot),
        replicas: Replicas::new(&objects, options.namespace),
        ack_waits: ack_waits(&objects, snapshot),
        scheduler_entries: objects.iter().filter_map(scheduler_entry).collect(),
    };

    let mut report = Report { objects: objects.len(), ..Report::default() };
    let mut unknown: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for subject in objects.iter().flat_map(|it| Subject::all(it, &context)) {
        let (found, gaps) = finding::check(&subject);
        report.findings.extend(found);
        for gap in gaps {
            unknown.entry(gap).or_default().insert(subject.title());
        }
    }
    let notes = &mut report.not_checked;
    notes.extend(unknown.into_iter().map(|(what, of)| format!("{what} ({})", list(of, 3))));
    if snapshot.is_blank() {
        let which = match snapshot.nodes().count() {
            0 => "the taints and labels of real nodes".to_owned(),
            known => format!("any node but the {known} among the files"),
        };
        notes.insert(format!("{which}; add --cluster or --snapshot"));
    } else {
        notes.extend(CONTEXT_KINDS.iter().filter_map(|kind| snapshot.gap(*kind)));
    }
    let mut named = objects.iter().filter_map(|it| it.value["metadata"]["namespace"].as_str());
    let namespace = named.all(|it| it == options.namespace).then_some(options.namespace);
    notes.require(snapshot, CONTEXT_KINDS, namespace);
    notes.require(snapshot, INSTALLED, None);
    report
}

/// The files have the last word, since they are what the cluster is to become.
fn ack_waits(objects: &[Object], snapshot: &Snapshot) -> BTreeSet<(Duration, String)> {
    let written = objects.iter().flat_map(|object| {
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
    });
    let running = snapshot
        .values_of(ACK_WAIT)
        .filter_map(|(id, value)| Some((value.parse().ok()?, id.to_string())));
    let written: BTreeSet<_> = written.collect();
    if written.is_empty() { running.collect() } else { written }
}

fn scheduler_entry<'a>(object: &Object<'a>) -> Option<((&'a str, &'a str), &'a str)> {
    crate::berth_kind(object).filter(|it| *it == Kind::SchedulerPolicy)?;
    let reference = &object.value["spec"]["configMapRef"];
    Some(((reference["name"].as_str()?, reference["key"].as_str()?), object.name()))
}
