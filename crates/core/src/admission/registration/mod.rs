//! Which pods the API server should send to the webhook.
//!
//! One call applies all of a pod's profiles, and the API server calls mutating webhooks one after
//! another, so that their timeouts add up. A pod must therefore match one webhook that fails open,
//! and no more. `berth.dev/applied` cannot skip later webhooks, since anyone can write it. Instead
//! those webhooks are made disjoint by selectors alone, which also spares a selected pod the CEL
//! that annotations need.

mod condition;
mod nodes;
mod partition;
mod scope;

use std::collections::{BTreeMap, BTreeSet};

use berth_api::profile::FailurePolicy;

use self::partition::{Overflow, Partition};
use crate::{
    model::{
        namespace::NAMESPACE_NAME_LABEL,
        selector::{Predicate, Requirement, Selector},
    },
    policy::{catalog::Catalog, profile::Profile},
};

pub use condition::{Names, Unselected, WebhookMatch};
pub use scope::PodScope;

/// The most scopes for one kind of webhook. Each webhook repeats the CA bundle, and all share one
/// object.
pub const MAX_SCOPES: usize = 64;

/// The most webhooks that cutting may produce of those that fail closed. Overlap beyond that costs
/// a second call.
const MAX_PIECES: usize = 32;

/// The namespace whose pods are never sent to Berth, whatever else is excluded.
const KUBE_SYSTEM: &str = "kube-system";

/// The namespaces that Berth keeps out of, so that a cluster can always recover.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExcludedNamespaces(BTreeSet<String>);

impl ExcludedNamespaces {
    /// Excludes `kube-system`, Berth's own namespace, and `others`.
    pub fn new(own: &str, others: &[String]) -> Self {
        Self(others.iter().cloned().chain([own.to_owned(), KUBE_SYSTEM.to_owned()]).collect())
    }

    /// The excluded namespaces.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Whether a namespace is excluded.
    pub fn contains(&self, namespace: &str) -> bool {
        self.0.contains(namespace)
    }

    /// Whether every namespace that a profile is open to is excluded.
    pub fn excludes(&self, profile: &Profile) -> bool {
        !profile.namespaces.and(&self.selector()).is_satisfiable()
    }

    fn selector(&self) -> Selector {
        let key = NAMESPACE_NAME_LABEL.to_owned();
        [Requirement { key, predicate: Predicate::NotIn(self.0.clone()) }].into_iter().collect()
    }
}

/// One entry of the webhook configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Webhook {
    /// The pods that it selects.
    pub scope: PodScope,
    /// What else must hold for them.
    pub condition: WebhookMatch,
}

/// The webhook configuration that a set of profiles needs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    /// The mutating webhooks, in the order that the API server should try them.
    pub mutating: Vec<Webhook>,
    /// The webhooks of the validating configuration.
    pub validating: Vec<Webhook>,
    /// `Fail` profiles that fail open all the same, because of [`MAX_SCOPES`].
    pub failing_open: Vec<String>,
}

/// Works out the webhooks for a catalog.
pub fn register(catalog: &Catalog, exclusions: &ExcludedNamespaces) -> Registration {
    let allowed = PodScope::in_namespaces(exclusions.selector());
    let mut registration = Registration::default();
    // These come first, so that a pod which is to be refused waits for nothing else.
    let strict = fail_closed(catalog, &allowed, &mut registration);

    let mut cells = Partition::new(WebhookMatch::Unselected(Unselected::default()));
    let open = scope::cover(catalog.profiles().map(open_to), MAX_SCOPES);
    cells.change(&open, Overflow::ChangeAll, |it| {
        it.or_unselected(|it| it.names_openfaas_profile = true)
    });
    // A cell that is left as it is costs the pods of a Fail profile a second call, and no more.
    cells.change(&strict, Overflow::ChangeNone, |_| WebhookMatch::DaemonSet);
    let selected = scope::cover(catalog.profiles().filter_map(selected_by), MAX_SCOPES);
    cells.change(&selected, Overflow::ChangeAll, |it| match it {
        WebhookMatch::DaemonSet => WebhookMatch::DaemonSet,
        _ => WebhookMatch::Always,
    });
    nodes::add_pool_rules(&mut cells, catalog.policies());
    for (cell, condition) in cells.into_cells() {
        registration.mutating.extend(within(&allowed, &[cell], &condition));
    }

    if !catalog.policies().profiles.is_empty() {
        let probe = within(&allowed, &[PodScope::default()], &WebhookMatch::Probe);
        registration.validating.extend(probe);
    }
    // An Eviction has none of its pod's labels, so only its namespace can be selected.
    let surging = catalog.profiles().filter(|it| it.surge_timeout().is_some()).map(open_to);
    let surging = cut(&scope::cover(surging, MAX_SCOPES));
    registration.validating.extend(within(&allowed, &surging, &WebhookMatch::Eviction));
    nodes::register(&mut registration, catalog.policies(), &allowed);
    registration
}

fn open_to(profile: &Profile) -> PodScope {
    PodScope::in_namespaces(profile.namespaces.clone())
}

fn selected_by(profile: &Profile) -> Option<PodScope> {
    Some(PodScope { pods: profile.pods.clone()?, ..open_to(profile) })
}

/// Adds the webhooks of `Fail` profiles, and gives the scopes whose every pod they take.
///
/// These are never widened to a pod that neither has such a profile nor names one.
fn fail_closed(
    catalog: &Catalog,
    allowed: &PodScope,
    registration: &mut Registration,
) -> Vec<PodScope> {
    let profiles = || catalog.profiles().filter(|it| it.failure_policy == FailurePolicy::Fail);
    let mut selected = scope::coalesce(profiles().filter_map(selected_by));
    selected.truncate(MAX_SCOPES);
    registration.mutating.extend(within(allowed, &cut(&selected), &WebhookMatch::Required));

    let is_held = |it: &PodScope| it.is_empty() || selected.iter().any(|all| it.is_within(all));
    let mut named: BTreeMap<Selector, Names> = BTreeMap::new();
    for profile in profiles() {
        if !selected_by(profile).as_ref().is_none_or(is_held) {
            registration.failing_open.push(profile.name().to_owned());
        }
        if !is_held(&open_to(profile)) {
            // CEL knows a pod's namespace by name, so profiles that differ only in that share a
            // webhook.
            let (rest, namespaces) = without_names(&profile.namespaces);
            // Past the limit, naming the profile is enough, whatever the namespace's labels.
            let has_room = named.len() < MAX_SCOPES || named.contains_key(&rest);
            let labelled = if has_room { rest } else { Selector::default() };
            named.entry(labelled).or_default().add(profile.name(), namespaces);
        }
    }
    for (namespaces, names) in named {
        let namespaces = namespaces.and(&names.namespaces());
        // Few pieces each, since there may be many of these.
        let pieces = cut_one(PodScope::in_namespaces(namespaces), &selected, 2);
        let condition = WebhookMatch::RequiredByName(names);
        registration.mutating.extend(within(allowed, &pieces, &condition));
    }
    selected
}

/// A selector of namespaces without its list of their names, and that list if it has one.
fn without_names(selector: &Selector) -> (Selector, Option<&BTreeSet<String>>) {
    let listing = selector.requirements().find_map(|each| match &each.predicate {
        Predicate::In(names) if each.key == NAMESPACE_NAME_LABEL => Some((each, names)),
        _ => None,
    });
    let rest = selector.requirements().filter(|each| listing.is_none_or(|(it, _)| it != *each));
    (rest.cloned().collect(), listing.map(|(_, names)| names))
}

/// One webhook for each of `pieces` that has a pod in `allowed`.
fn within(allowed: &PodScope, pieces: &[PodScope], condition: &WebhookMatch) -> Vec<Webhook> {
    let scopes = pieces.iter().map(|piece| piece.and(allowed)).filter(|it| !it.is_empty());
    scopes.map(|scope| Webhook { scope, condition: condition.clone() }).collect()
}

/// Cuts each scope down to what is in no earlier one, as far as room allows.
fn cut(scopes: &[PodScope]) -> Vec<PodScope> {
    let mut pieces = Vec::new();
    for (index, scope) in scopes.iter().enumerate() {
        let room = MAX_PIECES.saturating_sub(pieces.len() + scopes.len() - index - 1);
        pieces.extend(cut_one(scope.clone(), &scopes[..index], room.max(1)));
    }
    pieces
}

fn cut_one(scope: PodScope, taken: &[PodScope], room: usize) -> Vec<PodScope> {
    taken.iter().fold(vec![scope], |pieces, other| {
        let finer: Vec<_> = pieces.iter().flat_map(|piece| piece.minus(other)).collect();
        if finer.len() <= room { finer } else { pieces }
    })
}
