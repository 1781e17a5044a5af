//! Which builds of kustomize are checked together.
//!
//! Overlays of one workload are for different clusters, so a profile in `dev` must not hide a mistake
//! in `prod`. Other builds, such as `apps/prod` and `infrastructure/prod`, may well be for one.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
    ffi::OsStr,
    hash::Hash,
    path::Path,
};

pub(super) struct Build<'a, T> {
    pub(super) kustomization: &'a Path,
    /// The objects that no other build for its cluster has.
    pub(super) defines: HashSet<T>,
}

/// Builds that can be in one cluster, by their positions.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Group {
    pub(super) checked: Vec<usize>,
    /// Those that another group checks, and that only give context here.
    pub(super) beside: Vec<usize>,
}

/// There is at least one group, and each build is checked in exactly one.
pub(super) fn groups<T: Eq + Hash>(builds: &[Build<T>]) -> Vec<Group> {
    let mut by_company: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for index in 0..builds.len() {
        by_company.entry(company(index, builds)).or_default().push(index);
    }
    let group = |(company, checked): (BTreeSet<_>, Vec<_>)| Group {
        beside: company.into_iter().filter(|it| checked.binary_search(it).is_err()).collect(),
        checked,
    };
    if builds.is_empty() {
        vec![Group::default()]
    } else {
        by_company.into_iter().map(group).collect()
    }
}

/// A build and all that can join it. Of those that exclude each other, that is the one whose path has
/// the most names in common with its own.
fn company<T: Eq + Hash>(own: usize, builds: &[Build<T>]) -> BTreeSet<usize> {
    let folders = |index: usize| builds[index].kustomization.parent().into_iter().flatten();
    let names: HashSet<&OsStr> = folders(own).collect();
    let mut all: Vec<_> = (0..builds.len()).collect();
    all.sort_by_cached_key(|it| {
        (*it != own, Reverse(folders(*it).filter(|name| names.contains(name)).count()))
    });
    let mut defined = HashSet::new();
    let joins = |index: &usize| {
        let objects = &builds[*index].defines;
        let is_apart = !objects.iter().any(|it| defined.contains(it));
        defined.extend(objects.iter().filter(|_| is_apart));
        is_apart
    };
    all.into_iter().filter(joins).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlays_of_one_object_are_kept_apart_and_each_joins_the_builds_named_like_it() {
        let builds = [
            ("apps/dev/kustomization.yaml", "app"),
            ("apps/prod/kustomization.yaml", "app"),
            ("infrastructure/dev/kustomization.yaml", "profile"),
            ("infrastructure/prod/kustomization.yaml", "profile"),
            ("training/prod/kustomization.yaml", "job"),
        ]
        .map(|(path, object)| Build { kustomization: Path::new(path), defines: [object].into() });
        assert_eq!(
            groups(&builds),
            [
                Group { checked: vec![0, 2], beside: vec![4] },
                Group { checked: vec![1, 3, 4], beside: vec![] }
            ]
        );
        assert_eq!(groups::<&str>(&[]), [Group::default()]);
    }
}
