//! What each rule reports, and what it leaves alone.

use berth_core::model::{kind::Kind, listing::Coverage, release::Release};
use berth_manifests::{
    Input,
    lint::{Options, RULES, Report, Severity, lint},
};
use berth_simulator::snapshot::Loader;
use berth_yaml::parse_one;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{documents, environment, examples};

fn report(text: &str, cluster: Loader, release: Release) -> Report {
    lint(
        &Input::of_text("f", text),
        cluster,
        Options { namespace: "default", release, allowed: &[], environment: &environment },
    )
}

fn offline(text: &str) -> Report {
    report(text, Loader::default(), Release::KNOWN)
}

#[test]
fn each_rule_reports_its_bad_example_and_no_rule_its_good_one() {
    for rule in RULES {
        let found = |example| {
            // The nodes that an example is given are all that there are.
            let mut cluster = Loader::default();
            if rule.given.contains("kind: Node") {
                cluster.cover(Kind::Node, Coverage::Whole);
            }
            report(&examples::whole(rule, example), cluster, Release::KNOWN)
                .findings
                .iter()
                .map(|it| (it.rule.id, it.severity))
                .collect::<Vec<_>>()
        };
        assert_eq!(found(rule.bad), [(rule.id, rule.severity)]);
        assert_eq!(found(rule.good), [], "{}", rule.id);
    }
}

#[test]
fn each_rule_can_be_silenced_by_a_flag_or_an_annotation() {
    for rule in RULES {
        let bad = documents(&examples::whole(rule, rule.bad));
        let options = Options {
            namespace: "default",
            release: Release::KNOWN,
            allowed: &[rule],
            environment: &environment,
        };
        let input = Input::of_text("f", &examples::whole(rule, rule.bad));
        assert!(lint(&input, Loader::default(), options).findings.is_empty(), "{}", rule.id);

        let annotated = bad.iter().map(|it| {
            let mut object = it.value().clone();
            object["metadata"]["annotations"]["berth.dev/lint-allow"] =
                format!("node-name, {}", rule.id).into();
            object.to_string()
        });
        assert!(offline(&annotated.collect::<String>()).findings.is_empty(), "{}", rule.id);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Case {
    #[serde(rename = "case")]
    title: String,
    files: Vec<Value>,
    /// Each node's labels and taints. With these the cluster is known in full.
    nodes: Option<Vec<(Value, Vec<String>)>>,
    version: Option<String>,
    /// Each finding's severity and rule, and part of its message and fix.
    #[serde(default)]
    finds: Vec<(String, String)>,
    not_checked: Option<String>,
}

fn cluster(nodes: &[(Value, Vec<String>)]) -> Loader {
    let mut loader = Loader::default();
    for kind in berth_manifests::lint::CONTEXT_KINDS {
        loader.cover(*kind, Coverage::Whole);
    }
    for (index, (labels, taints)) in nodes.iter().enumerate() {
        let mut labels = labels.clone();
        labels["kubernetes.io/hostname"] = format!("n{index}").into();
        let taints: Vec<_> =
            taints.iter().map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let node = json!({"metadata": {"name": format!("n{index}"), "labels": labels}, "spec": {"taints": taints}});
        loader.add_as(Kind::Node, node.to_string().as_bytes()).unwrap();
    }
    loader
}

#[test]
fn the_cases_hold() {
    let cases =
        Vec::<Case>::deserialize(parse_one(include_str!("../findings.yaml")).unwrap()).unwrap();
    let mut failures = Vec::new();
    for Case { title, files, nodes, version, finds, not_checked } in cases {
        let whole = |it: &Value| {
            it.get("raw").cloned().unwrap_or_else(|| examples::deployment(it)).to_string()
        };
        let release = version.map_or(Release::KNOWN, |it| it.parse().unwrap());
        let report = report(
            &files.iter().map(whole).collect::<String>(),
            nodes.as_deref().map(cluster).unwrap_or_default(),
            release,
        );
        let found: Vec<_> = report
            .findings
            .iter()
            .map(|it| {
                (format!("{} {}", it.severity, it.rule.id), format!("{}; {}", it.message, it.fix))
            })
            .collect();
        let agrees = found.len() == finds.len()
            && found
                .iter()
                .zip(&finds)
                .all(|(found, wanted)| found.0 == wanted.0 && found.1.contains(&wanted.1));
        if !agrees
            || not_checked
                .is_some_and(|part| !report.not_checked.iter().any(|it| it.contains(&part)))
        {
            failures.push(format!("{title}: {found:#?} {:#?}", report.not_checked));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_finding_points_at_its_field_in_every_form_of_file() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: é}\nspec:\n  containers: [{name: a}]\n";
    let json = json!({"apiVersion": "v1", "kind": "PodList", "items": [{"spec": {"containers": [{"name": "é".repeat(500)}], "nodeSelector": {"ssd": true}}}]});
    let config = "apiVersion: v1\nkind: ConfigMap\ndata:\n  config.yaml: |\n    # é\n    kind: KubeSchedulerConfiguration\n    parallelism: 0\n";
    for (text, line, marked) in [
        (format!("# é\n---\n{pod}  nodeSelector: {{a: $é, ssd: yes}}\n"), 8, "ssd: yes"),
        (format!("{pod}  nodeSelector:\n    ssd: yes # é\n").replace('\n', "\r\n"), 7, "ssd: yes"),
        (format!("{pod}  nodeSelector: {{<<: {{ssd: on}}}}\n"), 6, "ssd: on"),
        (format!("\n\n{json}"), 3, "\"ssd\":true"),
        (format!("{json:#}").replace("  ", "\t"), 13, "\"ssd\": true"),
        (
            "functions:\n  a: {environment: {b: ${B:-c}, read_timeout: 1 m}}\n".to_owned(),
            2,
            "read_timeout: 1 m",
        ),
        (config.to_owned(), 7, "parallelism: 0"),
    ] {
        let report = offline(&text);
        let [finding] = &report.findings[..] else { panic!("{text}: {report:?}") };
        assert_eq!(
            (finding.line, &finding.excerpt.text[finding.excerpt.mark.clone()], finding.severity),
            (line, marked, Severity::Error)
        );
        assert!(finding.excerpt.text.len() <= 240);
    }
}
