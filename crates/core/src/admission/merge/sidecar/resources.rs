//! The sidecar's requests and limits, which must change nothing that the pod relies on.
//!
//! A quota and a HorizontalPodAutoscaler need every container to name a resource, and a LimitRange
//! would give its defaults to one that does not. An explicit zero satisfies all three, and takes
//! nothing from a quota, a node or a utilization. Only the Guaranteed QoS class, a sandbox, and a
//! LimitRange's minimum or ratio call for more.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::core::v1::{LimitRangeItem, ResourceQuotaStatus},
    apimachinery::pkg::api::resource::Quantity,
};

use crate::{
    admission::{merge::resources::sets, outcome::NoSidecar},
    model::{
        pod::{PodSpec, Resources},
        quantity::Amount,
    },
};

type ResourceList = Option<BTreeMap<String, Quantity>>;

const QOS_RESOURCES: [&str; 2] = ["cpu", "memory"];

/// A quota with room for fewer pods than this may have been sized for exactly those.
const FEW_PODS: u128 = 10;

/// What a namespace allows a pod to ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceLimits {
    /// The items of its `LimitRanges`.
    pub ranges: Vec<LimitRangeItem>,
    /// The status of each of its `ResourceQuotas`.
    pub quotas: Vec<ResourceQuotaStatus>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Request,
    Limit,
}

/// The least with which a container runtime starts the sidecar promptly.
fn smallest_size(resource: &str) -> Quantity {
    Quantity(
        match resource {
            "cpu" => "25m",
            "memory" | "ephemeral-storage" => "32Mi",
            _ => "0",
        }
        .to_owned(),
    )
}

fn parse(quantity: &Quantity) -> Amount {
    quantity.0.parse().unwrap_or(Amount::ZERO)
}

fn get<'a>(list: &'a ResourceList, resource: &str) -> Option<&'a Quantity> {
    list.as_ref()?.get(resource)
}

pub(super) fn choose(
    spec: &PodSpec,
    limits: &NamespaceLimits,
) -> Result<Option<Resources>, NoSidecar> {
    let pod = PodResources { spec, limits };
    let is_guaranteed = pod.is_guaranteed();
    let in_ranges = limits.of_type("Container").flat_map(|range| {
        let lists = [&range.default, &range.default_request, &range.min, &range.max];
        lists.into_iter().flatten().flat_map(BTreeMap::keys).map(String::as_str)
    });
    let in_use = QOS_RESOURCES.into_iter().filter(|it| pod.any_sets(Side::Request, it));

    let mut chosen = Resources::default();
    for resource in in_use.chain(in_ranges).collect::<BTreeSet<_>>() {
        // One container without a limit takes away the pod's, which is all that a sandbox has.
        let is_sandboxed = spec.runtime_class_name.is_some() && pod.any_sets(Side::Limit, resource);
        let must_be_positive = (is_guaranteed || is_sandboxed) && QOS_RESOURCES.contains(&resource);
        let quantity = limits.size(resource, must_be_positive);
        for (side, list) in
            [(Side::Request, &mut chosen.requests), (Side::Limit, &mut chosen.limits)]
        {
            if side == Side::Request || pod.any_sets(side, resource) {
                pod.check_room(side, resource, parse(&quantity))?;
                list.get_or_insert_default().insert(resource.to_owned(), quantity.clone());
            }
        }
    }
    Ok(chosen.requests.is_some().then_some(chosen))
}

impl NamespaceLimits {
    fn of_type(&self, kind: &'static str) -> impl Iterator<Item = &LimitRangeItem> {
        self.ranges.iter().filter(move |range| range.type_ == kind)
    }

    /// The sidecar's request for a resource, which is also its limit.
    fn size(&self, resource: &str, must_be_positive: bool) -> Quantity {
        let ranges = || self.of_type("Container");
        let min = ranges().filter_map(|it| get(&it.min, resource)).max_by_key(|it| parse(it));
        let max = ranges().filter_map(|it| get(&it.max, resource)).min_by_key(|it| parse(it));
        let has_ratio = ranges().any(|it| get(&it.max_limit_request_ratio, resource).is_some());
        if !must_be_positive && !has_ratio && min.is_none_or(|it| parse(it) == Amount::ZERO) {
            return Quantity("0".to_owned());
        }
        let smallest = smallest_size(resource);
        let raised = min.filter(|it| parse(it) > parse(&smallest)).unwrap_or(&smallest);
        max.filter(|it| parse(it) < parse(raised)).unwrap_or(raised).clone()
    }

    /// What is left in each quota.
    fn quota_left(&self, side: Side, resource: &str) -> Vec<Amount> {
        let keys = match side {
            Side::Request => vec![format!("requests.{resource}"), resource.to_owned()],
            Side::Limit => vec![format!("limits.{resource}")],
        };
        let left = |quota: &ResourceQuotaStatus, key: &str| {
            let used = get(&quota.used, key).map_or(Amount::ZERO, parse);
            Some(parse(get(&quota.hard, key)?).saturating_sub(used))
        };
        self.quotas.iter().flat_map(|it| keys.iter().filter_map(|key| left(it, key))).collect()
    }
}

/// A pod's resources as the API server stores them. A template does not have its defaults yet.
struct PodResources<'a> {
    spec: &'a PodSpec,
    limits: &'a NamespaceLimits,
}

impl PodResources<'_> {
    /// Each container's resources, and whether it runs beside the sidecar.
    fn containers(&self) -> impl Iterator<Item = (Option<&Resources>, bool)> {
        let apps = self.spec.containers.iter().flatten().map(|it| (it.resources.as_ref(), true));
        let inits = self.spec.init_containers.iter().flatten();
        apps.chain(inits.map(|it| (it.resources.as_ref(), it.is_sidecar())))
    }

    fn amount(&self, own: Option<&Resources>, side: Side, resource: &str) -> Option<Amount> {
        let ranges = || self.limits.of_type("Container");
        let limit = own.and_then(|it| get(&it.limits, resource));
        let default_limit =
            || ranges().find_map(|it| get(&it.default, resource).or(get(&it.max, resource)));
        let default_request = || ranges().find_map(|it| get(&it.default_request, resource));
        let quantity = match side {
            Side::Limit => limit,
            Side::Request => {
                own.and_then(|it| get(&it.requests, resource)).or(limit).or_else(default_request)
            }
        };
        quantity.or_else(default_limit).map(parse)
    }

    fn any_sets(&self, side: Side, resource: &str) -> bool {
        self.containers().any(|(own, _)| self.amount(own, side, resource).is_some())
    }

    /// Whether the containers make the pod Guaranteed. Its own `resources` would decide instead.
    fn is_guaranteed(&self) -> bool {
        let is_fixed = |own, resource| {
            let limit = self.amount(own, Side::Limit, resource);
            limit > Some(Amount::ZERO) && self.amount(own, Side::Request, resource) == limit
        };
        self.spec.resources.as_ref().is_none_or(|it| *it == Resources::default())
            && self.containers().all(|(own, _)| QOS_RESOURCES.iter().all(|it| is_fixed(own, it)))
    }

    /// Fails if `extra` would get the pod refused, or one of the last few that a quota has room for.
    fn check_room(&self, side: Side, resource: &str, extra: Amount) -> Result<(), NoSidecar> {
        if extra == Amount::ZERO {
            return Ok(());
        }
        if sets(self.spec.resources.as_ref(), resource) {
            return Err(NoSidecar::NoRoom("the pod's spec.resources"));
        }
        let running = self.containers().filter(|(_, is_running)| *is_running);
        let amounts = running.filter_map(|(own, _)| self.amount(own, side, resource));
        let total = amounts.fold(Amount::ZERO, Amount::saturating_add);
        // A bound that the pod is over already refuses it anyway, or has a scope that it is not in.
        let is_crossed = |bound: Amount| (total..total.saturating_add(extra)).contains(&bound);
        let loses_a_pod = |left: Amount| {
            let pods = left.whole_times(total);
            pods < FEW_PODS && left.saturating_sub(extra).whole_times(total) < pods
        };
        let pod_maximums = self.limits.of_type("Pod").filter_map(|it| get(&it.max, resource));
        if pod_maximums.map(parse).any(is_crossed) {
            Err(NoSidecar::NoRoom("a LimitRange's max for a pod"))
        } else if self.limits.quota_left(side, resource).into_iter().any(loses_a_pod) {
            Err(NoSidecar::NoRoom("a ResourceQuota"))
        } else {
            Ok(())
        }
    }
}
