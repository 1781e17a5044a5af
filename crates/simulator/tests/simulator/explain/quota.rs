use berth_core::model::kind::Kind;
use berth_simulator::explain::Explainer;
use serde_json::Value;

use super::{assert_says, bare, deployment, explain_as, fixes, propose, requests, revision};
use crate::{
    filters::storage::{EPHEMERAL, bound, class},
    objects::{cluster, loaded, node, object},
    situations::explain,
};

fn quota(spec: &str) -> Vec<Value> {
    [node("a", "", ""), vec![object(Kind::ResourceQuota, "team", &format!("spec: {{{spec}}}"))]]
        .concat()
}

#[test]
fn a_manifest_must_fit_its_quota_once_its_old_pods_have_gone() {
    let running = revision("one", &requests("1"), &[Some("a"), Some("a")]);
    let answer = |replicas| {
        propose(
            &[quota("hard: {requests.cpu: 2, pods: 3}"), running.clone()],
            Kind::Deployment,
            &deployment(replicas, &requests("1")),
        )
    };
    assert!(!answer(2).has_problem);
    assert_says(&answer(2), "A rollout would stall");
    assert_says(
        &answer(4),
        "Only 2 of the 4 replicas of web would fit. The next one does not: ResourceQuota team is short of requests.cpu (1 requested, 0 of 2 left).",
    );
    assert_eq!(fixes(&answer(4)), ["Raise pods to 4 and requests.cpu to 4 in ResourceQuota team"]);
}

#[test]
fn manifests_share_their_quota() {
    let mut loader = loaded(&[quota("hard: {pods: 1}")]);
    let ids = ["one", "two"]
        .map(|name| loader.propose(Kind::Pod, bare(name, "")[0].to_string().as_bytes()).unwrap())
        .concat();
    let all = Explainer::new(&loader.finish()).explain(&ids).unwrap();
    assert_eq!([all[0].has_problem, all[1].has_problem], [false, true]);
}

#[test]
fn a_quota_with_scopes_holds_only_the_pods_in_them() {
    let by_class = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]}";
    for (scope, inside, outside) in [
        ("scopes: [BestEffort]", String::new(), requests("1")),
        ("scopes: [Terminating]", "activeDeadlineSeconds: 5".to_owned(), String::new()),
        (by_class, "priorityClassName: system-node-critical".to_owned(), String::new()),
    ] {
        let is_refused = |fields: &str| {
            propose(
                &[quota(&format!("hard: {{pods: 0}}, {scope}"))],
                Kind::Pod,
                &bare("web", fields)[0],
            )
            .has_problem
        };
        assert_eq!([is_refused(&inside), is_refused(&outside)], [true, false], "{scope}");
    }
}

#[test]
fn a_live_workload_gets_the_fix_for_its_refusal() {
    let unset = cluster(&[quota("hard: {limits.memory: 1Gi}"), vec![deployment(1, "")]]);
    let answer = explain_as(Kind::Deployment, &unset, "web");
    assert_says(&answer, "the pod lacks limits.memory for app");
    assert_eq!(fixes(&answer), ["Set the requests and limits that the quota counts"]);

    let mut web = deployment(1, &requests("1"));
    web["status"] = crate::yaml(
        "{replicas: 1, conditions: [{type: ReplicaFailure, status: 'True', message: exceeded quota}]}",
    );
    let rolling = cluster(&[
        quota("hard: {pods: 1}"),
        vec![web],
        revision("old", &requests("2"), &[Some("a")]),
    ]);
    let answer = explain_as(Kind::Deployment, &rolling, "web");
    assert_eq!(answer.summary, "New pods of web are refused: exceeded quota.");
    assert_eq!(
        fixes(&answer),
        ["Set the rollout's maxUnavailable to 1", "Raise pods to 2 in ResourceQuota team"]
    );
}

#[test]
fn an_ephemeral_volume_whose_claim_is_refused_or_anothers() {
    let refused = explain(
        &cluster(&[
            quota("hard: {requests.storage: 5Gi}"),
            class("standard", ""),
            bare("web", EPHEMERAL),
        ]),
        "web",
    );
    assert_says(&refused, "PersistentVolumeClaim web-scratch has not been created");
    assert_eq!(fixes(&refused), ["Raise requests.storage to 10Gi in ResourceQuota team"]);

    let taken = explain(
        &cluster(&[node("a", "", ""), bound("web-scratch", ""), bare("web", EPHEMERAL)]),
        "web",
    );
    assert_eq!(fixes(&taken), ["Delete PersistentVolumeClaim web-scratch, if nothing needs it"]);
    assert!(taken.fixes[0].side_effects[0].starts_with("Its data is lost"));
}
