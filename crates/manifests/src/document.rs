//! YAML and JSON documents, and the Kubernetes objects in them.

use berth_engine::field_path::{FieldPath, Problem, Step, decode};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::Value;

use crate::{Diagnostic, position};

/// One document of a file, with its text.
#[derive(Clone, Debug)]
pub struct Document {
    file: String,
    /// How many lines of the file come before `text`.
    offset: usize,
    text: String,
    value: Value,
}

/// A Kubernetes object: a whole document, or an item of a list.
#[derive(Clone, Debug)]
pub struct Object<'a> {
    document: &'a Document,
    /// Where the object is in its document.
    pub path: FieldPath,
    /// Its `apiVersion`, which an item may take from its list.
    pub api_version: &'a str,
    /// Its `kind`, likewise.
    pub kind: &'a str,
    /// The object as written.
    pub value: &'a Value,
}

/// Splits a file's text into documents and parses each. Empty ones are dropped.
pub fn parse(file: &str, text: &str) -> Result<Vec<Document>, Vec<Diagnostic>> {
    let mut documents = Vec::new();
    let mut errors = Vec::new();
    for (offset, text) in split_json(text).unwrap_or_else(|| split_yaml(text)) {
        match parse_one(file, offset, text) {
            Ok(document) if document.value.is_null() => {}
            Ok(document) => documents.push(document),
            Err(error) => errors.push(error),
        }
    }
    if errors.is_empty() { Ok(documents) } else { Err(errors) }
}

/// Cuts between JSON objects that follow one another, as jq prints them, if the text is only that.
fn split_json(text: &str) -> Option<Vec<(usize, String)>> {
    let (mut parts, mut lines) = (Vec::new(), 0);
    let mut rest = Some(text).filter(|text| text.trim_start().starts_with('{'))?;
    while !rest.trim().is_empty() {
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (part, after) = rest.split_at_checked(values.byte_offset())?;
        let object = part.trim_start();
        lines += part.matches('\n').count();
        parts.push((lines - object.matches('\n').count(), object.replace('\r', "") + "\n"));
        rest = after;
    }
    Some(parts)
}

/// Cuts at `---` lines, as kubectl does, giving each part with the number of lines before it.
fn split_yaml(text: &str) -> Vec<(usize, String)> {
    let mut parts = Vec::new();
    let mut part = (0, String::new());
    for (index, line) in text.lines().enumerate() {
        let marker = line
            .strip_prefix("---")
            .filter(|rest| rest.is_empty() || rest.starts_with([' ', '\t']));
        let content = match marker.map(str::trim) {
            Some("") => {
                parts.push(std::mem::replace(&mut part, (index + 1, String::new())));
                continue;
            }
            Some(rest) => {
                parts.push(std::mem::replace(&mut part, (index, String::new())));
                rest
            }
            None => line,
        };
        part.1.push_str(content);
        part.1.push('\n');
    }
    parts.push(part);
    parts
}

pub(crate) fn options() -> serde_saphyr::Options {
    // Kubernetes reads 0644 as octal.
    let mut options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false };
    // A dump of a cluster is one large document. The limits on aliases stay, so that a small file
    // still cannot grow into a large one.
    if let Some(budget) = &mut options.budget {
        (budget.max_events, budget.max_nodes) = (usize::MAX, usize::MAX);
        budget.max_total_scalar_bytes = 512 << 20;
    }
    options
}

/// Parses text that holds one YAML or JSON value, which need not be a Kubernetes object.
pub fn parse_value(text: &str) -> Result<Value, String> {
    let text = text.trim_start_matches('\u{feff}');
    let mut values = Vec::new();
    for (offset, text) in split_json(text).unwrap_or_else(|| split_yaml(text)) {
        let value =
            value_of(&text).map_err(|(line, why)| format!("line {}: {why}", offset + line))?;
        values.extend(Some(value).filter(|it| !it.is_null()));
    }
    match <[Value; 1]>::try_from(values) {
        Ok([value]) => Ok(value),
        Err(all) if all.is_empty() => Err("it is empty".to_owned()),
        Err(all) => Err(format!("it holds {} documents; keep one", all.len())),
    }
}

/// A failure gives its line.
fn value_of(text: &str) -> Result<Value, (usize, String)> {
    // JSON allows characters in a string that YAML does not, so it gets its own parser first.
    let parsed = serde_json::from_str(text)
        .or_else(|_| serde_saphyr::from_str_with_options(text, options()));
    parsed.map_err(|error| {
        let line = error.location().and_then(|it| usize::try_from(it.line()).ok()).unwrap_or(1);
        let source = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let cause = if source.contains("{{") {
            "this looks like a template; render it first, as with helm template".to_owned()
        } else if source.trim_start_matches(' ').starts_with('\t') {
            "it is indented with a tab; use spaces".to_owned()
        } else {
            // The parser counts lines from the start of the document, not of the file.
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            message.split(" at line ").next().unwrap_or_default().to_owned()
        };
        (line, format!("not valid YAML: {cause}"))
    })
}

fn parse_one(file: &str, offset: usize, text: String) -> Result<Document, Diagnostic> {
    let value = value_of(&text).map_err(|(line, message)| Diagnostic {
        file: file.to_owned(),
        line: Some(offset + line),
        message,
    })?;
    let document = Document { file: file.to_owned(), offset, text, value };
    let nameless =
        document.objects().into_iter().find(|it| it.kind.is_empty() || it.api_version.is_empty());
    match nameless.filter(|_| !document.value.is_null()) {
        Some(object) => {
            Err(document.say(&object.path, "not a Kubernetes object: it needs apiVersion and kind"))
        }
        None => Ok(document),
    }
}

/// Writes a value as a YAML document, without a leading `---`.
pub fn to_yaml(value: &impl Serialize) -> Result<String, serde_saphyr::SerializeError> {
    // Kubernetes' parser rejects some block scalars that are valid YAML, such as one led by a tab.
    serde_saphyr::to_string_with_options(
        value,
        serde_saphyr::ser_options! { prefer_block_scalars: false },
    )
}

impl Document {
    /// The document as it was written, with Unix line ends.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The document's content.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The document as one object, or its items if it is a list.
    pub fn objects(&self) -> Vec<Object<'_>> {
        let whole = self.object(FieldPath::default(), &self.value, "", "");
        match (whole.kind.strip_suffix("List"), self.value["items"].as_array()) {
            (Some(kind), Some(items)) => {
                let at = whole.path.key("items");
                let item =
                    |(index, item)| self.object(at.index(index), item, whole.api_version, kind);
                items.iter().enumerate().map(item).collect()
            }
            _ => vec![whole],
        }
    }

    fn object<'a>(
        &'a self,
        path: FieldPath,
        value: &'a Value,
        api_version: &'a str,
        kind: &'a str,
    ) -> Object<'a> {
        Object {
            document: self,
            path,
            api_version: value["apiVersion"].as_str().unwrap_or(api_version),
            kind: value["kind"].as_str().unwrap_or(kind),
            value,
        }
    }

    fn say(&self, path: &FieldPath, message: impl Into<String>) -> Diagnostic {
        let line = Some(self.offset + position::line_of(&self.text, path));
        Diagnostic { file: self.file.clone(), line, message: message.into() }
    }
}

impl<'a> Object<'a> {
    /// The object's API group, which is empty for the core group.
    pub fn group(&self) -> &'a str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// Its name, or the prefix of the name that it will be given.
    pub fn name(&self) -> &'a str {
        let metadata = &self.value["metadata"];
        metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default()
    }

    /// Decodes the value at `path` within the object. A missing one is read as null.
    pub fn decode<T: Deserialize<'a>>(&self, path: &FieldPath) -> Result<T, Diagnostic> {
        let value = path.steps().iter().fold(self.value, |value, step| match step {
            Step::Key(key) => &value[key],
            Step::Index(index) => &value[index],
        });
        decode(value, path).map_err(|problem| self.report(&problem))
    }

    /// A diagnostic for a mistake in one of the object's fields.
    pub fn report(&self, problem: &Problem) -> Diagnostic {
        self.say(&problem.path, problem)
    }

    /// A diagnostic that names the object, on the line of `path` within it.
    pub fn say(&self, path: &FieldPath, message: impl std::fmt::Display) -> Diagnostic {
        self.document
            .say(&self.path.join(path), format!("{} {}: {message}", self.kind, self.name()))
    }
}
