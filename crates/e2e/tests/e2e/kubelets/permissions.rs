//! The chart's roles against the API server's audit log, with every feature in use.

use std::collections::BTreeSet;

use anyhow::ensure;
use serde_json::{Value, json};
use xtask::{
    cluster::text,
    command::eventually,
    story,
    supervisor::{await_accepted, policy},
};

use crate::{
    fixes::workload,
    kubelets::{Installed, moves::deployment},
    nodes::{cluster, pool},
    world::{World, items, name, overlay, pod, profile, yaml},
};

/// Each `verb resource` that the chart's own roles give an account.
fn granted(world: &World, account: &str) -> BTreeSet<String> {
    let own = ["clusterrole", "role"]
        .map(|kind| world.get(&format!("{kind} {account} -n berth-system")).unwrap());
    let rules = own.iter().flat_map(|it| items(&it["rules"]));
    let pairs = |rule| -> Vec<String> {
        let rule: &Value = rule;
        items(&rule["verbs"])
            .iter()
            .flat_map(|verb| {
                items(&rule["resources"])
                    .iter()
                    .map(move |it| format!("{} {}", text(verb), text(it)))
            })
            .collect()
    };
    rules.flat_map(pairs).collect()
}

/// Each that it has used, and each that it was refused.
fn requested(world: &World, account: &str) -> [BTreeSet<String>; 2] {
    let (mut used, mut refused) = (BTreeSet::new(), BTreeSet::new());
    let subject = format!("system:serviceaccount:berth-system:{account}");
    for event in world.audit_log().unwrap().iter().filter(|it| it["user"]["username"] == subject) {
        let (object, code) = (&event["objectRef"], &event["responseStatus"]["code"]);
        let resource = format!("{}/{}", text(&object["resource"]), text(&object["subresource"]));
        let request = |verb: &str| format!("{verb} {}", resource.trim_end_matches('/'));
        if event["annotations"]["authorization.k8s.io/decision"] == "forbid" {
            &mut refused
        } else {
            &mut used
        }
        .insert(request(text(&event["verb"])));
        // A server-side apply that creates its object needs both verbs.
        used.extend((code == 201).then(|| request("create")));
    }
    [used, refused]
}

/// Evictions that lead the operator to each other kind that it reads, and to delete a replacement.
fn hold_other_evictions(world: &World) {
    world.add_namespace("shop").unwrap();
    world.put_profile(&profile("shop", "surge", "eviction: {strategy: Surge}"));
    let storage = "accessModes: [ReadWriteMany], storageClassName: ''";
    world.put(&yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: data}}, spec: {{{storage}, capacity: {{storage: 1}}, hostPath: {{path: /tmp}}}}}}"
    )));
    world.put(&yaml(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data, namespace: shop}}, spec: {{{storage}, volumeName: data, resources: {{requests: {{storage: 1}}}}}}}}"
    )));
    let quick = "spec: {terminationGracePeriodSeconds: 1}";
    let mut controller = workload("ReplicationController", "shop", "old", quick);
    (controller["apiVersion"], controller["spec"]["selector"]) =
        ("v1".into(), json!({"app": "old"}));
    world.put(&controller);
    world.put(&workload("StatefulSet", "shop", "db", quick));
    let slow =
        deployment("web", 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]");
    world
        .put(&overlay(slow, &yaml("spec: {minReadySeconds: 3600, progressDeadlineSeconds: 7200}")));

    let pods = world.await_ready(3);
    world.await_counts("surge", 3, 0);
    for (pod, reason) in
        pods.iter().zip(["EvictionAllowed", "EvictionAllowed", "ReplacementStarted"])
    {
        // The replica that answers may be a moment behind the leader.
        world.await_surge_webhook(pod);
        world.ask_to_evict(pod, &Value::Null);
        world.await_event(name(pod), reason);
    }
    world.run("delete placementprofile surge");
    world.until("pods -n shop -l app=web", |list| items(&list["items"]).len() == 1);
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn every_feature_works_under_the_charts_roles_and_every_permission_is_used() {
    let world = Installed::local("permissions");
    world.run("delete secret/berth-webhook-tls lease/berth -n berth-system");

    story::long_calls(&world, |_, _| ()).unwrap();
    world
        .dry_run(&pod("default", "app", "metadata: {annotations: {berth.dev/profile: absent}}"))
        .refusal();

    // A Pending pod is replaced, and after an edit its successor is compared with its template.
    world.put(&workload(
        "Deployment",
        "default",
        "waiting",
        "spec: {nodeSelector: {absent: label}}",
    ));
    world.until("pods -l app=waiting", |all| !items(&all["items"]).is_empty());
    let slow = |longest| {
        profile(
            "default",
            "slow",
            &format!(
                "podSelector: {{matchLabels: {{app: waiting}}}}, termination: {{longestRequest: {longest}}}"
            ),
        )
    };
    world.put_profile(&slow("2m"));
    world.await_counts("slow", 1, 0);
    world.put_profile(&slow("1m"));
    world.await_counts("slow", 0, 1);

    story::safe_drain(&world, |_, _| ()).unwrap();
    hold_other_evictions(&world);

    world.run("label node node-3 pool=evicting");
    world.put(&pod("default", "resident", "spec: {nodeName: node-3}"));
    world.settle(
        &pool(
            "evicting",
            "taints: [{key: a, effect: NoExecute}], labels: {b: c}, deletionPolicy: Revert",
        ),
        "EvictionWithheld",
    );
    world.run("delete placementpool evicting");
    world.settle(&cluster("pinnedPods: {action: Warn}"), "InSync");
    world.dry_run(&pod("default", "app", "spec: {nodeName: node-1}")).object();

    world.put_config_map("priorities: [{name: MostRequestedPriority, weight: 1}]");
    world.put(&policy(
        "binpack",
        &json!({"replicas": 1, "configMapRef": {"name": "scheduler-policy"}}),
    ));
    await_accepted(&world, "binpack", "Applied").unwrap();
    world.place("binpack", 1);

    for account in ["berth", "berth-scheduler"] {
        let granted = granted(&world, account);
        let are_exact = || {
            let [used, refused] = requested(&world, account);
            let unused: Vec<_> = granted.difference(&used).collect();
            ensure!(
                unused.is_empty() && refused.is_empty(),
                "unused: {unused:?}, refused: {refused:?}"
            );
            Ok(())
        };
        eventually(account, are_exact).unwrap();
    }
}
