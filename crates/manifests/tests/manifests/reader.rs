//! Files as people write them.

use std::{fmt::Write, fs};

use berth_core::model::kind::Kind;
use berth_manifests::{Documents, snapshot};
use berth_simulator::snapshot::Loader;
use berth_yaml::{limits, parse_one};
use serde_json::{Value, json};

use crate::documents;

const CLEAN: &str = "apiVersion: v1\nkind: Node\nmetadata:\n  name: a\n  labels: {pool: x}\n---\napiVersion: v1\nkind: Node\nmetadata:\n  name: b\n  labels: {pool: x}\n";

fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let bare = |name| json!({"metadata": {"name": name, "labels": {"pool": "x"}}});
    let node =
        |name| json!({"apiVersion": "v1", "kind": "Node", "metadata": bare(name)["metadata"]});
    let wide = |text: &str, unit: fn(u16) -> [u8; 2]| {
        text.encode_utf16().flat_map(unit).collect::<Vec<_>>()
    };
    let list = json!({"apiVersion": "v1", "items": [node("a"), node("b")], "kind": "List"});
    let texts = [
        ("CRLF", CLEAN.replace('\n', "\r\n")),
        ("CR", CLEAN.replace('\n', "\r")),
        ("a mark in each of two joined files", format!("\u{feff}{}", CLEAN.replace("---\n", "\u{feff}---\n"))),
        ("Helm's output", format!("---\n# Source: a.yaml\n\n---\n{}---\n...\n", CLEAN.replace("---", "--- # Source: b.yaml"))),
        ("a directive", format!("%YAML 1.1\n---\n{CLEAN}")),
        ("no last line end", CLEAN.trim_end().to_owned()),
        ("JSON in a row", format!("{:#}\n{}", node("a"), node("b"))),
        ("JSON with tabs", format!("{list:#}").replace("  ", "\t")),
        ("JSON between markers", format!("---\n{}\n---\n{}\n", node("a"), node("b"))),
        ("JSON before a marker", format!("{}\n---\n{}\n", node("a"), node("b"))),
        ("JSON and then YAML", format!("{}\n---\n  {}", node("a"), berth_manifests::to_yaml(&node("b")).unwrap().replace('\n', "\n  "))),
("a list", list.to_string()),
        ("a typed list", json!({"kind": "NodeList", "apiVersion": "v1", "items": [bare("a"), null, bare("b")]}).to_string()),
        ("a typed list with sorted keys", json!({"apiVersion": "v1", "items": [bare("a"), bare("b")], "kind": "NodeList"}).to_string()),
        ("an empty list", format!("{CLEAN}---\napiVersion: v1\nkind: List\nitems:\n")),
        (
            "anchors in a typed list",
            "apiVersion: v1\nitems:\n- metadata: &a {name: a, labels: {pool: x}}\n- metadata: {<<: *a, name: b}\nkind: NodeList\n".to_owned(),
        ),
    ];
    let marked = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n"));
    let encoded = [
        ("UTF-16", wide(&marked, u16::to_le_bytes)),
        ("UTF-16, big end first", wide(&marked, u16::to_be_bytes)),
        ("UTF-16 JSON", wide(&format!("\u{feff}{list}"), u16::to_le_bytes)),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(encoded).collect()
}

#[test]
fn every_form_reads_as_the_clean_file_does_as_manifests_and_as_a_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let nested = folder.path().join("a/b");
    fs::create_dir_all(&nested).unwrap();
    fs::write(nested.join(".hidden.yaml"), "{").unwrap();
    for (form, bytes) in forms() {
        fs::write(nested.join("nodes.YML"), bytes).unwrap();
        let read = berth_manifests::Input::read(&[folder.path().to_owned()], &[])
            .documents()
            .manifests()
            .unwrap_or_else(|errors| panic!("{form}: {errors:?}"));
        let objects = read.iter().flat_map(berth_manifests::Document::objects);
        let seen: Vec<_> = objects
            .map(|it| format!("{} {} {}", it.kind, it.name(), it.value["metadata"]["labels"]))
            .collect();
        assert_eq!(seen, [r#"Node a {"pool":"x"}"#, r#"Node b {"pool":"x"}"#], "{form}");

        let mut loader = Loader::default();
        snapshot::read(folder.path(), &mut loader)
            .unwrap_or_else(|errors| panic!("{form}: {errors:?}"));
        let seen: Vec<_> = loader
            .snapshot()
            .nodes()
            .map(|it| format!("{} {}", it.name, it.labels()["pool"]))
            .collect();
        assert_eq!(seen, ["a x", "b x"], "{form}");
        assert!(loader.snapshot().knows(Kind::Node), "{form}");
    }
}

#[test]
fn scalars_and_merges_mean_what_they_mean_to_kubernetes() {
    let read = parse_one(include_str!("../scalars.yaml")).unwrap();
    assert_eq!(read["booleans"], json!([[true; 11], [false; 11]].concat()));
    assert!(read["words"].as_array().unwrap().iter().all(Value::is_string), "{}", read["words"]);
    assert_eq!(read["octals"], json!([420, 420, -420, 7, 0, 0, 89, 420]));
    assert_eq!(
        read["others"],
        json!([31, 5, 1000, 5, 610, 1.3, 1000, 0.5, -0.5, 5, i64::MAX, 12, 1.5])
    );
    assert_eq!(read["keys"], json!({"1": "a", "true": "b", "false": "c", "16": "d"}));
    assert_eq!(
        [&read["merged"]["b"], &read["mergedLate"]["b"], &read["mergedTwo"]["b"]],
        [9, 2, 2]
    );
}

#[test]
fn a_no_break_space_in_a_value_is_text_as_kubectl_writes_it() {
    for text in ["\u{a0}a", "note:\u{a0}a", "-\u{a0}a"] {
        let read = berth_yaml::parse_one(&format!("a: {text}\nb:\n- {text}\n"));
        assert_eq!(read, Ok(json!({"a": text, "b": [text]})));
    }
}

#[test]
fn a_mistake_gets_its_line_and_cause_and_hides_no_other_document() {
    for (text, line, cause) in [
        ("a:\n\tb: 1\n", 2, "indented with a tab"),
        ("a:\n  b: 1\n  \tc: 2\n", 3, "indented with a tab"),
        ("a:\u{a0}1\nb: 2\n", 1, "no-break space after a colon"),
        ("a: 1\nb:\u{a0}2\nc: 3\n", 2, "no-break space after a colon"),
        ("a:\n  b:\u{a0}1\n", 2, "no-break space after a colon"),
        ("a:\n-\u{a0}b: 1\n", 2, "no-break space after a dash"),
        ("a:\n- b: 1\n-\u{a0}b\n", 3, "no-break space after a dash"),
        ("a:\n\u{a0}\u{a0}b: 1\n", 2, "no-break space"),
        ("a:\n  b: 1\n \u{a0}c: 2\n", 3, "no-break space"),
        ("a:\n- \u{a0}b: 1\n", 2, "no-break space"),
        ("a: 1\nb: 2\na: 3\n", 3, "duplicate key \"a\""),
        ("{\n\"a\": 1,\n\"a\": 2\n}\n", 3, "duplicate key \"a\""),
        ("a: 1\n{{- if .Values.b }}\nb: 2\n{{- end }}\n", 2, "template"),
        ("a: 1\nb: {{ .Values.b }}\n", 2, "template"),
        ("a: 1\nb: {{ .Values.b | quote }}-x\n", 2, "template"),
        ("kind: Pod\nmetadata:\n  name: web-{{ .Release.Name }}\n", 3, "template"),
        ("a: 1\nb: \u{1b}[31m\n", 2, "control character \\u{1b}"),
        ("a: *b\n", 1, "anchor"),
        (
            "apiVersion: v1\nkind: Pod\nspec: {containers: [{image: '{{ .Values.image }}'}]}\n",
            3,
            "template",
        ),
        ("a: &a [*a]\n", 1, "alias"),
        ("a: 1\nb: .inf\n", 2, "put it in quotes"),
    ] {
        let Documents { read, errors, .. } =
            Documents::parse("f", &format!("first: 1\n---\n{text}---\nlast: 1\n"));
        let [error] = &errors[..] else { panic!("{text:?} gave {errors:?}") };
        assert!(error.message.contains(cause), "{text:?} gave {error}");
        assert_eq!((error.line, read.len()), (Some(line + 2), 2), "{text:?} gave {error}");
    }
}

#[test]
fn nesting_is_read_up_to_its_limit() {
    let forms: [fn(usize) -> String; 3] = [
        |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth)),
        |depth| format!("{}a{}", "{a: ".repeat(depth), "}".repeat(depth)),
        |depth| "- ".repeat(depth) + "a",
    ];
    for nested in forms {
        parse_one(&nested(limits::DEPTH)).unwrap();
        for depth in [limits::DEPTH + 1, 100_000] {
            assert!(
                parse_one(&nested(depth))
                    .unwrap_err()
                    .to_string()
                    .contains("nested more than 100 deep"),
                "{}",
                nested(2)
            );
        }
    }
}

#[test]
fn aliases_may_grow_with_the_file_and_no_faster() {
    let shared = format!(
        "- &pod {{{}}}\n{}",
        "a: 1, b: 2, c: 3",
        "- *pod # as long as the rest of a small pod would be, or a little less so\n"
            .repeat(150_000)
    );
    assert_eq!(documents(&shared)[0].value()[150_000]["c"], 3);

    let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..30 {
        writeln!(bomb, "a{level}: &a{level} [{}]", format!("*a{},", level - 1).repeat(10)).unwrap();
    }
    assert!(parse_one(&bomb).unwrap_err().to_string().starts_with("line 5: its aliases expand"));
    let long_text = format!("- &a {}\n{}", "x".repeat(1 << 20), "- *a\n".repeat(1000));
    assert!(parse_one(&long_text).unwrap_err().to_string().contains("its aliases expand"));
}

#[test]
fn a_damaged_object_in_a_row_of_them_hides_no_other() {
    let Documents { read, errors, .. } =
        Documents::parse("f", "{\"a\": 1}\n{\"a\": 2}\n{\"a\": ]}\n{\"a\": 4}\n");
    assert_eq!(
        (read.len(), errors.iter().map(|it| it.line).collect::<Vec<_>>()),
        (3, vec![Some(3)])
    );
}

#[test]
fn a_private_character_is_never_taken_for_punctuation() {
    assert_eq!(parse_one(r#"[a, "b -]", "\U0000F8f0"]"#), Ok(json!(["a", "b -]", "\u{f8f0}"])));
    assert_eq!(parse_one("[a,\t-, \"\\uf8ff\"]"), Ok(json!(["a", "-", "\u{f8ff}"])));
}

#[test]
fn a_list_of_items_may_have_an_anchor() {
    assert_eq!(parse_one("items: &a [1]\nmore: *a\n"), Ok(json!({"items": [1], "more": [1]})));
}
