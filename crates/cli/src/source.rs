//! Where a command reads the cluster from: the cluster itself, or a snapshot.

use std::{path::PathBuf, time::Duration};

use berth_client::list::{self, Query};
use berth_core::model::{
    kind::Kind,
    listing::{Coverage, Sink},
    release::Release,
};
use berth_simulator::snapshot::Loader;
use clap::Args;
use indicatif::ProgressBar;
use kube::Client;

use crate::{ClusterArgs, Failure, namespace_name, output, unreachable};

#[derive(Args)]
pub(crate) struct SourceArgs {
    /// Read a file or folder that berth snapshot or kubectl get wrote, and not a cluster
    #[arg(long, value_name = "PATH", conflicts_with_all = ["kubeconfig", "context"], help_heading = "Cluster")]
    snapshot: Option<PathBuf>,

    #[command(flatten)]
    cluster: ClusterArgs,
}

/// For the commands that cover every namespace unless they are told one.
#[derive(Args)]
pub(crate) struct Scope {
    /// Only this namespace
    #[arg(short, long, value_parser = namespace_name)]
    pub(crate) namespace: Option<String>,

    /// Every namespace, which is the default
    #[arg(short = 'A', long, conflicts_with = "namespace")]
    all_namespaces: bool,
}

/// A snapshot that is being filled.
pub(crate) struct Source {
    pub(crate) loader: Loader,
    /// `None` when everything has come from files.
    client: Option<Client>,
    /// The namespace that was named, or else the context's.
    pub(crate) home: String,
}

impl SourceArgs {
    /// Whether any flag names a cluster or a snapshot.
    pub(crate) fn is_given(&self) -> bool {
        self.snapshot.is_some()
            || self.cluster.kubeconfig.is_some()
            || self.cluster.context.is_some()
    }

    pub(crate) async fn open(&self, namespace: Option<&str>) -> Result<Source, Failure> {
        let Some(path) = &self.snapshot else {
            let (client, release) = self.cluster.checked_client().await?;
            return Ok(Source::live(client, release, namespace));
        };
        let mut loader = Loader::default();
        let others = berth_manifests::snapshot::read(path, &mut loader)?;
        berth_manifests::passed_over(&others).iter().for_each(output::note);
        if loader.snapshot().is_blank() {
            let path = path.display();
            return Err(format!("{path} has no Node or Pod; write it with berth snapshot").into());
        }
        Ok(Source { loader, client: None, home: namespace.unwrap_or("default").to_owned() })
    }
}

/// A query for each kind, in one namespace or in all.
pub(crate) fn queries(kinds: &[&[Kind]], namespace: Option<&str>) -> Vec<Query> {
    kinds.concat().into_iter().map(|kind| Query::new(kind, namespace)).collect()
}

impl Source {
    pub(crate) fn live(client: Client, release: Option<Release>, namespace: Option<&str>) -> Self {
        let home = namespace.unwrap_or(client.default_namespace()).to_owned();
        Self { loader: Loader::for_release(release), client: Some(client), home }
    }

    pub(crate) fn client(&self) -> Option<Client> {
        self.client.clone()
    }

    /// Reads more from the cluster. Files have been read in full already.
    pub(crate) async fn read(&mut self, queries: Vec<Query>) -> Result<(), Failure> {
        match &self.client {
            Some(client) => read(client, queries, &self.home, &mut self.loader).await,
            None => Ok(()),
        }
    }

    /// Reads all that decides where the pods of one namespace, or of all, could go.
    pub(crate) async fn read_all(&mut self, namespace: Option<&str>) -> Result<(), Failure> {
        let kinds = [Kind::POLICIES, &[Kind::SchedulerPolicy], Kind::ADMISSION, Kind::WORKLOADS];
        let mut all = queries(&kinds, namespace);
        all.extend(queries(&[&[Kind::Node, Kind::Pod]], None));
        self.read(all).await
    }

    /// Reads what evictions depend on besides, with storage and devices only if some pod has any.
    pub(crate) async fn read_for_moves(&mut self, namespace: Option<&str>) -> Result<(), Failure> {
        self.read_all(namespace).await?;
        let mut more = queries(&[&[Kind::PodDisruptionBudget], Kind::SURGE], namespace);
        if self.client.is_some() {
            more.extend(
                self.loader
                    .snapshot()
                    .needs_in(namespace)
                    .kinds()
                    .map(|kind| Query::new(kind, None)),
            );
        }
        self.read(more).await
    }
}

/// Reads into a sink, with a progress line where standard error is a terminal.
pub(crate) async fn read(
    client: &Client,
    queries: Vec<Query>,
    home: &str,
    sink: &mut impl Sink,
) -> Result<(), Failure> {
    let bar = ProgressBar::new_spinner().with_message("Reading the cluster");
    bar.enable_steady_tick(Duration::from_millis(100));
    let outcome = list::read(client, queries, home, &mut Watched { sink, bar: &bar }).await;
    bar.finish_and_clear();
    outcome.map_err(unreachable)
}

struct Watched<'a, S> {
    sink: &'a mut S,
    bar: &'a ProgressBar,
}

impl<S: Sink> Sink for Watched<'_, S> {
    type Error = S::Error;

    fn object(&mut self, kind: Kind, json: &str) -> Result<(), S::Error> {
        self.sink.object(kind, json)
    }

    fn progress(&mut self, kind: Kind, read: usize, total: Option<usize>) {
        let of = total.map(|it| format!(" of {it}")).unwrap_or_default();
        self.bar.set_message(format!("Reading {}: {read}{of}", kind.plural()));
    }

    fn discard(&mut self, kind: Kind) {
        self.sink.discard(kind);
    }

    fn done(&mut self, kind: Kind, coverage: Coverage) {
        self.sink.done(kind, coverage);
    }
}
