//! `berth operator`

use berth_api::{Duration, names};
use berth_client::Limits;
use berth_kube_scheduler::deploy::{Installation, PodSettings};
use berth_operator::{Certificate, Config, Endpoint, WebhookUrl};
use clap::Args;
use jiff::Timestamp;

use crate::{ClusterArgs, Failure, Outcome, image_name, logging::Logging, namespace_name};

/// Run the admission webhook and the controllers
///
/// The Helm chart runs this in a cluster. With --webhook-url it runs outside one.
#[derive(Args)]
#[command(after_help = "Example:
  berth crds | kubectl apply --server-side -f -
  berth operator --webhook-url https://127.0.0.1:9443")]
pub(crate) struct Operator {
    /// Run outside the cluster: listen here, and create the webhook configuration
    #[arg(long, value_name = "https://HOST:PORT", conflicts_with = "webhook_port")]
    webhook_url: Option<WebhookUrl>,

    /// The port that the chart's Service sends webhook calls to
    #[arg(long, value_name = "PORT", default_value_t = 10250)]
    webhook_port: u16,

    /// How many seconds the API server waits for the webhook
    #[arg(long, value_name = "SECONDS", default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..=30))]
    webhook_timeout: u8,

    /// Serve /healthz, /readyz and /metrics over plain HTTP too
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,

    /// The namespace of Berth's Service, Lease and Secret
    #[arg(short, long, default_value = names::DEFAULT_NAMESPACE, value_parser = namespace_name)]
    namespace: String,

    /// Namespaces to exclude, besides kube-system and Berth's own
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', value_parser = namespace_name)]
    excluded_namespaces: Vec<String>,

    /// Serve the certificate that something else, such as cert-manager, keeps in this Secret
    #[arg(long, value_name = "NAME", conflicts_with = "certificate_lifetime", value_parser = secret_name)]
    certificate_secret: Option<String>,

    /// How long Berth's own certificates last; each is replaced when a third is left
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = lifetime)]
    certificate_lifetime: Duration,

    /// How long to keep serving after SIGTERM [default: 5s, or 0s with --webhook-url]
    #[arg(long, value_name = "DURATION")]
    shutdown_delay: Option<Duration>,

    /// Berth's own image, for the sidecar of waitForIdle and for schedulers' supervisors
    ///
    /// Without it, pods get no sidecar, and supervisors come from localhost/berth:dev.
    #[arg(long, value_name = "IMAGE", value_parser = image_name)]
    image: Option<String>,

    /// The image of those pods [default: the official one, at the API server's version]
    #[arg(long, value_name = "IMAGE")]
    scheduler_image: Option<String>,

    /// Their imagePullPolicy, imagePullSecrets, nodeSelector, priorityClassName, resources and
    /// tolerations
    #[arg(long, value_name = "JSON", value_parser = |it: &str| serde_json::from_str::<PodSettings>(it))]
    scheduler_pod: Option<PodSettings>,

    #[command(flatten)]
    logging: Logging,

    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Operator {
    pub(crate) async fn run(self) -> Result<Outcome, Failure> {
        if self.webhook_url.is_none() && std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            let why = "this is not a pod, so the API server needs to be told where to call; pass \
                       --webhook-url https://HOST:PORT, or install the Helm chart";
            return Err(why.into());
        }
        self.logging.start();
        let client = self.cluster.connection().client(Limits::default())?;
        let stop = stop_signal()?;
        berth_operator::run(self.config(), client, stop).await?;
        Ok(Outcome::Clean)
    }

    fn config(self) -> Config {
        let default_delay = Duration::from_secs(if self.webhook_url.is_some() { 0 } else { 5 });
        // On the host network, replicas cannot be told apart by their host names.
        let name =
            std::env::var("POD_NAME").unwrap_or_else(|_| format!("berth-{}", std::process::id()));
        Config {
            namespace: self.namespace,
            // The suffix keeps a restarted container from taking its predecessor's Lease for its own.
            replica: format!("{name}_{:08x}", Timestamp::now().subsec_nanosecond()),
            endpoint: self
                .webhook_url
                .map_or(Endpoint::Service { port: self.webhook_port }, Endpoint::Url),
            timeout_seconds: self.webhook_timeout,
            metrics_port: self.metrics_port,
            certificate: match self.certificate_secret {
                Some(name) => Certificate::Secret(name),
                None => Certificate::SelfIssued { lifetime: self.certificate_lifetime.into() },
            },
            excluded_namespaces: self.excluded_namespaces,
            shutdown_delay: self.shutdown_delay.unwrap_or(default_delay).into(),
            sidecar_image: self.image.as_deref().map(Into::into),
            schedulers: Installation {
                image: self.image.unwrap_or_else(|| "localhost/berth:dev".to_owned()),
                scheduler_image: self.scheduler_image,
                pod: self.scheduler_pod.unwrap_or_default(),
            },
        }
    }
}

fn lifetime(text: &str) -> Result<Duration, String> {
    let lifetime: Duration = text.parse().map_err(|error| format!("{error}"))?;
    // A third of it must leave time for a new CA to be trusted.
    if lifetime < Duration::from_secs(30) {
        Err("must be at least 30s".to_owned())
    } else {
        Ok(lifetime)
    }
}

fn secret_name(name: &str) -> Result<String, &'static str> {
    berth_core::model::spec::is_object_name(name)
        .then(|| name.to_owned())
        .ok_or("must be a Secret's name")
}

pub(crate) fn stop_signal() -> Result<impl Future<Output = ()>, Failure> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| signal(kind).map_err(|error| format!("cannot listen for signals: {error}"));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
