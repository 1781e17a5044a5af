//! etcd, the API server, the controller manager and the scheduler.

use std::{
    fs,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{
    Authority, Cluster,
    sandbox::{API_ADDRESS, SERVICE_RANGE},
};
use crate::{
    command::eventually,
    tools::{Program, locate},
};

/// A loopback port that nothing listens on.
///
/// It is below the range that the kernel gives to outgoing connections, so it stays free.
pub fn free_port() -> Result<u16> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate = || {
        let offset =
            std::process::id().wrapping_mul(397).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed));
        u16::try_from(20_000 + offset % 12_000).ok()
    };
    let is_free = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    std::iter::from_fn(candidate)
        .take(1000)
        .find(is_free)
        .context("there is no free port on loopback")
}

fn flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}

const API_SERVER_FLAGS: [&str; 5] = [
    "--service-account-issuer=https://kubernetes.default.svc",
    "--authorization-mode=Node,RBAC",
    "--enable-admission-plugins=NodeRestriction",
    "--kubelet-preferred-address-types=InternalIP",
    // As on a managed cluster, no kube-proxy runs beside the API server.
    "--enable-aggregator-routing",
];

const CLIENT_FLAGS: &str =
    "--secure-port=0 --leader-elect=false --kube-api-qps=300 --kube-api-burst=600";

const SHARE_PORT: &str = "--permit-port-sharing";

/// What the API server records: each request of the accounts in Berth's namespace.
const AUDIT_POLICY: &str = "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, omitStages: [RequestReceived], userGroups: ['system:serviceaccounts:berth-system']}]}";

/// Starts a control plane but for its scheduler, and gives the API server's URL.
pub(super) fn start(
    cluster: &mut Cluster,
    authority: &Authority,
    api_flags: &[&str],
) -> Result<String> {
    let has_kubelets = cluster.has_kubelets();
    let (address, port) =
        if has_kubelets { (API_ADDRESS, 443) } else { ("127.0.0.1", free_port()?) };
    let server = format!("https://{address}:{port}");

    let etcd = format!("http://127.0.0.1:{}", free_port()?);
    cluster.flags.insert(
        Program::Etcd,
        vec![
            flag("data-dir", &cluster.scratch().join("etcd")),
            format!("--listen-client-urls={etcd}"),
            format!("--advertise-client-urls={etcd}"),
            format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()?),
            "--unsafe-no-fsync".to_owned(),
            // A lone member has no one to tell, and each beat wakes it.
            "--heartbeat-interval=500".to_owned(),
            "--election-timeout=2500".to_owned(),
        ],
    );

    cluster.etcd_url = Some(etcd.clone());

    let serving = authority.server("apiserver", &[address])?;
    let signing = authority.server("service-accounts", &[])?;
    let mut args = vec![
        format!("--etcd-servers={etcd}"),
        format!("--bind-address={address}"),
        format!("--advertise-address={address}"),
        format!("--secure-port={port}"),
        format!("--service-cluster-ip-range={SERVICE_RANGE}"),
        flag("tls-cert-file", &serving.certificate),
        flag("tls-private-key-file", &serving.key),
        flag("client-ca-file", &authority.certificate),
        flag("service-account-key-file", &signing.certificate),
        flag("service-account-signing-key-file", &signing.key),
    ];
    args.extend(API_SERVER_FLAGS.iter().chain(api_flags).map(|it| (*it).to_owned()));
    if has_kubelets {
        fs::write(cluster.scratch().join("audit.yaml"), format!("---\n{AUDIT_POLICY}"))?;
        args.push(flag("audit-policy-file", &cluster.scratch().join("audit.yaml")));
        args.push(flag("audit-log-path", &cluster.folder.join("audit.log")));
    } else {
        // Nothing reports these nodes ready, and a loopback address cannot be an endpoint.
        args.push("--disable-admission-plugins=TaintNodesByCondition".to_owned());
        args.push("--endpoint-reconciler-type=none".to_owned());
    }
    authority.kubeconfig("admin", &server, "admin", Some("system:masters"))?;
    cluster.flags.insert(Program::ApiServer, args);

    for name in
        [Program::ControllerManager, Program::Scheduler, Program::KubeProxy].map(Program::name)
    {
        authority.kubeconfig(name, &server, &format!("system:{name}"), None)?;
    }
    let mut args = client_flags(cluster, Program::ControllerManager);
    args.push("--use-service-account-credentials".to_owned());
    args.push(flag("root-ca-file", &authority.certificate));
    args.push(flag("flex-volume-plugin-dir", &cluster.scratch().join("flex")));
    if !has_kubelets {
        args.push("--controllers=*,-node-lifecycle-controller".to_owned());
    }
    cluster.flags.insert(Program::ControllerManager, args);
    cluster.start_control_plane()?;
    Ok(server)
}

fn client_flags(cluster: &Cluster, program: Program) -> Vec<String> {
    let mut flags = vec![flag("kubeconfig", &cluster.kubeconfig_of(program))];
    flags.extend(CLIENT_FLAGS.split(' ').map(str::to_owned));
    flags
}

impl Cluster {
    /// The kubeconfig of the controller manager, the scheduler or kube-proxy.
    pub fn kubeconfig_of(&self, program: Program) -> PathBuf {
        self.folder.join(format!("{}.kubeconfig", program.name()))
    }

    pub(super) fn with_scheduler(mut self) -> Result<Self> {
        self.flags.insert(Program::Scheduler, client_flags(&self, Program::Scheduler));
        self.launch(Program::Scheduler, &[])?;
        Ok(self)
    }

    /// Starts a default scheduler that ends with the test that has borrowed the cluster.
    pub fn spawn_scheduler(&self) -> Result<()> {
        let mut scheduler = self.command(&locate(Program::Scheduler)?);
        scheduler.args(client_flags(self, Program::Scheduler));
        self.spawn(Program::Scheduler.name(), &mut scheduler).map(drop)
    }

    pub(super) fn start_control_plane(&self) -> Result<()> {
        self.start_proxy()?;
        self.launch(Program::Etcd, &[])?;
        self.start_api_server()?;
        let mut clients = [Program::ControllerManager, Program::Scheduler]
            .into_iter()
            .filter(|it| self.flags.contains_key(it));
        clients.try_for_each(|it| self.launch(it, &[]))
    }

    fn id_file(&self, program: Program) -> PathBuf {
        self.scratch().join(format!("{}.pid", program.name()))
    }

    /// The program writes down its own id, since in a sandbox that is not the one seen from here.
    fn launch(&self, program: Program, more: &[&str]) -> Result<()> {
        let flags =
            self.flags.get(&program).context("this cluster has no control plane of its own")?;
        let mut shell = self.contained(Path::new("sh"));
        shell.args(["-c", r#"echo $$ >"$0" && exec "$@""#]).arg(self.id_file(program));
        self.group
            .spawn(program.name(), shell.arg(locate(program)?).args(flags).args(more))
            .map(drop)
    }

    fn api_server_id(&self) -> Result<String> {
        fs::read_to_string(self.id_file(Program::ApiServer)).context("no API server is running")
    }

    /// Kills the API server without warning.
    pub fn kill_api_server(&self) -> Result<()> {
        let id = self.api_server_id()?;
        fs::remove_file(self.id_file(Program::ApiServer))?;
        self.shell("kill -KILL $0", &[id.trim()])?;
        eventually("the API server to end", || {
            self.get_raw("/livez").err().context("it still answers")
        })
        .map(drop)
    }

    /// Starts the API server, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        self.start_api_server_with(&[])
    }

    /// The same, with more flags.
    pub fn start_api_server_with(&self, flags: &[&str]) -> Result<()> {
        self.launch(Program::ApiServer, flags)?;
        let log = self.folder.join("kube-apiserver.log");
        eventually(&format!("the API server (see {})", log.display()), || self.get_raw("/readyz"))
            .map(drop)
    }

    /// Lets a later API server share this one's port, for [`Self::replace_api_server`].
    pub fn share_api_port(&self) -> Result<()> {
        self.kill_api_server()?;
        self.start_api_server_with(&[SHARE_PORT])
    }

    /// Kills the API server once another is ready beside it, as an upgrade of a control plane does.
    pub fn replace_api_server(&self) -> Result<()> {
        let old = self.api_server_id()?;
        let log = self.folder.join("kube-apiserver.log");
        fs::rename(&log, log.with_extension("old.log"))?;
        self.launch(Program::ApiServer, &[SHARE_PORT])?;
        eventually("the second API server", || {
            ensure!(fs::read_to_string(&log)?.contains("Serving securely"), "it is not listening");
            // The kernel gives each connection to either of the two.
            (0..16).try_for_each(|_| self.kubectl("get --raw /readyz").map(drop))
        })?;
        // Until its threads have ended, it is still given connections, and resets them.
        let kill = "kill -KILL $0; while [ $(ls /proc/$0/task | wc -l) -gt 1 ]; do sleep 0.1; done";
        self.shell(kill, &[old.trim()])
    }

    /// The requests of the accounts in Berth's namespace, on a local cluster with kubelets.
    pub fn audit_log(&self) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.folder.join("audit.log"))?;
        Ok(log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }
}
