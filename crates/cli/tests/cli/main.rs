//! The real binary's output, for what needs no cluster.

#![cfg(test)]

mod convert;
mod limits;
mod lint;
mod questions;
mod render;
mod run;
mod usage;
