//! What the tests share.

use std::{
    fmt::Debug,
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::Output,
    sync::LazyLock,
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
pub(crate) use xtask::cluster::{is_ready, items};
use xtask::{
    build::Binaries,
    cluster::Cluster,
    command::{Run, eventually},
    install::{self, Operator},
    stream::{self, Pace, Stream},
};

use crate::idle_clusters::{Borrowed, IdleClusters};

/// Whether this is `cargo xtask test --full`.
pub(crate) const IS_FULL: bool = cfg!(feature = "full");

pub(crate) static BINARIES: LazyLock<Binaries> =
    LazyLock::new(|| if IS_FULL { Binaries::release() } else { Binaries::debug() }.unwrap());

static CONTROL_PLANES: IdleClusters = IdleClusters::new("control-plane", empty_control_plane);

/// A new control plane with Berth's resources defined, and no node, scheduler or operator.
pub(crate) fn empty_control_plane(name: &str) -> anyhow::Result<Cluster> {
    let cluster = Cluster::control_plane_without_scheduler(name, &[])?;
    install::crds(&cluster, berth())?;
    Ok(cluster)
}

/// The `berth` binary.
pub(crate) fn berth() -> &'static Path {
    &BINARIES.berth
}

pub(crate) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// `base` with the members of `extra` laid over it, at every depth.
pub(crate) fn overlay(mut base: Value, extra: &Value) -> Value {
    match extra.as_object().filter(|_| base.is_object()) {
        Some(members) => {
            members.iter().for_each(|(key, value)| base[key] = overlay(base[key].take(), value));
        }
        None => base = extra.clone(),
    }
    base
}

/// The tests write `null` to leave a member out, as kubectl reads it.
fn without_nulls(mut value: Value) -> Value {
    if let Some(members) = value.as_object_mut() {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(|member| *member = without_nulls(member.take()));
    }
    value
}

/// A pod with one container, and whatever `extra` says.
pub(crate) fn pod(namespace: &str, name: &str, extra: &str) -> Value {
    let base = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"containers": [{"name": "app", "image": xtask::image::FUNCTION}]},
    });
    overlay(base, &yaml(&format!("{{{extra}}}")))
}

/// A profile for every pod in one namespace, and whatever `extra` says of its spec.
pub(crate) fn profile(namespace: &str, name: &str, extra: &str) -> Value {
    let base = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}, "podSelector": {}});
    let spec = overlay(base, &yaml(&format!("{{{extra}}}")));
    json!({"apiVersion": "berth.dev/v1alpha1", "kind": "PlacementProfile", "metadata": {"name": name}, "spec": spec})
}

/// Objects as one stream of documents.
pub(crate) fn documents<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(|object| format!("---\n{object}\n")).collect::<Vec<_>>().concat()
}

pub(crate) fn name(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}

pub(crate) fn stamp(pod: &Value) -> &str {
    pod["metadata"]["annotations"]["berth.dev/applied"].as_str().unwrap_or_default()
}

/// Undoes line wrapping.
pub(crate) fn prose(printed: &str) -> String {
    printed.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// Waits until what `observe` gives stays the same for this many seconds, and gives that.
#[track_caller]
pub(crate) fn await_rest<T: Debug + PartialEq>(seconds: u64, observe: impl Fn() -> T) -> T {
    let rested = eventually("the changes to end", || {
        let before = observe();
        thread::sleep(Duration::from_secs(seconds));
        let after = observe();
        ensure!(before == after, "{before:?} became {after:?}");
        Ok(after)
    });
    rested.unwrap()
}

/// What a command printed.
pub(crate) struct Printed {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Printed {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Printed {
    #[track_caller]
    pub(crate) fn object(&self) -> Value {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    #[track_caller]
    pub(crate) fn refusal(&self) -> &str {
        assert_ne!(self.code, Some(0), "it was accepted: {}", self.stdout);
        &self.stderr
    }
}

/// A cluster, with the steps that many tests take on one.
pub(crate) struct World {
    /// It is taken only when this is dropped.
    cluster: Option<Cluster>,
    borrowed: Option<Borrowed>,
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster.as_ref().unwrap()
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Cluster {
        self.cluster.as_mut().unwrap()
    }
}

impl From<Cluster> for World {
    fn from(cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), borrowed: None }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // No other test gets a cluster that one has failed on.
        if let (Some(cluster), Some(borrowed)) = (self.cluster.take(), self.borrowed.take())
            && !thread::panicking()
        {
            borrowed.give_back(cluster).unwrap();
        }
    }
}

impl World {
    /// A control plane that no other test uses meanwhile, with Berth's resources and no operator.
    pub(crate) fn new(name: &str) -> Self {
        let world = Self::without_scheduler(name);
        world.spawn_scheduler().unwrap();
        world
    }

    pub(crate) fn without_scheduler(name: &str) -> Self {
        Self::borrow(&CONTROL_PLANES, name)
    }

    pub(crate) fn borrow(idle_clusters: &'static IdleClusters, name: &str) -> Self {
        let (cluster, borrowed) = idle_clusters.borrow(name).unwrap();
        Self { cluster: Some(cluster), borrowed: Some(borrowed) }
    }

    /// A new control plane, for a test that kills or reconfigures a part of it.
    pub(crate) fn own(name: &str) -> Self {
        let world = Self::without_crds(name);
        install::crds(&world, berth()).unwrap();
        world
    }

    /// The same, with nothing of Berth's.
    pub(crate) fn without_crds(name: &str) -> Self {
        Cluster::control_plane(name, &[]).unwrap().into()
    }

    /// The control plane and operator for tests that keep to a namespace, which this creates.
    ///
    /// It has the nodes `open-1`, `open-2`, and `tainted`, which is labelled and tainted `pool=fn`.
    pub(crate) fn shared(namespace: &str) -> &'static Self {
        static SHARED: LazyLock<World> = LazyLock::new(|| {
            let world = World::own("shared");
            world.operator("--excluded-namespaces excluded");
            for node in ["open-1", "open-2", "tainted"] {
                world.add_node(node).unwrap();
            }
            world.run("label node tainted pool=fn");
            world.run("taint node tainted pool=fn:NoSchedule");
            world
        });
        SHARED.add_namespace(namespace).unwrap();
        &SHARED
    }

    /// Starts an operator, and waits until it is ready.
    pub(crate) fn operator(&self, args: &str) -> Operator {
        let operator = self.spawn_operator(args);
        operator.wait_until_ready().unwrap();
        operator
    }

    /// Unless `args` say otherwise, it knows the tests' image, and its webhook has the longest
    /// timeout, for a busy machine's sake.
    pub(crate) fn spawn_operator(&self, args: &str) -> Operator {
        let timeout = if args.contains("--webhook-timeout") { "" } else { "--webhook-timeout 30" };
        let image = if args.contains("--image") {
            String::new()
        } else {
            format!("--image {}", xtask::image::BERTH)
        };
        Operator::spawn(self, berth(), &format!("{timeout} {image} {args}")).unwrap()
    }

    #[track_caller]
    pub(crate) fn run(&self, kubectl: &str) -> String {
        self.kubectl(kubectl).unwrap()
    }

    #[track_caller]
    pub(crate) fn put(&self, object: &Value) {
        self.apply_object(&without_nulls(object.clone())).unwrap();
    }

    /// Writes a kubeconfig that acts as a service account.
    pub(crate) fn kubeconfig_for(&self, namespace: &str, account: &str) -> PathBuf {
        let mut config: Value =
            serde_json::from_str(&self.run("config view --raw --flatten -o json")).unwrap();
        let token = self.run(&format!("create token {account} -n {namespace}"));
        config["users"][0]["user"] = json!({"token": token});
        let file = self.folder().join(format!("{namespace}.{account}.kubeconfig"));
        fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// Applies a profile, and waits until it is ready.
    #[track_caller]
    pub(crate) fn put_profile(&self, profile: &Value) {
        self.put(profile);
        self.await_reason(profile["metadata"]["name"].as_str().unwrap(), "Registered");
    }

    /// Waits until a profile's `Ready` condition has this reason, and gives its message.
    #[track_caller]
    pub(crate) fn await_reason(&self, profile: &str, reason: &str) -> String {
        let status = self.await_status(&format!("placementprofile {profile}"), reason);
        status["conditions"][0]["message"].as_str().unwrap().to_owned()
    }

    /// Waits until a resource's `Ready` condition has this reason, and gives its status.
    #[track_caller]
    pub(crate) fn await_status(&self, resource: &str, reason: &str) -> Value {
        let mut found = self.until(resource, |it| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"]
                && it["status"]["conditions"][0]["reason"] == reason
        });
        found["status"].take()
    }

    /// Waits until a profile counts this many current and stale pods, and gives its status.
    #[track_caller]
    pub(crate) fn await_counts(&self, profile: &str, current: u32, stale: u32) -> Value {
        let counts = json!({"current": current, "stale": stale});
        self.until(&format!("placementprofile {profile}"), |it| it["status"]["pods"] == counts)["status"].take()
    }

    /// Waits until what `kubectl get` gives passes a test, and gives that.
    #[track_caller]
    pub(crate) fn until(&self, get: &str, holds: impl Fn(&Value) -> bool) -> Value {
        self.wait_until(get, holds).unwrap()
    }

    /// Waits until the API server refuses what kubectl is asked, as it does once a policy is active.
    #[track_caller]
    pub(crate) fn await_denial(&self, kubectl: &str) {
        let dry_run = format!("{kubectl} --dry-run=server");
        let is_denied = || {
            let answer = self.kubectl(&dry_run);
            ensure!(
                answer.as_ref().is_err_and(|it| it.to_string().contains("denied")),
                "{answer:?}"
            );
            Ok(())
        };
        eventually("the policy", is_denied).unwrap();
    }

    /// Waits for an event, and gives its message.
    #[track_caller]
    pub(crate) fn await_event(&self, object: &str, reason: &str) -> String {
        let get =
            format!("events -A --field-selector involvedObject.name={object},reason={reason}");
        self.until(&get, |list| !items(&list["items"]).is_empty())["items"][0]["message"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Runs `kubectl create` with extra arguments.
    pub(crate) fn create(&self, args: &str, object: &Value) -> Printed {
        // Reading the schema of a built-in kind takes kubectl twice as long as all else.
        let is_berths = object["apiVersion"] == "berth.dev/v1alpha1";
        self.kubectl_command(&format!("create -f - -o json --validate={is_berths} {args}"))
            .attempt(&object.to_string())
            .unwrap()
            .into()
    }

    pub(crate) fn dry_run(&self, object: &Value) -> Printed {
        self.create("--dry-run=server", object)
    }

    pub(crate) fn berth(&self, args: &str) -> Printed {
        self.command(berth()).args(args.split_whitespace()).attempt("").unwrap().into()
    }

    /// Starts a stream of dry-run pods, for the profile that [`stream::prepare`] makes.
    pub(crate) fn stream(&self) -> Stream {
        let pace = if IS_FULL { Pace::FlatOut } else { Pace::Steady };
        Stream::start(self, &BINARIES, pace).unwrap()
    }

    /// Creates pods that need a `Fail` profile during `disturbance`. Each must get it.
    #[track_caller]
    pub(crate) fn admits_throughout(&self, disturbance: impl FnOnce() -> Result<()>) {
        stream::prepare(self).unwrap();
        let stream = self.stream();
        disturbance().unwrap();
        assert_unharmed(&stream, "the disturbance");
    }
}

#[track_caller]
pub(crate) fn assert_unharmed(stream: &Stream, by: &str) {
    let tally = stream.settled().unwrap();
    assert_eq!([&tally["refused"], &tally["unchanged"]], [0, 0], "{by}: {tally}");
}
