//! How a pod stops: its preStop hooks, and a grace period that covers them and the longest request.

use berth_api::{
    Duration,
    limits::SECONDS,
    profile::{Termination, TerminationPreset},
};
use k8s_openapi::api::core::v1::SleepAction;

use super::{HookLength, Merger, SidecarSupport, hook_length, sidecar, watchdog};
use crate::{
    admission::outcome::{NoSidecar, WarningReason},
    model::{
        pod::{Container, LifecycleHandler, PodSpec},
        selector::Labels,
    },
    policy::{idle::IdleWait, load::LoadRules, profile::Profile},
};

/// Time for the process to exit once its last request has ended.
const MARGIN: Duration = Duration::from_secs(5);

/// How long `waitForIdle` lets requests go on arriving, without a `preStopDelay`. It comes out of
/// the margin, so that a pod's grace period is the same with and without the sidecar.
const DEFAULT_DELAY: Duration = Duration::from_secs(3);

/// What the margin leaves after that.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// The time for requests where the longest is not known: what the default grace period has for them.
const DEFAULT_WAIT: Duration = Duration::from_secs(25);

/// The one of a pod's profiles whose `termination` it gets.
pub fn termination_profile<'a>(profiles: &[&'a Profile]) -> Option<&'a Profile> {
    profiles.iter().copied().rfind(|profile| profile.settings.termination.is_some())
}

pub(super) fn apply(
    merger: &mut Merger,
    spec: &mut PodSpec,
    labels: &Labels,
    support: Result<&SidecarSupport, NoSidecar>,
) {
    let Some((profile, settings)) =
        merger.last("termination", |it| it.settings.termination.as_ref())
    else {
        return;
    };
    let mut report = GraceReport::default();
    let delay = settings.pre_stop_delay;
    let load = merger.profiles.iter().rev().find_map(|it| it.load()).cloned();
    let gauge = load.or_else(|| settings.preset.and_then(|_| LoadRules::of_watchdog()));
    let mut new_sidecar = None;
    if settings.waits_for_idle() && spec.sidecar().is_none() {
        match sidecar::prepare(spec, labels, delay, gauge.as_deref(), support) {
            Ok(prepared) => new_sidecar = Some(prepared),
            Err(why) => report.reasons.push(WarningReason::NoSidecar(why)),
        }
    }
    let is_held = new_sidecar.is_some() || settings.waits_for_idle() && spec.sidecar().is_some();

    // Containers stop side by side, so the slowest one decides.
    let containers = spec.containers.as_deref_mut().unwrap_or_default();
    let times = longest_requests(containers, labels, settings, &mut report);
    let longest = times.iter().map(|it| it.request).max().unwrap_or_default();
    let at_least = if is_held && longest == Duration::ZERO { DEFAULT_WAIT } else { Duration::ZERO };
    let stopping = containers.iter_mut().zip(&times).map(|(container, time)| {
        pre_stop(container, delay, is_held, &mut report) + time.idling + time.request.max(at_least)
    });
    let slowest = stopping.max();
    let sidecars = spec.init_containers.iter().flatten();
    let hooks = sidecars.filter_map(|it| {
        let hook = it.lifecycle.as_ref()?.pre_stop.as_ref()?;
        Some(allowance(hook, it.name.as_deref(), delay, &mut report))
    });
    let needed = (hooks.chain(slowest).max().unwrap_or_default() + MARGIN).ceil_secs();

    let max = settings.max_grace_period;
    let own = spec.grace_seconds();
    // A process that has drained exits by itself, so too much time costs less than too little.
    let wanted = if report.is_request_unbounded { i64::MAX } else { needed };
    let granted = own.max(wanted.min(max.ceil_secs()));
    if granted > own {
        spec.termination_grace_period_seconds = Some(granted);
        report.changed = true;
    }
    if granted < needed {
        report.reasons.push(WarningReason::GraceCapped { needed, granted, max });
    }

    if let Some(new_sidecar) = new_sidecar {
        let delay = delay.unwrap_or(DEFAULT_DELAY);
        let is_known = longest > Duration::ZERO && !report.is_request_unbounded;
        let timeout = idle_timeout(is_known.then_some(longest), delay, granted);
        let wait = IdleWait { delay, timeout, ports: sidecar::request_ports(spec, labels), gauge };
        new_sidecar.add_to(spec, &wait);
        report.changed = true;
    }

    if report.changed {
        merger.changed(profile);
    }
    for reason in report.reasons {
        merger.warn(profile, reason);
    }
}

/// How long the sidecar waits after `delay`. The process must still get SIGTERM in time to exit.
fn idle_timeout(longest_request: Option<Duration>, delay: Duration, grace: i64) -> Duration {
    let leaving = |rest: Duration| {
        let seconds = grace.saturating_sub((delay + rest).ceil_secs());
        Duration::from_secs(seconds.try_into().unwrap_or_default())
            .min(Duration::from_secs(SECONDS))
    };
    longest_request.map_or_else(|| leaving(MARGIN), |longest| longest.min(leaving(EXIT_TIME)))
}

/// How long a container may take after SIGTERM.
#[derive(Clone, Copy, Default)]
pub(super) struct StopTime {
    /// The time for which it goes on taking requests.
    pub(super) idling: Duration,
    pub(super) request: Duration,
}

impl StopTime {
    pub(super) fn of_request(request: Duration) -> Self {
        Self { idling: Duration::ZERO, request }
    }
}

/// What working out a grace period did and found.
#[derive(Default)]
pub(super) struct GraceReport {
    pub(super) changed: bool,
    /// Whether the longest request is in a variable that cannot be seen, and there is no fallback.
    pub(super) is_request_unbounded: bool,
    pub(super) reasons: Vec<WarningReason>,
}

/// What a pod's spec shows of an environment variable that holds a duration.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Variable {
    Is(Duration),
    Unset,
    /// It is set, but not to a duration.
    Invalid,
    /// Its value is settled only when the container starts.
    Hidden,
}

impl Variable {
    /// Reads a variable, and reports one that is invalid or hidden.
    pub(super) fn read(container: &Container, name: &str, report: &mut GraceReport) -> Self {
        let variable = Self::peek(container, name);
        let names = || (container_name(container), name.to_owned());
        match variable {
            Self::Invalid => {
                let (container, variable) = names();
                report.reasons.push(WarningReason::VariableInvalid { container, variable });
            }
            Self::Hidden => {
                let (container, variable) = names();
                report.reasons.push(WarningReason::VariableHidden { container, variable });
            }
            Self::Is(_) | Self::Unset => {}
        }
        variable
    }

    fn peek(container: &Container, name: &str) -> Self {
        // Any entry wins over envFrom.
        let Some(entry) = container.variable(name) else {
            let has_env_from = container.env_from.iter().flatten().next().is_some();
            return if has_env_from { Self::Hidden } else { Self::Unset };
        };
        let value = entry.value.as_deref().unwrap_or_default();
        if entry.value_from.is_some() || value.contains("$(") {
            return Self::Hidden;
        }
        value.parse().map_or(Self::Invalid, Self::Is)
    }

    pub(super) fn duration(self) -> Option<Duration> {
        match self {
            Self::Is(duration) => Some(duration),
            _ => None,
        }
    }
}

pub(super) fn container_name(container: &Container) -> String {
    container.name.clone().unwrap_or_default()
}

/// How long each container may go on working after SIGTERM.
fn longest_requests(
    containers: &mut [Container],
    labels: &Labels,
    settings: &Termination,
    report: &mut GraceReport,
) -> Vec<StopTime> {
    let fallback = settings.longest_request;
    match (settings.preset, &settings.longest_request_env) {
        (Some(TerminationPreset::OpenFaaS), _) => {
            watchdog::longest_requests(containers, labels, fallback, report)
        }
        (None, Some(name)) => {
            let variables: Vec<_> =
                containers.iter().map(|it| Variable::read(it, name, report)).collect();
            let nowhere = variables.iter().all(|variable| *variable == Variable::Unset);
            if nowhere && fallback.is_none() {
                report.reasons.push(WarningReason::VariableMissing { variable: name.clone() });
            }
            report.is_request_unbounded = fallback.is_none()
                && variables.contains(&Variable::Hidden)
                && variables.iter().all(|variable| variable.duration().is_none());
            let longest = |variable| match variable {
                Variable::Is(duration) => duration,
                // A container without the variable is a sidecar, unless none has it.
                Variable::Unset if !nowhere => Duration::ZERO,
                _ => fallback.unwrap_or_default(),
            };
            variables.into_iter().map(longest).map(StopTime::of_request).collect()
        }
        (None, None) => vec![StopTime::of_request(fallback.unwrap_or_default()); containers.len()],
    }
}

/// How long a container's preStop hook takes, after giving it the profile's if it has none.
fn pre_stop(
    container: &mut Container,
    delay: Option<Duration>,
    is_held: bool,
    report: &mut GraceReport,
) -> Duration {
    let seconds = delay.unwrap_or_default().ceil_secs();
    match container.pre_stop() {
        Some(hook) if hook.waits_for_idle() => {}
        Some(hook) => {
            if is_held {
                report
                    .reasons
                    .push(WarningReason::NotHeld { container: container_name(container) });
            }
            return allowance(hook, container.name.as_deref(), delay, report);
        }
        None if is_held || seconds > 0 => {
            let sleep = Some(SleepAction { seconds });
            let hook = if is_held {
                sidecar::hook()
            } else {
                LifecycleHandler { sleep, ..LifecycleHandler::default() }
            };
            container.lifecycle.get_or_insert_default().pre_stop = Some(hook);
            report.changed = true;
        }
        None => {}
    }
    Duration::from_secs(seconds.unsigned_abs())
}

/// The time to allow for a container's own hook. Where its length cannot be read, `delay` is that.
fn allowance(
    hook: &LifecycleHandler,
    container: Option<&str>,
    delay: Option<Duration>,
    report: &mut GraceReport,
) -> Duration {
    let HookLength { at_least, is_exact } = hook_length(hook);
    if !is_exact && delay.is_none() {
        let container = container.unwrap_or_default().to_owned();
        report.reasons.push(WarningReason::PreStopUnknown { container });
    }
    if is_exact { at_least } else { at_least.max(delay.unwrap_or_default()) }
}
