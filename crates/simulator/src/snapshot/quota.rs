//! ResourceQuotas, as the API server applies them to a new pod and to its claims.

use std::{collections::BTreeMap, fmt};

use berth_core::model::{quantity::Amount, selector::Predicate, text::list};
use k8s_openapi::{
    api::core::v1::{ResourceQuota, ScopedResourceSelectorRequirement as Scope},
    apimachinery::pkg::api::resource::Quantity,
};

use super::{
    Phase, PodInfo, PodTerm, Resource, Snapshot,
    storage::{Claim, ClaimState},
};

/// Amounts in the scheduler's units, by a quota's own names for them.
type Usage = BTreeMap<String, i64>;

/// The names that a quota can limit only if every container sets them.
const MANDATORY: [&str; 6] =
    ["cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory"];

#[derive(Clone, Debug)]
pub(crate) struct Quota {
    hard: Usage,
    /// `None` until its controller has counted.
    used: Option<Usage>,
    scopes: Vec<Scope>,
}

/// The resource that a quota's name for it stands for.
fn resource(name: &str) -> Resource {
    let bare = name.strip_prefix("requests.").or(name.strip_prefix("limits."));
    Resource::named(bare.unwrap_or(name))
}

fn usage(list: BTreeMap<String, Quantity>) -> Usage {
    let units = |(name, amount): (String, Quantity)| {
        let units = resource(&name).units(amount.0.parse::<Amount>().ok()?);
        Some((name, units))
    };
    list.into_iter().filter_map(units).collect()
}

impl From<ResourceQuota> for Quota {
    fn from(quota: ResourceQuota) -> Self {
        let (spec, status) = (quota.spec.unwrap_or_default(), quota.status.unwrap_or_default());
        let named = spec.scopes.into_iter().flatten();
        let named = named.map(|scope_name| Scope {
            scope_name,
            operator: "Exists".to_owned(),
            values: None,
        });
        let selected = spec.scope_selector.and_then(|it| it.match_expressions).unwrap_or_default();
        Self {
            hard: usage(spec.hard.or(status.hard).unwrap_or_default()),
            used: status.used.map(usage),
            scopes: named.chain(selected).collect(),
        }
    }
}

impl Quota {
    fn covers(&self, pod: &PodInfo) -> bool {
        let has_deadline = pod.spec.written.rest.active_deadline_seconds.is_some();
        let is_best_effort = || {
            let all = [pod.spec.requests.clone(), pod.spec.written.limits()];
            all.iter().all(|it| it.get(&Resource::Cpu) == 0 && it.get(&Resource::Memory) == 0)
        };
        self.scopes.iter().all(|scope| match scope.scope_name.as_str() {
            "Terminating" => has_deadline,
            "NotTerminating" => !has_deadline,
            "BestEffort" => is_best_effort(),
            "NotBestEffort" => !is_best_effort(),
            "PriorityClass" => {
                let class =
                    pod.placement().priority_class_name.as_deref().filter(|it| !it.is_empty());
                let values = scope.values.as_deref().unwrap_or_default();
                Predicate::parse(&scope.operator, values).is_some_and(|it| it.passes(class))
            }
            "CrossNamespacePodAffinity" => !pod
                .spec
                .affinity
                .iter()
                .chain(&pod.spec.anti_affinity)
                .all(PodTerm::is_within_own_namespace),
            _ => false,
        })
    }
}

fn pod_usage(pod: &PodInfo) -> Usage {
    let mut all = Usage::from([("count/pods".to_owned(), 1)]);
    for (resource, units) in pod.holds().iter() {
        all.insert(format!("requests.{resource}"), *units);
        // An extended resource counts only with the prefix.
        all.extend((!resource.name().contains('/')).then(|| (resource.to_string(), *units)));
    }
    let limits = pod.spec.written.limits();
    let limits =
        limits.iter().filter(|(it, _)| ["cpu", "memory", "ephemeral-storage"].contains(&it.name()));
    all.extend(limits.map(|(resource, units)| (format!("limits.{resource}"), *units)));
    all
}

fn claim_usage(claim: &Claim, snapshot: &Snapshot) -> Usage {
    let class = snapshot.storage.class_of(claim).map(|it| &it.name).or(claim.class.as_ref());
    let prefixes = class
        .map(|it| format!("{it}.storageclass.storage.k8s.io/"))
        .into_iter()
        .chain([String::new()]);
    let amounts = |prefix| {
        [
            (format!("{prefix}persistentvolumeclaims"), 1),
            (format!("{prefix}requests.storage"), claim.terms.bytes),
        ]
    };
    prefixes.flat_map(amounts).chain([("count/persistentvolumeclaims".to_owned(), 1)]).collect()
}

/// Why a ResourceQuota refuses an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum OverQuota {
    /// Each shortage is of one quota.
    Exceeded { quota: String, short: Vec<Shortage> },
    /// Containers, each with a name in the quota that it does not set.
    Unset { quota: String, missing: Vec<(String, String)> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shortage {
    pub(crate) name: String,
    wanted: i64,
    used: i64,
    hard: i64,
}

impl Shortage {
    fn total_with(&self, objects: usize) -> i64 {
        self.used.saturating_add(self.wanted.saturating_mul(objects.try_into().unwrap_or(i64::MAX)))
    }

    /// The limit that has room for this many such objects.
    pub(crate) fn limit_for(&self, objects: usize) -> String {
        resource(&self.name).quantity(self.total_with(objects))
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let left = self.hard.saturating_sub(self.used).max(0);
        let [wanted, left, hard] = resource(&self.name).quantities([self.wanted, left, self.hard]);
        write!(f, "{} ({wanted} requested, {left} of {hard} left)", self.name)
    }
}

impl fmt::Display for OverQuota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exceeded { quota, short } => {
                write!(f, "ResourceQuota {quota} is short of {}", list(short, 3))
            }
            Self::Unset { quota, missing } => {
                let missing =
                    missing.iter().map(|(container, name)| format!("{name} for {container}"));
                write!(
                    f,
                    "ResourceQuota {quota} needs every container to set what it limits, and the pod lacks {}",
                    list(missing, 4)
                )
            }
        }
    }
}

/// A namespace's quotas, with what is used of each as pods come and go.
#[derive(Clone)]
pub(crate) struct QuotaLedger<'s> {
    snapshot: &'s Snapshot,
    quotas: Vec<(&'s String, &'s Quota, Usage)>,
}

impl<'s> QuotaLedger<'s> {
    pub(crate) fn new(snapshot: &'s Snapshot, namespace: &str) -> Self {
        let quotas = snapshot.quotas.get(namespace).into_iter().flatten();
        let counted = |quota: &Quota| {
            let pods = snapshot
                .pods_in(namespace)
                .iter()
                .filter(|it| it.phase != Phase::Finished && quota.covers(it));
            let claims =
                snapshot.storage.claims.get(namespace).into_iter().flat_map(BTreeMap::values);
            let claims =
                claims.filter(|_| quota.scopes.is_empty()).map(|it| claim_usage(it, snapshot));
            let mut used = Usage::new();
            pods.map(|it| pod_usage(it)).chain(claims).for_each(|it| adjust(&mut used, &it, 1));
            used
        };
        let quotas =
            quotas.map(|(name, it)| (name, it, it.used.clone().unwrap_or_else(|| counted(it))));
        Self { snapshot, quotas: quotas.collect() }
    }

    /// As if the namespace were empty.
    pub(crate) fn unused(snapshot: &'s Snapshot, namespace: &str) -> Self {
        let quotas = snapshot.quotas.get(namespace).into_iter().flatten();
        Self { snapshot, quotas: quotas.map(|(name, it)| (name, it, Usage::new())).collect() }
    }

    /// Takes a new pod and the claims that are made for it, unless a quota refuses one of them.
    pub(crate) fn admit(&mut self, pod: &PodInfo) -> Result<(), OverQuota> {
        if self.quotas.is_empty() {
            return Ok(());
        }
        let wanted = pod_usage(pod);
        for (name, quota, used) in self.quotas.iter().filter(|it| it.1.covers(pod)) {
            check_set(name, quota, pod)?;
            check_room(name, quota, used, &wanted, 1)?;
        }
        self.admit_claims(pod)?;
        self.count(pod, 1);
        Ok(())
    }

    /// The same for its claims alone: those of its ephemeral volumes and its StatefulSet.
    pub(crate) fn admit_claims(&mut self, pod: &PodInfo) -> Result<(), OverQuota> {
        let wanted = self.new_claims(pod);
        for (name, quota, used) in self.quotas.iter().filter(|it| it.1.scopes.is_empty()) {
            check_room(name, quota, used, &wanted, 1)?;
        }
        for (_, _, used) in self.quotas.iter_mut().filter(|it| it.1.scopes.is_empty()) {
            adjust(used, &wanted, 1);
        }
        Ok(())
    }

    fn new_claims(&self, pod: &PodInfo) -> Usage {
        let storage = &self.snapshot.storage;
        let is_listed = |claim: &Claim| {
            storage
                .claims
                .get(&*pod.namespace)
                .and_then(|all| all.get(&claim.name))
                .is_some_and(|it| std::ptr::eq(it, claim))
        };
        let mut wanted = Usage::new();
        for claim in
            storage.claims_of(pod).filter(|it| it.state == ClaimState::Planned && !is_listed(it))
        {
            adjust(&mut wanted, &claim_usage(claim, self.snapshot), 1);
        }
        wanted
    }

    /// Every quota that lacks the room for this many such pods with their claims.
    pub(crate) fn shortages(&self, pod: &PodInfo, pods: usize) -> Vec<OverQuota> {
        let mut wanted = pod_usage(pod);
        wanted.extend(self.new_claims(pod));
        let covering = self.quotas.iter().filter(|it| it.1.covers(pod));
        covering
            .filter_map(|(name, quota, used)| check_room(name, quota, used, &wanted, pods).err())
            .collect()
    }

    /// Gives back what a pod uses.
    pub(crate) fn release(&mut self, pod: &PodInfo) {
        self.count(pod, -1);
    }

    fn count(&mut self, pod: &PodInfo, sign: i64) {
        for (_, _, used) in self.quotas.iter_mut().filter(|it| it.1.covers(pod)) {
            adjust(used, &pod_usage(pod), sign);
        }
    }
}

fn adjust(used: &mut Usage, by: &Usage, sign: i64) {
    for (name, units) in by {
        let own = used.entry(name.clone()).or_default();
        *own = own.saturating_add(units.saturating_mul(sign)).max(0);
    }
}

fn check_room(
    name: &str,
    quota: &Quota,
    used: &Usage,
    wanted: &Usage,
    times: usize,
) -> Result<(), OverQuota> {
    let shortage = |(name, &hard): (&String, &i64)| {
        let (wanted, used) = (*wanted.get(name)?, used.get(name).copied().unwrap_or(0));
        let shortage = Shortage { name: name.clone(), wanted, used, hard };
        (wanted > 0 && shortage.total_with(times) > hard).then_some(shortage)
    };
    let short: Vec<_> = quota.hard.iter().filter_map(shortage).collect();
    if short.is_empty() {
        Ok(())
    } else {
        Err(OverQuota::Exceeded { quota: name.to_owned(), short })
    }
}

fn check_set(name: &str, quota: &Quota, pod: &PodInfo) -> Result<(), OverQuota> {
    let is_set_for_pod = pod
        .placement()
        .resources
        .as_ref()
        .is_some_and(|it| it.requests.is_some() || it.limits.is_some());
    let mut missing = Vec::new();
    for (container, resources) in pod.spec.written.container_resources().filter(|_| !is_set_for_pod)
    {
        for name in MANDATORY.into_iter().filter(|it| quota.hard.contains_key(*it)) {
            let list = resources.and_then(|it| {
                if name.starts_with("limits.") { it.limits.as_ref() } else { it.requests.as_ref() }
            });
            if list.is_none_or(|it| !it.contains_key(resource(name).name())) {
                missing.push((container.unwrap_or_default().to_owned(), name.to_owned()));
            }
        }
    }
    if missing.is_empty() {
        Ok(())
    } else {
        Err(OverQuota::Unset { quota: name.to_owned(), missing })
    }
}

impl Snapshot {
    pub(crate) fn has_quota(&self, namespace: &str) -> bool {
        self.quotas.contains_key(namespace)
    }
}
