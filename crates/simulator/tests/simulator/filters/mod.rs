//! The scheduler's filters, as tables. What fits is what kube-scheduler 1.34 allows.
//!
//! A table has a plugin, and objects that all its rows share. A row adds its own, and lists the
//! nodes that its pod fits. The table's plugin, and no other, must refuse the rest.

pub(crate) mod dynamic_resources;
mod inter_pod_affinity;
mod newer_kubernetes;
mod node_affinity;
mod node_name;
mod node_ports;
mod node_resources_fit;
mod node_unschedulable;
mod node_volume_limits;
mod nominated_pods;
mod pod_topology_spread;
mod scheduling_gates;
pub(crate) mod storage;
mod taint_toleration;
mod volume_binding;
mod volume_restrictions;
mod volume_zone;

use std::collections::{BTreeMap, BTreeSet};

use berth_core::model::{kind::Kind, listing::Coverage};
use berth_simulator::{explain::Verdict, filters::Plugin};
use serde_json::{Value, json};

use crate::{
    objects::{loaded, object},
    situations::explain,
    yaml,
};

/// The name of the pod that is being scheduled.
const POD: &str = "incoming";

/// For the `metadata` of an object that is terminating.
const DELETED: &str = "deletionTimestamp: '2025-01-01T00:00:00Z'";

/// Reports every row that fails, not only the first.
#[track_caller]
fn check(plugin: Plugin, shared: &[Vec<Value>], rows: &[Row]) {
    let failures: Vec<_> = rows.iter().filter_map(|row| row.failure(plugin, shared)).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn row(name: &'static str) -> Row {
    Row { name, ..Row::default() }
}

/// A pod from the fields of its spec, among which `metadata` and `status` may be written too.
pub(crate) fn pod(name: &str, fields: &str) -> Value {
    let mut spec = yaml(&format!("{{{fields}}}"));
    let fields = spec.as_object_mut().unwrap();
    fields.entry("containers").or_insert(json!([{"name": "app"}]));
    let metadata = fields.remove("metadata").unwrap_or(json!({}));
    let status = fields.remove("status").unwrap_or(json!({}));
    let mut pod = object(Kind::Pod, name, &format!("metadata: {metadata}, status: {status}"));
    pod["spec"] = spec;
    pod
}

#[derive(Default)]
struct Row {
    name: &'static str,
    objects: Vec<Value>,
    manifests: Vec<(Kind, Value)>,
    unread: Vec<Kind>,
    residents: usize,
    feasible: &'static [&'static str],
    plugins: BTreeMap<&'static str, &'static [Plugin]>,
    messages: BTreeMap<&'static str, Vec<&'static str>>,
}

impl Row {
    /// Adds objects, in place of any shared ones of the same names.
    fn with(mut self, objects: Vec<Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    /// Adds objects that are yet to be created, and so to go through defaulting and admission.
    fn manifests(mut self, kind: Kind, objects: Vec<Value>) -> Self {
        self.manifests.extend(objects.into_iter().map(|object| (kind, object)));
        self
    }

    /// Makes the snapshot unable to tell whether an object of this kind exists.
    fn unread(mut self, kind: Kind) -> Self {
        self.unread.push(kind);
        self
    }

    /// Adds a pod on a node. The first is named `resident-1`.
    fn resident(mut self, node: &str, fields: &str) -> Self {
        self.residents += 1;
        let name = format!("resident-{}", self.residents);
        self.with(vec![pod(&name, &format!("nodeName: {node}, {fields}"))])
    }

    /// The pod to schedule, as the API server has stored it.
    fn pod(self, fields: &str) -> Self {
        self.with(vec![pod(POD, fields)])
    }

    /// The pod to schedule, as a manifest.
    fn new_pod(self, fields: &str) -> Self {
        self.manifests(Kind::Pod, vec![pod(POD, fields)])
    }

    /// All the nodes that pass, in order of name.
    fn fits(mut self, nodes: &'static [&'static str]) -> Self {
        self.feasible = nodes;
        self
    }

    /// All the plugins that refuse a node, where that is not the table's alone.
    fn refused_by(mut self, node: &'static str, plugins: &'static [Plugin]) -> Self {
        self.plugins.insert(node, plugins);
        self
    }

    /// A node's next reason. A row that gives one of a node's reasons must give them all.
    fn says(mut self, node: &'static str, message: &'static str) -> Self {
        self.messages.entry(node).or_default().push(message);
        self
    }

    fn verdict(&self, shared: &[Vec<Value>]) -> Verdict {
        let mut loader = loaded(&[shared.concat(), self.objects.clone()]);
        for (kind, manifest) in &self.manifests {
            loader.propose(*kind, manifest.to_string().as_bytes()).unwrap();
        }
        for &kind in &self.unread {
            loader.cover(kind, Coverage::Partial("left out".to_owned()));
        }
        explain(&loader.finish(), POD).verdict
    }

    fn failure(&self, plugin: Plugin, shared: &[Vec<Value>]) -> Option<String> {
        let verdict = self.verdict(shared);
        let mut problems = Vec::new();
        if verdict.nodes.is_empty() {
            problems.push("no node was tried".to_owned());
        }
        if verdict.feasible_nodes != self.feasible {
            problems.push(format!("fits {:?}, not {:?}", verdict.feasible_nodes, self.feasible));
        }
        for name in self.plugins.keys().chain(self.messages.keys()) {
            if verdict.nodes.iter().all(|node| node.name != *name) {
                problems.push(format!("there is no node {name}"));
            }
        }
        for node in &verdict.nodes {
            let name = node.name.as_str();
            let plugins: BTreeSet<_> = node.reasons.iter().map(|it| it.plugin).collect();
            let messages: Vec<_> = node.reasons.iter().map(|it| it.message.as_str()).collect();
            let expected: BTreeSet<_> = match self.plugins.get(name) {
                Some(plugins) => plugins.iter().copied().collect(),
                None if self.feasible.contains(&name) => BTreeSet::new(),
                None => BTreeSet::from([plugin]),
            };
            if plugins != expected {
                problems.push(format!(
                    "{name} is refused by {plugins:?}, not {expected:?}: {messages:?}"
                ));
            }
            if let Some(expected) = self.messages.get(name).filter(|it| **it != messages) {
                problems.push(format!("{name} says {messages:?}, not {expected:?}"));
            }
        }
        (!problems.is_empty()).then(|| format!("row: {}\n  {}", self.name, problems.join("\n  ")))
    }
}
