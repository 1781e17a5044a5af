//! A fix, as it is shown.

use berth_core::model::kind::ObjectId;
use serde::Serialize;
use serde_json::Value;

use crate::shell::{word, yaml};

/// A change that removes the cause of a problem.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fix {
    /// What it does.
    pub summary: String,
    /// Shell commands that make it, but for what [`Self::edit`] leaves to be done by hand.
    pub commands: Vec<String>,
    /// The change to the pod or workload, as a strategic merge patch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Value>,
    /// That patch as YAML, when no command can apply it and the manifest must be edited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<String>,
    /// The object of a custom kind that the pod comes from, as `kind/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// How many nodes the pod then fits, or 0 if the fix is not about that.
    pub feasible_node_count: usize,
    /// What else it does, in sentences.
    pub side_effects: Vec<String>,
    /// What comes of it, as a sentence that may be empty, if that is not about nodes.
    #[serde(skip)]
    pub outcome: Option<String>,
    /// Where the edit goes, if that is not simply the object's manifest.
    #[serde(skip)]
    pub edit_hint: Option<String>,
}

/// The command that applies a patch to an object. `resource` is its type, as kubectl takes it.
pub(super) fn patch_command(
    resource: &str,
    namespace: &str,
    name: &str,
    flags: &str,
    patch: &Value,
) -> String {
    let text = word(&format!("\n{}", yaml(patch)));
    format!(
        "kubectl patch {} {} -n {} {flags}-p {text}",
        word(resource),
        word(name),
        word(namespace)
    )
}

impl Fix {
    /// A fix without a patch. `says` is a clause in the imperative.
    pub(in crate::explain) fn new(
        says: &str,
        commands: Vec<String>,
        feasible_node_count: usize,
    ) -> Self {
        let mut letters = says.chars();
        Self {
            summary: letters
                .next()
                .into_iter()
                .flat_map(char::to_uppercase)
                .chain(letters)
                .collect(),
            commands,
            patch: None,
            edit: None,
            owner: None,
            feasible_node_count,
            side_effects: Vec::new(),
            outcome: None,
            edit_hint: None,
        }
    }

    /// A fix that is one patch to an object of a built-in kind.
    pub(in crate::explain) fn patching(says: &str, id: &ObjectId, patch: Value) -> Self {
        let command = patch_command(&id.kind.to_string(), &id.namespace, &id.name, "", &patch);
        Self { patch: Some(patch), ..Self::new(says, vec![command], 0) }
    }

    pub(in crate::explain) fn with_side_effect(mut self, sentence: impl Into<String>) -> Self {
        self.side_effects.push(sentence.into());
        self
    }

    pub(in crate::explain) fn with_outcome(self, sentence: impl Into<String>) -> Self {
        Self { outcome: Some(sentence.into()), ..self }
    }

    /// Two fixes with the same side effects, which work only together.
    pub(in crate::explain) fn and(mut self, mut other: Self) -> Self {
        self.summary = format!("{}. {}", self.summary, other.summary);
        self.commands.append(&mut other.commands);
        self
    }
}
