//! The rules for a SchedulerPolicy. The webhook checks inside `config`, which has no one schema.

use schemars::{Schema, SchemaGenerator, json_schema};

use super::{DOMAIN, Field, limits, unwrap_descriptions};

pub(crate) fn scheduler(schema: &mut Schema) {
    unwrap_descriptions(schema);
    let mut spec = Field(schema.pointer_mut(""));
    spec.rule(
        "[has(self.preset), has(self.config), has(self.configMapRef)].filter(it, it).size() <= 1",
        "must have at most one of preset, config and configMapRef",
    );
    spec.get("replicas").set("minimum", 1).set("maximum", limits::SCHEDULERS);
    let mut reference = spec.get("configMapRef");
    reference.get("name").matching(&format!("^{DOMAIN}$"), 253);
    reference.get("key").matching("^[-._A-Za-z0-9]+$", 253);
}

pub(crate) fn any_object(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
