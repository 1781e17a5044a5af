//! The pods and Deployments that have a profile with `load`, and what is remembered of each.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_core::{
    admission::registration::ExcludedNamespaces,
    autoscale::{
        Activity, DeletionCost, Elapsed, LoadHistory, PodStage, Replica, Scaler, StandDown,
        load_profile,
    },
    model::{kind::Kind, namespace::Namespace, pod::Pod, selector::Labels},
    policy::{
        catalog::Catalog,
        load::{Bounds, LoadRules},
    },
};
use tokio::sync::mpsc::UnboundedSender;

use super::scraper::{Sample, Scraper};
use crate::cache::{
    Cache, Entries,
    deployments::CachedDeployment,
    leader::Pods,
    pods::{CachedPod, Owner},
    split,
};

/// The Deployments that could be scaled, and the HorizontalPodAutoscalers that already scale some.
pub(super) struct Scalable {
    pub(super) deployments: Cache<Arc<CachedDeployment>>,
    pub(super) autoscalers: Cache<Option<String>>,
}

/// A profile's name and its `load`.
type LoadProfile = (Arc<str>, Arc<LoadRules>);

pub(super) struct TrackedPod {
    pub(super) pod: Arc<CachedPod>,
    /// `None` for a pod that has lost its profile, and has only a mark to be taken off.
    pub(super) profile: Option<LoadProfile>,
    pub(super) history: LoadHistory,
    pub(super) scraper: Option<Scraper>,
    cost_changed: Elapsed,
    /// Whether the update that is under way has found it in the cache.
    is_seen: bool,
    /// The version that its cost was last written over, and when.
    pub(super) written: Option<Box<(Box<str>, Elapsed)>>,
    /// Why that failed, for as long as it is still wanted.
    pub(super) refusal: Option<String>,
}

impl TrackedPod {
    pub(super) fn replica(&self, now: Elapsed) -> Replica {
        Replica {
            stage: self.pod.stage,
            activity: if self.pod.is_down {
                Activity::Idle { since: Elapsed::ZERO, seen: now }
            } else {
                self.history.activity(now)
            },
            cost: self.pod.cost,
            cost_changed: self.cost_changed,
        }
    }
}

pub(super) struct TrackedDeployment {
    pub(super) deployment: Arc<CachedDeployment>,
    pub(super) profile: Arc<str>,
    pub(super) bounds: Bounds,
    pub(super) autoscaler: Option<String>,
    pub(super) scaler: Scaler,
    pub(super) is_writing: bool,
    pub(super) standing_down: Option<StandDown>,
}

#[derive(Default)]
pub(super) struct Tracked {
    /// By UID.
    // Boxed, since the table is up to half empty.
    pub(super) pods: HashMap<Arc<str>, Box<TrackedPod>>,
    /// By `namespace/name`.
    pub(super) deployments: BTreeMap<String, TrackedDeployment>,
    /// The other workloads that have replicas and a profile with `autoscale`, with its name. By UID.
    pub(super) unscalable: BTreeMap<String, (Arc<Owner>, Arc<str>)>,
}

/// What decides which objects are tracked.
pub(super) struct ProfileLookup<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) namespaces: Entries<Arc<Labels>>,
    pub(super) excluded: ExcludedNamespaces,
}

impl ProfileLookup<'_> {
    fn profile(&self, namespace: &str, pod: &Pod) -> Option<LoadProfile> {
        let labels = self.namespaces.get(namespace).map(Arc::as_ref);
        let (profile, rules) =
            load_profile(self.catalog, pod, Namespace { name: namespace, labels })?;
        Some((profile.name().into(), rules.clone()))
    }
}

impl Tracked {
    /// Brings the pods up to date, and gives those that have ended.
    pub(super) fn update_pods(
        &mut self,
        now: Elapsed,
        pods: &Pods,
        lookup: &ProfileLookup,
        samples: &UnboundedSender<Sample>,
    ) -> Vec<TrackedPod> {
        pods.read(|all| {
            // The pods of a workload come together, and have the same profiles.
            let mut last = None;
            for pod in all.values().flatten() {
                let namespace = pod.namespace();
                // Such a pod's address is its node's, where anything at all may be listening.
                let is_on_host =
                    pod.shape.spec.as_ref().is_some_and(|it| it.host_network == Some(true));
                if is_on_host || lookup.excluded.contains(namespace) {
                    continue;
                }
                let known = self.pods.remove(&pod.uid);
                let group = (namespace, Arc::as_ptr(&pod.shape));
                last.take_if(|(other, _)| *other != group);
                let profile =
                    &last.get_or_insert_with(|| (group, lookup.profile(namespace, &pod.shape))).1;
                if profile.is_some() || pod.cost == DeletionCost::SetByBerth {
                    self.pods
                        .insert(pod.uid.clone(), track(now, pod, profile.as_ref(), known, samples));
                }
            }
        });
        let ended = self.pods.extract_if(|_, tracked| !std::mem::take(&mut tracked.is_seen));
        ended.map(|(_, tracked)| *tracked).collect()
    }

    /// Finds the workloads that cannot be scaled by their pods, and gives those that are new.
    pub(super) fn update_unscalable(&mut self) -> Vec<Arc<Owner>> {
        let before = std::mem::take(&mut self.unscalable);
        for TrackedPod { pod, profile, .. } in self.pods.values().map(Box::as_ref) {
            if let (Some(owner), Some((name, rules))) = (&pod.owner, profile)
                && rules.scales()
                && pod.deployment().is_none()
                && ![Kind::DaemonSet, Kind::Job].contains(&owner.kind)
                && !self.unscalable.contains_key(&owner.uid)
            {
                self.unscalable.insert(owner.uid.clone(), (owner.clone(), name.clone()));
            }
        }
        let new = self.unscalable.iter().filter(|(uid, _)| !before.contains_key(*uid));
        new.map(|(_, (owner, _))| owner.clone()).collect()
    }

    pub(super) fn update_deployments(
        &mut self,
        now: Elapsed,
        scalable: Option<&Scalable>,
        lookup: &ProfileLookup,
    ) {
        let mut before = std::mem::take(&mut self.deployments);
        let Some(scalable) = scalable else { return };
        let targets = scalable.autoscalers.read(|all| {
            let target = |(key, target): (&String, &Option<String>)| {
                let (namespace, name) = split(key);
                Some((format!("{namespace}/{}", target.as_ref()?), name.to_owned()))
            };
            all.iter().filter_map(target).collect::<HashMap<_, _>>()
        });
        // Until the autoscalers are known, any Deployment could have one.
        let Some(mut targets) = targets else { return };
        scalable.deployments.read(|all| {
            for (key, deployment) in all {
                let Some((profile, rules)) = lookup.profile(split(key).0, &deployment.template)
                else {
                    continue;
                };
                let Some(bounds) = rules.bounds(&deployment.template) else { continue };
                let mut known = before.remove(key).filter(|it| it.deployment.uid == deployment.uid);
                let tracked = TrackedDeployment {
                    deployment: deployment.clone(),
                    profile,
                    bounds,
                    autoscaler: targets.remove(key),
                    is_writing: known.as_ref().is_some_and(|it| it.is_writing),
                    standing_down: known.as_mut().and_then(|it| it.standing_down.take()),
                    scaler: known.map_or_else(|| Scaler::new(now), |it| it.scaler),
                };
                self.deployments.insert(key.clone(), tracked);
            }
        });
    }
}

fn track(
    now: Elapsed,
    pod: &Arc<CachedPod>,
    profile: Option<&LoadProfile>,
    known: Option<Box<TrackedPod>>,
    samples: &UnboundedSender<Sample>,
) -> Box<TrackedPod> {
    let mut tracked = match known {
        Some(known) if known.profile.as_ref().map(|it| &it.1) == profile.map(|it| &it.1) => known,
        _ => Box::new(TrackedPod {
            pod: pod.clone(),
            profile: None,
            history: if pod.stage < PodStage::Unready {
                LoadHistory::from_zero()
            } else {
                LoadHistory::default()
            },
            scraper: None,
            cost_changed: now,
            is_seen: true,
            written: None,
            refusal: None,
        }),
    };
    if tracked.pod.cost != pod.cost {
        tracked.cost_changed = now;
    }
    tracked.scraper.take_if(|_| tracked.pod.ip != pod.ip);
    if let (None, Some(ip), Some((_, rules))) = (&tracked.scraper, pod.ip, profile) {
        tracked.scraper = Some(Scraper::start(pod.uid.clone(), ip, rules.clone(), samples.clone()));
    }
    if tracked.profile.as_ref() != profile {
        tracked.profile = profile.cloned();
    }
    tracked.pod = pod.clone();
    tracked.is_seen = true;
    tracked
}
