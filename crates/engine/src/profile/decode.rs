//! Reading a profile from JSON that nothing has checked.

use std::sync::LazyLock;

use berth_api::profile::{FailurePolicy, PlacementProfileSpec, Settings};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray,
};
use serde_json::Value;

use super::{Problems, Profile};
use crate::field_path::{FieldPath, Problem, decode};

static SPEC_SCHEMA: LazyLock<JSONSchemaProps> = LazyLock::new(|| {
    let version = berth_api::profile::crd().spec.versions.into_iter().next();
    let root = version.and_then(|version| version.schema?.open_api_v3_schema);
    root.and_then(|root| root.properties?.remove("spec")).unwrap_or_default()
});

impl Profile {
    /// Reads and checks a profile's `spec`.
    ///
    /// An unknown field is a mistake. In a file it is misspelt, and in a cluster it comes from a
    /// newer Berth. Either way, applying the rest would place pods where they were not meant to go.
    pub fn from_json(name: &str, spec: &Value) -> Result<Self, Problems> {
        let at = FieldPath::default().key("spec");
        let mut spec =
            if spec.is_null() { Value::Object(serde_json::Map::new()) } else { spec.clone() };
        let mut problems = Vec::new();
        prune(&mut spec, &SPEC_SCHEMA, &at, &mut problems);

        // The settings are decoded alone first, since serde loses the path in a flattened struct.
        let decoded =
            decode::<Settings>(&spec, &at).and_then(|_| decode::<PlacementProfileSpec>(&spec, &at));
        match decoded
            .map_err(|problem| Problems(vec![problem]))
            .and_then(|spec| Self::new(name, spec))
        {
            Ok(profile) if problems.is_empty() => return Ok(profile),
            Ok(_) => {}
            Err(Problems(more)) => problems.extend(more),
        }
        Err(Problems(problems))
    }

    /// What takes the place of an invalid `Fail` profile whose selectors can still be read.
    ///
    /// It refuses the profile's pods. Its owner asked that they never run without the profile, and
    /// a slip in editing it should not undo that.
    pub fn stand_in(name: &str, spec: &Value) -> Option<Self> {
        let scope = ["namespaceSelector", "podSelector", "failurePolicy"]
            .map(|key| (key.to_owned(), spec[key].clone()));
        let profile = Self::from_json(name, &Value::from_iter(scope)).ok()?;
        (profile.failure_policy == FailurePolicy::Fail)
            .then_some(Self { is_stand_in: true, ..profile })
    }
}

/// Drops nulls, as the API server does, and drops and reports fields that the schema lacks.
fn prune(value: &mut Value, schema: &JSONSchemaProps, at: &FieldPath, problems: &mut Vec<Problem>) {
    match (value, &schema.properties, &schema.items) {
        (Value::Object(members), Some(known), _) => members.retain(|key, member| {
            let Some(schema) = known.get(key) else {
                let distance = |other: &&String| strsim::damerau_levenshtein(key, other);
                let nearest = known.keys().min_by_key(distance).filter(|it| distance(it) <= 3);
                let message = match nearest {
                    Some(nearest) => format!("unknown field; did you mean {nearest}?"),
                    None => "unknown field; remove it".to_owned(),
                };
                problems.push(Problem { path: at.key(key), message });
                return false;
            };
            prune(member, schema, &at.key(key), problems);
            !member.is_null()
        }),
        (Value::Array(items), _, Some(JSONSchemaPropsOrArray::Schema(schema))) => {
            for (index, item) in items.iter_mut().enumerate() {
                prune(item, schema, &at.index(index), problems);
            }
        }
        _ => {}
    }
}
