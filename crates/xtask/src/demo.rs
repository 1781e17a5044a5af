//! `cargo xtask demo`

use std::{
    ffi::OsStr,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    build::Binaries,
    cluster::{Cluster, Kubelets},
    image,
    install::{self, Operator},
    story,
    tools::{Program, locate},
};

const NAME: &str = "demo";

/// Starts a cluster, plays the stories unless it is to stay empty, and leaves the cluster running.
pub fn run(control_plane_only: bool, is_empty: bool) -> Result<()> {
    let kubelets =
        Kubelets::local().inspect_err(|why| println!("Kubelets cannot run here, as {why:#}."));
    let binaries = Binaries::debug()?;
    let berth = &binaries.berth;
    let cluster = if !control_plane_only && let Ok(kubelets) = kubelets {
        println!("\nStarting Kubernetes with three kubelets");
        let cluster = Cluster::with_kubelets(NAME, kubelets, &image::all(&binaries)?)?;
        println!("Installing Berth with Helm");
        install::chart(&cluster, "")?;
        cluster
    } else {
        println!("\nStarting a control plane alone: pods will be scheduled, but will not run");
        let cluster = Cluster::control_plane(NAME, &["node-1", "node-2", "node-3"])?;
        println!("Starting Berth beside it");
        install::crds(&cluster, berth)?;
        Operator::start(&cluster, berth, "")?;
        cluster
    };

    if !is_empty {
        play(&cluster)?;
    }

    let environment = write_environment(&cluster, berth)?;
    let shown = environment.strip_prefix(std::env::current_dir()?).unwrap_or(&environment);
    println!(
        "\nThe cluster is still running. To look around, in a shell that you can close after:\n   \
         . {}\n   kubectl get pods -A -o wide\n   kubectl get berth -o wide\n   \
         kubectl berth doctor\n\nTo stop it:\n   cargo xtask demo --stop",
        shown.display()
    );
    cluster.leave_running()
}

fn play(cluster: &Cluster) -> Result<()> {
    let mut number = 0;
    let mut say = |heading: &str, outcome: &str| {
        number += 1;
        println!("\n{number}. {heading}");
        outcome.lines().for_each(|line| println!("   {line}"));
    };
    story::tainted_node(cluster, &mut say)?;
    if cluster.has_kubelets() {
        story::long_calls(cluster, &mut say)?;
        story::safe_drain(cluster, &mut say)?;
        story::packing(cluster, &mut say)?;
    }
    story::control_plane(cluster, "node-1", &mut say)?;
    story::pinned_pods(cluster, "node-2", &mut say)
}

/// Stops the cluster that [`run`] left.
pub fn stop() -> Result<()> {
    if Cluster::stop(NAME)? {
        println!("The demo cluster has stopped.");
    } else {
        println!("No demo cluster is running.");
    }
    Ok(())
}

/// Writes a script that puts `kubectl`, `helm` and `berth` for this cluster on a shell's `PATH`.
pub fn write_environment(cluster: &Cluster, berth: &Path) -> Result<PathBuf> {
    let quote = |word: &OsStr| shlex::try_quote(&word.to_string_lossy()).map(String::from);
    let bin = cluster.folder().join("bin");
    fs::create_dir_all(&bin)?;
    let (kubectl, helm) = (locate(Program::Kubectl)?, locate(Program::Helm)?);
    for (name, program) in
        [("kubectl", &*kubectl), ("helm", &helm), ("berth", berth), ("kubectl-berth", berth)]
    {
        let command = cluster.command(program);
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let words = words.map(quote).collect::<Result<Vec<_>, _>>()?;
        fs::write(bin.join(name), format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" ")))?;
        fs::set_permissions(bin.join(name), Permissions::from_mode(0o755))?;
    }
    let script = cluster.folder().join("env");
    let kubeconfig = quote(cluster.kubeconfig().as_os_str())?;
    let bin = quote(bin.as_os_str())?;
    fs::write(&script, format!("export KUBECONFIG={kubeconfig} PATH={bin}:\"$PATH\"\n"))?;
    Ok(script)
}
