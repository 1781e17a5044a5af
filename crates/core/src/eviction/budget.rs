//! PodDisruptionBudgets: what one allows, and why it blocks an eviction.

use std::fmt;

use k8s_openapi::{
    api::policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};

use crate::model::selector::{Labels, Selector};

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub struct DisruptionBudget {
    /// Its name.
    pub name: String,
    /// How many disruptions its status allows now.
    pub allowed: i32,
    /// Whether a pod that runs but is not Ready may go all the same.
    pub frees_unready: bool,
    /// The operator that keeps it, if one does.
    pub manager: Option<BudgetManager>,
    selector: Option<Selector>,
    /// The setting by which it allows no disruption, however many pods there are.
    prohibition: Option<&'static str>,
    /// `None` until its controller has counted.
    counts: Option<Counts>,
    /// Why its controller could not count.
    error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Counts {
    expected: i32,
    healthy: i32,
    desired: i32,
}

/// An operator that creates budgets for its own pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BudgetManager {
    /// One that is known to lift its budget by itself.
    Lifts {
        /// The operator's name.
        operator: &'static str,
        /// Ends the sentence "it lifts the budget once".
        once: &'static str,
    },
    /// Any other, by the `kind/name` of the budget's owner.
    Owner(String),
}

/// Why a budget allows no eviction, with the fix. Each message follows the budget's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Blocker {
    #[error(
        "is kept by {operator}, which lifts it once {once}; leave it as it is, and check {operator} if the drain hangs"
    )]
    LiftedLater { operator: &'static str, once: &'static str },
    #[error(
        "allows no disruption, as its status reports an error: {0}; narrow its selector, or use minAvailable with a whole number"
    )]
    Failed(String),
    #[error(
        "allows no disruption, as it cannot tell how many pods there should be; use minAvailable with a whole number for pods with no workload"
    )]
    NoScale,
    #[error("allows no disruption even when all of its pods are Ready, as it has {setting}; {fix}")]
    Prohibits { setting: &'static str, fix: Edit },
    #[error(
        "allows no disruption even when all of its pods are Ready, as it needs {desired} and there are {expected}; add a replica, or {fix}"
    )]
    TooFewReplicas { desired: i32, expected: i32, fix: Edit },
    #[error(
        "has {healthy} of the {desired} Ready pods that it needs, and so protects even pods that are not Ready; set its unhealthyPodEvictionPolicy to AlwaysAllow"
    )]
    ProtectsUnready { healthy: i32, desired: i32 },
    #[error(
        "must keep {desired} Ready, and only {healthy} of its {expected} pods are Ready; repair the others"
    )]
    OthersUnready { healthy: i32, desired: i32, expected: i32 },
    #[error("has no disruption left")]
    Spent,
}

/// The edit that lets a budget allow one disruption, by its owner's `kind/name` if it has one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit(Option<String>);

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => f.write_str("give it maxUnavailable: 1 instead"),
            Some(owner) => write!(f, "relax it in {owner}, which owns it"),
        }
    }
}

impl From<PodDisruptionBudget> for DisruptionBudget {
    fn from(budget: PodDisruptionBudget) -> Self {
        let spec = budget.spec.unwrap_or_default();
        let is_counted = budget
            .status
            .as_ref()
            .is_some_and(|status| status.observed_generation >= budget.metadata.generation);
        let status = budget.status.unwrap_or_default();
        let failure = status.conditions.into_iter().flatten().find(|it| it.reason == "SyncFailed");
        Self {
            manager: manager(&budget.metadata),
            name: budget.metadata.name.unwrap_or_default(),
            selector: spec.selector.as_ref().and_then(Selector::from_label_selector),
            allowed: status.disruptions_allowed,
            prohibition: prohibition(&spec),
            counts: is_counted.then_some(Counts {
                expected: status.expected_pods,
                healthy: status.current_healthy,
                desired: status.desired_healthy,
            }),
            error: failure.map(|it| it.message),
            frees_unready: spec.unhealthy_pod_eviction_policy.as_deref() == Some("AlwaysAllow")
                || status.current_healthy >= status.desired_healthy && status.desired_healthy > 0,
        }
    }
}

fn prohibition(spec: &PodDisruptionBudgetSpec) -> Option<&'static str> {
    match (&spec.max_unavailable, &spec.min_available) {
        (Some(IntOrString::Int(0)), _) => Some("maxUnavailable: 0"),
        (Some(IntOrString::String(share)), _) if share == "0%" => Some("maxUnavailable: 0%"),
        (_, Some(IntOrString::String(share))) if share == "100%" => Some("minAvailable: 100%"),
        _ => None,
    }
}

fn manager(metadata: &ObjectMeta) -> Option<BudgetManager> {
    let name = metadata.name.as_deref().unwrap_or_default();
    let owner = metadata.owner_references.iter().flatten().next();
    let is_owned_by = |group| owner.is_some_and(|it| it.api_version.starts_with(group));
    let (operator, once) = if name.starts_with("instance-manager-") {
        ("Longhorn", "the node's volumes have replicas elsewhere")
    } else if is_owned_by("postgresql.cnpg.io/") && name.ends_with("-primary") {
        ("CloudNativePG", "the node is cordoned and a replica has become the primary")
    } else if name.starts_with("rook-ceph-osd") {
        ("Rook", "Ceph is healthy again")
    } else if is_owned_by("kubevirt.io/") {
        ("KubeVirt", "the virtual machine has migrated")
    } else {
        let owner = owner?;
        return Some(BudgetManager::Owner(format!("{}/{}", owner.kind.to_lowercase(), owner.name)));
    };
    Some(BudgetManager::Lifts { operator, once })
}

impl DisruptionBudget {
    /// Whether it covers a pod in its namespace.
    pub fn selects(&self, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|it| it.matches(labels))
    }

    /// Its selector. With none, it selects no pod.
    pub fn selector(&self) -> Option<&Selector> {
        self.selector.as_ref()
    }

    /// The setting by which it allows no disruption however many pods there are, if it has one.
    pub fn prohibition(&self) -> Option<&'static str> {
        self.prohibition
    }

    /// Why it would allow no disruption even with all of its pods, `replicas` at least, Ready.
    pub fn permanent_blocker(&self, replicas: usize) -> Option<Blocker> {
        if self.allowed > 0 {
            return None;
        }
        let replicas = i32::try_from(replicas).unwrap_or(i32::MAX);
        let fix = match &self.manager {
            Some(BudgetManager::Owner(owner)) => Edit(Some(owner.clone())),
            _ => Edit(None),
        };
        let blocker = match (&self.error, self.prohibition, self.counts) {
            (Some(error), ..) => Blocker::Failed(error.clone()),
            (_, Some(setting), _) => Blocker::Prohibits { setting, fix },
            (.., Some(Counts { expected: 0, .. })) => Blocker::NoScale,
            (.., Some(Counts { expected, desired, .. })) if expected.max(replicas) <= desired => {
                Blocker::TooFewReplicas { desired, expected: expected.max(replicas), fix }
            }
            _ => return None,
        };
        Some(match self.manager {
            Some(BudgetManager::Lifts { operator, once }) => {
                Blocker::LiftedLater { operator, once }
            }
            _ => blocker,
        })
    }

    /// The same, but with one more pod that is Ready.
    ///
    /// Kubernetes would count that pod against `maxUnavailable: 0` too. Whoever wrote that wants no
    /// pod moved, so it still blocks.
    pub(super) fn surge_blocker(&self, replicas: usize) -> Option<Blocker> {
        let forbidding = Self { allowed: 0, ..self.clone() };
        let budget = if self.prohibition.is_some() { &forbidding } else { self };
        match budget.permanent_blocker(replicas)? {
            Blocker::TooFewReplicas { desired, expected, .. } if desired == expected => None,
            blocker => Some(blocker),
        }
    }

    /// Why it would have no disruption left for a Ready pod once that has a Ready replacement.
    pub fn blocker_with_surge(&self, replicas: usize) -> Option<Blocker> {
        self.surge_blocker(replicas).or(match self.counts {
            Some(Counts { healthy, desired, expected }) if healthy < desired => {
                Some(Blocker::OthersUnready { healthy, desired, expected })
            }
            _ => None,
        })
    }

    /// Why it has no disruption left for a pod.
    pub fn blocker(&self, replicas: usize, is_ready: bool) -> Blocker {
        match (self.permanent_blocker(replicas), self.counts) {
            (
                None | Some(Blocker::TooFewReplicas { .. }),
                Some(Counts { healthy, desired, .. }),
            ) if !is_ready && !self.frees_unready => Blocker::ProtectsUnready { healthy, desired },
            (Some(blocker), _) => blocker,
            (None, Some(Counts { healthy, desired, expected })) if healthy <= desired => {
                Blocker::OthersUnready { healthy, desired, expected }
            }
            (None, _) => Blocker::Spent,
        }
    }
}
