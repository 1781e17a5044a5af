//! The simulator, through its public functions and on raw JSON.

#![cfg(test)]

mod drain;
mod evict;
mod explain;
mod filters;
mod objects;
mod redaction;
mod situations;

fn yaml(text: &str) -> serde_json::Value {
    serde_saphyr::from_str(text).unwrap()
}
