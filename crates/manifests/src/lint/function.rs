//! OpenFaaS functions, alike whether a Deployment or a `stack.yml` describes them.

use std::collections::BTreeMap;

use berth_api::Duration;
use berth_core::{
    admission::merge::{DEFAULT_WRITE_TIMEOUT, FUNCTION_LABEL, WRITE_TIMEOUT, hook_length},
    model::{
        field_path::FieldPath,
        kind::Kind,
        pod::{Container, LifecycleHandler},
    },
    policy::idle::IdleWait,
};
use berth_simulator::feasibility::{AdmissionOutcome, Feasibility};
use serde_json::{Value, json};

use super::{
    schema::is_placeholder,
    subject::{Subject, Template},
};
use crate::openfaas::{self, EXEC_TIMEOUT, FUNCTION_NAMESPACE, Setting};

/// Variables that only the OpenFaaS gateway and provider have. They have `write_timeout` too.
const PLATFORM_VARIABLES: [&str; 3] =
    ["functions_provider_url", "upstream_timeout", "function_namespace"];

const QUEUE_ANNOTATION: &str = "com.openfaas.queue";

pub(super) struct Function {
    /// How a message names it, where the object is not the function.
    pub(super) title: String,
    /// Those whose values are known, each with its place.
    pub(super) variables: BTreeMap<String, (FieldPath, String)>,
    /// Whether it is known to be a function, and does not only have a function's variables.
    pub(super) is_certain: bool,
    /// Whether it is a template, whose grace period is its author's to set.
    pub(super) is_template: bool,
    /// Whether its calls go to another queue than the usual one.
    pub(super) names_queue: bool,
    /// Its grace period in seconds and its preStop's length, if admission's part in them is known.
    pub(super) stop: Option<(i64, Duration)>,
}

impl Function {
    pub(super) fn duration(&self, variable: &str) -> Option<(&FieldPath, Duration)> {
        let (at, text) = self.variables.get(variable)?;
        Some((at, text.parse().ok()?))
    }

    /// How long a call can last, and the variable that says so.
    pub(super) fn longest_call(&self) -> Option<(&FieldPath, Duration)> {
        let (write, exec) = (self.duration(WRITE_TIMEOUT), self.duration(EXEC_TIMEOUT));
        let exec = exec.filter(|(_, it)| {
            *it > Duration::ZERO && (write.is_some() || *it > DEFAULT_WRITE_TIMEOUT)
        });
        write.into_iter().chain(exec).min_by_key(|(_, it)| *it)
    }
}

pub(super) fn all(subject: &Subject) -> Vec<Function> {
    if let Some(template) = &subject.template {
        return in_template(subject, template);
    }
    let functions = openfaas::functions(subject.object, subject.context.options.environment);
    functions.iter().map(|it| described(subject, it)).collect()
}

fn stop(feasibility: &Feasibility, container: Option<&Container>) -> Option<(i64, Duration)> {
    if feasibility.entry != AdmissionOutcome::Admitted {
        return None;
    }
    let hook = container.and_then(|it| it.lifecycle.as_ref()?.pre_stop.as_ref());
    let grace = feasibility.spec().termination_grace_period_seconds?;
    let wait = IdleWait::of(feasibility.spec())
        .filter(|_| hook.is_some_and(LifecycleHandler::waits_for_idle));
    Some((
        grace,
        wait.map_or_else(|| hook.map(hook_length).unwrap_or_default().at_least, |it| it.delay),
    ))
}

fn in_template(subject: &Subject, Template { at, feasibility, .. }: &Template) -> Vec<Function> {
    let containers = feasibility.spec().containers.as_deref().unwrap_or_default();
    let function = |(index, container): (usize, &Container)| {
        let at = at.key("containers").index(index).key("env");
        let mut variables = BTreeMap::new();
        for (index, it) in subject.object.get(&at).as_array().into_iter().flatten().enumerate() {
            let name = it["name"].as_str().unwrap_or_default().to_owned();
            match it["value"].as_str().filter(|it| !is_placeholder(it)) {
                Some(value) => {
                    variables.insert(name, (at.index(index).key("value"), value.to_owned()))
                }
                None => variables.remove(&name),
            };
        }
        let is_its = |name| containers.len() == 1 || container.name.as_ref() == Some(name);
        let is_named = feasibility.labels().get(FUNCTION_LABEL).is_some_and(is_its);
        let is_certain = is_named || variables.contains_key("fprocess");
        let is_likely = variables.contains_key(WRITE_TIMEOUT)
            && !PLATFORM_VARIABLES.iter().any(|it| variables.contains_key(*it));
        (is_certain || is_likely).then(|| Function {
            title: String::new(),
            variables,
            is_certain,
            is_template: true,
            names_queue: subject
                .object_and_template()
                .any(|it| it["metadata"]["annotations"].get(QUEUE_ANNOTATION).is_some()),
            stop: stop(feasibility, Some(container)),
        })
    };
    containers.iter().enumerate().filter_map(function).collect()
}

/// Runs the pod that OpenFaaS would make through admission.
fn described(subject: &Subject, function: &openfaas::Function) -> Function {
    let known = |all: &BTreeMap<String, Setting>| -> BTreeMap<String, (FieldPath, String)> {
        all.iter()
            .filter_map(|(key, it)| Some((key.clone(), (it.at.clone(), it.text.clone().ok()?))))
            .collect()
    };
    let map = |all| known(all).into_iter().map(|(key, (_, text))| (key, text)).collect::<Value>();
    let name = function.name.text.as_deref().unwrap_or_default();
    let variables = known(&function.environment);
    let namespace = function.namespace.as_ref().and_then(|it| it.text.as_deref().ok());
    let namespace = namespace.unwrap_or(FUNCTION_NAMESPACE);
    let mut labels = map(&function.labels);
    labels[FUNCTION_LABEL] = name.into();
    let env: Vec<_> =
        variables.iter().map(|(name, (_, value))| json!({"name": name, "value": value})).collect();
    let pod = json!({
        "metadata": {"name": name, "namespace": namespace, "labels": labels, "annotations": map(&function.annotations)},
        "spec": {"containers": [{"name": name, "env": env}]},
    });
    let feasibility = subject
        .context
        .known_cluster
        .of(Kind::Pod, pod.to_string().as_bytes())
        .ok()
        .and_then(|mut it| it.pop());
    Function {
        title: if subject.object.is_typed() { String::new() } else { format!("function {name}: ") },
        variables,
        is_certain: true,
        is_template: false,
        names_queue: function.annotations.contains_key(QUEUE_ANNOTATION),
        stop: feasibility.and_then(|it| stop(&it, it.spec().containers.iter().flatten().next())),
    }
}
