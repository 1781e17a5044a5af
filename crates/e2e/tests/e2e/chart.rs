//! The chart, as the API server sees it. `kubelets` runs it.

use std::collections::BTreeSet;

use berth_core::model::kind::Kind;
use serde_json::Value;
use xtask::{
    cluster::text,
    command::{Run, eventually},
};

use crate::world::{World, assert_contains, items, pod, yaml};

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

#[test]
fn the_reader_role_is_enough_for_every_question_and_teams_can_list_what_they_name() {
    let world = World::without_crds("chart-roles");
    world.add_namespace("berth-system").unwrap();
    world.add_node("a").unwrap();
    let team = "--set rbac.viewers[0].kind=Group --set rbac.viewers[0].name=team";
    world.helm(&format!("{INSTALL} {team}")).unwrap().text().unwrap();
    let may = |what: &str, who: &str| world.kubectl(&format!("auth can-i {what} {who}"));

    let rules = world.get("clusterrole berth-reader").unwrap()["rules"].take();
    let granted: BTreeSet<_> =
        items(&rules).iter().flat_map(|it| items(&it["resources"])).map(text).collect();
    assert_eq!(granted, Kind::ALL.iter().map(|it| it.plural()).collect());
    assert!(items(&rules).iter().all(|it| it["verbs"] == yaml("[list]")));
    assert!(!world.get("clusterrolebindings").unwrap().to_string().contains("berth-reader"));

    world.run("create serviceaccount ci");
    world
        .run("create clusterrolebinding ci --clusterrole berth-reader --serviceaccount default:ci");
    eventually("the role", || may("list nodes", "--as system:serviceaccount:default:ci")).unwrap();
    let claims = "spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}], resourceClaims: [{name: gpu, resourceClaimName: gpu}]}";
    world.put(&pod("default", "web", claims));
    let kubeconfig = world.kubeconfig_for("default", "ci");
    let lint =
        format!("lint --cluster -f {}/examples/tainted-nodes", xtask::build::root().display());
    for command in [
        "explain pods -A",
        "explain node/a",
        "plan --drain --node a",
        "drain a",
        "audit",
        "snapshot",
        &lint,
    ] {
        let printed = world.berth(&format!("{command} --kubeconfig {}", kubeconfig.display()));
        assert!(
            matches!(printed.code, Some(0 | 1)) && !printed.stdout.contains("may not"),
            "{command}: {}",
            printed.stderr
        );
    }

    for kind in ["placementprofiles", "placementpools"] {
        may(&format!("list {kind}"), "--as member --as-group team").unwrap();
        may(&format!("patch {kind}"), "--as member --as-group team").unwrap_err();
        may(&format!("list {kind}"), "--as stranger").unwrap_err();
    }
    may("list schedulerpolicies", "--as member --as-group team").unwrap_err();
}
