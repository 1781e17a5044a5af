//! A pod whose devices cannot be allocated.

use serde_json::{Value, json};

use super::{app, fix};
use crate::world::{World, assert_contains, yaml};

const DRIVER: &str = "gpu.example.com";

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[test]
fn each_step_that_berth_advises_brings_a_pod_nearer_to_its_device() {
    let world = World::new("cause-devices");
    world.add_node_with("gpu", "spec: {taints: [{key: gpu, effect: NoSchedule}]}");
    let driver = app("DaemonSet", "gpu-dra-driver", "");
    world.put(&driver);
    let wants = "spec: {tolerations: [{key: gpu, operator: Exists}], resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]}";
    world.put(&app("Pod", "first", wants));
    let advises = |pod: &str, cause: &str, advice: &str| {
        assert_contains(&world.explains(&format!("pod/{pod}"), cause)["notes"].to_string(), advice);
    };

    advises("first", "one-gpu", "Create ResourceClaimTemplate one-gpu in namespace default");
    let spec = yaml(
        "{spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}}}",
    );
    world.put(&object("ResourceClaimTemplate", "one-gpu", &spec));
    let has_claim = |it: &Value| it["status"]["resourceClaimStatuses"].is_array();
    world.await_pod("first", has_claim);

    advises("first", "DeviceClass gpu.example.com", "Create DeviceClass gpu.example.com");
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    world.put(&object("DeviceClass", DRIVER, &json!({"selectors": selectors})));

    let result = world.explains("pod/first", "no ResourceSlice");
    world.follow(fix(&result, "Let daemonset"), &driver);
    world.await_pod_on("gpu-dra-driver", "gpu");
    // What the driver's pod would now publish.
    let pool = json!({"name": "gpu", "generation": 1, "resourceSliceCount": 1});
    world.put(&object(
        "ResourceSlice",
        "gpu",
        &json!({"driver": DRIVER, "nodeName": "gpu", "pool": pool, "devices": [{"name": "only"}]}),
    ));
    world.await_pod_on("first", "gpu");

    world.put(&app("Pod", "second", wants));
    world.await_pod("second", has_claim);
    advises("second", "free", "They are allocated to ResourceClaim default/first-gpu-");
    world.run("delete pod first");
    world.await_pod_on("second", "gpu");
}
