//! Manifests that have not been applied, as `explain` and `plan` take them.

use std::collections::HashSet;

use berth_core::{
    model::{
        field_path::FieldPath,
        kind::{Kind, ObjectId},
        pod::Pod,
    },
    policy::catalog::Policies,
};
use berth_simulator::snapshot::{Loader, Needs, SchedulerFields};

use crate::{
    Diagnostic, Document, Object,
    document::workload::{custom_template_paths, seems_to_make_pods, template_path},
    resources::Cluster,
};

/// Berth's resources among the documents.
pub fn policies(documents: &[Document]) -> Result<Policies, Vec<Diagnostic>> {
    Ok(Cluster::among(documents)?.catalog.policies().clone())
}

/// Manifests that have been checked.
#[derive(Debug, Default)]
pub struct Proposal<'a> {
    /// Each with its namespace filled in, and as it was written.
    objects: Vec<(Kind, serde_json::Value, Object<'a>)>,
    /// The workloads that Berth cannot read.
    pub not_checked: Vec<Diagnostic>,
}

impl<'a> Proposal<'a> {
    /// Checks the documents. Objects that name no namespace are put in `namespace`.
    pub fn new(documents: &'a [Document], namespace: &str) -> Result<Self, Vec<Diagnostic>> {
        let mut errors = Cluster::among(documents).err().unwrap_or_default();
        let mut proposal = Self::default();
        for object in documents.iter().flat_map(Document::objects) {
            let mut not_checked =
                |what| proposal.not_checked.push(object.say(&FieldPath::default(), what));
            let custom = custom_template_paths(&object);
            let kind = Kind::of(object.api_version, object.kind);
            let Some(kind) = kind.or((!custom.is_empty()).then_some(Kind::Custom)) else {
                if seems_to_make_pods(&object) {
                    not_checked("it has no pod template that Berth can read");
                }
                continue;
            };
            if kind == Kind::SchedulerPolicy {
                not_checked("how a scheduler's configuration changes where pods go");
            }
            let templates = template_path(&object).into_iter().chain(custom);
            errors.extend(templates.filter_map(|at| check_template(&object, &at).err()));
            let value = object.applied(kind.is_namespaced().then_some(namespace));
            proposal.objects.push((kind, value, object));
        }
        if errors.is_empty() { Ok(proposal) } else { Err(errors) }
    }

    /// The namespace of each object that has one.
    pub fn namespaces(&self) -> impl Iterator<Item = &str> {
        self.objects.iter().filter_map(|(_, value, _)| value["metadata"]["namespace"].as_str())
    }

    /// What its pods need in order to be placed.
    pub fn needs(&self) -> Needs {
        let mut alone = Loader::default();
        self.overlay(&mut alone).map(|_| alone.snapshot().needs_in(None)).unwrap_or_default()
    }

    /// Adds the objects to a snapshot, and names the pods and workloads among them.
    pub fn overlay(&self, loader: &mut Loader) -> Result<Vec<ObjectId>, Diagnostic> {
        let (mut ids, mut seen) = (Vec::new(), HashSet::new());
        for (kind, value, object) in &self.objects {
            let new = loader.propose(*kind, value.to_string().as_bytes());
            let new = new.map_err(|error| object.say(&FieldPath::default(), error))?;
            ids.extend(new.into_iter().filter(|id| seen.insert(id.clone())));
        }
        Ok(ids)
    }
}

/// Finds a mistyped field while its line is still known.
fn check_template(object: &Object, at: &FieldPath) -> Result<(), Diagnostic> {
    if object.name().is_empty() {
        return Err(object.say(&FieldPath::of(&["metadata"]), "metadata.name is missing"));
    }
    let spec = at.key("spec");
    let containers = object.decode::<Option<Pod>>(at)?.and_then(|it| it.spec?.containers);
    if containers.is_none_or(|it| it.is_empty()) {
        return Err(object.say(at, format_args!("{} is missing", spec.key("containers"))));
    }
    object.decode::<SchedulerFields>(&spec).map(drop)
}
