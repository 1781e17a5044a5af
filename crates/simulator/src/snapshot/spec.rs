//! A pod's spec, with what the filters need worked out once for all the pods that share it.

use std::{collections::BTreeMap, fmt};

use berth_api::names::SIDECAR_CONTAINER;
use berth_core::model::{
    pod::{self, PodAffinity, PodSpec},
    quantity::Amount,
    selector::Selector,
};
use k8s_openapi::{
    api::core::v1::{PodAffinityTerm, PodSchedulingGate},
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, Serialize};

use super::{NodeRule, PodInfo, Resources, Snapshot, resources::Exact};

/// The parts of a pod's spec that the scheduler reads and profiles do not.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SchedulerFields {
    pub(crate) containers: Option<Vec<Container>>,
    pub(crate) init_containers: Option<Vec<InitContainer>>,
    pub(crate) overhead: Option<BTreeMap<String, Quantity>>,
    pub(crate) scheduling_gates: Option<Vec<PodSchedulingGate>>,
    pub(crate) resource_claims: Option<Vec<PodClaim>>,
    pub(crate) restart_policy: Option<String>,
    pub(crate) active_deadline_seconds: Option<i64>,
    pub(crate) host_users: Option<bool>,
    /// Kubernetes 1.35 calls it `workloadRef`.
    #[serde(alias = "workloadRef")]
    pub(crate) scheduling_group: Option<SchedulingGroup>,
}

/// An entry of a pod's `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodClaim {
    #[serde(default)]
    pub(crate) name: String,
    pub(crate) resource_claim_name: Option<String>,
    pub(crate) resource_claim_template_name: Option<String>,
}

/// The pods that one is scheduled together with.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SchedulingGroup {
    #[serde(alias = "podGroup")]
    pub(crate) pod_group_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct RestartRule {
    action: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Container {
    pub(crate) name: Option<String>,
    pub(crate) ports: Option<Vec<Port>>,
    restart_policy_rules: Option<Vec<RestartRule>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InitContainer {
    pub(crate) name: Option<String>,
    pub(crate) ports: Option<Vec<Port>>,
    pub(crate) resources: Option<pod::Resources>,
    restart_policy: Option<String>,
    restart_policy_rules: Option<Vec<RestartRule>>,
}

impl InitContainer {
    pub(crate) fn is_berths(&self) -> bool {
        self.name.as_deref() == Some(SIDECAR_CONTAINER)
    }

    fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Port {
    #[serde(rename = "containerPort")]
    on_container: Option<i32>,
    #[serde(rename = "hostPort")]
    pub(crate) on_host: Option<i32>,
    #[serde(rename = "hostIP")]
    address: Option<String>,
    protocol: Option<String>,
}

/// A port that a pod holds on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct HostPort {
    pub(crate) number: i32,
    protocol: String,
    /// `None` for every address.
    address: Option<String>,
}

impl HostPort {
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.number == other.number
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.address.as_ref().map(|it| format!("{it}:")).unwrap_or_default();
        write!(f, "{address}{}/{}", self.number, self.protocol)
    }
}

/// A required term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PodTerm {
    pub(crate) topology_key: String,
    /// `None` selects no pod.
    pub(crate) pods: Option<Selector>,
    namespaces: Vec<String>,
    pub(crate) namespace_selector: Option<Selector>,
}

impl PodTerm {
    fn new(term: &PodAffinityTerm) -> Self {
        let selector = |it: &Option<_>| it.as_ref().and_then(Selector::from_label_selector);
        Self {
            topology_key: term.topology_key.clone(),
            pods: selector(&term.label_selector),
            namespaces: term.namespaces.clone().unwrap_or_default(),
            namespace_selector: selector(&term.namespace_selector),
        }
    }

    /// Whether the term looks only into its own pod's namespace.
    pub(crate) fn is_within_own_namespace(&self) -> bool {
        self.namespaces.is_empty() && self.namespace_selector.is_none()
    }

    /// Whether the term, in a pod in namespace `own`, looks into `namespace`.
    pub(crate) fn reaches(&self, own: &str, namespace: &str, snapshot: &Snapshot) -> bool {
        if self.is_within_own_namespace() {
            return own == namespace;
        }
        let selects = |it| snapshot.namespace(namespace).is_in(it) == Some(true);
        self.namespaces.iter().any(|it| it == namespace)
            || self.namespace_selector.as_ref().is_some_and(selects)
    }

    pub(crate) fn selects(&self, own: &str, pod: &PodInfo, snapshot: &Snapshot) -> bool {
        self.reaches(own, &pod.namespace, snapshot)
            && self.pods.as_ref().is_some_and(|it| it.matches(pod.labels()))
    }
}

/// A spec as it is written, which can be edited and then compiled.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct WrittenSpec {
    pub(crate) placement: PodSpec,
    pub(crate) rest: SchedulerFields,
}

impl WrittenSpec {
    /// Shows the scheduler the sidecar that admission has added.
    pub(crate) fn count_sidecar(&mut self) {
        let Some(sidecar) = self.placement.sidecar() else { return };
        let all = self.rest.init_containers.get_or_insert_default();
        if !all.iter().any(InitContainer::is_berths) {
            all.push(InitContainer {
                name: sidecar.name.clone(),
                ports: None,
                resources: sidecar.resources.clone(),
                restart_policy: sidecar.restart_policy.clone(),
                restart_policy_rules: None,
            });
        }
    }

    /// The features that a node must declare in order to run the pod.
    pub(crate) fn node_features(&self) -> impl Iterator<Item = &'static str> {
        let apps = self.rest.containers.iter().flatten().map(|it| &it.restart_policy_rules);
        let inits = self.rest.init_containers.iter().flatten().map(|it| &it.restart_policy_rules);
        let mut rules = apps.chain(inits).flatten().flatten();
        let restarts_all = rules.any(|it| it.action.as_deref() == Some("RestartAllContainers"));
        let shares_network_alone =
            self.placement.host_network == Some(true) && self.rest.host_users == Some(false);
        [
            (restarts_all, "RestartAllContainersOnContainerExits"),
            (shares_network_alone, "UserNamespacesHostNetworkSupport"),
        ]
        .into_iter()
        .filter_map(|(is_needed, feature)| is_needed.then_some(feature))
    }

    /// The name and the resources of each app container and then each init container.
    pub(crate) fn container_resources(
        &self,
    ) -> impl Iterator<Item = (Option<&str>, Option<&pod::Resources>)> {
        let apps = self.placement.containers.iter().flatten().map(|it| (&it.name, &it.resources));
        let inits = self.rest.init_containers.iter().flatten().map(|it| (&it.name, &it.resources));
        apps.chain(inits).map(|(name, resources)| (name.as_deref(), resources.as_ref()))
    }

    /// The resources of each app container and then each init container.
    pub(crate) fn resources_mut(&mut self) -> impl Iterator<Item = &mut Option<pod::Resources>> {
        self.all_resources_mut().skip(1).map(|(_, resources)| resources)
    }

    /// The pod's own resources, and then those of its containers with the name of each.
    pub(crate) fn all_resources_mut(
        &mut self,
    ) -> impl Iterator<Item = (&Option<String>, &mut Option<pod::Resources>)> {
        let apps =
            self.placement.containers.iter_mut().flatten().map(|it| (&it.name, &mut it.resources));
        let inits =
            self.rest.init_containers.iter_mut().flatten().map(|it| (&it.name, &mut it.resources));
        std::iter::once((&None, &mut self.placement.resources)).chain(apps).chain(inits)
    }

    /// The most that the pod's containers need at any one time, given what each one holds.
    pub(super) fn peak<'a>(
        &'a self,
        held: impl Fn(Option<&str>, Exact<'a>) -> Exact<'a>,
    ) -> Exact<'a> {
        self.peak_of(|it| it.requests.as_ref(), held)
    }

    fn peak_of<'a>(
        &'a self,
        list: fn(&pod::Resources) -> Option<&BTreeMap<String, Quantity>>,
        held: impl Fn(Option<&str>, Exact<'a>) -> Exact<'a>,
    ) -> Exact<'a> {
        let asked = |it: &'a Option<pod::Resources>| Exact::of(it.as_ref().and_then(list));
        let (mut running, mut starting) = (Exact::default(), Exact::default());
        for container in self.rest.init_containers.iter().flatten() {
            let mut own = asked(&container.resources);
            if container.is_sidecar() {
                running.add(&held(container.name.as_deref(), own));
            } else {
                // It runs beside the sidecars that started before it.
                own.add(&running);
                starting.raise_to(&own);
            }
        }
        for container in self.placement.containers.iter().flatten() {
            running.add(&held(container.name.as_deref(), asked(&container.resources)));
        }
        running.raise_to(&starting);
        running
    }

    /// What the pod takes of its node, given the peak of its containers and what it has as a whole.
    pub(super) fn requests_over<'a>(&'a self, mut total: Exact<'a>, whole: Exact<'a>) -> Resources {
        total.0.extend(whole.0);
        total.add(&Exact::of(self.rest.overhead.as_ref()));
        total.0.insert("pods", Amount::ONE);
        total.into()
    }

    pub(super) fn pod_requests(&self) -> Exact<'_> {
        Exact::of(self.placement.resources.as_ref().and_then(|it| it.requests.as_ref()))
    }

    pub(crate) fn requests(&self) -> Resources {
        self.requests_over(self.peak(|_, asked| asked), self.pod_requests())
    }

    /// The limits that a ResourceQuota counts.
    pub(crate) fn limits(&self) -> Resources {
        let mut total = self.peak_of(|it| it.limits.as_ref(), |_, set| set);
        total.0.extend(
            Exact::of(self.placement.resources.as_ref().and_then(|it| it.limits.as_ref())).0,
        );
        let mut overhead = Exact::of(self.rest.overhead.as_ref());
        overhead.0.retain(|name, _| total.0.contains_key(name));
        total.add(&overhead);
        total.into()
    }

    /// The resources that the containers ask for by name, whatever the pod asks for as a whole.
    pub(crate) fn containers_ask_for(&self, name: &str) -> bool {
        self.peak(|_, asked| asked).0.contains_key(name)
    }

    fn host_ports(&self) -> Vec<HostPort> {
        let sidecars = self.rest.init_containers.iter().flatten().filter(|it| it.is_sidecar());
        let apps = self.rest.containers.iter().flatten().map(|it| &it.ports);
        let uses_host_network = self.placement.host_network == Some(true);
        let held = |port: &Port| {
            let default = if uses_host_network { port.on_container } else { None };
            let number = port.on_host.filter(|it| *it > 0).or(default)?;
            let protocol = port.protocol.as_deref().filter(|it| !it.is_empty()).unwrap_or("TCP");
            let address = port.address.clone().filter(|it| !it.is_empty() && it != "0.0.0.0");
            Some(HostPort { number, protocol: protocol.to_owned(), address })
        };
        sidecars.map(|it| &it.ports).chain(apps).flatten().flatten().filter_map(held).collect()
    }
}

/// A written spec, with what the filters derive from it.
#[derive(Debug)]
pub(crate) struct CompiledSpec {
    pub(crate) written: WrittenSpec,
    pub(crate) requests: Resources,
    pub(crate) ports: Vec<HostPort>,
    pub(crate) nodes: NodeRule,
    pub(crate) affinity: Vec<PodTerm>,
    pub(crate) anti_affinity: Vec<PodTerm>,
}

impl From<WrittenSpec> for CompiledSpec {
    fn from(written: WrittenSpec) -> Self {
        let affinity = written.placement.affinity.as_deref();
        let terms = |rules: Option<&PodAffinity>| {
            rules.iter().flat_map(|it| it.required.iter().flatten()).map(PodTerm::new).collect()
        };
        Self {
            requests: written.requests(),
            ports: written.host_ports(),
            nodes: NodeRule::of_pod(&written.placement),
            affinity: terms(affinity.and_then(|it| it.pod_affinity.as_ref())),
            anti_affinity: terms(affinity.and_then(|it| it.pod_anti_affinity.as_ref())),
            written,
        }
    }
}
