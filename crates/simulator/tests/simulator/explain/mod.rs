//! The causes that `explain` names, with their fixes.

mod admission;
mod autoscalers;
mod cluster_says;
mod devices;
mod nodes;
mod preemption;
mod quota;
mod rollouts;
mod starting;
mod workloads;

use berth_core::model::kind::Kind;
use berth_simulator::{
    explain::{Explainer, Explanation, find},
    snapshot::Snapshot,
};
use serde_json::{Value, json};

use crate::{
    filters::pod,
    objects::{loaded, object},
    yaml,
};

fn explain_as(kind: Kind, snapshot: &Snapshot, name: &str) -> Explanation {
    Explainer::new(snapshot)
        .explain(&find(snapshot, kind, None, Some(name)).unwrap())
        .unwrap()
        .remove(0)
}

/// Explains a manifest.
fn propose(objects: &[Vec<Value>], kind: Kind, manifest: &Value) -> Explanation {
    let mut loader = loaded(objects);
    let ids = loader.propose(kind, manifest.to_string().as_bytes()).unwrap();
    Explainer::new(&loader.finish()).explain(&ids).unwrap().remove(0)
}

fn fixes(explanation: &Explanation) -> Vec<&str> {
    explanation.fixes.iter().map(|it| it.summary.as_str()).collect()
}

/// The summary and the notes.
fn said(explanation: &Explanation) -> String {
    let notes = explanation.notes.iter().map(|it| it.message.as_str());
    std::iter::once(explanation.summary.as_str()).chain(notes).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_says(explanation: &Explanation, part: &str) {
    assert!(said(explanation).contains(part), "{part:?} is not in:\n{}", said(explanation));
}

#[track_caller]
fn assert_omits(explanation: &Explanation, part: &str) {
    assert!(!said(explanation).contains(part), "{part:?} is in:\n{}", said(explanation));
}

fn requests(cpu: &str) -> String {
    format!("containers: [{{name: app, resources: {{requests: {{cpu: {cpu}}}}}}}]")
}

/// A pod with no owner, from the fields of its spec.
fn bare(name: &str, fields: &str) -> Vec<Value> {
    vec![pod(name, fields)]
}

fn event(pod: &str, source: &str, reason: &str, message: &str) -> Vec<Value> {
    let inside = format!(
        "involvedObject: {{kind: Pod, namespace: default, name: {pod}}}, source: {{component: {source}}}, reason: {reason}, message: '{message}'"
    );
    vec![object(Kind::Event, reason, &inside)]
}

fn owner(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}])
}

/// The Deployment `web`, from the fields of its pods' spec.
fn deployment(replicas: usize, fields: &str) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": pod("", fields)["spec"]});
    object(
        Kind::Deployment,
        "web",
        &format!("spec: {{replicas: {replicas}, template: {template}}}"),
    )
}

/// A ReplicaSet of [`deployment`], and then a pod for each node. One with no node is Pending.
fn revision(hash: &str, fields: &str, nodes: &[Option<&str>]) -> Vec<Value> {
    let name = format!("web-{hash}");
    let mut template = deployment(0, fields)["spec"]["template"].take();
    template["metadata"]["labels"]["pod-template-hash"] = hash.into();
    let mut set = object(
        Kind::ReplicaSet,
        &name,
        &format!("spec: {{replicas: {}, template: {template}}}", nodes.len()),
    );
    set["metadata"]["ownerReferences"] = owner("apps/v1", "Deployment", "web");
    let pods = nodes.iter().enumerate().map(|(index, node)| {
        let mut pod = object(
            Kind::Pod,
            &format!("{name}-{index}"),
            &format!("metadata: {}, spec: {}", template["metadata"], template["spec"]),
        );
        pod["metadata"]["ownerReferences"] = owner("apps/v1", "ReplicaSet", &name);
        (pod["spec"]["nodeName"], pod["metadata"]["managedFields"]) = ((*node).into(), json!([]));
        pod["status"] = node
            .map(|_| yaml("{phase: Running, conditions: [{type: Ready, status: 'True'}]}"))
            .into();
        pod
    });
    std::iter::once(set).chain(pods).collect()
}
