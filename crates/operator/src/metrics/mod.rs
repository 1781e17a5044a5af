//! Prometheus metrics. Their names and labels are part of the public contract.

pub(crate) mod evictions;
mod load;

use std::{fmt, time::Duration};

use berth_api::{profile::PlacementProfileStatus, scheduler::SchedulerPolicyStatus};
use berth_client::{ApiError, Attempt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram, info::Info},
    registry::{Metric, Registry, Unit},
};

type Label<T = &'static str> = [(&'static str, T); 1];
type LabelPair = [(&'static str, String); 2];

/// How an admission request ended.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Answer {
    Patched,
    Unchanged,
    Refused,
    Held,
    Probe,
    Error,
}

impl Answer {
    const ALL: [Self; 6] =
        [Self::Patched, Self::Unchanged, Self::Refused, Self::Held, Self::Probe, Self::Error];

    fn label(self) -> Label {
        let result = match self {
            Self::Patched => "patched",
            Self::Unchanged => "unchanged",
            Self::Refused => "refused",
            Self::Held => "held",
            Self::Probe => "probe",
            Self::Error => "error",
        };
        [("result", result)]
    }
}

/// A kind of write to the API server.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Write {
    Certificate,
    Cost,
    Deployment,
    Event,
    Eviction,
    Finalizer,
    Move,
    Node,
    Repair,
    Scale,
    Status,
    Webhooks,
}

impl Write {
    const ALL: [Self; 12] = [
        Self::Certificate,
        Self::Cost,
        Self::Deployment,
        Self::Event,
        Self::Eviction,
        Self::Finalizer,
        Self::Move,
        Self::Node,
        Self::Repair,
        Self::Scale,
        Self::Status,
        Self::Webhooks,
    ];

    fn label(self) -> Label {
        let kind = match self {
            Self::Certificate => "certificate",
            Self::Cost => "cost",
            Self::Deployment => "deployment",
            Self::Event => "event",
            Self::Eviction => "eviction",
            Self::Finalizer => "finalizer",
            Self::Move => "move",
            Self::Node => "node",
            Self::Repair => "repair",
            Self::Scale => "scale",
            Self::Status => "status",
            Self::Webhooks => "webhooks",
        };
        [("kind", kind)]
    }
}

#[derive(Debug)]
pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Label, Counter>,
    duration: Histogram,
    writes: Family<Label, Counter>,
    write_errors: Family<Label, Counter>,
    profile_ready: Family<Label<String>, Gauge>,
    pool_ready: Family<Label<String>, Gauge>,
    profile_pods: Family<LabelPair, Gauge>,
    sidecar_failures: Family<Label<String>, Gauge>,
    scheduler_conditions: Family<LabelPair, Gauge>,
    pub(crate) load: load::LoadMetrics,
    pub(crate) evictions: evictions::EvictionMetrics,
    pub(crate) leader: Gauge,
    pub(crate) certificate_expiry: Gauge,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        let mut root = Registry::with_prefix("berth");
        let registry = &mut root;
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The running version", version);
        let duration =
            Histogram::new([0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5]);
        let metrics = Self {
            requests: add(registry, "admission_requests", "Admission requests answered"),
            duration: add_seconds(registry, "admission_duration", "Time to answer one", duration),
            writes: add(registry, "api_writes", "Writes that the API server accepted"),
            write_errors: add(registry, "api_write_errors", "Writes that failed, conflicts aside"),
            profile_ready: add(registry, "profile_ready", "Whether a profile is Ready"),
            pool_ready: add(registry, "pool_ready", "Whether a pool is Ready"),
            profile_pods: add(registry, "profile_pods", "A profile's live pods"),
            sidecar_failures: add(
                registry,
                "profile_sidecar_failures",
                "Namespaces where a profile's sidecar has failed, and is left out",
            ),
            scheduler_conditions: add(
                registry,
                "scheduler_condition",
                "Whether a SchedulerPolicy's condition is true",
            ),
            leader: add(registry, "leader", "Whether this replica runs the controllers"),
            certificate_expiry: add_seconds(
                registry,
                "certificate_expiry_timestamp",
                "When the certificate being served expires",
                Gauge::default(),
            ),
            load: load::LoadMetrics::new(registry),
            evictions: evictions::EvictionMetrics::new(registry),
            registry: root,
        };
        // A counter that starts at zero shows its first increase.
        for answer in Answer::ALL {
            metrics.requests.get_or_create(&answer.label()).inc_by(0);
        }
        for write in Write::ALL {
            metrics.writes.get_or_create(&write.label()).inc_by(0);
            metrics.write_errors.get_or_create(&write.label()).inc_by(0);
        }
        metrics
    }

    pub(crate) fn answered(&self, answer: Answer, took: Duration) {
        self.requests.get_or_create(&answer.label()).inc();
        self.duration.observe(took.as_secs_f64());
    }

    /// Counts a write, and passes its result on, with a failure as "cannot `action`".
    pub(crate) fn wrote<T>(
        &self,
        write: Write,
        result: kube::Result<T>,
        action: impl fmt::Display,
    ) -> Result<T, ApiError> {
        let result = result.to(action);
        if !result.as_ref().is_err_and(ApiError::is_conflict) {
            self.count(write, result.is_ok());
        }
        result
    }

    /// Counts a write that was accepted, or that failed for more than a conflict.
    pub(crate) fn count(&self, write: Write, was_accepted: bool) {
        let counters = if was_accepted { &self.writes } else { &self.write_errors };
        counters.get_or_create(&write.label()).inc();
    }

    /// Replaces all profile series, so that a deleted profile's disappear.
    pub(crate) fn set_profiles<'a>(
        &self,
        all: impl IntoIterator<Item = (&'a str, &'a PlacementProfileStatus)>,
    ) {
        self.profile_ready.clear();
        self.profile_pods.clear();
        self.sidecar_failures.clear();
        for (name, status) in all {
            let profile = ("profile", name.to_owned());
            let is_ready = is_ready(&status.conditions);
            self.profile_ready.get_or_create(std::array::from_ref(&profile)).set(is_ready.into());
            let failures = status.sidecar_failures.len().try_into().unwrap_or(i64::MAX);
            self.sidecar_failures.get_or_create(std::array::from_ref(&profile)).set(failures);
            let pods = status.pods.unwrap_or_default();
            for (state, count) in [("current", pods.current), ("stale", pods.stale)] {
                let labels = [profile.clone(), ("state", state.to_owned())];
                self.profile_pods.get_or_create(&labels).set(count);
            }
        }
    }

    /// Replaces all pool series, likewise.
    pub(crate) fn set_pools<'a>(&self, all: impl IntoIterator<Item = (&'a str, &'a [Condition])>) {
        self.pool_ready.clear();
        for (name, conditions) in all {
            let label = [("pool", name.to_owned())];
            self.pool_ready.get_or_create(&label).set(is_ready(conditions).into());
        }
    }

    /// Replaces all scheduler series, likewise.
    pub(crate) fn set_schedulers<'a>(
        &self,
        all: impl IntoIterator<Item = (&'a str, &'a SchedulerPolicyStatus)>,
    ) {
        self.scheduler_conditions.clear();
        for (name, status) in all {
            for condition in &status.conditions {
                let labels = [("policy", name.to_owned()), ("condition", condition.type_.clone())];
                let is_true = condition.status == "True";
                self.scheduler_conditions.get_or_create(&labels).set(is_true.into());
            }
        }
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        encode(&mut text, &self.registry).map(|()| text)
    }
}

/// Registers a new metric, and gives a handle to it.
fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn add_seconds<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register_with_unit(name, help, Unit::Seconds, metric.clone());
    metric
}

fn is_ready(conditions: &[Condition]) -> bool {
    berth_core::status::ready(conditions).is_some_and(|it| it.status == "True")
}
