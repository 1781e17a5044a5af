//! What `lint` and the reader say, held against kubectl and the cluster.

use std::fs;

use berth_manifests::lint::{RULES, Rule};
use berth_yaml::parse_one;
use serde_json::{Value, json};
use xtask::{build, command::Run};

use crate::{
    examples,
    world::{World, assert_contains, items, profile},
};

#[test]
fn the_reader_agrees_with_kubectl() {
    let text =
        fs::read_to_string(build::root().join("crates/manifests/tests/scalars.yaml")).unwrap();
    let printed = World::shared("reader")
        .kubectl_command("label --local -f - -o json a=b")
        .feed(&text)
        .unwrap();
    let mut ours = parse_one(&text).unwrap();
    ours["metadata"]["labels"] = json!({"a": "b"});
    assert_eq!(ours, serde_json::from_str::<Value>(&printed).unwrap());
}

#[test]
fn the_api_server_refuses_an_example_exactly_when_its_rule_says_so() {
    let world = World::shared("lint-examples");
    // One of the examples names it.
    world.put_profile(&profile("lint-examples", "gpu", "podSelector: null"));
    for rule in RULES.iter().filter(|it| it.id != "scheduler-config") {
        let is_accepted = |example| {
            world
                .kubectl_command("create -n lint-examples --dry-run=server --validate=strict -f -")
                .feed(&examples::whole(rule, example))
        };
        is_accepted(rule.good).unwrap_or_else(|error| panic!("{}: {error}", rule.id));
        assert_eq!(is_accepted(rule.bad).is_err(), rule.why.contains("refuse"), "{}", rule.id);
    }
}

#[test]
fn what_lint_says_of_a_cluster_comes_true_there() {
    let world = World::new("lint-cluster");
    for node in ["open", "tainted"] {
        world.add_node(node).unwrap();
    }
    world.run("label node tainted pool=gpu");
    world.run("taint node tainted dedicated=training:NoSchedule");
    for (id, replicas, pending) in
        [("selector-without-toleration", 1, 1), ("spread-counts-tainted", 3, 2)]
    {
        let rule = Rule::named(id).unwrap();
        for (name, example, pending) in [("bad", rule.bad, pending), ("good", rule.good, 0)] {
            let namespace = format!("{id}-{name}");
            world.add_namespace(&namespace).unwrap();
            let mut deployment = examples::deployment(&parse_one(example).unwrap());
            deployment["spec"]["replicas"] = replicas.into();
            deployment["metadata"]["namespace"] = namespace.clone().into();
            let file = world.folder().join("app.json");
            fs::write(&file, deployment.to_string()).unwrap();

            let printed = world.berth(&format!("lint --cluster -f {}", file.display())).stdout;
            assert_contains(&printed, if pending > 0 { id } else { "No mistakes" });
            world.put(&deployment);
            world.until(&format!("pods -n {namespace}"), |pods| {
                let with = |status: &str| {
                    items(&pods["items"])
                        .iter()
                        .filter(|it| it["status"]["conditions"][0]["status"] == status)
                        .count()
                };
                (with("True"), with("False")) == (replicas - pending, pending)
            });
        }
    }
}
