//! `berth scheduler run` as a process: restarts, signals, state, and several at once.

use std::{
    fs,
    process::Command,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use anyhow::ensure;
use xtask::{
    cluster::Signal,
    command::{Run, eventually},
    supervisor::{Supervisor, await_accepted},
};

use crate::{
    supervised::{DEFAULT, NEVER_READY},
    world::{IS_FULL, World, assert_contains},
};

fn stop(mut supervisor: Supervisor) -> String {
    supervisor.process.signal(Signal::TERM).unwrap();
    assert!(supervisor.process.wait().unwrap());
    supervisor.process.log()
}

fn packs(supervisor: &Supervisor) -> bool {
    supervisor.configuration().unwrap().to_string().contains("MostAllocated")
}

#[test]
fn a_supervisor_comes_up_without_the_api_server_or_its_state_and_leaves_nothing_behind() {
    let world = World::own_unscheduled("supervisor-restarts");
    let (_operator, first) = (world.add_berth(), world.supervisor("cp1"));
    world.configure("preset: HighNodeUtilization", "Applied");
    let state = first.state.clone();

    // A killed child is reaped, which leaves the new one as the only child.
    let (child, starts) = (first.child().unwrap().to_string(), first.starts());
    Command::new("kill").args(["-USR2", &first.process.id().to_string()]).text().unwrap();
    first.process.wait_for_log("Dump of", 1).unwrap();
    Command::new("kill").args(["-KILL", &child]).text().unwrap();
    first.wait_for_starts(starts + 1).unwrap();
    assert_eq!(world.nodes_used(DEFAULT), 1);
    assert_ne!(first.child().unwrap().to_string(), child);

    stop(first);
    assert_eq!(
        world.get("lease kube-scheduler -n kube-system").unwrap()["spec"]["holderIdentity"],
        ""
    );
    await_accepted(&world, DEFAULT, "NotWrapped").unwrap();

    world.kill_api_server().unwrap();
    let second = world.supervisor("cp1");
    second.wait_for_starts(1).unwrap();
    assert!(packs(&second), "it starts on the last known good configuration");
    world.start_api_server().unwrap();
    assert_eq!(world.nodes_used(DEFAULT), 1);
    world.await_instances(1);
    stop(second);

    let whole = fs::read(state.join("state.json")).unwrap();
    fs::write(state.join("state.json"), &whole[..whole.len() / 2]).unwrap();
    world.kill_api_server().unwrap();
    let third = world.supervisor("cp1");
    third.wait_for_starts(1).unwrap();
    assert!(!packs(&third), "it starts on the defaults");
    world.start_api_server().unwrap();
    world.await_instances(1);
    await_accepted(&world, DEFAULT, "Applied").unwrap();
    assert_eq!(world.nodes_used(DEFAULT), 1);
    assert_contains(&stop(third), "it is damaged");
    assert_eq!(fs::read(state.join("state.json")).unwrap(), whole);
    assert!(state.join("state.unusable").exists());

    // Nothing can be written below a file, even by root.
    fs::remove_dir_all(&state).unwrap();
    fs::write(&state, "").unwrap();
    let mut fourth = world.supervisor("cp1");
    assert_eq!(world.nodes_used(DEFAULT), 1);

    // One that dies in the middle of a try is given minutes, not seconds, to finish it.
    let has_applied = |it: &serde_json::Value| it["status"]["instances"][0]["step"] == "Applied";
    world.until(&format!("schedulerpolicy {DEFAULT}"), has_applied);
    let orphan = fourth.child().unwrap().to_string();
    let is_running = || {
        let state = Command::new("ps").args(["-o", "stat=", "-p", &orphan]).text();
        state.is_ok_and(|it| !it.starts_with('Z'))
    };
    assert!(is_running());
    fourth.process.kill().unwrap();
    eventually("kube-scheduler to end with its supervisor", || {
        let _: () = ensure!(!is_running(), "it is still running");
        Ok(())
    })
    .unwrap();
    world.configure("preset: NoScoring", "NotWrapped");
}

#[test]
fn a_scheduler_that_cannot_get_its_lease_is_not_ready_whatever_readyz_says() {
    let world = World::own_unscheduled("supervisor-lease");
    let (_operator, _supervisor) = (world.add_berth(), world.faulty_supervisor("cp1", "20s"));
    world.configure("preset: NoScoring", "Applied");
    world.run("delete rolebinding system::leader-locking-kube-scheduler -n kube-system");
    let mut role = world.get("clusterrole system:kube-scheduler").unwrap();
    let whole = role.clone();
    role["rules"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .filter(|it| it["resources"][0] == "leases")
        .for_each(|it| it["verbs"] = serde_json::json!(["get"]));
    world.kubectl_command("replace -f -").feed(&role.to_string()).unwrap();

    let message = world.configure("preset: HighNodeUtilization", "RolledBack");
    assert_contains(&message, "kube-system/kube-scheduler is not being renewed");
    assert_contains(&message, "cannot update resource");
    world.await_status(&format!("schedulerpolicy {DEFAULT}"), "Failing");
    let restore = serde_json::json!({"rules": whole["rules"]}).to_string();
    world
        .kubectl_command("patch clusterrole system:kube-scheduler --type merge -p")
        .arg(restore)
        .text()
        .unwrap();
    world.await_status(&format!("schedulerpolicy {DEFAULT}"), "Scheduling");
}

#[test]
fn three_supervisors_restart_in_turn_and_never_have_two_leaders() {
    let world = World::unscheduled("supervisor-three");
    let _operator = world.add_berth();
    let all = ["cp1", "cp2", "cp3"].map(|name| world.faulty_supervisor(name, "20s"));
    world.configure("", "Applied");
    world.await_instances(3);
    let starts = || all.iter().map(Supervisor::starts).sum::<usize>();

    let (has_policy, done) = (AtomicBool::new(true), AtomicBool::new(false));
    let watch = || {
        let (mut leaders, mut down) = (Vec::new(), Vec::new());
        while !done.load(Ordering::Relaxed) {
            // What holds in both passes held at the moment between them.
            let [first, second] = [(); 2].map(|()| all.each_ref().map(|it| it.leads().ok()));
            let count =
                |state| first.iter().zip(&second).filter(|pair| *pair == (&state, &state)).count();
            leaders.push(count(Some(true)));
            // With no status to take turns by they go by the clock, so slow restarts overlap.
            if has_policy.load(Ordering::Relaxed) {
                down.push(count(None));
            }
            thread::sleep(std::time::Duration::from_millis(if IS_FULL { 50 } else { 400 }));
        }
        (leaders.into_iter().max(), down.into_iter().max())
    };
    let edits = || {
        let before = starts();
        world.configure(
            "config: {leaderElection: {leaderElect: false, resourceName: mine}, parallelism: 4}",
            "Applied",
        );
        world.configure("preset: HighNodeUtilization", "Applied");
        assert_eq!(starts(), before + 6);
        assert_eq!(world.nodes_used(DEFAULT), 1);

        // One standby tries it and goes back. The others never run it, and pods are placed meanwhile.
        let leader = all.iter().find(|it| it.leads().unwrap()).unwrap();
        let leaders_starts = leader.starts();
        world.configure(NEVER_READY, "Progressing");
        assert_eq!(world.nodes_used(DEFAULT), 1);
        await_accepted(&world, DEFAULT, "RolledBack").unwrap();
        world.await_instances(3);
        assert_eq!((starts(), leader.starts()), (before + 8, leaders_starts));

        has_policy.store(false, Ordering::Relaxed);
        world.run(&format!("delete schedulerpolicy {DEFAULT}"));
        eventually("the defaults", || {
            let _: () = ensure!(starts() == before + 11);
            Ok(())
        })
        .unwrap();
        assert_eq!(world.nodes_used(DEFAULT), 3);
    };
    thread::scope(|scope| {
        let watching = scope.spawn(watch);
        // Even a panic must stop the other thread, or the scope would wait for it forever.
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(edits));
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
        let (leaders, down) = watching.join().unwrap();
        assert_eq!(leaders, Some(1), "the most leaders at one time");
        // Only the full run looks often enough to be sure of seeing one down.
        let is_right = if IS_FULL { down == Some(1) } else { down <= Some(1) };
        assert!(is_right, "{down:?} were down at one time");
    });
}
