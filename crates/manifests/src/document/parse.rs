//! From the text of files to their documents.

use std::{collections::HashSet, sync::Arc};

use berth_yaml::{AliasBudget, TEMPLATE_ADVICE};

use super::{Document, Origin, Packed, dialect};
use crate::{Diagnostic, Input, Object, input::is_foreign};

/// Documents of any sort, and why others could not be read.
#[derive(Debug)]
pub struct Documents<D = Document> {
    /// Those that are not empty, in order.
    pub read: Vec<D>,
    /// One for each of the others.
    pub errors: Vec<Diagnostic>,
    /// The files in folders that are some other tool's.
    pub passed_over: Vec<String>,
}

impl Input {
    /// Parses every file.
    pub fn documents(&self) -> Documents {
        self.parse(|origin, budget| {
            let text = origin.text();
            let value = berth_yaml::value(text, budget, dialect(text))
                .map_err(|error| origin.unparsable(&error))?;
            let document = Document { origin, value, first_item: 0 };
            document.check_rendered()?;
            Ok((!document.value.is_null()).then_some(document))
        })
    }

    /// The same, holding the values of only one object at a time.
    pub(crate) fn packed(&self) -> Documents<Packed> {
        self.parse(|origin, budget| {
            let packed = Packed::parse(origin, budget)?;
            packed.iter().flat_map(Packed::pieces).try_for_each(|it| it.check_rendered())?;
            Ok(packed)
        })
    }

    fn parse<D>(
        &self,
        parse: impl Fn(Origin, &mut AliasBudget) -> Result<Option<D>, Diagnostic>,
    ) -> Documents<D> {
        let mut all = Documents {
            read: Vec::new(),
            errors: self.errors.clone(),
            passed_over: self.passed_over.clone(),
        };
        for file in &self.files {
            let mut budget = AliasBudget::for_file(&file.text);
            let mut is_template = false;
            for part in berth_yaml::documents(&file.text) {
                match parse(
                    Origin { file: file.clone(), part, outline: Arc::default() },
                    &mut budget,
                ) {
                    Ok(document) => all.read.extend(document),
                    Err(_) if file.is_unrelated() => {
                        all.passed_over.push(file.name.clone());
                        break;
                    }
                    // What else is wrong with a template is of no interest until it is rendered.
                    Err(_) if is_template => {}
                    Err(error) => {
                        is_template = error.message.ends_with(TEMPLATE_ADVICE);
                        all.errors.push(error);
                    }
                }
            }
        }
        all
    }
}

impl Documents {
    /// Parses the text of one file.
    pub fn parse(file: &str, text: &str) -> Self {
        Input::of_text(file, text).documents()
    }

    /// Leaves only the documents that hold Kubernetes objects. Any other is an error, unless it is
    /// another tool's, in a folder.
    #[must_use]
    pub fn objects_only(mut self) -> Self {
        let is_typed = |it: &&Document| it.objects().iter().any(Object::is_typed);
        let with_objects: HashSet<_> =
            self.read.iter().filter(is_typed).map(|it| it.file().to_owned()).collect();
        self.read.retain(|document| {
            let Some(nameless) = document.objects().into_iter().find(|it| !it.is_typed()) else {
                return true;
            };
            // Beside objects, it is likely a part of one that a stray `---` has cut off.
            if document.origin.file.is_found
                && is_foreign(&document.value)
                && !with_objects.contains(document.file())
            {
                self.passed_over.push(document.file().to_owned());
            } else {
                self.errors.push(nameless.lacks_type());
            }
            false
        });
        self.passed_over.sort();
        self.passed_over.dedup();
        self.errors.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        self
    }

    /// The documents, if all were read and all hold Kubernetes objects.
    pub fn manifests(self) -> Result<Vec<Document>, Vec<Diagnostic>> {
        let Self { read, errors, .. } = self.objects_only();
        if errors.is_empty() { Ok(read) } else { Err(errors) }
    }
}
