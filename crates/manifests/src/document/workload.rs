//! Where objects keep their pod template.

use berth_core::model::{custom_workload::pod_templates, field_path::FieldPath, kind::Kind};

use crate::Object;

/// The path to the pod template of a built-in kind, which is empty for a pod.
pub(crate) fn template_path(object: &Object) -> Option<FieldPath> {
    if object.is("", "PodTemplate") {
        return Some(FieldPath::of(&["template"]));
    }
    let kind = Kind::of(object.api_version, object.kind)?;
    (kind == Kind::Pod || Kind::WORKLOADS.contains(&kind))
        .then(|| FieldPath::of(kind.template_path()))
}

/// The paths to the pod templates of an object of any other kind.
pub(crate) fn custom_template_paths(object: &Object) -> Vec<FieldPath> {
    match Kind::of(object.api_version, object.kind) {
        Some(_) => Vec::new(),
        None => pod_templates(object.api_version, object.value),
    }
}

/// Whether an object has no template that Berth reads, and yet looks like a workload.
pub(crate) fn seems_to_make_pods(object: &Object) -> bool {
    let has_containers = object.value.pointer("/spec/template/spec/containers").is_some();
    let refers_to_template =
        object.is("argoproj.io", "Rollout") || object.is("openfaas.com", "Function");
    (has_containers || refers_to_template) && custom_template_paths(object).is_empty()
}
