//! How long the OpenFaaS watchdog takes to stop.
//!
//! On SIGTERM it goes on taking calls for all of `healthcheck_interval`, even when idle, and then
//! drains for up to `write_timeout`. The interval defaults to `write_timeout`, which would keep an
//! idle pod for minutes, so Berth shortens it where the pod has not chosen one.

use berth_api::Duration;

use super::termination::{GraceReport, StopTime, Variable, container_name};
use crate::{
    admission::outcome::WarningReason,
    model::{
        pod::{Container, EnvVar},
        selector::Labels,
    },
};

/// The label that OpenFaaS gives a function's pods, with its name as the value.
pub const FUNCTION_LABEL: &str = "faas_function";
/// The variable that bounds a call.
pub const WRITE_TIMEOUT: &str = "write_timeout";
/// The variable for how long it goes on taking calls after SIGTERM.
pub const HEALTHCHECK_INTERVAL: &str = "healthcheck_interval";
/// The queue worker's variable for how long it waits before it makes a call again.
pub const ACK_WAIT: &str = "ack_wait";
/// The variables that Berth reads in a function's container.
pub const WATCHDOG_VARIABLES: [&str; 3] = [WRITE_TIMEOUT, HEALTHCHECK_INTERVAL, ACK_WAIT];
/// The bound on a call where nothing sets one.
pub const DEFAULT_WRITE_TIMEOUT: Duration = Duration::from_secs(30);
const SHORT_INTERVAL: Duration = Duration::from_secs(5);

/// The container that serves a pod's requests: the function's, or else the first.
pub fn main_container<'a>(containers: &'a [Container], labels: &Labels) -> Option<&'a Container> {
    let named = containers.iter().find(|it| is_named_by_label(it, labels));
    named.or_else(|| containers.iter().find(|it| sets_timeout(it))).or(containers.first())
}

/// OpenFaaS names the container after the function. An injected sidecar may come before it.
fn is_named_by_label(container: &Container, labels: &Labels) -> bool {
    container.name.is_some() && container.name.as_ref() == labels.get(FUNCTION_LABEL)
}

fn sets_timeout(container: &Container) -> bool {
    container.variable(WRITE_TIMEOUT).is_some()
}

/// How long each container may go on working after SIGTERM. Only the function's does.
pub(super) fn longest_requests(
    containers: &mut [Container],
    labels: &Labels,
    fallback: Option<Duration>,
    report: &mut GraceReport,
) -> Vec<StopTime> {
    let is_function = |it: &Container| is_named_by_label(it, labels) || sets_timeout(it);
    let any = containers.iter().any(is_function);

    let longest = |(index, container): (usize, &mut Container)| {
        if is_function(container) || !any && index == 0 {
            longest_request(container, fallback, report)
        } else {
            StopTime::default()
        }
    };
    containers.iter_mut().enumerate().map(longest).collect()
}

fn longest_request(
    container: &mut Container,
    fallback: Option<Duration>,
    report: &mut GraceReport,
) -> StopTime {
    let timeout = Variable::read(container, WRITE_TIMEOUT, report);
    let interval = Variable::read(container, HEALTHCHECK_INTERVAL, report);
    if interval == Variable::Is(Duration::ZERO) {
        report.reasons.push(WarningReason::WatchdogHangs { container: container_name(container) });
    }

    let hidden = timeout == Variable::Hidden || interval == Variable::Hidden;
    if hidden && let Some(fallback) = fallback {
        // What can be read still holds: no fallback cuts a known timeout short.
        return StopTime::of_request(fallback.max(timeout.duration().unwrap_or_default()));
    }
    report.is_request_unbounded |= timeout == Variable::Hidden;
    // A timeout that the pod does not show may be set in the image.
    let timeout = timeout.duration().or(fallback).unwrap_or(DEFAULT_WRITE_TIMEOUT);
    if interval == Variable::Unset && !hidden {
        container.env.get_or_insert_default().push(EnvVar {
            name: Some(HEALTHCHECK_INTERVAL.to_owned()),
            value: Some(SHORT_INTERVAL.to_string()),
            value_from: None,
        });
        report.changed = true;
        return StopTime { idling: SHORT_INTERVAL, request: timeout };
    }
    StopTime { idling: interval.duration().unwrap_or(timeout), request: timeout }
}
