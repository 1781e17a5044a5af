//! OpenFaaS functions, each of which becomes a profile if it asks for anything.

use berth_api::{Duration, profile::default_max_grace_period};
use berth_core::{
    admission::merge::{FUNCTION_LABEL, HEALTHCHECK_INTERVAL, WRITE_TIMEOUT},
    model::field_path::FieldPath,
    policy::load::LIMIT_VARIABLE,
};
use serde_json::{Map, Value, json};

use super::{Conversion, Options, only};
use crate::{
    Object,
    openfaas::{self, EXEC_TIMEOUT, FUNCTION_FIELDS, FUNCTION_NAMESPACE, Function, Setting},
};

const SCALE: &str = "com.openfaas.scale.";

/// More than a profile adds to the longest call.
const MARGIN: Duration = Duration::from_secs(60);

/// The most replicas that the Community Edition's licence allows.
const COMMUNITY_REPLICAS: u32 = 5;

pub(super) fn convert(object: &Object, options: Options, out: &mut Conversion) -> bool {
    let functions = openfaas::functions(object, options.environment);
    for function in &functions {
        Converter { object, function, out }.profile(options);
    }
    !functions.is_empty()
}

struct Converter<'a> {
    object: &'a Object<'a>,
    function: &'a Function,
    out: &'a mut Conversion,
}

impl<'a> Converter<'a> {
    fn drop_setting(&mut self, at: &FieldPath, why: impl std::fmt::Display) {
        self.out.lost.push(self.object.say_of_field(at, why));
    }

    fn text(&mut self, setting: &'a Setting) -> Option<&'a str> {
        let report = |why| self.out.errors.push(self.object.say_of_field(&setting.at, why));
        setting.text.as_deref().map_err(report).ok()
    }

    fn number(&mut self, setting: Option<&'a Setting>) -> Option<u32> {
        let setting = setting?;
        let text = self.text(setting)?;
        let number = text.trim().parse().ok();
        if number.is_none() && !text.is_empty() {
            self.drop_setting(&setting.at, format_args!("{text:?} is not a whole number"));
        }
        number
    }

    fn profile(&mut self, options: Options) {
        let function = self.function;
        for at in &function.misshapen {
            self.out.errors.push(self.object.say_of_field(at, "must be a map of names to values"));
        }
        for (key, meant) in openfaas::typos(self.object.get(&function.at), &FUNCTION_FIELDS) {
            let why = format!("unknown field; did you mean {meant}?");
            self.drop_setting(&function.at.key(key), why);
        }
        for (_, label) in function.profile_labels() {
            self.drop_setting(
                &label.at,
                format_args!("this {}; move it to annotations", openfaas::PROFILE_LABEL_ADVICE),
            );
        }
        let mut settings = self.constraints();
        settings.extend(self.termination().map(|it| ("termination".to_owned(), it)));
        settings.extend(self.load().map(|it| ("load".to_owned(), it)));
        let Some(name) = self.text(&function.name) else { return };
        if settings.is_empty() {
            return;
        }
        let usual = options.namespace.unwrap_or(FUNCTION_NAMESPACE);
        let namespace = function.namespace.as_ref().and_then(|it| self.text(it)).unwrap_or(usual);
        let mut spec = json!({"namespaceSelector": only(namespace), "podSelector": {"matchLabels": {FUNCTION_LABEL: name}}});
        settings.into_iter().for_each(|(key, value)| spec[key] = value);
        // Profiles have no namespace, and OpenFaaS tells functions apart in the same way.
        self.out.add_profile(&format!("{name}.{namespace}"), spec, self.object, &function.at);
    }

    fn constraints(&mut self) -> Map<String, Value> {
        let (mut equal, mut unequal) = (Map::new(), Vec::new());
        for setting in &self.function.constraints {
            let Some(text) = self.text(setting) else { continue };
            let parts =
                ["!=", "==", "="].into_iter().find_map(|it| Some((text.split_once(it)?, it)));
            let Some(((key, value), operator)) = parts else {
                self.drop_setting(&setting.at, format_args!("{text:?} is not key=value"));
                continue;
            };
            let value = value.trim();
            let Some(key) = label(key.trim()) else {
                let why = "this is Docker Swarm's, and no label of a Kubernetes node";
                self.drop_setting(&setting.at, why);
                continue;
            };
            if operator == "!=" {
                unequal.push(json!({"key": key, "operator": "NotIn", "values": [value]}));
            } else if let Some(earlier) = equal.insert(key.to_owned(), value.into())
                && earlier != value
            {
                let why = format!("this replaces the earlier value {earlier}");
                self.drop_setting(&setting.at, why);
            }
        }
        let mut settings = Map::new();
        if !equal.is_empty() {
            settings.insert("nodeSelector".to_owned(), equal.into());
        }
        if !unequal.is_empty() {
            let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": unequal}]}});
            settings.insert("affinity".to_owned(), json!({"nodeAffinity": required}));
        }
        settings
    }

    /// The profile reads `write_timeout` from each pod, so it follows later changes.
    fn termination(&mut self) -> Option<Value> {
        let environment = &self.function.environment;
        let mut duration = |name: &str| {
            let setting = environment.get(name)?;
            let text = self.text(setting).filter(|it| !it.is_empty())?;
            let duration = text.parse::<Duration>().ok();
            if duration.is_none() {
                let why = format!("the watchdog ignores {text:?}; write it as 600 or 10m");
                self.drop_setting(&setting.at, why);
            }
            duration
        };
        let [write, exec, interval] =
            [WRITE_TIMEOUT, EXEC_TIMEOUT, HEALTHCHECK_INTERVAL].map(&mut duration);
        let mut termination = match (write, exec.filter(|it| *it > Duration::ZERO)) {
            // Then write_timeout is likely to be set in the image.
            (None, Some(exec)) => json!({"preset": "OpenFaaS", "longestRequest": exec}),
            _ if write.or(interval).is_some() || self.function.has_environment_file => {
                json!({"preset": "OpenFaaS"})
            }
            _ => return None,
        };
        let needed = write.or(exec).unwrap_or_default() + interval.unwrap_or_default() + MARGIN;
        if needed > default_max_grace_period() {
            termination["maxGracePeriod"] = json!(needed);
        }
        Some(termination)
    }

    fn load(&mut self) -> Option<Value> {
        let function = self.function;
        let label = |name: &str| function.labels.get(&format!("{SCALE}{name}"));
        let limit = self.number(function.environment.get(LIMIT_VARIABLE)).filter(|it| *it > 0);
        let [min, max] = ["min", "max"].map(|it| self.number(label(it)));
        let by_calls = label("type").and_then(|it| self.text(it)) == Some("capacity");
        let target =
            if by_calls { self.number(label("target")).filter(|it| *it > 0) } else { None };
        // A factor of 0 is how OpenFaaS is told not to scale.
        let is_fixed =
            min.unwrap_or(1) >= max.unwrap_or(u32::MAX) || self.number(label("factor")) == Some(0);
        let scales = limit.or(target).is_some() && !is_fixed;

        for (key, setting) in &function.labels {
            let Some(name) = key.strip_prefix(SCALE) else { continue };
            let why = match name {
                "min" if min == Some(0) => "Berth keeps at least one replica",
                "zero" | "zero-duration"
                    if label("zero").is_some_and(|it| it.text.as_deref() == Ok("true")) =>
                {
                    "Berth does not scale to zero"
                }
                "zero" | "zero-duration" => continue,
                _ if is_fixed => continue,
                "min" | "max" if scales => continue,
                "type" | "target" if target.is_some() => continue,
                "min" | "max" => {
                    "Berth scales on calls in flight; set max_inflight, or a target of type capacity"
                }
                _ => "Berth scales only on calls in flight, to a whole number for each pod",
            };
            self.drop_setting(&setting.at, why);
        }
        if !scales {
            return limit.map(|_| json!({"preset": "OpenFaaS"}));
        }
        let min = min.unwrap_or(1).max(1);
        let max = max.unwrap_or(COMMUNITY_REPLICAS).max(min);
        if max > COMMUNITY_REPLICAS {
            let message = format_args!(
                "{}: more than {COMMUNITY_REPLICAS} replicas need a paid edition of OpenFaaS",
                function.at
            );
            self.out.notes.push(self.object.say(&function.at.key("labels"), message));
        }
        let mut autoscale = json!({"minReplicas": min, "maxReplicas": max});
        if let Some(target) = target {
            autoscale["targetInFlight"] = target.into();
        }
        Some(json!({"preset": "OpenFaaS", "autoscale": autoscale}))
    }
}

/// The node label for a constraint's key. Old stacks were written for Docker Swarm.
fn label(key: &str) -> Option<&str> {
    match key {
        "node.platform.os" => Some("kubernetes.io/os"),
        "node.hostname" => Some(berth_core::model::node::HOSTNAME_LABEL),
        "node.role" | "node.id" | "node.platform.arch" => None,
        _ => Some(key.strip_prefix("node.labels.").unwrap_or(key)),
    }
}
