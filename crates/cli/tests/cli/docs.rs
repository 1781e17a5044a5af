//! The manual, as far as it can be checked without a cluster.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use crate::{
    markdown::{blocks, pages},
    run::berth,
};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The arguments of each `berth` in a line of shell.
pub(crate) fn invocations(line: &str) -> Vec<String> {
    let line = line.split(" #").next().unwrap().replace("kubectl berth", "berth");
    let commands = line
        .split(['|', '&', '(', ')', '>'])
        .map(|it| it.trim().trim_start_matches("$ ").trim_start_matches("sudo "));
    commands
        .filter_map(|it| it.strip_prefix("berth "))
        .map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

/// Flags and their values are read in order, so a mistake in one comes before the help.
#[track_caller]
pub(crate) fn assert_parses(args: &str) {
    let own =
        args.split(" -- ").next().unwrap().replace("NAME", "name").replace(['\'', '"', '\\'], "");
    let ran = berth(&format!("{} --help", own.trim()), &[]);
    assert_eq!(ran.code, 0, "berth {args}: {}", ran.stderr);
}

#[test]
fn every_command_parses_and_every_link_leads_somewhere() {
    for (path, page) in pages(&root()).unwrap() {
        let typed = blocks(&page, "console").flat_map(str::lines).filter(|it| it.starts_with("$ "));
        blocks(&page, "sh")
            .flat_map(str::lines)
            .chain(typed)
            .flat_map(invocations)
            .for_each(|it| assert_parses(&it));

        let prose: String = page.split("```").step_by(2).collect();
        for link in prose
            .split("](")
            .skip(1)
            .filter_map(|it| it.split(')').next())
            .filter(|it| !it.starts_with("http"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_anchor = || {
                let slug = |it: &str| {
                    it.to_lowercase()
                        .replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "")
                        .trim()
                        .replace(' ', "-")
                };
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|it| it.starts_with('#') && slug(it) == anchor)
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_anchor()),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn the_output_shown_for_the_examples_is_what_they_print() {
    let mut shown = 0;
    for (path, page) in pages(&root()).unwrap() {
        for (command, expected) in blocks(&page, "console")
            .filter_map(|it| it.strip_prefix("$ berth ")?.split_once('\n'))
            .filter(|it| it.0.contains("examples/"))
        {
            let output = Command::new(env!("CARGO_BIN_EXE_berth"))
                .args(command.split(' '))
                .current_dir(root())
                .env_clear()
                .output()
                .unwrap();
            let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            let mut rest = printed.as_str();
            for part in expected.split("...\n").map(str::trim) {
                rest = rest
                    .split_once(part)
                    .unwrap_or_else(|| {
                        panic!("{}: berth {command} prints\n{printed}", path.display())
                    })
                    .1;
            }
            shown += 1;
        }
    }
    assert!(shown >= 3);
}
