//! Every fix that `berth explain` prints is applied as a user would apply it, and must work.

use std::{env, path::Path};

use serde_json::{Value, json};
use xtask::{
    cluster::node,
    command::Run,
    tools::{Program, locate},
};

use crate::world::{World, assert_contains, items, overlay, pod, profile, yaml};

struct Case {
    /// What is Pending.
    kind: &'static str,
    /// The inside of its pod template.
    template: &'static str,
    /// The inside of each node.
    nodes: &'static [&'static str],
    /// The inside of each pod that is on the first node already.
    residents: &'static [&'static str],
    /// How each fix's summary begins.
    fixes: &'static [&'static str],
}

const TAINTED: &str = "metadata: {labels: {pool: gpu}}, spec: {taints: [{key: dedicated, value: gpu, effect: NoSchedule}]}";
const SMALL: &str = "status: {allocatable: {cpu: '2', memory: 1Gi}}";
const BASE: Case =
    Case { kind: "Deployment", template: "", nodes: &[TAINTED], residents: &[], fixes: &[] };
const FOR_A_TAINT: &[&str] =
    &["Tolerate dedicated=gpu:NoSchedule", "Remove the taint dedicated from"];

const CASES: &[Case] = &[
    Case {
        template: "spec: {nodeSelector: {pool: gpu}, tolerations: [{key: other, operator: Exists}]}",
        nodes: &["", TAINTED],
        fixes: FOR_A_TAINT,
        ..BASE
    },
    Case { kind: "Pod", fixes: FOR_A_TAINT, ..BASE },
    Case { kind: "StatefulSet", fixes: FOR_A_TAINT, ..BASE },
    Case { kind: "ReplicaSet", fixes: FOR_A_TAINT, ..BASE },
    Case { kind: "Job", fixes: FOR_A_TAINT, ..BASE },
    Case { kind: "DaemonSet", fixes: &["Tolerate dedicated=gpu:NoSchedule"], ..BASE },
    Case {
        template: "metadata: {labels: {faas_function: resize}}, spec: {nodeSelector: {pool: gpu}}",
        fixes: &[
            "Tolerate dedicated=gpu:NoSchedule with a PlacementProfile",
            "Tolerate",
            "Remove the taint",
        ],
        ..BASE
    },
    Case {
        template: "spec: {nodeSelector: {pool: gpus}, tolerations: [{key: dedicted, value: gpu}]}",
        fixes: &["Change pool=gpus to pool=gpu and correct the toleration"],
        ..BASE
    },
    Case {
        kind: "Pod",
        template: "spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: os, operator: In, values: [linux]}]}]}}}}",
        nodes: &[""],
        fixes: &["Change os=linux to kubernetes.io/os=linux"],
        ..BASE
    },
    Case {
        template: "spec: {nodeSelector: {disk: ssd}}",
        nodes: &[""],
        fixes: &["Stop requiring disk=ssd", "Add the label disk=ssd to"],
        ..BASE
    },
    Case { nodes: &["spec: {unschedulable: true}"], fixes: &["Uncordon"], ..BASE },
    Case {
        kind: "Pod",
        template: "spec: {schedulingGates: [{name: example.com/wait}]}",
        nodes: &[""],
        fixes: &["Remove the scheduling gates"],
        ..BASE
    },
    Case {
        template: "spec: {containers: [{name: log, image: none, resources: {requests: {cpu: 100m}}}, {name: app, image: none, resources: {limits: {cpu: 2, memory: 1500Mi}}}]}",
        nodes: &[SMALL],
        residents: &[
            "spec: {containers: [{name: app, image: none, resources: {requests: {cpu: 500m}}}]}",
        ],
        fixes: &[
            "Lower the cpu request from 2 to 1400m and lower the memory request from 1500Mi to 1Gi",
        ],
        ..BASE
    },
    Case {
        template: "spec: {containers: [{name: app, image: none, ports: [{containerPort: 53}, {containerPort: 80, hostPort: 8080}]}]}",
        nodes: &[""],
        residents: &[
            "spec: {containers: [{name: app, image: none, ports: [{containerPort: 80, hostPort: 8080}]}]}",
        ],
        fixes: &["Do without host port 8080"],
        ..BASE
    },
    Case {
        template: "spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}}",
        nodes: &[""],
        residents: &["metadata: {labels: {app: db}}"],
        fixes: &["Make the pod anti-affinity preferred"],
        ..BASE
    },
    Case {
        template: "spec: {topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: patient}}}]}",
        nodes: &[
            "",
            "spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}",
        ],
        residents: &["metadata: {labels: {app: patient}}"],
        fixes: &["Leave tainted nodes out of the spread"],
        ..BASE
    },
    Case {
        template: "spec: {topologySpreadConstraints: [{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, labelSelector: {}}]}",
        nodes: &[""],
        fixes: &["Make the spread over rack ScheduleAnyway"],
        ..BASE
    },
];

pub(crate) fn inside(text: &str) -> Value {
    yaml(&format!("{{{text}}}"))
}

/// A workload of any built-in kind, whose pods are labelled `app=NAME`.
pub(crate) fn workload(kind: &str, namespace: &str, name: &str, template: &str) -> Value {
    let labelled =
        overlay(pod(namespace, name, template), &json!({"metadata": {"labels": {"app": name}}}));
    let template =
        json!({"metadata": {"labels": labelled["metadata"]["labels"]}, "spec": labelled["spec"]});
    let (api_version, spec) = match kind {
        "Pod" => return labelled,
        "Job" => (
            "batch/v1",
            json!({"template": overlay(template, &inside("spec: {restartPolicy: Never}"))}),
        ),
        _ => ("apps/v1", json!({"selector": {"matchLabels": {"app": name}}, "template": template})),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

impl World {
    /// Runs a command that prints JSON, whatever it finds.
    #[track_caller]
    pub(crate) fn report(&self, args: &str) -> Value {
        let printed = self.berth(&format!("{args} -o json"));
        assert!(matches!(printed.code, Some(0 | 1)), "{}", printed.stderr);
        serde_json::from_str(&printed.stdout).unwrap()
    }

    /// Pastes a command into a shell, indented as it is printed.
    #[track_caller]
    fn paste(&self, command: &str) {
        let kubectl = locate(Program::Kubectl).unwrap();
        let path = format!("{}:{}", kubectl.parent().unwrap().display(), env::var("PATH").unwrap());
        self.command(Path::new("sh"))
            .env("PATH", path)
            .args(["-ec", &command.replace('\n', "\n  ")])
            .text()
            .unwrap();
    }

    #[track_caller]
    pub(crate) fn follow(&self, fix: &Value, manifest: &Value) {
        for command in items(&fix["commands"]) {
            self.paste(command.as_str().unwrap());
        }
        if let Some(edit) = fix["edit"].as_str() {
            let mut merge = self.kubectl_command("patch --local -f - -o json -p");
            let edited = merge.arg(edit).feed(&manifest.to_string()).unwrap();
            self.kubectl_command("replace --force -f -").feed(&edited).unwrap();
        }
    }

    #[track_caller]
    fn await_placed(&self, namespace: &str) {
        let is_placed = |pod: &Value| {
            pod["spec"]["nodeName"].is_string()
                && pod["status"]["conditions"][0]["type"] == "PodScheduled"
        };
        self.until(&format!("pods -n {namespace} -l app=patient"), |all| {
            items(&all["items"]).iter().any(is_placed)
        });
    }
}

#[test]
fn every_fix_gets_its_pod_scheduled() {
    let world = World::new("fixes");
    let _operator = world.operator("");
    for (number, case) in CASES.iter().enumerate() {
        for choice in 0..case.fixes.len() {
            let namespace = format!("case-{number}-{choice}");
            world.add_namespace(&namespace).unwrap();
            for (index, extra) in case.nodes.iter().enumerate() {
                world
                    .create("", &overlay(node(&format!("{namespace}-{index}")), &inside(extra)))
                    .object();
            }
            for (index, extra) in case.residents.iter().enumerate() {
                let pinned = json!({"spec": {"nodeName": format!("{namespace}-0")}});
                world.put(&overlay(pod(&namespace, &format!("resident-{index}"), extra), &pinned));
            }
            let manifest = workload(case.kind, &namespace, "patient", case.template);
            world.put(&manifest);
            if case.kind != "DaemonSet" {
                let is_stuck = |pod: &Value| pod["status"]["conditions"][0]["status"] == "False";
                world.until(&format!("pods -n {namespace}"), |all| {
                    items(&all["items"]).iter().any(is_stuck)
                });
            }

            let result =
                world.report(&format!("explain {}/patient -n {namespace}", case.kind))["results"]
                    [0]
                .take();
            let summaries: Vec<_> =
                items(&result["fixes"]).iter().map(|it| it["summary"].as_str().unwrap()).collect();
            let is_expected = summaries.len() == case.fixes.len()
                && summaries.iter().zip(case.fixes).all(|(it, start)| it.starts_with(start));
            assert!(is_expected, "case {number}: {result:#}");
            world.follow(&result["fixes"][choice], &manifest);
            world.await_placed(&namespace);

            world.run(&format!(
                "delete {},pods,nodes,placementprofiles --all -n {namespace} --force --wait=false",
                case.kind
            ));
        }
    }
}

#[test]
fn a_pod_from_before_its_profile_is_told_to_start_again() {
    let world = World::new("fix-restart");
    world.create("", &overlay(node("gpu"), &inside(TAINTED))).object();
    let manifest = workload("Deployment", "default", "patient", "");
    world.put(&manifest);
    world.until("pods", |all| !items(&all["items"]).is_empty());
    let _operator = world.operator("");
    // Otherwise the operator would replace the pod itself.
    world.settle(&crate::nodes::cluster("paused: true"), "InSync");
    // The node selector is what keeps this from being repaired in place.
    world.put_profile(&profile(
        "default",
        "gpu",
        "nodeSelector: {pool: gpu}, tolerations: [{key: dedicated, operator: Exists}]",
    ));

    let fixes = world.report("explain deploy/patient")["results"][0]["fixes"].take();
    assert_eq!(items(&fixes).len(), 1, "{fixes}");
    assert_contains(fixes[0]["summary"].as_str().unwrap(), "Delete the pod");
    world.follow(&fixes[0], &manifest);
    world.await_placed("default");
}
