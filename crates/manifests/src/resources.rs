//! What a set of manifests shows of the cluster that they are for.

use std::{collections::BTreeMap, sync::Arc};

use berth_api::API_VERSION;
use berth_core::{
    model::{
        field_path::{FieldPath, Problem},
        kind::Kind,
        release::Release,
        selector::Labels,
        spec::Problems,
        text::is_within,
    },
    policy::{
        catalog::{Catalog, Policies},
        cluster::ClusterPolicy,
        pool::Pool,
        profile::Profile,
    },
};
use berth_kube_scheduler::policy::SchedulerRules;
use k8s_openapi::{api::core::v1::LimitRangeSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde_json::Value;

use crate::{Diagnostic, Document, Object};

const KINDS: [Kind; 4] =
    [Kind::PlacementProfile, Kind::PlacementPool, Kind::ClusterPlacement, Kind::SchedulerPolicy];

/// Which of Berth's kinds an object is meant as. A near miss counts, and is then reported.
pub fn berth_kind(object: &Object) -> Option<Kind> {
    let kind = KINDS.into_iter().find(|it| is_within(2, object.kind, it.name()))?;
    (object.group().is_empty() || is_within(2, object.group(), "berth.dev")).then_some(kind)
}

#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) catalog: Catalog,
    pub(crate) namespaces: BTreeMap<String, Labels>,
    pub(crate) default_priority_classes: Vec<String>,
    /// Each with its namespace, if it names one.
    pub(crate) limit_ranges: Vec<(Option<String>, LimitRangeSpec)>,
}

impl Cluster {
    /// Fails with every mistake in Berth's resources.
    pub(crate) fn among(documents: &[Document]) -> Result<Self, Vec<Diagnostic>> {
        let mut cluster = Self::default();
        let mut policies = Policies::default();
        let mut errors = Vec::new();
        for object in documents.iter().flat_map(Document::objects) {
            let name = object.name().to_owned();
            if berth_kind(&object).is_some() {
                // Which scheduler a policy is for is not known here, so it may have newer fields.
                let mut mistakes = match add(&mut policies, &object, Release::MODELLED) {
                    Ok(true) => Vec::new(),
                    Ok(false) => vec![object.say(
                        &FieldPath::of(&["metadata", "name"]),
                        "differs from an earlier one of that name; rename or remove one",
                    )],
                    Err(problems) => problems.0.iter().map(|it| object.report(it)).collect(),
                };
                mistakes.sort_by_key(|mistake| mistake.line);
                errors.extend(mistakes);
            } else if object.is("", "Namespace") {
                let all = cluster.namespaces.entry(name).or_default();
                match object.decode::<Option<Labels>>(&FieldPath::of(&["metadata", "labels"])) {
                    Ok(labels) => all.extend(labels.unwrap_or_default()),
                    Err(error) => errors.push(error),
                }
            } else if object.is("", "LimitRange") {
                let namespace = object.namespace().map(str::to_owned);
                match object.decode::<Option<LimitRangeSpec>>(&FieldPath::of(&["spec"])) {
                    Ok(spec) => cluster.limit_ranges.push((namespace, spec.unwrap_or_default())),
                    Err(error) => errors.push(error),
                }
            } else if object.kind == "PriorityClass" && object.value["globalDefault"] == true {
                cluster.default_priority_classes.push(name);
            }
        }
        cluster.catalog = Catalog::new(policies);
        if errors.is_empty() { Ok(cluster) } else { Err(errors) }
    }
}

/// The mistakes in one of Berth's resources.
pub(crate) fn problems(object: &Object, release: Release) -> Vec<Problem> {
    add(&mut Policies::default(), object, release).err().map(|it| it.0).unwrap_or_default()
}

/// Reads a resource into `policies`, and says whether it agrees with any earlier one of its name.
fn add(policies: &mut Policies, object: &Object, release: Release) -> Result<bool, Problems> {
    let Some(kind) = berth_kind(object) else { return Ok(true) };
    let mut problems = check_outline(object, kind.name());
    match add_spec(policies, kind, object.name(), &object.value["spec"], release) {
        Ok(agrees) if problems.is_empty() => return Ok(agrees),
        Ok(_) => {}
        Err(Problems(more)) => problems.extend(more),
    }
    Err(Problems(problems))
}

/// Checks the spec of one of Berth's kinds by itself.
pub(crate) fn check_spec(
    kind: Kind,
    name: &str,
    spec: &Value,
    release: Release,
) -> Result<(), Problems> {
    add_spec(&mut Policies::default(), kind, name, spec, release).map(drop)
}

fn add_spec(
    policies: &mut Policies,
    kind: Kind,
    name: &str,
    spec: &Value,
    release: Release,
) -> Result<bool, Problems> {
    let name = name.to_owned();
    let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
    Ok(match kind {
        Kind::PlacementProfile => {
            let profile = Some(Arc::new(Profile::from_json(&name, spec)?));
            policies.profiles.insert(name, profile.clone()).is_none_or(|it| it == profile)
        }
        Kind::PlacementPool => {
            let pool = Arc::new(Pool::new(&metadata, spec, &[]));
            pool.rules.as_ref().map_err(Problems::clone)?;
            policies.pools.insert(name, pool.clone()).is_none_or(|it| it == pool)
        }
        Kind::SchedulerPolicy => {
            SchedulerRules::new(&name, None, spec).inline(release).map(|_| true)?
        }
        Kind::ClusterPlacement => {
            let cluster = Arc::new(ClusterPolicy::checked(&metadata, spec)?);
            policies.cluster.replace(cluster.clone()).is_none_or(|it| it == cluster)
        }
        // Only Berth's own kinds have a spec to check.
        _ => true,
    })
}

/// The mistakes outside a resource's spec.
fn check_outline(object: &Object, kind: &str) -> Vec<Problem> {
    let problem = |key: &str, message| Problem::new(FieldPath::of(&[key]), message);
    let known = ["apiVersion", "kind", "metadata", "spec", "status"];
    let members = object.value.as_object().into_iter().flat_map(serde_json::Map::keys);
    let mut problems: Vec<_> = members
        .filter(|key| !known.contains(&key.as_str()))
        .map(|key| problem(key, "unknown field; does it belong under spec?".to_owned()))
        .collect();
    let expected = [("apiVersion", object.api_version, API_VERSION), ("kind", object.kind, kind)];
    for (key, written, right) in expected {
        if written != right {
            problems.push(problem(key, format!("must be {right}, not {written:?}")));
        }
    }
    problems
}
