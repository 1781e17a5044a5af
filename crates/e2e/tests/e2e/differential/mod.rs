//! `berth explain` against the real kube-scheduler and API server, on seeded random clusters.

mod cluster;
mod devices;
mod dice;
mod oracle;
mod pods;
mod quotas;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use berth_core::model::release::Release;
use serde_json::{Value, json};
use xtask::{
    cluster::{Cluster, text},
    command::Run,
};

use self::{dice::Dice, oracle::Verdicts};
use crate::{
    configurations::release,
    world::{IS_FULL, World, items},
};

const CANDIDATES: usize = if IS_FULL { 600 } else { 200 };
/// How many must fit some nodes and not others. About half do.
const LEAST_TELLING: usize = CANDIDATES * 2 / 5;
const RESIDENTS: usize = 56;
const NOMINEES: usize = 6;

/// Switches on what Kubernetes 1.34 has of the features that are on by default in 1.37.
const LATER_DEFAULTS: &str =
    "--feature-gates=DRAExtendedResource=true,DRADeviceTaints=true,DRAPartitionableDevices=true";

/// Before this, the API for devices is off, and has another form.
fn has_devices() -> bool {
    release() >= Release(34)
}

/// All but `NodeName`, which no scheduler ever gets to apply: it is not given pods that have one.
const FILTERS: [&str; 12] = [
    "SchedulingGates",
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "InterPodAffinity",
    "PodTopologySpread",
    "VolumeBinding",
    "VolumeZone",
    "VolumeRestrictions",
    "NodeVolumeLimits",
];

fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

/// Builds a cluster, and gives the manifests of the pods that are to be checked.
fn populate(world: &World, dice: &mut Dice) -> Vec<Value> {
    let create = |objects: &[Value]| {
        world.kubectl_command("create --validate=false -f -").feed(&list(objects)).unwrap()
    };
    create(&[cluster::fixtures(), cluster::nodes(dice), cluster::volumes(dice)].concat());
    for namespace in cluster::NAMESPACES {
        world.until(&format!("serviceaccount -n {namespace} default"), |_| true);
    }
    let mut residents: Vec<_> =
        (0..RESIDENTS).map(|index| pods::resident(dice, &format!("r{index}"))).collect();
    let mut candidates: Vec<_> =
        (0..CANDIDATES).map(|index| pods::candidate(dice, &format!("p{index}"))).collect();
    let mut nominees: Vec<_> =
        (0..NOMINEES).map(|index| pods::nominee(dice, &format!("w{index}"))).collect();
    // Early patches of 1.33 put two sidecars with one host port on a node, which Berth calls a clash.
    if release() == Release(33) {
        residents
            .iter_mut()
            .chain(&mut candidates)
            .chain(&mut nominees)
            .for_each(pods::close_sidecar_ports);
    }
    if has_devices() {
        create(&devices::objects(dice));
        devices::allocate(world, dice);
        for pod in &mut candidates {
            pods::add_devices(dice, pod);
        }
    }
    create(&[&residents[..], &nominees, &candidates].concat());

    let target = |pod: &Value| {
        format!("pod -n {} {}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
    };
    for pod in &nominees {
        let status = json!({"status": {"nominatedNodeName": cluster::node_name(dice)}});
        world.patch(&format!("{}/status", target(pod)), &status).unwrap();
    }
    for (second, pod) in residents.iter().enumerate() {
        let target = target(pod);
        // Of two victims with one priority, the older is spared.
        let started = json!({"status": {"startTime": format!("2026-01-01T00:00:{second:02}Z")}});
        world.patch(&format!("{target}/status"), &started).unwrap();
        let resizing = |reason: &str| {
            let held = json!({"name": "app0", "image": "none", "imageID": "", "ready": true, "restartCount": 0, "resources": {"requests": {"cpu": "900m"}}});
            let condition = (!reason.is_empty())
                .then(|| json!([{"type": "PodResizePending", "status": "True", "reason": reason}]));
            json!({"conditions": condition, "containerStatuses": [held]})
        };
        let status = match dice.below(16) {
            // With no kubelet to finish the job, it is Terminating for good.
            0 | 1 => {
                world.run(&format!("delete {target} --wait=false"));
                continue;
            }
            2 | 3 => json!({"phase": dice.pick(&["Succeeded", "Failed"])}),
            4 => resizing("Deferred"),
            5 => resizing("Infeasible"),
            6 => resizing(""),
            _ => continue,
        };
        world.patch(&format!("{target}/status"), &json!({"status": status})).unwrap();
    }

    let volumes =
        residents.iter().chain(&candidates).flat_map(|pod| items(&pod["spec"]["volumes"]));
    let claims = volumes.filter(|it| !it["ephemeral"].is_null()).count()
        + cluster::NAMESPACES.len() * cluster::CLAIMS as usize;
    let is_settled = |claim: &Value| {
        claim["spec"]["volumeName"].is_null() || claim["status"]["phase"] == "Bound"
    };
    world.until("pvc -A", |all| {
        items(&all["items"]).len() == claims && items(&all["items"]).iter().all(is_settled)
    });
    world.until("pods -A", |all| !items(&all["items"]).iter().any(devices::awaits_a_claim));
    world.until("pdb -n red db", |it| it["status"]["observedGeneration"] == 1);
    candidates
}

/// Whether several bound pods use a claim with the name of a `ReadWriteOncePod` one that keeps a pod
/// Pending. Preemption takes any one of them for its holder, even in another namespace.
fn has_ambiguous_holder(result: &Value, pods: &[Value]) -> bool {
    let reasons = items(&result["nodes"]).iter().flat_map(|it| items(&it["reasons"]));
    let mut claims = reasons.filter_map(|it| {
        let rest = text(&it["message"]).strip_prefix("PersistentVolumeClaim ")?;
        Some(rest.split_once(" is ReadWriteOncePod")?.0)
    });
    claims.any(|claim| {
        let bound = pods.iter().filter(|it| it["spec"]["nodeName"].is_string());
        let volumes = bound.flat_map(|it| items(&it["spec"]["volumes"]));
        volumes.filter(|it| it["persistentVolumeClaim"]["claimName"] == claim).count() > 1
    })
}

#[track_caller]
fn assert_agrees(world: &World, args: &str, oracle: &Verdicts) -> Vec<Value> {
    let printed = world.berth(&format!("explain -o json {args}"));
    let in_doubt = "which Berth could not tell";
    let status = if printed.stdout.contains(in_doubt) { 2 } else { 1 };
    assert_eq!(printed.code, Some(status), "{}", printed.stderr);
    let mut results =
        items(&serde_json::from_str::<Value>(&printed.stdout).unwrap()["results"]).to_vec();
    results.retain(|it| text(&it["name"]).starts_with('p'));
    assert_eq!(results.len(), CANDIDATES);
    let pods = world.list("pods -A").unwrap();
    let metadata = pods.iter().map(|it| &it["metadata"]);
    let uids: BTreeMap<_, _> = metadata
        .map(|it| (format!("{}/{}", text(&it["namespace"]), text(&it["name"])), text(&it["uid"])))
        .collect();

    for result in &results {
        let (name, preemption) = (text(&result["name"]), &result["preemption"]);
        let expected = &oracle[name];
        let context = || {
            let spec = pods
                .iter()
                .find(|it| it["metadata"]["name"] == name)
                .map(|it| it["spec"].to_string());
            format!(
                "explain {args} (left) and the scheduler differ on {}\n{result}",
                spec.unwrap_or_default()
            )
        };
        if expected.is_error {
            let is_in_doubt = text(&result["summary"]).contains(in_doubt);
            assert!(result["hasProblem"] == true || is_in_doubt, "{}", context());
            continue;
        }
        let feasible: BTreeSet<String> =
            serde_json::from_value(result["feasibleNodes"].clone()).unwrap();
        assert_eq!(feasible, expected.feasible, "{}", context());
        // The extender has turned every node down, so only here did the scheduler have to preempt.
        if feasible.is_empty() && !has_ambiguous_holder(result, &pods) {
            let victims = items(&preemption["victims"]).iter().map(|it| uids[text(it)].to_owned());
            let victims = preemption.is_object().then(|| victims.collect::<BTreeSet<_>>());
            let on_that_node = expected.victims.get(text(&preemption["node"]));
            assert_eq!(
                victims.as_ref(),
                on_that_node.or(expected.victims.values().next()),
                "{}",
                context()
            );
            assert_eq!(victims.is_some(), on_that_node.is_some(), "{}", context());
        }
    }
    results
}

fn agrees_with_the_scheduler(seed: u8, gates: Option<&str>) {
    // With the gate for device taints, the scheduler waits for their alpha API.
    let flags: Vec<_> = gates
        .into_iter()
        .flat_map(|it| [it, "--runtime-config=resource.k8s.io/v1alpha3=true"])
        .collect();
    // Not a borrowed one: every seed uses the same names, and PVCs may not settle when they recur.
    let world =
        World::from(Cluster::control_plane_with(&format!("differential-{seed}"), &flags).unwrap());
    let candidates = populate(&world, &mut Dice::new(seed));
    let oracle = oracle::consult(&world, gates);
    let errors = oracle.values().filter(|it| it.is_error).count();
    assert!(errors < CANDIDATES / 20, "the scheduler ended in an error for {errors} pods");
    let results = assert_agrees(&world, "pods -A", &oracle);

    // A filter decides when it alone keeps a pod off a node.
    let nodes = results.iter().flat_map(|it| items(&it["nodes"]));
    let plugins = nodes.map(|node| {
        items(&node["reasons"])
            .iter()
            .filter_map(|it| it["plugin"].as_str())
            .collect::<BTreeSet<_>>()
    });
    let deciding: BTreeSet<_> = plugins.filter(|it| it.len() == 1).flatten().collect();
    assert_eq!(
        deciding,
        FILTERS.into_iter().chain(has_devices().then_some("DynamicResources")).collect()
    );
    let preempting = results.iter().filter(|it| it["preemption"].is_object()).count();
    assert!(preempting >= 5, "only {preempting} pods would preempt");
    let nominated = world
        .list("pods -A")
        .unwrap()
        .into_iter()
        .filter(|it| it["status"]["nominatedNodeName"].is_string());
    assert_eq!(nominated.count(), NOMINEES);
    let partly = oracle
        .values()
        .filter(|it| (1..cluster::NODES as usize).contains(&it.feasible.len()))
        .count();
    assert!(partly > LEAST_TELLING, "only {partly} pods fit some nodes and not others");

    let saved = |name: &str, text: &str| {
        let file = world.folder().join(name);
        fs::write(&file, text).unwrap();
        file.display().to_string()
    };
    // As manifests, they have yet to be given all that admission gave the stored pods.
    assert_agrees(&world, &format!("-f {}", saved("candidates.json", &list(&candidates))), &oracle);

    let devices = if has_devices() {
        ",deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates"
    } else {
        ""
    };
    let kinds = format!(
        "nodes,pods,namespaces,pdb,pv,pvc,storageclasses,csinodes,csidrivers,csistoragecapacities,volumeattachments{devices}"
    );
    let snapshot = match seed % 4 {
        0 => world.berth("snapshot").stdout,
        1 => world.berth("snapshot -o yaml").stdout,
        2 => world.run(&format!("get {kinds} -A -o json --show-managed-fields")),
        _ => world.run(&format!("get {kinds} -A -o yaml")),
    };
    assert_agrees(&world, &format!("pods -A --snapshot {}", saved("snapshot", &snapshot)), &oracle);
}

#[test]
fn explain_agrees_with_the_scheduler_on_a_random_cluster() {
    agrees_with_the_scheduler(seed(), None);
}

fn seed() -> u8 {
    std::env::var("BERTH_TEST_SEED").map_or(0, |it| it.parse().unwrap())
}

#[test]
fn explain_agrees_with_the_scheduler_with_the_feature_gates_of_later_versions() {
    agrees_with_the_scheduler(
        seed().wrapping_add(101),
        (release() == Release(34)).then_some(LATER_DEFAULTS),
    );
}

#[test]
#[cfg_attr(not(feature = "full"), ignore = "needs --full")]
fn explain_agrees_with_the_scheduler_on_two_more() {
    (2..=3).for_each(|seed| agrees_with_the_scheduler(seed, None));
}
