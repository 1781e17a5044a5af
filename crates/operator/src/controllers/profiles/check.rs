//! Checking every pod and DaemonSet against the profiles.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_api::profile::DaemonSetPatch;
use berth_core::{
    admission::{
        drift::{Drift, daemon_set_patch, detect_drift, has_current_hashes, has_earlier_hash},
        merge::{Context, merge, termination_profile},
        select::Selection,
    },
    model::{
        kind::Kind, namespace::Namespace, placement_mode::PlacementMode, pod::Pod, selector::Labels,
    },
    policy::{catalog::Catalog, profile::Profile},
    status::{
        profile::{PodSummary, SchedulerProblem},
        sidecar::{ObservedFailure, may_explain_refusal},
    },
};

use super::{
    notices::PodNotice,
    pending::StalePod,
    sidecars::{FailingPod, SuspectRefusal},
};
use crate::{
    cache::{
        Entries,
        leader::{Pods, Templates},
        pods::{CachedPod, SidecarFault},
        refusals::PodRefusal,
        split,
    },
    context::Shared,
    events::{Notice, Severity},
};

/// A copy of the caches, so that the check can take its time without holding their locks.
pub(super) struct Snapshot {
    shared: Shared,
    catalog: Arc<Catalog>,
    namespaces: Entries<Arc<Labels>>,
    default_priority_classes: Vec<String>,
    pods: Vec<Arc<CachedPod>>,
    refusals: Vec<Arc<PodRefusal>>,
    templates: BTreeMap<Kind, Entries<Arc<Pod>>>,
    /// By profile name.
    scheduler_problem: BTreeMap<String, SchedulerProblem>,
}

#[derive(Default)]
pub(super) struct Findings {
    /// By profile name.
    pub(super) summaries: BTreeMap<String, PodSummary>,
    pub(super) missed: Vec<StalePod>,
    pub(super) notices: Vec<PodNotice>,
    pub(super) failing: Vec<FailingPod>,
    pub(super) refusals: Vec<SuspectRefusal>,
    /// Whether some pod can be checked only with its template.
    pub(super) needs_templates: bool,
}

/// What pods that look alike have in common.
struct GroupFindings {
    drift: Drift,
    has_earlier_hash: bool,
    /// The hashes of their profiles, unless these pods have been given them.
    wanted_hashes: Option<String>,
}

impl Snapshot {
    /// Gives `None` until every cache is synced.
    pub(super) fn take(
        catalog: Arc<Catalog>,
        shared: &Shared,
        pods: &Pods,
        refusals: Vec<Arc<PodRefusal>>,
        daemon_sets: &Templates,
        others: &[(Kind, Templates)],
    ) -> Option<Self> {
        let Shared { policy, config, .. } = shared;
        let excluded = config.exclusions();
        let is_checked =
            |pod: &&Arc<CachedPod>| !pod.is_terminating && !excluded.contains(pod.namespace());
        let scheduler_problem =
            |it: &Profile| Some((it.name().to_owned(), policy.scheduler_problem(it)?));

        let mut templates: BTreeMap<_, _> = others
            .iter()
            .filter_map(|(kind, cache)| Some((*kind, cache.read(Entries::clone)?)))
            .collect();
        let mut daemon_sets = daemon_sets.read(Entries::clone)?;
        daemon_sets.retain(|key, _| !excluded.contains(split(key).0));
        templates.insert(Kind::DaemonSet, daemon_sets);
        Some(Self {
            shared: shared.clone(),
            refusals,
            scheduler_problem: catalog.profiles().filter_map(scheduler_problem).collect(),
            catalog,
            namespaces: policy.namespaces.read(Entries::clone)?,
            default_priority_classes: policy.default_priority_classes(),
            pods: pods.read(|all| all.values().flatten().filter(is_checked).cloned().collect())?,
            templates,
        })
    }

    pub(super) fn check(&self) -> Findings {
        let mut findings = Findings::default();
        // Pods of one shape in one namespace get the same result, so each such group is merged once.
        let mut groups = HashMap::new();
        for pod in &self.pods {
            let (key, namespace) = (&*pod.key, pod.namespace());
            let template =
                pod.owner.as_ref().and_then(|it| self.templates.get(&it.kind)?.get(&it.key));
            let alike = (Arc::as_ptr(&pod.shape), template.map(Arc::as_ptr));
            let GroupFindings { drift, has_earlier_hash, wanted_hashes } = groups
                .entry((alike, namespace, pod.placement_mode, pod.node.is_none()))
                .or_insert_with(|| self.check_group(pod, template.map(Arc::as_ref)));
            for profile_drift in &drift.by_profile {
                let summary = findings.summaries.entry(profile_drift.profile.clone()).or_default();
                summary.add_pod(key, profile_drift);
            }
            if let Some(fault) = &pod.sidecar_failure {
                findings.failing.push(self.check_failing(pod, fault, template.map(Arc::as_ref)));
            }
            findings.needs_templates |= (*has_earlier_hash || pod.sidecar_failure.is_some())
                && pod.owner.as_ref().is_some_and(|it| it.kind != Kind::DaemonSet);

            if pod.node.is_some() {
                continue;
            }
            findings.notices.extend(drift.by_profile.iter().find_map(|profile_drift| {
                let profile = &profile_drift.profile;
                let why =
                    self.scheduler_problem.get(profile).filter(|it| it.applies_to(&pod.shape))?;
                let note = format!("Profile {profile}: {why}");
                let notice = Notice::new(Severity::Warning, why.reason(), note);
                Some(PodNotice { pod: pod.reference(), notice })
            }));
            if drift.repaired.is_some() || !drift.lacks.is_empty() {
                let stale = drift.by_profile.iter().filter(|profile_drift| profile_drift.stale);
                findings.missed.push(StalePod {
                    pod: pod.clone(),
                    profiles: stale.map(|profile_drift| profile_drift.profile.clone()).collect(),
                    wanted_hashes: wanted_hashes.clone(),
                    repair: drift.repaired.as_ref().and_then(|it| pod.shape.patch_to(it).ok()),
                    lacks: drift.lacks.clone(),
                });
            }
        }

        for refusal in self.refusals.iter().filter(|it| may_explain_refusal(&it.message)) {
            findings.needs_templates = true;
            findings.refusals.extend(self.check_refusal(refusal));
        }

        for (key, template) in self.templates.get(&Kind::DaemonSet).into_iter().flatten() {
            let (namespace, name) = split(key);
            let selection = self.select(template, namespace, PlacementMode::DaemonSetTemplate);
            let Some(needed) = daemon_set_patch(template, &selection.profiles) else { continue };
            let patch = DaemonSetPatch {
                namespace: namespace.into(),
                name: name.into(),
                patch: needed.patch,
            };
            for profile in needed.profiles {
                findings.summaries.entry(profile).or_default().add_daemon_set(patch.clone());
            }
        }
        findings
    }

    fn select(&self, pod: &Pod, namespace: &str, placement_mode: PlacementMode) -> Selection<'_> {
        let labels = self.namespaces.get(namespace).map(Arc::as_ref);
        self.catalog.select(pod, Namespace { name: namespace, labels }, placement_mode)
    }

    /// The profile with the `termination` of a pod made now, and the image of that pod's sidecar.
    fn new_sidecar(&self, template: &Pod, namespace: &str) -> (Option<&Profile>, Option<String>) {
        let profiles = self.select(template, namespace, PlacementMode::Scheduled).profiles;
        let support = self.shared.sidecar_support(namespace);
        let sidecar = support.as_ref().map_err(|why| *why);
        let new = merge(template, &profiles, Context { sidecar, ..Context::default() });
        let pod = new.as_ref().map_or(template, |merged| &merged.pod);
        (termination_profile(&profiles), pod.sidecar().and_then(|it| it.image.clone()))
    }

    fn check_failing(
        &self,
        pod: &Arc<CachedPod>,
        fault: &Arc<SidecarFault>,
        template: Option<&Pod>,
    ) -> FailingPod {
        let (profile, image) = self.new_sidecar(&pod.shape, pod.namespace());
        let is_current = image.as_deref() == self.shared.config.sidecar_image.as_deref();
        let profile = profile.filter(|it| is_current && it.waits_for_idle());
        FailingPod {
            pod: pod.clone(),
            fault: fault.clone(),
            profile: profile.map(|it| it.name().to_owned()),
            is_replaceable: template
                .is_some_and(|it| self.new_sidecar(it, pod.namespace()).1 != image),
        }
    }

    fn check_refusal(&self, refusal: &Arc<PodRefusal>) -> Option<SuspectRefusal> {
        let template = self.templates.get(&refusal.kind)?.get(&refusal.key)?;
        // Berth can leave out only a sidecar that it adds.
        if template.sidecar().is_some() {
            return None;
        }
        let (namespace, name) = split(&refusal.key);
        let (profile, image) = self.new_sidecar(template, namespace);
        let failure = ObservedFailure {
            profile: profile?.name().to_owned(),
            namespace: namespace.to_owned(),
            object: format!("{}/{name}", refusal.kind.name()),
            cause: refusal.message.clone(),
        };
        Some(SuspectRefusal { refusal: refusal.clone(), failure, gets_sidecar: image.is_some() })
    }

    fn check_group(&self, pod: &CachedPod, template: Option<&Pod>) -> GroupFindings {
        let selection = self.select(&pod.shape, pod.namespace(), pod.placement_mode);
        let support = self.shared.sidecar_support(pod.namespace());
        let context = Context {
            placement_mode: pod.placement_mode,
            default_priority_classes: &self.default_priority_classes,
            sidecar: support.as_ref().map_err(|why| *why),
        };
        // A pod is not helped onto a node while some profile that it should have is out of reach.
        let is_whole = selection.refusal.is_none()
            && selection.blocked.is_empty()
            && selection.undecided.is_empty();
        let profiles = &selection.profiles;
        let applied_profiles = || profiles.iter().map(|it| it.hash()).collect();
        let may_repair = pod.node.is_none() && is_whole;
        GroupFindings {
            drift: detect_drift(&pod.shape, template, profiles, context, may_repair),
            has_earlier_hash: profiles.iter().any(|it| has_earlier_hash(&pod.shape, it)),
            wanted_hashes: (!has_current_hashes(&pod.shape, profiles)).then(applied_profiles),
        }
    }
}
