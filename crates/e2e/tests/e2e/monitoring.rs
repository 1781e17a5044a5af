//! The chart's alerts and dashboard, and the docs, against the metrics that are really exported.

use std::{collections::BTreeSet, fs};

use anyhow::ensure;
use serde_json::{Value, json};
use xtask::{
    build,
    command::{Run, eventually},
    supervisor::policy,
};

use crate::world::{World, items, pod, profile};

fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|it| it.starts_with("berth_") || it.starts_with("apiserver_")).collect()
}

#[test]
fn every_metric_that_the_chart_or_the_docs_name_is_exported() {
    let world = World::new("monitoring");
    let all_on = "--set metrics.serviceMonitor.enabled=true --set metrics.alerts.enabled=true --set metrics.dashboard.enabled=true";
    let rendered = world
        .helm(&format!(
            "template berth charts/berth -n berth-system --kube-version 1.34.0 {all_on}"
        ))
        .unwrap()
        .text()
        .unwrap();
    let objects: Vec<Value> = berth_manifests::Documents::parse("chart", &rendered)
        .manifests()
        .unwrap()
        .iter()
        .map(|it| it.value().clone())
        .collect();
    let find = |kind: &str| objects.iter().find(|it| it["kind"] == kind).unwrap();

    let (monitor, service) = (&find("ServiceMonitor")["spec"], find("Service"));
    assert!(
        monitor["selector"]["matchLabels"]
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, it)| service["metadata"]["labels"][key] == *it)
    );
    assert!(
        items(&service["spec"]["ports"])
            .iter()
            .any(|it| it["name"] == monitor["endpoints"][0]["port"])
    );
    let dashboard: Value =
        serde_json::from_str(find("ConfigMap")["data"]["berth.json"].as_str().unwrap()).unwrap();
    let runbook = fs::read_to_string(build::root().join("docs/operations/runbook.md")).unwrap();
    for alert in items(&find("PrometheusRule")["spec"]["groups"][0]["rules"]) {
        assert!(
            runbook.contains(&format!("`{}`", alert["alert"].as_str().unwrap())),
            "the runbook lacks {alert}"
        );
    }
    let docs = fs::read_to_string(build::root().join("docs/operations/operating.md")).unwrap();
    let in_chart = format!("{} {dashboard}", find("PrometheusRule"));

    // Some series exist only once there is something to count.
    let mut operator = world.operator("");
    world.put_profile(&profile(
        "default",
        "all",
        "load: {preset: OpenFaaS, autoscale: {}}, eviction: {strategy: Surge}",
    ));
    world.run("create deployment idle --image none --replicas 0");
    world.put(&policy("default-scheduler", &json!({})));
    world.settle(&crate::nodes::pool("any", ""), "InSync");
    let documented = metrics_in(&docs);
    let exported = eventually("every metric", || {
        let page = operator.get("/metrics")?;
        let series: String =
            page.lines().filter(|it| !it.starts_with('#')).flat_map(|it| [it, "\n"]).collect();
        let missing: Vec<_> = documented
            .iter()
            .filter(|it| it.starts_with("berth_") && !series.contains(**it))
            .collect();
        ensure!(missing.is_empty(), "{missing:?} are not in:\n{page}");
        Ok(series)
    });
    let exported = exported.unwrap();
    let undocumented: Vec<_> = metrics_in(&exported)
        .into_iter()
        .filter(|it| !documented.iter().any(|name| it.starts_with(name)))
        .collect();
    assert_eq!(undocumented, [""; 0]);

    xtask::stream::prepare(&world).unwrap();
    operator.process.kill().unwrap();
    world.dry_run(&pod("strict", "app", "")).refusal();
    world.dry_run(&pod("default", "app", "")).object();
    let exported = exported + &world.get_raw("/metrics").unwrap();
    let named = metrics_in(&in_chart);
    assert!(named.len() > 10);
    assert_eq!(named.difference(&metrics_in(&exported)).collect::<Vec<_>>(), [&""; 0]);
}
