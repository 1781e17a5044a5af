//! One object, with all that the rules ask about it worked out once.

use berth_core::model::{
    field_path::FieldPath, kind::Kind, pod::MIRROR_ANNOTATION, release::Release,
};
use berth_simulator::feasibility::{AdmissionOutcome, Feasibility};
use k8s_openapi::api::core::v1::Toleration;
use serde::Deserialize;
use serde_json::Value;

use super::{
    context::LintContext,
    function::{self, Function},
    schema::{Cause, SchemaCheck},
};
use crate::{
    Object, berth_kind,
    document::workload::{custom_template_paths, seems_to_make_pods, template_path},
    embedded,
    openfaas::{self, FUNCTION_FIELDS, PROFILE_FIELDS},
};

/// The groups whose `tolerations` are not a pod's.
const OTHER_TOLERATIONS: [&str; 3] =
    ["resource.k8s.io", "apiextensions.k8s.io", "open-cluster-management.io"];

pub(super) struct Subject<'a> {
    pub(super) object: &'a Object<'a>,
    pub(super) context: &'a LintContext<'a>,
    pub(super) schema: SchemaCheck<'a>,
    /// Every list of tolerations, whatever the kind.
    pub(super) tolerations: Vec<(FieldPath, Vec<Toleration>)>,
    /// Its pod template, if it is a workload that people write.
    pub(super) template: Option<Template<'a>>,
    pub(super) functions: Vec<Function>,
    /// What cannot be checked.
    pub(super) unknown: Vec<String>,
}

pub(super) struct Template<'a> {
    /// The path of its spec.
    pub(super) at: FieldPath,
    pub(super) kind: Kind,
    pub(super) feasibility: Feasibility<'a>,
}

impl<'a> Subject<'a> {
    fn new(object: &'a Object<'a>, context: &'a LintContext<'a>) -> Self {
        Self {
            object,
            context,
            schema: SchemaCheck::default(),
            tolerations: Vec::new(),
            template: None,
            functions: Vec::new(),
            unknown: Vec::new(),
        }
    }

    /// The object and, if it is of a custom kind, each of its pod templates.
    pub(super) fn all(object: &'a Object<'a>, context: &'a LintContext<'a>) -> Vec<Self> {
        let mut subject = Self::new(object, context);
        // Its mistakes are its owner's, and would be repeated for every replica.
        let metadata = &object.value["metadata"];
        let mut owners = metadata["ownerReferences"].as_array().into_iter().flatten();
        let is_built_in = |owner: &Value| {
            let text = |key: &str| owner[key].as_str().unwrap_or_default();
            Kind::of(text("apiVersion"), text("kind")).is_some()
        };
        if owners.any(is_built_in) || metadata["annotations"].get(MIRROR_ANNOTATION).is_some() {
            return vec![subject];
        }
        match template_path(object) {
            Some(at) if object.api_version.ends_with("v1") => subject.read_workload(&at),
            _ => subject.read_other(),
        }
        let templates = custom_template_paths(object).into_iter().map(|at| {
            let mut template = Self::new(object, context);
            template.read_custom_template(&at);
            template
        });
        let mut all: Vec<_> = std::iter::once(subject).chain(templates).collect();
        for subject in &mut all {
            subject.functions = function::all(subject);
        }
        all
    }

    fn read_custom_template(&mut self, template: &FieldPath) {
        let at = template.key("spec");
        self.schema.pod = Some(at.clone());
        self.schema.add("PodSpec", self.object.get(&at), &at, true);
        // A kind may add fields of its own, as Knative does.
        self.schema.unknown_fields.retain(|it| matches!(it.cause, Cause::Misspelt(_)));
        self.read_tolerations(at.key("tolerations"));
        self.read_template(Kind::Custom, template);
    }

    fn read_workload(&mut self, template: &FieldPath) {
        let object = self.object;
        let at = template.key("spec");
        self.schema.pod = Some(at.clone());
        self.schema.add(object.kind, object.value, &FieldPath::default(), true);
        if self.context.options.release > Release::KNOWN {
            self.schema.unknown_fields.iter_mut().for_each(|it| it.is_certain = false);
        }
        self.read_tolerations(at.key("tolerations"));
        // Without a container it is a patch, and the rest of the pod is in another file.
        let mut containers = object.get(&at)["containers"].as_array().into_iter().flatten();
        let has_container = containers.any(|it| !it.is_null());
        let (Some(kind), true) = (Kind::of(object.api_version, object.kind), has_container) else {
            self.unknown.push("where the pods of a patch or a PodTemplate would run".to_owned());
            return;
        };
        self.read_template(kind, template);
    }

    fn read_template(&mut self, kind: Kind, template: &FieldPath) {
        let json = self.object.applied(Some(self.context.options.namespace)).to_string();
        let mut all = self.context.known_cluster.of(kind, json.as_bytes()).into_iter().flatten();
        let Some(feasibility) = all.find(|it| it.template_path() == *template) else {
            return self.unknown.push(
                "where pods would run, while a field is missing or has the wrong type".to_owned(),
            );
        };
        if let AdmissionOutcome::Unknown(what) = feasibility.entry {
            self.unknown.push(format!("what profiles do to pods, without {what}"));
        }
        self.template = Some(Template { at: template.key("spec"), kind, feasibility });
    }

    fn read_other(&mut self) {
        let object = self.object;
        let (metadata, spec) = (FieldPath::of(&["metadata"]), FieldPath::of(&["spec"]));
        if let ("v1", "Node") | ("node.k8s.io/v1", "RuntimeClass") =
            (object.api_version, object.kind)
        {
            self.schema.add(object.kind, object.value, &FieldPath::default(), true);
            return;
        }
        if object.is_typed() {
            self.schema.add("ObjectMeta", object.get(&metadata), &metadata, true);
        }
        if berth_kind(object).is_some() {
            self.read_tolerations(spec.key("tolerations"));
            return;
        }
        // Other tools' files have a `metadata` too, which is like Kubernetes' only in its labels.
        self.schema.unknown_fields.clear();
        let kept = [metadata.key("labels"), metadata.key("annotations")];
        let is_kept = |at: &FieldPath| kept.iter().any(|it| at.steps().starts_with(it.steps()));
        self.schema.wrong_types.retain(|it| is_kept(&it.at));

        let is_profile = object.is("openfaas.com", "Profile");
        if is_profile {
            let (affinity, spread) = (spec.key("affinity"), spec.key("topologySpreadConstraints"));
            self.schema.add_typos_only("Profile", &PROFILE_FIELDS, object.get(&spec), &spec);
            self.schema.add("Affinity", object.get(&affinity), &affinity, true);
            for (index, item) in object.get(&spread).as_array().into_iter().flatten().enumerate() {
                self.schema.add("TopologySpreadConstraint", item, &spread.index(index), true);
            }
        }
        for function in openfaas::functions(object, self.context.options.environment) {
            let at = &function.at;
            self.schema.add_typos_only("a function", &FUNCTION_FIELDS, object.get(at), at);
            let unset = openfaas::TIMEOUTS
                .iter()
                .filter_map(|it| function.environment.get(*it)?.text.as_ref().err());
            self.unknown.extend(unset.map(|why| format!("a function's timeout that {why}")));
        }
        if !OTHER_TOLERATIONS.iter().any(|it| object.group().ends_with(it)) {
            self.find_tolerations(
                object.value,
                &FieldPath::default(),
                is_profile,
                &custom_template_paths(object),
            );
        }
        let is_known =
            openfaas::is_stack(object) || embedded::is_scheduler_configuration(object.value);
        if seems_to_make_pods(object) && object.kind != "Function" {
            self.unknown.push(
                "all but the tolerations of workloads with no pod template of their own".to_owned(),
            );
        } else if !object.is_typed() && !is_known {
            self.unknown.push(
                "all but the tolerations of documents that are not Kubernetes objects".to_owned(),
            );
        }
    }

    /// Custom resources and Helm values pass tolerations on under that very name. Those in
    /// `templates` belong to other subjects.
    fn find_tolerations(
        &mut self,
        value: &'a Value,
        at: &FieldPath,
        is_certain: bool,
        templates: &[FieldPath],
    ) {
        if templates.contains(at) {
            return;
        }
        let is_collection = |it: &Value| it.is_object() || it.is_array();
        let items = value.as_array().into_iter().flatten();
        for (index, item) in items.enumerate().filter(|(_, it)| is_collection(it)) {
            self.find_tolerations(item, &at.index(index), is_certain, templates);
        }
        let members = value.as_object().into_iter().flatten();
        for (key, member) in members.filter(|(_, it)| is_collection(it)) {
            let at = at.key(key);
            match member.as_array() {
                Some(items) if key == "tolerations" && items.iter().all(Value::is_object) => {
                    for (index, item) in items.iter().enumerate() {
                        self.schema.add("Toleration", item, &at.index(index), is_certain);
                    }
                    self.read_tolerations(at);
                }
                _ => self.find_tolerations(member, &at, is_certain, templates),
            }
        }
    }

    fn read_tolerations(&mut self, at: FieldPath) {
        let items = self.object.get(&at).as_array().into_iter().flatten();
        self.tolerations
            .push((at, items.map(|it| Toleration::deserialize(it).unwrap_or_default()).collect()));
    }

    /// The values whose annotations apply to the whole subject.
    pub(super) fn object_and_template(&self) -> impl Iterator<Item = &'a Value> + use<'a> {
        let custom = self.template.as_ref().map(|it| it.feasibility.template_path());
        let template = template_path(self.object).or(custom).map(|at| self.object.get(&at));
        std::iter::once(self.object.value).chain(template)
    }

    /// The node that its template names, and where.
    pub(super) fn pin(&self) -> Option<(FieldPath, &'a str)> {
        let at = self.template.as_ref()?.at.key("nodeName");
        let node = self.object.get(&at).as_str().filter(|it| !it.is_empty())?;
        Some((at, node))
    }

    /// Its kind and name, or else its file.
    pub(super) fn title(&self) -> String {
        match (self.object.kind, self.object.name()) {
            ("", _) | (_, "") => self.object.document.file().to_owned(),
            (kind, name) => format!("{kind} {name}"),
        }
    }

    /// Each toleration as written, with its list.
    pub(super) fn each_toleration(
        &self,
    ) -> impl Iterator<Item = (FieldPath, &Toleration, &[Toleration])> {
        self.tolerations.iter().flat_map(|(at, all)| {
            all.iter().enumerate().map(|(index, it)| (at.index(index), it, all.as_slice()))
        })
    }

    /// The tolerations that go with those of a list: a template's pods get their profiles' too.
    pub(super) fn in_effect<'s>(&'s self, written: &'s [Toleration]) -> &'s [Toleration] {
        self.template.as_ref().map_or(written, |it| it.feasibility.tolerations())
    }
}
