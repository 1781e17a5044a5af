//! Which builds of kustomize are checked together.
//!
//! Overlays of one workload are for different clusters, so a profile in `dev` must not hide a mistake
//! in `prod`. Other builds, such as `apps` and `infrastructure`, may well be for one.

use std::{collections::HashSet, hash::Hash};

/// Builds that can be in one cluster, by their positions.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Group {
    pub(super) checked: Vec<usize>,
    /// Those that an earlier group checks, and that only give context here.
    pub(super) beside: Vec<usize>,
}

/// Groups builds, given what each defines. There is at least one group, and each build is checked in one.
pub(super) fn groups<T: Eq + Hash>(builds: &[HashSet<T>]) -> Vec<Group> {
    let mut waiting: Vec<_> = (0..builds.len()).collect();
    let mut groups: Vec<Group> = Vec::new();
    while groups.is_empty() || !waiting.is_empty() {
        let mut defined = HashSet::new();
        let mut joins = |build: &usize| {
            let is_apart = !builds[*build].iter().any(|it| defined.contains(it));
            defined.extend(builds[*build].iter().filter(|_| is_apart));
            is_apart
        };
        let checked = waiting.extract_if(.., |it| joins(it)).collect();
        let beside = groups.iter().flat_map(|it| &it.checked).copied().filter(joins).collect();
        groups.push(Group { checked, beside });
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlays_of_one_object_are_kept_apart_and_share_every_other_build() {
        let builds = ["app", "app", "profile", "profile", "database"].map(|it| HashSet::from([it]));
        assert_eq!(
            groups(&builds),
            [
                Group { checked: vec![0, 2, 4], beside: vec![] },
                Group { checked: vec![1, 3], beside: vec![4] }
            ]
        );
        assert_eq!(groups::<&str>(&[]), [Group { checked: vec![], beside: vec![] }]);
    }
}
