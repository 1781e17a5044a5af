use berth_core::model::kind::Kind;
use berth_simulator::plan::{Change, plan};
use serde_json::Value;

use super::{assert_omits, assert_says, bare, deployment, explain_as, fixes, requests, revision};
use crate::objects::{cluster, node};

const APART: &str = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: web}}}]}}";

fn rolling_out(old: &str, new: &str, nodes: &[Option<&str>]) -> Vec<Value> {
    [vec![deployment(nodes.len(), new)], revision("old", old, nodes), revision("new", new, &[None])]
        .concat()
}

#[test]
fn a_new_pod_that_waits_for_the_old_ones_gets_a_strategy_that_stops_one() {
    let port = "containers: [{name: app, ports: [{hostPort: 80}]}]";
    for fields in [APART, port, &requests("3")] {
        let snapshot = cluster(&[
            node("a", "", ""),
            node("b", "", ""),
            rolling_out(fields, fields, &[Some("a"), Some("b")]),
        ]);
        let answer = explain_as(Kind::Deployment, &snapshot, "web");
        assert_says(&answer, "its rollout is in its own way");
        assert_eq!(fixes(&answer), ["Set the rollout's maxUnavailable to 1"]);
    }
}

#[test]
fn it_gets_recreate_where_one_is_not_enough_and_neither_where_other_pods_are_in_the_way() {
    let grown = cluster(&[
        node("a", "", ""),
        rolling_out(&requests("2"), &requests("3"), &[Some("a"), Some("a")]),
    ]);
    assert_eq!(fixes(&explain_as(Kind::Deployment, &grown, "web")), ["Use the Recreate strategy"]);

    let other = bare("other", &format!("nodeName: a, {}", requests("2")));
    let crowded = cluster(&[
        node("a", "", ""),
        other,
        rolling_out(&requests("1"), &requests("3"), &[Some("a")]),
    ]);
    assert_omits(&explain_as(Kind::Deployment, &crowded, "web"), "rollout");
}

#[test]
fn a_plan_warns_of_deleting_the_node_that_a_rollout_needs() {
    let warnings = |spares: &[&str]| {
        let mut objects = vec![
            node("a", "", ""),
            vec![deployment(1, APART)],
            revision("one", APART, &[Some("a")]),
        ];
        objects.extend(spares.iter().map(|name| node(name, "", "")));
        let change = Change { delete: vec![(Kind::Node, "b".to_owned())], ..Change::default() };
        plan(&cluster(&objects), &change).unwrap().warnings.join(" ")
    };
    assert!(warnings(&["b"]).starts_with("The next rollout of deployment default/web would stall"));
    assert_eq!(warnings(&["b", "c"]), "");
}
