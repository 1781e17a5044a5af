//! What Berth knows of Longhorn, whose pods are the best-known ones to set `nodeName`.

use berth_core::model::taint::Taint;
use k8s_openapi::api::core::v1::Toleration;

use crate::snapshot::PodInfo;

/// Whether a pod or a template is part of Longhorn.
pub(crate) fn owns(pod: &PodInfo) -> bool {
    let is_its = |(key, value): (&String, &String)| {
        key.starts_with("longhorn.io/")
            || key == "app" && value.starts_with("longhorn-")
            || key == "app.kubernetes.io/name" && value == "longhorn"
    };
    pod.is_pinned_by_longhorn() || pod.labels().iter().any(is_its)
}

/// Whether this is the node agent that creates Longhorn's pinned pods.
pub(crate) fn is_manager(pod: &PodInfo) -> bool {
    pod.labels().get("app").is_some_and(|it| it == "longhorn-manager")
}

/// Whether Longhorn's volumes on a node depend on this pod.
pub(crate) fn serves_storage(pod: &PodInfo) -> bool {
    owns(pod) && (pod.is_pinned() || pod.is_daemon())
}

/// The `taint-toleration` setting that keeps what a pod tolerates, and adds `taints`.
pub(crate) fn setting<'a>(pod: &PodInfo, taints: impl IntoIterator<Item = &'a Taint>) -> String {
    let written = |it: &Toleration| {
        let [key, value, effect] =
            [&it.key, &it.value, &it.effect].map(|it| it.as_deref().unwrap_or_default());
        let equals = if value.is_empty() { "" } else { "=" };
        (!key.starts_with("node.kubernetes.io/")).then(|| format!("{key}{equals}{value}:{effect}"))
    };
    let mut all: Vec<_> = pod.tolerations().iter().filter_map(written).collect();
    for taint in taints.into_iter().map(Taint::to_string) {
        if !all.contains(&taint) {
            all.push(taint);
        }
    }
    all.join(";")
}

/// What must be done by hand before Longhorn's pods leave a node.
pub(crate) fn steps_before(namespace: &str, node: &str) -> [String; 2] {
    let (namespace, node) = (crate::shell::word(namespace), crate::shell::word(node));
    [
        format!(
            "# Move the replicas off {node}\nkubectl patch -n {namespace} nodes.longhorn.io {node} --type merge \\\n  \
             -p '{{\"spec\": {{\"allowScheduling\": false, \"evictionRequested\": true}}}}'"
        ),
        format!(
            "# Wait until this lists none\nkubectl get -n {namespace} replicas.longhorn.io -l longhornnode={node}"
        ),
    ]
}

/// And afterwards, if they have left for good.
pub(crate) fn step_after(namespace: &str, node: &str) -> String {
    let (namespace, node) = (crate::shell::word(namespace), crate::shell::word(node));
    format!(
        "# After the pods have gone, remove the node from Longhorn\nkubectl delete -n {namespace} nodes.longhorn.io {node}"
    )
}
