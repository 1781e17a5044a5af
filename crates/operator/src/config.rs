//! How an operator is set up.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use axum::http::Uri;
use berth_api::names;
use berth_core::admission::registration::ExcludedNamespaces;
use berth_kube_scheduler::deploy::Installation;

/// An operator's settings.
#[derive(Clone, Debug)]
pub struct Config {
    /// The namespace of Berth's Service, Lease and Secret.
    pub namespace: String,
    /// This replica's name, in the Lease, in events and in answers to `berth doctor`.
    pub replica: String,
    /// How the API server reaches the webhook.
    pub endpoint: Endpoint,
    /// How long the API server waits for the webhook.
    pub timeout_seconds: u8,
    /// The plain HTTP port for probes and metrics. They are served on the webhook's port too.
    pub metrics_port: Option<u16>,
    /// Where the serving certificate comes from.
    pub certificate: Certificate,
    /// Namespaces to exclude, besides `kube-system` and Berth's own.
    pub excluded_namespaces: Vec<String>,
    /// How long to keep serving after being told to stop, while callers turn to other replicas.
    pub shutdown_delay: Duration,
    /// Berth's own image, if that is known, for the sidecar of `waitForIdle`.
    pub sidecar_image: Option<Arc<str>>,
    /// How schedulers' pods are made.
    pub schedulers: Installation,
}

/// How the API server reaches the webhook.
#[derive(Clone, Debug)]
pub enum Endpoint {
    /// Through the chart's Service. The chart owns the webhook configuration.
    Service {
        /// The port that the pod listens on.
        port: u16,
    },
    /// Directly. The operator creates what the chart would have.
    Url(WebhookUrl),
}

/// Where the serving certificate comes from.
#[derive(Clone, Debug)]
pub enum Certificate {
    /// Berth issues and renews it.
    SelfIssued {
        /// How long each one is valid. It is replaced when a third of that is left.
        lifetime: Duration,
    },
    /// Something else, such as cert-manager, keeps it in the Secret of this name.
    Secret(String),
}

impl Config {
    pub(crate) fn exclusions(&self) -> ExcludedNamespaces {
        ExcludedNamespaces::new(&self.namespace, &self.excluded_namespaces)
    }

    /// The field selector for the objects outside the namespaces that Berth keeps out of.
    pub(crate) fn allowed_namespaces(&self) -> String {
        let exclusions = self.exclusions();
        let terms = exclusions.names().map(|name| format!("metadata.namespace!={name}"));
        terms.collect::<Vec<_>>().join(",")
    }

    pub(crate) fn is_outside_cluster(&self) -> bool {
        matches!(self.endpoint, Endpoint::Url(_))
    }

    /// The name that the API server expects in the certificate.
    pub(crate) fn server_name(&self) -> String {
        match &self.endpoint {
            Endpoint::Service { .. } => format!("{}.{}.svc", names::SERVICE, self.namespace),
            Endpoint::Url(url) => url.host.clone(),
        }
    }

    pub(crate) fn secret_name(&self) -> &str {
        match &self.certificate {
            Certificate::SelfIssued { .. } => names::CERTIFICATE_SECRET,
            Certificate::Secret(name) => name,
        }
    }
}

/// An `https://HOST:PORT` address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebhookUrl {
    /// A DNS name, or an IP address without brackets.
    pub(crate) host: String,
    pub(crate) port: u16,
}

/// Text that is not a [`WebhookUrl`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("must be https://HOST:PORT with no path, where the API server can reach this machine")]
pub struct InvalidUrl;

impl FromStr for WebhookUrl {
    type Err = InvalidUrl;

    fn from_str(text: &str) -> Result<Self, InvalidUrl> {
        let uri: Uri = text.parse().map_err(|_| InvalidUrl)?;
        let authority = uri.authority().ok_or(InvalidUrl)?;
        let host = authority.host();
        let port = if authority.as_str() == host { Some(443) } else { authority.port_u16() };
        let is_plain =
            uri.path_and_query().is_none_or(|rest| rest == "/") && !text.contains(['@', '#']);
        match port {
            Some(port @ 1..)
                if is_plain && !host.is_empty() && uri.scheme_str() == Some("https") =>
            {
                Ok(Self { host: host.trim_matches(['[', ']']).to_ascii_lowercase(), port })
            }
            _ => Err(InvalidUrl),
        }
    }
}

impl fmt::Display for WebhookUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "https://[{host}]:{port}")
        } else {
            write!(f, "https://{host}:{port}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_webhook_url_is_https_host_and_port_only() {
        for (text, read) in [
            ("https://127.0.0.1:9443", "https://127.0.0.1:9443"),
            ("https://[::1]:9443/", "https://[::1]:9443"),
            ("https://LocalHost", "https://localhost:443"),
        ] {
            assert_eq!(text.parse::<WebhookUrl>().unwrap().to_string(), read);
        }
        for text in [
            "http://a:1",
            "a:1",
            "https://a:0",
            "https://a:99999",
            "https://a:1/x",
            "https://u@a:1",
            "https://:1",
        ] {
            assert_eq!(text.parse::<WebhookUrl>(), Err(InvalidUrl), "{text}");
        }
    }
}
