//! Profiles that have been checked and made ready to apply.

mod pools;
mod validate;

use std::{sync::Arc, time::Duration};

use berth_api::{
    eviction::EvictionStrategy,
    profile::{FailurePolicy, PlacementProfileSpec, Precedence, Settings, Termination},
};
use serde_json::Value;

use crate::{
    model::{
        field_path::decode,
        node_terms::Term,
        selector::Selector,
        spec::{self, Problems, check::Field, hash, selector},
    },
    policy::load::LoadRules,
};

/// A valid PlacementProfile.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    name: String,
    hash: String,
    pub(crate) namespaces: Selector,
    /// `None` when the profile applies by annotation only.
    pub(crate) pods: Option<Selector>,
    pub(crate) failure_policy: FailurePolicy,
    pub(crate) settings: Settings,
    /// The required node affinity of `settings`, empty if there is none.
    pub required_terms: Vec<Term>,
    load: Option<Arc<LoadRules>>,
    surge_timeout: Option<Duration>,
    /// Whether this only [takes the place](Self::refusing_fallback) of an invalid profile.
    pub(crate) is_refusing_fallback: bool,
}

impl Profile {
    /// Reads and checks a profile's `spec`.
    pub fn from_json(name: &str, spec: &Value) -> Result<Self, Problems> {
        spec::read("PlacementProfile", spec, |spec, at| {
            // The settings are decoded alone first, since serde loses the path in a flattened struct.
            decode::<Settings>(spec, at)?;
            Self::new(name, decode::<PlacementProfileSpec>(spec, at)?)
        })
    }

    /// What takes the place of an invalid `Fail` profile whose selectors can still be read.
    ///
    /// It refuses the profile's pods. Its owner asked that they never run without the profile, and
    /// a mistake in editing it should not undo that.
    pub fn fail_closed_placeholder(name: &str, spec: &Value) -> Option<Self> {
        let scope = ["namespaceSelector", "podSelector", "failurePolicy"]
            .map(|key| (key.to_owned(), spec[key].clone()));
        let profile = Self::from_json(name, &Value::from_iter(scope)).ok()?;
        (profile.failure_policy == FailurePolicy::Fail)
            .then_some(Self { is_refusing_fallback: true, ..profile })
    }

    /// Checks a profile, and reports all of its mistakes.
    pub fn new(name: &str, spec: PlacementProfileSpec) -> Result<Self, Problems> {
        Field::check_all(|root| validate::profile(root, name, &spec))?;
        let settings = spec.settings;
        let nodes = settings.affinity.node_affinity.iter();
        let required = nodes.flat_map(|it| &it.required_during_scheduling_ignored_during_execution);
        let terms = required.flat_map(|it| &it.node_selector_terms);
        let surge = spec.eviction.filter(|it| it.strategy == EvictionStrategy::Surge);
        Ok(Self {
            name: name.to_owned(),
            hash: hash::of(&settings),
            namespaces: selector(&spec.namespace_selector)?,
            pods: spec.pod_selector.as_ref().map(selector).transpose()?,
            failure_policy: spec.failure_policy,
            required_terms: terms.map(Term::from).collect(),
            settings,
            load: spec.load.as_ref().and_then(LoadRules::new).map(Arc::new),
            surge_timeout: surge.map(|it| it.timeout.into()),
            is_refusing_fallback: false,
        })
    }

    /// The profile's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A short hash of [`Self::settings`], for `berth.dev/applied`.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// What the profile gives its pods.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// How the load on its pods is followed, if it is.
    pub fn load(&self) -> Option<&Arc<LoadRules>> {
        self.load.as_ref()
    }

    /// How long it holds its pods' evictions, if its strategy is `Surge`.
    pub fn surge_timeout(&self) -> Option<Duration> {
        self.surge_timeout
    }

    /// Whether its `termination` has `waitForIdle`.
    pub fn waits_for_idle(&self) -> bool {
        self.settings.termination.as_ref().is_some_and(Termination::waits_for_idle)
    }

    /// The names of its pools.
    pub fn pools(&self) -> &[String] {
        &self.settings.pools
    }

    /// What happens to its pods while Berth is down.
    pub fn failure_policy(&self) -> FailurePolicy {
        self.failure_policy
    }

    /// Whether the profile's single values replace the pod's.
    pub(crate) fn overrides(&self) -> bool {
        self.settings.precedence == Precedence::Profile
    }

    /// Whether the profile requires anything of a node's labels or name.
    pub fn selects_nodes(&self) -> bool {
        !self.settings.node_selector.is_empty() || !self.required_terms.is_empty()
    }
}
