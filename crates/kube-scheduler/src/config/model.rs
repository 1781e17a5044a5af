//! The `v1` KubeSchedulerConfiguration. Unset fields are written too: see [`super::strict`].

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};

use super::plugins::{BuiltIn, ExtensionPoint};

/// In a list of disabled plugins, every default one.
pub(super) const ALL: &str = "*";

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "a configuration")]
pub(super) struct SchedulerConfig {
    pub(super) api_version: Option<String>,
    pub(super) kind: Option<String>,
    pub(super) parallelism: Option<i32>,
    pub(super) leader_election: LeaderElection,
    pub(super) client_connection: ClientConnection,
    enable_profiling: Option<bool>,
    enable_contention_profiling: Option<bool>,
    pub(super) percentage_of_nodes_to_score: Option<i32>,
    pub(super) pod_initial_backoff_seconds: Option<i64>,
    pub(super) pod_max_backoff_seconds: Option<i64>,
    pub(super) delay_cache_until_active: Option<bool>,
    pub(super) profiles: Vec<Profile>,
    pub(super) extenders: Vec<Extender>,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct LeaderElection {
    pub(super) leader_elect: Option<bool>,
    pub(super) lease_duration: Option<String>,
    pub(super) renew_deadline: Option<String>,
    pub(super) retry_period: Option<String>,
    pub(super) resource_lock: Option<String>,
    resource_name: Option<String>,
    resource_namespace: Option<String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(super) struct ClientConnection {
    pub(super) kubeconfig: Option<String>,
    pub(super) accept_content_types: Option<String>,
    pub(super) content_type: Option<String>,
    pub(super) qps: Option<Number>,
    pub(super) burst: Option<i32>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "a profile")]
pub(super) struct Profile {
    pub(super) scheduler_name: Option<String>,
    pub(super) percentage_of_nodes_to_score: Option<i32>,
    pub(super) plugins: BTreeMap<ExtensionPoint, PluginSet>,
    pub(super) plugin_config: Vec<PluginConfig>,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, expecting = "an object with enabled and disabled")]
pub(super) struct PluginSet {
    pub(super) enabled: Vec<Plugin>,
    pub(super) disabled: Vec<Plugin>,
}

#[derive(Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, expecting = "an object with a name")]
pub(super) struct Plugin {
    pub(super) name: String,
    pub(super) weight: Option<i32>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, expecting = "an object with a name and args")]
pub(super) struct PluginConfig {
    pub(super) name: String,
    pub(super) args: Map<String, Value>,
}

/// A web service that kube-scheduler consults for each pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "an extender")]
pub struct Extender {
    /// The address that its verbs are appended to.
    pub url_prefix: String,
    pub(super) filter_verb: Option<String>,
    preempt_verb: Option<String>,
    pub(super) prioritize_verb: Option<String>,
    pub(super) weight: Option<i64>,
    pub(super) bind_verb: Option<String>,
    #[serde(rename = "enableHTTPS")]
    enable_https: Option<bool>,
    /// How it is trusted, and how the scheduler identifies itself.
    pub tls_config: Tls,
    pub(super) http_timeout: Option<String>,
    node_cache_capable: Option<bool>,
    pub(super) managed_resources: Vec<ManagedResource>,
    ignorable: Option<bool>,
}

/// An extender's TLS settings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct Tls {
    insecure: Option<bool>,
    /// The name in its certificate.
    pub server_name: Option<String>,
    pub(super) cert_file: Option<String>,
    pub(super) key_file: Option<String>,
    pub(super) ca_file: Option<String>,
    /// The scheduler's certificate, as PEM.
    pub cert_data: Option<ByteString>,
    /// Its key.
    pub key_data: Option<ByteString>,
    /// The extender's CA.
    pub ca_data: Option<ByteString>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object with a name")]
pub(super) struct ManagedResource {
    pub(super) name: String,
    ignored_by_scheduler: Option<bool>,
}

impl SchedulerConfig {
    pub(super) fn with(profile: Profile) -> Self {
        Self { profiles: vec![profile], ..Self::default() }
    }
}

impl LeaderElection {
    /// Whether it says no more than that a leader is elected.
    pub(super) fn is_plain(&self) -> bool {
        *self == Self { leader_elect: self.leader_elect.and(Some(true)), ..Self::default() }
    }
}

impl Profile {
    /// Whether a plugin that has this extension point runs there.
    pub(super) fn runs(&self, plugin: BuiltIn, point: &ExtensionPoint) -> bool {
        let verdict = |point| self.plugins.get(point).and_then(|set| set.verdict(plugin.name()));
        verdict(point).or_else(|| verdict(&ExtensionPoint::Multi)).unwrap_or(true)
    }

    pub(super) fn at(&mut self, point: ExtensionPoint) -> &mut PluginSet {
        self.plugins.entry(point).or_default()
    }

    /// Sets one of a plugin's arguments.
    pub(super) fn configure(&mut self, plugin: BuiltIn, key: &str, value: impl Serialize) {
        let (name, value) = (plugin.name().to_owned(), super::strict::write(&value));
        if let Some(config) = self.plugin_config.iter_mut().find(|it| it.name == name) {
            config.args.insert(key.to_owned(), value);
        } else {
            let args = Map::from_iter([(key.to_owned(), value)]);
            self.plugin_config.push(PluginConfig { name, args });
        }
    }
}

impl PluginSet {
    /// Whether this turns a plugin on or off, if it does either.
    fn verdict(&self, name: &str) -> Option<bool> {
        if self.enabled.iter().any(|it| it.name == name) {
            return Some(true);
        }
        self.disabled.iter().any(|it| it.name == name || it.name == ALL).then_some(false)
    }

    /// Enables a plugin once, with the greatest weight that it is given.
    pub(super) fn enable(&mut self, name: &str, weight: Option<i32>) {
        match self.enabled.iter_mut().find(|it| it.name == name) {
            Some(plugin) => plugin.weight = plugin.weight.max(weight),
            None => self.enabled.push(Plugin { name: name.to_owned(), weight }),
        }
    }

    pub(super) fn disable(&mut self, name: &str) {
        if !self.disabled.iter().any(|it| it.name == name) {
            self.disabled.push(Plugin { name: name.to_owned(), weight: None });
        }
    }
}

impl Extender {
    /// The verb by which it filters nodes, if it does.
    pub fn filter(&self) -> Option<&str> {
        self.filter_verb.as_deref().filter(|it| !it.is_empty())
    }

    pub(super) fn binds(&self) -> bool {
        self.bind_verb.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// kube-scheduler forgives a failure to score.
    pub(super) fn is_required(&self) -> bool {
        (self.binds() || self.filter().is_some()) && self.ignorable != Some(true)
    }

    /// Whether kube-scheduler checks its certificate.
    pub fn is_verified(&self) -> bool {
        let tls = &self.tls_config;
        self.url_prefix.starts_with("https:")
            && tls.insecure != Some(true)
            && (tls.ca_data.is_some() || self.enable_https != Some(true))
    }

    /// How long kube-scheduler waits for it, if that is set.
    pub fn timeout(&self) -> Option<std::time::Duration> {
        let timeout: berth_api::Duration = self.http_timeout.as_ref()?.parse().ok()?;
        (timeout != berth_api::Duration::ZERO).then(|| timeout.into())
    }

    /// Whether it is consulted for every pod, and so for its own replacement too.
    pub fn sees_every_pod(&self) -> bool {
        self.managed_resources.is_empty()
    }
}
