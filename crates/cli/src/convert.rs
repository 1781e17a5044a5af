//! `berth convert`

use berth_core::model::{kind::Kind, release::Release};
use berth_manifests::convert::{Conversion, Options, convert, export, from_nodes};
use berth_simulator::{shell, snapshot::NotChecked};
use clap::{Args, ValueEnum};
use serde_json::json;

use crate::{
    Failure, ManifestFormat, Mistakes, Outcome, environment,
    files::{FileArgs, warn_of_duplicates},
    namespace_name, output,
    source::{SourceArgs, queries},
};

const INPUTS: &str = "OpenFaaS Profiles, Functions and stack.yml, OpenShift's Scheduler, kube-scheduler's configuration, annotated namespaces and Longhorn's settings";

/// Turn other tools' settings into Berth's resources, or a pool into theirs
///
/// Reads OpenFaaS Profiles, Functions and stack.yml, OpenShift's Scheduler, kube-scheduler's
/// configuration in any form, annotated namespaces and Longhorn's settings. What has no equivalent
/// is named on standard error, and the exit status is then 1.
#[derive(Args)]
#[command(mut_group("manifests", |it| it.conflicts_with_all(["from_nodes", "snapshot", "kubeconfig", "context"])), after_help = "Examples:
  berth convert -f stack.yml | kubectl apply -f -
  kubectl get namespaces -o yaml | berth convert -f -
  berth convert --from-nodes
  berth convert -f pool.yaml --to karpenter")]
pub(crate) struct Convert {
    #[command(flatten)]
    files: FileArgs,

    /// Describe the taints of the cluster's nodes as pools that only observe
    #[arg(long, required_unless_present = "manifests")]
    from_nodes: bool,

    /// Write the pools among the files as another tool's settings
    #[arg(long, value_enum, value_name = "TOOL", conflicts_with_all = ["from_nodes", "namespace", "output"])]
    to: Option<Target>,

    /// The namespace that profiles are for, where the input names none [default: the tool's usual one]
    #[arg(short, long, value_parser = namespace_name, conflicts_with = "from_nodes")]
    namespace: Option<String>,

    /// The Kubernetes that scheduler configuration is translated for
    #[arg(long, value_name = "VERSION", default_value_t = Release::KNOWN)]
    kubernetes_version: Release,

    /// The output's format
    #[arg(short, long, value_enum, default_value_t, value_name = "FORMAT")]
    output: ManifestFormat,

    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// The flags that register a node with the pool's labels and taints
    Kubelet,
    /// The part of a NodePool that gives them
    Karpenter,
    /// The settings that keep Longhorn's own pods on the pool
    Longhorn,
}

impl Convert {
    pub(crate) async fn run(&self) -> Result<Outcome, Failure> {
        let conversion = match self.to {
            Some(target) => return self.export(target),
            None if self.from_nodes => self.nodes().await?,
            None => self.files()?,
        };
        // Output is often piped into kubectl, which should not get half of it.
        if !conversion.errors.is_empty() {
            return Err(Mistakes(conversion.errors).into());
        }
        match self.output {
            ManifestFormat::Yaml => {
                let documents: Vec<_> =
                    conversion.resources.iter().map(|it| shell::yaml(it) + "\n").collect();
                output::emit(&documents.join("---\n"))?;
            }
            ManifestFormat::Json => {
                let lost: Vec<_> = conversion.lost.iter().map(ToString::to_string).collect();
                output::emit_json(
                    &json!({"apiVersion": "v1", "kind": "List", "items": conversion.resources, "lost": lost, "notChecked": []}),
                )?;
            }
        }
        conversion.notes.iter().for_each(output::note);
        conversion.lost.iter().for_each(output::lost);
        if conversion.resources.is_empty() && conversion.lost.is_empty() {
            output::note("nothing in the input needs a Berth resource");
        }
        Ok(Outcome::finding_if(!conversion.lost.is_empty()))
    }

    fn files(&self) -> Result<Conversion, Failure> {
        let documents = self.files.documents()?;
        warn_of_duplicates(&documents, self.namespace.as_deref().unwrap_or("default"));
        let options = Options {
            namespace: self.namespace.as_deref(),
            release: self.kubernetes_version,
            environment: &environment,
        };
        match convert(&documents, options) {
            Conversion { understood: 0, errors, .. } if errors.is_empty() => Err(format!(
                "the files hold nothing to convert; this reads {INPUTS}, or pools with --to"
            )
            .into()),
            conversion => Ok(conversion),
        }
    }

    async fn nodes(&self) -> Result<Conversion, Failure> {
        let mut source = self.source.open(None).await?;
        source.read(queries(&[Kind::POLICIES, &[Kind::Node]], None)).await?;
        let snapshot = source.loader.snapshot();
        let mut needs = NotChecked::default();
        needs.require(snapshot, &[Kind::Node, Kind::PlacementPool], None);
        match needs.failures().next().cloned().or_else(|| snapshot.gap(Kind::Node)) {
            Some(why) => Err(format!("cannot describe the nodes: {why}").into()),
            None => Ok(from_nodes(snapshot)),
        }
    }

    fn export(&self, target: Target) -> Result<Outcome, Failure> {
        let (target, separator) = match target {
            Target::Kubelet => (export::Target::Kubelet, ""),
            Target::Karpenter => (export::Target::Karpenter, "---\n"),
            Target::Longhorn => (export::Target::Longhorn, "---\n"),
        };
        let documents = self.files.manifests()?;
        let export = export::export(&documents, target).map_err(Mistakes)?;
        let texts: Vec<_> = match &export.pools[..] {
            [] => return Err("the files hold no PlacementPool; add one with -f".into()),
            [(_, only)] => vec![format!("{only}\n")],
            all => all.iter().map(|(name, text)| format!("# {name}\n{text}\n")).collect(),
        };
        output::emit(&texts.join(separator))?;
        export.lost.iter().for_each(output::lost);
        Ok(Outcome::finding_if(!export.lost.is_empty()))
    }
}
