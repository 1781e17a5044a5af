//! Berth's two webhook configurations.

use berth_api::names::WEBHOOK_CONFIGURATION;
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use kube::{
    Api, Client, Resource,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use serde::Deserialize;
use x509_parser::{parse_x509_certificate, pem::Pem};

use crate::write;

/// Which of the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The `ValidatingWebhookConfiguration`.
    Validating,
    /// The `MutatingWebhookConfiguration`.
    Mutating,
}

/// The validating configuration. Its hooks are mutating ones without `reinvocationPolicy`, so it is
/// read as those, and one piece of code serves both.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = ValidatingWebhookConfiguration)]
pub struct Validating {
    metadata: ObjectMeta,
    webhooks: Option<Vec<MutatingWebhook>>,
}

impl From<Validating> for MutatingWebhookConfiguration {
    fn from(Validating { metadata, webhooks }: Validating) -> Self {
        Self { metadata, webhooks }
    }
}

impl Phase {
    /// Both, in the order to write them: a CA in the mutating one is then in the other too.
    pub const BOTH: [Self; 2] = [Self::Validating, Self::Mutating];

    /// Its kind and name, for messages.
    pub fn describe(self) -> String {
        format!("{} {WEBHOOK_CONFIGURATION}", self.resource().kind)
    }

    fn resource(self) -> ApiResource {
        match self {
            Self::Validating => ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            Self::Mutating => ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        }
    }

    /// The API for its kind.
    pub fn api(self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource())
    }

    /// Replaces its hooks if it is still at `version`, or with no version creates it.
    pub async fn write(
        self,
        client: &Client,
        version: Option<&str>,
        hooks: &[MutatingWebhook],
    ) -> Result<(), kube::Error> {
        let written = if let Some(version) = version {
            let patch = write::set_member(version, "webhooks", hooks)?;
            self.api(client).patch(WEBHOOK_CONFIGURATION, &write::patch_params(), &patch).await
        } else {
            let new = DynamicObject::new(WEBHOOK_CONFIGURATION, &self.resource());
            self.api(client)
                .create(&write::post_params(), &new.data(serde_json::json!({"webhooks": hooks})))
                .await
        };
        written.map(drop)
    }
}

/// One of the hooks, which all share a server and a CA bundle.
pub fn any_hook(configuration: &MutatingWebhookConfiguration) -> Option<&MutatingWebhook> {
    configuration.webhooks.as_ref()?.last()
}

/// The PEM certificates that the API server trusts when it calls Berth.
pub fn ca_bundle(configuration: &MutatingWebhookConfiguration) -> &[u8] {
    let bundle = any_hook(configuration).and_then(|hook| hook.client_config.ca_bundle.as_ref());
    bundle.map_or(&[], |bundle| &bundle.0)
}

/// When the last certificate in a PEM bundle expires.
pub fn bundle_expiry(bundle: &[u8]) -> Option<Timestamp> {
    Pem::iter_from_buffer(bundle)
        .map_while(Result::ok)
        .filter_map(|pem| expiry(&pem.contents))
        .max()
}

/// When a DER certificate expires.
pub fn expiry(certificate: &[u8]) -> Option<Timestamp> {
    let (_, parsed) = parse_x509_certificate(certificate).ok()?;
    Timestamp::from_second(parsed.validity().not_after.timestamp()).ok()
}
