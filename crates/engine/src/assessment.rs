//! Judging what already exists, by merging again. The stamp is never taken as proof.

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{
    Profile,
    finding::Concern,
    merge::{Binding, Context, merge},
    node_terms::{self, Term},
    pod::{Annotations, Pod, PodSpec},
    selector::Selector,
};

/// How an existing pod stands with its profiles.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    /// One entry for each profile that applies.
    pub standings: Vec<Standing>,
    /// The pod with its missing tolerations, where adding them in place is safe.
    pub repaired: Option<Box<Pod>>,
}

/// How a pod stands with one profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Standing {
    /// The profile's name.
    pub profile: String,
    /// Whether the profile would change or refuse the pod if it were created now.
    pub stale: bool,
    /// What its creator would be told.
    pub warnings: Vec<String>,
}

/// Judges a pod. `waiting` says that it is Pending and has no node.
pub fn assess(pod: &Pod, profiles: &[&Profile], context: Context, waiting: bool) -> Assessment {
    let merged = merge(pod, profiles, context);
    let standing = |profile: &&Profile| {
        let name = profile.name();
        let (stale, warnings) = match &merged {
            Ok(merged) => {
                let stale = merged.changed_by.contains(name);
                let own =
                    merged.warnings.iter().filter(|it| it.profile == name).map(|it| &it.concern);
                let (lost, mut concerns): (Vec<_>, Vec<_>) =
                    own.partition(|it| matches!(it, Concern::LostToPod { .. }));
                // What an earlier version gave the pod looks like the pod's own. The stamp is good
                // enough to choose the advice by.
                if !has_earlier_stamp(pod, profile) {
                    concerns.extend(lost);
                } else if !stale {
                    concerns.push(&Concern::EarlierVersion);
                }
                (stale, concerns.iter().map(ToString::to_string).collect())
            }
            Err(refusal) => (true, vec![format!("a replacement would be refused: {refusal}")]),
        };
        Standing { profile: name.to_owned(), stale, warnings }
    };
    let repairable = waiting && context.binding == Binding::Scheduled;
    Assessment {
        standings: profiles.iter().map(standing).collect(),
        repaired: merged
            .as_ref()
            .ok()
            .filter(|_| repairable)
            .and_then(|it| repair(pod, &it.pod, profiles)),
    }
}

/// The profiles in a pod's stamp, with the hash of each.
pub(crate) fn stamp(annotations: Option<&Annotations>) -> impl Iterator<Item = (&str, &str)> {
    let stamp = annotations.and_then(|it| it.applied.as_deref()).unwrap_or_default();
    stamp.split(',').filter_map(|entry| entry.split_once('@'))
}

fn has_earlier_stamp(pod: &Pod, profile: &Profile) -> bool {
    stamp(pod.annotations()).any(|(name, hash)| name == profile.name() && hash != profile.hash())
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
    (own.tolerations != wanted.tolerations && confined && all_else(own) == all_else(wanted)).then(
        || {
            let spec = PodSpec { tolerations: wanted.tolerations.clone(), ..own.clone() };
            Box::new(Pod { metadata: pod.metadata.clone(), spec: Some(spec) })
        },
    )
}

/// A spec without its tolerations, required nodes and termination.
fn all_else(spec: &PodSpec) -> PodSpec {
    let mut spec = PodSpec {
        tolerations: None,
        node_selector: None,
        termination_grace_period_seconds: None,
        ..spec.clone()
    };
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
        let context = Context { binding: Binding::of_new(template), ..Context::default() };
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
