//! Berth installed by Helm from its own image, on nodes that run containers.

use std::{
    io::Write,
    ops::Deref,
    path::PathBuf,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{
    build,
    cluster::{Authority, Cluster, EXTERNAL_KUBECONFIG, Kubelets, SPARE_NODE},
    command::{Run, eventually},
    image, install, story,
};

use crate::{
    certificates::store,
    doctor::{assert_says, doctor},
    nodes::{marks, pool},
    world::{World, assert_contains, berth, is_ready, items, pod, profile, stamp},
};

/// Set to leave out every test that needs kubelets.
const CONTROL_PLANE_ONLY: &str = "BERTH_TEST_CONTROL_PLANE_ONLY";

const NAMESPACES: &str = "berth-system openfaas-fn shop strict";

pub(crate) static IMAGES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| image::all().unwrap());

/// Those, and kube-scheduler's.
pub(crate) fn with_scheduler() -> Vec<PathBuf> {
    IMAGES.iter().cloned().chain([image::scheduler().unwrap()]).collect()
}

/// A cluster with the chart installed. These take turns, since a named cluster is shared.
pub(crate) struct Installed {
    pub(crate) world: World,
    is_external: bool,
    _turn: MutexGuard<'static, ()>,
}

impl Deref for Installed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Installed {
    /// Gives `None`, loudly, where containers cannot run. In CI that is a failure.
    fn new(name: &str) -> Option<Self> {
        let installed =
            Self::start(name, |kubelets| Cluster::with_kubelets(name, kubelets, &IMAGES))?;
        installed.install("");
        Some(installed)
    }

    /// The same, for a test that disturbs nodes or dials pods, which a named cluster is spared.
    pub(crate) fn local(name: &str) -> Option<Self> {
        let installed =
            Self::start_local(name, || Cluster::with_kubelets(name, Kubelets::Local, &IMAGES))?;
        installed.install("");
        Some(installed)
    }

    /// Takes a turn for a local cluster of the test's own making, and does not install the chart.
    pub(crate) fn start_local(name: &str, make: impl FnOnce() -> Result<Cluster>) -> Option<Self> {
        if std::env::var_os(EXTERNAL_KUBECONFIG).is_some() {
            skip(name, "it needs the local cluster's own nodes");
            return None;
        }
        Self::start(name, |_| make())
    }

    fn start(name: &str, make: impl FnOnce(Kubelets) -> Result<Cluster>) -> Option<Self> {
        static TURN: Mutex<()> = Mutex::new(());
        if std::env::var_os(CONTROL_PLANE_ONLY).is_some() {
            return None;
        }
        let kubelets = Kubelets::available().inspect_err(|why| {
            skip(name, &format!("kubelets cannot run, as {why:#}; set {EXTERNAL_KUBECONFIG} to use a disposable cluster"));
        });
        let kubelets = kubelets.ok()?;
        Some(Self {
            _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner),
            is_external: matches!(kubelets, Kubelets::External(_)),
            world: World(make(kubelets).unwrap()),
        })
    }

    pub(crate) fn install(&self, helm: &str) {
        self.add_namespace("berth-system").unwrap();
        self.run("label namespace berth-system pod-security.kubernetes.io/enforce=restricted --overwrite");
        install::chart(self, helm).unwrap();
    }

    pub(crate) fn replicas(&self) -> Vec<Value> {
        self.list("pods -n berth-system")
            .unwrap()
            .into_iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .collect()
    }

    /// Checks that the chart's RBAC has allowed all that the replicas tried.
    pub(crate) fn assert_nothing_was_forbidden(&self) {
        let logs = self.run("logs -n berth-system -l app.kubernetes.io/name=berth --tail=-1");
        assert!(logs.contains("\"ready\"") && !logs.contains("forbidden"), "{logs}");
    }

    fn clean(&self) -> Result<()> {
        self.command(berth()).args(["cleanup", "--yes"]).text()?;
        self.helm("uninstall berth -n berth-system --ignore-not-found --wait")?.text()?;
        for kind in
            ["placementprofiles", "placementpools", "clusterplacements", "schedulerpolicies"]
        {
            self.kubectl(&format!("delete crd {kind}.berth.dev --ignore-not-found"))?;
        }
        self.kubectl("label nodes -l pool=gpu pool-")?;
        self.kubectl(&format!("delete namespace {NAMESPACES} --ignore-not-found"))?;
        for node in self.kubectl("get nodes -l pool=functions -o name")?.lines() {
            self.kubectl(&format!("taint {} {}-", node.replace('/', " "), story::TAINT))?;
            self.kubectl(&format!("label {node} pool-"))?;
        }
        Ok(())
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        if self.is_external
            && let Err(error) = self.clean()
        {
            assert!(thread::panicking(), "cannot clean the cluster up: {error:#}");
        }
    }
}

pub(crate) fn skip(name: &str, why: &str) {
    assert!(std::env::var_os("CI").is_none(), "SKIPPED {name}: {why}");
    // Unlike eprintln, this is not swallowed when the test passes.
    writeln!(std::io::stderr(), "\n*** SKIPPED {name}: {why} ***").unwrap();
}

#[test]
fn a_pending_function_starts_on_its_tainted_node_and_uninstalling_leaves_no_webhook() {
    let Some(world) = Installed::new("tainted-node") else { return };
    let replicas = world.replicas();
    assert_eq!(replicas.len(), 2);
    assert_ne!(replicas[0]["spec"]["nodeName"], replicas[1]["spec"]["nodeName"]);
    assert_says(doctor(&world, ""), 0, &["2 are ready", "Berth is working"]);

    story::tainted_node(&world, |_, _| ()).unwrap();
    world.await_event("functions", "Registered");
    world.assert_nothing_was_forbidden();

    world.put_profile(&profile("openfaas-fn", "strict", "failurePolicy: Fail"));
    world.helm("uninstall berth -n berth-system --wait").unwrap().text().unwrap();
    world.until("pods -n berth-system", |list| items(&list["items"]).is_empty());
    let left = world.run("get mutatingwebhookconfigurations,validatingwebhookconfigurations,secrets,leases -n berth-system -o name");
    assert!(!left.contains("berth"), "{left}");
    assert_eq!(stamp(&world.dry_run(&pod("openfaas-fn", "app", "")).object()), "");
    assert_eq!(
        world.list("placementprofiles").unwrap().len(),
        2,
        "the definitions and their objects are kept"
    );
}

#[test]
fn a_45_second_call_outlives_its_pods_deletion_with_the_profile_and_dies_without() {
    let Some(world) = Installed::new("long-calls") else { return };
    world.add_namespace("openfaas-fn").unwrap();
    world
        .kubectl_command("apply -f")
        .arg(build::root().join("examples/long-calls/profile.yaml"))
        .text()
        .unwrap();
    world.await_reason("long-calls", "Registered");

    let call = |name: &str, metadata: &str| {
        let mut function = pod("openfaas-fn", name, metadata);
        function["spec"]["containers"][0]["env"] =
            serde_json::json!([{"name": "write_timeout", "value": "600"}]);
        world.put(&function);
        let proxy = format!("get --raw /api/v1/namespaces/openfaas-fn/pods/{name}:8080/proxy");
        eventually("the function", || world.kubectl(&format!("{proxy}/_/health"))).unwrap();
        thread::scope(|scope| {
            let call = scope.spawn(|| world.kubectl(&format!("{proxy}/work/45")));
            eventually("the call to start", || {
                ensure!(
                    world.kubectl(&format!("logs -n openfaas-fn {name}"))?.contains("call started"),
                    "it has not"
                );
                Ok(())
            })
            .unwrap();
            // The timeout is far below the grace period: the pod must go once its call has ended.
            world.run(&format!("delete pod -n openfaas-fn {name} --timeout 90s"));
            call.join().unwrap()
        })
    };
    thread::scope(|scope| {
        let without = scope.spawn(|| call("without", ""));
        let with = call("with", "metadata: {annotations: {com.openfaas.profile: long-calls}}");
        assert_eq!(with.unwrap(), "worked for 45s");
        assert_contains(
            &without.join().unwrap().unwrap_err().to_string(),
            "error trying to reach service",
        );
    });
}

#[test]
fn a_fail_profile_refuses_pods_only_while_no_replica_runs() {
    let Some(world) = Installed::new("restarts") else { return };
    world.add_namespace("strict").unwrap();
    world.put_profile(&profile("strict", "strict", "failurePolicy: Fail"));

    world.admits_throughout("strict", || {
        world.kubectl("delete secret -n berth-system berth-webhook-tls")?;
        world.kubectl("delete lease -n berth-system berth")?;
        world.until("secret -n berth-system berth-webhook-tls", |secret| {
            secret["data"]["tls.crt"].is_string()
        });
        world.until("lease -n berth-system berth", |lease| {
            lease["spec"]["holderIdentity"].is_string()
        });
        world.assert_nothing_was_forbidden();

        // Each of these rollouts mixes replicas that have different CAs.
        let authority = Authority::new(world.folder(), "their-ca")?;
        store(
            &world,
            "theirs",
            &authority,
            &authority.server("theirs", &["berth.berth-system.svc"])?,
        );
        for values in ["--set certificate.existingSecret=theirs", "--reset-values"] {
            install::chart(&world, values)?;
            world.until("pods -n berth-system", |list| items(&list["items"]).len() == 2);
        }
        Ok(())
    });

    let misdirect = |port: &str| {
        let patch =
            format!(r#"[{{"op":"replace","path":"/spec/ports/0/targetPort","value":{port}}}]"#);
        world.run(&format!("patch service -n berth-system berth --type json -p {patch}"));
    };
    world.run("scale deployment -n berth-system berth --replicas 0");
    world.until("pods -n berth-system", |list| items(&list["items"]).is_empty());
    assert_contains(world.dry_run(&pod("strict", "app", "")).refusal(), "failed calling webhook");
    for namespace in ["default", "kube-system"] {
        assert_eq!(stamp(&world.dry_run(&pod(namespace, "app", "")).object()), "");
    }
    assert_says(
        doctor(&world, ""),
        1,
        &["has no ready pod", "FAIL leader", "start there", "Fail profiles are refused"],
    );

    // Pods that are ready but cannot be reached are what a firewall looks like.
    misdirect("9");
    world.run("scale deployment -n berth-system berth --replicas 2");
    world.run("rollout status deployment -n berth-system berth");
    assert_says(doctor(&world, ""), 1, &["FAIL webhook", "firewalls", "hostNetwork=true"]);
    misdirect("\"webhook\"");
    eventually("Berth to be back", || {
        world
            .kubectl_command("create --dry-run=server -f -")
            .feed(&pod("strict", "app", "").to_string())
    })
    .unwrap();
}

#[test]
fn the_chart_works_on_the_host_network() {
    let Some(world) = Installed::new("host-network") else { return };
    world.run(
        "label namespace berth-system pod-security.kubernetes.io/enforce=privileged --overwrite",
    );
    install::chart(&world, "--set hostNetwork=true").unwrap();
    world.until("pods -n berth-system", |list| items(&list["items"]).len() == 2);
    assert!(world.replicas().iter().all(|pod| pod["status"]["podIP"] == pod["status"]["hostIP"]));
    assert_says(doctor(&world, ""), 0, &["Berth is working"]);
}

#[test]
fn a_pinned_pod_runs_past_a_taint_without_the_guard_and_not_with_it() {
    let Some(world) = Installed::new("pinned-pods") else { return };
    let node = world.list("nodes").unwrap().pop().unwrap()["metadata"]["name"].take();
    story::pinned_pods(&world, node.as_str().unwrap(), |_, _| ()).unwrap();
    assert_eq!(world.run("get pods -n shop -o name"), "pod/stowaway\npod/train");
    world.run("delete placementpool gpu");
    world.assert_nothing_was_forbidden();
}

#[test]
fn a_node_that_joins_a_pool_is_never_seen_without_its_taint() {
    let Some(world) = Installed::new("joining-kubelet") else { return };
    if world.is_external {
        return skip("joining-kubelet", "a kubelet cannot be added to a named cluster");
    }
    let selector =
        format!("selector: {{matchLabels: {{pool: null, kubernetes.io/hostname: {SPARE_NODE}}}}}");
    world.settle(
        &pool("late", &format!("{selector}, labels: {{node-role.kubernetes.io/late: ''}}")),
        "InSync",
    );
    let watch = world
        .spawn(
            "watch",
            &mut world.kubectl_command("get nodes --watch --output-watch-events -o json"),
        )
        .unwrap();
    let versions = || {
        let log = watch.log();
        serde_json::Deserializer::from_str(&log)
            .into_iter::<Value>()
            .map_while(Result::ok)
            .collect::<Vec<_>>()
    };
    eventually("the watch", || versions().pop().context("it has not begun")).unwrap();

    world.join_spare_node(&IMAGES).unwrap();
    let is_done = |node: &Value| {
        is_ready(node) && marks(node) == ["late:NoSchedule", "node-role.kubernetes.io/late="]
    };
    eventually("the node", || {
        versions().into_iter().find(|it| is_done(&it["object"])).context("it is not ready")
    })
    .unwrap();
    let seen: Vec<_> = versions()
        .into_iter()
        .filter(|it| it["object"]["metadata"]["name"] == SPARE_NODE)
        .collect();
    assert_eq!(seen[0]["type"], "ADDED");
    assert!(seen.iter().all(|it| marks(&it["object"]).contains(&"late:NoSchedule".to_owned())));
}
