//! Berth installed by Helm from its own image, on nodes that run containers.

mod chart;
mod drains;
mod evictions;
mod faults;
mod guides;
mod idle;
mod load;
mod moves;
mod permissions;
mod scheduler_pods;
mod starting;

use std::{
    ops::Deref,
    path::PathBuf,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{
    cluster::{Cluster, Kubelets},
    command::{Run, eventually},
    image, install, story,
};

use crate::{
    idle_clusters::IdleClusters,
    world::{BINARIES, World, berth},
};

const NAMESPACES: &str = "berth-system openfaas-fn shop strict";

/// On a busy machine, the API server may give up on a healthy webhook within the default timeout.
const LONGEST_TIMEOUT: &str = "--set webhook.timeoutSeconds=30";

static IMAGES: LazyLock<Vec<PathBuf>> = LazyLock::new(|| image::all(&BINARIES).unwrap());

static LOCAL_CLUSTERS: IdleClusters = IdleClusters::new("kubelets", start);

fn start(name: &str) -> Result<Cluster> {
    Cluster::with_kubelets(name, Kubelets::local()?, &IMAGES)
}

/// A cluster with the chart installed, which no other test uses meanwhile.
struct Installed {
    world: World,
    /// Held while this is the one external cluster.
    turn: Option<MutexGuard<'static, ()>>,
}

impl Deref for Installed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Installed {
    /// On the external cluster if one is named, and otherwise on a local one.
    fn new(name: &str) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let external @ Kubelets::External(_) = Kubelets::available().unwrap() else {
            return Self::local(name);
        };
        let turn = Some(TURN.lock().unwrap_or_else(PoisonError::into_inner));
        let world = Cluster::with_kubelets(name, external, &IMAGES).unwrap().into();
        Self { world, turn }.install()
    }

    /// On a local cluster, for a test that disturbs nodes or dials pods.
    fn local(name: &str) -> Self {
        Self::on(World::borrow(&LOCAL_CLUSTERS, name))
    }

    /// On a new local cluster, for a test that adds a node or kills a part of the control plane.
    fn own(name: &str) -> Self {
        Self::on(start(name).unwrap().into())
    }

    fn on(world: World) -> Self {
        Self { world, turn: None }.install()
    }

    fn install(self) -> Self {
        self.add_namespace("berth-system").unwrap();
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        self.patch("namespace berth-system", &json!({"metadata": {"labels": labels}})).unwrap();
        self.upgrade("").unwrap();
        self
    }

    /// Installs or upgrades the chart, with these arguments to Helm.
    fn upgrade(&self, args: &str) -> Result<()> {
        install::chart(self, &format!("{LONGEST_TIMEOUT} {args}"))
    }

    fn replicas(&self) -> Vec<Value> {
        self.list("pods -n berth-system")
            .unwrap()
            .into_iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .collect()
    }

    /// Waits until a pod has logged `text` this many times.
    #[track_caller]
    fn await_log(&self, namespace: &str, pod: &str, text: &str, times: usize) {
        let has_logged = || {
            let log = self.get_raw(&format!("/api/v1/namespaces/{namespace}/pods/{pod}/log"))?;
            ensure!(log.matches(text).count() >= times, "{log}");
            Ok(())
        };
        eventually(text, has_logged).unwrap();
    }

    /// Checks that the chart's RBAC has allowed all that the replicas tried.
    fn assert_nothing_was_forbidden(&self) {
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
        if self.turn.is_some()
            && let Err(error) = self.clean()
        {
            assert!(thread::panicking(), "cannot clean the cluster up: {error:#}");
        }
    }
}
