//! The sidecar of `waitForIdle` against the API server's own admission.

use serde_json::{Value, json};

use crate::{
    fixes::workload,
    world::{World, assert_contains, items, pod, profile, prose, yaml},
};

const WAITS: &str = "termination: {waitForIdle: true, longestRequest: 1m}";
const GUARANTEED: &str = "{limits: {cpu: 100m, memory: 64Mi}}";
const BURSTABLE: &str = "{requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: 200m, memory: 128Mi}}";

pub(crate) fn has_sidecar(pod: &Value) -> bool {
    pod["spec"]["initContainers"][0]["name"] == "berth-wait-for-idle"
}

/// A pod that passes `restricted`.
fn restricted(namespace: &str, name: &str, resources: &str) -> Value {
    let mut pod = pod(namespace, name, "");
    pod["spec"]["containers"][0]["resources"] = yaml(resources);
    pod["spec"]["containers"][0]["securityContext"] = restricted_context();
    pod
}

pub(crate) fn restricted_context() -> Value {
    yaml(
        "{runAsNonRoot: true, allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}",
    )
}

fn object(kind: &str, namespace: &str, spec: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "bounds", "namespace": namespace}, "spec": yaml(spec)})
}

impl World {
    /// Waits until the caches are such that this pod is admitted, with or without the sidecar.
    #[track_caller]
    fn await_admission(&self, pod: &Value, expected: bool) -> Value {
        let admitted = xtask::command::eventually("the pod to be admitted", || {
            let printed = self.dry_run(pod);
            anyhow::ensure!(printed.code == Some(0), "{}", printed.stderr);
            anyhow::ensure!(has_sidecar(&printed.object()) == expected, "{}", printed.stdout);
            Ok(printed.object())
        });
        admitted.unwrap()
    }
}

#[test]
fn a_pod_with_the_sidecar_passes_restricted_and_a_limit_range_and_keeps_its_qos_class() {
    let namespace = "sidecar-ranges";
    let world = World::shared(namespace);
    world
        .run(&format!("label namespace {namespace} pod-security.kubernetes.io/enforce=restricted"));
    world.put_profile(&profile(namespace, namespace, WAITS));
    let class = |resources| {
        let admitted = world.await_admission(&restricted(namespace, "app", resources), true);
        admitted["status"]["qosClass"].as_str().unwrap().to_owned()
    };
    assert_eq!(["{}", BURSTABLE, GUARANTEED].map(class), ["BestEffort", "Burstable", "Guaranteed"]);

    for range in [
        "{type: Container, default: {cpu: 300m, memory: 300Mi, ephemeral-storage: 1Gi}}",
        "{type: Container, min: {cpu: 50m, memory: 48Mi}, max: {cpu: 300m, memory: 300Mi}}",
        "{type: Container, maxLimitRequestRatio: {cpu: 2, memory: 2}, default: {cpu: 1, memory: 1Gi}}",
    ] {
        world.put(&object("LimitRange", namespace, &format!("limits: [{range}]")));
        assert_eq!(
            ["{}", BURSTABLE, GUARANTEED].map(class),
            ["Guaranteed", "Burstable", "Guaranteed"],
            "{range}"
        );
    }

    world.put(&object("LimitRange", namespace, "limits: [{type: Pod, max: {cpu: 200m}}]"));
    world.await_admission(&restricted(namespace, "app", BURSTABLE), true);
    world.await_admission(
        &restricted(namespace, "app", "{limits: {cpu: 200m, memory: 64Mi}}"),
        false,
    );
}

#[test]
fn a_quota_holds_as_many_burstable_pods_as_before_and_refuses_no_pod_for_its_sidecar() {
    let namespace = "sidecar-quota";
    let world = World::shared(namespace);
    world.put_profile(&profile(namespace, namespace, WAITS));
    let hard = "hard: {requests.cpu: 300m, requests.memory: 192Mi, limits.cpu: 600m, limits.memory: 384Mi}";
    world.put(&object("ResourceQuota", namespace, hard));
    world.until(&format!("resourcequota -n {namespace} bounds"), |it| {
        it["status"]["used"].is_object()
    });

    world.await_admission(
        &restricted(namespace, "app", "{limits: {cpu: 110m, memory: 70Mi}}"),
        true,
    );
    world.await_admission(&restricted(namespace, "app", GUARANTEED), false);
    for name in ["first", "second"] {
        assert!(has_sidecar(&world.create("", &restricted(namespace, name, BURSTABLE)).object()));
    }
    world.await_admission(&restricted(namespace, "third", BURSTABLE), true);
    world.await_admission(&restricted(namespace, "third", GUARANTEED), false);
}

#[test]
fn no_upgrade_makes_a_pod_stale_and_status_names_the_pods_that_have_no_sidecar() {
    let world = World::new("sidecar-upgrade");
    world.add_node("node").unwrap();
    let mut operator = world.operator("--image example.com/berth:1");
    world.put_profile(&profile("default", "calls", WAITS));
    world.await_admission(&pod("default", "held", ""), true);
    world.put(&pod("default", "held", ""));
    world.put(&pod("default", "on-host", "spec: {hostNetwork: true}"));
    let status = world.await_counts("calls", 2, 0);
    assert_eq!(status["warnings"][0]["example"], "default/on-host");
    assert_contains(
        status["warnings"][0]["message"].as_str().unwrap(),
        "waitForIdle is not applied: the pod uses hostNetwork",
    );

    world.until("pod held", |it| it["spec"]["nodeName"].is_string());
    let leaves =
        "SIGTERM is held for 3s, and then until no connection to it is open, for up to 1m more.";
    assert_contains(&prose(&world.berth("explain pod/held").stdout), leaves);
    let snapshot = world.folder().join("snapshot.json");
    std::fs::write(&snapshot, world.berth("snapshot").stdout).unwrap();
    let from_snapshot = world.berth(&format!("explain pod/held --snapshot {}", snapshot.display()));
    assert_contains(&prose(&from_snapshot.stdout), leaves);

    operator.process.signal(xtask::cluster::Signal::TERM).unwrap();
    operator.process.wait().unwrap();
    let _upgraded = world.operator("--image example.com/berth:2");
    world.put_profile(&profile("default", "later", "podSelector: null"));
    let new = world.await_admission(&pod("default", "new", ""), true);
    assert_eq!(new["spec"]["initContainers"][0]["image"], "example.com/berth:2");
    world.put(&pod("default", "new", ""));
    world.await_counts("calls", 3, 0);
    assert_eq!(world.berth("audit").code, Some(0));
}

#[test]
fn a_workload_gets_its_pods_though_a_policy_refuses_the_sidecars_image() {
    let world = World::new("sidecar-refused");
    let operator = world.operator("");
    world.put_profile(&profile("default", "calls", WAITS));
    let policy = "
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {name: allow-list}
        spec:
          matchConstraints:
            resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
          validations:
            - expression: '!has(object.spec.initContainers)'
              message: images must come from the company's own registry";
    world.put(&yaml(policy));
    world.put(&yaml(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding,
          metadata: {name: allow-list}, spec: {policyName: allow-list, validationActions: [Deny]}}",
    ));
    world.await_denial("run probe --image app");

    world.put(&workload("Deployment", "default", "web", ""));
    let pods = world.until("pods -l app=web", |all| !items(&all["items"]).is_empty());
    assert!(!has_sidecar(&pods["items"][0]));
    let message = world.await_event("calls", "SidecarFailed");
    assert_contains(&message, "New pods in namespace default do not get the sidecar");
    assert_contains(&message, "the company's own registry");
    assert_eq!(operator.metric("berth_profile_sidecar_failures").unwrap(), 1);

    // The runbook's way to try again at once.
    world.run("delete validatingadmissionpolicybinding allow-list");
    world.run("delete deployment web --cascade=foreground");
    world.run(r#"patch placementprofile calls --subresource status --type merge -p {"status":{"sidecarFailures":null}}"#);
    world.await_admission(&pod("default", "app", ""), true);
}
