//! The whole decision for a new pod or a template.

use crate::{
    Catalog, Profile,
    access::{self, Fence},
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
    /// The pools that it was kept off.
    pub fences: Vec<Fence>,
    /// The pod as it should be created, or why it should not be.
    pub outcome: Result<Pod, Box<Refusal>>,
}

impl Admission<'_> {
    /// The fences and the warnings, as text.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.fences.iter().map(Fence::to_string).chain(self.warnings.iter().map(Warning::to_string))
    }
}

/// Finds a pod's profiles, applies them, and keeps the pod off pools that are closed to it.
pub fn admit<'a>(
    catalog: &'a Catalog,
    pod: &Pod,
    namespace: Namespace,
    context: Context,
) -> Admission<'a> {
    let selection = catalog.select(pod, namespace, context.binding);
    let (mut warnings, mut fences) = (selection.warnings, Vec::new());
    // Nothing fails closed for a node agent, which the cluster may need in order to recover.
    let blocked =
        selection.blocked.into_iter().next().filter(|_| context.binding != Binding::DaemonSet);
    let outcome = match selection.refusal.or(blocked) {
        Some(refusal) => Err(refusal.into()),
        None => merge(pod, &selection.profiles, context).map(|mut merged| {
            warnings.extend(merged.warnings);
            fences = access::fence(&mut merged.pod, catalog.policies(), namespace, context.binding);
            merged.pod
        }),
    };
    Admission {
        profiles: selection.profiles,
        undecided: selection.undecided,
        warnings,
        fences,
        outcome,
    }
}
