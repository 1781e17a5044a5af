//! What can be known to be wrong with a `v1` configuration without running it.

use std::{collections::BTreeSet, ops::RangeInclusive};

use berth_api::{Duration, scheduler::NoteType};
use berth_core::model::{
    field_path::FieldPath,
    release::Release,
    spec::is_label_key,
    text::{is_within, list, suggestion},
};

use super::{
    Consumer, Diagnostics, Extender, args,
    model::{ALL, LeaderElection, PluginSet, Profile, SchedulerConfig},
    plugins::{BuiltIn, ExtensionPoint, Removed},
};

const CONTENT_TYPES: [&str; 2] = ["application/vnd.kubernetes.protobuf", "application/json"];

impl Diagnostics {
    pub(super) fn within(
        &mut self,
        value: Option<impl Into<i64>>,
        range: RangeInclusive<i64>,
        at: &FieldPath,
    ) {
        if value.is_some_and(|value| !range.contains(&value.into())) {
            let message = match range.into_inner() {
                (least, i64::MAX) => format!("must be at least {least}"),
                (least, most) => format!("must be between {least} and {most}"),
            };
            self.refuse(at, message);
        }
    }

    /// Reads a duration as Go does, which needs a unit.
    pub(super) fn duration(&mut self, written: Option<&str>, at: &FieldPath) -> Option<Duration> {
        let text = written?;
        let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
        let duration = text.parse().ok().filter(|_| has_unit);
        self.require(duration.is_some(), at, "must be a duration, such as 5s");
        duration
    }
}

pub(super) fn all(settings: &SchedulerConfig, diagnostics: &mut Diagnostics) {
    let at = |key| FieldPath::of(&[key]);
    diagnostics.within(settings.parallelism, 1..=i64::MAX, &at("parallelism"));
    let percentage = settings.percentage_of_nodes_to_score;
    diagnostics.within(percentage, 0..=100, &at("percentageOfNodesToScore"));
    let initial_backoff = settings.pod_initial_backoff_seconds.unwrap_or(1);
    diagnostics.within(Some(initial_backoff), 1..=i64::MAX, &at("podInitialBackoffSeconds"));
    let max_backoff = settings.pod_max_backoff_seconds.or(Some(10));
    diagnostics.within(max_backoff, initial_backoff..=i64::MAX, &at("podMaxBackoffSeconds"));

    let connection = &settings.client_connection;
    diagnostics.within(connection.burst, 0..=i64::MAX, &at("clientConnection").key("burst"));
    // With another, a scheduler can become ready and yet never get its lease.
    for (key, types) in [
        ("contentType", &connection.content_type),
        ("acceptContentTypes", &connection.accept_content_types),
    ] {
        let is_known = |it: &str| it.is_empty() || CONTENT_TYPES.contains(&it.trim());
        let holds = types.as_ref().is_none_or(|it| {
            if key == "contentType" { is_known(it) } else { it.split(',').all(is_known) }
        });
        let message = format_args!("must be {}", CONTENT_TYPES.join(" or "));
        diagnostics.require(holds, &at("clientConnection").key(key), message);
    }
    // The scheduler would start well on its burst, and then all but stop.
    let qps = connection.qps.as_ref().and_then(serde_json::Number::as_f64).unwrap_or_default();
    if qps > 0.0 && qps < 1.0 {
        diagnostics.refuse(&at("clientConnection").key("qps"), "must be at least 1");
    }

    diagnostics.require(
        settings.profiles.len() <= 1 || diagnostics.consumer == Consumer::Scheduler,
        &at("profiles"),
        "must have at most one entry, since a policy is one scheduler; give each other profile a \
         SchedulerPolicy of its own",
    );
    let mut names = BTreeSet::new();
    for (index, it) in settings.profiles.iter().enumerate() {
        let at = at("profiles").index(index);
        let is_named = it.scheduler_name.as_ref().is_some_and(|name| names.insert(name));
        if !is_named && settings.profiles.len() > 1 && diagnostics.consumer == Consumer::Scheduler {
            let message = "each of several profiles needs a name of its own";
            diagnostics.refuse(&at.key("schedulerName"), message);
        }
        profile(it, &at, diagnostics);
    }
    // Berth replaces a policy's name and its lease.
    if diagnostics.consumer == Consumer::Scheduler {
        profiles_together(&settings.profiles, diagnostics);
        leader_election(&settings.leader_election, &at("leaderElection"), diagnostics);
    }
    managed_resources(&settings.extenders, diagnostics);
    for (index, it) in settings.extenders.iter().enumerate() {
        extender(it, &at("extenders").index(index), diagnostics);
    }
    let binders = settings.extenders.iter().filter(|it| it.binds()).count();
    diagnostics.require(binders <= 1, &at("extenders"), "only one may have a bindVerb");
}

fn profiles_together(profiles: &[Profile], diagnostics: &mut Diagnostics) {
    let unset = PluginSet::default();
    let sorts: Vec<_> = profiles
        .iter()
        .map(|it| it.plugins.get(&ExtensionPoint::QueueSort).unwrap_or(&unset))
        .collect();
    for (index, (profile, sort)) in profiles.iter().zip(&sorts).enumerate() {
        let at = FieldPath::of(&["profiles"]).index(index);
        let is_named = profile.scheduler_name.as_deref() != Some("");
        diagnostics.require(
            is_named,
            &at.key("schedulerName"),
            "must not be empty; name the scheduler",
        );
        let at = at.key("plugins").key("queueSort");
        diagnostics.require(sort.enabled.len() <= 1, &at, "may enable only one plugin");
        diagnostics.require(
            sorts.first() == Some(sort),
            &at,
            "must be written the same in every profile, as they share one queue",
        );
    }
}

fn leader_election(election: &LeaderElection, at: &FieldPath, diagnostics: &mut Diagnostics) {
    let [lease, deadline, retry] = [
        ("leaseDuration", &election.lease_duration, 15),
        ("renewDeadline", &election.renew_deadline, 10),
        ("retryPeriod", &election.retry_period, 2),
    ]
    .map(|(key, written, default)| {
        let set = diagnostics.duration(written.as_deref(), &at.key(key));
        set.filter(|it| *it != Duration::ZERO).unwrap_or(Duration::from_secs(default))
    });
    if election.leader_elect == Some(false) {
        return;
    }
    diagnostics.require(
        lease > deadline,
        &at.key("leaseDuration"),
        format_args!("must be longer than renewDeadline, which is {deadline}"),
    );
    // The scheduler checks this only as it starts to run.
    diagnostics.require(
        std::time::Duration::from(deadline).as_secs_f64()
            > std::time::Duration::from(retry).as_secs_f64() * 1.2,
        &at.key("renewDeadline"),
        format_args!("must be more than 1.2 times retryPeriod, which is {retry}"),
    );
    diagnostics.require(
        matches!(election.resource_lock.as_deref(), None | Some("" | "leases"))
            || diagnostics.release < Release(28),
        &at.key("resourceLock"),
        "must be leases",
    );
}

fn managed_resources(extenders: &[Extender], diagnostics: &mut Diagnostics) {
    let mut seen = BTreeSet::new();
    for (index, extender) in extenders.iter().enumerate() {
        let at = FieldPath::of(&["extenders"]).index(index).key("managedResources");
        for (index, name) in extender.managed_resources.iter().map(|it| &it.name).enumerate() {
            let at = at.index(index).key("name");
            let is_extended = is_label_key(name)
                && name.contains('/')
                && !name.contains("kubernetes.io/")
                && !name.starts_with("requests.");
            diagnostics.require(
                is_extended,
                &at,
                "must be an extended resource, such as example.com/gpu",
            );
            diagnostics.require(
                seen.insert(name),
                &at,
                format_args!("{name} is managed twice; remove one"),
            );
        }
    }
}

fn profile(profile: &Profile, at: &FieldPath, diagnostics: &mut Diagnostics) {
    let percentage = profile.percentage_of_nodes_to_score;
    diagnostics.within(percentage, 0..=100, &at.key("percentageOfNodesToScore"));
    let points = ExtensionPoint::KNOWN.map(|it| it.to_string());
    for (point, set) in &profile.plugins {
        let at = at.key("plugins").key(&point.to_string());
        if let ExtensionPoint::Unknown(key) = point {
            diagnostics.unknown(key, points.iter().map(String::as_str), &at);
            continue;
        }
        for (index, plugin) in set.enabled.iter().enumerate() {
            let at = at.key("enabled").index(index);
            if set.enabled.iter().take(index).any(|it| it.name == plugin.name) {
                diagnostics.refuse(&at, format!("{} is enabled twice; remove one", plugin.name));
            }
            enabled(&plugin.name, point, &at, diagnostics);
        }
        for (index, plugin) in set.disabled.iter().enumerate() {
            if plugin.name != ALL && Removed::named(&plugin.name).is_none() {
                let at = at.key("disabled").index(index);
                check_mentioned(&plugin.name, profile, &at, diagnostics);
            }
        }
    }
    for (index, config) in profile.plugin_config.iter().enumerate() {
        let (name, at) = (&config.name, at.key("pluginConfig").index(index));
        if profile.plugin_config.iter().take(index).any(|it| it.name == *name) {
            diagnostics.refuse(&at, format_args!("{name} is configured twice; join the two"));
        }
        match BuiltIn::named(name) {
            Some(plugin) => args::check(plugin, &config.args, &at.key("args"), diagnostics),
            None if is_removed(name, &at, diagnostics) => {}
            None => check_mentioned(name, profile, &at, diagnostics),
        }
    }
    check_required_plugins(profile, &at.key("plugins"), diagnostics);
}

/// Whether a plugin is one of those that were removed. It is refused if this release lacks it.
fn is_removed(name: &str, at: &FieldPath, diagnostics: &mut Diagnostics) -> bool {
    let removed = Removed::named(name);
    if let Some(removed) = removed.filter(|it| it.since <= diagnostics.release) {
        diagnostics.refuse(at, format_args!("plugin {name} {removed}"));
    }
    removed.is_some()
}

/// Whether a name is one typo away from a built-in plugin's. If so, it is refused.
fn is_misspelt(name: &str, at: &FieldPath, diagnostics: &mut Diagnostics) -> bool {
    let meant = BuiltIn::names().find(|it| is_within(1, it, name));
    if let Some(meant) = meant {
        diagnostics.refuse(at, format_args!("there is no plugin {name}; did you mean {meant}?"));
    }
    meant.is_some()
}

fn enabled(name: &str, point: &ExtensionPoint, at: &FieldPath, diagnostics: &mut Diagnostics) {
    if let Some(plugin) = BuiltIn::named(name) {
        let has_point = *point == ExtensionPoint::Multi || plugin.points().contains(point);
        if !has_point && diagnostics.release <= Release::KNOWN {
            let points = list(plugin.points(), usize::MAX);
            diagnostics.refuse(at, format_args!("{name} has no {point} step; it has {points}"));
        }
    } else if name.is_empty() || name == ALL {
        diagnostics.refuse(at, "must name one plugin");
    } else if !is_misspelt(name, at, diagnostics) && !is_removed(name, at, diagnostics) {
        // The scheduler may be a build with plugins of its own.
        let hint = suggestion(name, BuiltIn::names());
        let message = format!("the official kube-scheduler has no plugin {name}{hint}");
        diagnostics.note(NoteType::Unchecked, at, message);
    }
}

/// kube-scheduler silently ignores a plugin that it does not run, where it is disabled or configured.
fn check_mentioned(name: &str, profile: &Profile, at: &FieldPath, diagnostics: &mut Diagnostics) {
    let is_enabled = profile.plugins.values().flat_map(|it| &it.enabled).any(|it| it.name == name);
    if is_enabled || BuiltIn::named(name).is_some() {
        return;
    }
    if name.is_empty() {
        diagnostics.refuse(at, "must name one plugin");
    } else if !is_misspelt(name, at, diagnostics) {
        let hint = suggestion(name, BuiltIn::names());
        let message =
            format!("{name} is neither built in nor enabled, so this may do nothing{hint}");
        diagnostics.note(NoteType::Unchecked, at, message);
    }
}

/// The steps without which no pod is placed.
fn check_required_plugins(profile: &Profile, at: &FieldPath, diagnostics: &mut Diagnostics) {
    for (plugin, point) in [
        (BuiltIn::PrioritySort, ExtensionPoint::QueueSort),
        (BuiltIn::DefaultBinder, ExtensionPoint::Bind),
    ] {
        let sets =
            [&point, &ExtensionPoint::Multi].into_iter().filter_map(|it| profile.plugins.get(it));
        let may_have_other =
            sets.flat_map(|it| &it.enabled).any(|it| BuiltIn::named(&it.name).is_none());
        diagnostics.require(
            profile.runs(plugin, &point) || may_have_other,
            at,
            format_args!("at least one {point} plugin is needed; enable {}", plugin.name()),
        );
    }
    // kube-scheduler starts without these, reports itself healthy, and then fails every pod.
    for (plugin, step, earlier) in missing_dependencies(profile, diagnostics.release) {
        let name = plugin.name();
        diagnostics.refuse(at, format_args!("{name} runs at {step} but not at {earlier}, which would fail every pod; enable or disable both"));
    }
}

/// Each plugin that runs at a step, but not at an earlier one that it depends on.
pub(super) fn missing_dependencies(
    profile: &Profile,
    release: Release,
) -> Vec<(BuiltIn, &'static ExtensionPoint, &'static ExtensionPoint)> {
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

fn extender(extender: &Extender, at: &FieldPath, diagnostics: &mut Diagnostics) {
    let url = extender.url_prefix.split_once("://");
    let is_http = matches!(url, Some(("http" | "https", rest)) if !rest.is_empty());
    diagnostics.require(is_http, &at.key("urlPrefix"), "must be an http:// or https:// address");
    if extender.prioritize_verb.as_ref().is_some_and(|it| !it.is_empty()) {
        diagnostics.within(extender.weight.or(Some(0)), 1..=i64::MAX, &at.key("weight"));
    }
    diagnostics.duration(extender.http_timeout.as_deref(), &at.key("httpTimeout"));
    if extender.timeout().is_some_and(|it| it.as_millis() < 10) {
        let message = "must be at least 10ms; a number in a legacy Policy is nanoseconds";
        diagnostics.refuse(&at.key("httpTimeout"), message);
    }
    let tls = &extender.tls_config;
    for (part, file) in [("cert", &tls.cert_file), ("key", &tls.key_file), ("ca", &tls.ca_file)] {
        diagnostics.require(
            file.as_ref().is_none_or(String::is_empty)
                || diagnostics.consumer == Consumer::Scheduler,
            &at.key("tlsConfig").key(&format!("{part}File")),
            format_args!("a policy cannot name files; put the content in {part}Data, in base64"),
        );
    }
}
