//! Finding a device for each request of a pod's claims, on one node.

use berth_core::model::quantity::Amount;
use k8s_openapi::api::resource::v1 as api;

use crate::{
    filters::{ClusterState, DeviceProblem, Reason},
    snapshot::{
        SnapshotNode,
        devices::{Device, Inventory},
    },
};

/// How many devices are tried on one node before the search is given up.
const MOST_STEPS: usize = 20_000;

/// The most devices that one claim can be allocated.
const MOST_DEVICES: usize = 32;

/// A claim that has no devices yet.
pub(super) struct Wanted<'a> {
    pub(super) claim: &'a str,
    /// The alternatives of each request, the preferred one first.
    requests: Vec<Vec<Request<'a>>>,
    constraints: &'a [api::DeviceConstraint],
}

#[derive(Default)]
struct Request<'a> {
    name: &'a str,
    /// Its name among the alternatives of `firstAvailable`.
    alternative: &'a str,
    class: &'a str,
    selectors: &'a [api::DeviceSelector],
    tolerations: &'a [api::DeviceToleration],
    /// `None` for all that match.
    count: Option<usize>,
    /// Whether it may have devices that are in use.
    is_admin: bool,
}

fn count(mode: Option<&str>, count: Option<i64>) -> Option<usize> {
    (mode != Some("All")).then(|| usize::try_from(count.unwrap_or(1)).unwrap_or(1))
}

impl<'a> Wanted<'a> {
    pub(super) fn new(claim: &'a str, spec: &'a api::DeviceClaim) -> Self {
        let alternatives = |request: &'a api::DeviceRequest| {
            let exact = request.exactly.iter().map(|it| Request {
                name: &request.name,
                alternative: "",
                class: &it.device_class_name,
                selectors: it.selectors.as_deref().unwrap_or_default(),
                tolerations: it.tolerations.as_deref().unwrap_or_default(),
                count: count(it.allocation_mode.as_deref(), it.count),
                is_admin: it.admin_access == Some(true),
            });
            let listed = request.first_available.iter().flatten().map(|it| Request {
                name: &request.name,
                alternative: &it.name,
                class: &it.device_class_name,
                selectors: it.selectors.as_deref().unwrap_or_default(),
                tolerations: it.tolerations.as_deref().unwrap_or_default(),
                count: count(it.allocation_mode.as_deref(), it.count),
                is_admin: false,
            });
            exact.chain(listed).collect()
        };
        let requests = spec.requests.iter().flatten().map(alternatives).collect();
        Self { claim, requests, constraints: spec.constraints.as_deref().unwrap_or_default() }
    }

    /// The claim that the scheduler would make for an extended resource.
    pub(super) fn extended(resource: &'a str, class: &'a str, devices: i64) -> Self {
        let request = Request { class, count: count(None, Some(devices)), ..Request::default() };
        Self { claim: resource, requests: vec![vec![request]], constraints: &[] }
    }

    pub(super) fn classes(&self) -> impl Iterator<Item = &'a str> {
        self.requests.iter().flatten().map(|it| it.class)
    }
}

impl Request<'_> {
    fn tolerates(&self, device: &Device) -> bool {
        let mut taints = device
            .spec
            .taints
            .iter()
            .flatten()
            .filter(|it| it.effect == "NoSchedule" || it.effect == "NoExecute");
        taints.all(|taint| {
            self.tolerations.iter().any(|it| {
                let is_open_or = |own: &Option<String>, value: &str| {
                    own.as_deref().is_none_or(|it| it.is_empty() || it == value)
                };
                let has_value = it.value.as_deref().unwrap_or_default()
                    == taint.value.as_deref().unwrap_or_default();
                is_open_or(&it.key, &taint.key)
                    && is_open_or(&it.effect, &taint.effect)
                    && (has_value || it.operator.as_deref() == Some("Exists"))
            })
        })
    }

    fn is_under(&self, constraint: &api::DeviceConstraint) -> bool {
        let names = constraint.requests.as_deref().unwrap_or_default();
        names.is_empty()
            || names.iter().any(|it| {
                it == self.name || it.split_once('/') == Some((self.name, self.alternative))
            })
    }
}

/// One alternative of one request, with the devices that it could have on the node.
struct Choice<'w, 'a> {
    claim: &'w Wanted<'a>,
    request: &'w Request<'a>,
    usable: Vec<usize>,
    needed: usize,
}

/// The devices that the claims would take from other pods, or why they cannot all be met.
pub(super) fn allocate<'a>(
    claims: &[&Wanted<'a>],
    node: &SnapshotNode,
    state: &ClusterState,
) -> Result<Vec<usize>, Reason<'a>> {
    let Some(first) = claims.first() else { return Ok(Vec::new()) };
    let inventory = state.snapshot.devices.inventory();
    let on_node: Vec<_> = inventory.on(node).collect();
    let mut requests = Vec::new();
    for &claim in claims {
        for alternatives in &claim.requests {
            let all: Vec<_> =
                alternatives.iter().map(|it| choice(claim, it, &on_node, state)).collect();
            match all.first() {
                None => state.devices.note(format!(
                    "ResourceClaim {}, which has a request in a form that Berth does not read",
                    claim.claim
                )),
                Some(&Err(problem)) if all.iter().all(Result::is_err) => {
                    return Err(Reason::Device { claim: claim.claim, problem });
                }
                Some(_) => requests.push(all.into_iter().flatten().collect()),
            }
        }
    }
    let taken = on_node.iter().copied().filter(|it| state.devices.is_taken(*it)).collect();
    let mut search = Search { inventory, requests: &requests, taken, chosen: Vec::new(), steps: 0 };
    if search.meet(0) {
        let exclusive = search.chosen.iter().filter(|(_, choice)| !choice.request.is_admin);
        return Ok(exclusive
            .map(|it| it.0)
            .filter(|it| !is_shareable(&inventory.devices[*it]))
            .collect());
    }
    if search.steps > MOST_STEPS {
        state.devices.note(format!(
            "the devices for ResourceClaim {}, which can be combined in too many ways",
            first.claim
        ));
        return Ok(Vec::new());
    }
    Err(Reason::Device { claim: first.claim, problem: DeviceProblem::NoCombination })
}

/// Whether the scheduler may end the pod's whole attempt in an error on this node. It does that
/// when a request for all devices meets one that breaks a constraint.
pub(super) fn may_abort(claim: &Wanted, node: &SnapshotNode, state: &ClusterState) -> bool {
    let inventory = state.snapshot.devices.inventory();
    let requests = || claim.requests.iter().flatten();
    if claim.constraints.is_empty() || requests().all(|it| it.count.is_some()) {
        return false;
    }
    let on_node: Vec<_> = inventory.on(node).collect();
    let matching: Vec<_> = requests()
        .map(|it| (it, passing(it.selectors, &of_class(it.class, &on_node, state), state)))
        .collect();
    claim.constraints.iter().any(|constraint| {
        let constrained = || matching.iter().filter(|(it, _)| it.is_under(constraint));
        constrained().filter(|(it, _)| it.count.is_none()).flat_map(|it| &it.1).any(|device| {
            let others = constrained().flat_map(|it| &it.1).filter(|it| *it != device);
            !may_join(constraint, *device, others.copied(), inventory)
        })
    })
}

/// Whether a constraint lets a claim have a device beside these others.
fn may_join(
    constraint: &api::DeviceConstraint,
    device: usize,
    mut others: impl Iterator<Item = usize>,
    inventory: &Inventory,
) -> bool {
    let Some(name) = constraint.match_attribute.as_ref().or(constraint.distinct_attribute.as_ref())
    else {
        return true;
    };
    let attribute = |device: usize| {
        let Device { driver, spec, .. } = &inventory.devices[device];
        let all = spec.attributes.as_ref()?;
        all.get(name).or_else(|| all.get(name.strip_prefix(driver.as_str())?.strip_prefix('/')?))
    };
    let own = attribute(device);
    own.is_some() && others.all(|it| (attribute(it) == own) == constraint.match_attribute.is_some())
}

fn of_class(class: &str, devices: &[usize], state: &ClusterState) -> Vec<usize> {
    let selectors =
        state.snapshot.devices.classes.get(class).and_then(|it| it.selectors.as_deref());
    passing(selectors.unwrap_or_default(), devices, state)
}

fn passing(
    selectors: &[api::DeviceSelector],
    devices: &[usize],
    state: &ClusterState,
) -> Vec<usize> {
    let expressions = || selectors.iter().filter_map(|it| it.cel.as_ref());
    let passes =
        |device: &usize| expressions().all(|it| state.devices.passes(*device, &it.expression));
    devices.iter().copied().filter(passes).collect()
}

fn is_shareable(device: &Device) -> bool {
    device.spec.allow_multiple_allocations == Some(true)
}

fn choice<'w, 'a>(
    claim: &'w Wanted<'a>,
    request: &'w Request<'a>,
    on_node: &[usize],
    state: &ClusterState,
) -> Result<Choice<'w, 'a>, DeviceProblem<'a>> {
    let (devices, class) = (&state.snapshot.devices.inventory().devices, request.class);
    let of_class = of_class(class, on_node, state);
    if of_class.is_empty() {
        return Err(DeviceProblem::NoSlice { class });
    }
    let mut usable = passing(request.selectors, &of_class, state);
    let (matching, needed) = (usable.len(), request.count.unwrap_or(usable.len().max(1)));
    if matching < needed || needed > MOST_DEVICES {
        return Err(DeviceProblem::TooFew { class, needed, matching });
    }
    usable.retain(|it| request.tolerates(&devices[*it]));
    if usable.len() < needed {
        return Err(DeviceProblem::Tainted { class });
    }
    if usable.iter().any(|it| is_shareable(&devices[*it])) {
        state.devices.note(format!(
            "how much is left of the devices of DeviceClass {class} that several claims share"
        ));
    }
    usable.retain(|it| {
        request.is_admin || is_shareable(&devices[*it]) || !state.devices.is_taken(*it)
    });
    if usable.len() < needed {
        return Err(DeviceProblem::Taken { class, needed, free: usable.len(), matching });
    }
    Ok(Choice { claim, request, usable, needed })
}

/// A search that goes back on a choice when a later request cannot be met.
struct Search<'r, 'w, 'a> {
    inventory: &'r Inventory,
    requests: &'r [Vec<Choice<'w, 'a>>],
    /// The node's devices that other claims have.
    taken: Vec<usize>,
    chosen: Vec<(usize, &'r Choice<'w, 'a>)>,
    steps: usize,
}

impl<'r, 'w, 'a> Search<'r, 'w, 'a> {
    /// Meets the requests from this one on.
    fn meet(&mut self, request: usize) -> bool {
        let Some(choices) = self.requests.get(request) else { return true };
        choices.iter().any(|choice| self.pick(request, choice, &choice.usable, choice.needed))
    }

    fn pick(
        &mut self,
        request: usize,
        choice: &'r Choice<'w, 'a>,
        among: &[usize],
        needed: usize,
    ) -> bool {
        if needed == 0 {
            return self.meet(request + 1);
        }
        for (position, &device) in
            among.iter().enumerate().take((among.len() + 1).saturating_sub(needed))
        {
            self.steps += 1;
            if self.steps > MOST_STEPS || self.chosen.len() > 8 * MOST_DEVICES {
                self.steps = MOST_STEPS + 1;
                return false;
            }
            if self.is_unused(device, choice)
                && self.meets_constraints(device, choice)
                && self.has_counters_for(device)
            {
                self.chosen.push((device, choice));
                if self.pick(request, choice, &among[position + 1..], needed - 1) {
                    return true;
                }
                self.chosen.pop();
            }
        }
        false
    }

    fn is_unused(&self, device: usize, choice: &Choice) -> bool {
        let may_share =
            |other: &Choice| choice.request.is_admin && !std::ptr::eq(other.claim, choice.claim);
        is_shareable(&self.inventory.devices[device])
            || self.chosen.iter().all(|(it, other)| *it != device || may_share(other))
    }

    fn meets_constraints(&self, device: usize, choice: &Choice) -> bool {
        let mut constraints =
            choice.claim.constraints.iter().filter(|it| choice.request.is_under(it));
        constraints.all(|constraint| {
            let others = self.chosen.iter().filter(|(_, it)| {
                std::ptr::eq(it.claim, choice.claim) && it.request.is_under(constraint)
            });
            may_join(constraint, device, others.map(|it| it.0), self.inventory)
        })
    }

    /// The partitions of one device draw on counters that they share.
    fn has_counters_for(&self, device: usize) -> bool {
        let amount = |counter: Option<&api::Counter>| {
            counter.and_then(|it| it.value.0.parse().ok()).unwrap_or(Amount::ZERO)
        };
        let own = &self.inventory.devices[device];
        let in_use = self.taken.iter().copied().chain(self.chosen.iter().map(|it| it.0));
        let in_use = in_use.filter(|it| *it != device).map(|it| &self.inventory.devices[it]);
        let in_pool =
            in_use.filter(|it| it.driver == own.driver && it.pool == own.pool).chain([own]);
        own.spec.consumes_counters.iter().flatten().all(|consumption| {
            let set = &consumption.counter_set;
            let available =
                self.inventory.counters.get(&[&own.driver, &own.pool, set].map(String::clone));
            consumption.counters.keys().all(|name| {
                let all = in_pool.clone().flat_map(|it| it.spec.consumes_counters.iter().flatten());
                let used =
                    all.filter(|it| it.counter_set == *set).map(|it| amount(it.counters.get(name)));
                used.fold(Amount::ZERO, Amount::saturating_add)
                    <= amount(available.and_then(|it| it.get(name)))
            })
        })
    }
}
