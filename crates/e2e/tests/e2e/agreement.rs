//! `berth render` and the webhook give the same pod, once the API server has defaulted both.

use std::{collections::BTreeMap, process::Command};

use proptest::{collection::vec, prelude::*, sample::subsequence, strategy::ValueTree};
use serde_json::{Deserializer, Value, json};
use xtask::command::Run;

use crate::{
    generate,
    world::{IS_FULL, Printed, World, berth, documents, items, overlay, stamp, yaml},
};

const PROFILES: usize = 30;
const PODS: usize = if IS_FULL { 200 } else { 60 };

#[test]
fn render_and_the_webhook_agree() {
    let world = World::shared("agreement");
    world.add_namespace("excluded").unwrap();
    let class = |name, value| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
    let runtime = |name, cpu| json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc", "overhead": {"podFixed": {"cpu": cpu}}});
    world
        .apply(&documents(&[
            class("low", 1),
            class("high", 2),
            runtime("light", "1m"),
            runtime("heavy", "9m"),
        ]))
        .unwrap();

    let names: Vec<_> = (0..PROFILES).map(|n| format!("agreement-{n}")).collect();
    let choice = subsequence(names.clone(), 1..=3).prop_shuffle();
    let cases = (vec(generate::settings(), PROFILES), vec((generate::pod(), choice), PODS));
    let (settings, pods) = cases.new_tree(&mut generate::runner(1)).unwrap().current();
    let profiles: Vec<_> = names
        .iter()
        .zip(&settings)
        .map(|(name, spec)| {
            overlay(
                crate::world::profile("agreement", name, "podSelector: null"),
                &json!({"spec": spec}),
            )
        })
        .collect();
    world.apply(&documents(&profiles)).unwrap();
    world.await_reason(&names[PROFILES - 1], "Registered");

    let mut originals = Vec::new();
    let mut rendered = Vec::new();
    for (index, (pod, chosen)) in pods.into_iter().enumerate() {
        let metadata = json!({"name": format!("pod-{index}"), "annotations": {"berth.dev/profile": chosen.join(",")}});
        let pod = overlay(pod, &json!({"metadata": metadata}));
        let used =
            profiles.iter().filter(|it| chosen.iter().any(|name| it["metadata"]["name"] == *name));
        let mut render = Command::new(berth());
        render.args([
            "render",
            "-n",
            "agreement",
            "-f",
            "-",
            "--omit-profiles",
            "--image",
            xtask::image::BERTH,
        ]);
        let printed = Printed::from(render.attempt(&documents(used.chain([&pod]))).unwrap());
        match printed.code {
            Some(0) => rendered.push(yaml(&printed.stdout)),
            code => assert_eq!(code, Some(1), "{}", printed.stderr),
        }
        originals.push(pod);
    }

    let (by_webhook, refusals) = create_all(world, "agreement", &originals);
    let (by_render, failures) = create_all(world, "excluded", &rendered);
    assert_eq!(failures, [""; 0], "a valid profile must not make a valid pod invalid");
    assert!(
        refusals.iter().all(|it| it.contains("berth.dev\" denied the request")),
        "{refusals:#?}"
    );
    assert!(by_webhook.values().any(crate::sidecars::has_sidecar));
    assert!(!refusals.is_empty() && by_webhook.len() > PODS * 3 / 4);
    assert_eq!(by_webhook.keys().collect::<Vec<_>>(), by_render.keys().collect::<Vec<_>>());
    for (name, admitted) in &by_webhook {
        assert_eq!(stamp(admitted), stamp(&by_render[name]));
        assert_eq!(meaning(admitted), meaning(&by_render[name]), "{name}");
    }
}

#[test]
fn kubectl_reads_every_rendered_string_as_it_was_written() {
    let world = World::shared("strings");
    let text = "[-+0-9a-fxoyn_.:~#'\"|>!&*=<% \t\n\r\u{85}\u{a0}\u{2028}\u{feff}\u{7f}é]{0,6}";
    let mut texts = vec(text, 3000).new_tree(&mut generate::runner(1)).unwrap().current();
    texts.extend(
        [
            "yes",
            "No",
            "OFF",
            "null",
            "0755",
            "1_000",
            "12:30",
            "2026-01-01",
            ".inf",
            "\tone\n\ttwo",
        ]
        .map(String::from),
    );
    texts.push(format!("{}  {}\n", "word ".repeat(40), "x".repeat(90)));
    assert_read_back(world, &texts);
    // Berth escapes this character itself, since the YAML writer does not.
    texts.push("\u{202e}".to_owned());
    assert_read_back(world, &texts);
}

fn assert_read_back(world: &World, texts: &[String]) {
    let mut pod = crate::world::pod("strings", "app", "");
    pod["spec"]["containers"][0]["args"] = json!(texts);
    let profile = crate::world::profile("strings", "strings", "schedulerName: other");

    let folder = world.folder();
    std::fs::write(folder.join("strings.json"), format!("{profile}\n{pod}")).unwrap();
    let rendered = Command::new(berth())
        .args(["render", "--omit-profiles", "-f", "strings.json"])
        .current_dir(folder)
        .text()
        .unwrap();
    let read =
        world.kubectl_command("create --dry-run=server -o json -f -").feed(&rendered).unwrap();
    let read: Value = serde_json::from_str(&read).unwrap();
    assert_eq!(read["spec"]["schedulerName"], "other");
    for (index, written) in texts.iter().enumerate() {
        assert_eq!(read["spec"]["containers"][0]["args"][index], *written);
    }
}

/// The pods that the API server would create, by name, and its errors for the rest.
fn create_all(
    world: &World,
    namespace: &str,
    pods: &[Value],
) -> (BTreeMap<String, Value>, Vec<String>) {
    let mut create =
        world.kubectl_command(&format!("create --dry-run=server -n {namespace} -o json -f -"));
    let printed = Printed::from(create.attempt(&documents(pods)).unwrap());
    let created = Deserializer::from_str(&printed.stdout).into_iter::<Value>().map(Result::unwrap);
    let errors =
        printed.stderr.lines().filter(|line| !line.starts_with("Warning")).map(str::to_owned);
    (created.map(|pod| (pod["metadata"]["name"].to_string(), pod)).collect(), errors.collect())
}

/// A spec without what differs between any two creations.
///
/// The API server adds its own tolerations before the webhook's but after a template's, so those
/// for its taints are compared by their effect: the seconds of the first that matches.
fn meaning(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    spec["volumes"].take();
    for kind in ["containers", "initContainers"] {
        for container in spec[kind].as_array_mut().into_iter().flatten() {
            container["volumeMounts"].take();
        }
    }
    let all = spec["tolerations"].take();
    let built_in = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
    for key in built_in {
        let first = items(&all).iter().find(|it| it["key"].is_null() || it["key"] == key);
        spec[key] = first.unwrap()["tolerationSeconds"].clone();
    }
    spec["tolerations"] = items(&all)
        .iter()
        .filter(|it| built_in.iter().all(|key| it["key"] != *key))
        .cloned()
        .collect();
    spec
}
