//! `berth wait-for-idle`

use std::{path::PathBuf, sync::Arc};

use berth_api::Duration;
use berth_core::policy::{idle::IdleWait, load::LoadRules};
use berth_operator::sidecar::{self, Settings};
use clap::Args;

use crate::{Failure, Outcome, logging::Logging, operator::stop_signal};

/// Answer a pod's preStop hooks once the pod has no request in flight
///
/// This is the sidecar that a profile's termination.waitForIdle adds to pods. You do not need to
/// run it yourself.
#[derive(Args)]
#[command(after_help = "Example:
  berth wait-for-idle --delay 3s --timeout 10m --port 8080")]
pub(crate) struct WaitForIdle {
    /// How long to wait first, for new requests to stop arriving
    #[arg(long, value_name = "DURATION")]
    delay: Duration,

    /// The longest wait after that
    #[arg(long, value_name = "DURATION")]
    timeout: Duration,

    /// A port whose connections to follow [default: every port that is listened on]
    #[arg(long = "port", value_name = "PORT")]
    ports: Vec<u16>,

    /// The gauge of requests in flight, to follow instead
    #[arg(long, value_name = "METRIC", requires = "gauge_port")]
    gauge: Option<String>,

    /// The port of that gauge
    #[arg(long, value_name = "PORT", requires = "gauge")]
    gauge_port: Option<u16>,

    /// Its path
    #[arg(long, value_name = "PATH", default_value = "/metrics")]
    gauge_path: String,

    /// Where to write how the wait ended
    #[arg(long, value_name = "FILE", default_value = "/dev/termination-log")]
    termination_log: PathBuf,

    #[command(flatten)]
    logging: Logging,
}

impl WaitForIdle {
    pub(crate) fn run(self) -> Result<Outcome, Failure> {
        let gauge = self.gauge.zip(self.gauge_port).map(|(series, port)| {
            LoadRules::of_gauge(port, &self.gauge_path, &series).map(Arc::new).ok_or(
                r#"--gauge must be a metric's name, or a name with labels such as calls{queue="a"}"#,
            )
        });
        let (delay, timeout, ports) = (self.delay, self.timeout, self.ports);
        let wait = IdleWait { delay, timeout, ports, gauge: gauge.transpose()? };
        self.logging.start();
        // One thread, since there is one of these in every pod.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(async {
            let settings = Settings { wait, termination_log: self.termination_log };
            sidecar::run(settings, stop_signal()?).await?;
            Ok(Outcome::Clean)
        })
    }
}
