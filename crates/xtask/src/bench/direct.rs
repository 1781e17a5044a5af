//! The webhook by itself, with no API server between.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use super::{
    Settings, alternate,
    constant::{self, Constant, WITH_BERTH},
    median, ratio,
};
use crate::{
    build::Binaries,
    cluster::{Cluster, items, only, resource, text},
    command::Run,
    install::{self, Operator},
};

pub(super) fn run(binaries: &Binaries, settings: &Settings) -> Result<()> {
    let (few, many) = (Loaded::with(binaries, 100)?, Loaded::with(binaries, 1000)?);
    let constant = Constant::start(binaries, &few.cluster, &few.operator, WITH_BERTH)?;
    let review = constant::review(&few.cluster, WITH_BERTH)?;
    let targets = [(constant.address, constant.authority), few.target()?, many.target()?];

    let rates: [_; 3] = alternate(settings.rounds, |index| {
        let (address, authority) = &targets[index];
        let mut calls = Command::new(&binaries.fixtures);
        calls.args(["webhook-calls", "--address", address, "--review", &review]);
        Ok(calls.args(settings.load()).arg("--authority").arg(authority).text()?.parse()?)
    })?;
    println!();
    for (name, rates) in
        ["A constant patch", "Berth, 100 profiles", "Berth, 1,000 profiles"].iter().zip(&rates)
    {
        println!("{name}: {:.0} calls a second", median(rates));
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
    fn with(binaries: &Binaries, profiles: usize) -> Result<Self> {
        let cluster = Cluster::control_plane_without_scheduler(&format!("bench-{profiles}"), &[])?;
        cluster.add_namespace(WITH_BERTH)?;
        install::crds(&cluster, &binaries.berth)?;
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
            resource("PlacementProfile", &name, &spec)
        };
        cluster.create((1..profiles).map(other))?;
        let operator = Operator::start(&cluster, &binaries.berth, "")?;
        constant::apply_profile(&cluster)?;
        cluster.wait_until("placementprofiles", |list| {
            items(&list["items"]).iter().all(|profile| profile["status"].is_object())
        })?;
        Ok(Self { cluster, operator })
    }

    fn target(&self) -> Result<(String, PathBuf)> {
        let secret = self.cluster.get("secret -n berth-system berth-webhook-tls")?;
        let file = self.cluster.folder().join("berth-ca.crt");
        fs::write(&file, BASE64_STANDARD.decode(text(&secret["data"]["ca.crt"]))?)?;
        Ok((format!("127.0.0.1:{}", self.operator.port), file))
    }
}
