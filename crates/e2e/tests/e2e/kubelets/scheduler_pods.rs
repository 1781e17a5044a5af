//! Both forms of a supervised scheduler, on nodes that run containers.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use xtask::{
    cluster::Cluster,
    command::Run,
    story,
    supervisor::{await_accepted, grant},
    tools::{Program, locate},
};

use crate::{
    kubelets::{IMAGES, Installed},
    supervised::DEFAULT,
    world::{World, assert_contains, berth, items, pod, yaml},
};

#[test]
#[cfg_attr(not(feature = "local-kubelets"), ignore = "needs local kubelets")]
fn the_operators_deployment_packs_one_workload_while_another_spreads() {
    let world = Installed::local("scheduler-deployment");
    story::packing(&world, |_, _| {}).unwrap();

    let pods = "-n berth-system -l berth.dev/scheduler=binpack";
    let names = |list: &[Value], pointer: &str| {
        let mut names: Vec<_> =
            list.iter().map(|it| it.pointer(pointer).unwrap().to_string()).collect();
        names.sort();
        names
    };
    let await_replicas = |count: usize| {
        world.until("schedulerpolicy binpack", |policy| {
            let (instances, pods) = (
                items(&policy["status"]["instances"]),
                world.list(&format!("pods {pods}")).unwrap(),
            );
            pods.len() == count && names(instances, "/name") == names(&pods, "/metadata/name")
        });
    };
    await_replicas(2);
    let logs = world.run(&format!("logs {pods} -c kube-scheduler --tail=-1"));
    assert!(logs.contains("the policy is in force") && !logs.contains("forbidden"), "{logs}");

    // Its emptyDir is worth keeping only while the policy is not accepted.
    let node = world.run(&format!("get pods {pods} -o jsonpath={{.items[0].spec.nodeName}}"));
    let edit =
        |spec: Value| world.patch("schedulerpolicy binpack", &json!({"spec": spec})).unwrap();
    let absent = json!({"profiles": [{"plugins": {"score": {"enabled": [{"name": "Absent"}]}}}]});
    edit(json!({"preset": null, "config": absent}));
    await_accepted(&world, "binpack", "Refused").unwrap();
    assert_contains(&world.berth(&format!("drain {node}")).stdout, "emptyDir");
    edit(json!({"preset": "HighNodeUtilization", "config": null}));
    await_accepted(&world, "binpack", "Applied").unwrap();
    world.run("delete deployments --all -n batch --cascade=foreground");
    assert_contains(&world.berth(&format!("drain {node} --yes")).stdout, "is empty");
    world.run(&format!("uncordon {node}"));
    await_replicas(2);

    world.put_config_map("priorities: [{name: LeastRequestedPriority, weight: 1}]");
    edit(json!({"replicas": 1, "preset": null, "configMapRef": {"name": "scheduler-policy"}}));
    await_accepted(&world, "binpack", "Applied").unwrap();
    await_replicas(1);
    assert!(world.nodes_used("binpack") > 1);
    world.assert_nothing_was_forbidden();

    // A new image that cannot be pulled replaces no working pod, and a new policy says why it waits.
    world.upgrade("--set scheduler.image=localhost/absent:1").unwrap();
    world.put(&xtask::supervisor::policy("other", &json!({"replicas": 1})));
    let status = world.await_status("schedulerpolicy other", "NotRunning");
    assert_contains(status["conditions"][0]["message"].as_str().unwrap(), "scheduler.image");
    world.place("binpack", 1);

    world.run("delete schedulerpolicy binpack");
    world.until(&format!("pods {pods}"), |list| items(&list["items"]).is_empty());
}

const HEADER: &str = "apiVersion: kubeadm.k8s.io/v1beta4\n";

fn cluster_configuration() -> String {
    let version =
        Command::new(locate(Program::Scheduler).unwrap()).arg("--version").text().unwrap();
    format!(
        "{HEADER}kind: ClusterConfiguration\nkubernetesVersion: {}\n",
        version.replace("Kubernetes ", "")
    )
}

/// The real kubeadm, confined to a folder that stands for a node's root.
struct Kubeadm<'a> {
    world: &'a World,
    root: PathBuf,
}

impl<'a> Kubeadm<'a> {
    fn new(world: &'a World) -> Self {
        let root = world.folder().join("kubeadm");
        for folder in ["patches", "tmp", "etc/kubernetes"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        let init = "patches: {directory: /patches}\nlocalAPIEndpoint: {advertiseAddress: 10.96.0.1}\nnodeRegistration: {name: node-1, criSocket: 'unix:///none'}";
        fs::write(
            root.join("cluster.yaml"),
            format!("{}---\n{HEADER}kind: InitConfiguration\n{init}\n", cluster_configuration()),
        )
        .unwrap();
        for (from, to) in [
            (world.kubeconfig().to_owned(), root.join("etc/kubernetes/admin.conf")),
            (world.folder().join("node-1.kubeconfig"), root.join("etc/kubernetes/kubelet.conf")),
            (
                world.kubeconfig_of(Program::Scheduler),
                world.node_folder("node-1").join("lib/scheduler.conf"),
            ),
        ] {
            fs::write(
                to,
                world
                    .kubectl_command("config view --flatten --kubeconfig")
                    .arg(from)
                    .text()
                    .unwrap(),
            )
            .unwrap();
        }
        // A local node shares this machine's /etc, so its credentials are elsewhere.
        let moved =
            "spec: {volumes: [{name: kubeconfig, hostPath: {path: /var/lib/scheduler.conf}}]}";
        fs::write(root.join("patches/kube-scheduler0.yaml"), moved).unwrap();
        Self { world, root }
    }

    fn run(&self, args: &str) -> String {
        let mut kubeadm = self.world.command(&locate(Program::Kubeadm).unwrap());
        kubeadm
            .args(args.split(' '))
            .arg("--rootfs")
            .arg(&self.root)
            .env_remove("KUBECONFIG")
            .text()
            .unwrap()
    }

    /// The static pods that an upgrade to a configuration with one more flag would write.
    fn plan_upgrade(&self) -> String {
        // These are what `kubeadm init` would have left in the cluster.
        let new = cluster_configuration() + "scheduler: {extraArgs: [{name: v, value: '3'}]}\n";
        let kubelet = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
        for (name, data) in [
            ("kubeadm-config", json!({"ClusterConfiguration": new})),
            ("kubelet-config", json!({"kubelet": kubelet})),
        ] {
            self.world.put(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": "kube-system"}, "data": data}));
        }
        self.world.run("annotate node node-1 kubeadm.alpha.kubernetes.io/cri-socket=unix:///none");
        let marks = "labels: {component: kube-apiserver, tier: control-plane}, annotations: {kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint: '10.96.0.1:443'}";
        self.world.put(&pod(
            "kube-system",
            "kube-apiserver-node-1",
            &format!("metadata: {{{marks}}}, spec: {{nodeName: node-1}}"),
        ));
        self.run("init phase control-plane apiserver --config /cluster.yaml");
        self.run("init phase control-plane controller-manager --config /cluster.yaml");
        self.run("upgrade node phase control-plane --dry-run --patches /patches --certificate-renewal=false --etcd-upgrade=false")
    }

    /// Has kubeadm write the static pod, and gives it to node-1.
    fn write_static_pod(&self) -> Value {
        self.run("init phase control-plane scheduler --config /cluster.yaml");
        let manifest =
            fs::read_to_string(self.root.join("etc/kubernetes/manifests/kube-scheduler.yaml"))
                .unwrap();
        let node = self.world.node_folder("node-1");
        fs::write(node.join("next.yaml"), &manifest).unwrap();
        fs::rename(node.join("next.yaml"), node.join("manifests/kube-scheduler.yaml")).unwrap();
        yaml(&manifest)
    }
}

#[test]
#[cfg_attr(
    not(all(feature = "local-kubelets", feature = "full")),
    ignore = "needs local kubelets and --full"
)]
fn kubeadms_static_pod_is_wrapped_before_berth_is_installed_and_can_be_unwrapped() {
    let world =
        World::from(Cluster::kubelets_without_scheduler("scheduler-static", &IMAGES).unwrap());
    let (kubeadm, lib) = (Kubeadm::new(&world), world.node_folder("node-1").join("lib"));
    Command::new(berth())
        .args(["scheduler", "install"])
        .arg(lib.join("berth-bin/berth"))
        .text()
        .unwrap();
    let patch = kubeadm.root.join("patches/kube-scheduler-berth+json.yaml");
    fs::write(
        &patch,
        world.berth("scheduler patch --only kubeadm --binary-dir /var/lib/berth-bin").stdout,
    )
    .unwrap();
    kubeadm.write_static_pod();
    let root = kubeadm.root;

    // Berth's own pods need this scheduler.
    assert_eq!(world.nodes_used(DEFAULT), 3);
    let world = Installed::on(world);
    let kubeadm = Kubeadm { world: &world, root };
    assert_contains(world.berth("cleanup --yes").refusal(), "wrapped, in kube-scheduler-node-1");
    world.put_config_map("priorities: [{name: MostRequestedPriority, weight: 1}]");
    world.configure("configMapRef: {name: scheduler-policy}", "NotWrapped");
    grant(&world, berth()).unwrap();
    await_accepted(&world, DEFAULT, "Applied").unwrap();
    assert_eq!(world.await_instances(1)[0]["name"], "node-1");
    assert_eq!(world.nodes_used(DEFAULT), 1);
    assert!(lib.join("berth/state.json").exists());

    let upgraded = kubeadm.plan_upgrade();
    let command = upgraded
        .split_once("- /var/lib/berth-bin/berth")
        .unwrap()
        .1
        .split_once("image:")
        .unwrap()
        .0;
    assert!(command.contains("- kube-scheduler") && command.contains("- --v=3"), "{command}");

    fs::remove_file(patch).unwrap();
    assert_eq!(kubeadm.write_static_pod()["spec"]["containers"][0]["command"][0], "kube-scheduler");
    await_accepted(&world, DEFAULT, "NotWrapped").unwrap();
    world.run("delete clusterrole,clusterrolebinding,role,rolebinding berth-default-scheduler -n berth-system");
    assert_eq!(world.nodes_used(DEFAULT), 3);
    world.until("pod kube-scheduler-node-1 -n kube-system", |it| {
        it["spec"]["containers"][0]["command"][0] == "kube-scheduler"
    });
    assert_eq!(world.berth("cleanup --yes").code, Some(0));
}
