//! Which pods the API server should send to the webhook.
//!
//! One call applies all of a pod's profiles, so a pod should match one hook and no more. The stamp
//! cannot be used to skip later hooks, since anyone can write it. Instead the hooks are made
//! disjoint: each is cut down, by selectors alone, to the pods that no earlier one takes. That also
//! spares a selected pod the CEL that annotations need, which costs the API server more.

mod condition;
mod nodes;
mod region;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::profile::FailurePolicy;
pub use condition::Condition;
pub use region::Region;

use crate::{
    Catalog, Profile,
    catalog::NAMESPACE_NAME_LABEL,
    selector::{Requirement, Selector, Test},
};

/// The most regions for one kind of hook. Each hook repeats the CA bundle, and all share one object.
pub const MAX_REGIONS: usize = 64;

/// The most hooks of one kind that cutting may produce. Overlap beyond that costs a second call.
const MAX_PIECES: usize = 32;

/// The namespace whose pods are never sent to Berth, whatever else is excluded.
const KUBE_SYSTEM: &str = "kube-system";

/// The namespaces that Berth keeps out of, so that a cluster can always recover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exclusions(BTreeSet<String>);

impl Exclusions {
    /// Excludes `kube-system`, Berth's own namespace, and `others`.
    pub fn new(own: &str, others: &[String]) -> Self {
        Self(others.iter().cloned().chain([own.to_owned(), KUBE_SYSTEM.to_owned()]).collect())
    }

    /// The excluded namespaces.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Whether every namespace that a profile is open to is excluded.
    pub fn shut_out(&self, profile: &Profile) -> bool {
        !profile.namespaces.and(&self.selector()).is_satisfiable()
    }

    fn selector(&self) -> Selector {
        let key = NAMESPACE_NAME_LABEL.to_owned();
        [Requirement { key, test: Test::NotIn(self.0.clone()) }].into_iter().collect()
    }
}

/// One entry of the webhook configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    /// The pods that it selects.
    pub region: Region,
    /// What else must hold for them.
    pub condition: Condition,
}

/// The webhook configuration that a set of profiles needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    /// The mutating hooks, in the order that the API server should try them.
    pub hooks: Vec<Hook>,
    /// The hooks of the validating configuration.
    pub validating: Vec<Hook>,
    /// `Fail` profiles that fail open all the same, because of [`MAX_REGIONS`].
    pub failing_open: Vec<String>,
}

/// Works out the hooks for a catalog.
pub fn register(catalog: &Catalog, exclusions: &Exclusions) -> Registration {
    let allowed = Region { namespaces: exclusions.selector(), pods: Selector::default() };
    let open_to =
        |it: &Profile| Region { namespaces: it.namespaces.clone(), pods: Selector::default() };
    let selected_by = |it: &Profile| Some(Region { pods: it.pods.clone()?, ..open_to(it) });
    let strict = || catalog.profiles().filter(|it| it.failure_policy == FailurePolicy::Fail);

    // A hook that fails closed is never widened: that would refuse pods whose profiles did not ask.
    let mut strict_selected = region::coalesce(strict().filter_map(selected_by));
    strict_selected.truncate(MAX_REGIONS);
    let mut strict_named: BTreeMap<Region, Vec<String>> = BTreeMap::new();
    let mut failing_open = Vec::new();
    for profile in strict() {
        let has_room =
            strict_named.len() < MAX_REGIONS || strict_named.contains_key(&open_to(profile));
        if has_room {
            strict_named.entry(open_to(profile)).or_default().push(profile.name().to_owned());
        }
        let is_held =
            |it: Region| it.is_empty() || strict_selected.iter().any(|all| it.is_within(all));
        if !has_room || !selected_by(profile).is_none_or(is_held) {
            failing_open.push(profile.name().to_owned());
        }
    }
    let selected = region::cover(catalog.profiles().filter_map(selected_by), MAX_REGIONS);
    let open = region::cover(catalog.profiles().map(open_to), MAX_REGIONS);

    let mut hooks = Vec::new();
    let mut add = |pieces: &[Region], condition| hooks.extend(within(&allowed, pieces, &condition));
    let pieces = cut(&strict_selected, &[]);
    add(&pieces, Condition::Required);
    add(&pieces, Condition::DaemonSet);
    for (region, names) in strict_named {
        // Few pieces each, since there may be many of these.
        let pieces = cut_one(region, &strict_selected, 2);
        add(&pieces, Condition::RequiredByName(names));
    }
    add(&cut(&selected, &strict_selected), Condition::Always);
    add(&cut(&open, &selected), Condition::EitherAnnotation);
    add(&cut(&[Region::default()], &open), Condition::BerthAnnotation);
    let mut registration = Registration { hooks, validating: Vec::new(), failing_open };
    nodes::register(&mut registration, catalog.policies(), &allowed, &selected);
    registration
}

/// One hook for each of `pieces` that has a pod in `allowed`.
fn within(allowed: &Region, pieces: &[Region], condition: &Condition) -> Vec<Hook> {
    let regions = pieces.iter().map(|piece| piece.and(allowed)).filter(|it| !it.is_empty());
    regions.map(|region| Hook { region, condition: condition.clone() }).collect()
}

/// Cuts each region down to what is in no earlier one and in none of `taken`, as far as room allows.
fn cut(regions: &[Region], taken: &[Region]) -> Vec<Region> {
    let mut taken = taken.to_vec();
    let mut pieces = Vec::new();
    for (index, region) in regions.iter().enumerate() {
        let room = MAX_PIECES.saturating_sub(pieces.len() + regions.len() - index - 1);
        pieces.extend(cut_one(region.clone(), &taken, room.max(1)));
        taken.push(region.clone());
    }
    pieces
}

fn cut_one(region: Region, taken: &[Region], room: usize) -> Vec<Region> {
    taken.iter().fold(vec![region], |pieces, other| {
        let finer: Vec<_> = pieces.iter().flat_map(|piece| piece.minus(other)).collect();
        if finer.len() <= room { finer } else { pieces }
    })
}
