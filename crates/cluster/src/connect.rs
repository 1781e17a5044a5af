//! Choosing a cluster, the way kubectl does.

use std::{path::PathBuf, time::Duration};

use berth_engine::configuration::Release;
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::{ApiError, Attempt, error::causes};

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
pub struct ConnectError(String);

impl Connection {
    /// Builds a client. Nothing is sent yet.
    pub async fn client(&self) -> Result<Client, ConnectError> {
        self.build(true).await
    }

    /// Builds a client that reports a 429 at once, for requests where that is an answer.
    pub async fn client_without_retries(&self) -> Result<Client, ConnectError> {
        self.build(false).await
    }

    async fn build(&self, retries: bool) -> Result<Client, ConnectError> {
        let mut config =
            self.config().await.map_err(|error| ConnectError(causes(error.as_ref())))?;
        config.default_retry = retries;
        config.connect_timeout = Some(Duration::from_secs(5));
        Client::try_from(config).map_err(|error| ConnectError(causes(&error)))
    }

    async fn config(&self) -> Result<Config, Box<dyn std::error::Error + Send + Sync>> {
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path)?,
            None => match Kubeconfig::read() {
                Ok(kubeconfig) => kubeconfig,
                Err(error) if self.context.is_some() => return Err(error.into()),
                Err(error) => return Config::incluster().map_err(|_| error.into()),
            },
        };
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(Config::from_custom_kubeconfig(kubeconfig, &options).await?)
    }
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

/// The same, as a release. `None` if it cannot be read.
pub async fn release(client: &Client) -> Option<Release> {
    version(client).await.ok()?.parse().ok()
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
