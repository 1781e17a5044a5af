//! The JSON patch between two projections.
//!
//! Comparing the two as JSON trees gives the same operations, but building those costs more than
//! the merge does. Here only what differs becomes JSON.

use std::collections::BTreeMap;

use json_patch::{
    AddOperation, Patch, PatchOperation, RemoveOperation, ReplaceOperation,
    jsonptr::{PointerBuf, Token},
};
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::api::resource::Quantity};
use serde::Serialize;
use serde_json::{Result, to_value};

use super::Present;
use crate::node_terms::Term;

/// A part of a pod.
pub(super) trait Diff: Serialize + PartialEq {
    /// Adds the operations that turn this into `after`.
    fn diff(&self, after: &Self, patch: &mut Draft) -> Result<()> {
        patch.by_trees(&to_value(self)?, &to_value(after)?);
        Ok(())
    }
}

/// The operations so far, and the place that is being compared.
#[derive(Default)]
pub(super) struct Draft {
    path: PointerBuf,
    operations: Vec<PatchOperation>,
}

impl Draft {
    pub(super) fn between<T: Diff>(before: &T, after: &T) -> Result<Patch> {
        let mut patch = Self::default();
        before.diff(after, &mut patch)?;
        Ok(Patch(patch.operations))
    }

    /// Compares a member of an object, or an item of a list.
    pub(super) fn member<'k, T: Diff>(
        &mut self,
        key: impl Into<Token<'k>>,
        before: Option<&T>,
        after: Option<&T>,
    ) -> Result<()> {
        if before == after {
            return Ok(());
        }
        self.path.push_back(key);
        match (before, after) {
            (Some(before), Some(after)) => before.diff(after, self)?,
            (None, Some(after)) => {
                let (path, value) = (self.path.clone(), to_value(after)?);
                self.operations.push(PatchOperation::Add(AddOperation { path, value }));
            }
            (_, None) => {
                let path = self.path.clone();
                self.operations.push(PatchOperation::Remove(RemoveOperation { path }));
            }
        }
        self.path.pop_back();
        Ok(())
    }

    fn by_trees(&mut self, before: &serde_json::Value, after: &serde_json::Value) {
        for mut operation in json_patch::diff(before, after).0 {
            // A difference has no other kind of operation.
            if let PatchOperation::Add(AddOperation { path, .. })
            | PatchOperation::Remove(RemoveOperation { path })
            | PatchOperation::Replace(ReplaceOperation { path, .. }) = &mut operation
            {
                *path = self.path.concat(path);
            }
            self.operations.push(operation);
        }
    }
}

impl<T: Diff> Diff for Box<T> {
    fn diff(&self, after: &Self, patch: &mut Draft) -> Result<()> {
        T::diff(self, after, patch)
    }
}

impl<T: Diff> Diff for Vec<T> {
    fn diff(&self, after: &Self, patch: &mut Draft) -> Result<()> {
        // The surplus goes from the end, so that no removal shifts the next one.
        let mut indices = (0..after.len()).chain((after.len()..self.len()).rev());
        indices.try_for_each(|index| patch.member(index, self.get(index), after.get(index)))
    }
}

impl<T: Diff> Diff for BTreeMap<String, T> {
    fn diff(&self, after: &Self, patch: &mut Draft) -> Result<()> {
        let mut keys = after.keys().chain(self.keys().filter(|key| !after.contains_key(*key)));
        keys.try_for_each(|key| patch.member(key, self.get(key), after.get(key)))
    }
}

/// Declares types that are compared as JSON trees: scalars, and what seldom changes in place.
macro_rules! leaves {
    ($($type:ty),* $(,)?) => { $(impl Diff for $type {})* };
}

leaves!(bool, i32, i64, String, Present, Quantity, Term);
leaves!(
    core::ExecAction,
    core::PodAffinityTerm,
    core::PodDNSConfig,
    core::PodOS,
    core::PodSecurityContext,
    core::PreferredSchedulingTerm,
    core::SleepAction,
    core::Toleration,
    core::TopologySpreadConstraint,
    core::WeightedPodAffinityTerm,
);
