//! The crates depend one way, and the engine does no I/O.

#![cfg(test)]

use std::process::Command;

use xtask::{build, command::Run};

/// Each may depend only on those before it.
const ORDER: [&str; 6] = [
    "berth-api",
    "berth-engine",
    "berth-manifests",
    "berth-cluster",
    "berth-operator",
    "kubectl-berth",
];

fn dependencies(package: &str) -> Vec<String> {
    let tree = build::cargo()
        .args(["tree", "--locked", "--edges", "normal", "--prefix", "none", "--package", package])
        .text()
        .unwrap();
    tree.lines().skip(1).filter_map(|it| it.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn crates_depend_only_on_earlier_ones_and_the_first_three_on_no_client() {
    for (index, package) in ORDER.iter().enumerate() {
        let clients = ["kube-client", "tokio", "hyper"].iter().filter(|_| index < 3);
        let all = dependencies(package);
        assert_eq!(
            ORDER[index..].iter().chain(clients).find(|it| all.iter().any(|name| name == *it)),
            None,
            "{package}"
        );
    }
}

#[test]
fn the_engine_reads_no_clock_file_or_environment() {
    let pattern = r"::now\(|\.elapsed\(|\b(fs|env|process|thread|io)::|TcpStream|print(ln)?!";
    let mut grep = Command::new("grep");
    let found = grep
        .args(["-rnE", pattern])
        .arg(build::root().join("crates/engine/src"))
        .attempt("")
        .unwrap();
    assert_eq!((found.status.code(), &*String::from_utf8_lossy(&found.stdout)), (Some(1), ""));
}
