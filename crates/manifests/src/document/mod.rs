//! YAML and JSON documents, and the Kubernetes objects in them.

mod duplicates;
mod packed;
mod parse;
pub(crate) mod workload;

use std::sync::{Arc, OnceLock};

use berth_core::model::{
    field_path::{FieldPath, PathSegment, Problem, decode},
    kind::Kind,
};
use berth_simulator::shell;
use berth_yaml::{Dialect, NotOneDocument, Outline, Part, Place};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Diagnostic, document::workload::template_path, input::File};

pub(crate) use duplicates::Definitions;
pub use duplicates::{Duplicate, duplicates};
pub(crate) use packed::Packed;
pub use parse::Documents;

pub(crate) type Identity = [String; 4];

/// A document's part of its file.
#[derive(Clone, Debug)]
struct Origin {
    file: Arc<File>,
    part: Part,
    outline: Arc<OnceLock<Outline>>,
}

impl Origin {
    fn text(&self) -> &str {
        &self.file.text[self.part.bytes.clone()]
    }

    fn unparsable(&self, error: &berth_yaml::Error) -> Diagnostic {
        let line = Some(self.part.offset + error.line);
        Diagnostic { file: self.file.name.clone(), line, message: error.kind.to_string() }
    }
}

/// One document of a file, with its text.
#[derive(Clone, Debug)]
pub struct Document {
    origin: Origin,
    value: Value,
    /// How many items of a list come before those in `value`.
    first_item: usize,
}

/// A Kubernetes object: a whole document, or an item of a list.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    pub(crate) document: &'a Document,
    /// Where the object is in its document.
    pub path: FieldPath,
    /// Its `apiVersion`, which an item may take from its list.
    pub api_version: &'a str,
    /// Its `kind`, likewise.
    pub kind: &'a str,
    /// The object as written.
    pub value: &'a Value,
}

/// How a document is read, since it may be a `stack.yml`. faas-cli fills in variables before it
/// parses one, and takes the keys in its functions as they are written.
fn dialect(text: &str) -> Dialect {
    const FUNCTIONS: &str = "functions";
    let has_functions =
        text.lines().any(|line| line.trim_start_matches(['"', '\'']).starts_with(FUNCTIONS));
    Dialect { has_variables: has_functions, text_keys_below: Some(FUNCTIONS) }
}

/// Writes a value as a YAML document, without a leading `---`.
pub fn to_yaml(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(shell::yaml(&serde_json::to_value(value)?) + "\n")
}

impl Document {
    /// The one document in text that is embedded in another.
    pub(crate) fn embedded(text: &str) -> Result<Self, NotOneDocument> {
        let file = Arc::new(File::new("", text));
        let (part, value) = berth_yaml::only_document(&file.text)?;
        Ok(Self { origin: Origin { file, part, outline: Arc::default() }, value, first_item: 0 })
    }

    /// The document as it was written, with Unix line ends.
    pub fn text(&self) -> &str {
        self.origin.text()
    }

    /// The document's content.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The document as one object, or its items if it is a list.
    pub fn objects(&self) -> Vec<Object<'_>> {
        let mut objects = Vec::new();
        self.collect(FieldPath::default(), &self.value, ("", ""), &mut objects);
        objects
    }

    fn collect<'a>(
        &'a self,
        path: FieldPath,
        value: &'a Value,
        listed_as: (&'a str, &'a str),
        into: &mut Vec<Object<'a>>,
    ) {
        let api_version = value["apiVersion"].as_str().unwrap_or(listed_as.0);
        let kind = value["kind"].as_str().unwrap_or(listed_as.1);
        match (kind.strip_suffix("List"), value.get("items")) {
            (Some(kind), Some(Value::Array(items))) => {
                let at = path.key("items");
                let first = if path.steps().is_empty() { self.first_item } else { 0 };
                for (index, item) in (first..).zip(items).filter(|(_, it)| !it.is_null()) {
                    self.collect(at.index(index), item, (api_version, kind), into);
                }
            }
            (Some(_), Some(Value::Null)) | (Some(""), None) => {}
            _ => into.push(Object { document: self, path, api_version, kind, value }),
        }
    }

    /// Refuses what another tool must turn into manifests first. A template is often valid YAML,
    /// but no name and no image has braces in it.
    fn check_rendered(&self) -> Result<(), Diagnostic> {
        if self.value["apiVersion"]
            .as_str()
            .is_some_and(|it| it.starts_with("kustomize.config.k8s.io/"))
        {
            let advice =
                "a kustomization must be built; save it as kustomization.yaml, and pass its folder";
            return Err(self.say(&FieldPath::default(), advice));
        }
        let braced = |object: Object| {
            let image = template_path(&object)
                .map(|at| at.key("spec").key("containers").index(0).key("image"));
            let mut places = [FieldPath::of(&["metadata", "name"])].into_iter().chain(image);
            let at =
                places.find(|at| object.get(at).as_str().is_some_and(|it| it.contains("{{")))?;
            Some(self.say(&object.path.join(&at), berth_yaml::TEMPLATE_ADVICE))
        };
        self.objects().into_iter().find_map(braced).map_or(Ok(()), Err)
    }

    /// The place of a field, or of the nearest thing around it that exists, by its line in the file.
    pub(crate) fn place(&self, path: &FieldPath) -> Place {
        let mut here = self
            .origin
            .outline
            .get_or_init(|| berth_yaml::outline(self.text(), dialect(self.text())));
        for segment in path.steps() {
            let child = match segment {
                PathSegment::Key(key) => here.member(key),
                PathSegment::Index(index) => here.item(*index),
            };
            let Some(child) = child else { break };
            here = child;
        }
        let place = here.place();
        let line = self.origin.part.offset + place.line;
        let column =
            |at: usize| (self.origin.part.bytes.start + at).saturating_sub(self.start_of(line));
        Place { line, start: column(place.start), end: place.end.map(column) }
    }

    pub(crate) fn file(&self) -> &str {
        &self.origin.file.name
    }

    /// The path of the kustomization that it was built from, if it was.
    pub(crate) fn kustomization(&self) -> Option<&str> {
        self.origin.file.kustomization.as_deref()
    }

    fn start_of(&self, line: usize) -> usize {
        let File { text, lines, .. } = &*self.origin.file;
        let starts = lines.get_or_init(|| {
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect()
        });
        starts.get(line.wrapping_sub(1)).copied().unwrap_or(text.len())
    }

    /// A line of the file.
    pub(crate) fn line(&self, number: usize) -> &str {
        let line = self.origin.file.text.get(self.start_of(number)..self.start_of(number + 1));
        line.unwrap_or_default().trim_end_matches('\n')
    }

    fn say(&self, path: &FieldPath, message: impl Into<String>) -> Diagnostic {
        let line = Some(self.place(path).line);
        Diagnostic { file: self.origin.file.name.clone(), line, message: message.into() }
    }
}

impl<'a> Object<'a> {
    /// Whether it has an `apiVersion` and a `kind`.
    pub fn is_typed(&self) -> bool {
        !self.kind.is_empty() && !self.api_version.is_empty()
    }

    /// The error for one that is not [typed](Self::is_typed).
    pub(crate) fn lacks_type(&self) -> Diagnostic {
        self.document.say(&self.path, "not a Kubernetes object: it needs apiVersion and kind")
    }

    /// The object's API group, which is empty for the core group.
    pub fn group(&self) -> &'a str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Whether it is of this API group and kind.
    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group() == group && self.kind == kind
    }

    /// Its name, or the prefix of the name that it will be given.
    pub fn name(&self) -> &'a str {
        let metadata = &self.value["metadata"];
        metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default()
    }

    /// Its namespace, if it names one.
    pub fn namespace(&self) -> Option<&'a str> {
        self.value["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())
    }

    /// The group, kind, namespace and name that no other object in a cluster has.
    pub(crate) fn identity(&self, default_namespace: &str) -> Option<Identity> {
        let name = self.value["metadata"]["name"].as_str().filter(|_| self.is_typed())?;
        let namespace = self.scope(default_namespace).unwrap_or_default();
        Some([self.group(), self.kind, namespace, name].map(str::to_owned))
    }

    /// The namespace that it would be in, unless its kind has none.
    fn scope<'s>(&'s self, default_namespace: &'s str) -> Option<&'s str> {
        let is_namespaced = Kind::of(self.api_version, self.kind).is_none_or(Kind::is_namespaced);
        is_namespaced.then(|| self.namespace().unwrap_or(default_namespace))
    }

    /// The value at `path` within the object. A missing one is null.
    pub fn get(&self, path: &FieldPath) -> &'a Value {
        path.find(self.value)
    }

    /// The object as it would be applied: in `namespace`, unless it names another.
    pub(crate) fn applied(&self, namespace: Option<&str>) -> Value {
        let mut value = self.value.clone();
        // An item may have these from its list.
        if let Some(members) = value.as_object_mut() {
            members.entry("apiVersion").or_insert(self.api_version.into());
            members.entry("kind").or_insert(self.kind.into());
        }
        let metadata = value.get_mut("metadata").and_then(Value::as_object_mut);
        if let (Some(metadata), Some(namespace), None) = (metadata, namespace, self.namespace()) {
            metadata.insert("namespace".to_owned(), namespace.into());
        }
        value
    }

    /// Decodes the value at `path` within the object.
    pub fn decode<T: Deserialize<'a>>(&self, path: &FieldPath) -> Result<T, Diagnostic> {
        decode(self.get(path), path).map_err(|problem| self.report(&problem))
    }

    /// A diagnostic for a mistake in one of the object's fields.
    pub fn report(&self, problem: &Problem) -> Diagnostic {
        self.say(&problem.path, problem)
    }

    /// A diagnostic that names the object, on the line of `path` within it.
    pub fn say(&self, path: &FieldPath, message: impl std::fmt::Display) -> Diagnostic {
        self.document.say(&self.path.join(path), self.about(message))
    }

    /// The same, with the path before the message.
    pub(crate) fn say_of_field(&self, at: &FieldPath, why: impl std::fmt::Display) -> Diagnostic {
        self.say(at, format_args!("{at}: {why}"))
    }

    /// A message that names the object, as far as it has a name.
    pub(crate) fn about(&self, message: impl std::fmt::Display) -> String {
        match format!("{} {}", self.kind, self.name()).trim() {
            "" => message.to_string(),
            subject => format!("{subject}: {message}"),
        }
    }
}
