//! Kubelets in private process, mount and network namespaces, with no route to the outside.
//!
//! The control plane lives in the sandbox's own network. Each node has a further one, joined to
//! that by a point-to-point link.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Cluster, group::Group};
use crate::{
    command::{Run, eventually},
    image,
    tools::{Program, installed, locate},
};

/// The first address of the Service range, where pods look for the API server.
pub(super) const API_ADDRESS: &str = "10.96.0.1";

/// The most CPUs that a node offers to pods, whatever the machine has.
const NODE_CPUS: usize = 2;

/// Says why this machine cannot run kubelets, if it cannot.
pub(super) fn check() -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "this is not Linux");
    ensure!(rustix::process::geteuid().is_root(), "this is not running as root");
    ensure!(Path::new("/sys/fs/cgroup/memory").is_dir(), "this machine does not have cgroup v1");
    for name in ["unshare", "nsenter", "ip", "iptables"] {
        installed(name).with_context(|| format!("{name} is not installed"))?;
    }
    let trial =
        Command::new("unshare").args(["--pid", "--fork", "--mount-proc", "--net", "true"]).text();
    trial.map(drop).context("namespaces cannot be made here")
}

pub(super) struct Sandbox {
    /// The process that made the namespaces.
    maker: u32,
}

impl Sandbox {
    pub(super) fn new(group: &Group) -> Result<Self> {
        // When process 1 ends, the kernel ends every container. Ignoring SIGCHLD has it reap orphans.
        let init = format!(
            "mount -t tmpfs tmpfs /run && ip link set lo up && ip address add {API_ADDRESS}/32 dev lo \
             && echo 1 >/proc/sys/net/ipv4/ip_forward && echo ready \
             && exec env --ignore-signal=CHLD sleep infinity"
        );
        let mut unshare = Command::new("unshare");
        unshare.args([
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
            "--net",
            "sh",
            "-c",
            &init,
        ]);
        let maker = group.spawn("sandbox", unshare.env("PATH", search_path(&[])?))?;
        eventually("the sandbox", || {
            ensure!(maker.log().contains("ready"), "{}", maker.log());
            Ok(Self { maker: maker.id() })
        })
    }

    /// The arguments that make `nsenter` run a program in the sandbox's network.
    pub(super) fn network(&self) -> [String; 2] {
        [format!("--net=/proc/{}/ns/net", self.maker), "--".to_owned()]
    }

    /// A program that runs wholly inside the sandbox, and ends with it.
    pub(super) fn contained(&self, program: &Path) -> Command {
        let mut nsenter = Command::new("nsenter");
        nsenter.arg(format!("--pid=/proc/{}/ns/pid_for_children", self.maker));
        nsenter
            .arg(format!("--mount=/proc/{}/ns/mnt", self.maker))
            .args(self.network())
            .arg(program);
        nsenter
    }
}

/// Starts containerd and a kubelet for the cluster's `number`th node, counted from 1.
pub(super) fn start_node(
    cluster: &Cluster,
    name: &str,
    number: usize,
    images: &[PathBuf],
) -> Result<()> {
    let folder = cluster.node_folder(name);
    fs::create_dir_all(folder.join("manifests"))?;
    fs::create_dir_all(folder.join("cni"))?;
    let (link, pods) = (format!("10.97.{number}"), format!("10.98.{number}.0/24"));
    let beside =
        |program| locate(program)?.parent().map(Path::to_owned).context("a program has no folder");
    let path = search_path(&[beside(Program::Containerd)?, beside(Program::Runc)?])?;

    let ip = |args: &[&str], batch: String| {
        cluster
            .contained(Path::new("ip"))
            .env("PATH", &path)
            .args(args)
            .args(["-batch", "-"])
            .feed(&batch)
    };
    ip(
        &[],
        format!(
            "netns add {name}\nlink add node{number} type veth peer name eth0 netns {name}\n\
             address add {link}.1/24 dev node{number}\nlink set node{number} up\nroute add {pods} via {link}.2\n"
        ),
    )?;
    ip(
        &["-netns", name],
        format!(
            "link set lo up\naddress add {link}.2/24 dev eth0\nlink set eth0 up\nroute add default via {link}.1\n"
        ),
    )?;
    write_node_configuration(&folder, &pods, &beside(Program::Cni)?)?;

    // The cgroups are joined first, so that they become the root of the node's cgroup namespace.
    let join = r#"for procs in $CGROUP_PROCS; do echo $$ >"$procs"; done; exec unshare --mount --uts --cgroup sh -c "$0" "$@""#;
    let cgroups = make_cgroups(cluster.folder(), name)?;
    let mut node = cluster.contained(Path::new("nsenter"));
    node.arg(format!("--net=/run/netns/{name}"))
        .args(["sh", "-ec", join, include_str!("node.sh"), name])
        .args(images);
    node.env("PATH", &path).env("FOLDER", &folder).env("ADDRESS", format!("{link}.2"));
    node.env("KUBELET", locate(Program::Kubelet)?)
        .env("KUBECONFIG", cluster.folder().join(format!("{name}.kubeconfig")));
    node.env(
        "CGROUP_PROCS",
        cgroups
            .iter()
            .map(|it| format!("{}/cgroup.procs ", it.display()))
            .collect::<Vec<_>>()
            .concat(),
    );
    cluster.spawn(name, &mut node).map(drop)
}

fn search_path(first: &[PathBuf]) -> Result<std::ffi::OsString> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let all = first
        .iter()
        .cloned()
        .chain(env::split_paths(&inherited))
        .chain(["/usr/sbin".into(), "/sbin".into()]);
    Ok(env::join_paths(all)?)
}

fn write_node_configuration(folder: &Path, pods: &str, plugins: &Path) -> Result<()> {
    let network = json!({"cniVersion": "0.4.0", "name": "berth", "plugins": [{
        "type": "ptp",
        "ipam": {"type": "host-local", "subnet": pods, "routes": [{"dst": "0.0.0.0/0"}]},
    }]});
    fs::write(folder.join("cni/pods.conflist"), network.to_string())?;

    // A JSON string is a TOML string too.
    let (pause, plugins, networks, optional) =
        (image::PAUSE, json!(plugins), json!(folder.join("cni")), json!(folder.join("opt")));
    let containerd = format!(
        "version = 2\n\
         [plugins.\"io.containerd.internal.v1.opt\"]\npath = {optional}\n\
         [plugins.\"io.containerd.grpc.v1.cri\"]\n\
         sandbox_image = \"{pause}\"\ndisable_apparmor = true\nrestrict_oom_score_adj = true\n\
         [plugins.\"io.containerd.grpc.v1.cri\".cni]\nbin_dir = {plugins}\nconf_dir = {networks}\n"
    );
    fs::write(folder.join("containerd.toml"), containerd)?;

    // Scores are whole percentages, so on a large node a small pod would not change one.
    let spare_cpus = fs::read_to_string("/proc/cpuinfo")?
        .lines()
        .filter(|it| it.starts_with("processor"))
        .skip(NODE_CPUS)
        .count();
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        // Only the sandbox can reach it.
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        // The machine is shared, so the kubelet must not manage it or react to its disk.
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "failSwapOn": false,
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": false,
        "resolvConf": "",
        "staticPodPath": folder.join("manifests"),
        "systemReserved": {"cpu": spare_cpus.to_string()},
        "volumePluginDir": folder.join("flex"),
        // Without pod cgroups a resize crashes the kubelet, and it can take a pod that has just been
        // deleted for one to resize.
        "featureGates": {"InPlacePodVerticalScaling": false},
    });
    Ok(fs::write(folder.join("kubelet.json"), kubelet.to_string())?)
}

/// A cluster's cgroup in each v1 hierarchy. They are below this process's, so its limits hold.
fn cgroup_roots(folder: &Path) -> Vec<PathBuf> {
    let own = format!("berth-{:.12x}", Sha256::digest(folder.as_os_str().as_encoded_bytes()));
    let root = |line: &str| {
        let (controllers, path) =
            line.split_once(':')?.1.split_once(':').filter(|it| !it.0.is_empty())?;
        let hierarchy = Path::new("/sys/fs/cgroup").join(controllers.trim_start_matches("name="));
        Some(hierarchy.join(path.trim_start_matches('/')).join(&own))
    };
    fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines().filter_map(root).collect()
}

fn make_cgroups(folder: &Path, node: &str) -> Result<Vec<PathBuf>> {
    let make = |root: PathBuf| {
        for cgroup in [root.clone(), root.join(node)] {
            fs::create_dir_all(&cgroup)
                .with_context(|| format!("cannot create {}", cgroup.display()))?;
            // A new cpuset has no CPUs or memory, and so cannot be joined.
            for setting in ["cpuset.cpus", "cpuset.mems"] {
                if let Ok(inherited) = fs::read(cgroup.join("..").join(setting)) {
                    fs::write(cgroup.join(setting), inherited)?;
                }
            }
        }
        Ok(root.join(node))
    };
    cgroup_roots(folder).into_iter().map(make).collect()
}

/// Removes the cgroups of a cluster that has been killed, once its processes have gone.
pub(super) fn remove_cgroups(folder: &Path) -> Result<()> {
    fn remove(cgroup: &Path) -> Result<()> {
        for entry in fs::read_dir(cgroup)? {
            let entry = entry?;
            if entry.file_type()?.is_dir() {
                remove(&entry.path())?;
            }
        }
        Ok(fs::remove_dir(cgroup)?)
    }
    let mut existing = cgroup_roots(folder).into_iter().filter(|root| root.exists());
    existing.try_for_each(|root| eventually("the nodes' processes to end", || remove(&root)))
}
