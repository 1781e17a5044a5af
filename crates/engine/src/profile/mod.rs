//! Profiles that have been checked and made ready to apply.

mod check;
mod decode;
mod validate;

use std::fmt;

use berth_api::profile::{FailurePolicy, PlacementProfileSpec, Precedence, Settings};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use sha2::{Digest, Sha256};

pub use self::check::{is_namespace_name, is_object_name};
use crate::{
    field_path::{FieldPath, Problem},
    node_terms::Term,
    selector::Selector,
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
    pub(crate) required_terms: Vec<Term>,
    /// Whether this only [stands in](Self::stand_in) for an invalid profile.
    pub(crate) is_stand_in: bool,
}

/// Every mistake in a profile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all: Vec<_> = self.0.iter().map(Problem::to_string).collect();
        f.write_str(&all.join("; "))
    }
}

impl Profile {
    /// Checks a profile, and reports all of its mistakes.
    pub fn new(name: &str, spec: PlacementProfileSpec) -> Result<Self, Problems> {
        let problems = validate::profile(name, &spec);
        if !problems.is_empty() {
            return Err(Problems(problems));
        }
        let unreadable = |message: String| {
            Problems(vec![Problem { path: FieldPath::default().key("spec"), message }])
        };
        let selector = |selector: &LabelSelector| {
            Selector::from_label_selector(selector)
                .ok_or_else(|| unreadable("has a malformed selector".to_owned()))
        };
        let settings = spec.settings;
        let json = serde_json::to_vec(&settings).map_err(|error| unreadable(error.to_string()))?;
        let required = settings
            .affinity
            .node_affinity
            .iter()
            .flat_map(|nodes| nodes.required_during_scheduling_ignored_during_execution.iter());
        Ok(Self {
            name: name.to_owned(),
            hash: format!("{:.8x}", Sha256::digest(json)),
            namespaces: selector(&spec.namespace_selector)?,
            pods: spec.pod_selector.as_ref().map(selector).transpose()?,
            failure_policy: spec.failure_policy,
            required_terms: required
                .flat_map(|all| &all.node_selector_terms)
                .map(Term::from)
                .collect(),
            settings,
            is_stand_in: false,
        })
    }

    /// The profile's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A short hash of [`Self::settings`], for the stamp.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// What the profile gives its pods.
    pub fn settings(&self) -> &Settings {
        &self.settings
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
    pub(crate) fn selects_nodes(&self) -> bool {
        !self.settings.node_selector.is_empty() || !self.required_terms.is_empty()
    }
}
