//! `NodeResourcesFit`.

use berth_core::model::kind::Kind;
use berth_simulator::filters::Plugin::NodeResourcesFit;
use serde_json::Value;

use super::{DELETED, check, pod, row};
use crate::objects::object;

fn node(name: &str, allocatable: &str) -> Vec<Value> {
    vec![object(Kind::Node, name, &format!("status: {{allocatable: {{{allocatable}}}}}"))]
}

/// Nodes that are named for their CPUs, so that what fits tells how much a pod is counted as.
fn nodes() -> [Vec<Value>; 4] {
    [1, 2, 3, 4].map(|cpu| node(&format!("cpu{cpu}"), &format!("cpu: {cpu}, memory: 4Gi, pods: 9")))
}

fn requests(requests: &str) -> String {
    format!("containers: [{{name: app, resources: {{requests: {{{requests}}}}}}}]")
}

fn container(name: &str, cpu: &str) -> String {
    format!("{{name: {name}, resources: {{requests: {{cpu: {cpu}}}}}}}")
}

fn sidecar(name: &str, cpu: &str) -> String {
    format!("{{name: {name}, restartPolicy: Always, resources: {{requests: {{cpu: {cpu}}}}}}}")
}

/// Init containers, and one app container that requests a CPU.
fn after(init_containers: &[String]) -> String {
    format!("initContainers: [{}], {}", init_containers.join(", "), requests("cpu: 1"))
}

#[test]
fn each_resource() {
    let nodes = [
        node(
            "large",
            "cpu: 4, memory: 4Gi, pods: 9, ephemeral-storage: 20Gi, hugepages-2Mi: 8Mi, example.com/gpu: 2",
        ),
        node("small", "cpu: 1, memory: 1Gi, pods: 2, ephemeral-storage: 5Gi"),
    ];
    let rows = [
        row("a pod may take all of a node")
            .pod(&requests("cpu: 1, memory: 1Gi, ephemeral-storage: 5Gi"))
            .fits(&["large", "small"]),
        row("one millicore too many does not fit").pod(&requests("cpu: 1001m")).fits(&["large"]),
        row("a fraction of a millicore is rounded up")
            .pod(&requests("cpu: 1000001u"))
            .fits(&["large"]),
        row("one byte too many does not fit").pod(&requests("memory: 1073741825")).fits(&["large"]),
        row("ephemeral storage is counted")
            .pod(&requests("ephemeral-storage: 6Gi"))
            .fits(&["large"]),
        row("huge pages must be free")
            .pod(&requests("cpu: 1, hugepages-2Mi: 8Mi"))
            .fits(&["large"]),
        row("huge pages of another size do not count")
            .pod(&requests("cpu: 1, hugepages-1Gi: 1Gi"))
            .fits(&[]),
        row("a node that does not list an extended resource has none")
            .pod(&requests("example.com/gpu: 2"))
            .fits(&["large"])
            .says("small", "insufficient example.com/gpu (2 requested, but the node has none)"),
        row("an extended resource can be used up")
            .resident("large", &requests("example.com/gpu: 2"))
            .pod(&requests("example.com/gpu: 1"))
            .fits(&[]),
        row("a request of zero needs nothing")
            .resident("small", &requests("cpu: 2"))
            .pod(&requests("cpu: 0, example.com/gpu: 0"))
            .fits(&["large", "small"]),
        row("an overcommitted resource matters only to a pod that requests it")
            .resident("small", &requests("cpu: 2"))
            .pod(&requests("memory: 1Gi"))
            .fits(&["large", "small"]),
        row("an overcommitted node has nothing free")
            .resident("small", &requests("cpu: 2"))
            .pod(&requests("cpu: 1m"))
            .fits(&["large"])
            .says("small", "insufficient cpu (1m requested, 0m of 1000m free)"),
        row("each resource that is short is a reason")
            .resident("small", &requests("cpu: 250m, memory: 256Mi"))
            .pod(&requests("cpu: 1, memory: 1Gi"))
            .fits(&["large"])
            .says("small", "insufficient cpu (1000m requested, 750m of 1000m free)")
            .says("small", "insufficient memory (1024Mi requested, 768Mi of 1024Mi free)"),
        row("a pod may be the last that a node allows")
            .resident("small", "")
            .pod("")
            .fits(&["large", "small"]),
        row("a pod without requests still counts against the node's pods")
            .resident("small", "")
            .resident("small", "")
            .pod("")
            .fits(&["large"])
            .says("small", "the node has 2 pods, and allows 2"),
        row("allocatable is the bound, and not capacity")
            .with(vec![object(
                Kind::Node,
                "small",
                "status: {capacity: {cpu: 2, pods: 9}, allocatable: {cpu: 1900m, pods: 9}}",
            )])
            .pod(&requests("cpu: 2"))
            .fits(&["large"]),
        row("allocatable defaults to capacity")
            .with(vec![object(Kind::Node, "small", "status: {capacity: {cpu: 2, pods: 9}}")])
            .pod(&requests("cpu: 2"))
            .fits(&["large", "small"]),
    ];
    check(NodeResourcesFit, &nodes, &rows);
}

#[test]
fn containers_and_sidecars() {
    let rows = [
        row("app containers are added up")
            .pod(&format!("containers: [{}, {}]", container("app", "1"), container("log", "2")))
            .fits(&["cpu3", "cpu4"]),
        row("each request is rounded up to 1m before they are added")
            .pod(&format!(
                "containers: [{}, {}]",
                container("app", "999500u"),
                container("log", "500u")
            ))
            .fits(&["cpu2", "cpu3", "cpu4"]),
        row("a limit above the request does not count")
            .pod("containers: [{name: app, resources: {requests: {cpu: 2}, limits: {cpu: 8}}}]")
            .fits(&["cpu2", "cpu3", "cpu4"]),
        row("a new pod's request defaults to its limit")
            .new_pod("containers: [{name: app, resources: {limits: {cpu: 3}}}]")
            .fits(&["cpu3", "cpu4"]),
        row("an init container smaller than the app adds nothing")
            .pod(&after(&[container("setup", "500m")]))
            .fits(&["cpu1", "cpu2", "cpu3", "cpu4"]),
        row("of several init containers only the largest counts")
            .pod(&after(&[container("fetch", "3"), container("setup", "2")]))
            .fits(&["cpu3", "cpu4"]),
        row("the larger of init and app is taken for each resource")
            .pod(&format!(
                "initContainers: [{}], {}",
                container("setup", "3"),
                requests("cpu: 1, memory: 4Gi")
            ))
            .resident("cpu4", &requests("memory: 1Mi"))
            .fits(&["cpu3"]),
        row("sidecars are added to the app containers")
            .pod(&after(&[sidecar("proxy", "1"), sidecar("log", "1")]))
            .fits(&["cpu3", "cpu4"]),
        row("an init container runs beside the sidecars before it")
            .pod(&after(&[sidecar("proxy", "1"), container("setup", "3")]))
            .fits(&["cpu4"]),
        row("an init container does not run beside the sidecars after it")
            .pod(&after(&[container("setup", "3"), sidecar("proxy", "1")]))
            .fits(&["cpu3", "cpu4"]),
    ];
    check(NodeResourcesFit, &nodes(), &rows);
}

#[test]
fn overhead_and_pod_level_resources() {
    let one_cpu = requests("cpu: 1");
    let rows = [
        row("overhead is added to the containers")
            .pod(&format!("overhead: {{cpu: 1}}, {one_cpu}"))
            .fits(&["cpu2", "cpu3", "cpu4"]),
        row("overhead is added to the largest init container")
            .pod(&format!("overhead: {{cpu: 1}}, {}", after(&[container("setup", "3")])))
            .fits(&["cpu4"]),
        row("overhead counts in a pod without requests")
            .pod("overhead: {cpu: 3}")
            .fits(&["cpu3", "cpu4"]),
        row("a new pod gets the overhead of its RuntimeClass")
            .with(vec![object(
                Kind::RuntimeClass,
                "sandbox",
                "handler: sandbox, overhead: {podFixed: {cpu: 2}}",
            )])
            .new_pod(&format!("runtimeClassName: sandbox, {one_cpu}"))
            .fits(&["cpu3", "cpu4"]),
        row("a pod-level request replaces those of the containers")
            .pod(&format!("resources: {{requests: {{cpu: 3}}}}, {one_cpu}"))
            .fits(&["cpu3", "cpu4"]),
        row("a pod-level request leaves other resources to the containers")
            .pod(&format!("resources: {{requests: {{memory: 1Gi}}}}, {}", requests("cpu: 3")))
            .fits(&["cpu3", "cpu4"]),
        row("overhead is added to a pod-level request")
            .pod(&format!("overhead: {{cpu: 1}}, resources: {{requests: {{cpu: 3}}}}, {one_cpu}"))
            .fits(&["cpu4"]),
        row("a new pod's pod-level request defaults to its limit")
            .new_pod("resources: {limits: {cpu: 3}}")
            .fits(&["cpu3", "cpu4"]),
        row("a pod-level limit is no default where the containers have requests")
            .new_pod(&format!("resources: {{limits: {{cpu: 4}}}}, {}", requests("cpu: 2")))
            .fits(&["cpu2", "cpu3", "cpu4"]),
    ];
    check(NodeResourcesFit, &nodes(), &rows);
}

#[test]
fn what_residents_hold() {
    let (one_cpu, two_cpus) = (requests("cpu: 1"), requests("cpu: 2"));
    let rows = [
        row("the residents of every namespace are added up")
            .resident("cpu3", &one_cpu)
            .resident("cpu3", &format!("metadata: {{namespace: shop}}, {one_cpu}"))
            .resident("cpu4", &two_cpus)
            .pod(&two_cpus)
            .fits(&["cpu2", "cpu4"]),
        row("a resident holds what its init container needed")
            .resident("cpu4", &after(&[container("setup", "3")]))
            .pod(&two_cpus)
            .fits(&["cpu2", "cpu3"]),
        row("a resident holds its sidecar and its overhead")
            .resident("cpu4", &format!("overhead: {{cpu: 1}}, {}", after(&[sidecar("log", "1")])))
            .pod(&two_cpus)
            .fits(&["cpu2", "cpu3"]),
        row("a resident holds its pod-level request")
            .resident("cpu4", "resources: {requests: {cpu: 3}}")
            .pod(&two_cpus)
            .fits(&["cpu2", "cpu3"]),
        row("a pod that is bound and has not started holds its requests")
            .resident("cpu2", &format!("status: {{phase: Pending}}, {one_cpu}"))
            .pod(&two_cpus)
            .fits(&["cpu3", "cpu4"]),
        row("a terminating pod still holds its requests")
            .resident("cpu2", &format!("metadata: {{{DELETED}}}, {one_cpu}"))
            .pod(&two_cpus)
            .fits(&["cpu3", "cpu4"]),
        row("a finished pod holds nothing")
            .resident("cpu2", &format!("status: {{phase: Succeeded}}, {two_cpus}"))
            .resident("cpu3", &format!("status: {{phase: Failed}}, {two_cpus}"))
            .pod(&two_cpus)
            .fits(&["cpu2", "cpu3", "cpu4"]),
        row("a pod without a node holds nothing")
            .with(vec![pod("waiting", &two_cpus)])
            .pod(&two_cpus)
            .fits(&["cpu2", "cpu3", "cpu4"]),
    ];
    check(NodeResourcesFit, &nodes(), &rows);
}

/// The status of the container `app`: the CPUs that the kubelet has set aside, and those it has.
fn container_status(allocated: u32, actual: u32) -> String {
    format!(
        "[{{name: app, image: app, imageID: '', ready: true, restartCount: 0, allocatedResources: {{cpu: {allocated}}}, resources: {{requests: {{cpu: {actual}}}}}}}]"
    )
}

fn resizing(condition: &str, desired: u32, allocated: u32, actual: u32) -> String {
    format!(
        "{}, status: {{conditions: [{{{condition}, status: 'True'}}], containerStatuses: {}}}",
        requests(&format!("cpu: {desired}")),
        container_status(allocated, actual)
    )
}

#[test]
fn in_place_resize() {
    let two_cpus = requests("cpu: 2");
    let rows = [
        row("a shrinking container holds its old request until it is resized")
            .resident("a", &resizing("type: PodResizeInProgress", 1, 1, 3))
            .pod(&two_cpus)
            .fits(&[]),
        row("a container holds what the kubelet has allocated to it")
            .resident("a", &resizing("type: PodResizeInProgress", 1, 3, 1))
            .pod(&two_cpus)
            .fits(&[]),
        row("a deferred resize already holds its new request")
            .resident("a", &resizing("type: PodResizePending, reason: Deferred", 3, 1, 1))
            .pod(&two_cpus)
            .fits(&[]),
        row("an infeasible resize holds only its old request")
            .resident("a", &resizing("type: PodResizePending, reason: Infeasible", 8, 2, 2))
            .pod(&two_cpus)
            .fits(&["a"]),
        row("a shrinking sidecar holds its old request too")
            .resident(
                "a",
                &format!(
                    "containers: [{{name: main}}], initContainers: [{}], status: {{conditions: [{{type: PodResizeInProgress, status: 'True'}}], initContainerStatuses: {}}}",
                    sidecar("app", "1"),
                    container_status(1, 3)
                ),
            )
            .pod(&two_cpus)
            .fits(&[]),
    ];
    check(NodeResourcesFit, &[node("a", "cpu: 4, pods: 9")], &rows);
}

#[test]
fn resize_before_the_kubelet_reports_it() {
    let rows = [row("a shrinking container holds its old request before any condition says so")
        .resident("a", &resizing("type: Ready", 1, 3, 3))
        .pod(&requests("cpu: 2"))
        .fits(&[])];
    check(NodeResourcesFit, &[node("a", "cpu: 4, pods: 9")], &rows);
}
