//! The reader, the rules and the converters, through the crate's public functions.

#![cfg(test)]

mod convert;
mod examples;
mod lint;
mod properties;
mod reader;

use berth_manifests::{Document, Documents};

#[track_caller]
fn documents(text: &str) -> Vec<Document> {
    let Documents { read, errors, .. } = Documents::parse("f", text);
    assert_eq!(errors, []);
    read
}

fn environment(name: &str) -> Option<String> {
    [("POOL", "gpu"), ("EMPTY", "")].into_iter().find(|it| it.0 == name).map(|it| it.1.to_owned())
}
