//! Keeps the webhook configuration in step with the profiles and the CA.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use berth_api::{names, profile::FailurePolicy};
use berth_cluster::{ApiError, Attempt, webhooks::ca_bundle};
use berth_engine::{
    Catalog,
    registration::{Hook, Registration, register},
};
use jiff::Timestamp;
use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations,
        ServiceReference, WebhookClientConfig,
    },
};
use kube::{Api, ResourceExt, api::ObjectMeta};
use tokio::{sync::watch, time::sleep};
use tracing::{info, warn};

use crate::{
    Config, Endpoint, admission, backoff::Backoff, cache::changed, certificates::trust,
    metrics::Write, run::Shared, write,
};

/// Time for the API servers, and for this replica's own cache, to see a write.
const SETTLE: Duration = Duration::from_millis(250);

/// How often to look whether an old CA can be dropped.
const RECHECK: Duration = Duration::from_secs(10);

/// This many writes of the same hooks, each soon after the last, mean that something undoes them.
const REVERTS: u32 = 3;
const REVERT_WINDOW: Duration = Duration::from_mins(2);

/// How registering one version of the catalog went.
#[derive(Clone, Debug)]
pub(super) struct Outcome {
    pub(super) catalog: Arc<Catalog>,
    pub(super) registration: Arc<Registration>,
    pub(super) error: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("MutatingWebhookConfiguration berth does not exist; run helm upgrade to restore it")]
    Missing,
    #[error(
        "something keeps reverting MutatingWebhookConfiguration berth; have your GitOps tool ignore \
         its webhooks field, and run only one installation of Berth"
    )]
    Reverted,
}

pub(super) async fn run(
    mut shared: Shared,
    mut authority: watch::Receiver<Option<Vec<u8>>>,
    outcome: watch::Sender<Option<Outcome>>,
) {
    let mut writer = Writer::default();
    let mut backoff = Backoff::up_to(Duration::from_secs(30));
    let mut overlap = trust::Overlap::default();
    loop {
        let current = authority.borrow_and_update().clone().unwrap_or_default();
        let Some(catalog) = shared.policy.catalog() else { return };
        let last = outcome.borrow().clone().filter(|last| Arc::ptr_eq(&last.catalog, &catalog));
        let registration = match &last {
            Some(last) => last.registration.clone(),
            None => Arc::new(register(&catalog, &shared.config.exclusions())),
        };
        let live = shared.webhooks.get(names::WEBHOOK_CONFIGURATION);
        let published = live.as_deref().map(ca_bundle).unwrap_or_default();
        let overlap = overlap.is_on(&current, published, Instant::now());
        let bundle = trust::bundle(&current, overlap, published, Timestamp::now());

        let wanted = webhooks(&registration.hooks, &shared.config, &bundle);
        let error = match writer.write(&shared, live.as_deref(), wanted).await {
            Err(Error::Api(error)) if error.is_conflict() => {
                sleep(SETTLE).await;
                continue;
            }
            result => result.err().map(|error| error.to_string()),
        };
        let pause = if let Some(error) = &error {
            warn!("{error}");
            backoff.next_pause()
        } else {
            backoff.reset();
            RECHECK
        };
        if last.is_none_or(|last| last.error != error) {
            outcome.send_replace(Some(Outcome { catalog, registration, error }));
        }
        tokio::select! {
            () = changed(&mut shared.policy.catalog) => {}
            () = changed(&mut authority) => {}
            () = shared.webhooks.changed() => {}
            () = sleep(pause) => {}
        }
    }
}

/// Writes the hooks when they differ, and slows down when another writer keeps undoing that.
#[derive(Default)]
struct Writer {
    last: Option<LastWrite>,
}

struct LastWrite {
    hooks: Vec<MutatingWebhook>,
    at: Instant,
    repeats: u32,
}

impl LastWrite {
    fn hold_off(&self) -> Duration {
        let Some(excess) = self.repeats.checked_sub(REVERTS) else { return Duration::ZERO };
        Duration::from_secs(2_u64.saturating_pow(excess + 1).min(60))
    }
}

impl Writer {
    async fn write(
        &mut self,
        shared: &Shared,
        live: Option<&MutatingWebhookConfiguration>,
        hooks: Vec<MutatingWebhook>,
    ) -> Result<(), Error> {
        if live.is_some_and(|live| live.webhooks.as_ref() == Some(&hooks)) {
            return Ok(());
        }
        let repeated = self
            .last
            .as_ref()
            .filter(|last| last.hooks == hooks && last.at.elapsed() < REVERT_WINDOW);
        if repeated.is_some_and(|last| last.at.elapsed() < last.hold_off()) {
            return Err(Error::Reverted);
        }
        let repeats = repeated.map_or(0, |last| last.repeats + 1);

        let api = Api::all(shared.client.clone());
        let name = names::WEBHOOK_CONFIGURATION;
        let written = match live.and_then(ResourceExt::resource_version) {
            Some(version) => write::hooks(&api, &version, &hooks).await,
            // The chart's configuration must leave with its release, so it is never made again.
            None if !shared.config.is_outside_cluster() => return Err(Error::Missing),
            None => {
                let metadata = ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() };
                let configuration =
                    MutatingWebhookConfiguration { metadata, webhooks: Some(hooks.clone()) };
                api.create(&write::post_params(), &configuration).await
            }
        };
        shared
            .metrics
            .wrote(Write::Webhooks, written)
            .to(format_args!("write MutatingWebhookConfiguration {name}"))?;
        info!(hooks = hooks.len(), "registered the webhook");
        self.last = Some(LastWrite { hooks, at: Instant::now(), repeats });
        sleep(SETTLE).await;
        if repeats >= REVERTS { Err(Error::Reverted) } else { Ok(()) }
    }
}

/// The hooks as the API server stores them. Every default is spelt out, so that they compare equal.
fn webhooks(hooks: &[Hook], config: &Config, bundle: &[u8]) -> Vec<MutatingWebhook> {
    let one = |text: &str| Some(vec![text.to_owned()]);
    let webhook = |(index, hook): (usize, &Hook)| {
        let policy = hook.condition.failure_policy();
        let label = hook.condition.label();
        let condition = |expression| vec![MatchCondition { name: label.to_owned(), expression }];
        MutatingWebhook {
            name: format!("{label}-{index}.pods.berth.dev"),
            admission_review_versions: vec!["v1".to_owned()],
            client_config: client_config(config, admission::path(policy), bundle),
            failure_policy: Some(match policy {
                FailurePolicy::Ignore => "Ignore".to_owned(),
                FailurePolicy::Fail => "Fail".to_owned(),
            }),
            match_conditions: hook.condition.expression().map(condition),
            match_policy: Some("Equivalent".to_owned()),
            namespace_selector: Some(hook.region.namespaces.to_label_selector()),
            object_selector: Some(hook.region.pods.to_label_selector()),
            // A later webhook may add a container, which needs the profile too.
            reinvocation_policy: Some("IfNeeded".to_owned()),
            rules: Some(vec![RuleWithOperations {
                api_groups: one(""),
                api_versions: one("v1"),
                operations: one("CREATE"),
                resources: one("pods"),
                scope: Some("Namespaced".to_owned()),
            }]),
            side_effects: "None".to_owned(),
            timeout_seconds: Some(config.timeout_seconds.into()),
        }
    };
    hooks.iter().enumerate().map(webhook).collect()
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
