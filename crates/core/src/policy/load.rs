//! A profile's `load`, checked and with its preset filled in.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use berth_api::{
    limits::{REPLICAS, SECONDS},
    load::{Autoscale, Load, LoadPreset},
};

use super::series::Series;
use crate::model::{
    pod::{Container, Pod, PodSpec},
    spec::check::Field,
};

const MIN_LABEL: &str = "com.openfaas.scale.min";
const MAX_LABEL: &str = "com.openfaas.scale.max";
/// The variable that tells the OpenFaaS watchdog how many requests to take at once.
pub const LIMIT_VARIABLE: &str = "max_inflight";

/// The percentage of a pod's limit to aim for. A target that is written as such is met in full.
const DEFAULT_UTILIZATION: u32 = 70;

/// Where a pod's load is read, and what is done about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadRules {
    /// The port of the metrics.
    pub port: u16,
    /// Their path.
    pub path: String,
    pub(crate) in_flight: Series,
    pub(crate) rejected: Option<Series>,
    autoscale: Option<Autoscale>,
}

/// The limits for one Deployment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The fewest replicas.
    pub min: u32,
    /// The most.
    pub max: u32,
    /// The target number of requests in flight for each pod, if one is set.
    pub target: Option<u32>,
    /// The percentage of that to aim for.
    pub utilization: u32,
    /// How long the replicas stay up.
    pub scale_down_after: Duration,
}

impl LoadRules {
    /// Reads a `load` that has passed [`Self::check`].
    pub(crate) fn new(load: &Load) -> Option<Self> {
        let preset = |text| load.preset.map(|_| text);
        let in_flight = load.in_flight.as_deref().or(preset("http_requests_in_flight"));
        let rejected = load.rejected.as_deref().or(preset(r#"http_requests_total{code="429"}"#));
        Some(Self {
            port: load.port.or(load.preset.map(|_| 8081))?.try_into().ok()?,
            path: load.path.clone().unwrap_or_else(|| "/metrics".to_owned()),
            in_flight: in_flight.and_then(Series::parse)?,
            rejected: rejected.and_then(Series::parse),
            autoscale: load.autoscale,
        })
    }

    /// The rules that read nothing but this gauge, unless it is not a metric's name.
    pub fn of_gauge(port: u16, path: &str, in_flight: &str) -> Option<Self> {
        let in_flight = Series::parse(in_flight)?;
        Some(Self { port, path: path.to_owned(), in_flight, rejected: None, autoscale: None })
    }

    /// The rules of the OpenFaaS preset.
    pub(crate) fn of_watchdog() -> Option<Arc<Self>> {
        static RULES: LazyLock<Option<Arc<LoadRules>>> = LazyLock::new(|| {
            let preset = Load { preset: Some(LoadPreset::OpenFaaS), ..Load::default() };
            LoadRules::new(&preset).map(Arc::new)
        });
        RULES.clone()
    }

    /// The name of the gauge of requests in flight.
    pub fn gauge_name(&self) -> &str {
        &self.in_flight.name
    }

    pub(crate) fn check(at: &Field, load: &Load) {
        let needed = |at: Field, is_set: bool| {
            at.require(is_set || load.preset.is_some(), "is needed without a preset");
        };
        needed(at.get("port"), load.port.is_some());
        at.get("port").within(load.port, 1..=u16::MAX.into());
        needed(at.get("inFlight"), load.in_flight.is_some());
        let is_path = |path: &str| {
            path.starts_with('/')
                && path.len() <= 256
                && path.chars().all(|c| c.is_ascii_alphanumeric() || "/._~%?=&,:+-".contains(c))
        };
        at.get("path").require(
            load.path.as_deref().is_none_or(is_path),
            "must be a URL path, such as /metrics",
        );
        for (field, series) in [("inFlight", &load.in_flight), ("rejected", &load.rejected)] {
            let is_series =
                series.as_deref().is_none_or(|it| it.len() <= 512 && Series::parse(it).is_some());
            at.get(field).require(
                is_series,
                r#"must be a metric's name, or a name with labels such as calls{code="429"}"#,
            );
        }
        let Some(autoscale) = load.autoscale else { return };
        let at = at.get("autoscale");
        at.get("minReplicas").within(Some(autoscale.min_replicas), 1..=REPLICAS);
        at.get("maxReplicas").within(Some(autoscale.max_replicas), 1..=REPLICAS);
        let is_ordered = autoscale.min_replicas <= autoscale.max_replicas;
        at.get("maxReplicas").require(is_ordered, "must not be below minReplicas");
        at.get("targetInFlight").within(autoscale.target_in_flight, 1..=i32::MAX);
        at.get("targetUtilization").within(autoscale.target_utilization, 1..=100);
        needed(at.get("targetInFlight"), autoscale.target_in_flight.is_some());
        at.get("scaleDownAfter").require(
            autoscale.scale_down_after <= berth_api::Duration::from_secs(SECONDS),
            "must be at most 168h",
        );
    }

    /// Whether it asks for scaling.
    pub fn scales(&self) -> bool {
        self.autoscale.is_some()
    }

    /// The limits for a Deployment with this template. Its labels can narrow the profile's range,
    /// and never widen it.
    pub fn bounds(&self, template: &Pod) -> Option<Bounds> {
        let autoscale = self.autoscale?;
        let positive = |text: &str| text.trim().parse::<u32>().ok().filter(|it| *it > 0);
        let label = |key| positive(template.labels().get(key)?);
        let max = label(MAX_LABEL).unwrap_or(u32::MAX).min(autoscale.max_replicas.unsigned_abs());
        let min = label(MIN_LABEL).unwrap_or(0).max(autoscale.min_replicas.unsigned_abs()).min(max);
        let containers = template.spec.iter().flat_map(|it| it.containers.iter().flatten());
        let limit = containers.filter_map(|it| it.variable(LIMIT_VARIABLE)).next_back();
        let target = autoscale.target_in_flight.map(i32::unsigned_abs);
        let default_utilization = if target.is_some() { 100 } else { DEFAULT_UTILIZATION };
        Some(Bounds {
            min,
            max,
            target: target.or_else(|| positive(limit?.value.as_ref()?)),
            utilization: autoscale
                .target_utilization
                .map_or(default_utilization, i32::unsigned_abs),
            scale_down_after: autoscale.scale_down_after.into(),
        })
    }
}

/// A template with no more than selecting its profile and [`LoadRules::bounds`] read of it.
pub fn trimmed_template(template: Pod) -> Pod {
    let containers = template.spec.and_then(|it| it.containers).unwrap_or_default();
    let variables = containers.into_iter().flat_map(|it| it.env.unwrap_or_default());
    let env = Some(variables.filter(|it| it.name.as_deref() == Some(LIMIT_VARIABLE)).collect());
    let containers = Some(vec![Container { env, ..Container::default() }]);
    Pod { metadata: template.metadata, spec: Some(PodSpec { containers, ..PodSpec::default() }) }
}
