//! Reading workloads of kinds that are not built in.

use std::{collections::BTreeMap, sync::Arc};

use berth_core::model::{
    custom_workload::{CustomKind, pod_templates},
    field_path::FieldPath,
    kind::{Kind, ObjectId},
};
use serde_json::{Error, Value};

use super::{namespace_or_default, pods::Pods};
use crate::snapshot::{Owner, PodInfo, Snapshot, Workload};

/// A workload for each of an object's pod templates.
pub(super) fn read(object: &Value, pods: &mut Pods) -> Result<Vec<Workload>, Error> {
    fn text(value: &Value) -> &str {
        value.as_str().unwrap_or_default()
    }
    let (api_version, kind, metadata) =
        (text(&object["apiVersion"]), text(&object["kind"]), &object["metadata"]);
    let name = metadata["name"].as_str().unwrap_or(text(&metadata["generateName"]));
    let namespace = namespace_or_default(text(&metadata["namespace"]));
    let workload = |at: FieldPath| {
        let json = at.find(object).to_string();
        let template = PodInfo {
            namespace: pods.name(namespace),
            name: name.to_owned(),
            owner: Some(Arc::new(Owner::new(api_version, kind, name))),
            ..pods.template(serde_json::from_str(&json)?)?
        };
        // The nearest count around the template is its own.
        let counts = at
            .along(object)
            .filter_map(|it| it["replicas"].as_u64().or(it["parallelism"].as_u64()));
        let replicas = counts.last().map_or(1, |it| usize::try_from(it).unwrap_or(usize::MAX));
        let kind =
            CustomKind { api_version: api_version.to_owned(), name: kind.to_owned(), template: at };
        Ok(Workload::of_template(ObjectId::custom(kind, namespace, name), template, replicas))
    };
    pod_templates(api_version, object).into_iter().map(workload).collect()
}

impl Snapshot {
    /// Adds the custom owners that were not read, each with the template of what it has made.
    pub(super) fn infer_custom_workloads(&mut self) {
        let is_custom = |it: &Option<Arc<Owner>>| it.as_ref().is_some_and(|it| it.is_custom());
        let children =
            self.workloads.values().filter(|it| it.id.kind != Kind::Custom && is_custom(&it.owner));
        let children = children.map(|it| (&it.template, it.replicas));
        let pods = self
            .pods
            .iter()
            .filter(|it| is_custom(&it.owner) && it.is_active())
            .map(|it| (&**it, 1));

        let mut inferred: BTreeMap<ObjectId, Workload> = BTreeMap::new();
        for (sample, replicas) in children.chain(pods) {
            let Some(owner) = self.custom_owner(sample) else { continue };
            let kind = CustomKind {
                api_version: owner.api_version.clone(),
                name: owner.kind.clone(),
                template: FieldPath::of(Kind::Custom.template_path()),
            };
            let id = ObjectId::custom(kind, &sample.namespace, &owner.name);
            let known = inferred.get(&id).map(|it| it.replicas);
            // A revision that has been scaled to zero is not the current one.
            if known.is_none_or(|it| it == 0) {
                let template = PodInfo {
                    name: owner.name.clone(),
                    owner: Some(owner),
                    ..self.successor(sample)
                };
                inferred.insert(id.clone(), Workload::of_template(id, template, replicas));
            } else if let Some(workload) = inferred.get_mut(&id) {
                workload.replicas = workload.replicas.saturating_add(replicas);
            }
        }
        for read in self.workloads.keys().filter(|it| it.kind == Kind::Custom) {
            let first = ObjectId::new(Kind::Custom, &read.namespace, &read.name);
            let same_name = inferred
                .range(first..)
                .map(|(id, _)| id)
                .take_while(|it| it.name == read.name && it.namespace == read.namespace);
            if let Some(twin) =
                { same_name }.find(|it| Owner::of_id(it) == Owner::of_id(read)).cloned()
            {
                inferred.remove(&twin);
            }
        }
        self.workloads.append(&mut inferred);
    }
}
