use berth_core::model::kind::Kind;
use berth_simulator::filters::Plugin::{DynamicResources, NodeResourcesFit};
use serde_json::Value;

use super::{DELETED, Row, check, row};
use crate::objects::{node, object};

pub(crate) const USES_CLAIM: &str = "resourceClaims: [{name: own, resourceClaimName: wanted}]";
pub(crate) const USES_TEMPLATE: &str =
    "resourceClaims: [{name: own, resourceClaimTemplateName: each}]";
const ONE: &str = "{name: r, exactly: {deviceClassName: gpu}}";

pub(crate) fn class(more: &str) -> Vec<Value> {
    let spec = format!(
        "spec: {{selectors: [{{cel: {{expression: \"device.driver == 'gpu.test'\"}}}}], {more}}}"
    );
    vec![object(Kind::DeviceClass, "gpu", &spec)]
}

pub(crate) fn slice(node: &str, devices: &str) -> Vec<Value> {
    let spec = format!(
        "spec: {{driver: gpu.test, nodeName: {node}, pool: {{name: {node}, generation: 2}}, devices: [{devices}]}}"
    );
    vec![object(Kind::ResourceSlice, node, &spec)]
}

pub(crate) fn claim(name: &str, devices: &str, rest: &str) -> Vec<Value> {
    vec![object(Kind::ResourceClaim, name, &format!("spec: {{devices: {{{devices}}}}}, {rest}"))]
}

pub(crate) fn template() -> Vec<Value> {
    vec![object(
        Kind::ResourceClaimTemplate,
        "each",
        &format!("spec: {{spec: {{devices: {{requests: [{ONE}]}}}}}}"),
    )]
}

/// A claim that has one device of a node.
pub(crate) fn allocated(name: &str, node: &str, device: &str) -> Vec<Value> {
    let nodes = format!(
        "{{nodeSelectorTerms: [{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}]}}"
    );
    let status = format!(
        "status: {{allocation: {{nodeSelector: {nodes}, devices: {{results: [{{driver: gpu.test, pool: {node}, device: {device}}}]}}}}}}"
    );
    claim(name, &format!("requests: [{ONE}]"), &status)
}

/// `big` has two devices, `small` one, and `plain` none.
fn cluster() -> Vec<Vec<Value>> {
    let device = |name: &str, model: &str, memory: &str, numa: u8, driver: &str| {
        format!(
            "{{name: {name}, attributes: {{model: {{string: {model}}}, other.test/numa: {{int: {numa}}}, release: {{version: {driver}}}}}, capacity: {{memory: {{value: {memory}}}}}}}"
        )
    };
    vec![
        node("big", "", ""),
        node("plain", "", ""),
        node("small", "", ""),
        class(""),
        slice(
            "big",
            &[
                device("d0", "large", "80Gi", 0, "1.10.0"),
                device("d1", "little", "16Gi", 1, "1.10.0"),
            ]
            .join(", "),
        ),
        slice("small", &device("d0", "little", "16Gi", 0, "1.9.0")),
    ]
}

fn asking(name: &'static str, requests: &str, constraints: &str) -> Row {
    row(name)
        .with(claim("wanted", &format!("requests: [{requests}], constraints: [{constraints}]"), ""))
        .pod(USES_CLAIM)
}

fn selecting(expression: &str) -> String {
    format!(
        "{{name: s, exactly: {{deviceClassName: gpu, selectors: [{{cel: {{expression: \"{expression}\"}}}}]}}}}"
    )
}

#[test]
fn claims_that_fit_no_node() {
    let generated = format!(
        "metadata: {{uid: own}}, {USES_TEMPLATE}, status: {{resourceClaimStatuses: [{{name: own, resourceClaimName: made}}]}}"
    );
    let owned_by = |uid: &str| {
        claim(
            "made",
            &format!("requests: [{ONE}]"),
            &format!("metadata: {{ownerReferences: [{{uid: {uid}, controller: true}}]}}"),
        )
    };
    let rows = [
        row("no claim")
            .pod(USES_CLAIM)
            .fits(&[])
            .says("big", "ResourceClaim wanted does not exist"),
        row("it may exist")
            .unread(Kind::ResourceClaim)
            .pod(USES_CLAIM)
            .fits(&["big", "plain", "small"]),
        row("no template").new_pod(USES_TEMPLATE).fits(&[]).says(
            "big",
            "ResourceClaim own needs ResourceClaimTemplate each, which does not exist",
        ),
        row("not made yet").with(template()).pod(USES_TEMPLATE).fits(&[]),
        row("made for the pod").with(owned_by("own")).pod(&generated).fits(&["big", "small"]),
        row("made for another").with(owned_by("other")).pod(&generated).fits(&[]),
        row("a new pod gets its own")
            .with(template())
            .new_pod(USES_TEMPLATE)
            .fits(&["big", "small"]),
        row("being deleted")
            .with(claim("wanted", "", &format!("metadata: {{{DELETED}}}")))
            .pod(USES_CLAIM)
            .fits(&[]),
        asking("no class", &ONE.replace("gpu", "tpu"), "")
            .fits(&[])
            .says("big", "ResourceClaim wanted needs DeviceClass tpu, which does not exist"),
    ];
    check(DynamicResources, &cluster(), &rows);
}

#[test]
fn counts_and_devices_in_use() {
    let with = |more: &str| format!("{{name: r, exactly: {{deviceClassName: gpu, {more}}}}}");
    let mut outdated = slice("plain", "{name: d0}");
    outdated[0]["spec"]["pool"] = crate::yaml("{name: big, generation: 1}");
    let rows = [
        asking("one", ONE, "").fits(&["big", "small"]).says("plain", "ResourceClaim wanted needs a device of DeviceClass gpu, and no ResourceSlice gives the node one"),
        asking("two", &with("count: 2"), "").fits(&["big"]),
        asking("taken", ONE, "").with(allocated("other", "small", "d0")).fits(&["big"]).says("small", "ResourceClaim wanted needs 1 device of DeviceClass gpu, and 0 of the node's 1 are free"),
        asking("all", &with("allocationMode: All"), "").with(allocated("other", "big", "d1")).fits(&["small"]),
        asking("admin access", &with("adminAccess: true"), "").with(allocated("other", "small", "d0")).fits(&["big", "small"]),
        asking("an outdated slice", ONE, "").with(outdated).fits(&["big", "small"]),
        asking("alternatives", "{name: r, firstAvailable: [{name: a, deviceClassName: gpu, count: 3}, {name: b, deviceClassName: gpu, count: 2}]}", "").fits(&["big"]),
        row("allocated").with(allocated("wanted", "small", "d0")).pod(USES_CLAIM).fits(&["small"]),
    ];
    check(DynamicResources, &cluster(), &rows);
}

#[test]
fn selectors_and_constraints() {
    let large = selecting("device.attributes['gpu.test'].model == 'large'");
    let rows = [
        asking("a string", &large, "").fits(&["big"]),
        asking(
            "a quantity",
            &selecting("device.capacity['gpu.test'].memory.compareTo(quantity('20000Mi')) < 0"),
            "",
        )
        .with(allocated("other", "big", "d1"))
        .fits(&["small"]),
        asking(
            "a version",
            &selecting("device.attributes['gpu.test'].release.isGreaterThan(semver('1.9.5'))"),
            "",
        )
        .fits(&["big"]),
        asking(
            "another domain",
            &selecting("cel.bind(a, device.attributes['other.test'], a.numa == 1)"),
            "",
        )
        .fits(&["big"]),
        asking(
            "a domain that it lacks",
            &selecting("has(device.attributes['none.test'].model)"),
            "",
        )
        .fits(&[]),
        asking("the first request leaves the second its device", &format!("{ONE}, {large}"), "")
            .fits(&["big"]),
        asking("no two match", &format!("{ONE}, {large}"), "{matchAttribute: other.test/numa}")
            .fits(&[]),
        asking("two match", &format!("{ONE}, {large}"), "{matchAttribute: gpu.test/release}")
            .fits(&["big"]),
    ];
    check(DynamicResources, &cluster(), &rows);
}

#[test]
fn taints_and_partitions() {
    let tainted = slice("small", "{name: d0, taints: [{key: broken, effect: NoSchedule}]}");
    let rule = vec![object(
        Kind::DeviceTaintRule,
        "rule",
        "spec: {deviceSelector: {pool: big}, taint: {key: broken, effect: NoExecute}}",
    )];
    let part = |name: &str, memory: &str| {
        format!(
            "{{name: {name}, consumesCounters: [{{counterSet: card, counters: {{memory: {{value: {memory}}}}}}}]}}"
        )
    };
    let mut parts = slice(
        "small",
        &[part("whole", "8Gi"), part("left", "4Gi"), part("right", "4Gi")].join(", "),
    );
    parts[0]["spec"]["sharedCounters"] =
        crate::yaml("[{name: card, counters: {memory: {value: 8Gi}}}]");
    let rows = [
        asking("a taint", ONE, "").with(tainted.clone()).fits(&["big"]),
        asking("a rule's taint", ONE, "").with(rule).fits(&["small"]),
        asking("tolerated", "{name: r, exactly: {deviceClassName: gpu, tolerations: [{key: broken, operator: Exists}]}}", "").with(tainted).fits(&["big", "small"]),
        asking("the whole is taken", ONE, "").with([parts.clone(), allocated("other", "small", "whole")].concat()).fits(&["big"]),
        asking("one half is taken", ONE, "").with([parts, allocated("other", "small", "left")].concat()).fits(&["big", "small"]),
    ];
    check(DynamicResources, &cluster(), &rows);
}

#[test]
fn an_extended_resource_is_served_by_a_class_where_no_device_plugin_serves_it() {
    let wants =
        |name: &str| format!("containers: [{{name: app, resources: {{requests: {{{name}: 2}}}}}}]");
    let with_plugin =
        vec![object(Kind::Node, "plain", "status: {allocatable: {pods: 9, gpu.test/gpu: 2}}")];
    let serving = class("extendedResourceName: gpu.test/gpu");
    let rows = [
        row("by its own name")
            .with([serving.clone(), with_plugin].concat())
            .pod(&wants("gpu.test/gpu"))
            .fits(&["big", "plain"]),
        row("taken")
            .with([serving, allocated("other", "big", "d0")].concat())
            .pod(&wants("gpu.test/gpu"))
            .fits(&[]),
        row("by the class's name")
            .pod(&wants("deviceclass.resource.kubernetes.io/gpu"))
            .fits(&["big"]),
    ];
    check(DynamicResources, &cluster(), &rows);
    check(
        NodeResourcesFit,
        &cluster(),
        &[row("by no class").pod(&wants("gpu.test/gpu")).fits(&[])],
    );
}
