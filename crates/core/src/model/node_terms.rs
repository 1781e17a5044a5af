//! Required node affinity: terms of which a node must match at least one.

use k8s_openapi::api::core::v1 as core;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    selector::{Predicate, Requirement, Selector},
    spec::is_label_value,
};

/// Put before a `matchFields` key, so that it can share a selector with labels.
const FIELD_PREFIX: &str = "field:";

const NAME_FIELD: &str = "metadata.name";

/// A node selector term.
///
/// Terms get copied when two rules are combined, so they keep the fields that Berth does not know.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Term {
    #[serde(skip_serializing_if = "Option::is_none")]
    match_expressions: Option<Vec<Expression>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    match_fields: Option<Vec<Expression>>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct Expression {
    key: String,
    operator: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    values: Option<Vec<String>>,
    #[serde(flatten)]
    unknown: Map<String, Value>,
}

impl Expression {
    fn predicate(&self) -> Option<Predicate> {
        Predicate::parse(&self.operator, self.values.as_deref().unwrap_or_default())
    }
}

impl Term {
    /// The nodes that the term matches, or `None` for an empty term, which matches none.
    ///
    /// An expression that Berth cannot read is left out. That errs towards more nodes, so nothing
    /// is wrongly called implied or impossible.
    pub fn selector(&self) -> Option<Selector> {
        let labels = self.match_expressions.iter().flatten().map(|each| ("", each));
        let fields = self.match_fields.iter().flatten().map(|each| (FIELD_PREFIX, each));
        let mut expressions = labels.chain(fields).peekable();
        expressions.peek()?;
        let requirement = |(prefix, each): (&str, &Expression)| {
            Some(Requirement { key: format!("{prefix}{}", each.key), predicate: each.predicate()? })
        };
        Some(expressions.filter_map(requirement).collect())
    }

    /// The term as the scheduler reads it, or `None` if it is empty or malformed and so matches
    /// no node.
    pub fn exact(&self) -> Option<Vec<Requirement>> {
        let mut all = self.match_expressions.iter().chain(&self.match_fields).flatten();
        all.try_for_each(|it| it.predicate().map(drop))?;
        let mut values =
            self.match_expressions.iter().flatten().flat_map(|it| it.values.iter().flatten());
        if !values.all(|value| is_label_value(value)) {
            return None;
        }
        Some(self.selector()?.requirements().cloned().collect())
    }

    /// Replaces a requirement on labels, or drops it.
    pub fn replace(&mut self, old: &Requirement, new: Option<&Requirement>) {
        let Some(all) = &mut self.match_expressions else { return };
        let is_old =
            |it: &Expression| it.key == old.key && it.predicate().as_ref() == Some(&old.predicate);
        let Some(at) = all.iter().position(is_old) else { return };
        let new = Self::from(&selecting(&new.into_iter().cloned().collect()));
        all.splice(at..=at, new.match_expressions.unwrap_or_default());
    }

    /// What this requires of labels beyond any of `others`, if anything.
    pub fn beyond(&self, others: &[Self]) -> Option<Self> {
        let is_theirs = |it: &Expression| {
            others
                .iter()
                .flat_map(|term| term.match_expressions.iter().flatten())
                .any(|own| own == it)
        };
        let all = self.match_expressions.iter().flatten();
        let rest: Vec<_> = all.filter(|it| !is_theirs(it)).cloned().collect();
        (!rest.is_empty()).then(|| Self { match_expressions: Some(rest), ..Self::default() })
    }

    /// The term for one node.
    pub fn for_node(name: &str) -> Self {
        let (key, operator) = (NAME_FIELD.to_owned(), "In".to_owned());
        let field =
            Expression { key, operator, values: Some(vec![name.to_owned()]), unknown: Map::new() };
        Self { match_fields: Some(vec![field]), ..Self::default() }
    }

    /// The node that this term names, as the DaemonSet controller's terms do.
    pub fn node(&self) -> Option<&str> {
        let mut fields = self.match_fields.iter().flatten();
        let field = fields.find(|it| it.key == NAME_FIELD && it.operator == "In")?;
        field.values.as_ref()?.first().map(String::as_str)
    }

    fn and(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for (own, extra) in [
            (&mut both.match_expressions, &other.match_expressions),
            (&mut both.match_fields, &other.match_fields),
        ] {
            for expression in extra.iter().flatten() {
                let own = own.get_or_insert_default();
                if !own.contains(expression) {
                    own.push(expression.clone());
                }
            }
        }
        both
    }
}

impl From<&core::NodeSelectorTerm> for Term {
    fn from(term: &core::NodeSelectorTerm) -> Self {
        let convert = |list: &Option<Vec<core::NodeSelectorRequirement>>| {
            let expression = |each: &core::NodeSelectorRequirement| Expression {
                key: each.key.clone(),
                operator: each.operator.clone(),
                values: each.values.clone().filter(|values| !values.is_empty()),
                unknown: Map::new(),
            };
            list.as_ref().map(|list| list.iter().map(expression).collect())
        };
        Self {
            match_expressions: convert(&term.match_expressions),
            match_fields: convert(&term.match_fields),
            unknown: Map::new(),
        }
    }
}

/// Whether every node that `nodes` selects provably matches one of `terms`.
pub fn is_within(nodes: &Selector, terms: &[Term]) -> bool {
    terms.iter().filter_map(Term::selector).any(|term| nodes.implies(&term))
}

/// The terms for the nodes that match both `own` and `extra`.
///
/// Terms are alternatives, so appending one would loosen the rule: this is the cross product.
/// Each of `own` stays at its index and further products follow, which keeps the patch small.
/// A term that is already within `extra` is left alone, which makes this idempotent.
pub fn intersect(own: &[Term], extra: &[Term]) -> Vec<Term> {
    let mut terms = Vec::with_capacity(own.len());
    let mut further = Vec::new();
    for term in own {
        if term.selector().is_none_or(|nodes| is_within(&nodes, extra)) {
            terms.push(term.clone());
            continue;
        }
        let (possible, impossible): (Vec<_>, Vec<_>) = extra
            .iter()
            .map(|other| term.and(other))
            .partition(|product| product.selector().is_some_and(|nodes| nodes.is_satisfiable()));
        let mut possible = possible.into_iter();
        terms.extend(possible.next().or_else(|| impossible.into_iter().next()));
        further.extend(possible);
    }
    terms.append(&mut further);
    terms
}

/// As [`intersect`], where there may be no terms yet.
pub fn require(own: Option<&[Term]>, extra: &[Term]) -> Vec<Term> {
    own.map_or_else(|| extra.to_vec(), |own| intersect(own, extra))
}

/// The term for the nodes with these labels.
pub fn selecting(labels: &Selector) -> core::NodeSelectorTerm {
    let expressions = labels.to_label_selector().match_expressions.into_iter().flatten();
    let expressions = expressions.map(|it| core::NodeSelectorRequirement {
        key: it.key,
        operator: it.operator,
        values: it.values,
    });
    core::NodeSelectorTerm { match_expressions: Some(expressions.collect()), match_fields: None }
}
