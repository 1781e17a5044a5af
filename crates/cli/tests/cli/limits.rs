//! Input past the reader's limits, under a cap on memory.

#![cfg(target_os = "linux")]

use std::{
    fmt::Write,
    fs::{self, File},
    process::Command,
};

#[test]
fn what_is_too_much_is_refused_in_little_memory() {
    let folder = tempfile::tempdir().unwrap();
    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..40 {
        writeln!(bomb, "a{level}: &a{level} [{}]", format!("*a{},", level - 1).repeat(10)).unwrap();
    }
    fs::write(folder.path().join("aliases"), bomb).unwrap();
    let padded = format!(
        "#{}\na: &a [{}]\nb: [{}]\n",
        " ".repeat(2 << 20),
        "{a: {}},".repeat(1000),
        "*a,".repeat(10_000)
    );
    fs::write(folder.path().join("padded"), padded).unwrap();
    fs::write(folder.path().join("deep"), "[".repeat(5_000_000)).unwrap();
    File::create(folder.path().join("large")).unwrap().set_len(3 << 30).unwrap();

    for (file, cause) in [
        ("aliases", "its aliases expand"),
        ("padded", "its aliases expand"),
        ("deep", "nested more than 100 deep"),
        ("large", "over 2 GiB"),
        ("/dev/zero", "not text"),
    ] {
        for command in ["lint -f", "convert -f", "render -f", "audit --snapshot"] {
            let mut capped = Command::new("sh");
            capped.args([
                "-c",
                &format!("ulimit -d 200000 && exec \"$0\" {command} {file}"),
                env!("CARGO_BIN_EXE_berth"),
            ]);
            let output = capped.current_dir(&folder).output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            assert!(
                output.status.code() == Some(2) && said.contains(cause),
                "{command} {file}: {said}"
            );
        }
    }
}
