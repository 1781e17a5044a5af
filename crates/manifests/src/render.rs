//! Applying the profiles among a set of manifests to the pod templates among them.

use berth_core::{
    admission::{
        admit,
        merge::{Context, NamespaceLimits, SidecarSupport},
        outcome::NoSidecar,
    },
    model::{
        custom_workload::KNATIVE_GROUP,
        field_path::FieldPath,
        namespace::Namespace,
        placement_mode::PlacementMode,
        pod::{Metadata, Pod},
    },
};
use serde_json::Value;

use crate::{
    Diagnostic, Document, Object,
    document::workload::{custom_template_paths, seems_to_make_pods, template_path},
    resources::Cluster,
};

/// The outcome of [`render`].
#[derive(Debug, Default)]
pub struct Rendered<'a> {
    /// Every document, in order.
    pub documents: Vec<RenderedDocument<'a>>,
    /// Why pods would be refused. Their objects are left as they were.
    pub refusals: Vec<Diagnostic>,
    /// What the webhook would warn of.
    pub warnings: Vec<Diagnostic>,
    /// What cannot be decided without a cluster.
    pub not_checked: Vec<Diagnostic>,
}

/// A document and what became of its objects.
#[derive(Debug)]
pub struct RenderedDocument<'a> {
    /// The document as it was read.
    pub source: &'a Document,
    /// Its objects.
    pub objects: Vec<RenderedObject<'a>>,
}

/// An object and what became of it.
#[derive(Debug)]
pub struct RenderedObject<'a> {
    /// The object as it was read.
    pub source: Object<'a>,
    /// The object with its profiles applied, if that changed it.
    pub changed: Option<Value>,
}

impl RenderedObject<'_> {
    /// The object as rendered, with the `apiVersion` and `kind` that it may have had from its list.
    pub fn standalone(&self) -> Value {
        let mut whole = serde_json::Map::new();
        whole.insert("apiVersion".to_owned(), self.source.api_version.into());
        whole.insert("kind".to_owned(), self.source.kind.into());
        let rendered = self.changed.as_ref().unwrap_or(self.source.value);
        whole.extend(rendered.as_object().cloned().unwrap_or_default());
        whole.into()
    }
}

/// Applies profiles as the webhook would. Objects without a namespace are in `default_namespace`.
///
/// Fails with every mistake found in the profiles, or else in the templates.
pub fn render<'a>(
    documents: &'a [Document],
    default_namespace: &str,
    sidecar_image: Option<&str>,
) -> Result<Rendered<'a>, Vec<Diagnostic>> {
    let cluster = Cluster::among(documents)?;
    let mut rendered = Rendered::default();
    let mut errors = Vec::new();
    for source in documents {
        let mut objects = Vec::new();
        for source in source.objects() {
            match cluster.apply(&source, default_namespace, sidecar_image, &mut rendered) {
                Ok(changed) => objects.push(RenderedObject { source, changed }),
                Err(error) => errors.push(error),
            }
        }
        rendered.documents.push(RenderedDocument { source, objects });
    }
    if errors.is_empty() { Ok(rendered) } else { Err(errors) }
}

impl Cluster {
    fn limits_in(&self, namespace: &str, default_namespace: &str) -> NamespaceLimits {
        let here = self
            .limit_ranges
            .iter()
            .filter(|(own, _)| own.as_deref().unwrap_or(default_namespace) == namespace);
        let ranges = here.flat_map(|(_, spec)| spec.limits.iter().cloned()).collect();
        NamespaceLimits { ranges, quotas: Vec::new() }
    }

    /// The object with its profiles applied, or `None` if it stays as it is.
    fn apply(
        &self,
        object: &Object,
        default_namespace: &str,
        sidecar_image: Option<&str>,
        report: &mut Rendered,
    ) -> Result<Option<Value>, Diagnostic> {
        let templates: Vec<_> =
            template_path(object).into_iter().chain(custom_template_paths(object)).collect();
        if templates.is_empty() && seems_to_make_pods(object) {
            let message =
                "it has no pod template that Berth can render; the webhook would see its pods";
            report.not_checked.push(object.say(&FieldPath::default(), message));
        }
        let mut changed: Option<Value> = None;
        for at in &templates {
            if let Some((before, after)) =
                self.admit(object, at, default_namespace, sidecar_image, report)?
            {
                let patched =
                    patched(changed.as_ref().unwrap_or(object.value), at, &before, &after);
                changed =
                    Some(patched.map_err(|error| {
                        object.say(at, format_args!("cannot be changed: {error}"))
                    })?);
            }
        }
        Ok(changed)
    }

    /// One template before and after its profiles are applied, if they change it.
    fn admit(
        &self,
        object: &Object,
        at: &FieldPath,
        default_namespace: &str,
        sidecar_image: Option<&str>,
        report: &mut Rendered,
    ) -> Result<Option<(Pod, Pod)>, Diagnostic> {
        let name = object.namespace().unwrap_or(default_namespace);
        let namespace = Namespace { name, labels: self.namespaces.get(name) };

        // The spec of a template that no profile applies to is none of Berth's business.
        let mut pod =
            Pod { metadata: object.decode::<Option<Metadata>>(&at.key("metadata"))?, spec: None };
        let is_daemon_set = object.is("apps", "DaemonSet");
        let selecting =
            if is_daemon_set { PlacementMode::DaemonSetTemplate } else { PlacementMode::Scheduled };
        let has_pools = !self.catalog.policies().pools.is_empty();
        if has_pools || !self.catalog.select(&pod, namespace, selecting).profiles.is_empty() {
            pod.spec = Some(object.decode(&at.key("spec"))?);
        }
        let placement_mode = if is_daemon_set && pod.node().is_none() {
            selecting
        } else {
            PlacementMode::of_new(&pod)
        };
        let default_priority_classes = &self.default_priority_classes;
        let support = sidecar_image.map(|image| SidecarSupport {
            image: image.into(),
            limits: self.limits_in(name, default_namespace),
        });
        // A Job's pods are known by a label that its template does not have yet.
        let is_job = object.kind.ends_with("Job") || object.kind == "JobSet";
        let sidecar =
            if is_job { Err(NoSidecar::Job) } else { support.as_ref().ok_or(NoSidecar::NoImage) };
        let context = Context { placement_mode, default_priority_classes, sidecar };
        let admission = admit(&self.catalog, &pod, namespace, context);

        report.warnings.extend(admission.remarks().map(|warning| object.say(at, warning)));
        report.not_checked.extend(admission.undecided.iter().map(|profile| {
            let message = format!(
                "profile {} is not applied, since it depends on the labels of namespace {name}; \
                 add that Namespace to the files",
                profile.name()
            );
            object.say(at, message)
        }));
        match admission.outcome {
            Ok(admitted) if admitted == pod => Ok(None),
            Ok(admitted)
                if object.group() == KNATIVE_GROUP && changes_termination(&pod, &admitted) =>
            {
                let message = "is left as it is, since Knative refuses a grace period, a hook or a sidecar in its template; the webhook would see its pods";
                report.not_checked.push(object.say(at, message));
                Ok(None)
            }
            Ok(admitted) => Ok(Some((pod, admitted))),
            Err(refusal) => {
                report.refusals.push(object.say(at, refusal));
                Ok(None)
            }
        }
    }
}

fn changes_termination(before: &Pod, after: &Pod) -> bool {
    let termination = |pod: &Pod| {
        let spec = pod.spec.as_ref()?;
        let hooks: Vec<_> =
            spec.containers.iter().flatten().map(|it| it.lifecycle.clone()).collect();
        Some((spec.termination_grace_period_seconds, hooks))
    };
    termination(before) != termination(after)
}

fn patched(
    object: &Value,
    at: &FieldPath,
    before: &Pod,
    after: &Pod,
) -> Result<Value, Box<dyn std::error::Error>> {
    let mut object = object.clone();
    let template = at.find_mut(&mut object).ok_or("it has no pod template")?;
    json_patch::patch(template, &before.patch_to(after)?)?;
    Ok(object)
}
