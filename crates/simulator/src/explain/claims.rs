//! What to do about a claim for a volume or for devices that keeps a pod off every node.

use berth_core::model::text::{list, suggestion};

use super::{Explanation, Topic, fix::Fix, quota};
use crate::{
    filters::{
        ClaimProblem, ClusterState, DeviceClaimProblem, DeviceProblem, NodeInfo, PreFilterState,
        Reason,
    },
    shell::word,
    snapshot::{PodInfo, QuotaLedger},
};

pub(super) fn advise(explanation: &mut Explanation, pod: &PodInfo, state: &ClusterState) {
    let Some(node) =
        explanation.verdict.causes.first().and_then(|it| state.nodes().get(it.nearest))
    else {
        return;
    };
    for reason in PreFilterState::new(pod, state).reasons(node) {
        let advice = match reason {
            Reason::Claim { name, problem } => volume_claim(explanation, name, problem, pod, state),
            Reason::DeviceClaim { name, problem } => Some(device_claim(name, problem, pod, state)),
            Reason::Device { problem, .. } => devices(problem, node, state),
            _ => None,
        };
        if let Some(advice) = advice {
            explanation.note(Topic::Advice, advice);
        }
    }
}

/// Ends a sentence that tells the user to create something, with what may have been meant instead.
fn or_meant<'a>(name: &str, known: impl Iterator<Item = &'a String> + Clone) -> String {
    Some(suggestion(name, known.map(String::as_str)))
        .filter(|it| !it.is_empty())
        .unwrap_or(".".to_owned())
}

fn volume_claim(
    explanation: &mut Explanation,
    name: &str,
    problem: ClaimProblem,
    pod: &PodInfo,
    state: &ClusterState,
) -> Option<String> {
    let (storage, namespace) = (&state.snapshot.storage, &*pod.namespace);
    match problem {
        ClaimProblem::Missing => {
            let known = storage.claims.get(namespace).into_iter().flat_map(|it| it.keys());
            Some(format!(
                "Create PersistentVolumeClaim {name} in namespace {namespace}{}",
                or_meant(name, known)
            ))
        }
        ClaimProblem::ClassMissing(class) => {
            Some(format!("Create StorageClass {class}{}", or_meant(class, storage.classes.keys())))
        }
        ClaimProblem::NotCreated { .. } => {
            let Err(why) = QuotaLedger::new(state.snapshot, namespace).admit_claims(pod) else {
                return Some("kube-controller-manager creates the claim. If it stays missing, the pod's FailedBinding event says why.".to_owned());
            };
            explanation.note(Topic::Remark, format!("The claim is refused: {why}."));
            explanation.fixes.extend(quota::raise(&why, namespace, 1));
            None
        }
        ClaimProblem::NotOwned => {
            let command = format!("kubectl delete pvc {} -n {}", word(name), word(namespace));
            let fix = Fix::new(
                &format!("delete PersistentVolumeClaim {name}, if nothing needs it"),
                vec![command],
                0,
            )
            .with_side_effect("Its data is lost. To keep it, rename the pod or its volume instead.")
            .with_outcome("The pod's own claim is then created.");
            explanation.fixes.push(fix);
            None
        }
        _ => None,
    }
}

fn device_claim(
    name: &str,
    problem: DeviceClaimProblem,
    pod: &PodInfo,
    state: &ClusterState,
) -> String {
    let (devices, namespace) = (&state.snapshot.devices, &*pod.namespace);
    match problem {
        DeviceClaimProblem::Missing => {
            let known = devices.claims.get(namespace).into_iter().flat_map(|it| it.keys());
            format!("Create ResourceClaim {name} in namespace {namespace}{}", or_meant(name, known))
        }
        DeviceClaimProblem::TemplateMissing(template) => {
            let known = devices.templates.get(namespace).into_iter().flat_map(|it| it.keys());
            format!("Create ResourceClaimTemplate {template} in namespace {namespace}{}", or_meant(template, known))
        }
        DeviceClaimProblem::ClassMissing(class) => {
            format!("Create DeviceClass {class}, or install the DRA driver that brings it{}", or_meant(class, devices.classes.keys()))
        }
        DeviceClaimProblem::NotCreated => {
            "kube-controller-manager creates the claim. If it stays missing, the pod's FailedResourceClaimCreation event says why.".to_owned()
        }
        DeviceClaimProblem::NotOwned => "Delete the pod, so that the next one gets a claim of its own.".to_owned(),
        DeviceClaimProblem::Deleting => format!("Stop the pods that still use ResourceClaim {name}, and then create it again."),
    }
}

fn devices(problem: DeviceProblem, node: &NodeInfo, state: &ClusterState) -> Option<String> {
    let (inventory, name) = (state.snapshot.devices.inventory(), node.node.name());
    match problem {
        DeviceProblem::Taken { .. } => {
            let claims = inventory.on(&node.node).filter_map(|it| inventory.devices.get(it)?.claim.as_ref());
            let mut claims: Vec<_> = claims.map(|(namespace, name)| format!("{namespace}/{name}")).collect();
            claims.dedup();
            (!claims.is_empty()).then(|| format!(
                "Stop a pod that has devices on {name}. They are allocated to ResourceClaim {}. Preemption does not free devices.",
                list(claims, 4)
            ))
        }
        DeviceProblem::TooFew { .. } | DeviceProblem::NoCombination => {
            Some("Ask for fewer devices, or loosen the claim's selectors and constraints. kubectl get resourceslices -o yaml shows what there is.".to_owned())
        }
        DeviceProblem::Tainted { .. } => Some(format!("Clear what has tainted the devices on {name}, or add tolerations to the claim's request.")),
        DeviceProblem::NoSlice { .. } | DeviceProblem::AllocatedElsewhere => None,
    }
}
