//! What makes a profile valid.
//!
//! These repeat the CRD's rules, for files and for objects stored under other rules, and add those
//! that a schema cannot express. The aim is that a valid profile never makes a valid pod invalid.

use std::{collections::BTreeSet, net::IpAddr};

use berth_api::{
    Duration,
    limits::{ENTRIES, SECONDS, TERMS},
    profile::{FailurePolicy, PlacementProfileSpec, Resources, Settings, Termination},
};
use k8s_openapi::{
    api::core::v1::{
        Affinity, NodeSelectorTerm, PodAffinityTerm, PodSecurityContext, Toleration,
        TopologySpreadConstraint, WeightedPodAffinityTerm,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use crate::{
    model::{
        quantity::{Amount, HUGE_PAGES, is_overcommittable},
        spec::{
            check::{ANY, Field, expression, keys_of, label_selector, labels},
            is_namespace_name, is_object_name,
        },
    },
    policy::load,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

pub(super) fn profile(root: &Field, name: &str, spec: &PlacementProfileSpec) {
    root.get("metadata").get("name").object_name(name);

    let at = root.get("spec");
    let namespaces = &spec.namespace_selector;
    label_selector(&at.get("namespaceSelector"), Some(namespaces));
    label_selector(&at.get("podSelector"), spec.pod_selector.as_ref());
    at.get("failurePolicy").require(
        spec.failure_policy == FailurePolicy::Ignore || keys_of(Some(namespaces)).next().is_some(),
        "Fail needs a namespaceSelector that is not empty, or an outage of Berth could stop pods \
         in every namespace",
    );
    settings(&at, &spec.settings);
    if let Some(load) = &spec.load {
        load::LoadRules::check(&at.get("load"), load);
    }
    if let Some(eviction) = &spec.eviction {
        let at = at.get("eviction").get("timeout");
        at.require(eviction.timeout >= Duration::from_secs(1), "must be at least 1s");
        at.require(eviction.timeout <= Duration::from_secs(SECONDS), "must be at most 168h");
    }
}

fn settings(at: &Field, settings: &Settings) {
    let mut seen = BTreeSet::new();
    at.get("pools").each(&settings.pools, TERMS, |at, name| {
        at.object_name(name);
        at.require(seen.insert(name), "must not be repeated");
    });
    at.get("allowOtherNodes")
        .require(!settings.allow_other_nodes || !settings.pools.is_empty(), "needs pools");
    at.get("tolerations").each(&settings.tolerations, ENTRIES, toleration);
    labels(&at.get("nodeSelector"), &settings.node_selector);
    affinity(&at.get("affinity"), &settings.affinity);

    let mut seen = BTreeSet::new();
    let constraints = &settings.topology_spread_constraints;
    at.get("topologySpreadConstraints").each(constraints, TERMS, |at, constraint| {
        let is_new = seen.insert((&constraint.topology_key, &constraint.when_unsatisfiable));
        at.require(
            is_new,
            "repeats the topologyKey and whenUnsatisfiable of an earlier constraint",
        );
        spread_constraint(at, constraint);
    });

    for (field, name) in [
        ("schedulerName", &settings.scheduler_name),
        ("priorityClassName", &settings.priority_class_name),
        ("runtimeClassName", &settings.runtime_class_name),
    ] {
        if !name.is_empty() {
            at.get(field).object_name(name);
        }
    }
    security_context(&at.get("podSecurityContext"), &settings.pod_security_context);
    dns(at, settings);
    resources(&at.get("resources"), &settings.resources);
    if let Some(settings) = &settings.termination {
        termination(&at.get("termination"), settings);
    }
}

fn toleration(at: &Field, toleration: &Toleration) {
    let exists = toleration.operator.as_deref() == Some("Exists");
    let value = toleration.value.as_deref().unwrap_or_default();
    let effect = toleration.effect.as_deref();
    match toleration.key.as_deref().unwrap_or_default() {
        "" => at.get("operator").require(exists, "must be Exists when key is empty"),
        key => at.get("key").label_key(key),
    }
    at.get("operator").one_of(toleration.operator.as_deref(), &["", "Equal", "Exists"]);
    at.get("value").label_value(value);
    at.get("value").require(!exists || value.is_empty(), "must be empty when operator is Exists");
    at.get("effect").one_of(effect, &["", "NoSchedule", "PreferNoSchedule", "NoExecute"]);
    at.get("tolerationSeconds").require(
        toleration.toleration_seconds.is_none() || effect == Some("NoExecute"),
        "needs effect NoExecute",
    );
}

fn affinity(at: &Field, affinity: &Affinity) {
    if let Some(nodes) = &affinity.node_affinity {
        let at = at.get("nodeAffinity");
        if let Some(required) = &nodes.required_during_scheduling_ignored_during_execution {
            let at = at.get(REQUIRED).get("nodeSelectorTerms");
            at.require(!required.node_selector_terms.is_empty(), "must have at least one term");
            at.each(&required.node_selector_terms, TERMS, node_term);
        }
        let preferred = nodes.preferred_during_scheduling_ignored_during_execution.iter().flatten();
        at.get(PREFERRED).each(preferred, TERMS, |at, each| {
            at.get("weight").within(Some(each.weight), 1..=100);
            node_term(&at.get("preference"), &each.preference);
        });
    }
    if let Some(pods) = &affinity.pod_affinity {
        pod_affinity(
            &at.get("podAffinity"),
            pods.required_during_scheduling_ignored_during_execution.as_deref(),
            pods.preferred_during_scheduling_ignored_during_execution.as_deref(),
        );
    }
    if let Some(pods) = &affinity.pod_anti_affinity {
        pod_affinity(
            &at.get("podAntiAffinity"),
            pods.required_during_scheduling_ignored_during_execution.as_deref(),
            pods.preferred_during_scheduling_ignored_during_execution.as_deref(),
        );
    }
}

fn node_term(at: &Field, term: &NodeSelectorTerm) {
    let expressions = term.match_expressions.as_deref().unwrap_or_default();
    let fields = term.match_fields.as_deref().unwrap_or_default();
    at.require(
        !expressions.is_empty() || !fields.is_empty(),
        "needs matchExpressions or matchFields, since an empty term matches no node",
    );
    at.get("matchExpressions").each(expressions, ENTRIES, |at, each| {
        let operators = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
        expression(at, &each.key, &each.operator, each.values.as_deref(), &operators);
    });
    at.get("matchFields").each(fields, ENTRIES, |at, each| {
        at.get("key").one_of(Some(&each.key), &["metadata.name"]);
        at.get("operator").one_of(Some(&each.operator), &["In", "NotIn"]);
        let is_one_node = matches!(each.values.as_deref(), Some([name]) if is_object_name(name));
        at.get("values").require(is_one_node, "must be one node name");
    });
}

fn pod_affinity(
    at: &Field,
    required: Option<&[PodAffinityTerm]>,
    preferred: Option<&[WeightedPodAffinityTerm]>,
) {
    at.get(REQUIRED).each(required.unwrap_or_default(), TERMS, pod_term);
    at.get(PREFERRED).each(preferred.unwrap_or_default(), TERMS, |at, each| {
        at.get("weight").within(Some(each.weight), 1..=100);
        pod_term(&at.get("podAffinityTerm"), &each.pod_affinity_term);
    });
}

fn pod_term(at: &Field, term: &PodAffinityTerm) {
    let selector = term.label_selector.as_ref();
    at.get("topologyKey").label_key(&term.topology_key);
    label_selector(&at.get("labelSelector"), selector);
    label_selector(&at.get("namespaceSelector"), term.namespace_selector.as_ref());
    at.get("namespaces").each(term.namespaces.iter().flatten(), ANY, |at, name| {
        let holds = is_namespace_name(name);
        at.require(holds, format_args!("must be a namespace's name, not {name:?}"));
    });
    let matched = term.match_label_keys.as_deref().unwrap_or_default();
    let mismatched = term.mismatch_label_keys.as_deref().unwrap_or_default();
    at.get("labelSelector").require(
        selector.is_some() || matched.is_empty() && mismatched.is_empty(),
        "is needed with matchLabelKeys and mismatchLabelKeys",
    );
    match_label_keys(at, matched, selector);
    at.get("mismatchLabelKeys").each(mismatched, ANY, |at, key| {
        at.label_key(key);
        at.require(!matched.contains(key), "must not be in matchLabelKeys too");
    });
}

fn match_label_keys(at: &Field, keys: &[String], selector: Option<&LabelSelector>) {
    let mut seen: BTreeSet<_> = keys_of(selector).collect();
    at.get("matchLabelKeys").each(keys, ANY, |at, key| {
        at.label_key(key);
        at.require(seen.insert(key), "must not be repeated, here or in labelSelector");
    });
}

fn spread_constraint(at: &Field, constraint: &TopologySpreadConstraint) {
    let action = constraint.when_unsatisfiable.as_str();
    let selector = constraint.label_selector.as_ref();
    at.get("maxSkew").within(Some(constraint.max_skew), 1..=i32::MAX);
    at.get("topologyKey").label_key(&constraint.topology_key);
    at.get("whenUnsatisfiable").one_of(Some(action), &["DoNotSchedule", "ScheduleAnyway"]);
    at.get("minDomains").within(constraint.min_domains, 1..=i32::MAX);
    at.get("minDomains").require(
        constraint.min_domains.is_none() || action == "DoNotSchedule",
        "needs whenUnsatisfiable DoNotSchedule",
    );
    let policies = ["Honor", "Ignore"];
    at.get("nodeAffinityPolicy").one_of(constraint.node_affinity_policy.as_deref(), &policies);
    at.get("nodeTaintsPolicy").one_of(constraint.node_taints_policy.as_deref(), &policies);
    label_selector(&at.get("labelSelector"), selector);
    match_label_keys(at, constraint.match_label_keys.as_deref().unwrap_or_default(), selector);
}

fn security_context(at: &Field, context: &PodSecurityContext) {
    at.get("runAsUser").within(context.run_as_user, 0..=i32::MAX);
    at.get("runAsGroup").within(context.run_as_group, 0..=i32::MAX);
    at.get("fsGroup").within(context.fs_group, 0..=i32::MAX);
    let groups = context.supplemental_groups.iter().flatten();
    at.get("supplementalGroups").each(groups, ANY, |at, id| at.within(Some(*id), 0..=i32::MAX));
    for (field, value, allowed) in [
        ("fsGroupChangePolicy", &context.fs_group_change_policy, ["OnRootMismatch", "Always"]),
        ("supplementalGroupsPolicy", &context.supplemental_groups_policy, ["Merge", "Strict"]),
        ("seLinuxChangePolicy", &context.se_linux_change_policy, ["MountOption", "Recursive"]),
    ] {
        at.get(field).one_of(value.as_deref(), &allowed);
    }
    let confinement = |at: Field, kind: &str, file: Option<&String>| {
        at.get("type").one_of(Some(kind), &["RuntimeDefault", "Localhost", "Unconfined"]);
        at.get("localhostProfile").require(
            file.is_some() == (kind == "Localhost"),
            "must be set when type is Localhost, and only then",
        );
    };
    if let Some(profile) = &context.seccomp_profile {
        confinement(at.get("seccompProfile"), &profile.type_, profile.localhost_profile.as_ref());
    }
    if let Some(profile) = &context.app_armor_profile {
        confinement(at.get("appArmorProfile"), &profile.type_, profile.localhost_profile.as_ref());
    }
    let mut seen = BTreeSet::new();
    at.get("sysctls").each(context.sysctls.iter().flatten(), ANY, |at, sysctl| {
        let is_name = is_object_name(&sysctl.name.replace('/', ".").replace('_', "-"));
        at.get("name").require(is_name, "must be a sysctl, such as net.core.somaxconn");
        at.get("name").require(seen.insert(&sysctl.name), "must not be repeated");
    });
}

fn dns(at: &Field, settings: &Settings) {
    let config = &settings.dns_config;
    let servers = config.nameservers.as_deref().unwrap_or_default();
    let policies = ["", "ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];
    at.get("dnsPolicy").one_of(Some(&settings.dns_policy), &policies);
    at.get("dnsPolicy").require(
        settings.dns_policy != "None" || !servers.is_empty(),
        "None needs at least one entry in dnsConfig.nameservers",
    );
    let at = at.get("dnsConfig");
    at.get("nameservers").each(servers, 3, |at, server| {
        let holds = server.parse::<IpAddr>().is_ok();
        at.require(holds, format_args!("must be an IP address, not {server:?}"));
    });
    at.get("searches").each(config.searches.iter().flatten(), 32, |at, search| {
        // Unlike other names, a search domain may have underscores and a final dot.
        let domain = search.strip_suffix('.').unwrap_or(search).replace('_', "x");
        let holds = search == "." || is_object_name(&domain);
        at.require(holds, format_args!("must be a domain, not {search:?}"));
    });
    at.get("options").each(config.options.iter().flatten(), ANY, |at, option| {
        let is_named = option.name.as_deref().is_some_and(|name| !name.is_empty());
        at.get("name").require(is_named, "must not be empty");
    });
}

fn resources(at: &Field, resources: &Resources) {
    for (side, values) in [("requests", &resources.requests), ("limits", &resources.limits)] {
        at.get(side).at_most(values.len(), ENTRIES);
        for (name, quantity) in values {
            let at = at.get(side).get(name);
            let page_size =
                name.strip_prefix(HUGE_PAGES).and_then(|size| size.parse::<Amount>().ok());
            let is_standard = matches!(name.as_str(), "cpu" | "memory" | "ephemeral-storage")
                || page_size.is_some();
            at.require(
                is_standard || name.contains('/'),
                "must be cpu, memory, ephemeral-storage, hugepages-SIZE or a name such as \
                 example.com/gpu",
            );
            at.label_key(name);
            let unit = page_size.unwrap_or(Amount::ONE);
            let of_pages = if page_size.is_some() { " of pages" } else { "" };
            match quantity.0.parse::<Amount>() {
                Ok(amount) => at.require(
                    is_overcommittable(name) || amount.is_multiple_of(unit),
                    format_args!("must be a whole number{of_pages}"),
                ),
                Err(error) => at.require(false, error),
            }
        }
    }
    for (name, request) in &resources.requests {
        let at = at.get("requests").get(name);
        let limit = resources.limits.get(name).and_then(|limit| limit.0.parse::<Amount>().ok());
        let Ok(request) = request.0.parse::<Amount>() else { continue };
        if is_overcommittable(name) {
            at.require(limit.is_none_or(|limit| request <= limit), "must not be above its limit");
        } else {
            at.require(limit == Some(request), "needs an equal limit");
        }
    }
}

fn termination(at: &Field, termination: &Termination) {
    if let Some(name) = &termination.longest_request_env {
        let at = at.get("longestRequestEnv");
        let is_name = (1..=253).contains(&name.len())
            && name.chars().all(|c| (' '..='~').contains(&c) && c != '=');
        at.require(is_name, "must be the name of an environment variable");
        at.require(
            termination.preset.is_none(),
            "cannot be combined with preset: keep one of them",
        );
    }
    let max = Some(termination.max_grace_period);
    for (field, value) in [
        ("longestRequest", termination.longest_request),
        ("preStopDelay", termination.pre_stop_delay),
        ("maxGracePeriod", max),
    ] {
        at.get(field).require(value <= Some(Duration::from_secs(SECONDS)), "must be at most 168h");
    }
    // The API server refuses a pod that sleeps for longer than its grace period.
    at.get("preStopDelay")
        .require(termination.pre_stop_delay <= max, "must not be longer than maxGracePeriod");
}
