//! Random devices, and claims on them.

use serde_json::{Value, json};

use super::{
    cluster::{NAMESPACES, NODES, ZONE, node_name},
    dice::Dice,
};
use crate::world::{World, items, overlay, yaml};

const DRIVER: &str = "gpu.example.com";
const CLAIMS: u32 = 12;

/// The extended resource that the class `gpu` serves, where its feature gate is on.
pub(super) const SERVED: &str = "example.com/accelerator";

/// Kubernetes 1.34 keeps a partition's counters when a taint or a constraint turns it down, and can
/// then miss an allocation that exists. So partitions have no taints, and constraints avoid them.
const NO_PARTITION: &str = "!has(device.attributes['gpu.example.com'].partition)";

fn object(kind: &str, name: &str, rest: &Value) -> Value {
    overlay(
        json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}}),
        rest,
    )
}

fn selectors(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

fn device(dice: &mut Dice, index: u32) -> Value {
    json!({
        "name": format!("d{index}"),
        "attributes": {
            "model": {"string": dice.pick(&["small", "large"])},
            "numa": {"int": dice.below(2)},
            "driverVersion": {"version": dice.pick(&["1.9.0", "1.10.0"])},
        },
        "capacity": {"memory": {"value": dice.pick(&["16Gi", "80Gi"])}},
        "taints": dice.maybe(20, |dice| json!([{"key": "example.com/worn", "effect": dice.pick(&["NoSchedule", "NoExecute"])}])),
    })
}

fn request(dice: &mut Dice, is_constrained: bool) -> Value {
    let expression = dice.pick(&[
        "device.attributes['gpu.example.com'].model == 'large'",
        "device.attributes['gpu.example.com'].numa in [1, 2]",
        "device.capacity['gpu.example.com'].memory.compareTo(quantity('40G')) >= 0",
        "device.attributes['gpu.example.com'].driverVersion.isGreaterThan(semver('1.9.5'))",
        "cel.bind(own, device.attributes['gpu.example.com'], own.model.startsWith('sm') || own.numa == 0)",
        "!has(device.attributes['other.example.com'].model)",
    ]);
    let amount = dice.yaml(&["{}", "{}", "{}", "{count: 2}", "{allocationMode: All}"]);
    let mut all = items(&dice.maybe(45, |_| selectors(expression))).to_vec();
    all.extend(is_constrained.then(|| json!({"cel": {"expression": NO_PARTITION}})));
    overlay(
        amount,
        &json!({
            "deviceClassName": if dice.chance(5) { "absent" } else { dice.pick(&["gpu", "gpu", "large-gpu"]) },
            "selectors": all,
            "tolerations": dice.maybe(30, |dice| dice.yaml(&["[{operator: Exists}]", "[{key: example.com/worn, effect: NoSchedule}]"])),
        }),
    )
}

fn claim_spec(dice: &mut Dice) -> Value {
    let constraints = dice.maybe(35, |_| json!([{"matchAttribute": "gpu.example.com/numa"}]));
    let request = |dice: &mut Dice| request(dice, !constraints.is_null());
    let named = |dice: &mut Dice, name: &str| overlay(request(dice), &json!({"name": name}));
    let mut requests = vec![if dice.chance(25) {
        json!({"name": "one", "firstAvailable": [named(dice, "best"), named(dice, "next")]})
    } else {
        json!({"name": "one", "exactly": request(dice)})
    }];
    requests.extend(dice.chance(30).then(|| json!({"name": "two", "exactly": request(dice)})));
    json!({"devices": {"requests": requests, "constraints": constraints}})
}

/// Classes, slices, and in each namespace the claims and the templates `g0`, `g1` and so on.
pub(super) fn objects(dice: &mut Dice) -> Vec<Value> {
    let of_driver = format!("device.driver == '{DRIVER}'");
    let large = format!("{of_driver} && device.attributes['{DRIVER}'].model == 'large'");
    let mut all = vec![
        object(
            "DeviceClass",
            "gpu",
            &json!({"spec": {"selectors": selectors(&of_driver), "extendedResourceName": SERVED}}),
        ),
        object("DeviceClass", "large-gpu", &json!({"spec": {"selectors": selectors(&large)}})),
    ];
    let zone = json!({"nodeSelector": {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]}});
    let local = (0..NODES).map(|it| (format!("n{it}"), json!({"nodeName": format!("n{it}")})));
    for (pool, reach) in local.chain([("networked".to_owned(), zone)]) {
        if dice.chance(15) {
            continue;
        }
        let mut devices: Vec<_> = (0..=dice.below(4)).map(|index| device(dice, index)).collect();
        // As partitions, no more than two of them can be in use at once.
        let counters = |amount| json!({"cores": {"value": amount}});
        let shared = dice.maybe(30, |_| json!([{"name": "whole", "counters": counters("4")}]));
        for device in devices.iter_mut().filter(|_| !shared.is_null()) {
            device["taints"].take();
            device["attributes"]["partition"] = json!({"bool": true});
            device["consumesCounters"] =
                json!([{"counterSet": "whole", "counters": counters(dice.pick(&["2", "3"]))}]);
        }
        let spec = json!({"driver": DRIVER, "pool": {"name": pool, "generation": 1, "resourceSliceCount": 1}, "devices": devices, "sharedCounters": shared});
        all.push(object("ResourceSlice", &pool, &json!({"spec": overlay(spec, &reach)})));
    }
    for (namespace, index) in
        NAMESPACES.into_iter().flat_map(|it| (0..CLAIMS).map(move |index| (it, index)))
    {
        let (name, metadata) = (format!("g{index}"), json!({"namespace": namespace}));
        let spec = if index < 2 {
            yaml("{devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}")
        } else {
            claim_spec(dice)
        };
        all.push(object("ResourceClaim", &name, &json!({"metadata": metadata, "spec": spec})));
        all.push(object(
            "ResourceClaimTemplate",
            &name,
            &json!({"metadata": metadata, "spec": {"spec": claim_spec(dice)}}),
        ));
    }
    all
}

/// Gives the claims `g0` and `g1` of each namespace a device.
pub(super) fn allocate(world: &World, dice: &mut Dice) {
    for (namespace, claim) in
        NAMESPACES.into_iter().flat_map(|it| ["g0", "g1"].map(|claim| (it, claim)))
    {
        let node = node_name(dice);
        let allocation = json!({
            "devices": {"results": [{"request": "one", "driver": DRIVER, "pool": node, "device": "d0"}]},
            "nodeSelector": {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]},
        });
        let target = format!("resourceclaim -n {namespace} {claim}/status");
        world.patch(&target, &json!({"status": {"allocation": allocation}})).unwrap();
    }
}

/// A pod's `resourceClaims`. The last of the names does not exist.
pub(super) fn pod_claims(dice: &mut Dice) -> Value {
    let claim = |dice: &mut Dice, name: &str, key: &str| json!({"name": name, key: format!("g{}", dice.below(CLAIMS + 1))});
    match dice.below(5) {
        0 | 1 => json!([claim(dice, "shared", "resourceClaimName")]),
        2 | 3 => json!([claim(dice, "own", "resourceClaimTemplateName")]),
        _ => json!([
            claim(dice, "shared", "resourceClaimName"),
            claim(dice, "own", "resourceClaimTemplateName")
        ]),
    }
}

/// Whether a pod names a claim or a template that does not exist. The scheduler does not even try it.
pub(super) fn lacks_a_claim(pod: &Value) -> bool {
    pod["spec"]["resourceClaims"].to_string().contains(&format!("\"g{CLAIMS}\""))
}

/// Whether a pod is yet to get the claim that its template gives.
pub(super) fn awaits_a_claim(pod: &Value) -> bool {
    let has_template = |it: &Value| it["resourceClaimTemplateName"].is_string();
    items(&pod["spec"]["resourceClaims"]).iter().any(has_template)
        && !lacks_a_claim(pod)
        && pod["status"]["resourceClaimStatuses"].is_null()
}
