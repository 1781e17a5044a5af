use berth_core::model::kind::Kind;
use berth_simulator::explain::{Explainer, Explanation, find_custom};
use serde_json::Value;

use super::{deployment, explain_as, fixes, owner, propose, requests, revision};
use crate::{
    objects::{RESERVED, cluster, loaded, node, object},
    yaml,
};

fn custom(word: &str, objects: Vec<Value>) -> Explanation {
    let mut loader = loaded(&[node("a", "", RESERVED), objects]);
    let ids = find_custom(loader.with_custom_workloads(), word, None, None);
    assert_eq!(ids.len(), 1, "{ids:?}");
    Explainer::new(&loader.finish()).explain(&ids).unwrap().remove(0)
}

#[test]
fn a_fix_goes_to_the_object_that_really_owns_the_pod() {
    let mut rollout = revision("one", "", &[None]);
    rollout[0]["metadata"]["ownerReferences"] = owner("argoproj.io/v1alpha1", "Rollout", "api");
    let answer = custom("rollouts.argoproj.io", rollout);
    assert_eq!(fixes(&answer)[0], "Tolerate reserved:NoSchedule, in rollout/api");
    assert_eq!(answer.fixes[0].commands.len(), 1);
    assert!(
        answer.fixes[0].commands[0]
            .starts_with("kubectl patch rollout.argoproj.io api -n default --type merge")
    );

    let owned_by = |api_version, kind| {
        let mut all = [vec![deployment(1, "")], revision("one", "", &[None])].concat();
        all[0]["metadata"]["ownerReferences"] = owner(api_version, kind, "api-00001");
        for at in ["/0/spec/template", "/1/spec/template", "/2"] {
            let mut whole = Value::from(all);
            whole.pointer_mut(at).unwrap()["metadata"]["labels"]["serving.knative.dev/service"] =
                "api".into();
            all = serde_json::from_value(whole).unwrap();
        }
        all
    };
    let knative = custom("ksvc", owned_by("serving.knative.dev/v1", "Revision"));
    assert!(
        knative.fixes[0].commands[0].starts_with("kubectl patch service.serving.knative.dev api ")
    );

    // An operator would undo a patch to its Deployment, and its own fields are not known.
    let operated = custom("database", owned_by("example.com/v1", "Database")).fixes.remove(0);
    assert_eq!(
        (operated.owner.as_deref(), operated.commands.len(), operated.edit.is_some()),
        (Some("database/api-00001"), 0, true)
    );
}

#[test]
fn a_manifest_of_any_kind_is_explained_by_its_template() {
    let manifest = yaml(
        "{apiVersion: keda.sh/v1alpha1, kind: ScaledJob, metadata: {name: web}, spec: {jobTargetRef: {parallelism: 3, template: {spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 2}}}]}}}}}",
    );
    assert!(
        propose(&[node("a", "", "")], Kind::Custom, &manifest)
            .summary
            .starts_with("Only 2 of the 3 replicas of web")
    );
    let patch =
        propose(&[node("a", "", RESERVED)], Kind::Custom, &manifest).fixes.remove(0).patch.unwrap();
    assert_eq!(
        patch["spec"]["jobTargetRef"]["template"]["spec"]["tolerations"][0]["key"],
        "reserved"
    );
}

#[test]
fn headroom_is_how_many_more_replicas_fit_and_what_runs_out_first() {
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: host, labelSelector: {matchLabels: {app: web}}}]}}";
    let quota = vec![object(Kind::ResourceQuota, "team", "spec: {hard: {pods: 3}}")];
    for (fields, more, replicas, limit) in [
        (requests("1"), Vec::new(), 7, "cpu"),
        (requests("100m"), Vec::new(), 17, "the nodes' limit on pods"),
        (apart.to_owned(), Vec::new(), 1, "values of host that anti-affinity allows"),
        (requests("1"), quota, 2, "pods in ResourceQuota team"),
    ] {
        let nodes = [node("a", "", ""), node("b", "", ""), node("c", "", RESERVED)].concat();
        let snapshot = cluster(&[
            nodes,
            vec![deployment(1, &fields)],
            revision("one", &fields, &[Some("a")]),
            more,
        ]);
        let headroom = explain_as(Kind::Deployment, &snapshot, "web").headroom.unwrap();
        assert_eq!((headroom.replicas, headroom.limited_by.as_deref()), (replicas, Some(limit)));
    }
}
