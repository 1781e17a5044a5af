//! A rule's examples as whole manifests.

use berth_manifests::{Documents, lint::Rule};
use serde_json::{Value, json};

/// A Deployment that the API server accepts, with this part of a pod's spec.
pub(crate) fn deployment(part: &Value) -> Value {
    let mut whole = if part["kind"].is_null() {
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": {"spec": part}}})
    } else {
        part.clone()
    };
    if whole["kind"] == "Deployment" {
        whole["spec"]["selector"] = json!({"matchLabels": {"app": "web"}});
        let template = &mut whole["spec"]["template"];
        template["metadata"] = json!({"labels": {"app": "web"}});
        template["spec"]["containers"] = match template["spec"]["containers"].take() {
            Value::Null => json!([{"name": "app"}]),
            own => own,
        };
        template["spec"]["containers"][0]["image"] = "app".into();
    }
    whole
}

/// One of a rule's examples, after what it is given.
pub(crate) fn whole(rule: &Rule, example: &str) -> String {
    let parts = Documents::parse(rule.id, &format!("{}---{example}", rule.given));
    assert_eq!(parts.errors, []);
    parts
        .read
        .iter()
        .map(|it| format!("---\n{:#}\n", deployment(it.value())))
        .collect::<Vec<_>>()
        .concat()
}
