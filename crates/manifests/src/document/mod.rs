//! YAML and JSON documents, and the Kubernetes objects in them.

pub(crate) mod workload;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use berth_core::model::field_path::{FieldPath, PathSegment, Problem, decode};
use berth_simulator::shell;
use berth_yaml::{AliasBudget, Dialect, NotOneDocument, Outline, Part, Place, files};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Diagnostic, document::workload::template_path};

#[derive(Debug)]
struct File {
    name: String,
    text: String,
    /// Where each line begins.
    lines: OnceLock<Vec<usize>>,
}

/// One document of a file, with its text.
#[derive(Clone, Debug)]
pub struct Document {
    file: Arc<File>,
    part: Part,
    value: Value,
    outline: OnceLock<Outline>,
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

/// Documents of any sort, and why others could not be read.
#[derive(Debug, Default)]
pub struct Documents {
    /// Those that are not empty, in order.
    pub read: Vec<Document>,
    /// One for each of the others.
    pub errors: Vec<Diagnostic>,
}

impl Documents {
    /// Reads files, folders of `.yaml`, `.yml` and `.json` files, and `-` for standard input.
    ///
    /// Goes on past a bad file, so that every error is reported at once.
    pub fn read(paths: &[PathBuf]) -> Self {
        let mut all = Self::default();
        for path in paths {
            match files::expand(path) {
                Ok(files) => files.iter().for_each(|file| all.add_file(file)),
                Err(error) => all.errors.push(Diagnostic::unreadable(path, &error)),
            }
        }
        all
    }

    /// Parses the text of one file.
    pub fn parse(file: &str, text: &str) -> Self {
        let mut all = Self::default();
        all.add(file.to_owned(), files::normalize(text.to_owned()));
        all
    }

    fn add_file(&mut self, path: &Path) {
        match files::open(path).and_then(|(reader, size)| files::read_text(reader, size)) {
            Ok(text) => self.add(files::name(path), text),
            Err(error) => self.errors.push(Diagnostic::unreadable(path, &error)),
        }
    }

    fn add(&mut self, name: String, text: String) {
        let mut budget = AliasBudget::for_file(&text);
        let file = Arc::new(File { name, text, lines: OnceLock::new() });
        for part in berth_yaml::documents(&file.text) {
            let text = &file.text[part.bytes.clone()];
            match berth_yaml::value(text, &mut budget, dialect(text)) {
                Ok(Value::Null) => {}
                Ok(value) => {
                    let document =
                        Document { file: file.clone(), part, value, outline: OnceLock::new() };
                    match document.unrendered() {
                        Some(error) => self.errors.push(error),
                        None => self.read.push(document),
                    }
                }
                Err(error) => self.errors.push(Diagnostic {
                    file: file.name.clone(),
                    line: Some(part.offset + error.line),
                    message: error.kind.to_string(),
                }),
            }
        }
    }

    /// The documents, if all were read and all hold Kubernetes objects.
    pub fn manifests(mut self) -> Result<Vec<Document>, Vec<Diagnostic>> {
        for document in &self.read {
            let nameless = document.objects().into_iter().find(|it| !it.is_typed());
            self.errors.extend(nameless.map(|it| {
                document.say(&it.path, "not a Kubernetes object: it needs apiVersion and kind")
            }));
        }
        self.errors.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        if self.errors.is_empty() { Ok(self.read) } else { Err(self.errors) }
    }
}

/// How a document is read, since it may be a `stack.yml`. faas-cli fills in variables before it
/// parses one, and takes the keys in its functions as they are written.
fn dialect(text: &str) -> Dialect {
    const FUNCTIONS: &str = "functions";
    let has_functions =
        text.lines().any(|line| line.trim_start_matches(['"', '\'']).starts_with(FUNCTIONS));
    Dialect { has_variables: has_functions, text_keys_below: Some(FUNCTIONS) }
}

/// Reads manifests, as [`Documents::read`] does.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Vec<Diagnostic>> {
    Documents::read(paths).manifests()
}

/// Writes a value as a YAML document, without a leading `---`.
pub fn to_yaml(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(shell::yaml(&serde_json::to_value(value)?) + "\n")
}

impl Document {
    /// The one document in text that is embedded in another.
    pub(crate) fn embedded(text: &str) -> Result<Self, NotOneDocument> {
        let text = files::normalize(text.to_owned());
        let (part, value) = berth_yaml::only_document(&text)?;
        let file = Arc::new(File { name: String::new(), text, lines: OnceLock::new() });
        Ok(Self { file, part, value, outline: OnceLock::new() })
    }

    /// The document as it was written, with Unix line ends.
    pub fn text(&self) -> &str {
        &self.file.text[self.part.bytes.clone()]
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
                for (index, item) in items.iter().enumerate().filter(|(_, it)| !it.is_null()) {
                    self.collect(at.index(index), item, (api_version, kind), into);
                }
            }
            (Some(_), Some(Value::Null)) | (Some(""), None) => {}
            _ => into.push(Object { document: self, path, api_version, kind, value }),
        }
    }

    /// A template is often valid YAML, but no name and no image has braces in it.
    fn unrendered(&self) -> Option<Diagnostic> {
        let braced = |object: Object| {
            let image = template_path(&object)
                .map(|at| at.key("spec").key("containers").index(0).key("image"));
            let mut places = [FieldPath::of(&["metadata", "name"])].into_iter().chain(image);
            let at =
                places.find(|at| object.get(at).as_str().is_some_and(|it| it.contains("{{")))?;
            Some(self.say(&object.path.join(&at), berth_yaml::TEMPLATE_ADVICE))
        };
        self.objects().into_iter().find_map(braced)
    }

    /// The place of a field, or of the nearest thing around it that exists, by its line in the file.
    pub(crate) fn place(&self, path: &FieldPath) -> Place {
        let mut here =
            self.outline.get_or_init(|| berth_yaml::outline(self.text(), dialect(self.text())));
        for segment in path.steps() {
            let child = match segment {
                PathSegment::Key(key) => here.member(key),
                PathSegment::Index(index) => here.item(*index),
            };
            let Some(child) = child else { break };
            here = child;
        }
        let place = here.place;
        let line = self.part.offset + place.line;
        let column = |at: usize| (self.part.bytes.start + at).saturating_sub(self.start_of(line));
        Place { line, start: column(place.start), end: place.end.map(column) }
    }

    pub(crate) fn file(&self) -> &str {
        &self.file.name
    }

    fn start_of(&self, line: usize) -> usize {
        let File { text, lines, .. } = &*self.file;
        let starts = lines.get_or_init(|| {
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect()
        });
        starts.get(line.wrapping_sub(1)).copied().unwrap_or(text.len())
    }

    /// A line of the file.
    pub(crate) fn line(&self, number: usize) -> &str {
        let line = self.file.text.get(self.start_of(number)..self.start_of(number + 1));
        line.unwrap_or_default().trim_end_matches('\n')
    }

    fn say(&self, path: &FieldPath, message: impl Into<String>) -> Diagnostic {
        let line = Some(self.place(path).line);
        Diagnostic { file: self.file.name.clone(), line, message: message.into() }
    }
}

impl<'a> Object<'a> {
    /// Whether it has an `apiVersion` and a `kind`.
    pub fn is_typed(&self) -> bool {
        !self.kind.is_empty() && !self.api_version.is_empty()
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
