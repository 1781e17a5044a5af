//! Official releases, checked against their published checksums.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use super::{Program, architecture, kubernetes};
use crate::command::Run;

const ETCD: &str = "3.6.4";
const HELM: &str = "3.19.0";
const CONTAINERD: &str = "1.7.28";
const RUNC: &str = "1.3.0";
const CNI: &str = "1.8.0";
const PROMETHEUS: &str = "3.5.0";
const ACTIONLINT: &str = "1.7.12";
const CARGO_DENY: &str = "0.19.0";

struct Release {
    url: String,
    checksums: String,
    /// For an archive, the folder in it that holds the programs.
    folder: Option<String>,
}

pub(super) fn fetch(program: Program, into: &Path) -> Result<()> {
    ensure!(cfg!(target_os = "linux"), "official releases are fetched on Linux only");
    let release = release(program, architecture()?);
    eprintln!("Downloading {}", release.url);
    install(&release, program.name(), into)
}

fn release(program: Program, arch: &str) -> Release {
    let github = |project: &str, version: &str, file: &str| {
        format!("https://github.com/{project}/releases/download/v{version}/{file}")
    };
    let beside = |url: String, suffix: &str, folder: Option<String>| Release {
        checksums: format!("{url}.{suffix}"),
        url,
        folder,
    };
    match program {
        Program::Etcd => Release {
            url: github("etcd-io/etcd", ETCD, &format!("etcd-v{ETCD}-linux-{arch}.tar.gz")),
            checksums: github("etcd-io/etcd", ETCD, "SHA256SUMS"),
            folder: Some(format!("etcd-v{ETCD}-linux-{arch}")),
        },
        Program::Promtool => {
            let folder = format!("prometheus-{PROMETHEUS}.linux-{arch}");
            Release {
                url: github("prometheus/prometheus", PROMETHEUS, &format!("{folder}.tar.gz")),
                checksums: github("prometheus/prometheus", PROMETHEUS, "sha256sums.txt"),
                folder: Some(folder),
            }
        }
        Program::CargoDeny => {
            let folder =
                format!("cargo-deny-{CARGO_DENY}-{}-unknown-linux-musl", std::env::consts::ARCH);
            let url = format!(
                "https://github.com/EmbarkStudios/cargo-deny/releases/download/{CARGO_DENY}/{folder}.tar.gz"
            );
            beside(url, "sha256", Some(folder))
        }
        Program::Actionlint => {
            let file = |end: &str| {
                github("rhysd/actionlint", ACTIONLINT, &format!("actionlint_{ACTIONLINT}_{end}"))
            };
            Release {
                url: file(&format!("linux_{arch}.tar.gz")),
                checksums: file("checksums.txt"),
                folder: Some(".".to_owned()),
            }
        }
        Program::Runc => Release {
            url: github("opencontainers/runc", RUNC, &format!("runc.{arch}")),
            checksums: github("opencontainers/runc", RUNC, "runc.sha256sum"),
            folder: None,
        },
        Program::Helm => {
            let url = format!("https://get.helm.sh/helm-v{HELM}-linux-{arch}.tar.gz");
            beside(url, "sha256sum", Some(format!("linux-{arch}")))
        }
        Program::Containerd => {
            let file = format!("containerd-{CONTAINERD}-linux-{arch}.tar.gz");
            beside(
                github("containerd/containerd", CONTAINERD, &file),
                "sha256sum",
                Some("bin".to_owned()),
            )
        }
        Program::Cni => {
            let file = format!("cni-plugins-linux-{arch}-v{CNI}.tgz");
            beside(
                github("containernetworking/plugins", CNI, &file),
                "sha256",
                Some(".".to_owned()),
            )
        }
        Program::ApiServer
        | Program::ControllerManager
        | Program::Scheduler
        | Program::Kubectl
        | Program::Kubeadm
        | Program::KubeProxy
        | Program::Kubelet => {
            let url = format!(
                "https://dl.k8s.io/release/v{}/bin/linux/{arch}/{}",
                kubernetes(),
                program.name()
            );
            beside(url, "sha256", None)
        }
    }
}

fn install(release: &Release, name: &str, into: &Path) -> Result<()> {
    let curl = |url: &str| {
        let mut curl = Command::new("curl");
        curl.args(["--fail", "--location", "--silent", "--show-error", "--retry", "2", url]);
        curl
    };
    let staging = into.join(format!("{name}.partial"));
    let download = staging.join("download");
    fs::create_dir_all(&staging)?;
    let published = curl(&release.checksums).text()?;
    curl(&release.url).arg("--output").arg(&download).text()?;

    let file = release.url.rsplit('/').next().unwrap_or_default();
    let expected = checksum_of(file, &published)
        .with_context(|| format!("{} does not list {file}", release.checksums))?;
    let actual = format!("{:x}", Sha256::digest(fs::read(&download)?));
    ensure!(
        actual == expected,
        "{} has the checksum {actual}, but {expected} is published",
        release.url
    );

    if let Some(folder) = &release.folder {
        Command::new("tar").args(["-xzf", "download"]).current_dir(&staging).text()?;
        fs::remove_file(&download)?;
        for entry in fs::read_dir(staging.join(folder))? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                fs::rename(entry.path(), into.join(entry.file_name()))?;
            }
        }
    } else {
        fs::set_permissions(&download, Permissions::from_mode(0o755))?;
        fs::rename(&download, into.join(name))?;
    }
    Ok(fs::remove_dir_all(staging)?)
}

/// Reads a lone checksum, or the line for `file` in what `sha256sum` prints.
fn checksum_of<'a>(file: &str, published: &'a str) -> Option<&'a str> {
    published.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [sum] if sum == published.trim() => Some(sum),
        [sum, name] if name.trim_start_matches('*') == file => Some(sum),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Publishes `file` in a folder, with a checksum file made by `list` from its true checksum.
    fn publish(
        site: &Path,
        file: &str,
        folder: Option<&str>,
        list: impl Fn(&str) -> String,
    ) -> Release {
        let sum = format!("{:x}", Sha256::digest(fs::read(site.join(file)).unwrap()));
        fs::write(site.join("sums"), list(&sum)).unwrap();
        let url = |file| format!("file://{}/{file}", site.display());
        Release { url: url(file), checksums: url("sums"), folder: folder.map(str::to_owned) }
    }

    #[test]
    fn a_download_is_installed_only_if_its_checksum_is_the_published_one() {
        let (site, into) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::write(site.path().join("tool"), "#!/bin/sh\necho ran").unwrap();

        let tampered = publish(site.path(), "tool", None, |_| "0".repeat(64));
        let error = install(&tampered, "tool", into.path()).unwrap_err();
        assert!(error.to_string().contains("is published"), "{error}");
        assert!(!into.path().join("tool").exists());

        install(&publish(site.path(), "tool", None, str::to_owned), "tool", into.path()).unwrap();
        assert_eq!(Command::new(into.path().join("tool")).text().unwrap(), "ran");
    }

    #[test]
    fn an_archive_is_checked_by_its_own_line_and_unpacked() {
        let (site, into) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        fs::create_dir(site.path().join("bin")).unwrap();
        fs::write(site.path().join("bin/tool"), "content").unwrap();
        Command::new("tar")
            .args(["-czf", "tool.tgz", "bin"])
            .current_dir(site.path())
            .text()
            .unwrap();

        let list =
            |sum: &str| format!("Hash: SHA256\n\n{}  other.tgz\n{sum} *tool.tgz\n", "0".repeat(64));
        install(&publish(site.path(), "tool.tgz", Some("bin"), list), "tool", into.path()).unwrap();
        assert_eq!(fs::read_to_string(into.path().join("tool")).unwrap(), "content");
    }
}
