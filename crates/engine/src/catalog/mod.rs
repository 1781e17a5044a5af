//! All policies, and which profiles a pod gets.

mod index;

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use self::index::Index;
use crate::{
    Profile,
    cluster::ClusterPolicy,
    finding::{Concern, Refusal, Unusable, Warning},
    merge::Binding,
    pod::Pod,
    pool::{Pool, Rules},
    selector::{Labels, Selector},
};

/// The label that the API server gives every namespace, with its name as the value.
pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// No object has a longer name, so no more of one is repeated in a message.
const MAX_NAME_LENGTH: usize = 253;

/// A pod's namespace.
#[derive(Clone, Copy, Debug)]
pub struct Namespace<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its labels, or `None` when they are not known, as in a manifest.
    pub labels: Option<&'a Labels>,
}

impl Namespace<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        if key == NAMESPACE_NAME_LABEL {
            Some(self.name)
        } else {
            self.labels?.get(key).map(String::as_str)
        }
    }

    /// Whether `selector` selects this namespace, or `None` if that turns on unknown labels.
    pub(crate) fn is_in(&self, selector: &Selector) -> Option<bool> {
        let mut verdict = Some(true);
        for each in selector.requirements() {
            if self.labels.is_none() && each.key != NAMESPACE_NAME_LABEL {
                verdict = None;
            } else if !each.test.passes(self.label(&each.key)) {
                return Some(false);
            }
        }
        verdict
    }
}

/// The profiles for one pod.
#[derive(Debug, Default)]
pub struct Selection<'a> {
    /// The profiles that apply: selected ones by name, then named ones in the order written.
    pub profiles: Vec<&'a Profile>,
    /// Why further profiles that the pod should have cannot be applied.
    pub blocked: Vec<Refusal>,
    /// Profiles that would apply if the namespace has the right labels, which are not known.
    pub undecided: Vec<&'a Profile>,
    /// Names under `com.openfaas.profile` that gave nothing.
    pub warnings: Vec<Warning>,
    /// Set when a name under `berth.dev/profile` gave nothing.
    pub refusal: Option<Refusal>,
}

/// All of Berth's resources.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policies {
    /// The profiles as written, by name. `None` stands for an invalid one.
    pub profiles: BTreeMap<String, Option<Arc<Profile>>>,
    /// The pools, by name.
    pub pools: BTreeMap<String, Arc<Pool>>,
    /// The ClusterPlacement.
    pub cluster: Option<Arc<ClusterPolicy>>,
}

impl Policies {
    /// The rules of a pool that pods can use.
    pub fn usable_pool(&self, name: &str) -> Option<&Rules> {
        self.pools.get(name)?.usable()
    }

    /// Whether controllers must write nothing but status.
    pub fn is_paused(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.paused)
    }
}

/// The policies, indexed so that a pod is compared with few profiles.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    policies: Policies,
    /// The profiles with their pools spelt out.
    by_name: BTreeMap<String, Option<Arc<Profile>>>,
    index: Index,
}

impl Catalog {
    /// Indexes the policies.
    pub fn new(policies: Policies) -> Self {
        let resolve = |profile: &Arc<Profile>| {
            let pools = profile.settings.pools.iter().map(|name| policies.usable_pool(name));
            let pools = pools.collect::<Option<Vec<_>>>().filter(|pools| !pools.is_empty());
            pools.map_or_else(|| profile.clone(), |pools| Arc::new(profile.with_pools(&pools)))
        };
        let by_name: BTreeMap<_, _> = policies
            .profiles
            .iter()
            .map(|(name, it)| (name.clone(), it.as_ref().map(resolve)))
            .collect();
        let index = Index::of(by_name.values().flatten());
        Self { policies, by_name, index }
    }

    /// What this was made from.
    pub fn policies(&self) -> &Policies {
        &self.policies
    }

    /// A valid profile or a stand-in, with its pools spelt out.
    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.by_name.get(name)?.as_deref()
    }

    /// The valid profiles and the stand-ins, by name.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.by_name.values().flatten().map(Arc::as_ref)
    }

    /// Finds the profiles for a pod.
    pub fn select(&self, pod: &Pod, namespace: Namespace, binding: Binding) -> Selection<'_> {
        let mut selection = Selection::default();
        if pod.is_mirror() {
            return selection;
        }
        for profile in self.candidates(pod.labels(), namespace) {
            if profile.pods.as_ref().is_some_and(|pods| pods.matches(pod.labels())) {
                match namespace.is_in(&profile.namespaces) {
                    Some(true) => selection.profiles.push(profile),
                    Some(false) => {}
                    None => selection.undecided.push(profile),
                }
            }
        }
        selection.profiles.sort_by_key(|profile| profile.name());

        for (name, strictness) in named_profiles(pod) {
            let Err(why) = self.add_named(name, namespace, &mut selection) else { continue };
            let name = name.chars().take(MAX_NAME_LENGTH).collect();
            match strictness {
                Strictness::Refuse => {
                    selection.refusal.get_or_insert(Refusal::Profile { name, why });
                }
                Strictness::Warn => {
                    selection
                        .warnings
                        .push(Warning { profile: name, concern: Concern::Skipped(why) });
                }
            }
        }
        for profile in std::mem::take(&mut selection.profiles) {
            match self.can_apply(profile, namespace, binding) {
                Ok(true) => selection.profiles.push(profile),
                Ok(false) => selection.undecided.push(profile),
                Err(refusal) => selection.blocked.push(*refusal),
            }
        }
        selection
    }

    /// Gives `false` when that turns on namespace labels that are not known.
    fn can_apply(
        &self,
        profile: &Profile,
        namespace: Namespace,
        binding: Binding,
    ) -> Result<bool, Box<Refusal>> {
        if profile.is_stand_in {
            return Err(Refusal::Broken(profile.name().to_owned()).into());
        }
        let mut is_known = true;
        for pool in &profile.settings.pools {
            let why = match self
                .policies
                .pools
                .get(pool)
                .filter(|pool| !pool.is_deleting)
                .map(|pool| pool.usable())
            {
                None => Unusable::Missing,
                Some(None) => Unusable::Invalid,
                Some(Some(rules)) => match rules.admits(namespace, binding) {
                    Some(false) => Unusable::Closed(namespace.name.to_owned()),
                    known => {
                        is_known &= known.is_some();
                        continue;
                    }
                },
            };
            return Err(Refusal::Pool {
                pool: pool.clone(),
                profile: profile.name().to_owned(),
                why,
            }
            .into());
        }
        Ok(is_known)
    }

    /// A superset of the profiles whose selectors match, each of them once.
    fn candidates(&self, pod: &Labels, namespace: Namespace) -> Vec<&Profile> {
        if namespace.labels.is_none() {
            return self.profiles().collect();
        }
        self.index.candidates(pod, namespace).map(Arc::as_ref).collect()
    }

    fn add_named<'a>(
        &'a self,
        name: &str,
        namespace: Namespace,
        selection: &mut Selection<'a>,
    ) -> Result<(), Unusable> {
        let profile = self.by_name.get(name).ok_or(Unusable::Missing)?;
        let profile = profile.as_deref().ok_or(Unusable::Invalid)?;
        let list = match namespace.is_in(&profile.namespaces) {
            Some(true) => &mut selection.profiles,
            Some(false) => return Err(Unusable::Closed(namespace.name.to_owned())),
            None => &mut selection.undecided,
        };
        // Naming a profile that also selects the pod moves it to where it is named.
        list.retain(|other| other.name() != name);
        list.push(profile);
        Ok(())
    }
}

/// What an unusable name does to the pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// It is under `berth.dev/profile`.
    Refuse,
    /// It is under `com.openfaas.profile`, and OpenFaaS may own the name.
    Warn,
}

/// The profile names in a pod's annotations, Berth's own annotation first, each name once.
pub fn named_profiles(pod: &Pod) -> impl Iterator<Item = (&str, Strictness)> {
    let lists = pod.annotations().into_iter().flat_map(|annotations| {
        [
            (&annotations.profile, Strictness::Refuse),
            (&annotations.openfaas_profile, Strictness::Warn),
        ]
    });
    let mut seen = HashSet::new();
    lists
        .filter_map(|(list, strictness)| Some((list.as_deref()?, strictness)))
        .flat_map(|(list, strictness)| list.split(',').map(move |name| (name.trim(), strictness)))
        .filter(move |(name, _)| !name.is_empty() && seen.insert(*name))
}
