//! A nominated pod holds its room against pods of its own priority or a lower one.

use berth_simulator::filters::Plugin::{
    InterPodAffinity, NodePorts, NodeResourcesFit, PodTopologySpread,
};
use serde_json::Value;

use super::{check, pod, row};
use crate::objects::node;

fn nominated(fields: &str) -> Vec<Value> {
    vec![pod(
        "first",
        &format!("priority: 5, status: {{phase: Pending, nominatedNodeName: a}}, {fields}"),
    )]
}

fn nodes() -> [Vec<Value>; 2] {
    [node("a", "zone: one", ""), node("b", "zone: one", "")]
}

#[test]
fn its_resources_and_its_ports() {
    let large = "containers: [{name: app, resources: {requests: {cpu: 3}}}]";
    let rows = [
        row("the same priority")
            .with(nominated(large))
            .pod(&format!("priority: 5, {large}"))
            .fits(&["b"]),
        row("a higher one takes the room")
            .with(nominated(large))
            .pod(&format!("priority: 6, {large}"))
            .fits(&["a", "b"]),
        row("it does not stand in its own way")
            .pod(&format!("status: {{nominatedNodeName: a}}, {large}"))
            .fits(&["a", "b"]),
    ];
    check(NodeResourcesFit, &nodes(), &rows);

    let port = "containers: [{name: app, ports: [{hostPort: 80}]}]";
    let row = row("a port")
        .with(nominated(port))
        .pod(port)
        .fits(&["b"])
        .says("a", "host port 80/TCP is held by the nominated pod default/first");
    check(NodePorts, &nodes(), &[row]);
}

#[test]
fn it_repels_on_its_own_node_alone_and_attracts_nothing() {
    let labelled = "metadata: {labels: {app: db}}";
    let term = |kind: &str| {
        format!(
            "affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: zone, labelSelector: {{matchLabels: {{app: db}}}}}}]}}}}"
        )
    };
    let rows = [
        row("the pod avoids it")
            .with(nominated(labelled))
            .pod(&term("podAntiAffinity"))
            .fits(&["b"]),
        row("it avoids the pod, which has a term too")
            .with(nominated(&term("podAntiAffinity")))
            .pod(&format!("{labelled}, {}", term("podAntiAffinity")))
            .fits(&["b"]),
        row("its own term alone does not start the filter")
            .with(nominated(&term("podAntiAffinity")))
            .pod(labelled)
            .fits(&["a", "b"]),
        row("the pod needs it").with(nominated(labelled)).pod(&term("podAffinity")).fits(&[]),
    ];
    check(InterPodAffinity, &nodes(), &rows);

    let spread = format!(
        "{labelled}, topologySpreadConstraints: [{{topologyKey: host, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: db}}}}}}]"
    );
    let rows = [
        row("it counts towards the skew").with(nominated(labelled)).pod(&spread).fits(&["b"]),
        row("an empty selector counts it, though no bound pod")
            .with(nominated(labelled))
            .resident("b", labelled)
            .pod("topologySpreadConstraints: [{topologyKey: host, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]")
            .fits(&["b"]),
        row("it raises the emptiest domain")
            .with(nominated(labelled))
            .resident("b", labelled)
            .pod(&spread)
            .fits(&["a"]),
    ];
    check(PodTopologySpread, &nodes(), &rows);
}
