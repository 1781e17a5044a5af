//! What `waitForIdle` adds to a pod, and where it adds nothing.

use berth_core::{
    admission::{
        drift::{ProfileDrift, detect_drift},
        merge::{Context, NamespaceLimits, SidecarSupport},
        outcome::NoSidecar,
    },
    policy::{idle::IdleWait, profile::Profile},
    status::sidecar::{ObservedFailure, failure_in, failures},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, from_value, json};

use crate::{Applied, apply, merged, merged_in, pod, profiles, yaml};

const WAITS: &str = "termination: {waitForIdle: true, longestRequest: 10m}";
const PRESET: &str = "termination: {preset: OpenFaaS}";
const FUNCTION: &str = "containers: [{name: fn, ports: [{containerPort: 8080}], env: [{name: write_timeout, value: '600'}]}]";
const HOOK: &str = "httpGet: {path: /berth/wait-for-idle, port: 29481}";

pub(crate) fn support(image: &str) -> SidecarSupport {
    SidecarSupport { image: image.into(), limits: NamespaceLimits::default() }
}

fn context(support: &SidecarSupport) -> Context<'_> {
    Context { sidecar: Ok(support), ..Context::default() }
}

fn held(spec: &str, profiles: &[&str]) -> Applied {
    merged_in(context(&support("berth:1")), spec, profiles)
}

impl Applied {
    fn sidecar(&self) -> &Value {
        self.pod["spec"]["initContainers"]
            .as_array()
            .and_then(|it| it.last())
            .unwrap_or(&Value::Null)
    }

    fn args(&self) -> String {
        from_value::<Vec<String>>(self.sidecar()["args"].clone()).unwrap()[1..].join(" ")
    }

    fn hook(&self, container: usize) -> &Value {
        &self.pod["spec"]["containers"][container]["lifecycle"]["preStop"]
    }
}

#[test]
fn the_preset_gives_a_function_the_hook_and_a_restricted_sidecar_and_still_610_seconds() {
    let applied = held(FUNCTION, &[PRESET]);
    assert_eq!(*applied.hook(0), yaml(HOOK));
    assert_eq!(applied.pod["spec"]["terminationGracePeriodSeconds"], 610);
    let expected = "
        name: berth-wait-for-idle
        image: berth:1
        imagePullPolicy: IfNotPresent
        args: [wait-for-idle, --delay=3s, --timeout=10m, --port=8080, --gauge=http_requests_in_flight, --gauge-port=8081, --gauge-path=/metrics]
        restartPolicy: Always
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          readOnlyRootFilesystem: true
          runAsNonRoot: true
          seccompProfile: {type: RuntimeDefault}";
    assert_eq!(*applied.sidecar(), yaml(expected));
    applied.warns(&[]);

    for off in
        ["termination: {preset: OpenFaaS, waitForIdle: false}", "termination: {longestRequest: 1m}"]
    {
        let applied = held(FUNCTION, &[off]);
        assert_eq!([applied.sidecar(), applied.hook(0)], [&Value::Null; 2]);
    }
}

#[test]
fn the_wait_is_bounded_by_the_longest_request_and_leaves_time_to_exit() {
    for (termination, own_grace, args, grace) in [
        ("longestRequest: 10m", 30, "--delay=3s --timeout=10m", 605),
        ("longestRequest: 10m", 9000, "--delay=3s --timeout=10m", 9000),
        ("longestRequest: 10m, preStopDelay: 20", 30, "--delay=20s --timeout=10m", 625),
        ("longestRequest: 10m, preStopDelay: 0", 30, "--delay=0s --timeout=10m", 605),
        ("longestRequest: 10m, maxGracePeriod: 1m", 30, "--delay=3s --timeout=55s", 60),
        ("maxGracePeriod: 1h", 30, "--delay=3s --timeout=22s", 30),
        ("preStopDelay: 30s", 30, "--delay=30s --timeout=25s", 60),
        ("maxGracePeriod: 1s", 0, "--delay=3s --timeout=0s", 1),
        ("maxGracePeriod: 1h", i64::MAX, "--delay=3s --timeout=168h", i64::MAX),
    ] {
        let spec = format!("{{terminationGracePeriodSeconds: {own_grace}, containers: [{{}}]}}");
        let applied = held(&spec, &[&format!("termination: {{waitForIdle: true, {termination}}}")]);
        assert_eq!(applied.args(), args, "{termination}");
        assert_eq!(applied.pod["spec"]["terminationGracePeriodSeconds"], grace, "{termination}");
    }
}

#[test]
fn the_gauge_is_that_of_load_and_reaches_the_sidecar_as_it_was_written() {
    let load = r#"load: {port: 90, path: /m, inFlight: 'calls{a="$(HOME)", b!="x\"y"}'}"#;
    let applied = held("containers: [{}]", &[load, PRESET]);
    assert!(
        applied
            .args()
            .ends_with(r#"--gauge=calls{a="$$(HOME)",b!="x\"y"} --gauge-port=90 --gauge-path=/m"#)
    );
    let read_back = IdleWait::of(&pod(&applied.pod).spec.unwrap()).unwrap();
    assert_eq!(read_back.gauge.as_ref(), profiles([yaml(load)])[0].load());
}

#[test]
fn the_ports_are_those_for_requests_over_tcp() {
    let ports = "[{containerPort: 80}, {containerPort: 53, protocol: UDP}, {containerPort: 9090, name: http-metrics}]";
    let spec = format!(
        "containers: [{{ports: {ports}}}, {{ports: [{{containerPort: 443, protocol: TCP}}]}}]"
    );
    assert_eq!(held(&spec, &[WAITS]).args(), "--delay=3s --timeout=10m --port=80 --port=443");
    // The helper's port says nothing of where the server listens.
    let undeclared = "containers: [{}, {name: helper, ports: [{containerPort: 9090}]}]";
    assert_eq!(held(undeclared, &[WAITS]).args(), "--delay=3s --timeout=10m");
}

#[test]
fn a_pod_that_cannot_have_the_sidecar_is_admitted_as_without_it_and_told_why() {
    let windows = "{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows]}]}]}";
    let windows = format!(
        "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {windows}}}}}, containers: [{{}}]"
    );
    let [on, off] = [true, false].map(|it| {
        format!("termination: {{waitForIdle: {it}, longestRequest: 1m, preStopDelay: 5}}")
    });
    for (spec, why) in [
        ("hostNetwork: true, containers: [{}]", "uses hostNetwork"),
        ("os: {name: windows}, containers: [{}]", "runs on Windows"),
        ("nodeSelector: {kubernetes.io/os: windows}, containers: [{}]", "runs on Windows"),
        (&windows, "runs on Windows"),
        ("containers: [{}, {ports: [{containerPort: 29481}]}]", "the sidecar's port 29481"),
        ("containers: [{name: berth-wait-for-idle}]", "or its name"),
        ("containers: [{lifecycle: {preStop: {sleep: {seconds: 9}}}}]", "its own preStop hook"),
        ("containers: [{lifecycle: {preStop: {sleep: {seconds: 5}}}}]", "already has preStopDelay"),
    ] {
        let spec = format!("{{{spec}}}");
        let applied = held(&spec, &[&on]);
        assert_eq!(applied.pod["spec"], held(&spec, &[&off]).pod["spec"], "{spec}");
        applied.warns(&[why]);
    }
    merged("containers: [{}]", &[&on]).warns(&["pass --image"]);

    let job = json!({"metadata": {"labels": {"batch.kubernetes.io/job-name": "a"}}, "spec": {"containers": [{}]}});
    apply(&job, &profiles([yaml(&on)]), context(&support("berth"))).unwrap().warns(&["a Job's"]);
}

#[test]
fn every_other_container_is_held_too_unless_it_has_its_own_hook() {
    let spec = "{initContainers: [{name: setup, command: [x]}], containers: [{}, {name: proxy}, {name: logs, lifecycle: {preStop: {sleep: {seconds: 9}}}}]}";
    let applied = held(spec, &[WAITS]);
    assert_eq!([applied.hook(0), applied.hook(1)], [&yaml(HOOK); 2]);
    assert_eq!(*applied.hook(2), yaml("sleep: {seconds: 9}"));
    assert_eq!(applied.pod["spec"]["initContainers"][0], yaml("{name: setup, command: [x]}"));
    applied.warns(&["container logs has its own preStop hook"]);
}

#[test]
fn the_sidecar_keeps_the_pods_user_unless_that_is_root() {
    let user = |own: u32| {
        let spec = format!("{{securityContext: {{runAsUser: {own}}}, containers: [{{}}]}}");
        held(&spec, &[WAITS]).sidecar()["securityContext"]["runAsUser"].as_u64()
    };
    assert_eq!([0, 1000].map(user), [Some(65532), None]);
}

const GUARANTEED: &str = "{limits: {cpu: 100m, memory: 64Mi}}";
const BURSTABLE: &str = "{requests: {cpu: 100m, memory: 64Mi}, limits: {memory: 128Mi}}";

fn limited(resources: &str, ranges: &str, quotas: &str) -> Applied {
    let limits = NamespaceLimits {
        ranges: from_value(yaml(ranges)).unwrap(),
        quotas: from_value(yaml(quotas)).unwrap(),
    };
    let support = SidecarSupport { limits, ..support("berth") };
    merged_in(context(&support), &format!("containers: [{{resources: {resources}}}]"), &[WAITS])
}

#[test]
fn the_sidecar_asks_for_nothing_unless_the_qos_class_or_a_limit_range_needs_it_to() {
    let small = "{cpu: 25m, memory: 32Mi}";
    let both = |amounts: &str| format!("{{requests: {amounts}, limits: {amounts}}}");
    for (own, ranges, expected) in [
        ("{}", "[]", "null".to_owned()),
        (BURSTABLE, "[]", "{requests: {cpu: '0', memory: '0'}, limits: {memory: '0'}}".to_owned()),
        (GUARANTEED, "[]", both(small)),
        ("{}", "[{type: Container, default: {cpu: '1', memory: 1Gi}}]", both(small)),
        (GUARANTEED, "[{type: Container, min: {cpu: 50m, memory: 1Mi}}]", both("{cpu: 50m, memory: 32Mi}")),
        ("{limits: {cpu: 10m, memory: 20Mi}}", "[{type: Container, max: {cpu: 10m}}]", both("{cpu: 10m, memory: 32Mi}")),
        (
            BURSTABLE,
            "[{type: Container, maxLimitRequestRatio: {memory: '2'}, default: {example.com/gpu: '1'}}]",
            "{requests: {cpu: '0', memory: 32Mi, example.com/gpu: '0'}, limits: {memory: 32Mi, example.com/gpu: '0'}}".to_owned(),
        ),
    ] {
        assert_eq!(limited(own, ranges, "[]").sidecar()["resources"], yaml(&expected), "{own} {ranges}");
    }
}

#[test]
fn a_sandboxed_pod_keeps_its_limit_as_a_whole() {
    let spec = format!("{{runtimeClassName: gvisor, containers: [{{resources: {BURSTABLE}}}]}}");
    let expected = "{requests: {cpu: '0', memory: 32Mi}, limits: {memory: 32Mi}}";
    assert_eq!(held(&spec, &[WAITS]).sidecar()["resources"], yaml(expected));
}

#[test]
fn the_sidecar_is_left_out_where_the_pod_fits_only_without_it() {
    let quota = |used: &str| format!("[{{hard: {{cpu: '1'}}, used: {{cpu: {used}}}}}]");
    limited(GUARANTEED, "[]", &quota("900m")).warns(&["a ResourceQuota leaves no room"]);
    limited(GUARANTEED, "[]", &quota("876m")).warns(&["a ResourceQuota leaves no room"]);
    limited(GUARANTEED, "[]", &quota("875m")).warns(&[]);
    limited(BURSTABLE, "[]", &quota("900m")).warns(&[]);
    // One that holds exactly four such pods would hold only three.
    limited(GUARANTEED, "[]", &quota("600m")).warns(&["a ResourceQuota leaves no room"]);
    limited(GUARANTEED, "[]", &quota("550m")).warns(&[]);
    limited(GUARANTEED, "[]", &quota("'0'")).warns(&[]);
    // That quota is for other pods, or refuses this one anyway.
    limited(GUARANTEED, "[]", &quota("901m")).warns(&[]);
    limited(GUARANTEED, "[{type: Pod, max: {memory: 64Mi}}]", "[]").warns(&["a LimitRange's max"]);
}

fn drift(
    raw: &Value,
    profile: &Profile,
    support: Result<&SidecarSupport, NoSidecar>,
) -> ProfileDrift {
    let context = Context { sidecar: support, ..Context::default() };
    let template = pod(&json!({"spec": yaml(FUNCTION)}));
    detect_drift(&pod(raw), Some(&template), &[profile], context, false).by_profile.remove(0)
}

#[test]
fn only_an_edit_of_its_profile_makes_a_pod_stale() {
    let (with, without) = (held(FUNCTION, &[PRESET]).pod, merged(FUNCTION, &[PRESET]).pod);
    let (profile, upgraded) = (&profiles([yaml(PRESET)])[0], &support("berth:2"));
    for support in [Ok(upgraded), Err(NoSidecar::Failed)] {
        let drift = drift(&with, profile, support);
        assert_eq!((drift.stale, drift.warnings), (false, vec![]));
    }
    let from_before = drift(&without, profile, Ok(upgraded));
    assert!(!from_before.stale && from_before.warnings[0].contains("created by an earlier Berth"));

    let edited =
        |to: &str| profiles([yaml(&format!("termination: {{preset: OpenFaaS, {to}}}"))]).remove(0);
    assert!(!drift(&without, &edited("maxGracePeriod: 2h"), Ok(upgraded)).stale);
    assert!(!drift(&with, &edited("maxGracePeriod: 2h"), Err(NoSidecar::Failed)).stale);
    assert!(drift(&without, &edited("waitForIdle: true"), Ok(upgraded)).stale);
    assert!(drift(&with, &edited("waitForIdle: false"), Ok(upgraded)).stale);
    assert!(!drift(&with, &edited("waitForIdle: true"), Ok(upgraded)).stale);
}

#[test]
fn failures_in_very_many_namespaces_become_one_for_all_and_another_image_clears_them() {
    let now: Time = from_value(json!("2030-01-01T00:00:00Z")).unwrap();
    let failure = |index| ObservedFailure {
        profile: "a".to_owned(),
        namespace: format!("team-{index}"),
        object: "Pod/web".to_owned(),
        cause: "ErrImagePull".to_owned(),
    };
    let all: Vec<_> = (0..30).map(failure).collect();
    let failed = |count| failures([], all.iter().take(count), "berth:1", &now);
    assert!(failed(20).len() == 20 && failure_in(&failed(20), "other", "berth:1").is_none());
    assert!(failed(30).len() == 1 && failure_in(&failed(30), "other", "berth:1").is_some());
    assert_eq!(failures(&failed(3), [], "berth:1", &now), failed(3));
    assert_eq!(failures(&failed(3), [], "berth:2", &now), []);
}
