//! What a pod's sidecar waits for, and the arguments that tell it so.
//!
//! Rendered manifests hold these arguments, so they are a contract like any other flag.

use std::sync::Arc;

use berth_api::Duration;

use super::load::LoadRules;
use crate::model::pod::PodSpec;

/// How one pod waits to be idle.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdleWait {
    /// The time for new requests to stop arriving.
    pub delay: Duration,
    /// The longest wait after that.
    pub timeout: Duration,
    /// The ports that the pod declares for requests.
    pub ports: Vec<u16>,
    /// The gauge of its requests in flight.
    pub gauge: Option<Arc<LoadRules>>,
}

impl IdleWait {
    /// The arguments of `berth` for this wait, as a container's spec has them.
    pub(crate) fn args(&self) -> Vec<String> {
        let mut args = vec![
            "wait-for-idle".to_owned(),
            format!("--delay={}", self.delay),
            format!("--timeout={}", self.timeout),
        ];
        args.extend(self.ports.iter().map(|port| format!("--port={port}")));
        if let Some(gauge) = &self.gauge {
            // The kubelet would expand `$(NAME)` in a label's value.
            args.push(format!("--gauge={}", gauge.in_flight).replace('$', "$$"));
            args.push(format!("--gauge-port={}", gauge.port));
            args.push(format!("--gauge-path={}", gauge.path));
        }
        args
    }

    /// Reads it back from a pod's sidecar.
    pub fn of(spec: &PodSpec) -> Option<Self> {
        let args = spec.sidecar()?.args.as_ref()?;
        let all = |flag: &'static str| args.iter().filter_map(move |it| it.strip_prefix(flag));
        let gauge = || {
            let series = all("--gauge=").next()?.replace("$$", "$");
            let port = all("--gauge-port=").next()?.parse().ok()?;
            LoadRules::of_gauge(port, all("--gauge-path=").next()?, &series)
        };
        Some(Self {
            delay: all("--delay=").next()?.parse().ok()?,
            timeout: all("--timeout=").next()?.parse().ok()?,
            ports: all("--port=").filter_map(|port| port.parse().ok()).collect(),
            gauge: gauge().map(Arc::new),
        })
    }
}
