//! The workspace, and building its binaries.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::command::Run;

/// The environment variable that names a `berth` binary to use instead of building one.
pub const BERTH_BINARY: &str = "BERTH_BINARY";

/// The root of the repository.
pub fn root() -> &'static Path {
    let here = Path::new(env!("CARGO_MANIFEST_DIR"));
    here.ancestors().nth(2).unwrap_or(here)
}

/// Cargo's output folder.
pub fn target() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Cargo, at the root of the repository.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // The cargo that started this process set these. Build scripts that watch them would run again.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|it| it.starts_with("CARGO_PKG_") || it.starts_with("CARGO_MANIFEST_"))
        {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(root()).env("CARGO_TARGET_DIR", target());
    cargo
}

/// A debug build of `berth`.
pub fn berth() -> Result<PathBuf> {
    if let Some(path) = env::var_os(BERTH_BINARY) {
        return Ok(path.into());
    }
    cargo().args(["build", "--locked", "--workspace", "--bin", "berth"]).show()?;
    Ok(target().join("debug/berth"))
}

/// A static release build of one of the workspace's binaries.
pub fn release(binary: &str) -> Result<PathBuf> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).text()?;
    ensure!(
        host.contains("linux"),
        "a static Linux binary cannot be built on {host}; use the Dockerfile"
    );
    // Both packages are always named, so that they share one build of their dependencies.
    // With --target, the flag is kept from build scripts and macros, which cannot be static.
    cargo()
        .args(["build", "--locked", "--release", "--target", &host, "--bin", binary])
        .args(["--package", "kubectl-berth", "--package", "berth-fixtures"])
        .env("RUSTFLAGS", "-C target-feature=+crt-static")
        .show()?;
    Ok(target().join(host).join("release").join(binary))
}
