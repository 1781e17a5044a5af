//! The pod that needs a fix, and the way that a change reaches it.

use std::sync::Arc;

use berth_api::API_VERSION;
use berth_core::{
    admission::merge::FUNCTION_LABEL,
    model::{
        custom_workload::KNATIVE_GROUP,
        field_path::{FieldPath, PathSegment},
        kind::{Kind, ObjectId},
        namespace::NAMESPACE_NAME_LABEL,
        text::count,
    },
    policy::profile::Profile,
};
use k8s_openapi::api::core::v1::Toleration;
use serde_json::{Value, json};

use super::{Fix, change::patch_command, patch};
use crate::{
    apiserver::ApiServer,
    filters::{ClusterState, PreFilterState},
    replacement::daemon_node,
    shell::{word, yaml},
    snapshot::{Owner, PodInfo, Rollout, Snapshot, Workload, WrittenSpec},
};

pub(in crate::explain) struct FixTarget<'a> {
    /// The pod that is waiting, unless there is none yet.
    stored: Option<&'a PodInfo>,
    /// The workload whose template can be changed, if there is one.
    workload: Option<&'a Workload>,
    /// What a change is made to: that workload's template, or else the pod itself.
    pub(in crate::explain) template: PodInfo,
    /// The object of a custom kind that would undo a change to the template.
    owner: Option<Arc<Owner>>,
    snapshot: &'a Snapshot,
}

impl<'a> FixTarget<'a> {
    pub(in crate::explain) fn waiting(pod: &'a PodInfo, snapshot: &'a Snapshot) -> Self {
        // A Job's template cannot be changed, and a CronJob's is for its next Job.
        let owner = snapshot.custom_owner(pod);
        let workload = snapshot
            .top_workload(pod)
            .or_else(|| snapshot.owner_of(pod).filter(|_| owner.is_some()))
            .filter(|it| !matches!(it.id.kind, Kind::Job | Kind::CronJob));
        let template = match workload {
            Some(workload) => PodInfo {
                name: pod.name.clone(),
                volumes: pod.volumes.clone(),
                ..snapshot.new_pod(workload, 0)
            },
            None => pod.clone(),
        };
        Self { stored: Some(pod), workload, template, owner, snapshot }
    }

    pub(in crate::explain) fn without_pod(
        workload: &'a Workload,
        template: PodInfo,
        snapshot: &'a Snapshot,
    ) -> Self {
        Self {
            stored: None,
            workload: Some(workload),
            owner: snapshot.custom_owner(&template),
            template,
            snapshot,
        }
    }

    /// The pod that the scheduler would see, if its spec were `draft`.
    pub(in crate::explain) fn edited_pod(
        &self,
        draft: &WrittenSpec,
        api_server: &ApiServer,
        state: &ClusterState,
    ) -> Option<PodInfo> {
        let mut pod =
            self.admitted_pod(Some(&self.template.with_spec(draft.clone())), api_server, state)?;
        // The DaemonSet controller ties each of its pods to a node.
        if let Some(stored) = self.stored.filter(|it| it.is_daemon()) {
            pod.node = daemon_node(stored, state).map(|it| it.node.name().into());
        }
        Some(pod)
    }

    /// The pod that the scheduler would see, given the template as `edited`.
    pub(super) fn admitted_pod(
        &self,
        edited: Option<&PodInfo>,
        api_server: &ApiServer,
        state: &ClusterState,
    ) -> Option<PodInfo> {
        match (edited, self.stored) {
            (None, Some(stored)) => Some(stored.clone()),
            (Some(edited), _) if self.can_change_in_place(&edited.spec.written) => {
                Some(edited.clone())
            }
            _ => {
                let template = edited.unwrap_or(&self.template);
                // Gates in the template are the user's to remove, and others would be added again.
                let gates = |pod: &PodInfo| {
                    pod.spec.written.rest.scheduling_gates.clone().unwrap_or_default()
                };
                let mut added = self.workload.and(self.stored).map(gates).unwrap_or_default();
                added.retain(|it| !gates(&self.template).contains(it));
                let mut template = template.clone();
                if !added.is_empty() {
                    let mut draft = template.spec.written.clone();
                    draft.rest.scheduling_gates.get_or_insert_default().append(&mut added);
                    template = template.with_spec(draft);
                }
                let node = state.node_of(&template).map(|it| &*it.node);
                api_server.create(&template, node).ok().map(|(pod, _)| pod)
            }
        }
    }

    /// The tolerations that `draft` adds, if it changes nothing else.
    fn added_tolerations<'d>(&self, draft: &'d WrittenSpec) -> Option<&'d [Toleration]> {
        let before = &self.template.spec.written;
        let mut without = draft.clone();
        without.placement.tolerations.clone_from(&before.placement.tolerations);
        let all = draft.placement.tolerations.as_deref().unwrap_or_default();
        if without == *before { all.strip_prefix(self.template.tolerations()) } else { None }
    }

    /// An existing pod can gain tolerations and lose gates, and nothing else that matters here.
    fn can_change_in_place(&self, draft: &WrittenSpec) -> bool {
        let mut gated = draft.clone();
        gated.rest.scheduling_gates.clone_from(&self.template.spec.written.rest.scheduling_gates);
        self.workload.is_none()
            && self.stored.is_some_and(|it| it.node.is_none())
            && self.added_tolerations(&gated).is_some()
    }

    /// A DaemonSet's pod is for one node only.
    pub(super) fn could_go_to(&self, node: usize, state: &ClusterState) -> bool {
        let own = self.stored.filter(|it| it.is_daemon()).and_then(|pod| daemon_node(pod, state));
        own.is_none_or(|it| it.index == node)
    }

    pub(super) fn count_feasible(&self, pod: &PodInfo, state: &ClusterState) -> usize {
        let filters = PreFilterState::new(pod, state);
        let nodes = state.nodes().iter().filter(|it| self.could_go_to(it.index, state));
        nodes.filter(|it| filters.reasons(it).is_empty()).count()
    }

    fn delete(&self) -> Option<String> {
        let pod = self.stored?;
        Some(format!("kubectl delete pod {} -n {}", word(&pod.name), word(&pod.namespace)))
    }

    /// Starting again, for a pod that is older than its template or its profiles.
    pub(super) fn restart(&self, state: &ClusterState, api_server: &ApiServer) -> Option<Fix> {
        let stored = self.stored?;
        let (new, _) = api_server.create(&state.snapshot.successor(stored), None).ok()?;
        // Any other difference may be the work of a webhook, which would do the same again.
        let is_behind_profiles =
            !api_server.is_uninstalled() && !new.applied_profiles().eq(stored.applied_profiles());
        let is_behind_template = self.workload.is_some_and(|it| it.id.kind != Kind::Deployment)
            && api_server.other_webhooks().next().is_none();
        if !is_behind_profiles && !is_behind_template {
            return None;
        }
        let fit = Some(self.count_feasible(&new, state)).filter(|it| *it > 0)?;
        let (what, commands) = match stored.owner {
            Some(_) => ("delete the pod", Vec::from_iter(self.delete())),
            None => ("create the pod again", Vec::new()),
        };
        Some(Fix::new(&format!("{what}, since a new one would get what it lacks"), commands, fit))
    }

    /// Adds to a fix the patch that changes the spec to `draft`, if anything changes.
    pub(in crate::explain) fn with_patch(
        &self,
        mut fix: Fix,
        draft: Option<&WrittenSpec>,
        unpins: bool,
    ) -> Fix {
        let before = &self.template.spec.written;
        let Some(draft) = draft.or(unpins.then_some(before)) else { return fix };
        let id = self.workload.map_or_else(|| self.template.id(), |it| it.id.clone());
        if let Some(owner) = &self.owner {
            return self.through_owner(fix, owner, &id, |path| {
                patch::between(path, before, draft, unpins)
            });
        }
        let patch = patch::between(&id.template_path(), before, draft, unpins);
        let can_patch = match self.workload {
            Some(it) => {
                !it.is_proposed
                    && id.kind != Kind::Job
                    && (it.rollout != Rollout::Never || id.kind != Kind::Deployment)
            }
            None => self.can_change_in_place(draft),
        };
        if can_patch {
            fix.commands.push(patch_command(
                &id.kind.to_string(),
                &id.namespace,
                &id.name,
                "",
                &patch,
            ));
            if self.workload.is_some_and(|it| it.rollout != Rollout::Never) {
                fix.side_effects.extend(self.restarts());
            }
            // A StatefulSet waits for its Pending pod before it would replace it.
            let keeps_it =
                |it: &Workload| it.rollout == Rollout::Never || id.kind == Kind::StatefulSet;
            if self.workload.is_some_and(keeps_it) {
                fix.commands.extend(self.delete());
            }
        } else {
            fix.edit = Some(yaml(&patch));
        }
        Fix { patch: Some(patch), ..fix }
    }

    /// What a change to the template does to the pods that run.
    fn restarts(&self) -> Option<String> {
        let running =
            self.snapshot.siblings(&self.template).iter().filter(|it| it.is_ready()).count();
        (running > 0)
            .then(|| format!("The rollout replaces its {}.", count(running, "running pod")))
    }

    /// Makes a fix to the object of a custom kind that writes the template.
    fn through_owner(
        &self,
        mut fix: Fix,
        owner: &Owner,
        id: &ObjectId,
        patch_at: impl Fn(&FieldPath) -> Value,
    ) -> Fix {
        let is_proposed =
            self.workload.is_some_and(|it| it.is_proposed && it.id.kind == Kind::Custom);
        let is_knative = owner.group() == KNATIVE_GROUP && owner.kind == "Service";
        // With workloadRef, a Rollout takes its template from a Deployment that is scaled to zero.
        let lends_template = |it: &Workload| {
            let mut labels = it.template.labels().iter();
            it.id.kind == Kind::Deployment
                && it.id.namespace == id.namespace
                && it.replicas == 0
                && labels.all(|(key, value)| self.template.labels().get(key) == Some(value))
        };
        let is_rollout = owner.group() == "argoproj.io"
            && owner.kind == "Rollout"
            && !self.snapshot.workloads.values().any(lends_template);
        let at = match (is_proposed, is_knative || is_rollout) {
            (true, _) => id.template_path(),
            (_, true) => FieldPath::of(Kind::Custom.template_path()),
            _ => FieldPath::default(),
        };
        let patch = patch_at(&at);
        if !is_proposed && (is_knative || is_rollout) && !patch::merges_lists(&patch) {
            let resource = format!("{}.{}", owner.kind.to_lowercase(), owner.group());
            fix.commands.push(patch_command(
                &resource,
                &id.namespace,
                &owner.name,
                "--type merge ",
                &patch,
            ));
        } else {
            let is_in_list = at.steps().iter().any(|it| matches!(it, PathSegment::Index(_)));
            fix.edit = Some(yaml(&patch));
            fix.edit_hint = Some(match at.steps() {
                [] => format!(
                    "{owner} writes the pod, and would undo a patch. Make this change in it"
                ),
                _ if is_in_list => format!("Merge this into {at} of {owner}"),
                _ => format!("Merge this into the manifest of {owner}"),
            });
        }
        if is_knative {
            fix.side_effects.push("Knative accepts tolerations, selectors and affinity only with its kubernetes.podspec feature flags.".to_owned());
        }
        fix.side_effects.extend(self.restarts());
        Fix {
            summary: format!("{}, in {owner}", fix.summary),
            owner: Some(owner.to_string()),
            patch: Some(patch),
            ..fix
        }
    }

    /// The same tolerations from a profile, for a function, whose platform would undo a patch.
    pub(super) fn profile_fix(
        &self,
        says: &str,
        draft: &WrittenSpec,
        state: &ClusterState,
        api_server: &ApiServer,
    ) -> Option<Fix> {
        let function = self.template.labels().get(FUNCTION_LABEL)?;
        let name = format!("{function}-tolerations");
        let mut policies = api_server.policies().clone();
        if api_server.is_uninstalled() || policies.profiles.contains_key(&name) {
            return None;
        }
        let tolerations = self.added_tolerations(draft)?;
        let spec = json!({
            "namespaceSelector": {"matchLabels": {NAMESPACE_NAME_LABEL: &*self.template.namespace}},
            "podSelector": {"matchLabels": {FUNCTION_LABEL: function}},
            "tolerations": patch::tidied(&json!(tolerations)),
        });
        let profile = Profile::from_json(&name, &spec).ok()?;
        policies.profiles.insert(name.clone(), Some(Arc::new(profile)));
        let after = ApiServer::new(state.snapshot, policies);
        let (new, _) = after.create(&self.template, None).ok()?;
        let fit = Some(self.count_feasible(&new, state)).filter(|it| *it > 0)?;

        let manifest = json!({"apiVersion": API_VERSION, "kind": "PlacementProfile", "metadata": {"name": name}, "spec": spec});
        let manifest = word(&format!("\n{}\n", yaml(&manifest)));
        let mut commands = vec![format!("echo {manifest} | kubectl apply -f -")];
        if self.stored.is_some_and(|pod| after.repaired(pod).is_none()) {
            let name = word(&name);
            commands.push(format!("kubectl wait --for condition=Ready placementprofile {name}"));
            // The operator may have replaced it by then.
            commands.extend(self.delete().map(|it| it + " --ignore-not-found"));
        }
        Some(Fix::new(
            &format!("{says} with a PlacementProfile, which survives a redeploy"),
            commands,
            fit,
        ))
    }
}
