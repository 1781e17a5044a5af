//! One look at every pod and DaemonSet, in the light of the profiles.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_api::profile::DaemonSetPatch;
use berth_engine::{
    Catalog, Profile,
    assessment::{Assessment, assess, daemon_set_patch},
    catalog::{Namespace, Selection},
    merge::{Binding, Context},
    pod::Pod,
    selector::Labels,
    status::{profile::Tally, scheduler::Unscheduled},
};

use super::{
    repair::Repair,
    stranded::Stranded,
    workloads::{LivePod, Workloads},
};
use crate::{cache::Entries, events::reference, policy::Policy};

/// A copy of the caches, so that the survey can take its time without holding their locks.
pub(super) struct Snapshot {
    catalog: Arc<Catalog>,
    namespaces: Entries<Arc<Labels>>,
    default_priority_classes: Vec<String>,
    pods: Entries<Option<LivePod>>,
    daemon_sets: Entries<Arc<Pod>>,
    /// By profile name.
    unscheduled: BTreeMap<String, Unscheduled>,
}

#[derive(Default)]
pub(super) struct Survey {
    /// By profile name.
    pub(super) tallies: BTreeMap<String, Tally>,
    pub(super) repairs: Vec<Repair>,
    pub(super) stranded: Vec<Stranded>,
}

impl Snapshot {
    /// Gives `None` until every cache is synced.
    pub(super) fn take(
        catalog: Arc<Catalog>,
        policy: &Policy,
        workloads: &Workloads,
    ) -> Option<Self> {
        let unscheduled = |it: &Profile| Some((it.name().to_owned(), policy.unscheduled(it)?));
        Some(Self {
            unscheduled: catalog.profiles().filter_map(unscheduled).collect(),
            catalog,
            namespaces: policy.namespaces.read(Entries::clone)?,
            default_priority_classes: policy.default_priority_classes(),
            pods: workloads.pods.read(Entries::clone)?,
            daemon_sets: workloads.daemon_sets.read(Entries::clone)?,
        })
    }

    pub(super) fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        // Pods of one shape in one namespace stand alike, so each such group is merged once.
        let mut assessed = HashMap::new();
        for (key, pod) in self.pods.iter().filter_map(|(key, pod)| Some((key, pod.as_ref()?))) {
            let Some((namespace, name)) = key.split_once('/') else { continue };
            let assessment = assessed
                .entry((Arc::as_ptr(&pod.shape), namespace, pod.binding, pod.waiting.is_some()))
                .or_insert_with(|| self.assess(pod, namespace));
            for standing in &assessment.standings {
                survey.tallies.entry(standing.profile.clone()).or_default().add_pod(key, standing);
            }
            if let Some(waiting) = &pod.waiting {
                let stranded = |profile: &String| {
                    let why =
                        self.unscheduled.get(profile).filter(|it| it.concerns(&pod.shape))?.clone();
                    Some(Stranded {
                        pod: reference("v1", "Pod", key, &waiting.uid),
                        profile: profile.clone(),
                        why,
                    })
                };
                survey
                    .stranded
                    .extend(assessment.standings.iter().find_map(|it| stranded(&it.profile)));
            }
            if let (Some(repaired), Some(waiting)) = (&assessment.repaired, &pod.waiting)
                && let Ok(patch) = pod.shape.patch_to(repaired)
            {
                let stale = assessment.standings.iter().filter(|standing| standing.stale);
                survey.repairs.push(Repair {
                    namespace: namespace.to_owned(),
                    name: name.to_owned(),
                    pod: waiting.clone(),
                    profiles: stale.map(|standing| standing.profile.clone()).collect(),
                    patch,
                });
            }
        }

        for (key, template) in &self.daemon_sets {
            let Some((namespace, name)) = key.split_once('/') else { continue };
            let Some(needed) = daemon_set_patch(
                template,
                &self.select(template, namespace, Binding::DaemonSetTemplate).profiles,
            ) else {
                continue;
            };
            for profile in needed.profiles {
                let (namespace, name, patch) =
                    (namespace.to_owned(), name.to_owned(), needed.patch.clone());
                survey.tallies.entry(profile).or_default().add_daemon_set(DaemonSetPatch {
                    namespace,
                    name,
                    patch,
                });
            }
        }
        survey
    }

    fn select(&self, pod: &Pod, namespace: &str, binding: Binding) -> Selection<'_> {
        let labels = self.namespaces.get(namespace).map(Arc::as_ref);
        self.catalog.select(pod, Namespace { name: namespace, labels }, binding)
    }

    fn assess(&self, pod: &LivePod, namespace: &str) -> Assessment {
        let selection = self.select(&pod.shape, namespace, pod.binding);
        let context = Context {
            binding: pod.binding,
            default_priority_classes: &self.default_priority_classes,
        };
        // A pod is not helped onto a node while some profile that it should have is out of reach.
        let is_whole = selection.refusal.is_none()
            && selection.blocked.is_empty()
            && selection.undecided.is_empty();
        assess(&pod.shape, &selection.profiles, context, pod.waiting.is_some() && is_whole)
    }
}
