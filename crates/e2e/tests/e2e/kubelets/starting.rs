//! Pods that their kubelet cannot start.

use xtask::{cluster::text, command::eventually};

use super::Installed;
use crate::world::{assert_contains, items, pod};

#[test]
fn explain_quotes_the_kubelet_even_to_a_user_who_may_read_one_namespace() {
    let world = Installed::new("starting");
    world.add_namespace("shop").unwrap();
    let image = xtask::image::FUNCTION;
    let cases = [
        (
            "no-image",
            "containers: [{name: app, image: absent, imagePullPolicy: Never}]".to_owned(),
            "is not present with pull policy of Never",
        ),
        (
            "no-secret",
            format!(
                "containers: [{{name: app, image: '{image}', envFrom: [{{secretRef: {{name: absent}}}}]}}]"
            ),
            "secret \"absent\" not found",
        ),
        (
            "no-volume",
            format!(
                "volumes: [{{name: settings, configMap: {{name: absent}}}}], containers: [{{name: app, image: '{image}', volumeMounts: [{{name: settings, mountPath: /settings}}]}}]"
            ),
            "configmap \"absent\" not found",
        ),
        (
            "too-large",
            "containers: [{name: app, image: absent, resources: {requests: {cpu: 9000}}}]"
                .to_owned(),
            "Insufficient cpu",
        ),
    ];
    for (name, spec, _) in &cases {
        world.put(&pod(
            "shop",
            name,
            &format!("spec: {{terminationGracePeriodSeconds: 1, {spec}}}"),
        ));
    }
    world.put(&pod("shop", "healthy", "spec: {terminationGracePeriodSeconds: 1}"));
    world.until("pod -n shop healthy", crate::world::is_ready);
    for name in ["no-image", "no-secret", "too-large"] {
        let has_cause = |it: &serde_json::Value| {
            let status = it["status"].to_string();
            ["ErrImageNeverPull", "CreateContainerConfigError", "Unschedulable"]
                .iter()
                .any(|it| status.contains(it))
        };
        world.until(&format!("pod -n shop {name}"), has_cause);
    }
    world.await_event("no-volume", "FailedMount");

    world.run("create serviceaccount developer -n shop");
    world.run("create rolebinding view -n shop --clusterrole view --serviceaccount shop:developer");
    let may_list = "auth can-i list events -n shop --as system:serviceaccount:shop:developer";
    eventually("the permission", || world.kubectl(may_list)).unwrap();
    let developer = format!("--kubeconfig {}", world.kubeconfig_for("shop", "developer").display());
    for user in ["", &developer] {
        let printed = world.berth(&format!("explain pods -n shop -o json {user}"));
        assert_ne!(printed.code, Some(0));
        let report: serde_json::Value = serde_json::from_str(&printed.stdout).unwrap();
        assert_eq!(items(&report["results"]).len(), cases.len(), "{report:#}");
        for (name, _, words) in &cases {
            let result = items(&report["results"]).iter().find(|it| it["name"] == *name).unwrap();
            let notes = items(&result["notes"]).iter().map(|it| text(&it["message"]));
            assert_contains(&notes.chain([text(&result["summary"])]).collect::<String>(), words);
        }
    }
}
