//! The JSON patch between two projections.
//!
//! Comparing the two as JSON trees gives the same operations, but building those costs more than
//! the merge does. Here only what differs becomes JSON, and goes straight into the patch's text.

use std::collections::BTreeMap;

use json_patch::{
    PatchOperation,
    jsonptr::{PointerBuf, Token},
};
use k8s_openapi::{
    api::core::v1 as core,
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use serde::Serialize;
use serde_json::{Result, to_value};

use super::Present;
use crate::model::node_terms::Term;

/// A part of a pod.
pub(super) trait Diff: Serialize + PartialEq {
    /// Adds the operations that turn this into `after`.
    fn diff(&self, after: &Self, patch: &mut PatchWriter) -> Result<()> {
        json_patch::diff(&to_value(self)?, &to_value(after)?).iter().try_for_each(|operation| {
            let path = patch.path.concat(operation.path());
            let (op, value) = match operation {
                PatchOperation::Add(it) => ("add", Some(&it.value)),
                PatchOperation::Replace(it) => ("replace", Some(&it.value)),
                // A difference has no moves, copies or tests.
                _ => ("remove", None),
            };
            Operation { op, path: path.as_str(), value }.write(&mut patch.json)
        })
    }
}

#[derive(Serialize)]
struct Operation<'a, T> {
    op: &'a str,
    path: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<&'a T>,
}

impl<T: Serialize> Operation<'_, T> {
    fn write(&self, list: &mut Vec<u8>) -> Result<()> {
        if list.last() != Some(&b'[') {
            list.push(b',');
        }
        serde_json::to_writer(list, self)
    }
}

/// The operations so far, and the place that is being compared.
pub(super) struct PatchWriter {
    json: Vec<u8>,
    path: PointerBuf,
}

impl PatchWriter {
    pub(super) fn between<T: Diff>(before: &T, after: &T) -> Result<Vec<u8>> {
        let mut patch = Self { json: Vec::with_capacity(1000), path: PointerBuf::new() };
        patch.json.push(b'[');
        before.diff(after, &mut patch)?;
        patch.json.push(b']');
        Ok(patch.json)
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
        if let (Some(before), Some(after)) = (before, after) {
            before.diff(after, self)?;
        } else {
            let op = if after.is_some() { "add" } else { "remove" };
            Operation { op, path: self.path.as_str(), value: after }.write(&mut self.json)?;
        }
        self.path.pop_back();
        Ok(())
    }
}

impl<T: Diff> Diff for Box<T> {
    fn diff(&self, after: &Self, patch: &mut PatchWriter) -> Result<()> {
        T::diff(self, after, patch)
    }
}

impl<T: Diff> Diff for Vec<T> {
    fn diff(&self, after: &Self, patch: &mut PatchWriter) -> Result<()> {
        // The surplus goes from the end, so that no removal shifts the next one.
        let mut indices = (0..after.len()).chain((after.len()..self.len()).rev());
        indices.try_for_each(|index| patch.member(index, self.get(index), after.get(index)))
    }
}

impl<T: Diff> Diff for BTreeMap<String, T> {
    fn diff(&self, after: &Self, patch: &mut PatchWriter) -> Result<()> {
        let mut keys = after.keys().chain(self.keys().filter(|key| !after.contains_key(*key)));
        keys.try_for_each(|key| patch.member(key, self.get(key), after.get(key)))
    }
}

/// Declares types that are compared as JSON trees: scalars, and what seldom changes in place.
macro_rules! leaves {
    ($($type:ty),* $(,)?) => { $(impl Diff for $type {})* };
}

leaves!(bool, i32, i64, String, Present, IntOrString, Quantity, Term);
leaves!(
    core::ExecAction,
    core::PodAffinityTerm,
    core::PodDNSConfig,
    core::PodOS,
    core::PodSecurityContext,
    core::PreferredSchedulingTerm,
    core::SecurityContext,
    core::SleepAction,
    core::Toleration,
    core::TopologySpreadConstraint,
    core::WeightedPodAffinityTerm,
);
