//! What admission other than Berth's has added to a workload's pods, and so will add to its next.
//!
//! Admission plugins, policies and webhooks cannot be run here. Their work shows as the difference
//! between a stored pod and the one that Berth would predict from its template.

use berth_core::model::{
    node_terms::{self, Term},
    pod::{Affinity, PodAffinity, PodSpec, Resources},
    selector::Labels,
};
use k8s_openapi::api::core::v1::{PodAffinityTerm, Toleration, TopologySpreadConstraint};

use crate::snapshot::{self, PodInfo, WrittenSpec};

#[derive(Default)]
pub(super) struct Additions {
    /// Only its containers are set.
    containers: WrittenSpec,
    /// By container, what its template has and what it was given, where that asks for more.
    resources: Vec<(Option<String>, Option<Resources>, Resources)>,
    tolerations: Vec<Toleration>,
    node_selector: Labels,
    node_terms: Vec<Term>,
    affinity: Vec<PodAffinityTerm>,
    anti_affinity: Vec<PodAffinityTerm>,
    spread: Vec<TopologySpreadConstraint>,
}

/// The items of `all` whose names `own` lacks.
fn missing<T: Clone>(
    own: Option<&Vec<T>>,
    all: Option<&Vec<T>>,
    name: fn(&T) -> &Option<String>,
) -> Vec<T> {
    let is_new = |item: &&T| own.into_iter().flatten().all(|it| name(it) != name(item));
    all.into_iter().flatten().filter(is_new).cloned().collect()
}

fn append<T: Clone + PartialEq>(own: &mut Option<Vec<T>>, items: &[T]) {
    for item in items {
        if !own.iter().flatten().any(|it| it == item) {
            own.get_or_insert_default().push(item.clone());
        }
    }
}

/// The items after as many as `own` has. Those before may differ in the labels merged into them.
fn beyond<T: Clone>(own: Option<&Vec<T>>, all: Option<&Vec<T>>) -> Vec<T> {
    all.into_iter().flatten().skip(own.map_or(0, Vec::len)).cloned().collect()
}

fn required(
    spec: &PodSpec,
    part: fn(&Affinity) -> &Option<PodAffinity>,
) -> Option<&Vec<PodAffinityTerm>> {
    part(spec.affinity.as_ref()?).as_ref()?.required.as_ref()
}

/// As a VerticalPodAutoscaler does. Lower requests are left out, as they may be from a resize by
/// hand, and expecting them again would give a false all-clear.
fn raised(
    template: &PodInfo,
    predicted: &PodInfo,
    stored: &PodInfo,
) -> Vec<(Option<String>, Option<Resources>, Resources)> {
    let requests =
        |it: Option<&Resources>| snapshot::Resources::of(it.and_then(|it| it.requests.as_ref()));
    let of = |pod: &PodInfo, name| {
        Some(pod.spec.written.container_resources().find(|it| it.0 == name)?.1.cloned())
    };
    let raised = stored.spec.written.container_resources().filter_map(|(name, given)| {
        let expected = requests(of(predicted, name)?.as_ref());
        let is_more =
            requests(given).iter().any(|(resource, units)| *units > expected.get(resource));
        is_more.then_some((name.map(str::to_owned), of(template, name)?, given?.clone()))
    });
    raised.collect()
}

impl Additions {
    /// What can be told from a pod whose template or profiles have changed since: the containers
    /// that it gained, and the tolerations that ExtendedResourceToleration gives.
    pub(super) fn of_older(template: &PodInfo, stored: &PodInfo) -> Self {
        let (own, all) = (&template.spec.written, &stored.spec.written);
        let mut containers = WrittenSpec::default();
        containers.placement.containers = Some(missing(
            own.placement.containers.as_ref(),
            all.placement.containers.as_ref(),
            |it| &it.name,
        ));
        containers.rest.containers =
            Some(missing(own.rest.containers.as_ref(), all.rest.containers.as_ref(), |it| {
                &it.name
            }));
        let mut inits =
            missing(own.rest.init_containers.as_ref(), all.rest.init_containers.as_ref(), |it| {
                &it.name
            });
        // Berth's sidecar is left to its profile, which may no longer add it.
        inits.retain(|it| !it.is_berths());
        containers.rest.init_containers = Some(inits);

        let is_for_a_resource = |it: &&Toleration| {
            it.operator.as_deref() == Some("Exists")
                && stored
                    .extended_resources()
                    .any(|(resource, _)| it.key.as_deref() == Some(resource.name()))
                && !template.tolerations().contains(it)
        };
        let tolerations = stored.tolerations().iter().filter(is_for_a_resource).cloned().collect();
        Self { containers, tolerations, ..Self::default() }
    }

    /// All that a stored pod has beyond the one that is `predicted` from its template.
    pub(super) fn between(template: &PodInfo, predicted: &PodInfo, stored: &PodInfo) -> Self {
        let (own, all) = (predicted.placement(), stored.placement());
        // A cluster's flags set the seconds of the default tolerations.
        let is_same = |a: &Toleration, b: &Toleration| {
            (&a.key, &a.value, &a.effect) == (&b.key, &b.value, &b.effect)
        };
        let tolerations = stored
            .tolerations()
            .iter()
            .filter(|it| !predicted.tolerations().iter().any(|own| is_same(own, it)));
        let labels = all.node_selector.iter().flatten();
        let labels = labels
            .filter(|(key, _)| own.node_selector.as_ref().is_none_or(|it| !it.contains_key(*key)));
        // Terms are alternatives, so one that adds nothing means that nothing more is required.
        let terms = all.required_terms().into_iter().flatten();
        let terms: Option<_> =
            terms.map(|it| it.beyond(own.required_terms().unwrap_or_default())).collect();
        let pod_terms = |part| beyond(required(own, part), required(all, part));
        Self {
            resources: raised(template, predicted, stored),
            tolerations: tolerations.cloned().collect(),
            node_selector: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
            node_terms: terms.unwrap_or_default(),
            affinity: pod_terms(|it| &it.pod_affinity),
            anti_affinity: pod_terms(|it| &it.pod_anti_affinity),
            spread: beyond(
                own.topology_spread_constraints.as_ref(),
                all.topology_spread_constraints.as_ref(),
            ),
            ..Self::of_older(predicted, stored)
        }
    }

    /// Adds them to a spec. Doing so again changes nothing.
    pub(super) fn apply(&self, draft: &mut WrittenSpec) {
        for (name, own) in draft.all_resources_mut().skip(1) {
            if let Some((.., given)) =
                self.resources.iter().find(|it| it.0 == *name && it.1 == *own)
            {
                *own = Some(given.clone());
            }
        }
        let (spec, rest, added) = (&mut draft.placement, &mut draft.rest, &self.containers);
        let apps =
            missing(spec.containers.as_ref(), added.placement.containers.as_ref(), |it| &it.name);
        append(&mut spec.containers, &apps);
        let apps = missing(rest.containers.as_ref(), added.rest.containers.as_ref(), |it| &it.name);
        append(&mut rest.containers, &apps);
        let inits =
            missing(rest.init_containers.as_ref(), added.rest.init_containers.as_ref(), |it| {
                &it.name
            });
        append(&mut rest.init_containers, &inits);

        append(&mut spec.tolerations, &self.tolerations);
        append(&mut spec.topology_spread_constraints, &self.spread);
        for (key, value) in &self.node_selector {
            spec.node_selector
                .get_or_insert_default()
                .entry(key.clone())
                .or_insert_with(|| value.clone());
        }
        if !self.node_terms.is_empty() {
            let terms = node_terms::require(spec.required_terms(), &self.node_terms);
            let nodes = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
            nodes.required.get_or_insert_default().node_selector_terms = Some(terms);
        }
        if !self.affinity.is_empty() {
            let rules = spec.affinity.get_or_insert_default().pod_affinity.get_or_insert_default();
            append(&mut rules.required, &self.affinity);
        }
        if !self.anti_affinity.is_empty() {
            let rules =
                spec.affinity.get_or_insert_default().pod_anti_affinity.get_or_insert_default();
            append(&mut rules.required, &self.anti_affinity);
        }
    }
}
