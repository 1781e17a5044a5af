//! The rules for a PlacementProfile.

use schemars::Schema;
use serde_json::json;

use super::{
    DOMAIN, Field, label_key, label_selector, labels, limits, requirements, unwrap_descriptions,
};

const QUANTITY: &str =
    "^[+]?([0-9]+([.][0-9]*)?|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?$";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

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
    let mut pools = spec.get("pools");
    pools.set("x-kubernetes-list-type", "set");
    pools.items(limits::TERMS).matching(&format!("^{DOMAIN}$"), 253);
    spec.rule_on(
        ".allowOtherNodes",
        "!has(self.allowOtherNodes) || !self.allowOtherNodes || has(self.pools) && size(self.pools) > 0",
        "needs pools",
    );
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
    let policies = ["", "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];
    spec.get("dnsPolicy").one_of(&policies);
    let mut dns = spec.get("dnsConfig");
    let mut server = dns.get("nameservers").items(3);
    server.set("maxLength", 45).rule("isIP(self)", "must be an IP address");
    dns.get("searches").items(32);
    resources(spec.get("resources"));
    termination(spec.get("termination"));
    load(spec.get("load"));
    spec.get("eviction").rule_on(
        ".timeout",
        &format!("{} >= duration('1s')", length("timeout")),
        "must be at least 1s",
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
    let operators = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
    requirements(term.get("matchExpressions"), &operators);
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

/// CEL for the value of a field that holds a duration.
fn length(field: &str) -> String {
    let text = format!("string(self.{field})");
    format!("duration({text}.matches('[0-9]$') ? {text} + 's' : {text})")
}

fn termination(mut termination: Field) {
    let [delay, max] = ["preStopDelay", "maxGracePeriod"].map(length);
    termination.rule_on(
        ".preStopDelay",
        &format!("!has(self.preStopDelay) || {delay} <= {max}"),
        "must not be longer than maxGracePeriod",
    );
    termination.get("longestRequestEnv").matching("^[ -<>-~]+$", 253);
    termination.rule_on(
        ".longestRequestEnv",
        "!has(self.preset) || !has(self.longestRequestEnv)",
        "cannot be combined with preset: keep one of them",
    );
}

fn load(mut load: Field) {
    const LABEL: &str = r#" *[a-zA-Z0-9_:]+ *!?= *"([^"\\]|\\.)*" *"#;
    let series = format!("^[a-zA-Z_:][a-zA-Z0-9_:]*( *[{{]({LABEL},)*({LABEL})? *[}}])?$");
    load.get("port").set("minimum", 1).set("maximum", u16::MAX);
    load.get("path").matching("^/[-a-zA-Z0-9/._~%?=&,:+]*$", 256);
    load.get("inFlight").matching(&series, 512);
    load.get("rejected").matching(&series, 512);
    for field in ["port", "inFlight"] {
        let rule = format!("has(self.preset) || has(self.{field})");
        load.rule_on(&format!(".{field}"), &rule, "is needed without a preset");
    }
    load.rule_on(
        ".autoscale.targetInFlight",
        "has(self.preset) || !has(self.autoscale) || has(self.autoscale.targetInFlight)",
        "is needed without a preset",
    );
    let mut autoscale = load.get("autoscale");
    for field in ["minReplicas", "maxReplicas"] {
        autoscale.get(field).set("minimum", 1).set("maximum", limits::REPLICAS);
    }
    autoscale.get("targetInFlight").set("minimum", 1);
    autoscale.get("targetUtilization").set("minimum", 1).set("maximum", 100);
    autoscale.rule_on(
        ".maxReplicas",
        "self.minReplicas <= self.maxReplicas",
        "must not be below minReplicas",
    );
}
