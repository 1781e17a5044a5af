//! The chart, as the API server sees it. `kubelets` runs it.

use serde_json::Value;
use xtask::command::Run;

use crate::world::{World, assert_contains, items, yaml};

const INSTALL: &str = "upgrade --install berth charts/berth -n berth-system";

#[test]
fn the_chart_is_deterministic_restricted_and_grants_little() {
    let world = World::without_crds("chart");
    let helm = |args: &str| world.helm(args).unwrap().text();
    let template = "template berth charts/berth -n berth-system --kube-version 1.34.0";
    assert_eq!(helm(template).unwrap(), helm(template).unwrap());
    let clash = helm(&format!("{template} --set hostNetwork=true --set webhook.port=10250"));
    assert_contains(&clash.unwrap_err().to_string(), "the kubelet listens there");

    for (mistake, named) in [
        ("replicaCount=3", "replicaCount"),
        ("log.level=loud", "level"),
        ("webhook.timeoutSeconds=31", "timeoutSeconds"),
        ("certificate.lifetime=365d", "lifetime"),
    ] {
        assert_contains(
            &helm(&format!("{template} --set {mistake}")).unwrap_err().to_string(),
            named,
        );
    }

    world.add_namespace("berth-system").unwrap();
    world.run("label namespace berth-system pod-security.kubernetes.io/enforce=restricted");
    world.add_node("only").unwrap();
    world.run("taint node only node-role.kubernetes.io/control-plane:NoSchedule");
    helm(INSTALL).unwrap();
    let pods = world.until("pods -n berth-system", |list| {
        items(&list["items"]).iter().filter(|pod| pod["spec"]["nodeName"] == "only").count() == 2
    });
    assert_eq!(pods["items"][0]["spec"]["containers"][0]["ports"][0]["containerPort"], 10250);
    assert_eq!(world.get("pdb -n berth-system berth").unwrap()["spec"]["maxUnavailable"], 1);
    assert_eq!(world.get("mutatingwebhookconfiguration berth").unwrap()["webhooks"], Value::Null);

    let may = |what: &str| {
        world
            .kubectl(&format!("auth can-i {what} --as system:serviceaccount:berth-system:berth"))
            .is_ok()
    };
    assert!(
        may("patch mutatingwebhookconfigurations/berth")
            && may("update secrets/berth-webhook-tls -n berth-system")
    );
    for forbidden in [
        "patch mutatingwebhookconfigurations/other",
        "create mutatingwebhookconfigurations",
        "list secrets -n berth-system",
        "create secrets -n berth-system",
        "get secrets/berth-webhook-tls -n default",
        "update leases/other -n berth-system",
        "create pods --subresource exec -n default",
        "patch deployments -n default",
        "patch placementprofiles",
    ] {
        assert!(!may(forbidden), "it may {forbidden}");
    }

    helm(&format!(
        "{INSTALL} --set certificate.existingSecret=theirs --set excludedNamespaces={{a,b}}"
    ))
    .unwrap();
    assert!(
        may("watch secrets/theirs -n berth-system")
            && !may("update secrets/theirs -n berth-system")
    );
    let args = world.get("deployment -n berth-system berth").unwrap()["spec"]["template"]["spec"]["containers"][0]["args"].take();
    for arg in ["--certificate-secret=theirs", "--excluded-namespaces=a,b"] {
        assert!(items(&args).contains(&yaml(arg)), "{args}");
    }
}
