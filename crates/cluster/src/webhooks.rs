//! Reading Berth's webhook configuration.

use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhook, MutatingWebhookConfiguration};
use x509_parser::{parse_x509_certificate, pem::Pem};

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
