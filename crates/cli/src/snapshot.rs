//! `berth snapshot`

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, BufWriter, Stdout, Write},
};

use berth_cluster::survey::{Query, Sink};
use berth_engine::snapshot::{Coverage, Kind, Redactor};
use berth_manifests::{
    snapshot::{GAPS_KEY, KINDS_KEY, VERSION, VERSION_KEY},
    to_yaml,
};
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::{
    ClusterArgs, Failure, Outcome, output,
    source::{self, Scope},
};

/// Print what explain, plan and audit need from a cluster
///
/// It holds no Secrets, ConfigMaps, images or commands, and only the annotations and environment
/// values that Berth reads. Names and labels stay, and so does the reason why a workload's pods
/// were refused.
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
        let (client, namespace) =
            (self.cluster.checked_client().await?.0, self.scope.namespace.as_deref());
        let mut queries = source::queries(&[Kind::ALL], namespace);
        // A snapshot may be asked about a finished pod. Pods come last, since they take longest.
        queries.retain(|it| it.kind != Kind::Pod);
        queries.push(Query { fields: None, ..Query::new(Kind::Pod, namespace) });

        let mut writer = Writer {
            out: BufWriter::new(io::stdout()),
            outcome: Ok(()),
            format: self.output,
            redactor: Redactor::default(),
            is_empty: true,
            coverage: BTreeMap::new(),
        };
        source::read(
            &client,
            queries,
            namespace.unwrap_or(client.default_namespace()),
            &mut writer,
        )
        .await?;
        for (kind, coverage) in &mut writer.coverage {
            match (&coverage, namespace) {
                (Coverage::Partial(why), _) => output::not_checked(why),
                (Coverage::Whole, Some(name)) if kind.is_namespaced() => {
                    *coverage =
                        Coverage::Partial(format!("the snapshot is of namespace {name} alone"));
                }
                (Coverage::Whole, _) => {}
            }
        }
        output::written(writer.finish())?;
        Ok(Outcome::Clean)
    }
}

/// Writes a `v1` `List` as its items come, each JSON one on a line of its own.
struct Writer {
    out: BufWriter<Stdout>,
    outcome: io::Result<()>,
    format: Format,
    redactor: Redactor,
    is_empty: bool,
    coverage: BTreeMap<Kind, Coverage>,
}

impl Writer {
    fn head(&mut self) -> io::Result<()> {
        match self.format {
            Format::Json => write!(
                self.out,
                r#"{{"apiVersion":"v1","kind":"List","{VERSION_KEY}":{VERSION},"items":["#
            ),
            Format::Yaml => {
                write!(self.out, "apiVersion: v1\nkind: List\n{VERSION_KEY}: {VERSION}\nitems:")
            }
        }
    }

    fn item(&mut self, item: &Value) -> io::Result<()> {
        let is_first = std::mem::take(&mut self.is_empty);
        if is_first {
            self.head()?;
        }
        match self.format {
            Format::Json => write!(self.out, "{}\n{item}", if is_first { "" } else { "," }),
            Format::Yaml => {
                write!(self.out, "\n{}", to_yaml(&[item]).map_err(io::Error::other)?.trim_end())
            }
        }
    }

    fn finish(mut self) -> io::Result<()> {
        std::mem::replace(&mut self.outcome, Ok(()))?;
        if self.is_empty {
            self.head()?;
        }
        let (mut kinds, mut gaps) = (Vec::new(), BTreeMap::new());
        for (kind, coverage) in &self.coverage {
            match coverage {
                Coverage::Whole => kinds.push(kind),
                Coverage::Partial(why) => drop(gaps.insert(kind, why)),
            }
        }
        let not_checked: BTreeSet<_> = gaps.values().collect();
        let tail = json!({KINDS_KEY: kinds, GAPS_KEY: gaps, "notChecked": not_checked});
        match self.format {
            Format::Json => writeln!(self.out, "\n],{}", tail.to_string().trim_start_matches('{'))?,
            Format::Yaml => {
                let none = if self.is_empty { " []" } else { "" };
                write!(self.out, "{none}\n{}", to_yaml(&tail).map_err(io::Error::other)?)?;
            }
        }
        self.out.flush()
    }
}

impl Sink for Writer {
    fn object(&mut self, kind: Kind, json: &str) -> Result<(), String> {
        if self.outcome.is_ok() {
            let object = serde_json::from_str(json)
                .map_err(|error| format!("one of the {} is unreadable: {error}", kind.plural()))?;
            let item = self.redactor.redact(kind, &object);
            self.outcome = self.item(&item);
        }
        Ok(())
    }

    fn done(&mut self, kind: Kind, coverage: Coverage) {
        self.coverage.insert(kind, coverage);
    }
}
