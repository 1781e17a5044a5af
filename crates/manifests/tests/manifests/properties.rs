//! What holds for any input. `BERTH_TEST_ROUNDS` turns these into a longer run of fuzzing.

use std::fs;

use berth_core::model::release::Release;
use berth_manifests::{
    Documents, convert,
    lint::{self, RULES},
    openfaas::substitute,
    render::render,
    snapshot, to_yaml,
};
use berth_simulator::{shell, snapshot::Loader};
use berth_yaml::parse_one;
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};
use serde_json::{Value, json};

use crate::{convert::INPUTS, environment, examples};

fn check<S: Strategy>(cases: &S, property: impl Fn(S::Value)) {
    let count = 100 * std::env::var("BERTH_TEST_ROUNDS").map_or(1, |it| it.parse().unwrap());
    let config = Config { cases: count, failure_persistence: None, ..Config::default() };
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let outcome = runner.run(cases, |case| {
        property(case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// What means something to YAML, to a terminal, or to one of the small formats.
const PIECES: &[&str] = &[
    "yes",
    "n",
    "null",
    "~",
    "0",
    "0644",
    "1e3",
    "_",
    ".",
    "x",
    "10m",
    "-",
    "- ",
    ":",
    ": ",
    " ",
    "\t",
    "\n",
    "\r",
    "#",
    "---",
    "...",
    "<<",
    "&a ",
    "*a",
    "!!str ",
    "|",
    ">",
    "{",
    "}",
    "[",
    "]",
    ",",
    "\"",
    "'",
    "\\",
    "=",
    "!=",
    ";",
    "${",
    ":-",
    "$",
    "{{",
    "%",
    "é",
    "𝄞",
    "\0",
    "\u{1b}[2J",
    "\u{7f}",
    "\u{85}",
    "\u{9b}",
    "\u{a0}",
    "\u{2028}",
    "\u{202e}",
    "\u{feff}",
    "99999999999999999999",
];

fn text() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..4).prop_map(|it| it.concat())
}

fn value() -> impl Strategy<Value = Value> {
    let scalar = prop_oneof![1 => Just(Value::Null), 1 => any::<bool>().prop_map(Value::from), 1 => any::<i64>().prop_map(Value::from), 5 => text().prop_map(Value::from)];
    scalar.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            btree_map(text(), inner, 0..3).prop_map(|it| json!(it))
        ]
    })
}

fn samples() -> Vec<String> {
    let examples = RULES.iter().map(|rule| examples::whole(rule, rule.bad));
    examples.chain(INPUTS.iter().map(|(_, text)| (*text).to_owned())).collect()
}

/// Hands a file to everything that reads one.
fn use_in_every_way(text: &str) {
    let Documents { read, errors, .. } = Documents::parse("f", text);
    let lines = text.replace("\r\n", "\n").split(['\n', '\r']).count();
    assert!(errors.iter().all(|it| (1..=lines + 1).contains(&it.line.unwrap())), "{errors:?}");

    let options = lint::Options {
        namespace: "default",
        release: Release::KNOWN,
        allowed: &[],
        environment: &environment,
    };
    for finding in
        lint::lint(&berth_manifests::Input::of_text("f", text), Loader::default(), options).findings
    {
        assert!(
            (1..=lines).contains(&finding.line)
                && finding.excerpt.text.get(finding.excerpt.mark.clone()).is_some(),
            "{finding:?}"
        );
    }
    let conversion = convert::convert(
        &read,
        convert::Options { namespace: None, release: Release::KNOWN, environment: &environment },
    );
    let printed: Vec<_> = conversion.resources.iter().map(shell::yaml).collect();
    berth_manifests::policies(&crate::documents(&printed.join("\n---\n"))).unwrap();
    let _ = render(&read, "default", Some("berth"));
    let _ = convert::export::export(&read, convert::export::Target::Karpenter);

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let _ = snapshot::read(file.path(), &mut Loader::default());
}

#[test]
fn whatever_is_written_reads_back_the_same_and_cannot_act_on_a_terminal() {
    check(&value(), |value| {
        let value = json!({"value": value});
        for written in [
            to_yaml(&value).unwrap(),
            shell::flow(&value),
            shell::printable(&value.to_string()).into_owned(),
        ] {
            assert_eq!(parse_one(&written).as_ref(), Ok(&value), "{written}");
            assert!(!written.contains(|c| c != '\n' && shell::is_active(c)), "{written:?}");
        }
    });
}

#[test]
fn every_character_that_acts_on_a_terminal_is_escaped_in_block_style() {
    for c in ('\0'..=char::MAX).filter(|c| shell::is_active(*c)) {
        let value = json!([{format!("a{c}"): format!("{c}b\\0{c}")}]);
        let written = shell::yaml(&value);
        assert!(written.starts_with("- ") && !written.contains(shell::is_active), "{written:?}");
        assert_eq!(parse_one(&written), Ok(value));
    }
}

#[test]
fn a_no_break_space_is_written_so_that_it_reads_back() {
    for text in ["\u{a0}10m", "-\u{a0}a", "key:\u{a0}a", "\0\u{a0}", "\\0\u{a0}"] {
        let value = json!({text: [text]});
        assert_eq!(parse_one(&shell::yaml(&value)).as_ref(), Ok(&value));
        assert_eq!(parse_one(&shell::flow(&value)), Ok(value));
    }
}

#[test]
fn damaged_text_gets_a_message_or_a_valid_result() {
    check(
        &(select(samples()), vec((any::<Index>(), 0..6_usize, text()), 1..4)),
        |(mut sample, edits)| {
            for (at, length, text) in edits {
                let start = sample.floor_char_boundary(at.index(sample.len()));
                sample.replace_range(start..sample.floor_char_boundary(start + length), &text);
            }
            use_in_every_way(&sample);
        },
    );
}

#[test]
fn any_value_in_any_field_gets_a_message_or_a_valid_result() {
    fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
        all.push(at.to_owned());
        let members =
            value.as_object().into_iter().flatten().map(|(key, it)| (key.replace('/', "~1"), it));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, it)| (index.to_string(), it));
        members.chain(items).for_each(|(step, it)| pointers(it, &format!("{at}/{step}"), all));
    }
    check(&(select(samples()), any::<Index>(), value()), |(sample, at, value)| {
        let (mut all, mut places) = (
            crate::documents(&sample).iter().map(|it| it.value().clone()).collect::<Value>(),
            Vec::new(),
        );
        pointers(&all, "", &mut places);
        *all.pointer_mut(at.get::<String>(&places[1..])).unwrap() = value;
        let documents: Vec<_> = all.as_array().unwrap().iter().map(shell::yaml).collect();
        use_in_every_way(&documents.join("\n---\n"));
    });
}

#[test]
fn substitution_changes_only_what_has_a_dollar_in_it() {
    check(&(text(), text()), |(a, b)| {
        let filled = substitute(&format!("{a}${{UNSET:-${{POOL}}}}{b}"), &environment);
        if !a.contains('$') && !b.contains('$') {
            assert_eq!(filled, Ok(format!("{a}gpu{b}")));
        }
    });
}
