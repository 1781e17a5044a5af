//! kube-scheduler's configuration in any form. Each of its profiles becomes a SchedulerPolicy.

use berth_api::{
    names::DEFAULT_SCHEDULER,
    scheduler::{Fate, Preset},
};
use berth_engine::{
    configuration::{Configuration, Translation, translate},
    field_path::{FieldPath, Step},
};
use serde_json::{Value, json};

use super::{Conversion, Options};
use crate::{
    Diagnostic, Kind, Object,
    embedded::{self, Content},
};

pub(super) const NEEDS_WRAPPING: &str = "a policy for default-scheduler takes effect once that is wrapped, as berth scheduler patch shows";

pub(super) fn convert(object: &Object, options: Options, out: &mut Conversion) -> bool {
    for (key, text) in embedded::entries(object)
        .filter(|(key, text)| *key == "policy.cfg" || embedded::names_scheduler_kind(text))
    {
        let why = Content::entry(object, key, text).err();
        out.errors.extend(why.map(|why| {
            object.say(&FieldPath::of(&["data", key]), format_args!("{key} cannot be read: {why}"))
        }));
    }
    let all = embedded::scheduler_configurations(object);
    for content in &all {
        let Some(profiles @ [_, _, ..]) = content.value()["profiles"].as_array().map(Vec::as_slice)
        else {
            policy(content, content.value(), 0, options, out);
            continue;
        };
        let mut alone = content.value().clone();
        for (index, profile) in profiles.iter().enumerate() {
            alone["profiles"] = json!([profile]);
            policy(content, &alone, index, options, out);
        }
        let note = "each profile becomes a scheduler of its own, which may race the others for room on a node";
        out.notes.push(content.say(&FieldPath::of(&["profiles"]), note));
    }
    !all.is_empty()
}

/// Converts a configuration whose one profile was number `index` as written.
fn policy(
    content: &Content,
    written: &Value,
    index: usize,
    options: Options,
    out: &mut Conversion,
) {
    let named =
        written["profiles"][0]["schedulerName"].as_str().or(written["schedulerName"].as_str());
    let name = named.unwrap_or(DEFAULT_SCHEDULER);
    // What the profiles share is said once.
    let say = |path: &FieldPath, message: &str| -> Option<Diagnostic> {
        let path = match path.steps() {
            [Step::Key(key), Step::Index(_), rest @ ..] if key == "profiles" => {
                FieldPath::of(&[key]).index(index).join(&rest.iter().cloned().collect())
            }
            _ if index > 0 => return None,
            _ => path.clone(),
        };
        Some(content.say(&path, format_args!("{path}: {message}")))
    };
    let Translation { configuration, notes } = match translate(written, name, options.release) {
        Ok(translation) => translation,
        Err(problems) => {
            return out
                .errors
                .extend(problems.0.iter().filter_map(|it| say(&it.path, &it.message)));
        }
    };
    for note in &notes {
        if note.fate == Fate::Dropped { &mut out.lost } else { &mut out.notes }
            .extend(say(&note.path, &note.message));
    }
    let whole = |message: &dyn std::fmt::Display| content.say(&FieldPath::default(), message);
    if name == DEFAULT_SCHEDULER {
        out.notes.push(whole(&NEEDS_WRAPPING));
    }
    let presets = [Preset::LowNodeUtilization, Preset::HighNodeUtilization, Preset::NoScoring];
    let spec =
        match presets.into_iter().find(|it| Configuration::preset(*it, name) == configuration) {
            Some(preset) => json!({"preset": preset}),
            None => json!({"config": configuration}),
        };
    out.add(Kind::Scheduler, name, spec, options.release, whole);
}
