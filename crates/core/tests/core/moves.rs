//! The mover in a model of a cluster, under crashes and in any order of events.
//!
//! A mover keeps nothing between steps, so a crash is the same as its not being run for a while.
//! Reading and writing are separate events, and a write to a pod that has changed since is refused,
//! as with the `resourceVersion` in each patch.

use std::{cell::Cell, time::Duration};

use berth_core::eviction::{
    Intent, MoveState, PodState, Replica, Role, Step, Surge, Workload, Write, next_step,
};
use proptest::{collection::vec, prelude::*};

use crate::{
    eviction::{SAFELY, at, deployment, replica},
    generate,
};

/// The pods that are to move.
const MOVING: [&str; 2] = ["old", "1"];

#[derive(Clone, Copy, Debug)]
enum Event {
    /// One of two movers reads the workload, for one of the pods.
    Read {
        mover: usize,
        pod: usize,
        cancels: bool,
    },
    /// It makes the write that it decided on.
    Write {
        mover: usize,
    },
    ReplicaSet,
    /// The pod with this index gets Ready, or finishes terminating.
    Kubelet(usize),
    Trouble(Trouble),
}

#[derive(Clone, Copy, Debug)]
enum Trouble {
    /// Also what a rollout does to the old ReplicaSet.
    Scale(usize),
    Delete(usize),
    Unready(usize),
    Fail(usize),
}

struct Decision {
    uid: &'static str,
    write: Write,
    seen: Workload,
}

struct Cluster {
    workload: Workload,
    decisions: [Option<Decision>; 2],
    created: usize,
    /// The pods that the ReplicaSet has deleted as surplus.
    scaled_away: Vec<Replica>,
}

fn is_spare(pod: &Replica) -> bool {
    pod.role != Role::Member && pod.state != PodState::Terminating
}

impl Cluster {
    fn new(replicas: usize) -> Self {
        let surge = Ok(Surge { max_pods: 2, min_ready: Duration::ZERO });
        let workload = Workload { surge, ..deployment(replicas) };
        Self { workload, decisions: [None, None], created: 0, scaled_away: Vec::new() }
    }

    fn serving(&self) -> usize {
        self.workload.pods.iter().filter(|it| it.is_ready()).count()
    }

    fn add(&mut self, role: Role) {
        self.created += 1;
        self.workload.pods.push(replica(
            &format!("new-{}", self.created),
            PodState::NotReady(None),
            role,
        ));
    }

    fn nth(&mut self, index: usize) -> Option<&mut Replica> {
        let index = index.checked_rem(self.workload.pods.len())?;
        self.workload.pods.get_mut(index)
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Read { mover, pod, cancels } => {
                self.read(
                    mover,
                    MOVING[pod],
                    if cancels { Intent::Cancel } else { Intent::Finish(SAFELY) },
                );
            }
            Event::Write { mover } => self.write(mover),
            Event::ReplicaSet => self.sync_replica_set(),
            Event::Kubelet(index) => {
                match self.nth(index) {
                    Some(pod) if pod.state == PodState::Terminating => pod.uid.clear(),
                    Some(pod) if pod.is_active() => pod.state = PodState::Ready(at(-9)),
                    _ => {}
                }
                self.workload.pods.retain(|it| !it.uid.is_empty());
            }
            Event::Trouble(Trouble::Scale(replicas)) => {
                (self.workload.replicas, self.workload.revision_replicas) = (replicas, replicas);
            }
            Event::Trouble(Trouble::Delete(index)) => self.set_state(index, PodState::Terminating),
            Event::Trouble(Trouble::Unready(index)) => {
                self.set_state(index, PodState::NotReady(None));
            }
            Event::Trouble(Trouble::Fail(index)) => self.set_state(index, PodState::Finished),
        }
    }

    fn set_state(&mut self, index: usize, state: PodState) {
        if let Some(pod) = self.nth(index).filter(|it| it.is_active()) {
            pod.state = state;
        }
    }

    /// Says whether the move is done.
    fn read(&mut self, mover: usize, uid: &'static str, intent: Intent) -> bool {
        let step = next_step(uid, intent, &self.workload, at(0));
        self.decisions[mover] = match step {
            Step::Write(write) => Some(Decision { uid, write, seen: self.workload.clone() }),
            Step::Stay(_) => None,
        };
        step == Step::Stay(MoveState::Done)
    }

    fn write(&mut self, mover: usize) {
        let Some(Decision { uid, write, seen }) = self.decisions[mover].take() else { return };
        let target = match write {
            Write::Create => {
                // Its name follows from the replacements that were seen, so a second one is a conflict.
                let is_for_it =
                    |it: &&Replica| matches!(&it.role, Role::Replacement { of } if of == uid);
                let is_unseen = |it: &Replica| seen.pods.iter().all(|old| old.uid != it.uid);
                let adopted_since = self
                    .workload
                    .pods
                    .iter()
                    .any(|it| it.name == format!("{}{uid}", it.uid) && is_unseen(it));
                if !adopted_since && !self.workload.pods.iter().filter(is_for_it).any(is_unseen) {
                    self.add(Role::Replacement { of: uid.to_owned() });
                    self.workload.pods.last_mut().unwrap().name.push_str(uid);
                }
                return;
            }
            Write::Mark | Write::Unmark | Write::Evict | Write::Allow => seen.active_pod(uid),
            Write::Adopt | Write::Discard => seen.replacement_of(uid),
        };
        let Some(pod) = self.workload.pods.iter_mut().find(|it| Some(&**it) == target) else {
            return;
        };
        match write {
            Write::Mark | Write::Unmark => pod.is_marked = write == Write::Mark,
            Write::Evict | Write::Discard => pod.state = PodState::Terminating,
            Write::Adopt => pod.role = Role::Member,
            Write::Create | Write::Allow => unreachable!(),
        }
    }

    /// Like Kubernetes, it deletes a pod that is not Ready first, then the cheapest, then the newest.
    fn sync_replica_set(&mut self) {
        let wanted = self.workload.revision_replicas;
        let mut members: Vec<_> = self
            .workload
            .pods
            .iter_mut()
            .rev()
            .filter(|it| it.role == Role::Member && it.is_active())
            .collect();
        let count = members.len();
        members.sort_by_key(|it| (it.is_ready(), !it.is_marked));
        for pod in members.into_iter().take(count.saturating_sub(wanted)) {
            self.scaled_away.push(pod.clone());
            pod.state = PodState::Terminating;
        }
        (count..wanted).for_each(|_| self.add(Role::Member));
    }

    /// Runs one mover and everything else in turn, until nothing is left to do.
    fn settle(&mut self, intent: Intent) {
        for _ in 0..20 {
            let before = self.workload.clone();
            let done = MOVING.map(|uid| {
                let is_done = self.read(0, uid, intent);
                self.write(0);
                is_done
            });
            self.sync_replica_set();
            (0..self.workload.pods.len())
                .rev()
                .for_each(|index| self.happen(Event::Kubelet(index)));
            if done == [true; 2] && self.workload == before {
                return;
            }
        }
        panic!("the moves never end: {:#?}", self.workload);
    }
}

fn calm_event(may_cancel: bool) -> impl Strategy<Value = Event> {
    let cancels = prop::bool::weighted(if may_cancel { 0.15 } else { 0.0 });
    prop_oneof![
        4 => (0..2_usize, 0..2_usize, cancels).prop_map(|(mover, pod, cancels)| Event::Read { mover, pod, cancels }),
        4 => (0..2_usize).prop_map(|mover| Event::Write { mover }),
        1 => Just(Event::ReplicaSet),
        3 => (0..60_usize).prop_map(Event::Kubelet),
    ]
}

fn any_event() -> impl Strategy<Value = Event> {
    let pod = || 0..60_usize;
    let trouble = prop_oneof![
        (0..4_usize).prop_map(Trouble::Scale),
        pod().prop_map(Trouble::Delete),
        pod().prop_map(Trouble::Unready),
        pod().prop_map(Trouble::Fail),
    ];
    prop_oneof![12 => calm_event(true), 1 => trouble.prop_map(Event::Trouble)]
}

#[test]
fn whatever_the_order_no_fewer_pods_serve_than_before() {
    let hand_overs = Cell::new(0);
    let cases = (1..=3_usize, vec(calm_event(true), 0..120));
    let outcome = generate::runner(1000).run(&cases, |(replicas, events)| {
        let mut cluster = Cluster::new(replicas);
        for event in events {
            cluster.happen(event);
            prop_assert!(cluster.serving() >= replicas, "after {event:?}: {:#?}", cluster.workload);
        }
        hand_overs.set(hand_overs.get() + usize::from(!cluster.scaled_away.is_empty()));
        Ok(())
    });
    outcome.unwrap();
    assert!(hand_overs.get() > 200, "only {} cases came as far as a hand-over", hand_overs.get());
}

#[test]
fn with_no_cancelling_the_replica_set_deletes_no_pod_that_was_to_stay() {
    let cases = vec(calm_event(false), 0..120);
    let outcome = generate::runner(1000).run(&cases, |events| {
        let mut cluster = Cluster::new(3);
        for event in events {
            cluster.happen(event);
        }
        cluster.settle(Intent::Finish(SAFELY));
        prop_assert!(cluster.workload.active_pod("2").is_some(), "{:#?}", cluster.scaled_away);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn after_any_crash_or_trouble_running_again_leaves_no_spare_pod_and_no_mark() {
    let cases = (1..=3_usize, vec(any_event(), 0..120), any::<bool>());
    let outcome = generate::runner(2000).run(&cases, |(replicas, events, cancels)| {
        let mut cluster = Cluster::new(replicas);
        for event in events {
            cluster.happen(event);
        }
        cluster.settle(if cancels { Intent::Cancel } else { Intent::Finish(SAFELY) });
        let workload = &cluster.workload;
        prop_assert!(
            !workload.pods.iter().any(|it| is_spare(it) || it.is_marked && it.is_active()),
            "{workload:#?}"
        );
        prop_assert_eq!(cluster.serving(), workload.replicas);
        prop_assert!(cancels || MOVING.iter().all(|uid| workload.active_pod(uid).is_none()));
        Ok(())
    });
    outcome.unwrap();
}
