//! What the API server would make of a template: its own admission, and Berth's.

mod additions;
mod defaults;
mod limit_range;

use std::{
    cell::{OnceCell, RefCell},
    collections::HashMap,
    sync::Arc,
};

use berth_api::{
    cluster::PinnedAction,
    names::{DEFAULT_NAMESPACE, WEBHOOK_CONFIGURATION},
};
use berth_core::{
    admission::{
        access::{self, AccessDenied, Operation},
        admit,
        drift::detect_drift,
        merge::{Context, NamespaceLimits, SidecarSupport},
        outcome::NoSidecar,
        pinned,
    },
    model::{
        kind::Kind,
        placement_mode::PlacementMode,
        pod::{Pod, PodSpec},
        text,
    },
    policy::{
        catalog::{Catalog, Policies},
        pool::PoolRules,
        profile::Profile,
    },
};

use self::additions::Additions;
use crate::snapshot::{
    NotChecked, Owner, PodInfo, Snapshot, SnapshotNode, TemplateKey, WorkloadKey, WrittenSpec,
};

pub(crate) use defaults::as_daemon;

const DROPPED_RESOURCES: &str = "spec.resources is dropped, since before Kubernetes 1.34 it needs the \
    PodLevelResources feature gate; set the containers' resources instead";

/// No prediction depends on which image the sidecar has.
const SIDECAR_IMAGE: &str = "berth";

/// Why a pod would not be created.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Refused(String);

/// A pod as it would be stored, with the warnings that its creator would get.
pub(crate) type Created = Result<(PodInfo, Arc<[String]>), Refused>;

/// A cluster's admission, under one set of policies.
pub(crate) struct ApiServer<'s> {
    snapshot: &'s Snapshot,
    pub(crate) catalog: Catalog,
    default_priority_classes: Vec<String>,
    drops_pod_resources: bool,
    /// Each with its template, which keeps the key from being reused.
    seen: RefCell<HashMap<TemplateKey, (PodInfo, Created)>>,
    /// By namespace and owner.
    additions: RefCell<HashMap<WorkloadKey, Additions>>,
    /// The policies that the stored pods were admitted under.
    stored_catalog: OnceCell<Catalog>,
}

impl<'s> ApiServer<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot, policies: Policies) -> Self {
        let defaults = snapshot.priority_classes.iter().filter(|(_, it)| it.is_default);
        Self {
            snapshot,
            catalog: Catalog::new(policies),
            default_priority_classes: defaults.map(|(name, _)| name.clone()).collect(),
            drops_pod_resources: snapshot.drops_pod_resources(),
            seen: RefCell::default(),
            additions: RefCell::default(),
            stored_catalog: OnceCell::new(),
        }
    }

    /// Under the policies that the cluster has now.
    pub(crate) fn current(snapshot: &'s Snapshot) -> Self {
        Self::new(snapshot, snapshot.policies.clone())
    }

    pub(crate) fn policies(&self) -> &Policies {
        self.catalog.policies()
    }

    /// Whether Berth's webhook is called for pods in a namespace.
    pub(crate) fn covers(&self, namespace: &str) -> bool {
        match self.snapshot.webhooks.get(WEBHOOK_CONFIGURATION) {
            Some(excluded) => !excluded.contains(namespace),
            None => !["kube-system", DEFAULT_NAMESPACE].contains(&namespace),
        }
    }

    /// Whether it is known that no webhook applies the policies.
    pub(crate) fn is_uninstalled(&self) -> bool {
        self.snapshot.knows(Kind::MutatingWebhookConfiguration)
            && !self.snapshot.webhooks.contains_key(WEBHOOK_CONFIGURATION)
    }

    /// Without the sidecar, for a pod that exists or a template that is only compared.
    pub(crate) fn context(&self, placement_mode: PlacementMode) -> Context<'_> {
        let default_priority_classes = &self.default_priority_classes;
        Context { placement_mode, default_priority_classes, ..Context::default() }
    }

    /// A snapshot has no failures of the sidecar, so a new pod is taken to get it.
    fn sidecar_support(&self, namespace: &str) -> SidecarSupport {
        let ranges = self.snapshot.limit_ranges.get(namespace).into_iter().flatten();
        let ranges = ranges.flat_map(|(_, items)| items.iter().cloned()).collect();
        let limits = NamespaceLimits { ranges, quotas: Vec::new() };
        SidecarSupport { image: SIDECAR_IMAGE.into(), limits }
    }

    /// The profiles that a pod should have.
    pub(crate) fn profiles(&self, pod: &PodInfo) -> Vec<&Profile> {
        if self.policies().profiles.is_empty() || !self.covers(&pod.namespace) {
            return Vec::new();
        }
        let outline = Pod { metadata: Some((*pod.metadata).clone()), spec: None };
        let namespace = self.snapshot.namespace(&pod.namespace);
        self.catalog.select(&outline, namespace, pod.placement_mode()).profiles
    }

    /// Whether a pod has the grace period that a profile's `termination` gives for its calls.
    pub(crate) fn has_time_for_calls(&self, pod: &PodInfo) -> bool {
        self.profiles(pod).iter().any(|it| it.settings().termination.is_some())
            && self
                .create(pod, None)
                .is_ok_and(|(new, _)| pod.grace_seconds() >= new.grace_seconds())
    }

    /// A Pending pod with the tolerations that the operator would add in place, if it would.
    pub(crate) fn repaired(&self, pod: &PodInfo) -> Option<PodInfo> {
        let context = self.context(pod.placement_mode());
        let drift = detect_drift(&pod.projection(), None, &self.profiles(pod), context, true);
        Some(pod.with_placement(drift.repaired?.spec?))
    }

    /// Creates a pod from a template. `node` is the one that it is pinned to or made for.
    pub(crate) fn create(&self, template: &PodInfo, node: Option<&SnapshotNode>) -> Created {
        let (pod, warnings) = self.mutated(template)?;
        if !self.covers(&pod.namespace) {
            return Ok((pod, warnings));
        }
        let namespace = self.snapshot.namespace(&pod.namespace);
        let action = self.policies().cluster.as_ref().and_then(|it| it.pinned_action(namespace));
        if let (Some(action), Some(node)) = (action, node)
            && pod.placement_mode() == PlacementMode::Pinned
            && let Some(bypass) = pinned::bypass(&pod.projection(), &node.object, &pod.creator())
        {
            match action {
                PinnedAction::Warn => {}
                PinnedAction::Deny => return Err(Refused(bypass.to_string())),
                PinnedAction::UseScheduler => {
                    let placement =
                        pinned::unpinned(&template.projection()).spec.unwrap_or_default();
                    return self.create(&template.with_placement(placement).unpinned(), None);
                }
            }
        }
        match node.and_then(|node| self.access_denial(&pod, node)) {
            Some(access_denial) => Err(Refused(access_denial.to_string())),
            None => Ok((pod, warnings)),
        }
    }

    /// Whether any pool limits who may use it.
    pub(crate) fn has_closed_pool(&self) -> bool {
        let is_closed =
            |name: &String| self.policies().usable_pool(name).is_some_and(PoolRules::is_restricted);
        self.policies().pools.keys().any(is_closed)
    }

    /// How a pod on a node would be on a pool that is closed to it.
    pub(crate) fn access_denial(&self, pod: &PodInfo, node: &SnapshotNode) -> Option<AccessDenied> {
        if !self.has_closed_pool() || !self.covers(&pod.namespace) || pod.is_mirror() {
            return None;
        }
        let spec = PodSpec { node_name: Some(node.name().to_owned()), ..PodSpec::default() };
        let bound = Pod { metadata: None, spec: Some(spec) };
        let operation = Operation::Create(Some(&node.object));
        let namespace = self.snapshot.namespace(&pod.namespace);
        access::check(&bound, operation, self.policies(), namespace, pod.placement_mode()).err()
    }

    /// Frees what has been kept of each template, for a caller that asks about each only once.
    pub(crate) fn forget_templates(&self) {
        self.seen.take();
        self.additions.take();
    }

    /// The part of admission that does not depend on a node, done once for all of a workload's pods.
    fn mutated(&self, template: &PodInfo) -> Created {
        let mut seen = self.seen.borrow_mut();
        let (_, created) = seen
            .entry(template.template_key())
            .or_insert_with(|| (template.clone(), self.mutate(template)));
        let (PodInfo { metadata, spec, .. }, warnings) =
            created.as_ref().map_err(Refused::clone)?;
        let pod = PodInfo { metadata: metadata.clone(), spec: spec.clone(), ..template.clone() };
        Ok((pod, warnings.clone()))
    }

    fn mutate(&self, template: &PodInfo) -> Created {
        let mut draft = template.spec.written.clone();
        if let Some(owner) = &template.owner {
            let mut additions = self.additions.borrow_mut();
            let entry = additions.entry((template.namespace.clone(), owner.clone()));
            entry
                .or_insert_with(|| self.learn(&template.namespace, owner).unwrap_or_default())
                .apply(&mut draft);
        }
        self.admit_under(&self.catalog, template, draft)
    }

    /// Compares the newest of a workload's pods with what its template should have given.
    fn learn(&self, namespace: &str, owner: &Owner) -> Option<Additions> {
        let pods = self.snapshot.pods_under(namespace, owner).iter();
        let stored = pods.max_by_key(|it| it.started.unwrap_or(i64::MAX))?;
        let source = self.snapshot.stored_owner_of(stored)?;
        let template = &source.template;
        let catalog =
            self.stored_catalog.get_or_init(|| Catalog::new(self.snapshot.policies.clone()));
        let no_policies = Catalog::default();
        let catalog =
            if stored.applied_profiles().next().is_some() { catalog } else { &no_policies };
        Some(match self.admit_under(catalog, template, template.spec.written.clone()) {
            Ok((predicted, _))
                if !source.may_have_older_pods
                    && predicted.applied_profiles().eq(stored.applied_profiles()) =>
            {
                Additions::between(template, &predicted, stored)
            }
            _ => Additions::of_older(template, stored),
        })
    }

    fn admit_under(
        &self,
        catalog: &Catalog,
        template: &PodInfo,
        mut draft: WrittenSpec,
    ) -> Created {
        if template.is_daemon() {
            as_daemon(&mut draft);
        }
        let mut metadata = template.metadata.clone();
        let mut warnings = Vec::new();
        if self.drops_pod_resources && draft.placement.resources.take().is_some() {
            warnings.push(DROPPED_RESOURCES.to_owned());
        }
        defaults::apply(&mut draft, &template.namespace, self.snapshot)?;
        if self.covers(&template.namespace) {
            let pod = Pod { metadata: Some((*metadata).clone()), spec: Some(draft.placement) };
            let namespace = self.snapshot.namespace(&template.namespace);
            let support = self.sidecar_support(&template.namespace);
            let is_job = [Kind::Job, Kind::CronJob].into_iter().any(|it| template.is_owned_by(it));
            let sidecar = if is_job { Err(NoSidecar::Job) } else { Ok(&support) };
            let context = Context { sidecar, ..self.context(template.placement_mode()) };
            let admission = admit(catalog, &pod, namespace, context);
            warnings.extend(admission.remarks());
            let admitted = admission.outcome.map_err(|refusal| Refused(refusal.to_string()))?;
            metadata = Arc::new(admitted.metadata.unwrap_or_default());
            draft.placement = admitted.spec.unwrap_or_default();
            draft.count_sidecar();
            // The API server runs its own plugins again on what a webhook has changed.
            defaults::apply(&mut draft, &template.namespace, self.snapshot)?;
        }
        defaults::finish(&mut draft, template.labels());
        limit_range::check(&mut draft, &template.namespace, self.snapshot)?;
        Ok((PodInfo { metadata, ..template.with_spec(draft) }, warnings.into()))
    }

    /// The configurations besides Berth's whose webhooks can change a new pod.
    pub(crate) fn other_webhooks(&self) -> impl Iterator<Item = &String> {
        self.snapshot.webhooks.keys().filter(|it| *it != WEBHOOK_CONFIGURATION)
    }

    /// Notes what could make the real pod differ from the one that [`Self::create`] gives.
    pub(crate) fn note_unknowns(&self, template: &PodInfo, notes: &mut NotChecked) {
        let (snapshot, spec) = (self.snapshot, template.placement());
        let mut kinds = vec![Kind::PlacementProfile, Kind::LimitRange];
        kinds.extend(spec.runtime_class_name.as_ref().map(|_| Kind::RuntimeClass));
        if !self.policies().profiles.is_empty() || !self.policies().pools.is_empty() {
            kinds.extend([Kind::Namespace, Kind::PlacementPool]);
            if self.is_uninstalled() {
                notes.insert("Berth's webhook is not registered, so only berth render would apply its profiles");
            }
        }
        snapshot.note_gaps("what admission adds to new pods", &kinds, notes);
        if limit_range::has_other_bounds(&template.namespace, snapshot) {
            notes.insert(
                "a LimitRange's bounds on whole pods, and on the ratio of limit to request",
            );
        }
        let others: Vec<_> = self.other_webhooks().collect();
        if !others.is_empty() {
            notes.insert(format!("what the webhooks of {} do to new pods", text::list(others, 4)));
        }
    }
}
