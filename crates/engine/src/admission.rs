//! The whole decision for a new pod or a template.

use crate::{
    Catalog, Profile,
    catalog::Namespace,
    finding::{Refusal, Warning},
    merge::{Binding, Context, merge},
    pod::Pod,
};

/// What becomes of a pod.
#[derive(Debug)]
pub struct Admission<'a> {
    /// The profiles that apply to it, in order.
    pub profiles: Vec<&'a Profile>,
    /// Profiles left out because the namespace's labels are not known.
    pub undecided: Vec<&'a Profile>,
    /// What its owner should know.
    pub warnings: Vec<Warning>,
    /// The pod as it should be created, or why it should not be.
    pub outcome: Result<Pod, Box<Refusal>>,
}

/// Finds a pod's profiles and applies them.
pub fn admit<'a>(
    catalog: &'a Catalog,
    pod: &Pod,
    namespace: Namespace,
    context: Context,
) -> Admission<'a> {
    let selection = catalog.select(pod, namespace);
    let mut warnings = selection.warnings;
    // Nothing fails closed for a node agent, which the cluster may need in order to recover.
    let broken = selection.broken.first().filter(|_| context.binding != Binding::DaemonSet);
    let outcome = match selection.refusal.or(broken.map(|it| Refusal::Broken(it.name().to_owned())))
    {
        Some(refusal) => Err(refusal.into()),
        None => merge(pod, &selection.profiles, context).map(|merged| {
            warnings.extend(merged.warnings);
            merged.pod
        }),
    };
    Admission { profiles: selection.profiles, undecided: selection.undecided, warnings, outcome }
}
