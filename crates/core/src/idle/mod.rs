//! Whether a pod is idle, as its sidecar judges it, and what the sidecar reports when it ends.

mod sockets;

use serde::{Deserialize, Serialize};

pub use self::sockets::Sockets;
use crate::policy::idle::IdleWait;

/// What one look at a pod shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// It has nothing to finish.
    Idle,
    /// Nothing listens on its ports, and no connection to them is left.
    NoServer,
    /// Its gauge counts this many requests.
    Requests(u64),
    /// This many connections are open, or have yet to deliver a response.
    Connections(usize),
    /// It could not be read, and so may be busy.
    Unreadable,
}

/// Judges a pod by its gauge, if that could be read, or by its connections where nothing serves one.
pub fn observe(wait: &IdleWait, in_flight: Option<u64>, sockets: Option<&Sockets>) -> Observation {
    let is_gauge_served =
        |sockets: &Sockets| wait.gauge.as_ref().is_some_and(|it| sockets.listens_on(it.port));
    match (in_flight, sockets) {
        (Some(requests @ 1..), _) => Observation::Requests(requests),
        // A gauge falls before the kernel has sent the response, and that ends with the pod.
        (Some(0), _) => match sockets.map_or(0, |it| it.sending(&wait.ports)) {
            0 => Observation::Idle,
            connections => Observation::Connections(connections),
        },
        (None, Some(sockets)) if !is_gauge_served(sockets) => match sockets.open(&wait.ports) {
            0 if sockets.has_server(&wait.ports) => Observation::Idle,
            0 => Observation::NoServer,
            connections => Observation::Connections(connections),
        },
        (None, _) => Observation::Unreadable,
    }
}

/// How the last wait went. As JSON, it is the sidecar's termination message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(tag = "outcome")]
pub enum WaitOutcome {
    /// No preStop hook has reached the sidecar.
    NotCalled,
    /// It had not ended. The kubelet gives up on a hook when the grace period runs out.
    Waiting,
    /// The pod became idle.
    Idle,
    /// The server ended by itself.
    NoServer,
    /// The pod was not idle in time.
    TimedOut {
        /// What its gauge last counted, if that could be read.
        requests: Option<u64>,
    },
}

impl WaitOutcome {
    /// Whether a wait is over, given its last two observations.
    ///
    /// One is not enough: a request may be accepted and not yet counted, and the kernel's table of
    /// sockets can skip an entry while it changes.
    pub fn after(previous: Observation, latest: Observation) -> Option<Self> {
        match (previous, latest) {
            (Observation::Idle, Observation::Idle) => Some(Self::Idle),
            (Observation::NoServer, Observation::NoServer) => Some(Self::NoServer),
            _ => None,
        }
    }

    /// The outcome of a wait whose time ran out after this observation.
    pub fn timed_out(latest: Observation) -> Self {
        match latest {
            Observation::Idle => Self::Idle,
            Observation::NoServer => Self::NoServer,
            Observation::Requests(requests) => Self::TimedOut { requests: Some(requests) },
            Observation::Connections(_) | Observation::Unreadable => {
                Self::TimedOut { requests: None }
            }
        }
    }
}
