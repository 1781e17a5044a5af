//! Crates and modules depend one way, and decisions do no I/O.

#![cfg(test)]

use std::{fs, path::Path, process::Command};

use xtask::{build, command::Run};

/// Each crate, and the others that it may link.
const CRATES: [(&str, &str); 8] = [
    ("api", ""),
    ("yaml", ""),
    ("core", "api"),
    ("kube-scheduler", "api core"),
    ("simulator", "api core"),
    ("manifests", "api core kube-scheduler simulator yaml"),
    ("client", "api core kube-scheduler"),
    ("operator", "api client core kube-scheduler yaml"),
];

const WITH_CLIENT: [&str; 2] = ["client", "operator"];
const WITHOUT_IO: [&str; 3] = ["core", "kube-scheduler", "simulator"];

/// The modules in a directory. Each may use only those before it.
const MODULES: [(&str, &str); 9] = [
    ("core/src", "model policy nodes admission idle autoscale eviction status"),
    (
        "core/src/model",
        "text field_path custom_workload quantity release requester selector spec node_terms pod placement_mode \
         namespace kind listing taint typo control_plane node",
    ),
    ("core/src/policy", "series load idle owner pool cluster profile catalog"),
    ("core/src/admission", "outcome merge select difference drift access pinned registration"),
    ("kube-scheduler/src", "config policy supervisor deploy status"),
    (
        "simulator/src",
        "shell snapshot longhorn autoscaler apiserver filters replacement surge feasibility audit plan evict drain explain",
    ),
    (
        "manifests/src",
        "diagnostic input document embedded openfaas resources proposal render snapshot lint convert",
    ),
    ("client/src", "error write connect stored nodes list disruption drain moves webhooks"),
    (
        "operator/src",
        "backoff clock config panics revert_detector cache metrics sidecar_policy policy context events \
         certificates health server scrape leader admission controllers sidecar supervisor run",
    ),
];

#[test]
fn each_crate_links_only_those_that_it_may() {
    for (name, allowed) in CRATES {
        let tree = build::cargo()
            .args(["tree", "--locked", "--edges", "normal", "--prefix", "none", "--package"])
            .arg(format!("berth-{name}"))
            .text()
            .unwrap();
        for linked in tree.lines().skip(1).filter_map(|line| line.split(' ').next()) {
            let is_allowed = match linked.strip_prefix("berth-") {
                Some(own) => allowed.split(' ').any(|it| it == own),
                None => {
                    WITH_CLIENT.contains(&name)
                        || !["kube-client", "tokio", "hyper"].contains(&linked)
                }
            };
            assert!(is_allowed, "{name} links {linked}");
        }
    }
}

#[test]
fn decisions_read_no_clock_file_or_environment() {
    let pattern =
        r"::now\(|\.elapsed\(|\b(fs|env|process|io)::|thread::(sleep|spawn)|TcpStream|print(ln)?!";
    let sources = WITHOUT_IO.map(|name| build::root().join(format!("crates/{name}/src")));
    let found = Command::new("grep").args(["-rnE", pattern]).args(sources).attempt("").unwrap();
    assert_eq!((found.status.code(), &*String::from_utf8_lossy(&found.stdout)), (Some(1), ""));
}

#[test]
fn each_module_uses_only_those_before_it() {
    for (directory, order) in MODULES {
        let order: Vec<_> = order.split(' ').collect();
        let parent: Vec<_> = directory.split('/').skip(2).collect();
        let (crate_name, _) = directory.split_once('/').unwrap();
        let source = build::root().join("crates").join(crate_name).join("src");
        // A module's place in the order, if it is in this directory.
        let name_in = |path: &[String]| {
            path.get(parent.len()).filter(|_| path[..parent.len()] == parent).cloned()
        };
        let rank = |name: &str| order.iter().position(|it| *it == name);

        for (module, code) in modules(&source, &[]) {
            let Some(user) = name_in(&module) else { continue };
            let own_rank =
                rank(&user).unwrap_or_else(|| panic!("{directory}/{user} is not listed"));
            for used in paths(&code).iter().filter_map(|path| name_in(&absolute(path, &module))) {
                assert!(rank(&used) <= Some(own_rank), "in {directory}, {module:?} uses {used}");
            }
        }
    }
}

#[test]
fn the_architecture_page_names_every_folder() {
    let page = fs::read_to_string(build::root().join("docs/contributing/architecture.md")).unwrap();
    let mut find = Command::new("find");
    find.current_dir(build::root().join("crates")).args([".", "-type", "d", "-path", "*/src/*"]);
    for folder in find.text().unwrap().lines() {
        let (crate_name, _) = folder.trim_start_matches("./").split_once('/').unwrap();
        let (_, name) = folder.rsplit_once('/').unwrap();
        let is_named = |row: &str| {
            row.starts_with(&format!("| `{crate_name}"))
                && (row.contains(&format!("`{name}`")) || row.contains(&format!("/{name}`")))
        };
        assert!(page.lines().any(is_named), "{folder} is missing");
    }
}

/// Each module in and below a directory, with its code. Comments and tests are left out.
fn modules(directory: &Path, parent: &[String]) -> Vec<(Vec<String>, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = match name {
            "tests" | "fake" => continue,
            "lib" | "mod" => parent.to_vec(),
            _ => [parent, &[name.to_owned()]].concat(),
        };
        if path.is_dir() {
            found.extend(modules(&path, &module));
        } else {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
            found
                .push((module, code.filter(|line| !line.trim_start().starts_with("//")).collect()));
        }
    }
    found
}

/// Every path in some code that has a `::`, with the braces of imports multiplied out.
fn paths(code: &str) -> Vec<String> {
    let (mut found, mut prefixes, mut path) = (Vec::new(), vec![String::new()], String::new());
    for c in code.chars() {
        if c.is_alphanumeric() || c == '_' || c == ':' {
            path.push(c);
            continue;
        }
        let whole =
            format!("{}{}", prefixes.last().map_or("", String::as_str), std::mem::take(&mut path));
        match c {
            '{' if whole.ends_with("::") => prefixes.push(whole),
            '}' if prefixes.len() > 1 => {
                prefixes.pop();
                found.push(whole);
            }
            _ if whole.contains("::") => found.push(whole),
            _ => {}
        }
    }
    found
}

/// A path from the root of the crate, as it is meant in `module`. It is empty for another crate's.
fn absolute(path: &str, module: &[String]) -> Vec<String> {
    let mut resolved = module.to_vec();
    for (index, segment) in path.split("::").enumerate() {
        match segment {
            "crate" => resolved.clear(),
            "super" => drop(resolved.pop()),
            _ if index == 0 => return Vec::new(),
            _ => resolved.push(segment.to_owned()),
        }
    }
    resolved
}
