//! Real Kubernetes on this machine, driven through `kubectl` and `helm`.
//!
//! The user's own kubeconfig is never read: every command is given the cluster's.

mod api;
mod cgroups;
mod control_plane;
mod credentials;
mod folder;
mod group;
mod nodes;
mod objects;
mod query;
mod reuse;
mod sandbox;

use std::{
    collections::{BTreeMap, HashMap},
    env,
    fs::{self, Permissions},
    net::{SocketAddr, TcpStream},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::{Context, Result};
pub use control_plane::free_port;
pub use credentials::{Authority, Issued};
pub use group::Process;
pub use objects::{is_ready, items, node, only, resource, text};
pub use reuse::Baseline;
pub use rustix::process::Signal;
use serde_json::{Value, json};

use self::{
    folder::{SOCKETS, tidy},
    group::Group,
    sandbox::Sandbox,
};
use crate::{
    build,
    command::Run,
    tools::{Program, locate},
};

/// Names the kubeconfig of a disposable cluster, for tests that need running containers.
pub const EXTERNAL_KUBECONFIG: &str = "BERTH_TEST_KUBECONFIG";

/// A shell command that loads the image archive given as its last argument into that cluster.
const EXTERNAL_LOAD_IMAGE: &str = "BERTH_TEST_LOAD_IMAGE";

const NODES: [&str; 3] = ["node-1", "node-2", "node-3"];

/// The node that a local cluster can start later.
pub const SPARE_NODE: &str = "node-4";

/// Where running containers are to be had.
#[derive(Clone, Debug)]
pub enum Kubelets {
    /// On this machine, in private namespaces.
    Local,
    /// On the disposable cluster that this kubeconfig is for.
    External(PathBuf),
}

impl Kubelets {
    /// The cluster that the user has named, or else this machine if it is able.
    pub fn available() -> Result<Self> {
        match env::var_os(EXTERNAL_KUBECONFIG) {
            Some(kubeconfig) => Ok(Self::External(build::root().join(kubeconfig))),
            None => Self::local(),
        }
    }

    /// This machine, or why it cannot run kubelets.
    pub fn local() -> Result<Self> {
        sandbox::check().map(|()| Self::Local)
    }
}

/// A cluster. One that was started here stops when this is dropped, or when this process dies.
pub struct Cluster {
    folder: PathBuf,
    kubeconfig: PathBuf,
    kubectl: PathBuf,
    /// Where `kubectl proxy` listens.
    socket: PathBuf,
    group: Group,
    /// The processes of the test that has borrowed it.
    borrower: Option<Group>,
    sandbox: Option<Sandbox>,
    kubelets: Option<Kubelets>,
    stays: bool,
    /// Those of each program of its own control plane.
    flags: BTreeMap<Program, Vec<String>>,
    etcd_url: Option<String>,
    /// What discovery last said.
    resources: Mutex<HashMap<String, query::Resource>>,
}

impl Cluster {
    /// Starts a control plane on loopback. Its nodes are objects only, which pods are bound to.
    pub fn control_plane(name: &str, nodes: &[&str]) -> Result<Self> {
        Self::control_plane_without_scheduler(name, nodes)?.with_scheduler()
    }

    /// The same, for whoever brings a scheduler.
    pub fn control_plane_without_scheduler(name: &str, nodes: &[&str]) -> Result<Self> {
        let cluster = Self::control_plane_with(name, &[])?;
        nodes.iter().try_for_each(|node| cluster.add_node(node))?;
        Ok(cluster)
    }

    /// The same, with no nodes, and with more flags for the API server.
    pub fn control_plane_with(name: &str, flags: &[&str]) -> Result<Self> {
        let mut cluster = Self::prepare(name)?;
        let authority = Authority::new(&cluster.folder, "ca")?;
        control_plane::start(&mut cluster, &authority, flags)?;
        cluster.wait_for_namespace("default")?;
        Ok(cluster)
    }

    /// Gives a cluster that runs containers, with `images` loaded. A local one has three nodes.
    pub fn with_kubelets(name: &str, kubelets: Kubelets, images: &[PathBuf]) -> Result<Self> {
        let Kubelets::External(kubeconfig) = &kubelets else {
            return Self::kubelets_without_scheduler(name, images)?.with_scheduler();
        };
        let mut cluster = Self::prepare(name)?;
        cluster.kubeconfig.clone_from(kubeconfig);
        cluster.kubelets = Some(kubelets);
        cluster.start_proxy()?;
        let load = env::var(EXTERNAL_LOAD_IMAGE).with_context(|| {
            format!(
                "set {EXTERNAL_LOAD_IMAGE} too, such as to `kind load image-archive --name NAME`"
            )
        })?;
        for image in images {
            Command::new("sh").args(["-c", &format!("{load} \"$0\"")]).arg(image).text()?;
        }
        Ok(cluster)
    }

    /// Starts a local cluster with three kubelets, for whoever brings a scheduler.
    pub fn kubelets_without_scheduler(name: &str, images: &[PathBuf]) -> Result<Self> {
        let mut cluster = Self::prepare(name)?;
        cluster.kubelets = Some(Kubelets::Local);
        cluster.sandbox = Some(Sandbox::new(&cluster.group)?);
        let authority = Authority::new(&cluster.folder, "ca")?;
        let server = control_plane::start(&mut cluster, &authority, &[])?;
        for node in NODES.into_iter().chain([SPARE_NODE]) {
            let user = format!("system:node:{node}");
            authority.kubeconfig(node, &server, &user, Some("system:nodes"))?;
        }
        cluster.start_nodes(images)?;
        cluster.wait_for_nodes()?;
        cluster.wait_for_namespace("default")?;
        Ok(cluster)
    }

    fn prepare(name: &str) -> Result<Self> {
        for program in Program::CONTROL_PLANE {
            locate(program)?;
        }
        let folder = Self::make_folder(name)?;
        let group = Group::new(&folder)?;
        fs::create_dir(folder.join("scratch"))?;
        // A socket's path may have only about 100 bytes, which the cluster's folder could exceed.
        let sockets =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?.keep();
        symlink(&sockets, folder.join(SOCKETS))?;
        Ok(Self {
            kubeconfig: folder.join("admin.kubeconfig"),
            kubectl: locate(Program::Kubectl)?,
            socket: sockets.join("api.sock"),
            group,
            borrower: None,
            folder,
            sandbox: None,
            kubelets: None,
            stays: false,
            flags: BTreeMap::new(),
            etcd_url: None,
            resources: Mutex::default(),
        })
    }

    /// Leaves the cluster running after this process ends, until [`Self::stop`].
    pub fn leave_running(mut self) -> Result<()> {
        self.group.stay()?;
        self.stays = true;
        Ok(())
    }

    /// The folder for logs and other files, which outlasts the cluster. A borrower has its own.
    pub fn folder(&self) -> &Path {
        &self.user().folder
    }

    fn user(&self) -> &Group {
        self.borrower.as_ref().unwrap_or(&self.group)
    }

    fn scratch(&self) -> PathBuf {
        self.folder.join("scratch")
    }

    /// A local node's folder. Its `manifests` holds static pods, and its `lib` is the node's
    /// `/var/lib`.
    pub fn node_folder(&self, node: &str) -> PathBuf {
        self.scratch().join(node)
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Whether pods really run.
    pub fn has_kubelets(&self) -> bool {
        self.kubelets.is_some()
    }

    /// A client program, set up to reach this cluster and no other.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = match &self.sandbox {
            Some(sandbox) => sandbox.in_network(program),
            None => Command::new(program),
        };
        // Helm lets these override the kubeconfig.
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("HELM_"))
        {
            command.env_remove(name);
        }
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.scratch().join("cache"));
        command
    }

    /// A server program, inside the sandbox if there is one.
    fn contained(&self, program: &Path) -> Command {
        self.sandbox
            .as_ref()
            .map_or_else(|| Command::new(program), |sandbox| sandbox.contained(program))
    }

    /// Runs a shell script where the servers run. Its arguments begin at `$0`.
    fn shell(&self, script: &str, args: &[&str]) -> Result<()> {
        self.contained(Path::new("sh")).args(["-c", script]).args(args).text().map(drop)
    }

    /// Connects to a pod or a Service, on a cluster that runs its own kubelets.
    pub fn connect(&self, address: SocketAddr) -> Result<TcpStream> {
        self.sandbox
            .as_ref()
            .context("only a local cluster's pods can be dialled")?
            .connect(address)
    }

    /// Starts a program that ends with the cluster or its borrower, and logs to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        self.user().spawn(name, command)
    }

    /// `kubectl` with these arguments, which are split at spaces.
    pub fn kubectl_command(&self, args: &str) -> Command {
        let mut kubectl = self.command(&self.kubectl);
        kubectl.args(args.split_whitespace());
        kubectl
    }

    /// Runs `kubectl`, and gives what it prints.
    pub fn kubectl(&self, args: &str) -> Result<String> {
        self.kubectl_command(args).text()
    }

    /// `helm` with these arguments, which are split at spaces.
    pub fn helm(&self, args: &str) -> Result<Command> {
        let mut helm = self.command(&locate(Program::Helm)?);
        helm.args(args.split_whitespace()).current_dir(build::root());
        Ok(helm)
    }

    /// Applies YAML or JSON.
    pub fn apply(&self, manifests: &str) -> Result<String> {
        self.kubectl_command("apply -f -").feed(manifests)
    }

    /// Applies a file or folder of `examples`.
    pub fn apply_example(&self, path: &str) -> Result<String> {
        self.kubectl_command("apply -f").arg(build::root().join("examples").join(path)).text()
    }

    /// Creates many objects with one `kubectl`.
    pub fn create(&self, objects: impl Iterator<Item = Value>) -> Result<String> {
        let manifests: String = objects.map(|object| object.to_string()).collect();
        self.kubectl_command("create --validate=false -f -").feed(&manifests)
    }

    /// One of the programs of `berth-fixtures` that call the API server.
    pub fn fixture(&self, binaries: &build::Binaries, program: &str) -> Command {
        let mut command = self.command(&binaries.fixtures);
        command.args([program, "--kubeconfig"]).arg(&self.kubeconfig);
        command
    }

    /// Adds a Node object that has room for pods.
    pub fn add_node(&self, name: &str) -> Result<()> {
        self.apply_object(&node(name))
    }

    /// Creates a namespace, and waits until pods can be created in it.
    pub fn add_namespace(&self, name: &str) -> Result<()> {
        self.apply_object(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )?;
        self.wait_for_namespace(name)
    }

    fn wait_for_namespace(&self, name: &str) -> Result<()> {
        self.wait_for(&format!("serviceaccount default -n {name}"), |_| Ok(()))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.stays {
            return;
        }
        self.borrower.iter_mut().chain([&mut self.group]).for_each(Group::kill);
        // What cannot be removed now is removed when a cluster of this name next starts.
        let _ = tidy(&self.folder);
    }
}
