//! A made-up cluster of any size, with thirty pods to a node.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use anyhow::Result;
use serde_json::{Value, json};

/// How many Pending pods there are, in `team-0`, named `pending-0` and so on.
pub(super) const PENDING: u32 = 41;

/// With two DaemonSets, one such workload for each node makes thirty pods to a node.
const REPLICAS: u32 = 28;

const ZONE: &str = "topology.kubernetes.io/zone";

fn node_name(index: u32) -> String {
    format!("worker-{index:05}.cluster.example.com")
}

pub(super) fn namespace(workload: u32) -> String {
    format!("team-{}", workload / 25)
}

/// A tenth of the nodes are in the pool `batch`, and another tenth are tainted for GPU work.
pub(super) fn node(index: u32) -> Value {
    let pool = match index % 10 {
        0 => "batch",
        1 => "gpu",
        _ => "general",
    };
    let labels = json!({
        "kubernetes.io/hostname": node_name(index), "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
        ZONE: format!("zone-{}", index % 3), "topology.kubernetes.io/region": "region",
        "node.kubernetes.io/instance-type": "large", "pool": pool,
    });
    let room =
        json!({"cpu": "15890m", "memory": "62Gi", "pods": "110", "ephemeral-storage": "95Gi"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": node_name(index), "labels": labels},
        "spec": {"taints": (pool == "gpu").then(|| json!([{"key": "gpu", "effect": "NoSchedule"}]))},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// One workload in five spreads over zones, and one in ten keeps its pods apart.
pub(super) fn template(app: &str, workload: u32) -> Value {
    let own = json!({"matchLabels": {"app": app}});
    let requests = json!({"cpu": format!("{}m", 100 + workload % 7 * 50), "memory": format!("{}Mi", 256 + workload % 5 * 256)});
    let outage = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let mut spec = json!({
        "containers": [{"name": app, "resources": {"requests": requests, "limits": {"memory": "2Gi"}}, "ports": [{"containerPort": 8080, "protocol": "TCP"}]}],
        "tolerations": [outage("node.kubernetes.io/not-ready"), outage("node.kubernetes.io/unreachable"), {"key": "gpu", "operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/os": "linux"}, "schedulerName": "default-scheduler", "dnsPolicy": "ClusterFirst",
        "restartPolicy": "Always", "securityContext": {}, "terminationGracePeriodSeconds": 30,
    });
    if workload.is_multiple_of(5) {
        spec["topologySpreadConstraints"] = json!([{"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}]);
    }
    if workload.is_multiple_of(10) {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": own});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }
    json!({"metadata": {"labels": {"app": app, "app.kubernetes.io/part-of": namespace(workload)}}, "spec": spec})
}

pub(super) fn workload(kind: &str, namespace: &str, name: &str, template: &Value) -> Value {
    let selector = json!({"matchLabels": {"app": template["metadata"]["labels"]["app"]}});
    json!({
        "apiVersion": "apps/v1", "kind": kind, "metadata": {"namespace": namespace, "name": name},
        "spec": {"replicas": REPLICAS, "selector": selector, "template": template},
    })
}

pub(super) fn owned_by(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "9b1c7a52-61f0-4c3e-8d47-2f5a0e6b93d1", "controller": true}])
}

pub(super) fn pod(owner: &Value, name: &str, node: Option<u32>) -> Value {
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod"});
    let template = &owner["spec"]["template"];
    pod["metadata"] = json!({
        "name": name, "namespace": owner["metadata"]["namespace"], "uid": format!("{name:->36}"),
        "labels": template["metadata"]["labels"], "creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": [],
        "ownerReferences": owned_by(owner["kind"].as_str().unwrap_or_default(), owner["metadata"]["name"].as_str().unwrap_or_default()),
    });
    pod["spec"] = template["spec"].clone();
    pod["spec"]["nodeName"] = node.map(node_name).into();
    let conditions =
        ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
    pod["status"] = match node {
        Some(_) => {
            json!({"phase": "Running", "conditions": conditions.map(|it| json!({"type": it, "status": "True"}))})
        }
        None => json!({"phase": "Pending"}),
    };
    pod
}

/// A StatefulSet's pod, with its claim and a volume in its node's zone.
fn stateful(set: &Value, name: &str, node: u32) -> [Value; 3] {
    let mut pod = pod(set, name, Some(node));
    pod["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = name.into();
    pod["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": name}}]);
    let zone = json!({"key": ZONE, "operator": "In", "values": [format!("zone-{}", node % 3)]});
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {"volumeName": name},
        "metadata": {"name": name, "namespace": set["metadata"]["namespace"], "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
    });
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {
        "csi": {"driver": "disk.example.com", "volumeHandle": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
    }});
    [pod, claim, volume]
}

/// Writes a cluster of this many nodes as `berth snapshot` would.
pub(super) fn write(path: &Path, nodes: u32) -> Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    write!(file, r#"{{"apiVersion":"v1","kind":"List","items":["#)?;
    let mut separator = "";
    let mut add =
        |object: &Value| write!(file, "{}\n{object}", std::mem::replace(&mut separator, ","));

    let agents = ["network", "storage"]
        .map(|name| workload("DaemonSet", "kube-system", name, &template(name, 1)));
    agents.iter().try_for_each(&mut add)?;
    for index in 0..nodes {
        add(&node(index))?;
        let drivers = json!([{"name": "disk.example.com", "allocatable": {"count": 25}}]);
        add(
            &json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node_name(index)}, "spec": {"drivers": drivers}}),
        )?;
        for (number, agent) in agents.iter().enumerate() {
            let mut pod = pod(agent, &format!("agent-{number}-{index}"), Some(index));
            let own = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name(index)]}]});
            pod["spec"]["affinity"] = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [own]}}});
            add(&pod)?;
        }

        let (name, is_stateful) = (format!("service-{index}"), index % 20 == 3);
        let template = template(&name, index);
        let kind = if is_stateful { "StatefulSet" } else { "ReplicaSet" };
        let mut owner = workload(kind, &namespace(index), &name, &template);
        if !is_stateful {
            add(&workload("Deployment", &namespace(index), &name, &template))?;
            owner["metadata"]["ownerReferences"] = owned_by("Deployment", &name);
        }
        add(&owner)?;
        for replica in 0..REPLICAS {
            let (name, node) = (format!("{name}-{replica}"), (index * REPLICAS + replica) % nodes);
            if is_stateful {
                stateful(&owner, &name, node).iter().try_for_each(&mut add)?;
            } else {
                add(&pod(&owner, &name, Some(node)))?;
            }
        }
    }

    // Each fits nowhere, so each costs a search for fixes.
    for index in 0..PENDING {
        let name = format!("pending-{index}");
        let mut template = template(&name, index * 5);
        match index % 3 {
            0 => template["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "14".into(),
            1 => {
                template["spec"]["nodeSelector"]["pool"] = "gpu".into();
                template["spec"]["tolerations"] = Value::Null;
            }
            _ => template["spec"]["nodeSelector"]["pool"] = "genral".into(),
        }
        let owner = workload("ReplicaSet", "team-0", &name, &template);
        add(&owner)?;
        add(&pod(&owner, &name, None))?;
    }
    writeln!(file, "\n]}}")?;
    Ok(file.flush()?)
}
