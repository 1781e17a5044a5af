//! One copy of each distinct pod, since a workload's pods are mostly alike.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use berth_engine::pod::Pod;
use sha2::{Digest, Sha256};

#[derive(Default)]
pub(super) struct Shapes {
    by_digest: HashMap<[u8; 32], Weak<Pod>>,
    sweep_at: usize,
}

impl Shapes {
    pub(super) fn share(&mut self, pod: Pod) -> Arc<Pod> {
        let Ok(json) = serde_json::to_vec(&pod) else { return Arc::new(pod) };
        if self.by_digest.len() > self.sweep_at {
            self.by_digest.retain(|_, shape| shape.strong_count() > 0);
            self.sweep_at = 2 * self.by_digest.len() + 64;
        }
        let known = self.by_digest.entry(Sha256::digest(json).into()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let shape = Arc::new(pod);
            *known = Arc::downgrade(&shape);
            shape
        })
    }
}
