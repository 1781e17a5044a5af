//! Finding placement mistakes in manifests, with or without a cluster.
//!
//! Each object becomes a [`Subject`], which every rule in [`RULES`] then looks at.

mod context;
mod finding;
mod function;
mod replicas;
mod rules;
mod schema;
mod subject;

use std::collections::{BTreeMap, BTreeSet};

use berth_core::model::{kind::Kind, release::Release, text::list};
use berth_simulator::snapshot::{Loader, NotChecked};

use self::{
    context::{FileFacts, LintContext},
    subject::Subject,
};
use crate::{
    Diagnostic, Documents, Input, Object, document::Packed, openfaas::Environment, passed_over,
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
    /// In the order of the files.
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
///
/// It goes through the objects twice, holding one at a time: to learn what they say of each other,
/// and to check them.
pub fn lint(input: &Input, mut cluster: Loader, options: Options) -> Report {
    let Documents { read, errors: unread, passed_over: others } = input.packed();
    let each_object = |visit: &mut dyn FnMut(&Object)| {
        for document in read.iter().flat_map(Packed::pieces) {
            document.objects().iter().for_each(&mut *visit);
        }
    };
    let mut files = FileFacts::new();
    each_object(&mut |object| files.add(object, options.namespace, &mut cluster));
    let snapshot = cluster.snapshot();
    let mut report = Report {
        objects: files.objects,
        has_documents: !read.is_empty(),
        unread,
        ..Report::default()
    };
    report.not_checked.extend(passed_over(&others));
    files.note_gaps(snapshot, options.namespace, &mut report.not_checked);

    let context = LintContext::new(files, snapshot, options);
    let mut unknown: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    each_object(&mut |object| {
        for subject in Subject::all(object, &context) {
            let (found, gaps) = finding::check(&subject);
            report.findings.extend(found);
            for gap in gaps {
                unknown.entry(gap).or_default().insert(subject.title());
            }
        }
    });
    let notes = unknown.into_iter().map(|(what, of)| format!("{what} ({})", list(of, 3)));
    report.not_checked.extend(notes);
    report
}
