//! When the sidecar takes a pod for idle, and what the operator makes of its report.

use std::sync::Arc;

use berth_api::Duration;
use berth_core::{
    autoscale::{Activity, Exit, Interruption},
    idle::{
        Observation::{self, Connections, Idle, NoServer, Requests, Unreadable},
        Sockets, WaitOutcome, observe,
    },
    policy::{idle::IdleWait, load::LoadRules},
};

/// A socket's local port, its state, and the bytes that are not acknowledged.
type Socket = (u16, u8, u32);

const SERVER: Socket = (8080, 0x0A, 0);
const METRICS: Socket = (8081, 0x0A, 0);
const CALL: Socket = (8080, 0x01, 0);

fn look(ports: &[u16], has_gauge: bool, in_flight: Option<u64>, table: &[Socket]) -> Observation {
    let gauge = LoadRules::of_gauge(8081, "/", "calls").filter(|_| has_gauge).map(Arc::new);
    let wait =
        IdleWait { delay: Duration::ZERO, timeout: Duration::ZERO, ports: ports.to_vec(), gauge };
    let mut sockets = Sockets::default();
    sockets.add_line("  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt");
    // The sidecar listens, and has the kubelet's connection.
    for (port, state, queued) in table.iter().chain(&[(29481, 0x0A, 0), (29481, 0x01, 0)]) {
        sockets.add_line(&format!(
            "   1: 0100007F:{port:04X} 0100007F:C350 {state:02X} {queued:08X}:00000000 00:00000000 00000000"
        ));
    }
    observe(&wait, in_flight, Some(&sockets))
}

#[test]
fn without_a_gauge_a_pod_is_busy_while_a_connection_to_its_server_is_open() {
    let outgoing = (40000, 0x01, 5);
    for (declared, table, expected) in [
        (&[8080][..], &[SERVER, outgoing][..], Idle),
        (&[8080], &[SERVER, CALL, CALL], Connections(2)),
        (&[8080], &[SERVER, METRICS, (8081, 0x01, 0)], Idle),
        (&[], &[SERVER, CALL], Connections(1)),
        (&[], &[SERVER, outgoing], Idle),
        (&[80], &[SERVER, CALL], Connections(1)),
        (&[8080], &[CALL], Connections(1)),
        (&[8080], &[METRICS], NoServer),
        (&[], &[], NoServer),
    ] {
        assert_eq!(look(declared, false, None, table), expected, "{declared:?} {table:?}");
    }
}

#[test]
fn a_connection_counts_until_its_response_is_delivered() {
    for (state, queued, expected) in [
        (("SYN_RECV", 0x03), 0, Connections(1)),
        (("CLOSE_WAIT", 0x08), 0, Connections(1)),
        (("FIN_WAIT1", 0x04), 900, Connections(1)),
        (("FIN_WAIT1", 0x04), 1, Idle),
        (("FIN_WAIT2", 0x05), 0, Idle),
        (("TIME_WAIT", 0x06), 0, Idle),
    ] {
        assert_eq!(
            look(&[8080], false, None, &[SERVER, (8080, state.1, queued)]),
            expected,
            "{state:?}"
        );
    }
}

#[test]
fn a_gauge_that_fails_is_not_idle_but_one_that_nothing_serves_is_no_gauge() {
    for (in_flight, table, expected) in [
        (Some(2), &[SERVER, METRICS][..], Requests(2)),
        (Some(0), &[SERVER, METRICS, CALL], Idle),
        (Some(0), &[SERVER, METRICS, (8080, 0x01, 900)], Connections(1)),
        (None, &[SERVER, METRICS], Unreadable),
        (None, &[SERVER, CALL], Connections(1)),
        (None, &[SERVER], Idle),
        (None, &[], NoServer),
    ] {
        assert_eq!(look(&[8080], true, in_flight, table), expected, "{in_flight:?} {table:?}");
    }
}

#[test]
fn the_sidecars_report_decides_whether_a_pod_that_was_last_seen_busy_lost_its_calls() {
    let ended = |message: &str, code, after| {
        let wait = serde_json::from_str::<WaitOutcome>(message).unwrap();
        let exit = Exit { code, after: Some(after), grace: 30, pre_stop: 0, wait: Some(wait) };
        Interruption::of(Some(exit), Activity::Busy(1))
    };
    // Whatever a server makes of SIGTERM, it had nothing left to lose.
    for (code, after) in [(0, 3), (2, 3), (137, 30)] {
        assert_eq!(ended(r#"{"outcome":"Idle"}"#, code, after), None);
    }
    assert_eq!(
        ended(r#"{"outcome":"TimedOut","requests":1}"#, 0, 25),
        Some(Interruption::WaitTimedOut)
    );
    assert_eq!(ended(r#"{"outcome":"Waiting"}"#, 0, 31), Some(Interruption::GraceRanOut(30)));
    assert_eq!(ended(r#"{"outcome":"NoServer"}"#, 1, 9), Some(Interruption::Failed(1)));
    assert_eq!(ended(r#"{"outcome":"NotCalled"}"#, 0, 1), Some(Interruption::HookFailed));
    assert_eq!(ended(r#"{"outcome":"NotCalled"}"#, 0, 20), None);
}
