//! Kubernetes' own objects and values, as much of each as Berth reads.

pub mod control_plane;
pub mod custom_workload;
pub mod field_path;
pub mod kind;
pub mod listing;
pub mod namespace;
pub mod node;
pub mod node_terms;
pub mod placement_mode;
pub mod pod;
pub mod quantity;
pub mod release;
pub mod requester;
pub mod selector;
pub mod spec;
pub mod taint;
pub mod text;
pub mod typo;
