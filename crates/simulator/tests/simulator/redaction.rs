//! What a snapshot leaves out.

use berth_core::{admission::merge::hook_length, model::kind::Kind};
use berth_simulator::snapshot::Redactor;
use serde_json::{from_value, json};

use crate::yaml;

#[test]
fn a_hook_that_is_no_object_is_redacted_like_any_other() {
    let pod = yaml("spec: {containers: [{lifecycle: {preStop: {exec: secret}}}]}");
    let kept = Redactor::default().redact(Kind::Pod, &pod);
    assert_eq!(kept["spec"], yaml("containers: [{lifecycle: {preStop: {exec: {}}}}]"));
}

#[test]
fn a_hook_keeps_what_is_known_of_its_length_and_nothing_else() {
    for script in ["echo secret; sleep 7", "notify secret; sleep 7", "notify secret", "echo secret"]
    {
        let hook = json!({"exec": {"command": ["sh", "-ec", script]}});
        let pod = json!({"spec": {"containers": [{"lifecycle": {"preStop": hook}}]}});
        let kept = Redactor::default().redact(Kind::Pod, &pod)["spec"]["containers"][0]["lifecycle"]["preStop"].take();
        assert!(!kept.to_string().contains("secret"), "{kept}");
        assert_eq!(
            hook_length(&from_value(kept).unwrap()),
            hook_length(&from_value(hook).unwrap()),
            "{script}"
        );
    }
}

#[test]
fn only_berths_own_arguments_and_hook_requests_are_kept() {
    let pod = yaml(
        "spec:
          containers:
            - lifecycle: {preStop: {httpGet: {path: /berth/wait-for-idle, port: 29481, host: secret}}}
            - lifecycle: {preStop: {httpGet: {path: /secret, port: 80}}}
          initContainers:
            - {name: setup, args: [--delay=secret]}
            - {name: berth-wait-for-idle, args: [--delay=3s, '--gauge-path=/m?secret', secret]}",
    );
    let kept = Redactor::default().redact(Kind::Pod, &pod)["spec"].take();
    assert!(!kept.to_string().contains("secret"), "{kept}");
    assert_eq!(kept["initContainers"][1]["args"], yaml("[--delay=3s, --gauge-path=/m]"));
    assert_eq!(kept["containers"][0]["lifecycle"]["preStop"]["httpGet"]["port"], 29481);
}

#[test]
fn a_load_path_loses_its_query() {
    let profile = yaml("spec: {load: {port: 80, path: '/metrics?token=secret'}}");
    let kept = Redactor::default().redact(Kind::PlacementProfile, &profile);
    assert_eq!(kept["spec"], yaml("load: {port: 80, path: /metrics}"));
}

#[test]
fn a_refusal_keeps_its_reason_and_loses_every_address() {
    for (message, expected) in [
        (
            r#"failed calling webhook "a.example.com": failed to call webhook: Post "https://secret.example.com/k3y?timeout=5s": dial tcp: lookup secret.example.com: no such host"#,
            r#"failed calling webhook "a.example.com": failed to call webhook"#,
        ),
        (
            "denied the request: see https://me:secret@example.com/why for more",
            "denied the request: see (URL) for more",
        ),
        ("exceeded quota: none", "exceeded quota: none"),
    ] {
        let event = Redactor::default().redact(Kind::Event, &json!({"message": message}));
        let condition =
            json!({"status": {"conditions": [{"type": "ReplicaFailure", "message": message}]}});
        let workload = Redactor::default().redact(Kind::ReplicaSet, &condition);
        assert_eq!(event["message"], expected);
        assert_eq!(workload["status"]["conditions"][0]["message"], expected);
    }
}

#[test]
fn a_local_volume_keeps_its_kind_and_loses_its_path() {
    let pod = yaml(
        "spec: {volumes: [{name: a, emptyDir: {}}, {name: b, hostPath: {path: /secret, type: Socket}}]}",
    );
    let kept = Redactor::default().redact(Kind::Pod, &pod);
    assert_eq!(
        kept["spec"],
        yaml("volumes: [{name: a, emptyDir: {}}, {name: b, hostPath: {type: Socket}}]")
    );
}

#[test]
fn only_events_that_name_no_image_or_command_are_kept() {
    let keeps =
        |reason: &str| Redactor::keeps(Kind::Event, &json!({"type": "Warning", "reason": reason}));
    assert_eq!(
        ["FailedScheduling", "FailedMount", "Failed", "Unhealthy", "FailedPostStartHook"]
            .map(keeps),
        [true, true, false, false, false]
    );
    let mount =
        json!({"message": "mount failed: exit status 32\nMounting arguments: -o password=secret"});
    assert_eq!(
        Redactor::default().redact(Kind::Event, &mount)["message"],
        "mount failed: exit status 32"
    );
}

#[test]
fn a_status_keeps_the_schedulers_message_and_only_the_reason_that_a_container_waits() {
    let pod = yaml(
        "status:
          conditions: [{type: PodScheduled, message: no room}, {type: Ready, message: secret}]
          containerStatuses: [{name: app, state: {waiting: {reason: ErrImagePull, message: secret}}}]",
    );
    let kept = Redactor::default().redact(Kind::Pod, &pod).to_string();
    assert!(
        kept.contains("no room") && kept.contains("ErrImagePull") && !kept.contains("secret"),
        "{kept}"
    );

    let claim = yaml(
        "spec: {devices: {requests: [{name: gpu}], config: [{opaque: {parameters: secret}}]}}",
    );
    assert_eq!(
        Redactor::default().redact(Kind::ResourceClaim, &claim)["spec"],
        yaml("devices: {requests: [{name: gpu}]}")
    );
}
