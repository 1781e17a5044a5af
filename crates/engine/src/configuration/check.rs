//! What can be known to be wrong with a `v1` configuration without running it.

use std::{collections::BTreeSet, ops::RangeInclusive};

use berth_api::{Duration, scheduler::Fate};

use super::{
    Extender, Log, Reader, Release, args,
    model::{ALL, Profile, Settings},
    plugins::{BuiltIn, Point, Removed},
};
use crate::{
    field_path::FieldPath,
    words::{is_within, list, suggestion},
};

const CONTENT_TYPES: [&str; 2] = ["application/vnd.kubernetes.protobuf", "application/json"];

impl Log {
    pub(super) fn within(
        &mut self,
        value: Option<impl Into<i64>>,
        range: RangeInclusive<i64>,
        at: &FieldPath,
    ) {
        if value.is_some_and(|value| !range.contains(&value.into())) {
            match range.into_inner() {
                (least, i64::MAX) => self.refuse(at, format_args!("must be at least {least}")),
                (least, most) => {
                    self.refuse(at, format_args!("must be between {least} and {most}"));
                }
            }
        }
    }
}

pub(super) fn all(settings: &Settings, log: &mut Log) {
    log.within(settings.parallelism, 1..=i64::MAX, &FieldPath::of(&["parallelism"]));
    log.within(
        settings.percentage_of_nodes_to_score,
        0..=100,
        &FieldPath::of(&["percentageOfNodesToScore"]),
    );
    let first_pause = settings.pod_initial_backoff_seconds.unwrap_or(1);
    log.within(Some(first_pause), 1..=i64::MAX, &FieldPath::of(&["podInitialBackoffSeconds"]));
    let longest_pause = settings.pod_max_backoff_seconds.or(Some(10));
    log.within(longest_pause, first_pause..=i64::MAX, &FieldPath::of(&["podMaxBackoffSeconds"]));

    let connection = &settings.client_connection;
    log.within(connection.burst, 0..=i64::MAX, &FieldPath::of(&["clientConnection", "burst"]));
    // With another, a scheduler can become ready and yet never get its lease.
    for (key, types) in [
        ("contentType", &connection.content_type),
        ("acceptContentTypes", &connection.accept_content_types),
    ] {
        let is_known = |it: &str| it.is_empty() || CONTENT_TYPES.contains(&it.trim());
        let holds = types.as_ref().is_none_or(|it| {
            if key == "contentType" { is_known(it) } else { it.split(',').all(is_known) }
        });
        log.require(
            holds,
            &FieldPath::of(&["clientConnection", key]),
            format_args!("must be {}", CONTENT_TYPES.join(" or ")),
        );
    }
    // The scheduler would start well on its burst, and then all but stop.
    let qps = connection.qps.as_ref().and_then(serde_json::Number::as_f64).unwrap_or_default();
    log.require(
        qps <= 0.0 || qps >= 1.0,
        &FieldPath::of(&["clientConnection", "qps"]),
        "must be at least 1",
    );

    log.require(
        settings.profiles.len() <= 1 || log.reader == Reader::Scheduler,
        &FieldPath::of(&["profiles"]),
        "must have at most one entry, since a policy is one scheduler; give each other profile a \
         SchedulerPolicy of its own",
    );
    let mut names = BTreeSet::new();
    for (index, it) in settings.profiles.iter().enumerate() {
        let at = FieldPath::of(&["profiles"]).index(index);
        let is_named = it.scheduler_name.as_ref().is_some_and(|name| names.insert(name));
        let is_apart = is_named || settings.profiles.len() == 1 || log.reader == Reader::Berth;
        log.require(
            is_apart,
            &at.key("schedulerName"),
            "each of several profiles needs a name of its own",
        );
        profile(it, &at, log);
    }
    for (index, it) in settings.extenders.iter().enumerate() {
        extender(it, &FieldPath::of(&["extenders"]).index(index), log);
    }
    let binders = settings.extenders.iter().filter(|it| it.binds()).count();
    log.require(binders <= 1, &FieldPath::of(&["extenders"]), "only one may have a bindVerb");
}

fn profile(profile: &Profile, at: &FieldPath, log: &mut Log) {
    log.within(profile.percentage_of_nodes_to_score, 0..=100, &at.key("percentageOfNodesToScore"));
    let points = Point::KNOWN.map(|it| it.to_string());
    for (point, set) in &profile.plugins {
        let at = at.key("plugins").key(&point.to_string());
        if let Point::Unknown(key) = point {
            log.unknown(key, points.iter().map(String::as_str), &at);
            continue;
        }
        for (index, plugin) in set.enabled.iter().enumerate() {
            let at = at.key("enabled").index(index);
            let is_repeat = set.enabled.iter().take(index).any(|it| it.name == plugin.name);
            log.require(
                !is_repeat,
                &at,
                format_args!("{} is enabled twice; remove one", plugin.name),
            );
            enabled(&plugin.name, point, &at, log);
        }
        for (index, plugin) in set.disabled.iter().enumerate() {
            if plugin.name != ALL && Removed::named(&plugin.name).is_none() {
                mentioned(&plugin.name, profile, &at.key("disabled").index(index), log);
            }
        }
    }
    for (index, config) in profile.plugin_config.iter().enumerate() {
        let (name, at) = (&config.name, at.key("pluginConfig").index(index));
        let is_repeat = profile.plugin_config.iter().take(index).any(|it| it.name == *name);
        log.require(!is_repeat, &at, format_args!("{name} is configured twice; join the two"));
        match BuiltIn::named(name) {
            Some(plugin) => args::check(plugin, &config.args, &at.key("args"), log),
            None if is_removed(name, &at, log) => {}
            None => mentioned(name, profile, &at, log),
        }
    }
    essentials(profile, &at.key("plugins"), log);
}

/// Whether a plugin is one of those that were removed. It is refused if this release lacks it.
fn is_removed(name: &str, at: &FieldPath, log: &mut Log) -> bool {
    let removed = Removed::named(name);
    if let Some(removed) = removed.filter(|it| it.since <= log.release) {
        log.refuse(at, format_args!("plugin {name} {removed}"));
    }
    removed.is_some()
}

/// The built-in plugin that a name differs from by a slip of one key.
fn misspelt(name: &str) -> Option<&'static str> {
    let is_near = |it: &&str| is_within(1, it, name);
    BuiltIn::ALL.iter().map(|it| it.name()).find(is_near)
}

fn enabled(name: &str, point: &Point, at: &FieldPath, log: &mut Log) {
    if let Some(plugin) = BuiltIn::named(name) {
        log.require(
            *point == Point::Multi
                || plugin.points().contains(point)
                || log.release > Release::KNOWN,
            at,
            format_args!(
                "{name} has no {point} step; it has {}",
                list(plugin.points(), usize::MAX)
            ),
        );
    } else if name.is_empty() || name == ALL {
        log.refuse(at, "must name one plugin");
    } else if let Some(meant) = misspelt(name) {
        log.refuse(at, format_args!("there is no plugin {name}; did you mean {meant}?"));
    } else if !is_removed(name, at, log) {
        // The scheduler may be a build with plugins of its own.
        let hint = suggestion(name, BuiltIn::ALL.iter().map(|it| it.name()));
        log.note(
            Fate::Unchecked,
            at,
            format_args!("the official kube-scheduler has no plugin {name}{hint}"),
        );
    }
}

/// kube-scheduler silently ignores a plugin that it does not run, where it is disabled or configured.
fn mentioned(name: &str, profile: &Profile, at: &FieldPath, log: &mut Log) {
    let is_enabled = profile.plugins.values().flat_map(|it| &it.enabled).any(|it| it.name == name);
    if is_enabled || BuiltIn::named(name).is_some() {
        return;
    }
    if name.is_empty() {
        log.refuse(at, "must name one plugin");
    } else if let Some(meant) = misspelt(name) {
        log.refuse(at, format_args!("there is no plugin {name}; did you mean {meant}?"));
    } else {
        let hint = suggestion(name, BuiltIn::ALL.iter().map(|it| it.name()));
        let message =
            format!("{name} is neither built in nor enabled, so this may do nothing{hint}");
        log.note(Fate::Unchecked, at, message);
    }
}

/// The steps without which no pod is placed.
fn essentials(profile: &Profile, at: &FieldPath, log: &mut Log) {
    for (plugin, point) in
        [(BuiltIn::PrioritySort, Point::QueueSort), (BuiltIn::DefaultBinder, Point::Bind)]
    {
        let sets = [&point, &Point::Multi].into_iter().filter_map(|it| profile.plugins.get(it));
        let may_have_other =
            sets.flat_map(|it| &it.enabled).any(|it| BuiltIn::named(&it.name).is_none());
        log.require(
            profile.runs(plugin, &point) || may_have_other,
            at,
            format_args!("at least one {point} plugin is needed; enable {}", plugin.name()),
        );
    }
    // kube-scheduler starts without these, reports itself healthy, and then fails every pod.
    for (plugin, step, earlier) in unprepared(profile, log.release) {
        let name = plugin.name();
        log.refuse(at, format_args!("{name} runs at {step} but not at {earlier}, which would fail every pod; enable or disable both"));
    }
}

/// Each plugin that runs at a step, but not at an earlier one that it depends on.
pub(super) fn unprepared(
    profile: &Profile,
    release: Release,
) -> Vec<(BuiltIn, &'static Point, &'static Point)> {
    let broken = |&plugin: &BuiltIn| {
        let mut steps: Vec<_> = plugin
            .dependencies()
            .iter()
            .filter(|(step, earlier)| profile.runs(plugin, step) && !profile.runs(plugin, earlier))
            .map(|(step, earlier)| (plugin, step, earlier))
            .collect();
        steps.dedup_by_key(|(.., earlier)| *earlier);
        steps
    };
    // Before this release its feature gate is off, and it does nothing.
    let is_on = |it: &&BuiltIn| **it != BuiltIn::DynamicResources || release >= Release(34);
    BuiltIn::ALL.iter().filter(is_on).flat_map(broken).collect()
}

fn extender(extender: &Extender, at: &FieldPath, log: &mut Log) {
    let url = extender.url_prefix.split_once("://");
    log.require(
        matches!(url, Some(("http" | "https", rest)) if !rest.is_empty()),
        &at.key("urlPrefix"),
        "must be an http:// or https:// address",
    );
    if extender.prioritize_verb.as_ref().is_some_and(|it| !it.is_empty()) {
        log.within(extender.weight.or(Some(0)), 1..=i64::MAX, &at.key("weight"));
    }
    let has_unit = |it: &String| {
        it == "0" || it.ends_with(char::is_alphabetic) && it.parse::<Duration>().is_ok()
    };
    log.require(
        extender.http_timeout.as_ref().is_none_or(has_unit),
        &at.key("httpTimeout"),
        "must be a duration, such as 5s",
    );
    log.require(
        extender.timeout().is_none_or(|it| it.as_millis() >= 10),
        &at.key("httpTimeout"),
        "must be at least 10ms; a number in a legacy Policy is nanoseconds",
    );
    let tls = &extender.tls_config;
    for (part, file) in [("cert", &tls.cert_file), ("key", &tls.key_file), ("ca", &tls.ca_file)] {
        log.require(
            file.as_ref().is_none_or(String::is_empty) || log.reader == Reader::Scheduler,
            &at.key("tlsConfig").key(&format!("{part}File")),
            format_args!("a policy cannot name files; put the content in {part}Data, in base64"),
        );
    }
}
