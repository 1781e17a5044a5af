use berth_core::model::{kind::Kind, listing::Coverage};
use berth_simulator::snapshot::Loader;

use super::{assert_omits, assert_says, bare, event, requests};
use crate::{
    objects::{cluster, node},
    situations::explain,
};

const REFUSED: &str = "status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: 'the extender said no'}]}";

#[test]
fn the_schedulers_words_come_first_where_berth_finds_room() {
    for reported in [
        bare("web", REFUSED),
        [
            bare("web", ""),
            event("web", "default-scheduler", "FailedScheduling", "the extender said no"),
        ]
        .concat(),
    ] {
        let answer = explain(&cluster(&[node("a", "", ""), reported]), "web");
        assert_eq!(answer.summary, "web is Pending. The scheduler says: \"the extender said no.\"");
        assert!(answer.has_problem);
    }
    assert!(!explain(&cluster(&[node("a", "", ""), bare("web", "")]), "web").has_problem);
}

#[test]
fn they_follow_berths_own_where_both_agree() {
    let answer = explain(
        &cluster(&[node("a", "", ""), bare("web", &format!("{}, {REFUSED}", requests("5")))]),
        "web",
    );
    assert!(
        answer.summary.starts_with("web is Pending: on a, insufficient cpu"),
        "{}",
        answer.summary
    );
    assert_says(&answer, "The scheduler says: \"the extender said no.\"");
}

#[test]
fn someone_who_may_not_list_nodes_gets_the_condition_and_the_events() {
    let mut loader = Loader::default();
    for object in [
        bare("web", REFUSED),
        event("web", "cluster-autoscaler", "NotTriggerScaleUp", "1 max node group size reached"),
    ]
    .concat()
    {
        loader.add(object.to_string().as_bytes(), None).unwrap();
    }
    loader.cover(Kind::Node, Coverage::failed("you may not list nodes".to_owned()));
    let answer = explain(&loader.finish(), "web");
    assert_says(&answer, "The scheduler says: \"the extender said no.\" Berth cannot tell");
    assert_says(
        &answer,
        "cluster-autoscaler says (NotTriggerScaleUp): \"1 max node group size reached.\"",
    );
}

#[test]
fn the_events_of_an_earlier_pod_of_that_name_are_left_out() {
    let mut earlier = event("web", "default-scheduler", "FailedScheduling", "long ago");
    earlier[0]["involvedObject"]["uid"] = "old".into();
    let answer = explain(
        &cluster(&[node("a", "", ""), bare("web", "metadata: {uid: new}"), earlier]),
        "web",
    );
    assert_omits(&answer, "long ago");
}

#[test]
fn a_pod_that_fits_alone_waits_for_its_group() {
    let answer = explain(
        &cluster(&[node("a", "", ""), bare("web", "schedulingGroup: {podGroupName: crew}")]),
        "web",
    );
    assert_says(&answer, "waits for its group crew");
    assert!(answer.has_problem);
}
