//! The taints that nodes already have, as pools that only observe.

use std::collections::{BTreeMap, BTreeSet};

use berth_api::pool::RESERVED_TAINTS;
use berth_core::model::{
    kind::Kind,
    node::{HOSTNAME_LABEL, Node},
    release::Release,
    selector::Labels,
    taint::Taint,
    text::list,
};
use berth_simulator::snapshot::Snapshot;
use serde_json::json;

use super::Conversion;
use crate::Diagnostic;

/// The labels by which providers name a group of nodes.
const GROUP_LABELS: [&str; 9] = [
    "karpenter.sh/nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "nodepool",
    "pool",
];

/// A node, with the labels that a pool can select it by.
type Member<'a> = (&'a Node, Labels);

/// One pool for each set of nodes that share some taints. A node may be in several.
pub fn from_nodes(snapshot: &Snapshot) -> Conversion {
    let mut out = Conversion::default();
    let policies = snapshot.policies();
    let mut all = Vec::<Member>::new();
    let mut nodes_with_taint = BTreeMap::<Taint, Vec<usize>>::new();
    let mut label_counts: BTreeMap<(String, String), usize> = BTreeMap::new();
    for node in snapshot.nodes() {
        let labels = node.own_labels(policies);
        let pools = policies.pools.values().filter_map(|it| it.usable());
        let pools = pools.filter(|it| it.selector().matches(&labels));
        let described: BTreeSet<_> =
            pools.flat_map(berth_core::policy::pool::PoolRules::taints).collect();
        let taints = node.taints().filter(|it| {
            !RESERVED_TAINTS.contains(&it.key) && !it.is_lifecycle() && !described.contains(it)
        });
        labels.clone().into_iter().for_each(|label| *label_counts.entry(label).or_default() += 1);
        taints.for_each(|it| nodes_with_taint.entry(it).or_default().push(all.len()));
        all.push((node, labels));
        out.understood += 1;
    }
    let mut groups: BTreeMap<Vec<usize>, BTreeSet<Taint>> = BTreeMap::new();
    for (taint, nodes) in nodes_with_taint {
        groups.entry(nodes).or_default().insert(taint);
    }

    let mut taken: BTreeSet<_> = policies.pools.keys().cloned().collect();
    for (members, taints) in &groups {
        let members: &Vec<_> = &members.iter().filter_map(|it| all.get(*it)).collect();
        let nodes = list(members.iter().map(|(node, _)| &node.name), 3);
        let say = |message: &dyn std::fmt::Display| Diagnostic {
            file: format!("node {nodes}"),
            line: None,
            message: message.to_string(),
        };
        let Some((key, values)) = selector(taints, members, &label_counts) else {
            let taints = list(taints, 3);
            let why = format!("no label distinguishes the nodes with {taints}; label them");
            out.lost.push(say(&why));
            continue;
        };
        let name = free_name(key, &values, taints, &mut taken);
        if key == HOSTNAME_LABEL {
            out.notes.push(say(&format_args!("pool {name} lists them by name, since they share no label of their own; a new node will not join it")));
        }
        let selector = match Vec::from_iter(values)[..] {
            [value] => json!({"matchLabels": {key: value}}),
            ref values => {
                json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]})
            }
        };
        let taints: Vec<_> = taints.iter().map(Taint::to_json).collect();
        let spec = json!({"selector": selector, "taints": taints, "mode": "Observe"});
        out.add(Kind::PlacementPool, &name, spec, Release::KNOWN, say);
    }
    out
}

/// The label whose values pick out exactly these nodes, and are most likely to go on doing so.
fn selector<'a>(
    taints: &BTreeSet<Taint>,
    members: &[&'a Member],
    label_counts: &BTreeMap<(String, String), usize>,
) -> Option<(&'a str, BTreeSet<&'a str>)> {
    let exact = |key: &'a String| {
        let values = members
            .iter()
            .map(|(_, labels)| labels.get(key).map(String::as_str))
            .collect::<Option<BTreeSet<_>>>()?;
        let matching: usize =
            values.iter().filter_map(|it| label_counts.get(&(key.clone(), (*it).to_owned()))).sum();
        (matching == members.len()).then_some((key.as_str(), values))
    };
    // A zone or a rack that fits today does so by chance, and is no better than a list of names.
    let rank = |(key, values): &(&str, BTreeSet<&str>)| {
        let echoes_taint = taints.iter().any(|it| {
            it.key == *key
                || values.contains(it.value.as_str()) && !["", "true"].contains(&it.value.as_str())
        });
        let is_meant = GROUP_LABELS.contains(key) || key.starts_with("node-role.") || echoes_taint;
        (!is_meant, *key != HOSTNAME_LABEL, !GROUP_LABELS.contains(key), values.len())
    };
    members.first()?.1.keys().filter_map(exact).min_by_key(rank)
}

fn free_name(
    key: &str,
    values: &BTreeSet<&str>,
    taints: &BTreeSet<Taint>,
    taken: &mut BTreeSet<String>,
) -> String {
    let label = if values.len() == 1 && key != HOSTNAME_LABEL { values.first() } else { None };
    let keys = taints.iter().filter_map(|it| it.key.rsplit('/').next());
    let mut words =
        label.copied().into_iter().chain(taints.iter().map(|it| it.value.as_str())).chain(keys);
    let word = words.find(|it| !["", "true", "yes", "present"].contains(it)).unwrap_or("pool");
    let base = word.to_lowercase().replace(['_', '.'], "-");
    let mut names =
        std::iter::once(base.clone()).chain((2..=taken.len() + 2).map(|it| format!("{base}-{it}")));
    let name = names.find(|it| !taken.contains(it)).unwrap_or_default();
    taken.insert(name.clone());
    name
}
