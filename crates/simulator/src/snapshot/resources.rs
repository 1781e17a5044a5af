//! Amounts of CPU, memory and the rest, in the scheduler's units.

use std::{collections::BTreeMap, fmt};

use berth_core::model::quantity::Amount;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

/// Something that a node has a limited amount of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Resource {
    /// Counted in thousandths.
    Cpu,
    /// Counted in bytes.
    Memory,
    /// Every pod takes one.
    Pods,
    /// Ephemeral storage, huge pages, or an extended resource.
    Other(Box<str>),
}

impl Resource {
    pub(crate) fn named(name: &str) -> Self {
        match name {
            "cpu" => Self::Cpu,
            "memory" => Self::Memory,
            "pods" => Self::Pods,
            other => Self::Other(other.into()),
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
            Self::Pods => "pods",
            Self::Other(name) => name,
        }
    }

    /// An amount in this resource's unit, rounded up as the scheduler rounds it.
    pub(crate) fn units(&self, amount: Amount) -> i64 {
        amount.in_units_of(if *self == Self::Cpu { Amount::MILLI } else { Amount::ONE })
    }

    /// A number of units as an exact quantity: `1500m`, `2`, `512Mi`.
    pub(crate) fn quantity(&self, units: i64) -> String {
        let [quantity] = self.quantities([units]);
        quantity
    }

    /// Exact quantities with one suffix, so that a reader can compare them.
    pub(crate) fn quantities<const N: usize>(&self, all: [i64; N]) -> [String; N] {
        let is_bytes = ["memory", "storage", "hugepages"].iter().any(|it| self.name().contains(it));
        let scales: &[(i64, &str)] = match self {
            Self::Cpu => &[(1000, ""), (1, "m")],
            _ if is_bytes && all != [0; N] => &[
                (1 << 40, "Ti"),
                (1 << 30, "Gi"),
                (1 << 20, "Mi"),
                (1_000_000_000, "G"),
                (1_000_000, "M"),
                (1 << 10, "Ki"),
            ],
            _ => &[],
        };
        let exact = scales.iter().find(|(scale, _)| all.iter().all(|units| units % scale == 0));
        let (scale, suffix) = exact.unwrap_or(&(1, ""));
        all.map(|units| format!("{}{suffix}", units / scale))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Amounts by name, to a thousandth. The scheduler adds these up before it rounds to its own units.
#[derive(Clone, Debug, Default)]
pub(super) struct Exact<'a>(pub(super) BTreeMap<&'a str, Amount>);

impl<'a> Exact<'a> {
    /// Leaves out what is not a quantity, which no stored object has.
    pub(super) fn of(list: Option<&'a BTreeMap<String, Quantity>>) -> Self {
        let all = list.into_iter().flatten();
        Self(
            all.filter_map(|(name, it)| {
                Some((name.as_str(), it.0.parse::<Amount>().ok()?.rounded_up()))
            })
            .collect(),
        )
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.combine(other, Amount::saturating_add);
    }

    pub(super) fn raise_to(&mut self, other: &Self) {
        self.combine(other, Amount::max);
    }

    fn combine(&mut self, other: &Self, how: fn(Amount, Amount) -> Amount) {
        for (name, &amount) in &other.0 {
            self.0.entry(name).and_modify(|own| *own = how(*own, amount)).or_insert(amount);
        }
    }
}

/// Whole units of each resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Resources(Vec<(Resource, i64)>);

impl Resources {
    pub(crate) fn of(list: Option<&BTreeMap<String, Quantity>>) -> Self {
        Exact::of(list).into()
    }

    pub(crate) fn get(&self, resource: &Resource) -> i64 {
        self.0.iter().find(|(it, _)| it == resource).map_or(0, |(_, units)| *units)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Resource, i64)> {
        self.0.iter()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    fn combine(&mut self, other: &Self, how: fn(i64, i64) -> i64) {
        for (resource, units) in &other.0 {
            match self.0.iter_mut().find(|(it, _)| it == resource) {
                Some((_, own)) => *own = how(*own, *units),
                None => self.0.push((resource.clone(), how(0, *units))),
            }
        }
    }
}

impl From<Exact<'_>> for Resources {
    fn from(exact: Exact) -> Self {
        let rounded = exact.0.into_iter().map(|(name, amount)| {
            let resource = Resource::named(name);
            let units = resource.units(amount);
            (resource, units)
        });
        let mut all: Vec<_> = rounded.filter(|(_, units)| *units > 0).collect();
        all.sort();
        Self(all)
    }
}
