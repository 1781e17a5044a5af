//! What Berth makes of a scheduler's configuration, held against the real kube-scheduler.

use std::{collections::BTreeSet, fs, process::Command, sync::LazyLock};

use berth_api::scheduler::Preset;
use berth_core::model::release::Release;
use berth_kube_scheduler::config::{Configuration, translate};
use serde_json::{Value, json};
use xtask::{
    command::Run,
    tools::{Program, locate},
};

use crate::world::{IS_FULL, Printed, World, berth, documents, items, overlay, pod, yaml};

const PRESETS: [Preset; 3] =
    [Preset::LowNodeUtilization, Preset::HighNodeUtilization, Preset::NoScoring];

fn scheduler() -> Command {
    let mut command = Command::new(locate(Program::Scheduler).unwrap());
    command.arg("--secure-port=0");
    command
}

pub(crate) fn release() -> Release {
    static RELEASE: LazyLock<Release> =
        LazyLock::new(|| scheduler().arg("--version").text().unwrap().parse().unwrap());
    *RELEASE
}

/// The binary's verdict, with the configuration as it completes it. It calls no API server.
fn check(configuration: &Value) -> anyhow::Result<Value> {
    let folder = tempfile::tempdir()?;
    let completed = folder.path().join("completed");
    let mut command = scheduler();
    command
        .args(["--master=http://127.0.0.1:1", "--config=/dev/stdin", "--write-config-to"])
        .arg(&completed);
    command.feed(&configuration.to_string())?;
    Ok(yaml(&fs::read_to_string(completed)?))
}

fn v1(profiles: &[Value]) -> Value {
    json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration", "profiles": profiles})
}

fn default_plugins() -> Vec<String> {
    let enabled =
        check(&v1(&[])).unwrap()["profiles"][0]["plugins"]["multiPoint"]["enabled"].take();
    items(&enabled).iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

/// Runs one scheduler with all of these profiles.
fn run_with(world: &World, profiles: &[Value]) {
    let (mut configuration, file) = (v1(profiles), world.folder().join("profiles.json"));
    configuration["clientConnection"] = json!({"kubeconfig": world.kubeconfig()});
    fs::write(&file, configuration.to_string()).unwrap();
    world
        .spawn("profiles", scheduler().args(["--leader-elect=false", "--config"]).arg(file))
        .unwrap();
}

#[test]
fn the_real_scheduler_accepts_every_preset_and_translation() {
    for preset in PRESETS {
        check(Configuration::preset(preset, "own").value()).unwrap();
    }
    for case in items(&yaml(include_str!("../../../kube-scheduler/tests/translations.yaml"))) {
        let translation = translate(&case["written"], "own", release()).unwrap();
        check(translation.configuration.value())
            .unwrap_or_else(|error| panic!("{}: {error}", case["case"]));
    }
    // Every default that the binary spells out is a field that Berth knows.
    let completed = check(&v1(&[])).unwrap();
    let translation = translate(&completed, "default-scheduler", release()).unwrap();
    assert_eq!(check(translation.configuration.value()).unwrap(), completed);
}

/// Whole configurations, from the settings and the plugins' arguments in `settings.yaml`.
fn settings() -> Vec<Value> {
    let cases = yaml(include_str!("settings.yaml"));
    let plugins = cases["args"].as_object().unwrap().iter();
    let plugins =
        plugins.filter(|(name, _)| *name != "DynamicResources" || release() >= Release(34));
    let with_args = plugins.flat_map(|(name, all)| {
        items(all)
            .iter()
            .map(move |args| v1(&[json!({"pluginConfig": [{"name": name, "args": args}]})]))
    });
    items(&cases["settings"]).iter().map(|it| overlay(v1(&[]), it)).chain(with_args).collect()
}

#[test]
fn lint_refuses_exactly_the_settings_that_the_scheduler_does() {
    let (all, folder) = (settings(), tempfile::tempdir().unwrap());
    for (index, configuration) in all.iter().enumerate() {
        fs::write(folder.path().join(format!("{index}.json")), configuration.to_string()).unwrap();
    }
    let mut lint = Command::new(berth());
    lint.args(["lint", "-o", "json", "--kubernetes-version", &release().to_string(), "-f"]);
    let printed = Printed::from(lint.arg(folder.path()).attempt("").unwrap());
    assert_eq!(printed.code, Some(1), "{}", printed.stderr);
    let report: Value = serde_json::from_str(&printed.stdout).unwrap();

    let differs = |(index, configuration): (usize, &Value)| {
        let is_about_it = |it: &&Value| {
            it["severity"] == "error"
                && it["file"].as_str().unwrap().ends_with(&format!("/{index}.json"))
        };
        let finding = items(&report["findings"]).iter().find(is_about_it).map(|it| &it["message"]);
        let refusal = check(configuration).err();
        (finding.is_some() != refusal.is_some())
            .then(|| format!("{configuration}\n  lint: {finding:?}\n  scheduler: {refusal:?}"))
    };
    let differences: Vec<_> = all.iter().enumerate().filter_map(differs).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn berth_allows_each_plugin_at_exactly_the_steps_that_it_has() {
    let plugins = default_plugins();
    // A newer scheduler may have more.
    let is_known = release() <= Release::KNOWN;
    for point in "preEnqueue queueSort preFilter filter postFilter preScore score reserve permit preBind bind postBind".split(' ') {
        let with = |names: &[&String]| {
            let enabled: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
            v1(&[json!({"plugins": {point: {"enabled": enabled}}})])
        };
        let (allowed, refused): (Vec<_>, Vec<_>) = plugins.iter().partition(|it| translate(&with(&[it]), "own", Release::KNOWN).is_ok());
        check(&with(&allowed)).unwrap_or_else(|error| panic!("{point}: {error}"));
        // Each refusal takes a run of the scheduler, so only --full asks for all.
        let sample = refused.into_iter().step_by(if IS_FULL { 1 } else { 6 });
        for name in sample.filter(|_| is_known) {
            assert!(check(&with(&[name])).is_err(), "{name} does have {point}");
        }
    }
}

#[test]
fn berth_refuses_exactly_the_missing_steps_with_which_the_scheduler_starts_and_fails_every_pod() {
    let world = World::unscheduled("configuration-steps");
    let cases = default_plugins()
        .into_iter()
        .flat_map(|name| ["preFilter", "preScore", "reserve"].map(|point| (name.clone(), point)));
    let profile = |(name, point): (String, &str)| json!({"schedulerName": format!("{name}-{point}").to_lowercase(), "plugins": {point: {"disabled": [{"name": name}]}}});
    let profiles: Vec<_> = cases.map(profile).collect();
    run_with(&world, &profiles);
    let name = |profile: &Value| profile["schedulerName"].as_str().unwrap().to_owned();
    let pods: Vec<_> = profiles
        .iter()
        .map(name)
        .map(|it| pod("default", &it, &format!("spec: {{schedulerName: {it}}}")))
        .collect();
    world.apply(&documents(&pods)).unwrap();

    let tried = world.until("pods", |all| {
        items(&all["items"]).iter().all(|it| it["status"]["conditions"].is_array())
    });
    let failed = items(&tried["items"])
        .iter()
        .filter(|it| it["spec"]["nodeName"].is_null())
        .map(|it| name(&it["spec"]));
    let refused = profiles
        .iter()
        .filter(|it| translate(&v1(&[(*it).clone()]), "own", release()).is_err())
        .map(name);
    let refused: BTreeSet<_> = refused.collect();
    assert!(refused.len() > 5);
    assert_eq!(refused, failed.collect());
}

#[test]
fn the_presets_place_pods_differently() {
    let world = World::unscheduled("configuration-presets");
    let name = |preset| format!("{preset:?}").to_lowercase();
    run_with(
        &world,
        &PRESETS.map(|it| Configuration::preset(it, &name(it)).value()["profiles"][0].clone()),
    );
    // With no scores, one of the nodes that fit is taken, so this preference counts for nothing.
    world.run("taint node a unwanted:PreferNoSchedule");
    world.run("taint node b unwanted:PreferNoSchedule");
    let used = |preset| world.place(&name(preset), 24).into_iter().collect::<BTreeSet<_>>();
    assert_eq!(used(Preset::HighNodeUtilization), BTreeSet::from(["c".to_owned()]));
    assert!(used(Preset::NoScoring).iter().any(|node| node != "c"));

    world.run("taint node a b unwanted-");
    assert_eq!(world.nodes_used(&name(Preset::LowNodeUtilization)), 3);
    assert_eq!(world.nodes_used(&name(Preset::HighNodeUtilization)), 1);
}
