use berth_core::model::kind::Kind;
use serde_json::Value;

use super::{assert_omits, assert_says, bare, explain_as, fixes, requests};
use crate::{
    objects::{app, cluster, node, object, replica},
    situations::explain,
    yaml,
};

fn resident(name: &str, node: &str, cpu: &str, priority: i32) -> Vec<Value> {
    bare(
        name,
        &format!(
            "metadata: {{labels: {{app: {name}}}}}, nodeName: {node}, priority: {priority}, {}",
            requests(cpu)
        ),
    )
}

fn urgent(more: &str) -> Vec<Value> {
    bare("urgent", &format!("priority: 10, {}, {more}", requests("2")))
}

fn victims(objects: &[Vec<Value>]) -> String {
    let preemption = explain(&cluster(objects), "urgent").preemption.unwrap();
    format!("{}: {}", preemption.node, preemption.victims.join(" "))
}

#[test]
fn the_fewest_and_least_important_pods_are_the_victims() {
    let full = [
        node("a", "", ""),
        resident("keep", "a", "2", 5),
        resident("low", "a", "1", 1),
        resident("lower", "a", "1", 0),
    ]
    .concat();
    assert_eq!(victims(&[full.clone(), urgent("")]), "a: default/low default/lower");
    let cheaper = [node("b", "", ""), resident("only", "b", "4", 0)].concat();
    assert_eq!(victims(&[full.clone(), cheaper.clone(), urgent("")]), "b: default/only");

    let budget = |app: &str| {
        vec![object(
            Kind::PodDisruptionBudget,
            app,
            &format!("spec: {{selector: {{matchLabels: {{app: {app}}}}}}}"),
        )]
    };
    assert_eq!(
        victims(&[full.clone(), cheaper, budget("only"), urgent("")]),
        "a: default/low default/lower"
    );
    assert_eq!(victims(&[full, budget("lower"), urgent("")]), "a: default/keep");
}

#[test]
fn a_pod_that_cannot_preempt_is_told_why() {
    for (residents, more, why) in [
        (
            resident("same", "a", "4", 10),
            "",
            "no pod in its way has a priority below its own, which is 10",
        ),
        (resident("low", "a", "4", 0), "preemptionPolicy: Never", "its preemptionPolicy is Never"),
        (
            [resident("low", "a", "1", 0), resident("high", "a", "3", 20)].concat(),
            "",
            "it would not fit even without",
        ),
        (
            resident("low", "a", "4", 0),
            "nodeSelector: {disk: ssd}",
            "no other pod is what keeps it off a node",
        ),
    ] {
        let answer = explain(&cluster(&[node("a", "", ""), residents, urgent(more)]), "urgent");
        assert_says(&answer, &format!("It cannot preempt other pods: {why}"));
        assert_eq!(answer.preemption, None);
    }
}

#[test]
fn no_victim_is_named_on_a_node_whose_nominated_pod_avoids_the_pod() {
    let avoids = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: db}}}]}}";
    let mut objects = vec![
        node("a", "", ""),
        bare("low", &format!("nodeName: a, {avoids}")),
        urgent("metadata: {labels: {app: db}}"),
    ];
    assert_eq!(victims(&objects), "a: default/low");
    objects
        .push(bare("first", &format!("priority: 20, status: {{nominatedNodeName: a}}, {avoids}")));
    assert_eq!(explain(&cluster(&objects), "urgent").preemption, None);
}

#[test]
fn a_nominated_pod_waits_for_its_victims_by_name() {
    let mut victim = resident("low", "a", "4", 0);
    victim[0]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    let answer = explain(
        &cluster(&[node("a", "", ""), victim, urgent("status: {nominatedNodeName: a}")]),
        "urgent",
    );
    assert_eq!(
        answer.summary,
        "urgent is Pending: it is nominated for a, and waits for its preemption's victims to terminate: pod default/low."
    );
    assert_eq!(answer.fixes, []);

    // From Kubernetes 1.35 a pod is also nominated while it is being bound.
    let binding =
        explain(&cluster(&[node("a", "", ""), urgent("status: {nominatedNodeName: a}")]), "urgent");
    assert_omits(&binding, "preempt");
}

#[test]
fn a_daemon_sets_pod_on_a_full_node_is_given_priority_or_room_and_no_new_node() {
    let mut agent = app(Kind::DaemonSet, "agent", None, 1, "");
    agent[0]["spec"]["affinity"] = yaml(
        "nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}",
    );
    let objects =
        [node("a", "", ""), node("b", "", ""), replica("filler", Some("a"), 4, ""), agent].concat();
    let snapshot = cluster(std::slice::from_ref(&objects));
    for answer in [explain(&snapshot, "agent"), explain_as(Kind::DaemonSet, &snapshot, "agent")] {
        assert_eq!(
            fixes(&answer),
            [
                "Give it the PriorityClass system-node-critical",
                "Move pod default/filler, which fits b"
            ]
        );
        assert_eq!(
            answer.fixes[0].side_effects,
            ["The scheduler deletes pod default/filler on a to make room."]
        );
        assert_says(&answer, "The cpu on a is held by pod default/filler (4).");
        assert_omits(&answer, "Add a node");
    }
    let classes = [("high", 1000), ("enough", 1), ("low", -1)]
        .map(|(name, value)| object(Kind::PriorityClass, name, &format!("value: {value}")));
    assert_eq!(
        fixes(&explain(&cluster(&[objects, classes.into()]), "agent"))[0],
        "Give it the PriorityClass enough"
    );
}
