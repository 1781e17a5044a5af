//! Causes beyond one filter's. Each is brought about on a real cluster, and its fix is followed.

mod admission;
mod devices;
mod owners;
mod quotas;
mod room;
mod volumes;

use std::fs;

use serde_json::{Value, json};
use xtask::cluster::{node, text};

use crate::{
    fixes::{inside, workload},
    scheduling::is_unschedulable,
    world::{World, assert_contains, items, name, overlay},
};

/// A workload in `default`. With no kubelet, only a pod with no grace period ever ends.
fn app(kind: &str, name: &str, template: &str) -> Value {
    let at_once = json!({"spec": {"terminationGracePeriodSeconds": 0}});
    let at_once = if kind == "Pod" { at_once } else { json!({"spec": {"template": at_once}}) };
    overlay(workload(kind, "default", name, template), &at_once)
}

fn requesting(cpu: &str) -> String {
    format!("containers: [{{name: app, image: none, resources: {{requests: {{cpu: {cpu}}}}}}}]")
}

/// The fix whose summary begins with these words.
#[track_caller]
pub(crate) fn fix<'a>(result: &'a Value, start: &str) -> &'a Value {
    let found = items(&result["fixes"]).iter().find(|it| text(&it["summary"]).starts_with(start));
    found.unwrap_or_else(|| panic!("no fix begins with {start:?}: {result:#}"))
}

impl World {
    /// The first result of `explain`, whose summary must have these words.
    #[track_caller]
    pub(crate) fn explains(&self, args: &str, summary: &str) -> Value {
        let result = self.report(&format!("explain {args}"))["results"][0].take();
        assert!(text(&result["summary"]).contains(summary), "{summary:?} is not in {result:#}");
        result
    }

    /// Writes a manifest, and gives the argument that names it.
    fn file_of(&self, manifest: &Value) -> String {
        let file = self.folder().join("manifest.json");
        fs::write(&file, manifest.to_string()).unwrap();
        format!("-f {}", file.display())
    }

    fn add_node_with(&self, name: &str, extra: &str) {
        self.create("", &overlay(node(name), &inside(extra))).object();
    }

    /// Waits until a pod of an app passes a test, and gives it.
    #[track_caller]
    fn await_pod(&self, app: &str, test: impl Fn(&Value) -> bool) -> Value {
        let all =
            self.until(&format!("pods -l app={app}"), |all| items(&all["items"]).iter().any(&test));
        items(&all["items"]).iter().find(|it| test(it)).unwrap().clone()
    }

    #[track_caller]
    fn await_pod_on(&self, app: &str, node: &str) -> Value {
        self.await_pod(app, |it| it["spec"]["nodeName"] == node)
    }

    #[track_caller]
    fn await_stuck(&self, app: &str) -> Value {
        self.await_pod(app, is_unschedulable)
    }

    /// Reports a pod Ready, as its kubelet would.
    fn mark_ready(&self, pod: &Value) {
        let status =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.patch(&format!("pod {}/status", name(pod)), &json!({"status": status})).unwrap();
    }

    /// Defines a kind that takes any fields.
    fn define(&self, api_version: &str, kind: &str, scope: &str) {
        let ((group, version), plural) =
            (api_version.split_once('/').unwrap(), format!("{}s", kind.to_lowercase()));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        self.put(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        }));
        self.until(&plural, |_| true);
    }
}

#[test]
fn the_schedulers_words_come_first_when_berth_finds_room() {
    let world = World::new("cause-contradiction");
    world.add_node_with("a", "status: {allocatable: {cpu: 1}}");
    world.add_namespace("other").unwrap();
    let large = format!("spec: {{{}}}", requesting("1"));
    world.put(&workload("Pod", "other", "hidden", &large));
    world.await_bound("other", 1);
    world.put(&app("Pod", "web", &large));
    world.await_stuck("web");

    // Unless told otherwise, a dump has the pods of two namespaces only.
    let dump = world.folder().join("dump");
    world.run(&format!("cluster-info dump --output-directory {}", dump.display()));
    let printed = world.berth(&format!("explain pod/web --snapshot {}", dump.display()));
    assert_eq!(printed.code, Some(1), "{}", printed.stderr);
    let said = crate::world::prose(&printed.stdout);
    assert_contains(
        &said,
        "web is Pending. The scheduler says: \"0/1 nodes are available: 1 Insufficient cpu.",
    );
}
