//! Karpenter's NodePools: the nodes that it may add.

use std::collections::BTreeMap;

use berth_core::model::{
    node::{Node, NodeSpec},
    selector::{Labels, Predicate, Requirement, Selector},
    taint::Taint,
};
use k8s_openapi::{
    api::core::v1::NodeSelectorRequirement,
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Resource, Resources};

#[derive(Clone, Debug)]
pub(crate) struct NodePool {
    pub(crate) name: String,
    /// What its nodes' labels are: its requirements, its own labels and its name.
    pub(crate) labels: Selector,
    /// Its `requirements` as they are listed. `None` for one that Berth cannot read.
    pub(crate) requirements: Vec<Option<Requirement>>,
    pub(crate) taints: Vec<Taint>,
    /// Those that something else takes off a new node.
    pub(crate) startup_taints: Vec<Taint>,
    /// The most that its nodes may have together. A limit of 0 is kept.
    pub(crate) limits: BTreeMap<String, Quantity>,
    /// What they have now.
    pub(crate) resources: Resources,
    /// The reason that its `Ready` condition is false, if it is.
    pub(crate) not_ready: Option<String>,
}

impl NodePool {
    /// The label that names a node's pool.
    pub(crate) const LABEL: &str = "karpenter.sh/nodepool";

    /// Reads what it can, since a field of another project's API may change.
    pub(super) fn new(object: &Value) -> Self {
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let template = &object["spec"]["template"];
        let written =
            Vec::<NodeSelectorRequirement>::deserialize(&template["spec"]["requirements"]);
        let requirements: Vec<_> = written
            .unwrap_or_default()
            .into_iter()
            .map(|it| {
                let predicate = Predicate::parse(&it.operator, &it.values.unwrap_or_default())?;
                Some(Requirement { key: it.key, predicate })
            })
            .collect();
        let mut labels = Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default();
        labels.insert(Self::LABEL.to_owned(), name.clone());
        let taints = |key: &str| {
            let spec = NodeSpec::deserialize(json!({"taints": template["spec"][key]})).ok();
            Node::new(ObjectMeta::default(), spec, None).blocking_taints()
        };
        let amounts =
            |list: &Value| BTreeMap::<String, Quantity>::deserialize(list).unwrap_or_default();
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let not_ready = conditions.find(|it| it["type"] == "Ready" && it["status"] == "False");
        Self {
            not_ready: not_ready
                .map(|it| it["reason"].as_str().unwrap_or("no reason given").to_owned()),
            labels: Selector::from_labels(&labels)
                .and(&requirements.iter().flatten().cloned().collect()),
            taints: taints("taints"),
            startup_taints: taints("startupTaints"),
            limits: amounts(&object["spec"]["limits"]),
            resources: Resources::of(Some(&amounts(&object["status"]["resources"]))),
            requirements,
            name,
        }
    }

    /// Whether its nodes are known to have an extended resource, or are kept for pods that need it.
    pub(crate) fn offers(&self, resource: &Resource) -> bool {
        self.resources.get(resource) > 0
            || self.limits.contains_key(resource.name())
            || self.taints.iter().any(|it| it.key == resource.name())
    }

    pub(crate) fn defines(&self, key: &str) -> bool {
        self.labels.requirements().any(|it| it.key == key)
    }
}
