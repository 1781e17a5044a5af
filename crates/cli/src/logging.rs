//! The logs of the two servers.

use std::io::{self, IsTerminal};

use clap::{Args, ValueEnum};
use tracing_subscriber::EnvFilter;

#[derive(Args)]
pub(crate) struct Logging {
    /// The format of log lines [default: text on a terminal, else json]
    #[arg(long, value_enum, value_name = "FORMAT")]
    log_format: Option<LogFormat>,

    /// The least severe lines to log
    #[arg(long, value_name = "LEVEL", default_value = "info", value_parser = ["debug", "info", "warn", "error"])]
    log_level: String,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    pub(crate) fn start(&self) {
        // The client logs each failure that Berth then reports with more context.
        let filter = EnvFilter::new(format!("error,kube=off,berth={}", self.log_level));
        let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
        let is_terminal = io::stderr().is_terminal();
        if self.log_format.map_or(is_terminal, |format| format == LogFormat::Text) {
            logs.with_ansi(is_terminal).with_target(false).init();
        } else {
            logs.json().flatten_event(true).init();
        }
    }
}
