//! Choosing a cluster and reaching it, the way kubectl does.

mod kubeconfig;
mod proxy;
mod retry;

use std::{io, path::PathBuf, time::Duration};

use berth_core::model::release::Release;
use kube::{Client, Config, config::KubeconfigError};

use crate::{ApiError, Attempt, error::causes};

pub use retry::Limits;

/// Which cluster to talk to. By default it is the kubeconfig's current one, or the pod's own.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// The kubeconfig file, instead of `$KUBECONFIG` or `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// The context, instead of the current one.
    pub context: Option<String>,
}

/// There is no usable client configuration.
#[derive(Debug, thiserror::Error)]
#[error("cannot tell which cluster to use: {0}; check --kubeconfig, --context and $KUBECONFIG")]
pub struct ConnectError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("cannot read the kubeconfig {}: {}", .0.display(), why_unreadable(.1))]
    File(PathBuf, KubeconfigError),
    #[error("there is no kubeconfig at {0}")]
    NoFile(String),
    #[error("the kubeconfig has no current-context")]
    NoCurrentContext,
    #[error("the kubeconfig has no context {0}")]
    NoContext(String),
    #[error("the kubeconfig has no server for cluster {0}")]
    NoServer(String),
    #[error("the server of cluster {0} is not a URL such as https://HOST:PORT")]
    Server(String),
    #[error("the proxy for cluster {0} is not a URL such as http://HOST:PORT")]
    Proxy(String),
    #[error("cannot read the certificate authority of cluster {0}: {1}")]
    Authority(String, io::Error),
    #[error("{}", causes(.0.as_ref()))]
    Client(Box<dyn std::error::Error + Send + Sync>),
}

fn why_unreadable(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The lines around the mistake may hold credentials.
        KubeconfigError::Parse(error) => error.without_snippet().to_string(),
        other => causes(other),
    }
}

impl Connection {
    /// Builds a client whose requests are repeated, and end, within `limits`. Nothing is sent yet.
    pub fn client(&self, limits: Limits) -> Result<Client, ConnectError> {
        let config = kubeconfig::load(self)?;
        // What comes before an `@` is a password.
        let authority = config.cluster_url.authority().map_or("", |it| it.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default().into();
        Ok(retry::within(limits, sending_once(config)?, server))
    }

    /// Builds a client that sends each request once, for a caller with a time limit of its own.
    pub fn client_without_retries(&self) -> Result<Client, ConnectError> {
        Ok(sending_once(kubeconfig::load(self)?)?)
    }
}

fn sending_once(mut config: Config) -> Result<Client, Cause> {
    config.default_retry = false;
    config.connect_timeout = Some(Duration::from_secs(5));
    Client::try_from(config).map_err(|error| Cause::Client(error.into()))
}

/// The API server's version, such as `v1.34.3`, or the older one that it is set to behave as.
pub async fn version(client: &Client) -> Result<String, ApiError> {
    let info = client.apiserver_version().await.to("read the API server's version")?;
    Ok(emulated(&info.minor, info.emulation_minor.as_deref()).unwrap_or(info.git_version))
}

fn emulated(minor: &str, emulation_minor: Option<&str>) -> Option<String> {
    // Providers put a `+` after the minor version.
    let emulated = emulation_minor?.trim_end_matches('+');
    (!emulated.is_empty() && emulated != minor.trim_end_matches('+'))
        .then(|| format!("v1.{emulated}.0"))
}

/// The same as a release, or `None` if the API server answers but does not tell.
pub async fn release(client: &Client) -> Result<Option<Release>, ApiError> {
    match version(client).await {
        Ok(version) => Ok(version.parse().ok()),
        Err(error) if error.is_outage() => Err(error),
        Err(_) => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::emulated;

    #[test]
    fn a_providers_plus_is_no_part_of_an_emulated_version() {
        assert_eq!(emulated("34+", Some("33+")).as_deref(), Some("v1.33.0"));
        for same in [None, Some(""), Some("34"), Some("34+")] {
            assert_eq!(emulated("34+", same), None);
        }
    }
}
