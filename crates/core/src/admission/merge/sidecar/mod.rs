//! `waitForIdle`: a preStop hook on each container, and the sidecar that answers it.

mod resources;

use std::{collections::BTreeSet, sync::Arc};

use berth_api::{
    Duration,
    names::{SIDECAR_CONTAINER, SIDECAR_PATH, SIDECAR_PORT},
};
use k8s_openapi::{
    api::core::v1::{Capabilities, SeccompProfile, SecurityContext},
    apimachinery::pkg::util::intstr::IntOrString,
};

pub use self::resources::NamespaceLimits;
use super::watchdog;
use crate::{
    admission::outcome::NoSidecar,
    model::{
        pod::{
            Container, ContainerPort, HttpGet, InitContainer, LifecycleHandler, PodSpec, Resources,
        },
        selector::{Labels, Selector},
    },
    policy::{idle::IdleWait, load::LoadRules},
};

const JOB_LABEL: &str = "batch.kubernetes.io/job-name";
const OS_LABEL: &str = "kubernetes.io/os";

/// The user of Berth's image.
const UNPRIVILEGED_USER: i64 = 65532;

/// What it takes to add the sidecar to the pods of one namespace.
#[derive(Clone, Debug)]
pub struct SidecarSupport {
    /// Berth's own image.
    pub image: Arc<str>,
    /// What the namespace allows a pod to ask for.
    pub limits: NamespaceLimits,
}

/// A sidecar that a pod can be given.
pub(super) struct NewSidecar<'a> {
    image: &'a str,
    resources: Option<Resources>,
}

/// The hook that waits for the sidecar's answer. With no host, the kubelet calls the pod's own IP.
pub(super) fn hook() -> LifecycleHandler {
    let http_get = HttpGet {
        path: Some(SIDECAR_PATH.to_owned()),
        port: Some(IntOrString::Int(SIDECAR_PORT.into())),
    };
    LifecycleHandler { http_get: Some(http_get), ..LifecycleHandler::default() }
}

/// Checks that a pod can have the sidecar, and would be no worse off with it.
pub(super) fn prepare<'a>(
    spec: &PodSpec,
    labels: &Labels,
    delay: Option<Duration>,
    gauge: Option<&LoadRules>,
    support: Result<&'a SidecarSupport, NoSidecar>,
) -> Result<NewSidecar<'a>, NoSidecar> {
    if spec.host_network == Some(true) {
        return Err(NoSidecar::HostNetwork);
    }
    if is_for_windows(spec) {
        return Err(NoSidecar::Windows);
    }
    if labels.contains_key(JOB_LABEL) {
        return Err(NoSidecar::Job);
    }
    let mut ports = all_ports(spec).filter_map(tcp_port).chain(gauge.map(|it| it.port));
    let mut names = spec.containers.iter().flatten().filter_map(|it| it.name.as_deref());
    if ports.any(|port| port == SIDECAR_PORT) || names.any(|name| name == SIDECAR_CONTAINER) {
        return Err(NoSidecar::Clash);
    }
    let containers = spec.containers.as_deref().unwrap_or_default();
    let main = watchdog::main_container(containers, labels);
    if let Some(own) = main.and_then(|it| it.pre_stop()).filter(|it| !it.waits_for_idle()) {
        let sleep = own.sleep.as_ref().map(|it| it.seconds);
        let is_delay = sleep.is_some() && sleep == delay.map(Duration::ceil_secs);
        return Err(if is_delay { NoSidecar::DelayHook } else { NoSidecar::OwnHook });
    }
    let SidecarSupport { image, limits } = support?;
    Ok(NewSidecar { image, resources: resources::choose(spec, limits)? })
}

impl NewSidecar<'_> {
    /// Adds it as the last init container, so that no other's index changes.
    pub(super) fn add_to(self, spec: &mut PodSpec, wait: &IdleWait) {
        let container = InitContainer {
            name: Some(SIDECAR_CONTAINER.to_owned()),
            image: Some(self.image.to_owned()),
            // With `Always`, every pod's start would depend on Berth's registry.
            image_pull_policy: Some("IfNotPresent".to_owned()),
            args: Some(wait.args()),
            restart_policy: Some("Always".to_owned()),
            resources: self.resources,
            security_context: Some(Box::new(security_context(spec))),
            ..InitContainer::default()
        };
        spec.init_containers.get_or_insert_default().push(container);
    }
}

/// What the `restricted` Pod Security level asks for. The user and the seccomp profile are left to
/// the pod where it has suitable ones, since a platform may insist on those.
fn security_context(spec: &PodSpec) -> SecurityContext {
    let pods = spec.security_context.as_deref();
    let is_root = pods.is_some_and(|it| it.run_as_user == Some(0));
    let has_seccomp = pods.is_some_and(|it| it.seccomp_profile.is_some());
    let seccomp = || SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None };
    SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities { add: None, drop: Some(vec!["ALL".to_owned()]) }),
        read_only_root_filesystem: Some(true),
        run_as_non_root: Some(true),
        run_as_user: is_root.then_some(UNPRIVILEGED_USER),
        seccomp_profile: (!has_seccomp).then(seccomp),
        ..SecurityContext::default()
    }
}

fn is_for_windows(spec: &PodSpec) -> bool {
    if let Some(os) = &spec.os {
        return os.name == "windows";
    }
    if let Some(os) = spec.node_selector.as_ref().and_then(|it| it.get(OS_LABEL)) {
        return os == "windows";
    }
    spec.required_terms().is_some() && {
        let windows = Selector::from_labels(&[(OS_LABEL.to_owned(), "windows".to_owned())].into());
        spec.eligible_nodes(&BTreeSet::new()).any(|nodes| nodes.implies(&windows))
    }
}

fn all_ports(spec: &PodSpec) -> impl Iterator<Item = &ContainerPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|it| it.is_sidecar());
    let apps = spec.containers.iter().flatten().map(|it| &it.ports);
    apps.chain(sidecars.map(|it| &it.ports)).flatten().flatten()
}

fn tcp_port(port: &ContainerPort) -> Option<u16> {
    let is_tcp = port.protocol.as_deref().is_none_or(|it| it.is_empty() || it == "TCP");
    if is_tcp { port.container_port?.try_into().ok() } else { None }
}

/// The ports that take requests, or none if the main container does not say.
pub(super) fn request_ports(spec: &PodSpec, labels: &Labels) -> Vec<u16> {
    let containers = spec.containers.as_deref().unwrap_or_default();
    let main = watchdog::main_container(containers, labels);
    if main.is_none_or(|it| ports_for_requests(it).next().is_none()) {
        return Vec::new();
    }
    Vec::from_iter(containers.iter().flat_map(ports_for_requests).collect::<BTreeSet<_>>())
}

/// Prometheus keeps its connection open, so its ports are left out.
fn ports_for_requests(container: &Container) -> impl Iterator<Item = u16> {
    let is_for_metrics = |port: &ContainerPort| {
        let mut words = port.name.as_deref().unwrap_or_default().split('-');
        words.any(|word| ["metrics", "prom", "prometheus"].contains(&word))
    };
    container.ports.iter().flatten().filter(move |it| !is_for_metrics(it)).filter_map(tcp_port)
}
