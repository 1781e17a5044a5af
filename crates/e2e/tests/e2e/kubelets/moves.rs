//! Drains, restarts and `berth evict`, on nodes that run containers.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    fixes::workload,
    kubelets::Installed,
    plans::{affected, scaled},
    questions::outline,
    world::{World, assert_contains, is_ready, items, overlay, pod, profile, prose, stamp},
};

const QUICK: &str = "terminationGracePeriodSeconds: 1";

pub(crate) fn deployment(name: &str, replicas: u32, spec: &str) -> Value {
    scaled(workload("Deployment", "shop", name, &format!("spec: {{{QUICK}, {spec}}}")), replicas)
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

impl World {
    /// Waits until `shop` has exactly this many pods, all of them Ready.
    #[track_caller]
    pub(crate) fn await_ready(&self, count: usize) -> Vec<Value> {
        let is_serving =
            |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null() && is_ready(pod);
        let all = self.until("pods -n shop", |all| {
            items(&all["items"]).len() == count && items(&all["items"]).iter().all(is_serving)
        });
        items(&all["items"]).to_vec()
    }

    pub(crate) fn pods_on(&self, node: &str) -> BTreeSet<String> {
        let pods =
            self.list(&format!("pods -n shop --field-selector spec.nodeName={node}")).unwrap();
        pods.iter().map(|pod| text(&pod["metadata"]["name"])).collect()
    }

    /// Creates workloads while `node` is the only one open.
    pub(crate) fn fill(&self, node: &str, workloads: &[Value], pods: usize) {
        let others = format!("-l kubernetes.io/hostname!={node}");
        self.add_namespace("shop").unwrap();
        self.run(&format!("cordon {others}"));
        for it in workloads {
            self.put(it);
        }
        self.await_ready(pods);
        self.run(&format!("uncordon {others}"));
        self.until("nodes", |all| {
            items(&all["items"]).iter().all(|it| it["spec"]["taints"].is_null())
        });
    }

    pub(crate) fn budget(&self, app: &str, least: u32, allowed: u32) {
        self.run(&format!("create pdb {app} -n shop --selector app={app} --min-available {least}"));
        self.until(&format!("pdb -n shop {app}"), |it| {
            it["status"]["currentHealthy"] == least + allowed
        });
    }
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_drain_a_taint_and_a_lost_label_go_as_planned() {
    let world = Installed::local("moves-plan");
    world.run("label node node-1 disk=big");
    let workloads = [
        deployment("rolling", 3, ""),
        deployment("guarded", 1, ""),
        deployment("pinned", 1, "nodeName: node-1"),
        deployment(
            "choosy",
            1,
            "nodeSelector: {disk: big}, tolerations: [{key: repair, operator: Exists}]",
        ),
    ];
    world.fill("node-1", &workloads, 6);
    world.budget("rolling", 2, 1);
    world.budget("guarded", 1, 0);
    world.budget("choosy", 1, 0);

    // One budget lets its pods go one by one, and the other two hold the drain up.
    let (before, plan) =
        (world.pods_on("node-1"), world.report("plan --drain --node node-1 -n shop"));
    let (evicted, held) = (affected(&plan, "Evicted"), affected(&plan, "BudgetViolated"));
    assert_eq!(
        (evicted.len(), held.len(), affected(&plan, "WouldMove").len()),
        (4, 2, 3),
        "{plan:#}"
    );
    assert_contains(&plan.to_string(), "it would come straight back, as replicaset/pinned-");
    let mut drain = world.kubectl_command("drain node-1 --pod-selector app");
    let mut drain = world.spawn("drain", &mut drain).unwrap();
    world.until("pods -n shop", |all| {
        items(&all["items"]).iter().all(|it| !evicted.contains(&text(&it["metadata"]["name"])))
    });
    world.await_ready(6);
    drain.kill().unwrap();
    let after = world.pods_on("node-1");
    assert_eq!((&before & &after, after.len()), (held, 3));
    world.run("uncordon node-1");

    // A taint asks no budget.
    world.run("delete deployment -n shop pinned --cascade=foreground");
    let plan = world.report("plan --taint repair:NoExecute --node node-1 -n shop");
    let expected = ["Outage", "Evicted", "BudgetViolated", "WouldMove"]
        .map(|it| format!("{it} deployment/guarded"));
    assert_eq!(outline(&plan["effects"]), expected);
    world.run("taint node node-1 repair:NoExecute");
    world.until("pods -n shop -l app=guarded", |all| {
        items(&all["items"]).iter().all(|it| it["spec"]["nodeName"] != "node-1")
    });

    // Without its label a pod runs on, until the kubelet restarts.
    let plan = world.report("plan --label disk- --node node-1 -n shop");
    assert_eq!(
        outline(&plan["effects"]),
        ["CannotReturn deployment/choosy", "FailsOnRestart deployment/choosy"]
    );
    world.run("label node node-1 disk-");
    assert_eq!(&world.pods_on("node-1"), &affected(&plan, "FailsOnRestart"));
    world.await_ready(5);
    world.restart_kubelet("node-1").unwrap();
    let choosy = format!("pod -n shop {}", text(&plan["effects"][0]["name"]));
    world.until(&choosy, |pod| {
        pod["status"]["phase"] == "Failed" && pod["status"]["reason"] == "NodeAffinity"
    });
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn evict_restarts_evicts_and_skips_and_budgets_hold() {
    let world = Installed::local("moves-evict");
    let workloads = [
        deployment("behind", 2, "tolerations: [{key: reserved, operator: Exists}]"),
        deployment("guarded", 2, ""),
        deployment("homeless", 1, "nodeSelector: {kubernetes.io/hostname: node-1}"),
        pod("shop", "orphan", &format!("spec: {{{QUICK}}}")),
    ];
    world.fill("node-1", &workloads, 6);
    world.run("create pdb guarded -n shop --selector app=guarded --max-unavailable 0");
    world.until("pdb -n shop guarded", |it| it["status"]["currentHealthy"] == 2);
    world.run("taint node node-1 reserved:NoSchedule");
    world.put_profile(&profile(
        "shop",
        "slow",
        "podSelector: {matchLabels: {app: behind}}, termination: {longestRequest: 3s}",
    ));

    let before = world.pods_on("node-1");
    let steps = world.report("evict -n shop")["steps"].take();
    let steps: Vec<_> = items(&steps)
        .iter()
        .map(|it| format!("{} {}", text(&it["action"]), text(&it["workload"])))
        .collect();
    assert_eq!(
        steps,
        [
            "Restart deployment/behind",
            "Skip deployment/guarded",
            "Skip deployment/guarded",
            "Skip deployment/homeless",
            "Skip pod/orphan"
        ]
    );
    let preview = prose(&world.berth("evict -n shop").stdout);
    for part in [
        "it has no owner",
        "its replacement would fit no node",
        "PodDisruptionBudget guarded allows no disruption even when all of its pods are Ready",
        "Nothing has been changed",
    ] {
        assert_contains(&preview, part);
    }

    let held = world.berth("evict -n shop --type Misplaced --yes");
    assert_eq!((held.code, world.pods_on("node-1")), (Some(1), before));

    assert_eq!(world.berth("evict -n shop --profile slow --yes").code, Some(0));
    let stamped = world.await_ready(6).iter().filter(|pod| stamp(pod).starts_with("slow@")).count();
    assert_eq!(stamped, 2);

    // With no budget and no surge, --max-unavailable is what keeps one of the two pods Ready.
    world.run("delete pdb -n shop guarded");
    let no_surge = json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}});
    world.patch("deployment -n shop guarded", &no_surge).unwrap();
    let fewest = world.fewest_ready("deployment", "guarded", || {
        assert_contains(
            &world.berth("evict -n shop --node node-1 --max-unavailable 1 --yes").stdout,
            "Done, but for 2 pods left alone.",
        );
    });
    assert_eq!(fewest, 1);
    assert_eq!(
        outline(&world.report("audit -n shop")["findings"]),
        ["Misplaced deployment/homeless", "Misplaced pod/orphan"]
    );
    world.berth("evict -n shop --force --yes");
    assert_eq!(
        outline(&world.report("audit -n shop")["findings"]),
        ["Misplaced deployment/homeless"]
    );
}

/// Stands in for longhorn-manager: wherever one of its pods runs, it keeps a pod pinned.
fn manage_instances(world: &World, is_stubborn: &AtomicBool, is_over: &AtomicBool) {
    while !is_over.load(Ordering::Relaxed) {
        let pods = world.list("pods -n shop").unwrap();
        let managers = pods.iter().filter(|pod| {
            pod["metadata"]["labels"]["app"] == "longhorn-manager"
                && pod["metadata"]["deletionTimestamp"].is_null()
        });
        let nodes = managers.filter_map(|it| it["spec"]["nodeName"].as_str());
        let nodes: BTreeSet<_> =
            nodes.chain(is_stubborn.load(Ordering::Relaxed).then_some("node-3")).collect();
        for node in nodes {
            let name = format!("instance-manager-{node}");
            if pods.iter().any(|pod| pod["metadata"]["name"] == name) {
                continue;
            }
            let owner = json!({"apiVersion": "longhorn.io/v1beta2", "kind": "InstanceManager", "name": name, "uid": node});
            let metadata = json!({"labels": {"longhorn.io/component": "instance-manager"}, "ownerReferences": [owner]});
            let pinned = overlay(
                pod("shop", &name, &format!("spec: {{{QUICK}, nodeName: {node}}}")),
                &json!({"metadata": metadata}),
            );
            world.apply_object_as("longhorn-manager", &pinned).unwrap();
        }
        thread::sleep(Duration::from_millis(200));
    }
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn longhorns_pods_are_explained_and_then_moved_off_a_tainted_node() {
    let world = Installed::local("moves-longhorn");
    world.add_namespace("shop").unwrap();
    world.put(&workload("DaemonSet", "shop", "longhorn-manager", &format!("spec: {{{QUICK}}}")));
    let (is_over, is_stubborn) = (AtomicBool::new(false), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| manage_instances(&world, &is_stubborn, &is_over));
        // Even a panic must stop the other thread, or the scope would wait for it forever.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            longhorn_story(&world, &is_stubborn);
        }));
        is_over.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn longhorn_story(world: &World, is_stubborn: &AtomicBool) {
    world.await_ready(6);
    let plan = world.report("plan --taint dedicated=db:NoSchedule --node node-3 -n shop");
    assert_eq!(outline(&plan["effects"]), ["CannotReturn daemonset/longhorn-manager"]);
    world.run("taint node node-3 dedicated=db:NoSchedule");

    let explained = prose(&world.berth("explain pod/instance-manager-node-3 -n shop").stdout);
    assert_contains(
        &explained,
        "longhorn-manager (for instancemanager/instance-manager-node-3) pinned it with nodeName, bypassing the taint dedicated=db:NoSchedule",
    );
    assert_contains(&explained, "its taint-toleration setting to dedicated=db:NoSchedule");
    let findings = world.report("audit -n shop")["findings"].take();
    assert_eq!(
        outline(&findings),
        ["Misplaced daemonset/longhorn-manager", "Pinned instancemanager/instance-manager-node-3"]
    );

    let uids = || world.run("get pods -n shop -o jsonpath={..metadata.uid}");
    let (before, held) = (uids(), world.berth("evict -n shop --yes"));
    assert_contains(&held.stdout, "kubectl patch -n shop nodes.longhorn.io node-3");
    assert_contains(&held.stdout, "--longhorn-replicas-moved");
    assert_eq!((held.code, &uids()), (Some(1), &before));

    // With its manager still on the node, evicting the pinned pod would do no good.
    let futile = world.berth("evict -n shop --type Pinned --longhorn-replicas-moved --yes");
    assert_contains(
        &prose(&futile.stdout),
        "it would come straight back, since pod shop/longhorn-manager-",
    );
    assert_eq!((futile.code, uids()), (Some(1), before));

    let moved = world.berth("evict -n shop --longhorn-replicas-moved --yes");
    assert_eq!(moved.code, Some(0), "{}", moved.stdout);
    assert_eq!(world.pods_on("node-3"), BTreeSet::new());
    assert_eq!(world.berth("audit -n shop").code, Some(0));

    // A manager that Berth cannot see is found out when the pod comes back.
    is_stubborn.store(true, Ordering::Relaxed);
    world.await_ready(5);
    let undone = world.berth("evict -n shop --longhorn-replicas-moved --yes");
    assert_eq!(undone.code, Some(1));
    assert_contains(
        &prose(&undone.stdout),
        "came back to node-3 as instance-manager-node-3, created by longhorn-manager",
    );
}
