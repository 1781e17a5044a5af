//! Label selectors as sets, which can be intersected and compared as well as matched.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    /// The label's key.
    pub key: String,
    /// What must hold for its value.
    pub test: Test,
}

/// What must hold for a label's value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    /// It is one of these.
    In(BTreeSet<String>),
    /// It is none of these, or the label is absent.
    NotIn(BTreeSet<String>),
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
    /// It is an integer above this one. Only node selectors have this.
    Gt(i64),
    /// It is an integer below this one. Only node selectors have this.
    Lt(i64),
}

impl Test {
    /// Reads an operator and its values, or gives `None` if Kubernetes 1.34 would not.
    pub fn parse(operator: &str, values: &[String]) -> Option<Self> {
        let set = || values.iter().cloned().collect();
        match (operator, values) {
            ("In", [_, ..]) => Some(Self::In(set())),
            ("NotIn", [_, ..]) => Some(Self::NotIn(set())),
            ("Exists", []) => Some(Self::Exists),
            ("DoesNotExist", []) => Some(Self::DoesNotExist),
            ("Gt", [bound]) => bound.parse().ok().map(Self::Gt),
            ("Lt", [bound]) => bound.parse().ok().map(Self::Lt),
            _ => None,
        }
    }

    /// Whether a label's value, or its absence, passes.
    pub fn passes(&self, value: Option<&str>) -> bool {
        let number = || value?.parse::<i64>().ok();
        match self {
            Self::In(set) => value.is_some_and(|value| set.contains(value)),
            Self::NotIn(set) => !value.is_some_and(|value| set.contains(value)),
            Self::Exists => value.is_some(),
            Self::DoesNotExist => value.is_none(),
            Self::Gt(bound) => number().is_some_and(|number| number > *bound),
            Self::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }

    /// The test that passes exactly what this one fails, where a selector can say that.
    pub fn negated(&self) -> Option<Self> {
        match self {
            Self::In(set) => Some(Self::NotIn(set.clone())),
            Self::NotIn(set) => Some(Self::In(set.clone())),
            Self::Exists => Some(Self::DoesNotExist),
            Self::DoesNotExist => Some(Self::Exists),
            Self::Gt(_) | Self::Lt(_) => None,
        }
    }
}

/// Requirements that must all hold. The empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector(BTreeSet<Requirement>);

impl Selector {
    /// The selector that requires each of these labels.
    pub fn from_labels(labels: &Labels) -> Self {
        let equal = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            test: Test::In([value.clone()].into()),
        };
        labels.iter().map(equal).collect()
    }

    /// Reads a standard label selector, or gives `None` if an expression is malformed.
    pub fn from_label_selector(selector: &LabelSelector) -> Option<Self> {
        let mut all = selector.match_labels.as_ref().map(Self::from_labels).unwrap_or_default();
        for expression in selector.match_expressions.iter().flatten() {
            let values = expression.values.as_deref().unwrap_or_default();
            let test = Test::parse(&expression.operator, values)?;
            all.0.insert(Requirement { key: expression.key.clone(), test });
        }
        Some(all)
    }

    /// This selector as a standard one.
    pub fn to_label_selector(&self) -> LabelSelector {
        let expressions = self.0.iter().map(|Requirement { key, test }| {
            let (operator, values) = match test {
                Test::In(set) => ("In", Some(set.iter().cloned().collect())),
                Test::NotIn(set) => ("NotIn", Some(set.iter().cloned().collect())),
                Test::Exists => ("Exists", None),
                Test::DoesNotExist => ("DoesNotExist", None),
                Test::Gt(bound) => ("Gt", Some(vec![bound.to_string()])),
                Test::Lt(bound) => ("Lt", Some(vec![bound.to_string()])),
            };
            LabelSelectorRequirement { key: key.clone(), operator: operator.to_owned(), values }
        });
        LabelSelector {
            match_expressions: (!self.0.is_empty()).then(|| expressions.collect()),
            match_labels: None,
        }
    }

    /// The requirements, in order of key.
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> + Clone {
        self.0.iter()
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|each| each.test.passes(labels.get(&each.key).map(String::as_str)))
    }

    /// The selector for what both select.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        self.0.union(&other.0).cloned().collect()
    }

    /// Whether any object at all could be selected.
    pub fn is_satisfiable(&self) -> bool {
        self.0.iter().all(|each| self.allows_a_value(each, |_| true))
    }

    /// Whether everything that this selects, `other` selects too.
    pub fn implies(&self, other: &Self) -> bool {
        let can_break =
            |each: &Requirement| self.allows_a_value(each, |value| !each.test.passes(value));
        !other.0.iter().any(can_break) || !self.is_satisfiable()
    }

    /// Whether this selector lets `probe`'s label have some value for which `wanted` holds.
    ///
    /// The tests on one key tell only a few classes of value apart: absent, each value that they
    /// name, the integers around each bound, and all the rest. Trying one of each is a proof.
    fn allows_a_value(&self, probe: &Requirement, wanted: impl Fn(Option<&str>) -> bool) -> bool {
        let tests = || self.0.iter().filter(|each| each.key == probe.key).map(|each| &each.test);
        let works = |value: Option<&str>| tests().all(|test| test.passes(value)) && wanted(value);
        // No label value has a space or a sign, so these stand for values that no test names.
        let unnamed = "any other";
        let around = |bound: i64| [bound.saturating_sub(1), bound, bound.saturating_add(1)];

        works(None)
            || works(Some(unnamed))
            || tests().chain([&probe.test]).any(|test| match test {
                Test::In(set) | Test::NotIn(set) => set.iter().any(|value| works(Some(value))),
                Test::Gt(bound) | Test::Lt(bound) => {
                    around(*bound).iter().any(|number| works(Some(&format!("{number:+}"))))
                }
                Test::Exists | Test::DoesNotExist => false,
            })
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self(requirements.into_iter().collect())
    }
}
