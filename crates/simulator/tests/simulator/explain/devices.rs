use berth_core::model::kind::Kind;
use berth_simulator::explain::{Explainer, find};
use serde_json::json;

use super::{assert_says, bare, deployment, fixes, propose};
use crate::{
    filters::dynamic_resources::{
        USES_CLAIM, USES_TEMPLATE, allocated, claim, class, slice, template,
    },
    objects::{RESERVED, app, cluster, node, replica},
    situations::{effects, explain},
};

#[test]
fn a_selector_that_cannot_be_evaluated_gives_no_all_clear() {
    let deep = format!("{}true{}", "(".repeat(1000), ")".repeat(1000));
    let (long, too_long) = ("1+".repeat(1020) + "1", vec!["true"; 5000].join("&&"));
    for expression in [
        "device.attributes['gpu.test'].absent == 1",
        "url('x').getHost() == ''",
        "1 +",
        "",
        &deep,
        &long,
        &("device".to_owned() + &".a".repeat(1020)),
        &("!-".repeat(1020) + "1"),
        &"[".repeat(2040),
        &too_long,
    ] {
        let request = json!({"name": "r", "exactly": {"deviceClassName": "gpu", "selectors": [{"cel": {"expression": expression}}]}});
        let snapshot = cluster(&[
            node("a", "", ""),
            class(""),
            slice("a", "{name: d0}"),
            claim("wanted", &format!("requests: [{request}]"), ""),
            bare("web", USES_CLAIM),
        ]);
        let mut explainer = Explainer::new(&snapshot);
        let answer =
            explainer.explain(&find(&snapshot, Kind::Pod, None, None).unwrap()).unwrap().remove(0);
        assert_says(&answer, "which Berth could not tell");
        assert!(!explainer.not_checked.is_complete(), "{expression}");
    }
}

#[test]
fn a_request_for_all_devices_that_one_node_cannot_match_gives_no_all_clear() {
    let device =
        |name: &str, numa: u8| format!("{{name: {name}, attributes: {{numa: {{int: {numa}}}}}}}");
    for (amount, second_numa, selector, is_clear) in [
        ("allocationMode: All", 1, "", false),
        ("allocationMode: All", 0, "", true),
        ("allocationMode: All", 1, ", nodeSelector: {host: a}", true),
        ("count: 1", 1, "", true),
    ] {
        let devices = format!(
            "requests: [{{name: r, exactly: {{deviceClassName: gpu, {amount}}}}}], constraints: [{{matchAttribute: gpu.test/numa}}]"
        );
        let snapshot = cluster(&[
            node("a", "", ""),
            node("b", "", ""),
            class(""),
            slice("a", &device("d0", 0)),
            slice("b", &format!("{}, {}", device("d0", 0), device("d1", second_numa))),
            claim("wanted", &devices, ""),
            bare("web", &format!("{USES_CLAIM}{selector}")),
        ]);
        let mut explainer = Explainer::new(&snapshot);
        let answer =
            explainer.explain(&find(&snapshot, Kind::Pod, None, None).unwrap()).unwrap().remove(0);
        assert!(!answer.has_problem, "{}", answer.summary);
        assert_eq!(
            explainer.not_checked.is_complete(),
            is_clear,
            "{amount} {second_numa}{selector}"
        );
    }
}

#[test]
fn replicas_take_a_device_each_unless_they_share_a_claim() {
    let objects = [
        node("a", "", ""),
        node("b", "", ""),
        class(""),
        slice("a", "{name: d0}"),
        slice("b", "{name: d0}"),
        template(),
        claim("wanted", "requests: [{name: r, exactly: {deviceClassName: gpu}}]", ""),
    ];
    assert_says(
        &propose(&objects, Kind::Deployment, &deployment(3, USES_TEMPLATE)),
        "Only 2 of the 3 replicas",
    );
    assert_says(
        &propose(&objects, Kind::Deployment, &deployment(1, USES_TEMPLATE)),
        "room for 1 more replica. What runs out first: devices of DeviceClass gpu.",
    );
    // One node has room for nine pods, and the other cannot reach their device.
    assert_says(
        &propose(&objects, Kind::Deployment, &deployment(10, USES_CLAIM)),
        "Only 9 of the 10 replicas",
    );
}

#[test]
fn a_pod_that_moves_needs_a_free_device_and_gives_up_its_own() {
    let objects = [
        node("a", "", ""),
        node("b", "", ""),
        class(""),
        slice("a", "{name: d0}"),
        allocated("wanted", "a", "d0"),
        replica("web", Some("a"), 0, USES_CLAIM),
    ]
    .concat();
    let moves = |more| {
        effects(&cluster(&[objects.clone(), more]), "a", None).contains(&"WouldMove web".to_owned())
    };
    assert!(moves(slice("b", "{name: d0}")));
    assert!(!moves([slice("b", "{name: d0}"), allocated("other", "b", "d0")].concat()));
}

#[test]
fn each_cause_has_its_advice() {
    let wanted = claim("wanted", "requests: [{name: r, exactly: {deviceClassName: gpu}}]", "");
    let web =
        [node("a", "", RESERVED), bare("web", &format!("{USES_CLAIM}, tolerations: [{RESERVED}]"))]
            .concat();
    let answer = |more: &[Vec<_>]| explain(&cluster(&[web.clone(), more.concat()]), "web");
    assert_says(
        &answer(&[claim("wantd", "", "")]),
        "Create ResourceClaim wanted in namespace default; did you mean wantd?",
    );
    assert_says(
        &answer(std::slice::from_ref(&wanted)),
        "Create DeviceClass gpu, or install the DRA driver",
    );
    assert_says(
        &answer(&[
            wanted.clone(),
            class(""),
            slice("a", "{name: d0}"),
            allocated("other", "a", "d0"),
        ]),
        "allocated to ResourceClaim default/other",
    );
    let driver = app(Kind::DaemonSet, "gpu-kubelet-plugin", None, 0, "").split_off(1);
    assert_eq!(
        fixes(&answer(&[wanted, class(""), driver])),
        ["Let daemonset default/gpu-kubelet-plugin tolerate reserved:NoSchedule"]
    );
}
