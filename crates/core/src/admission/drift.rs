//! Checking existing pods, by merging again. `berth.dev/applied` is never taken as proof.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    difference::{self, Field},
    merge::{
        Context, HEALTHCHECK_INTERVAL, NamespaceLimits, SidecarSupport, merge, termination_profile,
    },
    outcome::{NoSidecar, WarningReason},
};
use crate::{
    model::{
        node_terms::{self, Term},
        placement_mode::PlacementMode,
        pod::{Annotations, Pod, PodSpec},
        selector::Selector,
    },
    policy::profile::Profile,
};

/// How an existing pod stands with its profiles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drift {
    /// One entry for each profile that applies.
    pub by_profile: Vec<ProfileDrift>,
    /// The pod with its missing tolerations, where adding them in place is safe.
    pub repaired: Option<Box<Pod>>,
    /// What a waiting pod lacks that only a new pod can get, in words.
    pub lacks: Vec<String>,
}

/// How a pod stands with one profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProfileDrift {
    /// The profile's name.
    pub profile: String,
    /// Whether the profile would change or refuse the pod if it were created now.
    pub stale: bool,
    /// What its creator would be told.
    pub warnings: Vec<String>,
}

/// Checks a pod. `waiting` says that it is Pending and has no node.
///
/// What an earlier version of a profile gave the pod looks like the pod's own. Only the `template`
/// that it was made from, if that is known, tells the two apart.
pub fn detect_drift(
    pod: &Pod,
    template: Option<&Pod>,
    profiles: &[&Profile],
    context: Context,
    waiting: bool,
) -> Drift {
    // Whether a pod gets the sidecar depends on Berth's version and on the moment. Only an edit of
    // its profile makes it stale for having or lacking one.
    let own_support = pod.sidecar().map(|sidecar| SidecarSupport {
        image: sidecar.image.as_deref().unwrap_or_default().into(),
        limits: NamespaceLimits::default(),
    });
    let mut context =
        Context { sidecar: own_support.as_ref().map_or(context.sidecar, Ok), ..context };
    let mut merged = merge(pod, profiles, context);
    let would_gain_sidecar =
        pod.sidecar().is_none() && merged.as_ref().is_ok_and(|it| it.pod.sidecar().is_some());
    if would_gain_sidecar && !was_sidecar_asked_for_since(pod, profiles) {
        context.sidecar = Err(NoSidecar::CreatedWithout);
        merged = merge(pod, profiles, context);
    }
    let is_outdated = |profile: &Profile| {
        has_earlier_hash(pod, profile)
            && template.is_some_and(|it| differs_from_new(pod, it, profiles, context))
    };
    let profile_drift = |profile: &&Profile| {
        let name = profile.name();
        let (stale, warnings) = match &merged {
            Ok(merged) => {
                let stale = merged.changed_by.contains(name) || is_outdated(profile);
                let own =
                    merged.warnings.iter().filter(|it| it.profile == name).map(|it| &it.reason);
                let (lost, mut reasons): (Vec<_>, Vec<_>) =
                    own.partition(|it| matches!(it, WarningReason::LostToPod { .. }));
                // The annotation is good enough to choose the advice by.
                if !has_earlier_hash(pod, profile) {
                    reasons.extend(lost);
                } else if !stale && template.is_none() {
                    reasons.push(&WarningReason::EarlierVersion);
                }
                (stale, reasons.iter().map(ToString::to_string).collect())
            }
            Err(refusal) => (true, vec![format!("a replacement would be refused: {refusal}")]),
        };
        ProfileDrift { profile: name.to_owned(), stale, warnings }
    };
    let by_profile = profiles.iter().map(profile_drift).collect();
    let merged = match merged {
        Ok(merged) if waiting => merged,
        _ => return Drift { by_profile, ..Drift::default() },
    };
    let is_repairable = context.placement_mode == PlacementMode::Scheduled;
    let repaired = if is_repairable { repair(pod, &merged.pod, profiles) } else { None };
    let lacks = lacks(repaired.as_deref().unwrap_or(pod), &merged.pod, context.placement_mode);
    Drift { by_profile, repaired, lacks }
}

/// Whether a version of its profile that the pod has not had sets `waitForIdle` in so many words.
fn was_sidecar_asked_for_since(pod: &Pod, profiles: &[&Profile]) -> bool {
    termination_profile(profiles).is_some_and(|profile| {
        let termination = profile.settings().termination.as_ref();
        termination.is_some_and(|it| it.wait_for_idle.is_some())
            && !has_current_hashes(pod, &[profile])
    })
}

/// Whether a pod that was made from `template` now would differ from this one.
fn differs_from_new(pod: &Pod, template: &Pod, profiles: &[&Profile], context: Context) -> bool {
    let labelled = Pod { metadata: pod.metadata.clone(), spec: template.spec.clone() };
    let new = merge(&labelled, profiles, context).map(|merged| merged.pod.spec);
    let (Some(old), Ok(Some(mut new))) = (&pod.spec, new) else { return true };
    let old_class = old.priority_class_name.as_ref();
    if let Some(default) = old_class.filter(|it| context.default_priority_classes.contains(it)) {
        new.priority_class_name.get_or_insert_with(|| default.clone());
    }
    !difference::between(old, &new, context.placement_mode).is_empty()
}

fn lacks(pod: &Pod, merged: &Pod, placement_mode: PlacementMode) -> Vec<String> {
    let (Some(own), Some(wanted)) = (&pod.spec, &merged.spec) else { return Vec::new() };
    let describe = |field| match field {
        Field::GracePeriod => {
            format!("{field} ({}s rather than {}s)", own.grace_seconds(), wanted.grace_seconds())
        }
        _ => field.to_string(),
    };
    let mut lacks: Vec<_> =
        difference::between(own, wanted, placement_mode).into_iter().map(describe).collect();
    let mut containers = own.containers.iter().flatten().zip(wanted.containers.iter().flatten());
    if containers.any(|(own, wanted)| own.env != wanted.env) {
        lacks.push(HEALTHCHECK_INTERVAL.to_owned());
    }
    lacks
}

/// Whether a pod went through the webhook with each of these profiles as it is now.
pub fn has_current_hashes(pod: &Pod, profiles: &[&Profile]) -> bool {
    let applied = || applied_profiles(pod.annotations());
    profiles.iter().all(|it| applied().any(|entry| entry == (it.name(), it.hash())))
}

/// The profiles in a pod's `berth.dev/applied`, with the hash of each.
pub fn applied_profiles(annotations: Option<&Annotations>) -> impl Iterator<Item = (&str, &str)> {
    let applied_profiles = annotations.and_then(|it| it.applied.as_deref()).unwrap_or_default();
    applied_profiles.split(',').filter_map(|entry| entry.split_once('@'))
}

/// Whether a pod was given an earlier version of a profile.
pub fn has_earlier_hash(pod: &Pod, profile: &Profile) -> bool {
    applied_profiles(pod.annotations())
        .any(|(name, hash)| name == profile.name() && hash != profile.hash())
}

/// Tolerations are all that can be added to an existing pod. Alone they could let it run where, or
/// how, its profiles would not, so they are added only when the rest of the placement holds already.
fn repair(pod: &Pod, merged: &Pod, profiles: &[&Profile]) -> Option<Box<Pod>> {
    let (own, wanted) = (pod.spec.as_ref()?, merged.spec.as_ref()?);
    let terms = profiles.iter().flat_map(|it| &it.required_terms).filter_map(Term::selector);
    let required: Vec<_> = terms
        .chain(profiles.iter().map(|it| Selector::from_labels(&it.settings.node_selector)))
        .collect();
    let keys =
        required.iter().flat_map(Selector::requirements).map(|each| each.key.as_str()).collect();
    let confined = own.eligible_nodes(&keys).all(|nodes| {
        profiles.iter().all(|profile| {
            let terms = &profile.required_terms;
            nodes.implies(&Selector::from_labels(&profile.settings.node_selector))
                && (terms.is_empty() || node_terms::is_within(&nodes, terms))
        })
    });
    if own.tolerations == wanted.tolerations
        || !confined
        || other_fields(own) != other_fields(wanted)
    {
        return None;
    }
    let spec = PodSpec { tolerations: wanted.tolerations.clone(), ..own.clone() };
    Some(Box::new(Pod { metadata: pod.metadata.clone(), spec: Some(spec) }))
}

/// A spec without its tolerations, required nodes and termination.
fn other_fields(spec: &PodSpec) -> PodSpec {
    let mut spec = PodSpec { tolerations: None, node_selector: None, ..spec.clone() };
    spec.termination_grace_period_seconds = None;
    spec.init_containers = None;
    spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default().required = None;
    for container in spec.containers.iter_mut().flatten() {
        container.env = None;
        container.lifecycle = None;
    }
    spec
}

/// What a DaemonSet's template lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TemplatePatch {
    /// A JSON merge patch for the DaemonSet.
    pub patch: String,
    /// The profiles that call for it.
    pub profiles: Vec<String>,
}

/// The placement that a DaemonSet must have in its template, since the webhook cannot supply it.
pub fn daemon_set_patch(template: &Pod, profiles: &[&Profile]) -> Option<TemplatePatch> {
    let lacking = |profiles: &[&Profile]| {
        let context =
            Context { placement_mode: PlacementMode::of_new(template), ..Context::default() };
        let merged = merge(template, profiles, context).ok()?.pod.spec?;
        let own = template.spec.as_ref()?;
        let changes: Map<_, _> = [
            change("tolerations", &own.tolerations, &merged.tolerations),
            change("nodeSelector", &own.node_selector, &merged.node_selector),
            change("affinity", &own.affinity, &merged.affinity),
            change("runtimeClassName", &own.runtime_class_name, &merged.runtime_class_name),
        ]
        .into_iter()
        .flatten()
        .collect();
        (!changes.is_empty()).then_some(changes)
    };
    let spec = lacking(profiles)?;
    let callers = profiles.iter().filter(|profile| lacking(&[profile]).is_some());
    Some(TemplatePatch {
        patch: json!({"spec": {"template": {"spec": spec}}}).to_string(),
        profiles: callers.map(|profile| profile.name().to_owned()).collect(),
    })
}

fn change<T: PartialEq + Serialize>(field: &str, own: &T, merged: &T) -> Option<(String, Value)> {
    let changed = (own != merged).then(|| serde_json::to_value(merged).ok())??;
    Some((field.to_owned(), changed))
}
