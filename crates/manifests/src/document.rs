//! YAML and JSON documents, and the Kubernetes objects in them.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use berth_engine::{
    field_path::{FieldPath, Problem, decode},
    shell,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Diagnostic,
    reader::{
        self, Allowance, Part, files,
        outline::{Place, Root},
        yaml,
    },
    workload::template_path,
};

/// A file's name and text.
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
    outline: OnceLock<Root>,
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
            for file in
                files::expand(path).map_err(|error| all.errors.push(error)).unwrap_or_default()
            {
                if let Err(error) = all.add_file(&file) {
                    all.errors.push(error);
                }
            }
        }
        all
    }

    /// Parses the text of one file.
    pub fn parse(file: &str, text: &str) -> Self {
        let mut all = Self::default();
        all.add(file.to_owned(), files::plain(text.to_owned()));
        all
    }

    fn add_file(&mut self, path: &Path) -> Result<(), Diagnostic> {
        let files::Input { name, reader, size } = files::open(path)?;
        let text =
            files::read_text(reader, size).map_err(|error| files::unreadable(&name, &error))?;
        self.add(name, text);
        Ok(())
    }

    fn add(&mut self, name: String, text: String) {
        let (mut allowance, parts) = (Allowance::for_file(&text), reader::documents(&text));
        let file = Arc::new(File { name, text, lines: OnceLock::new() });
        for part in parts {
            match reader::value(&file.text[part.bytes.clone()], &mut allowance) {
                Ok(Value::Null) => {}
                Ok(value) => {
                    let document =
                        Document { file: file.clone(), part, value, outline: OnceLock::new() };
                    match document.unrendered() {
                        Some(error) => self.errors.push(error),
                        None => self.read.push(document),
                    }
                }
                Err(fault) => self.errors.push(Diagnostic {
                    file: file.name.clone(),
                    line: Some(part.offset + fault.line),
                    message: fault.message,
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

    /// The one document, or why there is not just one.
    pub(crate) fn only(self) -> Result<Document, String> {
        if let Some(Diagnostic { line, message, .. }) = self.errors.first() {
            return Err(format!("line {}: {message}", line.unwrap_or(1)));
        }
        match <[Document; 1]>::try_from(self.read) {
            Ok([only]) => Ok(only),
            Err(all) if all.is_empty() => Err("it is empty".to_owned()),
            Err(all) => Err(format!("it holds {} documents; keep one", all.len())),
        }
    }
}

/// Reads manifests, as [`Documents::read`] does.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>, Vec<Diagnostic>> {
    Documents::read(paths).manifests()
}

/// Parses text that holds one YAML or JSON value, which need not be a Kubernetes object.
pub fn parse_value(text: &str) -> Result<Value, String> {
    Documents::parse("", text).only().map(|it| it.value)
}

/// Writes a value as a YAML document, without a leading `---`.
pub fn to_yaml(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    // Kubernetes' parser rejects some block scalars that are valid YAML, such as one led by a tab.
    let yaml = serde_saphyr::to_string_with_options(
        value,
        serde_saphyr::ser_options! { prefer_block_scalars: false },
    )?;
    // That writer leaves some characters as they are which would reorder a terminal's text.
    let is_safe = !yaml.contains(|c| c != '\n' && shell::is_active(c));
    Ok(if is_safe {
        yaml
    } else {
        serde_json::to_value(value).map_or(yaml, |it| shell::yaml(&it) + "\n")
    })
}

impl Document {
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
            Some(self.say(&object.path.join(&at), reader::cause::TEMPLATE))
        };
        self.objects().into_iter().find_map(braced)
    }

    /// The place of a field, by its line in the file.
    pub(crate) fn place(&self, path: &FieldPath) -> Place {
        let place = self.outline.get_or_init(|| yaml::outline(self.text())).find(path);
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
        Diagnostic {
            file: self.file.name.clone(),
            line: Some(self.place(path).line),
            message: message.into(),
        }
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

    /// A message that names the object, as far as it has a name.
    pub(crate) fn about(&self, message: impl std::fmt::Display) -> String {
        match format!("{} {}", self.kind, self.name()).trim() {
            "" => message.to_string(),
            subject => format!("{subject}: {message}"),
        }
    }
}
