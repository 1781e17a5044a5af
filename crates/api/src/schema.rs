//! What the API server checks when a resource is applied.
//!
//! Kubernetes validates its own types in Go, so their published schemas accept almost anything.
//! These rules are laid over them, so that a mistake is refused on the profile and not later on
//! each of its pods. The engine makes the same checks for files and for stored objects.

use schemars::{Schema, json_schema, transform::transform_subschemas};
use serde_json::{Value, json};

/// Bounds on a profile. The API server accepts CEL rules only over bounded input.
pub mod limits {
    /// The most entries in any list or map.
    pub const ENTRIES: usize = 64;
    /// The most terms in any one kind of affinity.
    pub const TERMS: usize = 16;
    /// The longest duration, in seconds: one week.
    pub const SECONDS: u64 = 7 * 24 * 3600;
}

const NAME: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
const DOMAIN: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*";
const QUANTITY: &str =
    "^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";
const GO_DURATION: &str = "^[+]?(([0-9]+([.][0-9]*)?|[.][0-9]+)(ns|us|µs|μs|ms|s|m|h))+$";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(crate) fn duration() -> Schema {
    let max = limits::SECONDS;
    json_schema!({
        "x-kubernetes-int-or-string": true,
        "maxLength": 32,
        "x-kubernetes-validations": [{
            "rule": format!(
                "type(self) == int ? self >= 0 && self <= {max} : \
                 self.matches('^[+]?[0-9]{{1,9}}$') ? int(self) <= {max} : \
                 self.matches('{GO_DURATION}') && duration(self) <= duration('{max}s')"
            ),
            "message": "must be whole seconds such as 600, or a duration such as 10m or 1m30s, \
                        and at most 168h",
        }],
    })
}

/// Joins the lines of doc comments, since `kubectl explain` wraps descriptions itself.
pub(crate) fn unwrap_descriptions(schema: &mut Schema) {
    if let Some(Value::String(description)) = schema.get_mut("description") {
        let paragraphs: Vec<_> =
            description.split("\n\n").map(|it| it.replace('\n', " ")).collect();
        *description = paragraphs.join("\n\n");
    }
    transform_subschemas(&mut unwrap_descriptions, schema);
}

pub(crate) fn profile(schema: &mut Schema) {
    unwrap_descriptions(schema);
    let mut spec = Field(schema.pointer_mut(""));
    spec.rule_on(
        ".failurePolicy",
        "self.failurePolicy != 'Fail' \
         || has(self.namespaceSelector.matchLabels) && size(self.namespaceSelector.matchLabels) > 0 \
         || has(self.namespaceSelector.matchExpressions) \
         && size(self.namespaceSelector.matchExpressions) > 0",
        "Fail needs a namespaceSelector that is not empty, or an outage of Berth could stop pods \
         in every namespace",
    );
    spec.rule_on(
        ".dnsPolicy",
        "!has(self.dnsPolicy) || self.dnsPolicy != 'None' || has(self.dnsConfig) \
         && has(self.dnsConfig.nameservers) && size(self.dnsConfig.nameservers) > 0",
        "None needs at least one entry in dnsConfig.nameservers",
    );
    label_selector(spec.get("namespaceSelector"));
    label_selector(spec.get("podSelector"));
    toleration(spec.get("tolerations").items(limits::ENTRIES));
    labels(spec.get("nodeSelector"));
    affinity(spec.get("affinity"));
    let mut constraints = spec.get("topologySpreadConstraints");
    constraints.rule(
        "self.all(a, self.exists_one(b, a.topologyKey == b.topologyKey && a.whenUnsatisfiable == b.whenUnsatisfiable))",
        "must not repeat a topologyKey with the same whenUnsatisfiable",
    );
    spread_constraint(constraints.items(limits::TERMS));
    for name in ["schedulerName", "priorityClassName", "runtimeClassName"] {
        spec.get(name).matching(&format!("^({DOMAIN})?$"), 253);
    }
    security_context(spec.get("podSecurityContext"));
    spec.get("dnsPolicy").one_of(&[
        "",
        "ClusterFirst",
        "ClusterFirstWithHostNet",
        "Default",
        "None",
    ]);
    let mut dns = spec.get("dnsConfig");
    dns.get("nameservers")
        .items(3)
        .set("maxLength", 45)
        .rule("isIP(self)", "must be an IP address");
    dns.get("searches").items(32);
    resources(spec.get("resources"));
    termination(spec.get("termination"));
}

fn label_key() -> String {
    format!("({DOMAIN}/)?{NAME}")
}

fn labels(mut map: Field) {
    map.rule(
        &format!("self.all(key, key.matches('^{}$'))", label_key()),
        "every key must be a label key, such as pool or example.com/pool",
    );
    map.values().label_value();
}

fn label_selector(mut selector: Field) {
    labels(selector.get("matchLabels"));
    requirements(selector.get("matchExpressions"), &["In", "NotIn", "Exists", "DoesNotExist"]);
}

fn requirements(list: Field, operators: &[&str]) {
    let mut requirement = list.items(limits::ENTRIES);
    requirement.get("key").label_key();
    requirement.get("operator").one_of(operators);
    requirement.get("values").child("items").label_value();
    requirement.rule_on(
        ".values",
        "(self.operator in ['Exists', 'DoesNotExist']) != (has(self.values) && size(self.values) > 0)",
        "must be empty with Exists and DoesNotExist, and must not be with any other operator",
    );
}

fn toleration(mut toleration: Field) {
    toleration.get("key").matching(&format!("^({})?$", label_key()), 317);
    toleration.get("operator").one_of(&["", "Equal", "Exists"]);
    toleration.get("value").label_value();
    toleration.get("effect").one_of(&["", "NoSchedule", "PreferNoSchedule", "NoExecute"]);
    let exists = "has(self.operator) && self.operator == 'Exists'";
    toleration.rule_on(
        ".value",
        &format!("!({exists}) || !has(self.value) || self.value == ''"),
        "must be empty when operator is Exists",
    );
    toleration.rule_on(
        ".operator",
        &format!("{exists} || has(self.key) && self.key != ''"),
        "must be Exists when key is empty",
    );
    toleration.rule_on(
        ".tolerationSeconds",
        "!has(self.tolerationSeconds) || has(self.effect) && self.effect == 'NoExecute'",
        "needs effect NoExecute",
    );
}

fn affinity(mut affinity: Field) {
    let mut nodes = affinity.get("nodeAffinity");
    let mut required = nodes.get(REQUIRED);
    let mut terms = required.get("nodeSelectorTerms");
    terms.set("minItems", 1);
    node_term(terms.items(limits::TERMS));
    node_term(weighted(nodes.get(PREFERRED)).get("preference"));

    for kind in ["podAffinity", "podAntiAffinity"] {
        let mut pods = affinity.get(kind);
        pod_term(pods.get(REQUIRED).items(limits::TERMS));
        pod_term(weighted(pods.get(PREFERRED)).get("podAffinityTerm"));
    }
}

fn weighted(list: Field) -> Field {
    let mut entry = list.items(limits::TERMS);
    entry.get("weight").set("minimum", 1).set("maximum", 100);
    entry
}

fn node_term(mut term: Field) {
    term.rule(
        "has(self.matchExpressions) && size(self.matchExpressions) > 0 \
         || has(self.matchFields) && size(self.matchFields) > 0",
        "needs matchExpressions or matchFields, since an empty term matches no node",
    );
    requirements(
        term.get("matchExpressions"),
        &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"],
    );
    let mut field = term.get("matchFields").items(limits::ENTRIES);
    field.set("required", json!(["key", "operator", "values"]));
    field.get("key").one_of(&["metadata.name"]);
    field.get("operator").one_of(&["In", "NotIn"]);
    field.get("values").set("minItems", 1).set("maxItems", 1);
}

fn pod_term(mut term: Field) {
    term.get("topologyKey").label_key();
    label_selector(term.get("labelSelector"));
    label_selector(term.get("namespaceSelector"));
}

fn spread_constraint(mut constraint: Field) {
    constraint.get("maxSkew").set("minimum", 1);
    constraint.get("minDomains").set("minimum", 1);
    constraint.get("topologyKey").label_key();
    constraint.get("whenUnsatisfiable").one_of(&["DoNotSchedule", "ScheduleAnyway"]);
    constraint.get("nodeAffinityPolicy").one_of(&["Honor", "Ignore"]);
    constraint.get("nodeTaintsPolicy").one_of(&["Honor", "Ignore"]);
    label_selector(constraint.get("labelSelector"));
    constraint.rule_on(
        ".minDomains",
        "!has(self.minDomains) || self.whenUnsatisfiable == 'DoNotSchedule'",
        "needs whenUnsatisfiable DoNotSchedule",
    );
}

fn security_context(mut context: Field) {
    for id in ["runAsUser", "runAsGroup", "fsGroup"] {
        context.get(id).set("minimum", 0).set("maximum", i32::MAX);
    }
    context.get("supplementalGroups").child("items").set("minimum", 0).set("maximum", i32::MAX);
    context.get("fsGroupChangePolicy").one_of(&["OnRootMismatch", "Always"]);
    context.get("supplementalGroupsPolicy").one_of(&["Merge", "Strict"]);
    context.get("seLinuxChangePolicy").one_of(&["MountOption", "Recursive"]);
    for name in ["seccompProfile", "appArmorProfile"] {
        let mut profile = context.get(name);
        profile.get("type").one_of(&["RuntimeDefault", "Localhost", "Unconfined"]);
        profile.rule_on(
            ".localhostProfile",
            "has(self.localhostProfile) == (self.type == 'Localhost')",
            "must be set when type is Localhost, and only then",
        );
    }
}

fn resources(mut resources: Field) {
    for side in ["requests", "limits"] {
        let mut values = resources.get(side);
        values.rule(
            "self.all(name, name.matches('^(cpu|memory|ephemeral-storage|hugepages-.+|.+/.+)$'))",
            "every key must be cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as example.com/gpu",
        );
        values.values().matching(QUANTITY, 64).set("minimum", 0);
    }
    // Kubernetes 1.33 finds a rule over every resource too costly.
    resources.rule_on(
        ".requests",
        "!has(self.requests) || !has(self.limits) || ['cpu', 'memory'].all(name, \
         !(name in self.requests) || !(name in self.limits) \
         || quantity(string(self.requests[name])).compareTo(quantity(string(self.limits[name]))) <= 0)",
        "no request may be above its limit",
    );
}

fn termination(mut termination: Field) {
    let length = |field: &str| {
        let text = format!("string(self.{field})");
        format!("duration({text}.matches('[0-9]$') ? {text} + 's' : {text})")
    };
    termination.rule_on(
        ".preStopDelay",
        &format!(
            "!has(self.preStopDelay) || {} <= {}",
            length("preStopDelay"),
            length("maxGracePeriod")
        ),
        "must not be longer than maxGracePeriod",
    );
    termination.get("longestRequestEnv").matching("^[ -<>-~]+$", 253);
    termination.rule_on(
        ".longestRequestEnv",
        "!has(self.preset) || !has(self.longestRequestEnv)",
        "cannot be combined with preset: keep one of them",
    );
}

/// A place in a schema. One that does not exist is a mistake in this file, which the tests catch.
struct Field<'a>(Option<&'a mut Value>);

impl<'a> Field<'a> {
    fn child(self, key: &str) -> Field<'a> {
        let child = self.0.and_then(|schema| schema.get_mut(key));
        debug_assert!(child.is_some(), "the schema has no {key} here");
        Field(child)
    }

    fn get(&mut self, property: &str) -> Field<'_> {
        Field(self.0.as_deref_mut()).child("properties").child(property)
    }

    fn items(mut self, at_most: usize) -> Field<'a> {
        self.set("maxItems", at_most);
        self.child("items")
    }

    fn values(mut self) -> Field<'a> {
        self.set("maxProperties", limits::ENTRIES);
        self.child("additionalProperties")
    }

    fn set(&mut self, keyword: &str, value: impl Into<Value>) -> &mut Self {
        if let Some(Value::Object(schema)) = &mut self.0 {
            schema.insert(keyword.to_owned(), value.into());
        }
        self
    }

    fn one_of(&mut self, values: &[&str]) {
        self.set("enum", values);
    }

    fn matching(&mut self, pattern: &str, max_length: usize) -> &mut Self {
        self.set("pattern", pattern).set("maxLength", max_length)
    }

    fn label_key(&mut self) {
        self.matching(&format!("^{}$", label_key()), 317);
    }

    fn label_value(&mut self) {
        self.matching(&format!("^({NAME})?$"), 63);
    }

    fn rule(&mut self, rule: &str, message: &str) {
        self.validate(json!({"rule": rule, "message": message}));
    }

    /// Adds a rule whose failure is reported on the child at `path`.
    fn rule_on(&mut self, path: &str, rule: &str, message: &str) {
        self.validate(json!({"rule": rule, "message": message, "fieldPath": path}));
    }

    fn validate(&mut self, validation: Value) {
        if let Some(Value::Object(schema)) = &mut self.0
            && let Value::Array(all) = schema.entry("x-kubernetes-validations").or_insert(json!([]))
        {
            all.push(validation);
        }
    }
}
