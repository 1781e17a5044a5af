//! Finding placement mistakes in manifests, with or without a cluster.
//!
//! Each object becomes a [`Subject`], which every rule in [`RULES`] then looks at.

mod context;
mod finding;
mod function;
mod overlays;
mod replicas;
mod rules;
mod schema;
mod subject;

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    iter::repeat_n,
    path::Path,
};

use berth_core::model::{kind::Kind, release::Release, text::list};
use berth_simulator::snapshot::{Loader, NotChecked};

use self::{
    context::{FileFacts, LintContext},
    overlays::Build,
    subject::Subject,
};
use crate::{
    Diagnostic, Documents, Input, Object, berth_kind,
    document::{Identity, Packed, workload::template_path},
    input::is_foreign,
    openfaas::{self, Environment},
    passed_over,
};

pub use finding::{Excerpt, Finding, Severity};
pub use rules::{RULES, Rule, UnknownRule};

/// The kinds that manifests are checked against, whether they come from a cluster or from the files.
pub const CONTEXT_KINDS: &[Kind] = &[
    Kind::PlacementProfile,
    Kind::PlacementPool,
    Kind::ClusterPlacement,
    Kind::Node,
    Kind::Namespace,
    Kind::PriorityClass,
    Kind::RuntimeClass,
    Kind::StorageClass,
    Kind::PersistentVolumeClaim,
];

/// Those that some rules use if they are there.
pub const OPTIONAL_KINDS: &[Kind] = &[Kind::ResourceQuota, Kind::NodePool, Kind::DeviceClass];

/// The kinds that show what runs in the cluster: Berth's webhook, and a queue with its timeout.
pub const INSTALLED: &[Kind] = &[Kind::MutatingWebhookConfiguration, Kind::Deployment];

/// How to lint.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// The namespace of objects that name none.
    pub namespace: &'a str,
    /// The Kubernetes that the files are for.
    pub release: Release,
    /// The rules to leave out.
    pub allowed: &'a [&'static Rule],
    /// The variables that a `stack.yml` may use.
    pub environment: Environment<'a>,
}

/// The outcome of [`lint`].
#[derive(Debug, Default)]
pub struct Report {
    /// File by file.
    pub findings: Vec<Finding>,
    /// What could not be checked.
    pub not_checked: NotChecked,
    /// How many objects were looked at.
    pub objects: usize,
    /// Whether any document was read, be it an empty list.
    pub has_documents: bool,
    /// Why each of the others could not be.
    pub unread: Vec<Diagnostic>,
}

/// Lints files, as additions to whatever `cluster` holds.
pub fn lint(input: &Input, cluster: Loader, options: Options) -> Report {
    let Documents { read, errors: unread, passed_over: others } = input.packed();
    let mut linter = Linter {
        options,
        report: Report { has_documents: !read.is_empty(), unread, ..Report::default() },
        unknown: BTreeMap::new(),
    };
    let (mut loose, mut builds, mut outlines) = (Vec::new(), Vec::new(), Vec::new());
    for file in read.chunk_by(Packed::is_beside) {
        if let Some(path) = file.first().and_then(Packed::kustomization) {
            let defines = defined_by(file, options.namespace);
            outlines.push(Build { kustomization: Path::new(path), defines });
            builds.push(file);
        } else {
            loose.push(file);
        }
    }
    let groups = overlays::groups(&outlines);
    if groups.len() > 1 {
        linter.report.not_checked.insert(
            "which overlays share a cluster; each is checked with the builds whose paths are most like its own",
        );
    }
    for (index, (group, cluster)) in groups.iter().zip(repeat_n(cluster, groups.len())).enumerate()
    {
        // The first group checks the files that were not built. To the others they are context.
        let files = |positions: &[usize], has_loose: bool| -> Vec<_> {
            let loose = loose.iter().filter(|_| has_loose);
            loose.chain(positions.iter().map(|it| &builds[*it])).copied().collect()
        };
        linter.check(&files(&group.checked, index == 0), &files(&group.beside, index > 0), cluster);
    }
    let Linter { mut report, unknown, .. } = linter;
    let notes = unknown.into_iter().map(|(what, of)| format!("{what} ({})", list(of, 3)));
    report.not_checked.extend(notes.chain(passed_over(&others)).chain(input.unbuilt()));
    report
}

/// Holds one object at a time.
fn each_object(files: &[&[Packed]], mut visit: impl FnMut(&Object)) {
    for document in files.iter().copied().flatten().flat_map(Packed::pieces) {
        document.objects().iter().for_each(&mut visit);
    }
}

/// A build's workloads and Berth resources. Builds for one cluster may share others, such as a Namespace.
fn defined_by(build: &[Packed], namespace: &str) -> HashSet<Identity> {
    let mut all = HashSet::new();
    each_object(&[build], |object| {
        if template_path(object).is_some() || berth_kind(object).is_some() {
            all.extend(object.identity(namespace));
        }
    });
    all
}

struct Linter<'a> {
    options: Options<'a>,
    report: Report,
    /// What could not be checked, and of which objects.
    unknown: BTreeMap<String, BTreeSet<String>>,
}

impl Linter<'_> {
    /// Goes through the objects twice: to learn what they say of each other, and to check them.
    fn check(&mut self, checked: &[&[Packed]], beside: &[&[Packed]], mut cluster: Loader) {
        let namespace = self.options.namespace;
        let mut facts = FileFacts::new();
        each_object(&[beside, checked].concat(), |it| facts.add(it, namespace, &mut cluster));
        let snapshot = cluster.snapshot();
        facts.note_gaps(snapshot, namespace, &mut self.report.not_checked);
        let context = LintContext::new(facts, snapshot, self.options);
        for file in checked {
            self.check_file(file, &context);
        }
    }

    fn check_file(&mut self, file: &[Packed], context: &LintContext) {
        let (mut has_objects, mut foreign) = (false, Vec::new());
        each_object(&[file], |object| {
            if object.is_typed() {
                has_objects = true;
            } else if !is_foreign(object.value) {
                return self.report.unread.push(object.lacks_type());
            } else if file.len() > 1 {
                foreign.push(object.lacks_type());
            }
            self.report.objects += usize::from(object.is_typed() || openfaas::is_stack(object));
            for subject in Subject::all(object, context) {
                let (found, gaps) = finding::check(&subject);
                self.report.findings.extend(found);
                for gap in gaps {
                    self.unknown.entry(gap).or_default().insert(subject.title());
                }
            }
        });
        // Beside objects, each is likely a part of one that a stray `---` has cut off.
        if has_objects {
            self.report.unread.extend(foreign);
        }
    }
}
