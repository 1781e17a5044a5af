//! Random pods, which between them use every field that a filter reads.

use serde_json::{Value, json};

use super::{
    cluster::{CLAIMS, NAMESPACES, ZONE, claim_spec, node_name},
    devices,
    dice::Dice,
    oracle::SCHEDULER,
};

const TOPOLOGIES: [&str; 4] = ["kubernetes.io/hostname", ZONE, ZONE, "disk"];

/// A pod that is on a node already. It tolerates everything, so that nothing evicts it.
pub(super) fn resident(dice: &mut Dice, name: &str) -> Value {
    let mut pod = base(dice, name, 25);
    pod["spec"]["nodeName"] = node_name(dice).into();
    pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    pod["spec"]["priorityClassName"] = dice.yaml(&["null", "null", "low", "middle"]);
    pod["spec"]["affinity"] =
        dice.maybe(12, |dice| json!({"podAntiAffinity": required(json!([pod_term(dice, false)]))}));
    pod
}

/// A pod that the scheduler is to keep room for. As it cannot preempt, it stays nominated.
pub(super) fn nominee(dice: &mut Dice, name: &str) -> Value {
    let mut pod = resident(dice, name);
    let spec = &mut pod["spec"];
    spec["nodeName"].take();
    spec["volumes"].take();
    spec["schedulerName"] = SCHEDULER.into();
    spec["priorityClassName"] = "patient".into();
    pod
}

/// A pod for the oracle to judge.
pub(super) fn candidate(dice: &mut Dice, name: &str) -> Value {
    let mut pod = base(dice, name, 45);
    let spec = &mut pod["spec"];
    spec["schedulerName"] = SCHEDULER.into();
    spec["schedulingGates"] = dice.maybe(1, |_| json!([{"name": "example.com/wait"}]));
    spec["priorityClassName"] = dice.yaml(&["null", "middle", "patient", "high", "high", "high"]);
    spec["runtimeClassName"] = dice.maybe(8, |_| "heavy".into());
    spec["tolerations"] = dice.maybe(60, |dice| dice.some(3, toleration));
    spec["nodeSelector"] =
        dice.maybe(15, |dice| dice.yaml(&["{disk: ssd}", "{disk: ''}", "{disk: hdd, os: linux}"]));
    let terms = |dice: &mut Dice| required(dice.some(2, |dice| pod_term(dice, true)));
    spec["affinity"] = json!({
        "nodeAffinity": dice.maybe(25, |dice| required(json!({"nodeSelectorTerms": dice.some(3, node_term)}))),
        "podAffinity": dice.maybe(18, terms),
        "podAntiAffinity": dice.maybe(18, terms),
    });
    if dice.chance(35) {
        let keys =
            dice.pick(&[&TOPOLOGIES[..1], &TOPOLOGIES[..2], &TOPOLOGIES[1..2], &TOPOLOGIES[2..]]);
        spec["topologySpreadConstraints"] = keys.iter().map(|key| spread(dice, key)).collect();
    }
    pod
}

pub(super) fn close_sidecar_ports(pod: &mut Value) {
    let containers = pod["spec"]["initContainers"].as_array_mut().into_iter().flatten();
    for sidecar in containers.filter(|it| it["restartPolicy"] == "Always") {
        sidecar["ports"].take();
    }
}

/// Lets some pods ask for devices: by a claim, or as an extended resource.
pub(super) fn add_devices(dice: &mut Dice, pod: &mut Value) {
    let spec = &mut pod["spec"];
    if dice.chance(20) {
        spec["resourceClaims"] = devices::pod_claims(dice);
    } else if dice.chance(5) && spec["resources"].is_null() {
        spec["containers"][0]["resources"] =
            json!({"limits": {devices::SERVED: 1 + dice.below(2)}});
    }
}

fn required(value: Value) -> Value {
    Value::from_iter([("requiredDuringSchedulingIgnoredDuringExecution", value)])
}

fn base(dice: &mut Dice, name: &str, heaviness: u32) -> Value {
    let mut labels = json!({"app": dice.pick(&["web", "db", "cache"])});
    for (key, values) in [("tier", ["front", "back"]), ("version", ["v1", "v2"])] {
        if dice.chance(60) {
            labels[key] = dice.pick(&values).into();
        }
    }
    let on_host = dice.chance(4);
    let containers = |dice: &mut Dice, kind: &str, most| -> Vec<Value> {
        let container = |dice: &mut Dice, index: u32| {
            let port = |dice: &mut Dice| {
                // Two containers of a pod may not hold one port.
                let number = 8000 + index + u32::from(kind == "init");
                json!([{
                    "containerPort": number, "hostPort": if on_host { Value::Null } else { number.into() },
                    "protocol": dice.yaml(&["null", "TCP", "UDP"]), "hostIP": dice.yaml(&["null", "0.0.0.0", "127.0.0.2", "127.0.0.3"]),
                }])
            };
            json!({
                "name": format!("{kind}{index}"), "image": "none",
                "resources": dice.maybe(heaviness, resources), "ports": dice.maybe(14, port),
                "restartPolicy": dice.maybe(if kind == "init" { 50 } else { 0 }, |_| "Always".into()),
            })
        };
        (0..=dice.below(most)).map(|index| container(dice, index)).collect()
    };
    let mut spec = json!({
        "hostNetwork": on_host,
        "containers": containers(dice, "app", 2),
        "initContainers": dice.maybe(heaviness * 2 / 3, |dice| containers(dice, "init", 3).into()),
        "volumes": dice.maybe(35, |dice| (0..=dice.below(2)).map(|index| volume(dice, index)).collect()),
    });
    // A pod's own requests may not be below the sum of its containers'.
    if dice.chance(heaviness / 6) {
        spec["initContainers"].take();
        spec["containers"] = json!([{"name": "app0", "image": "none", "resources": dice.maybe(50, |_| json!({"requests": {"cpu": "100m"}}))}]);
        spec["resources"] = dice.yaml(&[
            "{requests: {cpu: 2500m}}",
            "{requests: {memory: 4Gi}}",
            "{limits: {cpu: 3, memory: 5Gi}}",
        ]);
    }
    let metadata = json!({"name": name, "namespace": dice.pick(&NAMESPACES), "labels": labels});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}

fn resources(dice: &mut Dice) -> Value {
    dice.yaml(&[
        "{requests: {cpu: 250m}}",
        "{requests: {cpu: 0.5, memory: 1G}}",
        "{requests: {cpu: '0'}}",
        "{requests: {cpu: 1500500u}}",
        "{requests: {memory: 2560Mi}}",
        "{requests: {ephemeral-storage: 1500Mi}}",
        "{limits: {cpu: 1, memory: 1Gi}}",
        "{limits: {example.com/gpu: 1}}",
        "{limits: {hugepages-2Mi: 40Mi, memory: 700Mi}}",
    ])
}

fn volume(dice: &mut Dice, index: u32) -> Value {
    let read_only = dice.chance(50);
    let mut volume = match dice.below(12) {
        0 => {
            json!({"iscsi": {"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:one", "lun": 0, "readOnly": read_only}})
        }
        1 => {
            let monitors = dice.yaml(&["[127.0.0.1]", "[127.0.0.1, 127.0.0.2]", "[127.0.0.3]"]);
            json!({"rbd": {"monitors": monitors, "image": "one", "readOnly": read_only}})
        }
        2 => {
            json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(dice, &["local", "dynamic", "zonal", "metered"])}}})
        }
        // The last of these names does not exist.
        _ => {
            json!({"persistentVolumeClaim": {"claimName": format!("c{}", dice.below(CLAIMS + 1))}})
        }
    };
    volume["name"] = format!("v{index}").into();
    volume
}

fn toleration(dice: &mut Dice) -> Value {
    dice.yaml(&[
        "{operator: Exists}",
        "{operator: Exists, effect: NoSchedule}",
        "{key: t1, operator: Exists}",
        "{key: t2, operator: Exists, effect: NoExecute, tolerationSeconds: 5}",
        "{key: t1, value: x}",
        "{key: t2, operator: Equal, value: 'y', effect: NoSchedule}",
        "{key: t1}",
        "{key: t2, effect: NoSchedule}",
        "{key: node.kubernetes.io/unschedulable, operator: Exists}",
    ])
}

fn node_term(dice: &mut Dice) -> Value {
    let expression = |dice: &mut Dice| {
        dice.yaml(&[
            "{key: topology.kubernetes.io/zone, operator: In, values: [a, b]}",
            "{key: disk, operator: NotIn, values: [hdd]}",
            "{key: disk, operator: Exists}",
            "{key: rank, operator: DoesNotExist}",
            "{key: rank, operator: Gt, values: ['1']}",
            "{key: rank, operator: Lt, values: ['9']}",
            "{key: rank, operator: Gt, values: [low]}",
        ])
    };
    let field = |dice: &mut Dice| json!([{"key": "metadata.name", "operator": dice.pick(&["In", "NotIn"]), "values": [node_name(dice)]}]);
    json!({"matchExpressions": dice.maybe(85, |dice| dice.some(2, expression)), "matchFields": dice.maybe(20, field)})
}

/// With `is_broad`, the selector may be absent or empty.
fn selector(dice: &mut Dice, is_broad: bool) -> Value {
    let options = [
        "{matchLabels: {app: web}}",
        "{matchLabels: {app: db, tier: back}}",
        "{matchExpressions: [{key: app, operator: In, values: [cache]}, {key: tier, operator: DoesNotExist}]}",
        "{matchExpressions: [{key: app, operator: NotIn, values: [web, db]}]}",
        "{matchLabels: {app: nobody}}",
        "{}",
        "null",
    ];
    dice.yaml(&options[..if is_broad { options.len() } else { 3 }])
}

fn pod_term(dice: &mut Dice, is_broad: bool) -> Value {
    let mut term = json!({
        "topologyKey": dice.pick(&TOPOLOGIES[..if is_broad { 4 } else { 2 }]),
        "labelSelector": selector(dice, is_broad),
        "namespaces": dice.maybe(20, |dice| json!([dice.pick(&NAMESPACES)])),
        "namespaceSelector": dice.maybe(30, |dice| dice.yaml(&["{}", "{matchLabels: {tone: cool}}", "{matchLabels: {kubernetes.io/metadata.name: red}}"])),
    });
    if !term["labelSelector"].is_null() && dice.chance(25) {
        term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["version"]);
    }
    term
}

fn spread(dice: &mut Dice, key: &str) -> Value {
    let (is_hard, selector) = (dice.chance(90), selector(dice, true));
    json!({
        "topologyKey": key,
        "maxSkew": dice.pick(&[1, 1, 2]),
        "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
        "matchLabelKeys": dice.maybe(if selector.is_null() { 0 } else { 25 }, |_| json!(["version"])),
        "labelSelector": selector,
        "minDomains": dice.maybe(if is_hard { 25 } else { 0 }, |dice| dice.pick(&[2, 3, 4]).into()),
        "nodeAffinityPolicy": dice.yaml(&["null", "Honor", "Ignore"]),
        "nodeTaintsPolicy": dice.yaml(&["null", "Honor", "Ignore"]),
    })
}
