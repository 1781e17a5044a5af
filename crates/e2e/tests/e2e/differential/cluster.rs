//! A random cluster: its nodes, its storage, and the classes that admission reads.

use serde_json::{Value, json};

use super::dice::Dice;
use crate::world::{overlay, yaml};

pub(super) const NODES: u32 = 14;
pub(super) const CLAIMS: u32 = 24;
pub(super) const NAMESPACES: [&str; 3] = ["red", "green", "blue"];
pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
const ZONES: [&str; 3] = ["a", "b", "c"];

fn object(api_version: &str, kind: &str, name: &str, rest: &Value) -> Value {
    overlay(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}), rest)
}

fn storage(kind: &str, name: &str, rest: &Value) -> Value {
    object("storage.k8s.io/v1", kind, name, rest)
}

pub(super) fn node_name(dice: &mut Dice) -> String {
    format!("n{}", dice.below(NODES))
}

/// What is the same in every cluster.
pub(super) fn fixtures() -> Vec<Value> {
    let mut all: Vec<_> = NAMESPACES
        .into_iter()
        .zip(["warm", "cool", "cool"])
        .map(|(name, tone)| {
            object("v1", "Namespace", name, &json!({"metadata": {"labels": {"tone": tone}}}))
        })
        .collect();
    let range = "{metadata: {namespace: blue}, spec: {limits: [{type: Container, defaultRequest: {cpu: 700m, memory: 600Mi}}]}}";
    all.push(object("v1", "LimitRange", "defaults", &yaml(range)));
    let class = "{handler: runc, overhead: {podFixed: {cpu: 450m}}, scheduling: {nodeSelector: {os: linux}, tolerations: [{key: t1, operator: Exists}]}}";
    all.push(object("node.k8s.io/v1", "RuntimeClass", "heavy", &yaml(class)));
    for (name, rest) in [
        ("local", "provisioner: kubernetes.io/no-provisioner"),
        ("dynamic", "provisioner: disk.example.com"),
        (
            "zonal",
            "provisioner: disk.example.com, allowedTopologies: [{matchLabelExpressions: [{key: topology.kubernetes.io/zone, values: [a, c]}]}]",
        ),
        ("metered", "provisioner: lvm.example.com"),
    ] {
        all.push(storage(
            "StorageClass",
            name,
            &yaml(&format!("{{volumeBindingMode: WaitForFirstConsumer, {rest}}}")),
        ));
    }
    for (name, rest) in [
        ("low", "{value: -5}"),
        ("middle", "{value: 10}"),
        ("patient", "{value: 10, preemptionPolicy: Never}"),
        ("high", "{value: 20}"),
    ] {
        all.push(object("scheduling.k8s.io/v1", "PriorityClass", name, &yaml(rest)));
    }
    // No pod is ever Ready here, so it allows no disruption.
    let budget =
        "{metadata: {namespace: red}, spec: {minAvailable: 1, selector: {matchLabels: {app: db}}}}";
    all.push(object("policy/v1", "PodDisruptionBudget", "db", &yaml(budget)));
    // These decide nothing, but a snapshot that has them must open.
    let service = "{metadata: {namespace: red}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}";
    all.push(object("v1", "Service", "web", &yaml(service)));
    all.push(object(
        "v1",
        "ResourceQuota",
        "secrets",
        &yaml("{metadata: {namespace: default}, spec: {hard: {secrets: 5}}}"),
    ));
    all.push(storage("StorageClass", "immediate", &json!({"provisioner": "disk.example.com"})));
    all.push(storage("CSIDriver", "lvm.example.com", &json!({"spec": {"storageCapacity": true}})));
    all
}

/// Nodes, each with what CSI drivers say of it.
pub(super) fn nodes(dice: &mut Dice) -> Vec<Value> {
    let mut all = Vec::new();
    for name in (0..NODES).map(|it| format!("n{it}")) {
        let mut labels = json!({"kubernetes.io/hostname": name});
        for (key, percent, values) in [
            (ZONE, 85, &ZONES[..]),
            ("failure-domain.beta.kubernetes.io/zone", 10, &ZONES),
            ("topology.kubernetes.io/region", 50, &["r1", "r2"]),
            ("disk", 70, &["ssd", "hdd", ""]),
            ("rank", 70, &["1", "5", "9", "high"]),
            ("os", 90, &["linux"]),
        ] {
            if dice.chance(percent) {
                labels[key] = dice.pick(values).into();
            }
        }
        let taint = |dice: &mut Dice, key: &str| {
            let effect = dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            dice.chance(18)
                .then(|| json!({"key": key, "value": dice.pick(&["", "x", "y"]), "effect": effect}))
        };
        let taints: Vec<_> = ["t1", "t2"].into_iter().filter_map(|key| taint(dice, key)).collect();
        let room = json!({
            "cpu": dice.pick(&["2", "3500m", "6"]), "memory": dice.pick(&["3Gi", "6G", "12Gi"]),
            "pods": dice.pick(&["5", "30", "30", "30"]), "ephemeral-storage": dice.pick(&["2Gi", "10Gi"]),
            "example.com/gpu": dice.pick(&["0", "1", "4"]), "hugepages-2Mi": dice.pick(&["0", "64Mi"]),
        });
        all.push(object("v1", "Node", &name, &json!({
            "metadata": {"labels": labels},
            "spec": {"unschedulable": dice.chance(6) || name == "n0", "taints": taints},
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        })));
        let limit = dice.maybe(75, |dice| json!({"count": dice.below(4)}));
        let drivers = json!([{"name": "disk.example.com", "nodeID": name, "allocatable": limit}]);
        all.push(storage("CSINode", &name, &json!({"spec": {"drivers": drivers}})));
        all.push(storage("CSIStorageCapacity", &name, &json!({
            "metadata": {"namespace": "red"},
            "storageClassName": "metered",
            "nodeTopology": dice.maybe(85, |_| json!({"matchLabels": {"kubernetes.io/hostname": name}})),
            "capacity": dice.pick(&["1Gi", "6Gi", "20Gi"]),
            "maximumVolumeSize": dice.maybe(25, |_| "3Gi".into()),
        })));
    }
    all
}

fn volume(dice: &mut Dice, name: &str, rest: &Value) -> Value {
    let term = |dice: &mut Dice| match dice.below(3) {
        0 => {
            json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [dice.pick(&ZONES)]}]})
        }
        _ => {
            json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node_name(dice), node_name(dice)]}]})
        }
    };
    let base = json!({"spec": {
        "capacity": {"storage": dice.pick(&["2Gi", "5Gi", "10Gi"])},
        "accessModes": dice.yaml(&["[ReadWriteOnce]", "[ReadWriteOnce, ReadWriteMany]"]),
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
        "nodeAffinity": dice.maybe(70, |dice| json!({"required": {"nodeSelectorTerms": dice.some(2, term)}})),
    }});
    object("v1", "PersistentVolume", name, &overlay(base, rest))
}

pub(super) fn claim_spec(dice: &mut Dice, classes: &[&str]) -> Value {
    json!({
        "storageClassName": dice.pick(classes),
        "accessModes": dice.yaml(&["[ReadWriteOnce]", "[ReadWriteOnce]", "[ReadWriteMany]"]),
        "volumeMode": dice.maybe(12, |_| "Block".into()),
        "selector": dice.maybe(15, |_| json!({"matchLabels": {"tier": "gold"}})),
        "resources": {"requests": {"storage": dice.pick(&["1Gi", "4Gi", "8Gi"])}},
    })
}

/// Free volumes, and in each namespace the claims `c0`, `c1` and so on, of which half are bound.
pub(super) fn volumes(dice: &mut Dice) -> Vec<Value> {
    let mut all = Vec::new();
    for index in 0..14 {
        let rest = json!({
            "metadata": {"labels": {"tier": dice.pick(&["gold", "lead"])}},
            "spec": {"storageClassName": "local", "volumeMode": dice.maybe(15, |_| "Block".into())},
        });
        all.push(volume(dice, &format!("free{index}"), &rest));
    }
    for (namespace, index) in
        NAMESPACES.into_iter().flat_map(|it| (0..CLAIMS).map(move |index| (it, index)))
    {
        let (name, volume_name) = (format!("c{index}"), format!("{namespace}{index}"));
        let mut claim = json!({"metadata": {"namespace": namespace}});
        if index % 2 == 1 {
            claim["spec"] = claim_spec(
                dice,
                &[
                    "local",
                    "local",
                    "local",
                    "dynamic",
                    "zonal",
                    "metered",
                    "metered",
                    "immediate",
                    "absent",
                ],
            );
            if claim["spec"]["storageClassName"] == "dynamic" && dice.chance(30) {
                claim["metadata"]["annotations"] =
                    json!({"volume.kubernetes.io/selected-node": node_name(dice)});
            }
        } else {
            let modes = dice.yaml(&["[ReadWriteOnce]", "[ReadWriteOnce]", "[ReadWriteOncePod]"]);
            let labels = dice.yaml(&[
                "{}",
                "{}",
                "{topology.kubernetes.io/zone: a}",
                "{topology.kubernetes.io/zone: b__c}",
                "{failure-domain.beta.kubernetes.io/zone: b}",
                "{topology.kubernetes.io/region: r1}",
            ]);
            let spec =
                json!({"accessModes": modes, "claimRef": {"namespace": namespace, "name": name}});
            all.push(volume(
                dice,
                &volume_name,
                &json!({"metadata": {"labels": labels}, "spec": spec}),
            ));
            claim["spec"] = json!({"accessModes": modes, "storageClassName": "", "volumeName": volume_name, "resources": {"requests": {"storage": "1Gi"}}});
            if dice.chance(25) {
                let spec = json!({"attacher": "disk.example.com", "nodeName": node_name(dice), "source": {"persistentVolumeName": volume_name}});
                all.push(storage("VolumeAttachment", &volume_name, &json!({"spec": spec})));
            }
        }
        all.push(object("v1", "PersistentVolumeClaim", &name, &claim));
    }
    all
}
