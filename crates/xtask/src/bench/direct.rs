//! The webhook by itself, with no API server between.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    Settings, alternate,
    constant::{self, Constant, WITH_BERTH},
    quartiles, ratio,
};
use crate::{
    build,
    cluster::{Cluster, only},
    command::Run,
    install::{self, Operator},
};

pub(super) fn run(settings: &Settings) -> Result<()> {
    let fixtures = build::release("berth-fixtures")?;
    let (few, many) = (Loaded::with(100)?, Loaded::with(1000)?);
    let (constant, review) =
        (Constant::start(&few.cluster, &few.operator)?, constant::review(&few.cluster)?);
    let targets = [(constant.address, constant.authority), few.target()?, many.target()?];

    let rates: [_; 3] = alternate(settings.rounds, |index| {
        let (address, authority) = &targets[index];
        let mut calls = Command::new(&fixtures);
        calls
            .args(["webhook-calls", "--address", address, "--review", &review])
            .args(settings.load());
        Ok(calls.arg("--authority").arg(authority).text()?.parse()?)
    })?;
    println!();
    for (name, rates) in
        ["A constant patch", "Berth, 100 profiles", "Berth, 1,000 profiles"].iter().zip(&rates)
    {
        println!("{name}: {:.0} calls a second", quartiles(rates.clone())[1]);
    }
    println!(
        "100 profiles to the constant patch: {}; target 0.50 or more",
        ratio(&rates[1], &rates[0])
    );
    println!("1,000 profiles to 100: {}; target 0.70 or more", ratio(&rates[2], &rates[1]));
    Ok(())
}

struct Loaded {
    cluster: Cluster,
    operator: Operator,
}

impl Loaded {
    /// One profile applies to the pod. The rest are for other functions, namespaces, or labels.
    fn with(profiles: usize) -> Result<Self> {
        let (berth, cluster) = (
            build::release("berth")?,
            Cluster::control_plane_without_scheduler(&format!("bench-{profiles}"), &[])?,
        );
        cluster.add_namespace(WITH_BERTH)?;
        install::crds(&cluster, &berth)?;
        let other = |index: usize| {
            let name = format!("other-{index}");
            let (namespace, pods) = match index % 4 {
                0 => (name.as_str(), json!({})),
                1 => {
                    (WITH_BERTH, json!({"matchExpressions": [{"key": name, "operator": "Exists"}]}))
                }
                _ => (WITH_BERTH, json!({"matchLabels": {"faas_function": name}})),
            };
            let spec = json!({"namespaceSelector": only(namespace), "podSelector": pods, "tolerations": [{"key": name}]});
            json!({"apiVersion": "berth.dev/v1alpha1", "kind": "PlacementProfile", "metadata": {"name": name}, "spec": spec}).to_string()
        };
        cluster
            .kubectl_command("create --validate=false -f -")
            .feed(&(1..profiles).map(other).collect::<String>())?;
        let operator = Operator::start(&cluster, &berth, "")?;
        constant::apply_profile(&cluster)?;
        crate::command::eventually("every profile's status", || {
            let all = cluster.list("placementprofiles")?;
            all.iter().all(|it| it["status"].is_object()).then_some(()).context("some have none")
        })?;
        Ok(Self { cluster, operator })
    }

    fn target(&self) -> Result<(String, PathBuf)> {
        let (secret, file) = (
            self.cluster.get("secret -n berth-system berth-webhook-tls")?,
            self.cluster.folder().join("berth-ca.crt"),
        );
        fs::write(
            &file,
            BASE64_STANDARD
                .decode(secret["data"]["ca.crt"].as_str().context("Berth has no CA")?)?,
        )?;
        Ok((format!("127.0.0.1:{}", self.operator.port), file))
    }
}
