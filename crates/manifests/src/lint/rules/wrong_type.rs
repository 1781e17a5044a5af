use serde_json::Value;

use super::{Reporter, Rule, Severity, Subject};
use crate::lint::schema::{Shape, WrongType};

pub(super) const RULE: Rule = Rule {
    id: "wrong-type",
    severity: Severity::Error,
    catches: "Any other value of the wrong type, such as a list where a map belongs. Text with `$` \
        or `{{` in it, or within `<>`, is taken for a placeholder.",
    why: "the API server refuses the whole object",
    given: "",
    bad: "
nodeSelector:
- pool: gpu
",
    good: "
nodeSelector:
  pool: gpu
",
    check,
};

fn check(subject: &Subject, report: &mut Reporter) {
    for WrongType { at, value, wanted, is_certain } in &subject.schema.wrong_types {
        let (wanted, fix) = match (wanted, value) {
            (Shape::Text, Value::Bool(_) | Value::Number(_)) => continue,
            (Shape::List(_), _) => ("a list", "begin each item with a dash"),
            (Shape::Record(_) | Shape::Map(_), Value::String(it)) if it.contains(":\u{a0}") => {
                ("a map", "it has a no-break space after a colon; use a space")
            }
            (Shape::Record(_) | Shape::Map(_), _) => {
                ("a map", "write key: value pairs, with a space after each colon and no dashes")
            }
            (Shape::Integer, _) => ("a whole number", "write digits alone, without quotes"),
            (Shape::Boolean, _) => ("true or false", "write one of those, without quotes"),
            _ => ("a single value", "write one value after the colon"),
        };
        let found = match value {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "a map".to_owned(),
            other => format!("{:.40}", other.to_string()),
        };
        let message = format!("this must be {wanted}, not {found}");
        report.add_if_certain(*is_certain, at, message, fix);
    }
}
