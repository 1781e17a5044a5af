//! Checks of the objects that make up an installation.

use std::fmt::Debug;

use berth_api::{ClusterPlacement, PlacementPool, PlacementProfile, SchedulerPolicy, names};
use berth_client::{
    ApiError, Attempt, Stored,
    webhooks::{any_hook, bundle_expiry, ca_bundle},
};
use berth_core::status::{ACCEPTED, ready};
use jiff::Timestamp;
use k8s_openapi::{
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, ServiceReference},
        coordination::v1::Lease,
        discovery::v1::EndpointSlice,
    },
    apimachinery::pkg::apis::meta::v1::Condition,
};
use kube::{Api, Client, Resource, ResourceExt, api::ListParams};
use serde::Deserialize;

use super::{Check, Status, probe};

const INSTALL: &str = "Install or repair it: helm upgrade --install berth charts/berth -n berth-system --create-namespace";
const DEFINE: &str =
    "The chart defines it; without Helm: berth crds | kubectl apply --server-side -f -";

/// A leader renews its Lease every two seconds. This allows for clocks that differ.
const LEASE_STALE_SECONDS: i64 = 60;

pub(super) async fn check_all(
    client: &Client,
    probe_namespace: Option<&str>,
) -> Result<Vec<Check>, ApiError> {
    let mut checks = Vec::new();
    let name = names::WEBHOOK_CONFIGURATION;
    let api = Api::<MutatingWebhookConfiguration>::all(client.clone());
    match api.get_opt(name).await.to(format_args!("read MutatingWebhookConfiguration {name}")) {
        Ok(Some(configuration)) => {
            checks.extend(installed(client, &configuration, probe_namespace).await);
        }
        Ok(None) => {
            let message = format!(
                "MutatingWebhookConfiguration {name} does not exist, so Berth is not installed or is switched off"
            );
            checks.push(Check::new("registration", Status::Failed, message).advise(INSTALL));
        }
        Err(error) if error.is_outage() => return Err(error),
        // Someone who may only create pods can still run the probe.
        Err(error) => {
            checks.push(Check::not_checked("registration", &error));
            let unknown = |name| {
                Check::new(name, Status::NotChecked, "it needs the MutatingWebhookConfiguration")
            };
            checks.extend(["replicas", "leader", "certificate"].map(unknown));
            checks.push(probe::check(client, None, probe_namespace, false).await);
        }
    }
    checks.push(resources::<PlacementProfile>(client, "profiles").await);
    checks.push(resources::<PlacementPool>(client, "pools").await);
    checks.push(resources::<ClusterPlacement>(client, "placement").await);
    checks.push(resources::<SchedulerPolicy>(client, "schedulers").await);
    Ok(checks)
}

async fn installed(
    client: &Client,
    configuration: &MutatingWebhookConfiguration,
    probe_namespace: Option<&str>,
) -> Vec<Check> {
    let Some(hook) = any_hook(configuration) else {
        let release = configuration.annotations().get("meta.helm.sh/release-namespace");
        let namespace = release.map_or(names::DEFAULT_NAMESPACE, String::as_str);
        let message = "the operator has not filled in its webhook configuration";
        let check = Check::new("registration", Status::Failed, message);
        return vec![check.advise(see_pods(namespace))];
    };
    let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
    let strict =
        webhooks.iter().filter(|hook| hook.failure_policy.as_deref() == Some("Fail")).count();
    let message = format!("{} webhook(s), of which {strict} fail closed", webhooks.len());
    let mut checks = vec![Check::new("registration", Status::Passed, message)];

    let service = hook.client_config.service.as_ref();
    if let Some(service) = service {
        checks.push(replicas(client, service).await);
    }
    checks.push(leader(client, service.map_or(names::DEFAULT_NAMESPACE, |it| &it.namespace)).await);
    checks.push(certificate(ca_bundle(configuration)));
    let is_down = checks.iter().any(|it| it.name == "replicas" && it.status == Status::Failed);
    let mut probe = probe::check(client, Some(configuration), probe_namespace, is_down).await;
    if probe.status == Status::Failed && strict > 0 {
        probe = probe.advise(format_args!(
            "Meanwhile pods of Fail profiles are refused. To admit them unchanged: kubectl delete mutatingwebhookconfiguration,validatingwebhookconfiguration {}",
            names::WEBHOOK_CONFIGURATION
        ));
    }
    checks.push(probe);
    checks
}

fn see_pods(namespace: &str) -> String {
    format!("See why: kubectl -n {namespace} get pods, then describe or logs")
}

async fn replicas(client: &Client, service: &ServiceReference) -> Check {
    let ServiceReference { namespace, name, .. } = service;
    let api = Api::<EndpointSlice>::namespaced(client.clone(), namespace);
    let own = ListParams::default().labels(&format!("kubernetes.io/service-name={name}"));
    let listed = api.list(&own).await;
    let slices = match listed.to(format_args!("list the endpoints of Service {namespace}/{name}")) {
        Ok(slices) => slices.items,
        Err(error) => return Check::not_checked("replicas", &error),
    };
    // A dual-stack Service lists each pod once for each family.
    let family = slices.first().map(|slice| &slice.address_type);
    let endpoints =
        slices.iter().filter(|it| Some(&it.address_type) == family).flat_map(|it| &it.endpoints);
    let ready =
        endpoints.filter(|it| it.conditions.as_ref().is_none_or(|it| it.ready != Some(false)));
    let check = |status, message: &str| Check::new("replicas", status, message);
    match ready.count() {
        0 => check(Status::Failed, &format!("Service {namespace}/{name} has no ready pod"))
            .advise(see_pods(namespace)),
        1 => {
            check(Status::Warning, "only 1 is ready, so pods miss their profiles while it restarts")
        }
        ready => check(Status::Passed, &format!("{ready} are ready")),
    }
}

async fn leader(client: &Client, namespace: &str) -> Check {
    let found = Api::<Lease>::namespaced(client.clone(), namespace).get_opt(names::LEASE).await;
    let lease = match found.to(format_args!("read Lease {namespace}/{}", names::LEASE)) {
        Ok(lease) => lease.and_then(|lease| lease.spec).unwrap_or_default(),
        Err(error) => return Check::not_checked("leader", &error),
    };
    let age = lease.renew_time.map(|renewed| Timestamp::now().duration_since(renewed.0).as_secs());
    let message = match (lease.holder_identity, age) {
        (Some(holder), Some(..LEASE_STALE_SECONDS)) => {
            return Check::new("leader", Status::Passed, holder);
        }
        (Some(holder), Some(age)) => format!("{holder} last renewed its Lease {age}s ago"),
        _ => "no replica leads".to_owned(),
    };
    let message = format!("{message}, so profile changes and status are not acted on");
    Check::new("leader", Status::Failed, message)
        .advise("If the operator is running, its log says why; otherwise start it")
}

fn certificate(bundle: &[u8]) -> Check {
    let message = match bundle_expiry(bundle) {
        Some(expiry) if expiry > Timestamp::now() => {
            let message = format!("the CA is valid until {expiry}");
            return Check::new("certificate", Status::Passed, message);
        }
        Some(expiry) => format!("the CA expired at {expiry}"),
        None => "the webhook configuration has no CA".to_owned(),
    };
    Check::new("certificate", Status::Failed, message).advise(
        "A running operator replaces its own; with certificate.existingSecret, renew that Secret",
    )
}

/// What all of Berth's resources have in their status.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Reported {
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
}

async fn resources<K>(client: &Client, name: &'static str) -> Check
where
    K: Resource<DynamicType = ()> + Clone + Debug,
{
    let all = match Stored::<K>::list(client).await {
        Ok(Some(all)) => all,
        Ok(None) => {
            let message = format!("the {} resource is not defined", K::kind(&()));
            return Check::new(name, Status::Failed, message).advise(DEFINE);
        }
        Err(error) => return Check::not_checked(name, &error),
    };
    let trouble = |stored: &Stored<K>| {
        let status: Reported = stored.status();
        let is_current = status.observed_generation == stored.metadata.generation;
        let is_rejected = |it: &&Condition| it.type_ == ACCEPTED && it.status == "False";
        let message = match ready(&status.conditions) {
            Some(ready) if is_current && ready.status == "True" => {
                &status.conditions.iter().find(is_rejected)?.message
            }
            Some(ready) if is_current => &ready.message,
            _ => "The operator has not seen its latest change.",
        };
        Some(format!("{}: {message}", stored.name_any()))
    };
    let troubled: Vec<_> = all.iter().filter_map(trouble).collect();
    if troubled.is_empty() {
        return Check::new(name, Status::Passed, format_args!("{} last reported ready", all.len()));
    }
    let message = format!("{} of {} need attention", troubled.len(), all.len());
    troubled.iter().take(10).fold(Check::new(name, Status::Failed, message), Check::advise)
}
