//! Applying profiles to a pod. Merging the result again changes nothing.

pub(crate) mod affinity;
mod incompatible;
mod node_selector;
mod pre_stop;
mod resources;
mod sidecar;
mod single_values;
mod spread;
mod termination;
mod tolerations;
mod watchdog;

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Affinity;

use super::outcome::{NoSidecar, Refusal, Warning, WarningReason};
use crate::{
    model::{
        placement_mode::PlacementMode,
        pod::{Pod, PodSpec},
        selector::Labels,
    },
    policy::profile::Profile,
};

pub use pre_stop::{HookLength, command_length, hook_length};
pub use sidecar::{NamespaceLimits, SidecarSupport};
pub use termination::termination_profile;
pub use watchdog::{
    ACK_WAIT, DEFAULT_WRITE_TIMEOUT, FUNCTION_LABEL, HEALTHCHECK_INTERVAL, WATCHDOG_VARIABLES,
    WRITE_TIMEOUT, main_container,
};

/// More than anyone would read. A pod could otherwise earn one for each of thousands of containers.
const MAX_WARNINGS: usize = 64;

/// What a merge needs to know beyond the pod and its profiles.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    /// How the pod comes by its node.
    pub placement_mode: PlacementMode,
    /// The PriorityClasses marked `globalDefault`, which the API server fills in before admission.
    pub default_priority_classes: &'a [String],
    /// What the sidecar of `waitForIdle` needs, or why no pod in this namespace gets it.
    pub sidecar: Result<&'a SidecarSupport, NoSidecar>,
}

impl Default for Context<'_> {
    fn default() -> Self {
        Self {
            placement_mode: PlacementMode::default(),
            default_priority_classes: &[],
            sidecar: Err(NoSidecar::NoImage),
        }
    }
}

/// A pod with its profiles applied.
#[derive(Debug)]
pub struct Merged<'a> {
    /// The pod, with `berth.dev/applied`.
    pub pod: Pod,
    /// What its owner should know.
    pub warnings: Vec<Warning>,
    /// The profiles that changed something. Setting `berth.dev/applied` does not count.
    pub changed_by: BTreeSet<&'a str>,
}

/// Applies `profiles` to a pod, in order.
pub fn merge<'a>(
    pod: &Pod,
    profiles: &[&'a Profile],
    context: Context,
) -> Result<Merged<'a>, Box<Refusal>> {
    let labels = pod.labels();
    let mut pod = pod.clone();
    let mut merger = Merger { profiles, warnings: Vec::new(), changed_by: BTreeSet::new() };

    if let Some(spec) = &mut pod.spec
        && !profiles.is_empty()
    {
        tolerations::apply(&mut merger, spec, context.placement_mode);
        if context.placement_mode.can_be_narrowed() {
            node_selector::apply(&mut merger, spec)?;
            affinity::apply(&mut merger, spec)?;
            spread::apply(&mut merger, spec, labels);
            // A class brings its own node selector, and needs its handler on the node.
            single_values::runtime_class(&mut merger, spec);
            merger.warn_if_no_node_can_match(spec);
        } else {
            merger.warn_of_withheld_placement(spec, labels, context.placement_mode);
        }
        single_values::apply(&mut merger, spec, context.default_priority_classes);
        resources::apply(&mut merger, spec);
        termination::apply(&mut merger, spec, labels, context.sidecar);

        let applied_profiles: Vec<_> =
            profiles.iter().map(|it| format!("{}@{}", it.name(), it.hash())).collect();
        let annotations = pod.metadata.get_or_insert_default().annotations.get_or_insert_default();
        annotations.applied = Some(applied_profiles.join(","));
    }
    Ok(Merged { pod, warnings: merger.warnings, changed_by: merger.changed_by })
}

/// The profiles being applied, and a record of what they did.
struct Merger<'m, 'a> {
    profiles: &'m [&'a Profile],
    warnings: Vec<Warning>,
    changed_by: BTreeSet<&'a str>,
}

impl<'a> Merger<'_, 'a> {
    fn changed(&mut self, profile: &'a Profile) {
        self.changed_by.insert(profile.name());
    }

    fn warn(&mut self, profile: &Profile, reason: WarningReason) {
        let warning = Warning { profile: profile.name().to_owned(), reason };
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// The last profile that has a value for `field`. Earlier ones that disagree are warned.
    fn last<T: PartialEq>(
        &mut self,
        field: &str,
        value_of: impl Fn(&'a Profile) -> Option<T>,
    ) -> Option<(&'a Profile, T)> {
        let mut offers = self.profiles.iter().filter_map(|&it| Some((it, value_of(it)?)));
        let (winner, value) = offers.next_back()?;
        for (loser, _) in offers.filter(|(_, other)| *other != value) {
            self.lost_to_profile(loser, field, winner);
        }
        Some((winner, value))
    }

    fn lost_to_profile(&mut self, loser: &Profile, field: &str, winner: &Profile) {
        let (field, winner) = (field.to_owned(), winner.name().to_owned());
        self.warn(loser, WarningReason::LostToProfile { field, winner });
    }

    fn warn_if_no_node_can_match(&mut self, spec: &PodSpec) {
        if let Some(profile) = self.profiles.iter().rfind(|profile| profile.selects_nodes())
            && spec.eligible_nodes(&BTreeSet::new()).next().is_none()
        {
            self.warn(profile, WarningReason::NoNodeCanMatch);
        }
    }

    fn warn_of_withheld_placement(
        &mut self,
        spec: &PodSpec,
        labels: &Labels,
        placement_mode: PlacementMode,
    ) {
        for &profile in self.profiles {
            let settings = profile.settings();
            let places = profile.selects_nodes()
                || settings.affinity != Affinity::default()
                || !settings.topology_spread_constraints.is_empty()
                || !settings.runtime_class_name.is_empty();
            let withheld = places && would_change_placement(profile, spec, labels, placement_mode);
            if placement_mode == PlacementMode::Pinned && withheld {
                self.warn(profile, WarningReason::Pinned);
            }
            // So far only tolerations can have changed, and a DaemonSet's template lacks those too.
            if placement_mode == PlacementMode::DaemonSet
                && (withheld || self.changed_by.contains(profile.name()))
            {
                self.warn(profile, WarningReason::DaemonSet);
            }
        }
    }
}

/// Whether a profile's node selector, affinity, spread or runtime class is missing from `spec`.
fn would_change_placement(
    profile: &Profile,
    spec: &PodSpec,
    labels: &Labels,
    placement_mode: PlacementMode,
) -> bool {
    let mut spec = spec.clone();
    let mut trial =
        Merger { profiles: &[profile], warnings: Vec::new(), changed_by: BTreeSet::new() };
    single_values::runtime_class(&mut trial, &mut spec);
    // A DaemonSet has a pod on each node, which no constraint could spread further.
    if placement_mode == PlacementMode::Pinned {
        spread::apply(&mut trial, &mut spec, labels);
    }
    // The DaemonSet controller replaces its template's required terms with one for the pod's node.
    node_selector::apply(&mut trial, &mut spec).is_err()
        || placement_mode == PlacementMode::Pinned
            && affinity::apply(&mut trial, &mut spec).is_err()
        || !trial.changed_by.is_empty()
}
