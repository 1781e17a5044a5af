//! Which devices are in use, as pods come and go.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use super::device_selector::evaluate;
use crate::snapshot::{
    PodInfo,
    devices::{Allocation, DeviceClaim, Devices},
};

/// A ResourceClaim's namespace and name.
type ClaimKey = (String, String);

/// What a simulation has given a pod.
#[derive(Default)]
pub(super) struct Assumed {
    pub(super) devices: Vec<usize>,
    /// The names of the stored claims that those are for, which other pods may share.
    pub(super) claims: Vec<String>,
}

pub(super) struct DeviceUsage<'s> {
    all: &'s Devices,
    /// How many stored pods on nodes use each claim. At 0, Kubernetes would free its devices.
    users: HashMap<ClaimKey, usize>,
    /// By the address of the pod.
    assumed: HashMap<usize, Assumed>,
    assumed_devices: HashSet<usize>,
    /// The node of each.
    assumed_claims: HashMap<ClaimKey, Option<Arc<str>>>,
    /// By selector, its verdict on each device.
    verdicts: RefCell<HashMap<String, Vec<Option<bool>>>>,
    pub(super) undecided: RefCell<BTreeSet<String>>,
}

fn key(pod: &PodInfo, claim: &str) -> ClaimKey {
    (pod.namespace.to_string(), claim.to_owned())
}

fn stored_claims(pod: &PodInfo) -> impl Iterator<Item = ClaimKey> {
    let named = pod.device_claims().iter().filter_map(|it| it.resource_claim_name.as_ref());
    let generated = pod.report.iter().flat_map(|it| it.claim_names.values().flatten());
    named.chain(generated).filter(|_| !pod.is_planned()).map(|name| key(pod, name))
}

impl<'s> DeviceUsage<'s> {
    pub(super) fn new(all: &'s Devices) -> Self {
        Self {
            all,
            users: HashMap::new(),
            assumed: HashMap::new(),
            assumed_devices: HashSet::new(),
            assumed_claims: HashMap::new(),
            verdicts: RefCell::default(),
            undecided: RefCell::default(),
        }
    }

    pub(super) fn add(&mut self, pod: &PodInfo) {
        stored_claims(pod).for_each(|claim| *self.users.entry(claim).or_default() += 1);
    }

    pub(super) fn remove(&mut self, pod: &Arc<PodInfo>) {
        for claim in stored_claims(pod) {
            self.users.entry(claim).and_modify(|it| *it = it.saturating_sub(1));
        }
        let Some(assumed) = self.assumed.remove(&Arc::as_ptr(pod).addr()) else { return };
        for device in &assumed.devices {
            self.assumed_devices.remove(device);
        }
        for claim in &assumed.claims {
            self.assumed_claims.remove(&key(pod, claim));
        }
    }

    pub(super) fn assume(&mut self, pod: &Arc<PodInfo>, assumed: Option<Assumed>) {
        let Some(assumed) = assumed else { return };
        self.assumed_devices.extend(&assumed.devices);
        self.assumed_claims
            .extend(assumed.claims.iter().map(|it| (key(pod, it), pod.node.clone())));
        self.assumed.insert(Arc::as_ptr(pod).addr(), assumed);
    }

    /// The node on which a simulation has allocated one of a pod's claims.
    pub(super) fn assumed_node(&self, pod: &PodInfo, claim: &str) -> Option<&str> {
        self.assumed_claims.get(&key(pod, claim))?.as_deref()
    }

    /// A claim's allocation, unless all the pods that had it have gone.
    pub(super) fn allocation<'c>(
        &self,
        pod: &PodInfo,
        claim: &'c DeviceClaim,
    ) -> Option<&'c Allocation> {
        claim.allocation.as_ref().filter(|_| self.users.get(&key(pod, &claim.name)) != Some(&0))
    }

    pub(super) fn is_taken(&self, device: usize) -> bool {
        let claim = self.all.inventory().devices.get(device).and_then(|it| it.claim.as_ref());
        self.assumed_devices.contains(&device)
            || claim.is_some_and(|it| self.users.get(it) != Some(&0))
    }

    /// Whether a device passes a selector. One that cannot be evaluated is noted, and lets it pass.
    pub(super) fn passes(&self, device: usize, expression: &str) -> bool {
        let mut verdicts = self.verdicts.borrow_mut();
        if !verdicts.contains_key(expression) {
            let all = evaluate(expression, &self.all.inventory().devices);
            verdicts.insert(expression.to_owned(), all);
        }
        let verdict = verdicts.get(expression).and_then(|all| *all.get(device)?);
        if verdict.is_none() {
            let words: Vec<_> = expression.split_whitespace().collect();
            let shown: String = words.join(" ").chars().take(200).collect();
            self.note(format!(
                "the device selector {shown}, which could not be evaluated; if it names an \
                 attribute that a device lacks, the scheduler fails too"
            ));
        }
        verdict.unwrap_or(true)
    }

    pub(super) fn note(&self, undecided: String) {
        self.undecided.borrow_mut().insert(undecided);
    }
}
