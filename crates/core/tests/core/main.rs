//! Berth's decisions, through their public functions and on raw JSON.

#![cfg(test)]

mod autoscale;
mod drift;
mod eviction;
mod generate;
mod idle;
mod merge;
mod moves;
mod nodes;
mod pools;
mod properties;
mod registration;
mod selection;
mod sidecar;
mod specs;
mod termination;

use std::sync::Arc;

use berth_core::{
    admission::{merge::Context, outcome::Refusal},
    model::pod::Pod,
    policy::{
        catalog::{Catalog, Policies},
        profile::Profile,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// A profile that is open to every namespace, unless `spec` says otherwise.
fn profile_of(name: &str, mut spec: Value) -> Profile {
    spec.as_object_mut().unwrap().entry("namespaceSelector").or_insert(json!({}));
    Profile::from_json(name, &spec).unwrap()
}

/// Profiles named a, b, c and so on.
fn profiles(specs: impl IntoIterator<Item = Value>) -> Vec<Profile> {
    ('a'..='z').zip(specs).map(|(name, spec)| profile_of(&name.to_string(), spec)).collect()
}

fn catalog(profiles: impl IntoIterator<Item = Profile>) -> Catalog {
    let profiles =
        profiles.into_iter().map(|it| (it.name().to_owned(), Some(Arc::new(it)))).collect();
    Catalog::new(Policies { profiles, ..Policies::default() })
}

fn pod(raw: &Value) -> Pod {
    Pod::deserialize(raw).unwrap()
}

struct Applied {
    /// The raw pod after the patch.
    pod: Value,
    patch: json_patch::Patch,
    warnings: Vec<String>,
}

/// Merges as the webhook does, and applies the patch as the API server does.
fn apply(raw: &Value, profiles: &[Profile], context: Context) -> Result<Applied, Box<Refusal>> {
    let before = pod(raw);
    let merged = berth_core::admission::merge::merge(
        &before,
        &profiles.iter().collect::<Vec<_>>(),
        context,
    )?;
    let patch = before.patch_to(&merged.pod).unwrap();
    let mut pod = raw.clone();
    json_patch::patch(&mut pod, &patch).unwrap();
    Ok(Applied { pod, patch, warnings: merged.warnings.iter().map(ToString::to_string).collect() })
}

/// Applies profiles, given as YAML, to a pod with this spec.
fn merged(spec: &str, specs: &[&str]) -> Applied {
    merged_in(Context::default(), spec, specs)
}

fn merged_in(context: Context, spec: &str, specs: &[&str]) -> Applied {
    let raw = json!({"metadata": {"labels": {"app": "web"}}, "spec": yaml(spec)});
    apply(&raw, &profiles(specs.iter().map(|spec| yaml(spec))), context).unwrap()
}

impl Applied {
    #[track_caller]
    fn gives(self, spec: &str) -> Self {
        assert_eq!(self.pod["spec"], yaml(spec));
        self
    }

    /// Checks that the warnings are exactly those that contain these texts, in order.
    #[track_caller]
    fn warns(self, texts: &[&str]) {
        let all_match =
            self.warnings.iter().zip(texts).all(|(warning, text)| warning.contains(text));
        assert!(all_match && self.warnings.len() == texts.len(), "{:#?}", self.warnings);
    }
}
