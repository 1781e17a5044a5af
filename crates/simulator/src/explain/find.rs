//! From what a user names to the objects that it means.

use berth_core::model::{
    custom_workload::KNATIVE_GROUP,
    kind::{Kind, ObjectId},
    text,
};

use crate::snapshot::{Needs, NotFound, Owner, Phase, Snapshot};

/// The objects that a user means. With no name that is every one, or every pod with no node.
pub fn find(
    snapshot: &Snapshot,
    kind: Kind,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Result<Vec<ObjectId>, NotFound> {
    if kind == Kind::Node {
        return find_nodes(snapshot, name);
    }
    let pods =
        snapshot.pods().filter(|pod| kind == Kind::Pod && (name.is_some() || pod.is_waiting()));
    let pods = pods.map(|it| (&*it.namespace, &*it.name));
    let workloads = snapshot.workloads.keys().filter(|id| id.kind == kind);
    let all = pods.chain(workloads.map(|it| (&*it.namespace, &*it.name)));
    let here = all.clone().filter(|it| namespace.is_none_or(|wanted| wanted == it.0));
    let found = here.clone().filter(|it| name.is_none_or(|wanted| wanted == it.1));
    let found: Vec<_> =
        found.map(|(namespace, name)| ObjectId::new(kind, namespace, name)).collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let gap = snapshot.gap(kind).map(|why| NotFound::KindUnread { kind, why });
    let Some(name) = name else {
        // Some that are here may have a node and be unable to start.
        let has_some =
            kind == Kind::Pod && namespace.is_some_and(|it| !snapshot.pods_in(it).is_empty());
        return gap.filter(|_| !has_some).map_or(Ok(found), Err);
    };
    let mut hint = match all.clone().find(|it| it.1 == name) {
        Some((other, _)) => format!("; did you mean -n {other}?"),
        None => text::suggestion(name, here.map(|it| it.1)),
    };
    if hint.is_empty() {
        snapshot.check_namespace(namespace)?;
        gap.map_or(Ok(()), Err)?;
        hint = kind.where_to_look();
    }
    let place = namespace.map_or("any namespace".to_owned(), |it| format!("namespace {it}"));
    Err(NotFound::InNamespace { kind, name: name.to_owned(), place, hint })
}

fn find_nodes(snapshot: &Snapshot, name: Option<&str>) -> Result<Vec<ObjectId>, NotFound> {
    let names = snapshot.nodes.keys().map(String::as_str);
    let found = names.clone().filter(|it| name.is_none_or(|wanted| wanted == *it));
    let found: Vec<_> = found.map(|it| ObjectId::new(Kind::Node, "", it)).collect();
    match (name, snapshot.gap(Kind::Node)) {
        _ if !found.is_empty() => Ok(found),
        (Some(name), _) => Err(snapshot.not_found(Kind::Node, name, names)),
        (None, Some(why)) => Err(NotFound::KindUnread { kind: Kind::Node, why }),
        (None, None) => Ok(found),
    }
}

/// The workloads of a custom kind, which is written as for kubectl: `rollout`, `ksvc`, `rollouts.argoproj.io`.
pub fn find_custom(
    snapshot: &Snapshot,
    written: &str,
    namespace: Option<&str>,
    name: Option<&str>,
) -> Vec<ObjectId> {
    let written = written.to_lowercase();
    let (word, group) = match written.split_once('.').unwrap_or((&written, "")) {
        ("ksvc" | "kservice", _) => ("service", KNATIVE_GROUP),
        ("ro", _) => ("rollout", "argoproj.io"),
        parts => parts,
    };
    let is_meant = |id: &&ObjectId| {
        let plural = word.strip_prefix(&id.kind_name().to_lowercase());
        id.kind == Kind::Custom
            && matches!(plural, Some("" | "s" | "es"))
            && (group.is_empty() || group.ends_with(Owner::of_id(id).group()))
            && namespace.is_none_or(|it| it == id.namespace)
            && name.is_none_or(|it| it == id.name)
    };
    snapshot.workloads.keys().filter(is_meant).cloned().collect()
}

/// What must be read in order to tell which pods in a namespace, or in all, cannot start.
pub fn needs_of_starting_pods(snapshot: &Snapshot, namespace: Option<&str>) -> Needs {
    let pods = namespace.map_or(&snapshot.pods[..], |it| snapshot.pods_in(it));
    let starting: Vec<_> =
        pods.iter().filter(|it| it.phase == Phase::Pending).map(|it| it.id()).collect();
    snapshot.needs_of(&starting)
}
