//! Drains under steady traffic, by kubectl and by `berth drain`.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use xtask::{
    calls::{Answer, Call},
    cluster::{Process, Signal, text},
    command::Run,
    image, traffic,
};

use super::{Installed, LOCAL_CLUSTERS};
use crate::{
    fixes::workload,
    nodes::pool,
    plans::{affected, scaled},
    surges::is_spare,
    world::{
        Printed, World, assert_contains, berth, is_ready, items, name, overlay, profile, prose,
        yaml,
    },
};

/// A server that takes requests for a while after its deletion, as it must for kube-proxy's sake.
fn server(kind: &str, name: &str, spec: &str) -> Value {
    let container = format!(
        "{{name: app, image: '{}', env: [{{name: fault, value: quit}}], lifecycle: {{preStop: {{sleep: {{seconds: 6}}}}}},
          readinessProbe: {{tcpSocket: {{port: 8080}}, initialDelaySeconds: 1, periodSeconds: 1}}}}",
        image::FUNCTION
    );
    workload(kind, "shop", name, &format!("spec: {{containers: [{container}], {spec}}}"))
}

/// One that is gone a second after its deletion, and takes a few to be Ready.
fn abrupt(name: &str, spec: &str) -> Value {
    let mut deployment =
        server("Deployment", name, &format!("terminationGracePeriodSeconds: 1, {spec}"));
    let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
    container.as_object_mut().unwrap().remove("lifecycle");
    container["readinessProbe"]["initialDelaySeconds"] = 4.into();
    deployment
}

fn service(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": "shop", "name": name},
        "spec": {"selector": {"app": name}, "ports": [{"port": 8080}]},
    })
}

/// A cluster with no operator.
fn without_berth(name: &str) -> World {
    let world = World::borrow(&LOCAL_CLUSTERS, name);
    world.add_namespace("shop").unwrap();
    world
}

impl World {
    fn only_pod(&self, app: &str) -> Value {
        let list =
            self.until(&format!("pods -n shop -l app={app}"), |it| items(&it["items"]).len() == 1);
        list["items"][0].clone()
    }

    fn await_spare(&self, app: &str) -> Value {
        let is_it = |pod: &&Value| is_spare(pod) && pod["metadata"]["deletionTimestamp"].is_null();
        let spare = |list: &Value| items(&list["items"]).iter().find(is_it).cloned();
        spare(&self.until(&format!("pods -n shop -l app={app}"), |list| spare(list).is_some()))
            .unwrap()
    }

    fn cordoned(&self) -> Vec<String> {
        let nodes = self.list("nodes").unwrap();
        nodes
            .iter()
            .filter(|it| it["spec"]["unschedulable"] == true)
            .map(|it| name(it).to_owned())
            .collect()
    }

    #[track_caller]
    fn drain(&self, args: &[&str], code: i32) -> String {
        let printed: Printed =
            self.command(berth()).arg("drain").args(args).attempt("").unwrap().into();
        assert_eq!(printed.code, Some(code), "{}{}", printed.stdout, printed.stderr);
        prose(&printed.stdout)
    }

    fn start_drain(&self, log: &str, node: &str) -> Process {
        self.spawn(log, self.command(berth()).args(["drain", node, "--yes"])).unwrap()
    }

    /// The name of the operator's pod that holds the Lease.
    fn leading_pod(&self, other_than: &str) -> String {
        let holder = |lease: &Value| {
            text(&lease["spec"]["holderIdentity"]).split('_').next().unwrap().to_owned()
        };
        holder(
            &self.until("lease -n berth-system berth", |it| {
                !["", other_than].contains(&&*holder(it))
            }),
        )
    }
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn kubectl_drain_loses_no_request_with_the_profile_though_the_leader_is_drained_and_then_killed() {
    let world = Installed::local("drain-kubectl");
    let leader = world.leading_pod("");
    let node =
        text(&world.get(&format!("pod -n berth-system {leader}")).unwrap()["spec"]["nodeName"])
            .to_owned();
    world.add_namespace("shop").unwrap();
    let covered = "podSelector: {matchExpressions: [{key: app, operator: In, values: [kept, db]}]}";
    world.put_profile(&profile(
        "shop",
        "surge",
        &format!("{covered}, eviction: {{strategy: Surge}}"),
    ));
    world.run("label nodes --all open=yes");
    let objects = [
        server("Deployment", "kept", "nodeSelector: {open: 'yes'}"),
        abrupt("dropped", ""),
        scaled(server("StatefulSet", "db", ""), 2),
        service("kept"),
        service("dropped"),
        service("db"),
    ];
    world.fill(&node, &objects, 4);
    // It holds the pod in the moment before the API server hears that a killed replica is gone.
    world.budget("kept", 1, 0);

    let plan = world.report(&format!("plan --drain --node {node}"));
    assert_eq!(affected(&plan, "Outage"), [name(&world.only_pod("dropped")).to_owned()].into());
    assert!(affected(&plan, "BudgetViolated").is_empty(), "{plan:#}");
    world.run(&format!("drain {node} --pod-selector app=db --dry-run=server"));
    world.run(&format!("label nodes -l kubernetes.io/hostname!={node} open-"));

    let services = ["-n shop kept", "-n shop db", "-n shop dropped"];
    let ([kept, db, dropped], ()) = traffic::during(&world, services, || {
        let mut drain =
            world.spawn("drain", &mut world.kubectl_command(&format!("drain {node}")))?;
        drain.wait_for_log("to be Ready (0/3 nodes are available", 1)?;
        let second = world.leading_pod(&leader);
        world.until("pods -n shop -l app=db", |list| {
            let has_moved = |it: &&Value| is_ready(it) && it["spec"]["nodeName"] != *node;
            items(&list["items"]).iter().filter(has_moved).count() == 2
        });
        world.run("rollout status deployment -n berth-system berth --timeout 3m");
        world.kill_container("berth-system", &second)?;
        world.run("label nodes --all --overwrite open=yes");
        assert!(drain.wait()?, "{}", drain.log());
        Ok(())
    })
    .unwrap();
    assert!(kept.lost == 0 && db.lost == 0 && dropped.lost > 0, "{kept:?} {db:?} {dropped:?}");
    assert!(world.await_ready(4).iter().all(|it| !is_spare(it) && it["spec"]["nodeName"] != *node));
    world.assert_nothing_was_forbidden();
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn each_verdict_is_what_a_real_drain_comes_to() {
    let world = without_berth("drain-verdicts");
    let objects = [
        server("Deployment", "safe", ""),
        overlay(abrupt("recreated", ""), &yaml("spec: {strategy: {type: Recreate}}")),
        abrupt("scratch", "volumes: [{name: cache, emptyDir: {}}]"),
        abrupt("busy", ""),
        abrupt("forbidden", ""),
        abrupt("homeless", "nodeSelector: {kubernetes.io/hostname: node-1}"),
        service("safe"),
        service("recreated"),
    ];
    world.fill("node-1", &objects, 6);
    world.budget("safe", 1, 0);
    world.run("create pdb forbidden -n shop --selector app=forbidden --max-unavailable 0");
    world.until("pdb -n shop forbidden", |it| it["status"]["currentHealthy"] == 1);
    let busy = world.only_pod("busy");
    let call = Call::start(&world, &busy["status"]["podIP"]).unwrap().unwrap();
    world.run(&format!("annotate pod -n shop {} berth.dev/busy=1000", name(&busy)));

    let preview = world.report("drain node-1");
    let verdict = |it: &Value| {
        format!("{} {}", text(&it["workload"]).replace("deployment/", ""), text(&it["verdict"]))
    };
    assert_eq!(
        items(&preview["workloads"]).iter().map(verdict).collect::<Vec<_>>(),
        [
            "homeless NoRoom",
            "forbidden Blocked",
            "scratch DataLost",
            "recreated Downtime",
            "busy CallsCut",
            "safe Safe"
        ]
    );
    let flags = ["node-1", "--yes", "--allow-outage", "--delete-emptydir-data", "--interrupt"];
    let before = world.pods_on("node-1");
    assert_contains(&world.drain(&flags, 1), "Stopped after 0 of 1 node: node-1 cannot be emptied");
    assert_eq!((world.cordoned(), world.pods_on("node-1")), (Vec::new(), before));

    // Kubernetes agrees about the three that keep kubectl from finishing.
    let kubectl =
        |app: &str| world.kubectl(&format!("drain node-1 --pod-selector app={app} --timeout 1s"));
    assert_contains(&format!("{:#}", kubectl("scratch").unwrap_err()), "local storage");
    assert_contains(
        world.ask_to_evict(&world.only_pod("forbidden"), &Value::Null).refusal(),
        "disruption budget",
    );
    world.run("drain node-1 --pod-selector app=homeless");
    world.until("pods -n shop -l app=homeless", |it| {
        it["items"][0]["status"]["conditions"][0]["reason"] == "Unschedulable"
    });
    world.run("delete -n shop deployment/homeless pdb/forbidden");

    let services = ["-n shop safe", "-n shop recreated"];
    let ([safe, recreated], printed) =
        traffic::during(&world, services, || Ok(world.drain(&flags, 0))).unwrap();
    assert!(safe.lost == 0 && recreated.lost > 0, "{safe:?} {recreated:?}");
    assert_contains(&printed, "Downtime (1 workload, allowed by a flag)");
    assert_contains(&printed, "done node-1 is empty");
    assert_eq!(call.finish(), Answer::Lost);
    assert!(world.pods_on("node-1").is_empty() && !world.await_ready(5).iter().any(is_spare));
    assert!(
        world
            .list("deployments -n shop")
            .unwrap()
            .iter()
            .all(|it| it["metadata"]["generation"] == 1)
    );
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_walk_of_three_nodes_loses_no_request_and_goes_on_after_a_failure() {
    let world = without_berth("drain-walk");
    world.fill("node-1", &[server("Deployment", "web", ""), service("web")], 1);
    let (log, broken) = (world.folder().join("upgraded"), world.folder().join("broken"));
    fs::write(&broken, "node-2\n").unwrap();
    let command = format!(
        "echo $BERTH_NODE >> '{}'; ! grep -x $BERTH_NODE '{}'",
        log.display(),
        broken.display()
    );
    let walk = ["-l", "kubernetes.io/hostname", "--exec", &command, "--yes"];

    let ([web], moves) = traffic::during(&world, ["-n shop web"], || {
        let first = world.drain(&walk, 1);
        assert_contains(&first, "Stopped after 1 of 3 nodes: the command for node-2 failed");
        assert_eq!(world.cordoned(), ["node-2"]);
        fs::write(&broken, "")?;
        world.run("cordon node-3");
        let second = world.drain(&walk, 0);
        assert_contains(&second, "An earlier run has finished node-1.");
        Ok((first + &second).matches("done move pod shop/web-").count())
    })
    .unwrap();
    assert_eq!(web.lost, 0, "{web:?}");
    assert_eq!(fs::read_to_string(log).unwrap(), "node-1\nnode-2\nnode-2\nnode-3\n");
    // It had to leave the first node for one that was yet to be done, and then went to one that was.
    assert_eq!(moves, 2);
    assert_eq!(world.cordoned(), ["node-3"]);
    let nodes: BTreeMap<_, _> =
        world.list("nodes").unwrap().into_iter().map(|it| (name(&it).to_owned(), it)).collect();
    for (name, node) in nodes {
        assert!(
            !json!([node["metadata"]["annotations"], node["spec"]])
                .to_string()
                .contains("berth.dev"),
            "{name}"
        );
    }
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn a_drain_that_times_out_is_interrupted_or_is_killed_leaves_no_spare_pod_and_loses_none() {
    let world = without_berth("drain-interrupted");
    let open_gate = |pod: &Value| {
        let patch =
            json!({"status": {"conditions": [{"type": "example.com/open", "status": "True"}]}});
        let at = format!("pod -n shop {}", name(pod));
        world.until(&at, |it| it["status"]["phase"] == "Running");
        world
            .kubectl_command(&format!("patch {at} --subresource status -p"))
            .arg(patch.to_string())
            .text()
            .unwrap();
    };
    world.put(&server("Deployment", "web", "readinessGates: [{conditionType: example.com/open}]"));
    world.put(&service("web"));
    open_gate(&world.only_pod("web"));
    let old = world.await_ready(1).remove(0);
    let node = text(&old["spec"]["nodeName"]);
    let is_alone = || {
        let pods = world.list("pods -n shop").unwrap();
        let active = pods.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
        active.map(name).eq([name(&old)])
    };

    let ([web], ()) = traffic::during(&world, ["-n shop web"], || {
        assert_contains(
            &world.drain(&[node, "--yes", "--timeout", "2s"], 1),
            "to be Ready, so it stays where it is",
        );
        assert!(is_alone());

        let mut interrupted = world.start_drain("interrupted", node);
        world.await_spare("web");
        interrupted.signal(Signal::INT)?;
        assert!(!interrupted.wait()? && is_alone(), "{}", interrupted.log());

        let mut killed = world.start_drain("killed", node);
        world.await_spare("web");
        killed.kill()?;
        assert_contains(&world.berth("cleanup --yes").stdout, "delete the spare pod shop/web-");
        assert!(is_alone());

        let mut killed = world.start_drain("killed-again", node);
        let spare = world.await_spare("web");
        killed.kill()?;
        open_gate(&spare);
        world.drain(&[node, "--yes"], 0);
        assert_eq!(name(&world.await_ready(1)[0]), name(&spare));
        Ok(())
    })
    .unwrap();
    assert_eq!(web.lost, 0, "{web:?}");
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn evict_brings_a_pod_back_to_its_preferred_pool_when_asked() {
    let world = Installed::local("evict-fallback");
    world.run("label node node-3 pool=spot");
    world.settle(&pool("spot", "taints: []"), "InSync");
    world.add_namespace("shop").unwrap();
    world.put_profile(&profile("shop", "cheap", "pools: [spot], allowOtherNodes: true"));
    world.fill("node-1", &[abrupt("web", "")], 1);

    assert_contains(&world.berth("evict -n shop").stdout, "There is nothing to move.");
    let fewest = world.fewest_ready("deployment", "web", || {
        let moved = world.berth("evict -n shop --type Fallback --yes");
        assert_eq!(moved.code, Some(0), "{}{}", moved.stdout, moved.stderr);
    });
    assert_eq!((fewest, &world.await_ready(1)[0]["spec"]["nodeName"]), (1, &json!("node-3")));
}

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn moves_take_turns_under_a_quota_that_has_room_for_one_more_pod() {
    let world = without_berth("drain-quota");
    world.fill("node-1", &[abrupt("first", ""), abrupt("second", "")], 2);
    world.run("create quota team -n shop --hard pods=3");
    world.until("quota -n shop team", |it| it["status"]["used"]["pods"] == "2");
    let printed = world.drain(&["node-1", "--yes"], 0);
    assert_contains(&printed, "waiting for the API server to admit a second pod");
    assert!(world.pods_on("node-1").is_empty());
}
