//! Workloads of kinds that are not built in, which are known by the pod templates in them.

use serde_json::Value;

use super::field_path::{FieldPath, PathSegment};

/// The API group of a Knative Service.
pub const KNATIVE_GROUP: &str = "serving.knative.dev";

/// The groups whose objects hold patterns or patches for other objects' templates.
const POLICY_GROUPS: [&str; 4] = ["kyverno.io", "gatekeeper.sh", "k8s.io", "crossplane.io"];

/// One pod template of a kind that is not built in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CustomKind {
    /// The object's `apiVersion`.
    pub api_version: String,
    /// Its `kind`.
    pub name: String,
    /// Where the template is in it.
    pub template: FieldPath,
}

/// Where an object of a custom kind has pod templates. A PyTorchJob or a RayCluster has several.
pub fn pod_templates(api_version: &str, object: &Value) -> Vec<FieldPath> {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let is_policy =
        |it: &&str| group.strip_suffix(it).is_some_and(|it| it.is_empty() || it.ends_with('.'));
    let mut found = Vec::new();
    if group.contains('.') && !POLICY_GROUPS.iter().any(is_policy) {
        search(&object["spec"], &FieldPath::of(&["spec"]), &mut found);
    }
    found
}

fn search(value: &Value, at: &FieldPath, found: &mut Vec<FieldPath>) {
    if is_template(value, at) {
        return found.push(at.clone());
    }
    let is_collection = |it: &Value| it.is_object() || it.is_array();
    for (key, member) in value.as_object().into_iter().flatten().filter(|it| is_collection(it.1)) {
        search(member, &at.key(key), found);
    }
    let items = value.as_array().into_iter().flatten().enumerate();
    for (index, item) in items.filter(|it| is_collection(it.1)) {
        search(item, &at.index(index), found);
    }
}

/// Elsewhere than at `spec.template`, one without images only amends what an operator writes.
fn is_template(value: &Value, at: &FieldPath) -> bool {
    let is_named_so =
        matches!(at.steps().last(), Some(PathSegment::Key(key)) if key.ends_with("emplate"));
    let Some(containers @ [_, ..]) = value["spec"]["containers"].as_array().map(Vec::as_slice)
    else {
        return false;
    };
    is_named_so
        && (*at == FieldPath::of(&["spec", "template"])
            || containers.iter().all(|it| it["image"].is_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn templates_are_found_wherever_a_workload_keeps_them() {
        let whole = json!({"spec": {"containers": [{"image": "app"}]}});
        let partial = json!({"spec": {"containers": [{"name": "app"}]}});
        let found = |api_version, spec| -> Vec<_> {
            let all = pod_templates(api_version, &json!({"spec": spec}));
            all.iter().map(ToString::to_string).collect()
        };
        assert_eq!(found("argoproj.io/v1alpha1", json!({"template": partial})), ["spec.template"]);
        assert_eq!(
            found(
                "ray.io/v1",
                json!({"head": {"template": whole}, "workers": [{"template": whole}]})
            ),
            ["spec.head.template", "spec.workers[0].template"]
        );
        assert_eq!(
            found(
                "jobset.x-k8s.io/v1alpha2",
                json!({"jobs": [{"template": {"spec": {"template": whole}}}]})
            ),
            ["spec.jobs[0].template.spec.template"]
        );
        assert_eq!(found("search.example.com/v1", json!({"podTemplate": partial})), [""; 0]);
        assert_eq!(found("kyverno.io/v1", json!({"rules": [{"template": whole}]})), [""; 0]);
        assert_eq!(found("apps/v1", json!({"template": whole})), [""; 0]);
    }
}
