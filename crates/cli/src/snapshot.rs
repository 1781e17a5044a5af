//! `berth snapshot`

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufWriter, Seek, SeekFrom, Write},
};

use berth_client::list::Query;
use berth_core::model::{
    kind::Kind,
    listing::{Coverage, Sink},
    release::Release,
};
use berth_manifests::{
    snapshot::{GAPS_KEY, KINDS_KEY, ONE_NAMESPACE, RELEASE_KEY, VERSION, VERSION_KEY},
    to_yaml,
};
use berth_simulator::{
    shell::printable,
    snapshot::{LoadError, Redactor},
};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tempfile::{SpooledTempFile, spooled_tempfile};

use crate::{
    ClusterArgs, Failure, Outcome, output,
    source::{self, Scope},
};

/// The size in bytes above which the items wait in a temporary file.
const IN_MEMORY: usize = 32 << 20;

/// Print what explain, plan and audit need from a cluster
///
/// It holds no Secrets, ConfigMaps, images or commands, and only the annotations and environment
/// values that Berth reads. Names and labels stay, and so does what the scheduler, the autoscalers
/// and the volume controllers say of a pod that is stuck.
#[derive(Args)]
#[command(
    after_help = "Example:\n  berth snapshot > cluster.json\n  berth audit --snapshot cluster.json"
)]
pub(crate) struct Snapshot {
    #[command(flatten)]
    scope: Scope,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Json,
    Yaml,
}

impl Snapshot {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let (client, release) = self.cluster.checked_client().await?;
        let namespace = self.scope.namespace.as_deref();
        let mut queries = source::queries(&[Kind::ALL], namespace);
        // A snapshot may be asked about a finished pod. Pods come last, since they take longest.
        queries.retain(|it| it.kind != Kind::Pod);
        queries.push(Query { fields: None, ..Query::new(Kind::Pod, namespace) });

        let mut writer = SnapshotWriter {
            items: BufWriter::new(spooled_tempfile(IN_MEMORY)),
            kept: 0,
            outcome: Ok(()),
            format: self.output,
            redactor: Redactor::default(),
            coverage: BTreeMap::new(),
        };
        let home = namespace.unwrap_or(client.default_namespace());
        source::read(&client, queries, home, &mut writer).await?;
        let mut outcome = Outcome::Clean;
        for (kind, coverage) in &mut writer.coverage {
            match (&coverage, namespace) {
                (Coverage::Failed { error, .. }, _) if kind.is_optional() => {
                    output::not_checked(error);
                }
                (Coverage::Failed { error, .. }, _) => {
                    output::error(error);
                    outcome = Outcome::CouldNotRun;
                }
                (Coverage::Whole, Some(name)) if kind.is_namespaced() => {
                    *coverage = Coverage::Partial(format!("{ONE_NAMESPACE} {name} alone"));
                }
                _ => {}
            }
        }
        let tail = writer.tail(release);
        let items = writer.into_items().map_err(|error| {
            format!("cannot keep the snapshot in a temporary file: {error}; set TMPDIR to a directory with free space")
        })?;
        output::written(print(items, &tail, self.output))?;
        if let Outcome::CouldNotRun = outcome {
            output::note("the snapshot has the rest, and records what it lacks");
        }
        Ok(outcome)
    }
}

/// Holds the items back until all are read, so that a failure prints no part of a snapshot.
struct SnapshotWriter {
    /// Each begins a line. In JSON, each is one line and follows a comma.
    items: BufWriter<SpooledTempFile>,
    /// How many bytes of them belong to kinds that were read to their end.
    kept: u64,
    outcome: io::Result<()>,
    format: Format,
    redactor: Redactor,
    coverage: BTreeMap<Kind, Coverage>,
}

impl SnapshotWriter {
    /// Takes a step, unless one has failed.
    fn attempt(&mut self, step: impl FnOnce(&mut Self) -> io::Result<()>) {
        if self.outcome.is_ok() {
            self.outcome = step(self);
        }
    }

    fn item(&mut self, item: &Value) -> io::Result<()> {
        match self.format {
            Format::Json => write!(self.items, ",\n{}", printable(&item.to_string())),
            Format::Yaml => {
                write!(self.items, "\n{}", to_yaml(&[item]).map_err(io::Error::other)?.trim_end())
            }
        }
    }

    /// The members that follow the items.
    fn tail(&self, release: Option<Release>) -> Value {
        let (mut kinds, mut gaps) = (Vec::new(), BTreeMap::new());
        for (kind, coverage) in &self.coverage {
            match coverage {
                Coverage::Whole => kinds.push(kind),
                Coverage::Partial(why) | Coverage::Failed { why, .. } => {
                    gaps.insert(kind, why);
                }
            }
        }
        let not_checked: BTreeSet<_> = gaps.values().collect();
        json!({RELEASE_KEY: release.map(|it| it.to_string()), KINDS_KEY: kinds, GAPS_KEY: gaps, "notChecked": not_checked})
    }

    /// The items without the comma before the first, or `None` if there are none.
    fn into_items(self) -> io::Result<Option<SpooledTempFile>> {
        self.outcome?;
        let mut items = self.items.into_inner().map_err(io::IntoInnerError::into_error)?;
        items.seek(SeekFrom::Start(matches!(self.format, Format::Json).into()))?;
        Ok((self.kept > 0).then_some(items))
    }
}

impl Sink for SnapshotWriter {
    type Error = LoadError;

    fn object(&mut self, kind: Kind, json: &str) -> Result<(), LoadError> {
        let object =
            serde_json::from_str(json).map_err(|error| LoadError::new(Some(kind), &error))?;
        if Redactor::keeps(kind, &object) {
            let item = self.redactor.redact(kind, &object);
            self.attempt(|writer| writer.item(&item));
        }
        Ok(())
    }

    fn discard(&mut self, _: Kind) {
        self.attempt(|writer| {
            writer.items.seek(SeekFrom::Start(writer.kept))?;
            writer.items.get_mut().set_len(writer.kept)
        });
    }

    fn done(&mut self, kind: Kind, coverage: Coverage) {
        self.coverage.insert(kind, coverage);
        self.attempt(|writer| writer.items.stream_position().map(|end| writer.kept = end));
    }
}

/// Prints a `v1` `List`.
fn print(items: Option<SpooledTempFile>, tail: &Value, format: Format) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match format {
        Format::Json => {
            let head = format!(r#""apiVersion":"v1","kind":"List","{VERSION_KEY}":{VERSION}"#);
            write!(out, r#"{{{head},"items":["#)?;
            if let Some(mut items) = items {
                io::copy(&mut items, &mut out)?;
            }
            writeln!(out, "\n],{}", printable(&tail.to_string()).trim_start_matches('{'))?;
        }
        Format::Yaml => {
            write!(out, "apiVersion: v1\nkind: List\n{VERSION_KEY}: {VERSION}\nitems:")?;
            match items {
                Some(mut items) => drop(io::copy(&mut items, &mut out)?),
                None => write!(out, " []")?,
            }
            write!(out, "\n{}", to_yaml(tail).map_err(io::Error::other)?)?;
        }
    }
    out.flush()
}
