//! The objects that the command line names.

use berth_core::model::{
    kind::{Kind, ObjectId},
    text,
};
use berth_simulator::{
    explain::{find, find_custom},
    snapshot::Loader,
};

use crate::Failure;

/// A type, and a name unless all of that type are meant.
pub(super) struct Subject<'a> {
    pub(super) kind: Kind,
    /// The type as it was written.
    word: &'a str,
    pub(super) name: Option<&'a str>,
}

/// Reads `TYPE/NAME...`, `TYPE NAME...` or `TYPE`, as kubectl does.
pub(super) fn parse(words: &[String]) -> Result<Vec<Subject<'_>>, Failure> {
    match words {
        [only] if !only.contains('/') => Ok(vec![Subject::new(only, None)?]),
        [first, names @ ..] if !first.contains('/') => {
            names.iter().map(|name| Subject::new(first, Some(name))).collect()
        }
        _ => words
            .iter()
            .map(|word| {
                let (word, name) = word
                    .split_once('/')
                    .ok_or(format!("write {word} as TYPE/NAME, like the others"))?;
                Subject::new(word, Some(name))
            })
            .collect(),
    }
}

impl<'a> Subject<'a> {
    fn new(word: &'a str, name: Option<&'a str>) -> Result<Self, Failure> {
        let has_own_group = word
            .split_once('.')
            .is_some_and(|(_, group)| group.contains('.') && !group.starts_with("v1."));
        let kind = match word.parse::<Kind>() {
            _ if has_own_group => Kind::Custom,
            Ok(kind)
                if matches!(kind, Kind::Pod | Kind::Node) || Kind::WORKLOADS.contains(&kind) =>
            {
                kind
            }
            Ok(kind) => {
                return Err(format!(
                    "a {kind} has no pods to explain; name a pod, a workload or a node"
                )
                .into());
            }
            Err(_) => Kind::Custom,
        };
        Ok(Self { kind, word, name })
    }

    pub(super) fn is_every_pod(&self) -> bool {
        self.kind == Kind::Pod && self.name.is_none()
    }

    pub(super) fn find(
        &self,
        loader: &mut Loader,
        namespace: Option<&str>,
    ) -> Result<Vec<ObjectId>, Failure> {
        let Self { kind, word, name } = *self;
        if kind != Kind::Custom {
            return Ok(find(loader.snapshot(), kind, namespace, name)?);
        }
        let snapshot = loader.with_custom_workloads();
        let found = find_custom(snapshot, word, namespace, name);
        if !found.is_empty() {
            return Ok(found);
        }
        let others = find_custom(snapshot, word, None, None);
        let place = namespace.map_or("any namespace".to_owned(), |it| format!("namespace {it}"));
        Err(match (word.parse::<Kind>(), name) {
            (Err(error), _) if others.is_empty() && error.has_suggestion() => error.to_string(),
            (Err(error), None) if others.is_empty() => {
                format!("{error}; write TYPE/NAME, such as pod/{word}")
            }
            (_, None) => format!("no {word} in {place} owns a pod or a workload"),
            (_, Some(name)) => {
                let hint = match others.iter().find(|it| it.name == name) {
                    Some(other) => format!("; did you mean -n {}?", other.namespace),
                    None => text::suggestion(name, others.iter().map(|it| it.name.as_str())),
                };
                let hint = if hint.is_empty() {
                    "; to check its template, pass its manifest with -f"
                } else {
                    &hint
                };
                format!("no {word} {name} in {place} owns a pod or a workload{hint}")
            }
        }
        .into())
    }
}
