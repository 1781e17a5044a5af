//! Reading metrics, and hours of traffic replayed against the scaler.

use std::{sync::Arc, time::Duration};

use berth_core::{
    autoscale::{
        Activity, DeletionCost, Deployment, Exit, Interruption, LoadHistory, MetricsParser,
        PodStage, Reading, Replica, Rollout, ScaleDecision, Scaler, ScrapeError, StandDown,
    },
    policy::load::{Bounds, LoadRules},
};
use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

use crate::{pod, profile_of, yaml};

fn rules(load: &str) -> Arc<LoadRules> {
    profile_of("a", yaml(&format!("load: {{{load}}}"))).load().unwrap().clone()
}

/// Reads a page whole and byte by byte, which must come to the same.
fn read(page: &str) -> Result<(u64, u64), ScrapeError> {
    let rules = rules("preset: OpenFaaS");
    let [whole, piecemeal] = [usize::MAX, 1].map(|size| {
        let mut reader = MetricsParser::new(&rules);
        page.as_bytes().chunks(size).try_for_each(|piece| reader.feed(piece))?;
        reader.finish().map(|it| (it.in_flight, it.rejected))
    });
    assert_eq!(whole, piecemeal);
    whole
}

#[test]
fn both_text_formats_are_read() {
    for (page, expected) in [
        ("http_requests_in_flight 2", (2, 0)),
        (
            "# HELP http_requests_in_flight 9\r\n\r\n  http_requests_in_flight\t1e0 1700000000000\r\nhttp_requests_in_flight_peak 7\n",
            (1, 0),
        ),
        (
            "http_requests_in_flight{a=\"x\"} 1\nhttp_requests_in_flight { a = \"y\", } 0.5\nhttp_requests_total{code=\"200\"} NaN\n",
            (2, 0),
        ),
        (
            "http_requests_in_flight 0\nhttp_requests_total{code=\"429\",method=\"get\"} 3\nhttp_requests_total{method=\"post\",code=\"429\"} 4\n",
            (0, 7),
        ),
        (
            r#"http_requests_in_flight 0
http_requests_total{path="a,code=\"429\"} 5 \\",code="200"} 50
http_requests_total{path="}",code="429"} 2.0 # {trace_id="7"} 99
http_requests_created{code="429"} 1.7e9
# EOF"#,
            (0, 2),
        ),
    ] {
        assert_eq!(read(page), Ok(expected), "{page}");
    }
}

#[test]
fn a_page_that_cannot_be_trusted_is_not_read_as_idle() {
    let name = || "http_requests_in_flight".to_owned();
    assert_eq!(read("<html>It works!</html>"), Err(ScrapeError::Missing(name())));
    let long = format!("{{a=\"{}\"}} 0", "x".repeat(9000));
    for rest in
        ["", " NaN", " +Inf", " -1", " two", "{a=\"x} 0", "{a=1} 0", "{a=\"x\" b=\"y\"} 0", &long]
    {
        assert_eq!(
            read(&format!("{}{rest}\n", name())),
            Err(ScrapeError::Malformed(berth_core::policy::series::MalformedLine(name()))),
            "{rest}"
        );
    }
    assert_eq!(read(&"\n".repeat((1 << 20) + 1)), Err(ScrapeError::TooLong));
}

fn at(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

#[test]
fn only_new_rejections_count() {
    let new = |mut meter: LoadHistory| {
        [Some(5), Some(5), None, Some(7), Some(1), Some(0)].map(|it| {
            meter.record(
                at(0),
                it.map(|rejected| Reading { in_flight: 0, rejected }).ok_or(ScrapeError::TimedOut),
            )
        })
    };
    assert_eq!(new(LoadHistory::default()), [0, 0, 0, 2, 1, 0]);
    assert_eq!(new(LoadHistory::from_zero()), [5, 0, 0, 2, 1, 0]);
}

#[test]
fn a_functions_labels_narrow_its_range_and_its_limit_is_the_target() {
    let rules = rules("preset: OpenFaaS, autoscale: {minReplicas: 2}");
    let bounds = |min: &str, max: &str, limit: &str| {
        let template = format!(
            "{{metadata: {{labels: {{com.openfaas.scale.min: '{min}', com.openfaas.scale.max: '{max}'}}}},
               spec: {{containers: [{{env: [{{name: max_inflight, value: '{limit}'}}]}}]}}}}"
        );
        let Bounds { min, max, target, .. } = rules.bounds(&pod(&yaml(&template))).unwrap();
        (min, max, target)
    };
    assert_eq!(bounds("3", "4", "10"), (3, 4, Some(10)));
    assert_eq!(bounds("1", "20", "0"), (2, 5, None));
    assert_eq!(bounds("9", "", "many"), (5, 5, None));
    assert_eq!(bounds("", "1", "1"), (1, 1, Some(1)));
}

#[test]
fn a_pod_that_drains_is_told_from_one_that_is_cut_off() {
    let ended = |code, after| {
        Interruption::of(
            Some(Exit { code, after, grace: 30, pre_stop: 5, wait: None }),
            Activity::Unread,
        )
    };
    assert_eq!(ended(0, Some(20)), None);
    assert_eq!(ended(137, Some(30)), Some(Interruption::GraceRanOut(30)));
    assert_eq!(ended(0, Some(5)), Some(Interruption::DidNotDrain));
    // A slow kubelet, and then a watchdog that idles for 5 seconds on a node whose clock is behind.
    assert_eq!(ended(0, Some(8)), Some(Interruption::DidNotDrain));
    assert_eq!(ended(0, Some(9)), None);
    assert_eq!(ended(137, None), Some(Interruption::Failed(137)));
    assert_eq!(ended(143, Some(20)), None);
    let endless =
        Exit { code: 0, after: Some(20), grace: i64::MAX, pre_stop: i64::MAX, wait: None };
    assert_eq!(Interruption::of(Some(endless), Activity::Unread), Some(Interruption::DidNotDrain));
    assert_eq!(Interruption::of(None, Activity::Busy(1)), Some(Interruption::Vanished));
    assert_eq!(Interruption::of(None, Activity::Unread), None);
}

const BOUNDS: Bounds = Bounds {
    min: 1,
    max: 5,
    target: Some(1),
    utilization: 100,
    scale_down_after: Duration::from_secs(30),
};
const NOW: Duration = Duration::from_secs(100);
const IDLE: Replica = Replica {
    stage: PodStage::Ready,
    activity: Activity::Idle { since: Duration::ZERO, seen: NOW },
    cost: DeletionCost::Unset,
    cost_changed: Duration::ZERO,
};
const BUSY: Replica =
    Replica { activity: Activity::Busy(1), cost: DeletionCost::SetByBerth, ..IDLE };

fn deployment(replicas: usize) -> Deployment {
    let replicas = replicas.try_into().unwrap();
    Deployment { replicas, pods: replicas, ..Deployment::default() }
}

fn outline(verdict: &ScaleDecision) -> String {
    match verdict {
        ScaleDecision::Scale(made) => made.to.to_string(),
        ScaleDecision::StandDown(why) => why.reason().to_owned(),
        other => format!("{other:?}"),
    }
}

#[test]
fn it_scales_down_only_by_pods_that_are_sure_to_be_the_idle_ones() {
    let stale = Replica { activity: Activity::Idle { since: at(0), seen: at(98) }, ..IDLE };
    for (pods, expected) in [
        (vec![BUSY, IDLE, IDLE], "1"),
        (vec![Replica { activity: Activity::Busy(3), ..BUSY }, IDLE], "3"),
        (vec![Replica { cost: DeletionCost::Unset, ..BUSY }, IDLE], "Hold"),
        (vec![Replica { cost_changed: NOW, ..BUSY }, IDLE], "Hold"),
        (vec![BUSY, stale], "Confirm"),
        (
            vec![Replica { stage: PodStage::Unready, activity: Activity::Unread, ..BUSY }, IDLE],
            "Hold",
        ),
        (vec![Replica { stage: PodStage::Unready, activity: Activity::Unread, ..IDLE }, BUSY], "1"),
        (vec![Replica { activity: Activity::Unread, ..BUSY }, IDLE], "Hold"),
        (vec![Replica { stage: PodStage::Unready, ..BUSY }, IDLE], "Hold"),
        (
            vec![
                BUSY,
                Replica { stage: PodStage::Unscheduled, activity: Activity::Unknown, ..IDLE },
            ],
            "1",
        ),
        (vec![Replica { cost: DeletionCost::SetByAnother(0), ..BUSY }, IDLE], "Hold"),
        (vec![BUSY, IDLE, Replica { cost: DeletionCost::SetByAnother(5000), ..IDLE }], "2"),
    ] {
        assert_eq!(
            outline(&Scaler::new(at(0)).decide(NOW, &deployment(pods.len()), &pods, BOUNDS)),
            expected,
            "{pods:?}"
        );
    }
    let two = |scaler: &mut Scaler, deployment| {
        outline(&scaler.decide(NOW, &deployment, &[BUSY, IDLE], BOUNDS))
    };
    // A quota may keep pods from being created, but those that Berth cannot see are not spare.
    assert_eq!(two(&mut Scaler::new(at(0)), Deployment { pods: 2, ..deployment(5) }), "1");
    assert_eq!(two(&mut Scaler::new(at(0)), deployment(5)), "Hold");
    assert_eq!(two(&mut Scaler::new(at(71)), deployment(2)), "Hold");
    assert_eq!(
        two(&mut Scaler::new(at(0)), Deployment { rollout: Rollout::InProgress, ..deployment(2) }),
        "Hold"
    );
    assert_eq!(
        two(
            &mut Scaler::new(at(0)),
            Deployment { rollout: Rollout::Paused, pods: 3, ..deployment(2) }
        ),
        "RolloutPaused"
    );
    assert_eq!(
        two(&mut Scaler::new(at(0)), Deployment { is_paused: true, ..deployment(2) }),
        "Paused"
    );
}

#[test]
fn a_limit_is_filled_to_70_percent_and_a_written_target_in_full() {
    let template = pod(&yaml("spec: {containers: [{env: [{name: max_inflight, value: '10'}]}]}"));
    let replicas = |autoscale: &str, calls| {
        let bounds =
            rules(&format!("preset: OpenFaaS, autoscale: {{{autoscale}}}")).bounds(&template);
        let pod =
            if calls == 0 { IDLE } else { Replica { activity: Activity::Busy(calls), ..BUSY } };
        outline(&Scaler::new(at(0)).decide(NOW, &deployment(1), &[pod], bounds.unwrap()))
    };
    assert_eq!([0, 7, 8].map(|calls| replicas("", calls)), ["Hold", "Hold", "2"]);
    assert_eq!([8, 9].map(|calls| replicas("targetInFlight: 8", calls)), ["Hold", "2"]);
    assert_eq!(replicas("targetInFlight: 8, targetUtilization: 25", 5), "3");
    assert_eq!(replicas("targetUtilization: 100", 10), "Hold");
    assert_eq!(replicas("targetUtilization: 1", 0), "Hold");
}

/// What a scaler makes of four replicas, in each of these seconds.
fn decide_each_second(
    scaler: &mut Scaler,
    seconds: std::ops::Range<u64>,
    terminating_calls: u64,
    pods: [Replica; 4],
) -> Vec<String> {
    let mut decide = |second| {
        let now = at(second);
        let pods = pods.map(|pod| match pod.activity {
            Activity::Idle { since, .. } => {
                Replica { activity: Activity::Idle { since, seen: now }, ..pod }
            }
            _ => pod,
        });
        outline(&scaler.decide(
            now,
            &Deployment { terminating_calls, ..deployment(4) },
            &pods,
            BOUNDS,
        ))
    };
    let mut decisions: Vec<_> = seconds.map(&mut decide).collect();
    decisions.dedup();
    decisions
}

#[test]
fn replicas_stay_through_a_rollout_whose_old_pods_have_all_the_calls() {
    let scaler = &mut Scaler::new(at(0));
    assert_eq!(decide_each_second(scaler, 0..100, 0, [BUSY; 4]), ["Hold"]);
    assert_eq!(decide_each_second(scaler, 100..700, 4, [IDLE; 4]), ["Hold"]);
    assert_eq!(decide_each_second(scaler, 700..729, 0, [IDLE; 4]), ["Hold"]);
    assert_eq!(decide_each_second(scaler, 729..730, 0, [IDLE; 4]), ["1"]);
}

#[test]
fn replicas_stay_through_a_drain_however_long_the_replacements_take_to_start() {
    let starting = Replica { stage: PodStage::Starting, activity: Activity::Unknown, ..IDLE };
    for (remaining, expected) in [(starting, "Hold"), (BUSY, "Hold"), (IDLE, "Hold 1")] {
        let scaler = &mut Scaler::new(at(0));
        decide_each_second(scaler, 0..100, 0, [BUSY; 4]);
        let decisions =
            decide_each_second(scaler, 100..700, 0, [remaining, starting, starting, starting]);
        assert_eq!(decisions.join(" "), expected, "{remaining:?}");
    }
}

#[test]
fn a_pause_between_calls_removes_no_replica_and_a_falling_load_is_followed_step_by_step() {
    let scaler = &mut Scaler::new(at(0));
    decide_each_second(scaler, 0..100, 0, [BUSY; 4]);
    assert_eq!(decide_each_second(scaler, 100..110, 0, [IDLE; 4]), ["Hold"]);
    assert_eq!(decide_each_second(scaler, 110..120, 0, [BUSY, BUSY, BUSY, IDLE]), ["Hold"]);
    assert_eq!(decide_each_second(scaler, 120..160, 0, [IDLE; 4]), ["Hold", "3", "1"]);
}

#[test]
fn rejections_add_one_pod_and_then_wait_for_it_to_start() {
    let starting = Replica { stage: PodStage::Starting, activity: Activity::Unknown, ..IDLE };
    let risen = || {
        let mut scaler = Scaler::new(at(0));
        scaler.rejected(at(1), 2);
        let ScaleDecision::Scale(made) = scaler.decide(at(1), &deployment(1), &[BUSY], BOUNDS)
        else {
            panic!("it held")
        };
        assert_eq!(
            made.to_string(),
            "Scaled from 1 to 2 replicas: 2 rejected; 1 in flight, target 1 a pod, range 1 to 5"
        );
        scaler.moved(at(1), &made, -1);
        scaler.rejected(at(3), 2);
        assert_eq!(
            scaler.decide(at(3), &deployment(2), &[BUSY, starting], BOUNDS),
            ScaleDecision::Hold
        );
        scaler
    };
    assert_eq!(outline(&risen().decide(at(5), &deployment(2), &[BUSY, BUSY], BOUNDS)), "Hold");
    assert_eq!(outline(&risen().decide(at(11), &deployment(2), &[BUSY, starting], BOUNDS)), "3");
}

#[test]
fn the_last_replica_is_counted_in_the_singular() {
    let verdict = Scaler::new(at(0)).decide(NOW, &deployment(2), &[BUSY, IDLE], BOUNDS);
    let ScaleDecision::Scale(made) = verdict else { panic!("it held") };
    assert!(made.to_string().starts_with("Scaled from 2 to 1 replica: "), "{made}");
}

#[test]
fn it_takes_over_again_long_after_a_contest_and_soon_after_a_refusal() {
    let (mut scaler, bounds) = (Scaler::new(at(0)), Bounds { min: 2, ..BOUNDS });
    let reset = |scaler: &mut Scaler, second: u32| {
        let (now, generation) = (at(second.into()), second.into());
        let verdict =
            scaler.decide(now, &Deployment { generation, ..deployment(1) }, &[IDLE], bounds);
        if let ScaleDecision::Scale(made) = &verdict {
            scaler.moved(now, made, generation);
        }
        outline(&verdict)
    };
    assert_eq!(
        [1, 2, 3, 4, 600, 605].map(|second| reset(&mut scaler, second)),
        ["2", "2", "2", "Contested", "Contested", "2"]
    );
    scaler.refused(at(606), "no".to_owned());
    assert_eq!([607, 640].map(|second| reset(&mut scaler, second)), ["Refused", "2"]);
    let unbounded = Bounds { target: None, ..BOUNDS };
    assert_eq!(
        Scaler::new(at(0)).decide(NOW, &deployment(1), &[IDLE], unbounded),
        ScaleDecision::StandDown(StandDown::NoTarget)
    );
}

/// A pod that takes one call at a time.
struct Worker {
    ready_at: Duration,
    busy_until: Duration,
    rejected: u64,
    meter: LoadHistory,
    cost: (DeletionCost, Duration),
}

impl Worker {
    fn new(ready_at: Duration) -> Self {
        Self {
            ready_at,
            busy_until: at(0),
            rejected: 0,
            meter: LoadHistory::from_zero(),
            cost: (DeletionCost::Unset, at(0)),
        }
    }

    fn replica(&self, now: Duration) -> Replica {
        let stage = if now < self.ready_at { PodStage::Starting } else { PodStage::Ready };
        Replica {
            stage,
            activity: self.meter.activity(now),
            cost: self.cost.0,
            cost_changed: self.cost.1,
        }
    }
}

#[test]
fn a_day_of_five_minute_calls_is_served_and_no_busy_pod_is_removed() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[5; 32]);
    let (mut scaler, mut workers, mut stored) =
        (Scaler::new(at(0)), vec![Worker::new(at(0))], deployment(1));
    let (mut queued, mut served, mut falls, mut verdict) = (0, 0, 0, ScaleDecision::Hold);
    for tick in 0..26 * 3600 * 2 {
        let now = Duration::from_millis(tick * 500);
        if now < at(24 * 3600) && random.next_u32().is_multiple_of(900) {
            queued += 1 + random.next_u32() % 3;
        }
        let mut ready: Vec<_> = workers.iter_mut().filter(|it| now >= it.ready_at).collect();
        if queued > 0 {
            match ready.iter_mut().find(|it| now >= it.busy_until) {
                Some(free) => {
                    (free.busy_until, queued, served) = (now + at(300), queued - 1, served + 1);
                }
                None => ready[0].rejected += 1,
            }
        }
        for worker in
            ready.into_iter().filter(|_| tick % 4 == 0 || verdict == ScaleDecision::Confirm)
        {
            let reading =
                Reading { in_flight: (now < worker.busy_until).into(), rejected: worker.rejected };
            scaler.rejected(now, worker.meter.record(now, Ok(reading)));
        }

        verdict = scaler.decide(
            now,
            &stored,
            &workers.iter().map(|it| it.replica(now)).collect::<Vec<_>>(),
            BOUNDS,
        );
        for worker in &mut workers {
            if let Some(is_busy) = worker.replica(now).mark(now) {
                worker.cost =
                    (if is_busy { DeletionCost::SetByBerth } else { DeletionCost::Unset }, now);
            }
        }
        if let ScaleDecision::Scale(made) = &verdict {
            assert!((1..=5).contains(&made.to));
            scaler.moved(now, made, stored.generation);
            (stored.replicas, stored.pods, stored.generation) =
                (made.to, made.to, stored.generation + 1);
            // As a ReplicaSet does. A call that began since the last reading is the grace period's
            // to save.
            workers.sort_by_key(|it| {
                std::cmp::Reverse((it.replica(now).stage, it.cost.0 == DeletionCost::SetByBerth))
            });
            assert!(
                workers
                    .iter()
                    .skip(made.to as usize)
                    .all(|it| it.busy_until <= now || it.busy_until >= now + at(299))
            );
            workers.resize_with(made.to as usize, || Worker::new(now + at(4)));
            falls += u32::from(made.to < made.from);
        }
    }
    assert!(served > 300 && falls > 100, "{served} calls and {falls} scale-downs");
    assert_eq!((queued, stored.replicas), (0, 1));
}
