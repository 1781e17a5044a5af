//! Berth's development tasks, and the local cluster that they and the end-to-end tests use.

pub mod bench;
pub mod build;
pub mod calls;
pub mod cluster;
pub mod command;
pub mod demo;
pub mod generate;
pub mod image;
pub mod install;
pub mod markdown;
pub mod package;
pub mod recording;
mod reference;
pub mod story;
pub mod stream;
pub mod supervisor;
pub mod test;
pub mod tools;
pub mod traffic;
