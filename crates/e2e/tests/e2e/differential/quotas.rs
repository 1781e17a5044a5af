//! Random quotas and pods: `explain -f` must refuse the pods that the API server refuses.

use std::{collections::BTreeSet, fs};

use serde_json::{Value, json};
use xtask::{cluster::text, command::Run};

use super::{CANDIDATES, dice::Dice, list, seed};
use crate::world::{Printed, World, items, overlay, yaml};

const NAMESPACES: u32 = 12;

fn namespace(dice: &mut Dice) -> String {
    format!("quota-{}", dice.below(NAMESPACES))
}

fn quota(dice: &mut Dice, name: &str) -> Value {
    let scopes = dice.yaml(&[
        "{}", "{}", "{}",
        "{scopes: [Terminating]}",
        "{scopes: [NotTerminating, NotBestEffort]}",
        "{scopes: [BestEffort]}",
        "{scopes: [CrossNamespacePodAffinity]}",
        "{scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [quota-high]}]}}",
        "{scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: NotIn, values: [quota-high]}]}}",
        "{scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: DoesNotExist}]}}",
    ]);
    let limits = [
        "{pods: 1}",
        "{pods: 3}",
        "{cpu: 1500m}",
        "{requests.cpu: 2, requests.memory: 2Gi}",
        "{limits.cpu: 3}",
        "{limits.memory: 3G, pods: 9}",
        "{count/pods: 2}",
        "{requests.example.com/gpu: 1}",
        "{hugepages-2Mi: 30Mi}",
        "{requests.ephemeral-storage: 1Gi}",
    ];
    // The API server limits what a quota with scopes may count.
    let allowed = match &scopes["scopes"][0] {
        scope if scope == "BestEffort" => 2,
        _ if scopes == json!({}) => limits.len(),
        _ => 6,
    };
    let spec = overlay(scopes, &json!({"hard": dice.yaml(&limits[..allowed])}));
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": name, "namespace": namespace(dice)}, "spec": spec})
}

fn pod(dice: &mut Dice, name: &str) -> Value {
    let container = |dice: &mut Dice, name: &str| {
        let resources = dice.yaml(&[
            "{}",
            "{requests: {cpu: 250m}}",
            "{requests: {cpu: 100m, memory: 200Mi}, limits: {cpu: 2, memory: 1Gi}}",
            "{limits: {cpu: 200m, memory: 100Mi}}",
            "{limits: {cpu: 200m, memory: 100Mi}}",
            "{limits: {cpu: 1, memory: 1500Mi, ephemeral-storage: 600Mi}}",
            "{limits: {cpu: 100m, memory: 100Mi, example.com/gpu: 1, hugepages-2Mi: 20Mi}}",
        ]);
        json!({"name": name, "image": "none", "resources": resources})
    };
    let term = "{podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: rack, labelSelector: {}, namespaces: [default]}}]}}";
    let spec = json!({
        "containers": [container(dice, "app")],
        "initContainers": dice.maybe(30, |dice| json!([overlay(container(dice, "init"), &dice.yaml(&["{}", "{restartPolicy: Always}"]))])),
        "activeDeadlineSeconds": dice.maybe(30, |_| 600.into()),
        "priorityClassName": dice.yaml(&["null", "quota-high", "system-cluster-critical"]),
        "affinity": dice.maybe(20, |_| yaml(term)),
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace(dice)}, "spec": spec})
}

#[test]
fn explain_refuses_exactly_the_pods_that_a_quota_does() {
    let (world, dice) = (World::without_scheduler("differential-quotas"), &mut Dice::new(seed()));
    world.add_node("a").unwrap();
    world.run("create priorityclass quota-high --value 10");
    (0..NAMESPACES).for_each(|it| world.add_namespace(&format!("quota-{it}")).unwrap());
    let mut objects: Vec<_> = (0..NAMESPACES * 2).map(|it| pod(dice, &format!("r{it}"))).collect();
    objects.extend((0..NAMESPACES * 2).map(|it| quota(dice, &format!("q{it}"))));
    world.kubectl_command("create --validate=false -f -").feed(&list(&objects)).unwrap();

    let candidates =
        list(&(0..CANDIDATES).map(|it| pod(dice, &format!("p{it}"))).collect::<Vec<_>>());
    let file = world.folder().join("candidates.json");
    fs::write(&file, &candidates).unwrap();
    // The API server goes by what the quotas' controller has counted, so both must see the same.
    let quotas = || {
        world.until("quota -A", |all| {
            items(&all["items"]).iter().all(|it| it["status"]["used"].is_object())
        })["items"]
            .take()
    };
    crate::world::await_rest(1, quotas);

    let mut create = world.kubectl_command("create --validate=false --dry-run=server -o name -f -");
    let created = Printed::from(create.attempt(&candidates).unwrap());
    assert!(created.stderr.lines().all(|it| it.contains("quota: q")), "{}", created.stderr);
    let admitted: BTreeSet<_> =
        created.stdout.lines().filter_map(|it| it.strip_prefix("pod/")).collect();
    assert!((CANDIDATES / 5..CANDIDATES * 4 / 5).contains(&admitted.len()), "{}", admitted.len());

    let report = world.report(&format!("explain -f {}", file.display()));
    assert_eq!(items(&report["results"]).len(), CANDIDATES);
    for result in items(&report["results"]) {
        let (name, summary) = (text(&result["name"]), text(&result["summary"]));
        let answer = created.stderr.lines().find(|it| it.contains(&format!("\"{name}\"")));
        assert_eq!(
            !summary.contains("are refused"),
            admitted.contains(name),
            "{summary}\n{answer:?}"
        );
    }
}
