//! Webhooks as the API server stores them. Every default is spelt out, so that they compare equal.

use berth_api::{names, profile::FailurePolicy};
use berth_client::webhooks::Phase;
use berth_core::admission::registration::{Registration, Webhook, WebhookMatch};
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations,
        ServiceReference, WebhookClientConfig,
    },
};

use crate::{
    Config, Endpoint,
    admission::{Route, evictions},
};

pub(super) fn webhooks(
    registration: &Registration,
    phase: Phase,
    config: &Config,
    bundle: &[u8],
    live: Option<&MutatingWebhookConfiguration>,
) -> Vec<MutatingWebhook> {
    let webhook = |(index, hook): (usize, &Webhook)| {
        let policy = hook.condition.failure_policy();
        let path = match (phase, &hook.condition) {
            (Phase::Mutating, _) => Route::Mutate(policy).path().to_owned(),
            // A configuration that is yet to be created gets its key at the next reconcile.
            (_, WebhookMatch::Eviction) => {
                format!("{}/{}", Route::Evict.path(), evictions::key(live).map_or("none", |it| it))
            }
            _ => Route::Validate.path().to_owned(),
        };
        let label = hook.condition.label();
        let condition = |expression| vec![MatchCondition { name: label.to_owned(), expression }];
        MutatingWebhook {
            name: format!("{label}-{index}.hooks.berth.dev"),
            admission_review_versions: vec!["v1".to_owned()],
            client_config: client_config(config, &path, bundle),
            failure_policy: Some(match policy {
                FailurePolicy::Ignore => "Ignore".to_owned(),
                FailurePolicy::Fail => "Fail".to_owned(),
            }),
            match_conditions: hook.condition.expression().map(condition),
            match_policy: Some("Equivalent".to_owned()),
            namespace_selector: Some(hook.scope.namespaces.to_label_selector()),
            object_selector: Some(hook.scope.pods.to_label_selector()),
            // A later webhook may add a container, which needs the profile too.
            reinvocation_policy: (phase == Phase::Mutating).then(|| "IfNeeded".to_owned()),
            rules: Some(rules(&hook.condition)),
            side_effects: match hook.condition {
                WebhookMatch::Eviction => "NoneOnDryRun".to_owned(),
                _ => "None".to_owned(),
            },
            timeout_seconds: Some(config.timeout_seconds.into()),
        }
    };
    let webhooks =
        if phase == Phase::Mutating { &registration.mutating } else { &registration.validating };
    webhooks.iter().enumerate().map(webhook).collect()
}

fn rules(condition: &WebhookMatch) -> Vec<RuleWithOperations> {
    let rule = |group: &str, operations: &[&str], resources: &[&str]| {
        let all = |texts: &[&str]| Some(texts.iter().map(|&text| text.to_owned()).collect());
        RuleWithOperations {
            api_groups: all(&[group]),
            api_versions: all(&[if group.is_empty() { "v1" } else { "v1alpha1" }]),
            operations: all(operations),
            resources: all(resources),
            scope: Some("*".to_owned()),
        }
    };
    match condition {
        WebhookMatch::JoiningNode => vec![rule("", &["CREATE"], &["nodes"])],
        WebhookMatch::Access(..) => vec![rule("", &["CREATE", "UPDATE"], &["pods"])],
        WebhookMatch::Eviction => vec![rule("", &["CREATE"], &["pods/eviction"])],
        WebhookMatch::PolicyChange => {
            let deleted = ["placementprofiles", "placementpools", "schedulerpolicies"];
            let applied = ["placementpools", "clusterplacements", "schedulerpolicies"];
            vec![
                rule("berth.dev", &["DELETE"], &deleted),
                rule("berth.dev", &["CREATE", "UPDATE"], &applied),
            ]
        }
        WebhookMatch::Probe => vec![rule("berth.dev", &["UPDATE"], &["placementprofiles/status"])],
        _ => vec![rule("", &["CREATE"], &["pods"])],
    }
}

fn client_config(config: &Config, path: &str, bundle: &[u8]) -> WebhookClientConfig {
    let (service, url) = match &config.endpoint {
        Endpoint::Url(url) => (None, Some(format!("{url}{path}"))),
        Endpoint::Service { .. } => {
            let service = ServiceReference {
                name: names::SERVICE.to_owned(),
                namespace: config.namespace.clone(),
                path: Some(path.to_owned()),
                port: Some(443),
            };
            (Some(service), None)
        }
    };
    WebhookClientConfig { ca_bundle: Some(ByteString(bundle.to_vec())), service, url }
}
