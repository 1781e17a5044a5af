//! The rules, one in each file. Each documents itself, and its examples are its first test.

mod ack_wait;
mod budget_blocks_drain;
mod exists_with_value;
mod fits_no_node;
mod grace_too_short;
mod ignored_timeout;
mod invalid_label;
mod invalid_resource;
mod master_role;
mod misplaced_field;
mod misspelt_field;
mod no_prestop_delay;
mod node_name;
mod node_name_volume;
mod profile_as_label;
mod refused_pod;
mod rollout_blocked;
mod scheduler_config;
mod selector_without_toleration;
mod spread_counts_tainted;
mod toleration_alone;
mod toleration_key;
mod toleration_near_miss;
mod toleration_seconds;
mod unknown_field;
mod unknown_value;
mod unquoted_value;
mod wildcard_toleration;
mod wrong_kind;
mod wrong_type;

use berth_core::model::{
    field_path::{Problem, ProblemKind},
    node::HOSTNAME_LABEL,
    taint::Taint,
    text::suggestion,
};
use berth_simulator::shell;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Severity, finding::Reporter, subject::Subject};

/// Every rule, in the order of the reference.
pub static RULES: &[Rule] = &[
    wrong_kind::RULE,
    misspelt_field::RULE,
    misplaced_field::RULE,
    unknown_field::RULE,
    unquoted_value::RULE,
    wrong_type::RULE,
    unknown_value::RULE,
    invalid_label::RULE,
    exists_with_value::RULE,
    toleration_key::RULE,
    toleration_seconds::RULE,
    toleration_near_miss::RULE,
    toleration_alone::RULE,
    selector_without_toleration::RULE,
    fits_no_node::RULE,
    profile_as_label::RULE,
    wildcard_toleration::RULE,
    master_role::RULE,
    node_name::RULE,
    node_name_volume::RULE,
    grace_too_short::RULE,
    ignored_timeout::RULE,
    ack_wait::RULE,
    no_prestop_delay::RULE,
    budget_blocks_drain::RULE,
    rollout_blocked::RULE,
    spread_counts_tainted::RULE,
    invalid_resource::RULE,
    refused_pod::RULE,
    scheduler_config::RULE,
];

/// One kind of mistake. In an example, a document without a `kind` is part of a pod's spec.
#[derive(Debug)]
pub struct Rule {
    /// Its name in output, flags and annotations.
    pub id: &'static str,
    /// The most that a finding of it can be.
    pub severity: Severity,
    /// What it reports, as Markdown.
    pub catches: &'static str,
    /// Why that matters, as one clause.
    pub why: &'static str,
    /// The other manifests that the examples need, if any.
    pub given: &'static str,
    /// An example that breaks it.
    pub bad: &'static str,
    /// The same, corrected.
    pub good: &'static str,
    pub(super) check: fn(&Subject, &mut Reporter),
}

impl Rule {
    /// Looks a rule up by its id.
    pub fn named(id: &str) -> Result<&'static Self, UnknownRule> {
        let unknown = || UnknownRule(suggestion(id, RULES.iter().map(|it| it.id)));
        RULES.iter().find(|it| it.id == id).ok_or_else(unknown)
    }
}

/// An id that no rule has, with the one that may have been meant.
#[derive(Debug, thiserror::Error)]
#[error("there is no such rule{}", if .0.is_empty() { "; berth lint --explain lists them" } else { .0 })]
pub struct UnknownRule(String);

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id)
    }
}

/// The toleration for a taint, to be pasted.
fn toleration_for(taint: &Taint) -> String {
    shell::flow(&taint.to_json())
}

/// What to write in place of `nodeName`.
fn unpin(node: &str) -> String {
    format!("write nodeSelector: {}", shell::flow(&json!({HOSTNAME_LABEL: node})))
}

/// Splits a problem into what is wrong and what to do.
fn advice(problem: &Problem) -> (String, String) {
    let whole = problem.to_string();
    match whole.split_once("; ") {
        Some((wrong, fix)) => (wrong.to_owned(), fix.to_owned()),
        None if problem.kind == ProblemKind::MissingField => (whole, "add it".to_owned()),
        None => (whole, "correct the field, or remove it".to_owned()),
    }
}
