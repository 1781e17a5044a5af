//! Running the binary.

use std::{fs, process::Command};

use serde_json::Value;

pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs `berth` in a folder with these files, where it can find no cluster.
pub(crate) fn berth(args: &str, files: &[(&str, &[u8])]) -> Ran {
    berth_with(&[], args, files)
}

/// The same, with these environment variables.
pub(crate) fn berth_with(env: &[(&str, &str)], args: &str, files: &[(&str, &[u8])]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
    berth.args(args.split(' ')).current_dir(&folder).env_clear().env("KUBECONFIG", "absent");
    let output = berth.envs(env.iter().copied()).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran {
        code: output.status.code().unwrap(),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn output(self) -> String {
        assert_eq!((self.code, &*self.stderr), (0, ""));
        self.stdout
    }

    #[track_caller]
    pub(crate) fn errors(self, code: i32) -> String {
        assert_eq!((self.code, &*self.stdout), (code, ""), "{}", self.stderr);
        self.stderr
    }

    #[track_caller]
    pub(crate) fn items(self) -> Value {
        serde_json::from_str::<Value>(&self.output()).unwrap()["items"].take()
    }
}

impl Ran {
    /// All that a person would see.
    pub(crate) fn screen(self) -> String {
        format!("{}{}[exit status {}]\n", self.stdout, self.stderr, self.code)
    }
}
