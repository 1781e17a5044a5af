//! Reading a pod's status: what it reports, and how much it holds.

use std::{collections::BTreeMap, sync::Arc};

use berth_core::model::pod;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde_json::{Error, value::RawValue};

use super::raw::{Status, Text, holding, text};
use crate::snapshot::{ContainerWait, Phase, PodReport, Resources, WrittenSpec, resources::Exact};

fn written(field: Option<&Text>) -> Option<Arc<str>> {
    Some(text(field)).filter(|it| !it.is_empty()).map(Arc::from)
}

pub(super) fn report(status: &Status, phase: Phase) -> PodReport {
    let claims = status.resource_claim_statuses.iter().flatten().chain(&status.extended_claim);
    let claim_names = claims
        .map(|it| {
            (
                text(it.name.as_ref()).to_owned(),
                it.resource_claim_name.as_ref().map(|it| it.0.to_string()),
            )
        })
        .collect();
    if phase == Phase::Ready {
        return PodReport { claim_names, ..PodReport::default() };
    }
    let refused = status.condition("PodScheduled").filter(|it| {
        text(it.status.as_ref()) == "False" && text(it.reason.as_ref()) != "SchedulingGated"
    });
    let waits = status.containers().filter_map(|container| {
        let state = container.state.as_ref()?;
        let never_ran = state
            .terminated
            .as_ref()
            .filter(|it| ["StartError", "ContainerCannotRun"].contains(&text(it.reason.as_ref())));
        let state = state.waiting.as_ref().or(never_ran)?;
        Some(ContainerWait {
            container: text(container.name.as_ref()).into(),
            reason: written(state.reason.as_ref())?,
            message: text(state.message.as_ref()).into(),
        })
    });
    let waiting = waits.min_by_key(ContainerWait::is_routine);
    let failure =
        written(status.reason.as_ref()).filter(|_| text(status.phase.as_ref()) == "Failed");
    PodReport {
        unschedulable: refused
            .and_then(|it| written(it.message.as_ref()).or(written(it.reason.as_ref()))),
        nominated_node: written(status.nominated_node_name.as_ref())
            .filter(|_| phase == Phase::Pending),
        waiting,
        has_sandbox: phase == Phase::Pending
            && holding(status.conditions.as_deref(), "PodReadyToStartContainers").is_some(),
        failure: failure.map(|reason| match text(status.message.as_ref()) {
            "" => reason,
            message => format!("{reason}: {message}").into(),
        }),
        claim_names,
    }
}

pub(super) fn is_resize_infeasible(status: &Status) -> bool {
    status.condition("PodResizePending").is_some_and(|it| text(it.reason.as_ref()) == "Infeasible")
}

/// What a kubelet has given a container or a whole pod, and what it has set aside for it.
struct Given(pod::Resources, Option<BTreeMap<String, Quantity>>);

impl Given {
    fn read(
        resources: Option<&RawValue>,
        allocated: Option<&RawValue>,
    ) -> Result<Option<Self>, Error> {
        let Some(resources) = resources else { return Ok(None) };
        let allocated = allocated.map(|it| serde_json::from_str(it.get())).transpose()?;
        Ok(Some(Self(serde_json::from_str(resources.get())?, allocated)))
    }

    fn or_more<'a>(&'a self, asked: Exact<'a>, is_infeasible: bool) -> Exact<'a> {
        let mut held = if is_infeasible { Exact::default() } else { asked };
        held.raise_to(&Exact::of(self.0.requests.as_ref()));
        held.raise_to(&Exact::of(self.1.as_ref()));
        held
    }
}

/// During a resize, a container or a pod holds the larger of what it has and what it asks for.
pub(super) fn held(spec: &WrittenSpec, status: &Status) -> Result<Resources, Error> {
    let is_infeasible = is_resize_infeasible(status);
    let mut containers = BTreeMap::new();
    for container in status.containers() {
        let given = Given::read(container.resources, container.allocated_resources)?;
        containers.extend(given.map(|it| (text(container.name.as_ref()), it)));
    }
    let peak = spec.peak(|name, asked| match name.and_then(|name| containers.get(name)) {
        Some(given) => given.or_more(asked, is_infeasible),
        None => asked,
    });
    let given = Given::read(status.resources, status.allocated_resources)?;
    let asked = spec.pod_requests();
    let mut whole =
        given.as_ref().map_or_else(|| asked.clone(), |it| it.or_more(asked.clone(), is_infeasible));
    whole.0.retain(|name, _| asked.0.contains_key(name));
    Ok(spec.requests_over(peak, whole))
}
