//! The baseline for admission: a webhook that always answers with the patch that Berth gives a pod.

use std::{net::TcpStream, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{
    build::Binaries,
    cluster::{Authority, Cluster, free_port},
    command::{Run, eventually},
    install::Operator,
};

/// The namespace that the example's profile is for.
pub(super) const WITH_BERTH: &str = "openfaas-fn";

pub(super) fn pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "transcode",
            "labels": {"faas_function": "transcode"},
            "annotations": {"prometheus.io.scrape": "false"},
        },
        "spec": {"containers": [{
            "name": "transcode",
            "image": crate::image::FUNCTION,
            "ports": [{"name": "http", "containerPort": 8080}],
            "env": [{"name": "write_timeout", "value": "600"}],
        }]},
    })
}

/// The example's profile, without the sidecar, which the admission policies do not add either.
pub(super) fn apply_profile(cluster: &Cluster) -> Result<()> {
    cluster.apply_example("tainted-nodes/profile.yaml")?;
    let patch = json!({"spec": {"termination": {"waitForIdle": false}}});
    cluster.patch("placementprofile functions", &patch)?;
    cluster.wait_until_ready("placementprofile functions")
}

/// The request for that pod, with all that the API server fills in before it calls a webhook.
pub(super) fn review(cluster: &Cluster, namespace: &str) -> Result<String> {
    let created = cluster
        .kubectl_command("create --dry-run=server -o json --show-managed-fields -f -")
        .feed(&pod().to_string())?;
    Ok(Operator::review(namespace, &serde_json::from_str(&created)?).to_string())
}

pub(super) struct Constant {
    pub(super) address: String,
    pub(super) authority: PathBuf,
    pub(super) patch: String,
}

impl Constant {
    pub(super) fn start(
        binaries: &Binaries,
        cluster: &Cluster,
        operator: &Operator,
        namespace: &str,
    ) -> Result<Self> {
        let name = format!("constant-{namespace}");
        let answer: Value =
            serde_json::from_str(&operator.post("/mutate", &review(cluster, namespace)?)?.1)?;
        let patch = answer["response"]["patch"].as_str().context("Berth gave no patch")?;
        let patch = String::from_utf8(BASE64_STANDARD.decode(patch)?)?;

        let authority = Authority::new(cluster.folder(), &format!("{name}-ca"))?;
        let issued = authority.server(&name, &["127.0.0.1"])?;
        let address = format!("127.0.0.1:{}", free_port()?);
        let mut server = Command::new(&binaries.fixtures);
        server.args(["constant-webhook", "--listen", &address, "--patch", &patch]);
        server.arg("--certificate").arg(issued.certificate).arg("--key").arg(issued.key);
        cluster.spawn(&name, &mut server)?;
        eventually("the constant webhook", || Ok(TcpStream::connect(&address)?))?;
        Ok(Self { address, authority: authority.certificate, patch })
    }
}
