//! The real binary's output, for what needs no cluster.

#![cfg(test)]

mod api_server;
mod connection;
mod convert;
mod docs;
mod folders;
mod incomplete;
mod limits;
mod lint;
#[path = "../../../xtask/src/markdown.rs"]
#[expect(unreachable_pub, reason = "it is part of a library too")]
mod markdown;
mod questions;
mod render;
mod run;
#[cfg(target_os = "linux")]
mod tether;
mod usage;
