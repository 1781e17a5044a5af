//! etcd, the API server, the controller manager and the scheduler.

use std::{
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    sync::{
        PoisonError,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::{Context, Result, ensure};

use super::{Authority, Cluster, sandbox::API_ADDRESS};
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

/// Starts a control plane but for its scheduler, and gives the API server's URL.
pub(super) fn start(cluster: &Cluster, authority: &Authority) -> Result<String> {
    let has_kubelets = cluster.has_kubelets();
    let (address, port) =
        if has_kubelets { (API_ADDRESS, 443) } else { ("127.0.0.1", free_port()?) };
    let server = format!("https://{address}:{port}");
    let start = |program: Program, args: &[String]| {
        cluster.spawn(program.name(), cluster.contained(&locate(program)?).args(args)).map(drop)
    };

    let etcd = format!("http://127.0.0.1:{}", free_port()?);
    start(
        Program::Etcd,
        &[
            flag("data-dir", &cluster.scratch().join("etcd")),
            format!("--listen-client-urls={etcd}"),
            format!("--advertise-client-urls={etcd}"),
            format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()?),
            "--unsafe-no-fsync".to_owned(),
        ],
    )?;

    let serving = authority.server("apiserver", &[address])?;
    let signing = authority.server("service-accounts", &[])?;
    let mut args = vec![
        format!("--etcd-servers={etcd}"),
        format!("--bind-address={address}"),
        format!("--advertise-address={address}"),
        format!("--secure-port={port}"),
        flag("tls-cert-file", &serving.certificate),
        flag("tls-private-key-file", &serving.key),
        flag("client-ca-file", &authority.certificate),
        flag("service-account-key-file", &signing.certificate),
        flag("service-account-signing-key-file", &signing.key),
    ];
    args.extend(
        [
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--kubelet-preferred-address-types=InternalIP",
            // There is no kube-proxy, so webhook Services are called at their pods' addresses.
            "--enable-aggregator-routing",
        ]
        .map(str::to_owned),
    );
    if !has_kubelets {
        // Nothing reports these nodes ready, and a loopback address cannot be an endpoint.
        args.push("--disable-admission-plugins=TaintNodesByCondition".to_owned());
        args.push("--endpoint-reconciler-type=none".to_owned());
    }
    authority.kubeconfig("admin", &server, "admin", Some("system:masters"))?;
    let _ = cluster.api_server_flags.set(args);
    cluster.start_api_server()?;

    for name in [Program::ControllerManager.name(), Program::Scheduler.name()] {
        authority.kubeconfig(name, &server, &format!("system:{name}"), None)?;
    }
    let mut args = client_flags(cluster, Program::ControllerManager);
    args.push("--use-service-account-credentials".to_owned());
    args.push(flag("root-ca-file", &authority.certificate));
    args.push(flag("flex-volume-plugin-dir", &cluster.scratch().join("flex")));
    if !has_kubelets {
        args.push("--controllers=*,-node-lifecycle-controller".to_owned());
    }
    start(Program::ControllerManager, &args)?;
    Ok(server)
}

fn client_flags(cluster: &Cluster, program: Program) -> Vec<String> {
    let quick =
        ["--secure-port=0", "--leader-elect=false", "--kube-api-qps=300", "--kube-api-burst=600"];
    quick
        .map(str::to_owned)
        .into_iter()
        .chain([flag("kubeconfig", &cluster.kubeconfig_of(program))])
        .collect()
}

impl Cluster {
    /// The kubeconfig of the controller manager or the scheduler.
    pub fn kubeconfig_of(&self, program: Program) -> PathBuf {
        self.folder.join(format!("{}.kubeconfig", program.name()))
    }

    pub(super) fn with_scheduler(self) -> Result<Self> {
        let mut scheduler = self.contained(&locate(Program::Scheduler)?);
        self.spawn(
            Program::Scheduler.name(),
            scheduler.args(client_flags(&self, Program::Scheduler)),
        )?;
        Ok(self)
    }

    /// Kills the API server of a control plane on loopback.
    pub fn kill_api_server(&self) -> Result<()> {
        ensure!(self.sandbox.is_none(), "only a control plane on loopback can lose its API server");
        let running = self.api_server.lock().unwrap_or_else(PoisonError::into_inner).take();
        running.context("the API server is not running")?.kill()
    }

    /// Starts the API server, and waits until it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        let flags =
            self.api_server_flags.get().context("this cluster has no API server of its own")?;
        let process = self.spawn(
            Program::ApiServer.name(),
            self.contained(&locate(Program::ApiServer)?).args(flags),
        )?;
        *self.api_server.lock().unwrap_or_else(PoisonError::into_inner) = Some(process);
        let log = self.folder.join("kube-apiserver.log");
        eventually(&format!("the API server (see {})", log.display()), || {
            self.kubectl("get --raw /readyz")
        })
        .map(drop)
    }
}
