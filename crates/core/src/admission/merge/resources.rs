//! Requests and limits: merged value by value, but never into a pair that the API server refuses.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::Merger;
use crate::{
    admission::outcome::WarningReason,
    model::{
        pod::{Container, PodSpec, Resources},
        quantity::{Amount, HUGE_PAGES, is_overcommittable},
    },
    policy::profile::Profile,
};

/// A quantity that is compared by value, since the API server respells `0.5` as `500m`.
#[derive(Clone)]
struct Value(Quantity, Option<Amount>);

impl Value {
    fn of(values: Option<&BTreeMap<String, Quantity>>, resource: &str) -> Option<Self> {
        values?.get(resource).map(|quantity| Self(quantity.clone(), quantity.0.parse().ok()))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.1 == other.1
    }
}

/// How firmly a value is held when a request and a limit contradict each other.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum ValuePriority {
    FillsAGap,
    PodsOwn,
    Overrides,
}

/// The request, or the limit, for one resource in one container.
struct Bound<'a> {
    field: String,
    value: Option<Value>,
    priority: ValuePriority,
    /// The profile that the value is due to.
    profile: Option<&'a Profile>,
}

type Offer<'a> = Option<(&'a Profile, Value)>;

pub(super) fn apply(merger: &mut Merger, spec: &mut PodSpec) {
    let wanted = merger.profiles.iter().map(|profile| &profile.settings.resources);
    let names: BTreeSet<_> =
        wanted.flat_map(|it| it.requests.keys().chain(it.limits.keys())).collect();

    // Huge pages come last, since whether they are allowed turns on the others.
    let (huge_pages, others): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|it| it.starts_with(HUGE_PAGES));
    for name in others.into_iter().chain(huge_pages) {
        let request = merger.last(&format!("resources.requests.{name}"), |profile| {
            Value::of(Some(&profile.settings.resources.requests), name)
        });
        let limit = merger.last(&format!("resources.limits.{name}"), |profile| {
            Value::of(Some(&profile.settings.resources.limits), name)
        });
        // Containers must fit within the pod's own total, which a profile knows nothing about.
        if sets(spec.resources.as_ref(), name) {
            for (profile, _) in request.iter().chain(&limit) {
                merger.warn(profile, WarningReason::PodLevelResource { resource: name.clone() });
            }
            continue;
        }
        for container in spec.containers.iter_mut().flatten() {
            if name.starts_with(HUGE_PAGES)
                && !["cpu", "memory"].iter().any(|it| sets(container.resources.as_ref(), it))
            {
                if let Some((profile, _)) = limit {
                    let field = format!("resources.limits.{name}");
                    let because = "neither cpu nor memory set";
                    merger.warn(profile, WarningReason::Incompatible { field, because });
                }
                continue;
            }
            merge_pair(merger, container, name, &request, &limit);
        }
    }
}

pub(super) fn sets(resources: Option<&Resources>, name: &str) -> bool {
    resources
        .is_some_and(|it| it.requests.iter().chain(&it.limits).any(|all| all.contains_key(name)))
}

fn merge_pair<'a>(
    merger: &mut Merger<'_, 'a>,
    container: &mut Container,
    name: &str,
    request: &Offer<'a>,
    limit: &Offer<'a>,
) {
    let own = container.resources.as_ref();
    let own_limit = Value::of(own.and_then(|it| it.limits.as_ref()), name);
    let written_request = Value::of(own.and_then(|it| it.requests.as_ref()), name);
    // The API server defaults a request to its limit, in pods but not in templates.
    let own_request = written_request.clone().or(own_limit.clone());

    let mut request = choose(merger, format!("resources.requests.{name}"), own_request, request);
    let mut limit = choose(merger, format!("resources.limits.{name}"), own_limit.clone(), limit);
    if let (Some(Value(_, Some(asked))), Some(Value(_, Some(allowed)))) =
        (&request.value, &limit.value)
        && (asked > allowed || asked < allowed && !is_overcommittable(name))
    {
        if request.priority > limit.priority {
            resolve_conflict(merger, &mut limit, &request);
        } else {
            resolve_conflict(merger, &mut request, &limit);
        }
    }

    if let Some(value) = limit.value.as_ref().filter(|&it| Some(it) != own_limit.as_ref()) {
        let limits = container.resources.get_or_insert_default().limits.get_or_insert_default();
        limits.insert(name.to_owned(), value.0.clone());
        limit.profile.inspect(|profile| merger.changed(profile));
    }
    let if_left_alone = written_request.or(limit.value);
    if let Some(value) = request.value.filter(|it| Some(it) != if_left_alone.as_ref()) {
        let requests = container.resources.get_or_insert_default().requests.get_or_insert_default();
        requests.insert(name.to_owned(), value.0);
        request.profile.inspect(|profile| merger.changed(profile));
    }
}

fn choose<'a>(
    merger: &mut Merger,
    field: String,
    own: Option<Value>,
    offer: &Offer<'a>,
) -> Bound<'a> {
    if let Some((profile, value)) = offer {
        if profile.overrides() || own.is_none() {
            let priority = if profile.overrides() {
                ValuePriority::Overrides
            } else {
                ValuePriority::FillsAGap
            };
            return Bound { field, value: Some(value.clone()), priority, profile: Some(profile) };
        }
        if own.as_ref() != Some(value) {
            merger.warn(profile, WarningReason::LostToPod { field: field.clone() });
        }
    }
    Bound { field, value: own, priority: ValuePriority::PodsOwn, profile: None }
}

fn resolve_conflict<'a>(merger: &mut Merger, weaker: &mut Bound<'a>, stronger: &Bound<'a>) {
    let field = weaker.field.clone();
    match (weaker.profile, stronger.profile) {
        (Some(profile), _) if weaker.priority == ValuePriority::FillsAGap => {
            merger.warn(profile, WarningReason::ResourceDropped { field });
            weaker.value = None;
        }
        (_, Some(profile)) => {
            merger.warn(profile, WarningReason::ResourceAdjusted { field });
            weaker.value.clone_from(&stronger.value);
            weaker.profile = Some(profile);
        }
        // The pod contradicts itself, and the API server will say so.
        (_, None) => {}
    }
}
