//! OpenFaaS functions, as `stack.yml` and the Function resource describe them.

use std::collections::BTreeMap;

use berth_api::names::{OPENFAAS_PROFILE_ANNOTATION, PROFILE_ANNOTATION};
use berth_core::{
    admission::merge::{HEALTHCHECK_INTERVAL, WRITE_TIMEOUT},
    model::{field_path::FieldPath, text::nearest},
};
use serde_json::Value;

use crate::Object;

/// The namespace that OpenFaaS puts functions in.
pub const FUNCTION_NAMESPACE: &str = "openfaas-fn";

/// The watchdog's variable that bounds the function's own work in a call.
pub(crate) const EXEC_TIMEOUT: &str = "exec_timeout";

/// The watchdog's variables that hold a duration.
pub(crate) const TIMEOUTS: [&str; 4] =
    ["read_timeout", WRITE_TIMEOUT, EXEC_TIMEOUT, HEALTHCHECK_INTERVAL];

/// The fields of a `Profile` that are about pods.
pub(crate) const PROFILE_FIELDS: [&str; 9] = [
    "tolerations",
    "affinity",
    "topologySpreadConstraints",
    "runtimeClassName",
    "priorityClassName",
    "podSecurityContext",
    "dnsPolicy",
    "dnsConfig",
    "resources",
];

/// The fields of a function that Berth reads.
pub(crate) const FUNCTION_FIELDS: [&str; 6] =
    ["annotations", "constraints", "environment", "environment_file", "labels", "namespace"];

/// The annotations that name a pod's profiles.
pub(crate) const PROFILE_KEYS: [&str; 2] = [PROFILE_ANNOTATION, OPENFAAS_PROFILE_ANNOTATION];

/// Follows one of those, where it is written as a label.
pub(crate) const PROFILE_LABEL_ADVICE: &str =
    "is a label, but names a profile only as an annotation";

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Why a function's setting gives no text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum InvalidSetting {
    #[error("must be text")]
    NotText,
    #[error("must be a list")]
    NotList,
    #[error("has a ${{ that is not closed")]
    UnclosedVariable,
    #[error("uses ${{{0}}}, of which Berth knows only the forms ${{NAME}} and ${{NAME:-default}}")]
    UnknownForm(String),
    #[error("has defaults nested too deeply")]
    NestedTooDeeply,
    #[error("needs the variable {0}; set it, or give it a default")]
    UnsetVariable(String),
}

/// One piece of text in a function, with its variables filled in.
#[derive(Clone, Debug)]
pub(crate) struct Setting {
    pub(crate) at: FieldPath,
    pub(crate) text: Result<String, InvalidSetting>,
}

#[derive(Debug)]
pub(crate) struct Function {
    pub(crate) at: FieldPath,
    pub(crate) name: Setting,
    pub(crate) namespace: Option<Setting>,
    pub(crate) constraints: Vec<Setting>,
    pub(crate) environment: BTreeMap<String, Setting>,
    pub(crate) labels: BTreeMap<String, Setting>,
    pub(crate) annotations: BTreeMap<String, Setting>,
    /// The fields that should be maps, and are not.
    pub(crate) misshapen: Vec<FieldPath>,
    /// Whether more variables, which win, come from files.
    pub(crate) has_environment_file: bool,
}

impl Function {
    /// The labels that name a profile, which only an annotation does.
    pub(crate) fn profile_labels(&self) -> impl Iterator<Item = (&'static str, &Setting)> {
        let unannotated =
            PROFILE_KEYS.into_iter().filter(|key| !self.annotations.contains_key(*key));
        unannotated.filter_map(|key| Some((key, self.labels.get(key)?)))
    }
}

pub(crate) fn is_stack(object: &Object) -> bool {
    object.kind.is_empty() && object.value["functions"].is_object() && {
        // The Serverless Framework's files have the same outline.
        let provider = &object.value["provider"]["name"];
        provider.is_null() || provider == "openfaas" || provider == "faas"
    }
}

/// The keys of an object that misspell one of `fields`, each with the field that was meant.
pub(crate) fn typos<'a>(
    value: &'a Value,
    fields: &'static [&'static str],
) -> impl Iterator<Item = (&'a str, &'static str)> {
    let keys = value.as_object().into_iter().flatten().map(|(key, _)| key.as_str());
    keys.filter(|key| !fields.contains(key))
        .filter_map(|key| Some((key, nearest(key, fields.iter().copied())?)))
}

/// The functions that an object describes.
pub(crate) fn functions(object: &Object, environment: Environment) -> Vec<Function> {
    if is_stack(object) {
        let all = object.value["functions"].as_object().into_iter().flatten();
        let read = |(name, _): (&String, _)| {
            let at = FieldPath::of(&["functions", name]);
            let name = Setting { at: at.clone(), text: substitute(name, environment) };
            function(object, name, &at.key("namespace"), at, &|text| substitute(text, environment))
        };
        return all.map(read).collect();
    }
    if !object.is("openfaas.com", "Function") {
        return Vec::new();
    }
    let name = object.value["spec"]["name"].as_str().unwrap_or(object.name());
    let name = Setting { at: FieldPath::of(&["spec", "name"]), text: Ok(name.to_owned()) };
    let namespace = FieldPath::of(&["metadata", "namespace"]);
    vec![function(object, name, &namespace, FieldPath::of(&["spec"]), &|text| Ok(text.to_owned()))]
}

fn function(
    object: &Object,
    name: Setting,
    namespace: &FieldPath,
    at: FieldPath,
    fill: &dyn Fn(&str) -> Result<String, InvalidSetting>,
) -> Function {
    // faas-cli takes any scalar as text.
    let setting = |at: FieldPath| {
        let text = match object.get(&at) {
            Value::Null => return None,
            Value::String(text) => fill(text),
            Value::Array(_) | Value::Object(_) => Err(InvalidSetting::NotText),
            other => Ok(other.to_string()),
        };
        Some(Setting { at, text })
    };
    let map = |key: &str| {
        let at = at.key(key);
        let members = object.get(&at).as_object().into_iter().flatten();
        members.filter_map(|(name, _)| Some((name.clone(), setting(at.key(name))?))).collect()
    };
    let constraints = match &object.get(&at)["constraints"] {
        Value::Array(all) => {
            (0..all.len()).filter_map(|it| setting(at.key("constraints").index(it))).collect()
        }
        Value::Null => Vec::new(),
        _ => vec![Setting { at: at.key("constraints"), text: Err(InvalidSetting::NotList) }],
    };
    let maps = [at.key("environment"), at.key("labels")].into_iter();
    let misshapen = maps.filter(|at| !object.get(at).is_null() && !object.get(at).is_object());
    Function {
        misshapen: misshapen.collect(),
        name,
        namespace: setting(namespace.clone()).filter(|it| it.text.as_deref() != Ok("")),
        constraints,
        environment: map("environment"),
        labels: map("labels"),
        annotations: map("annotations"),
        has_environment_file: !object.get(&at)["environment_file"].is_null(),
        at,
    }
}

/// Fills in `${NAME}` and `${NAME:-default}`, as faas-cli does.
pub fn substitute(text: &str, environment: Environment) -> Result<String, InvalidSetting> {
    /// A default may hold another variable, up to this many times.
    const NESTING: usize = 16;
    fn fill(
        mut rest: &str,
        environment: Environment,
        room: usize,
    ) -> Result<String, InvalidSetting> {
        let mut filled = String::new();
        while let Some((before, after)) = rest.split_once('$') {
            filled.push_str(before);
            let Some(after) = after.strip_prefix('{') else {
                filled.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            let mut depth = 1_usize;
            let closes = |c: char| {
                depth = depth + usize::from(c == '{') - usize::from(c == '}');
                depth == 0
            };
            let (inside, after) =
                after.split_once(closes).ok_or(InvalidSetting::UnclosedVariable)?;
            let end = inside
                .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(inside.len());
            let (name, operation) = inside.split_at(end);
            let default = [":-", ":=", "="].into_iter().find_map(|it| operation.strip_prefix(it));
            filled.push_str(&match (environment(name), default) {
                (_, None) if !operation.is_empty() => {
                    return Err(InvalidSetting::UnknownForm(inside.to_owned()));
                }
                (Some(value), _) if !value.is_empty() || default.is_none() => value,
                (_, Some(default)) => fill(
                    default,
                    environment,
                    room.checked_sub(1).ok_or(InvalidSetting::NestedTooDeeply)?,
                )?,
                (_, None) => return Err(InvalidSetting::UnsetVariable(name.to_owned())),
            });
            rest = after;
        }
        Ok(filled + rest)
    }
    fill(text, environment, NESTING)
}
