//! Giving Pending pods their missing tolerations, in place.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Instant,
};

use berth_cluster::{ApiError, Attempt, write};
use futures::{StreamExt, stream};
use kube::Api;
use tracing::{info, warn};

use super::{
    CONCURRENCY,
    survey::Survey,
    workloads::{StoredPod, Waiting},
};
use crate::{
    backoff::Retry,
    events::{self, Notice, Severity},
    metrics::Write,
    run::Shared,
};

/// The most pods written in one round, so that status is not held up by a long queue.
const PER_ROUND: usize = 200;

pub(super) struct Repair {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) pod: Arc<Waiting>,
    pub(super) profiles: Vec<String>,
    pub(super) patch: json_patch::Patch,
}

/// Remembers which pods the API server would not let Berth change, by UID.
#[derive(Default)]
pub(super) struct Repairer(HashMap<String, Failure>);

struct Failure {
    message: String,
    retry: Retry,
}

impl Repairer {
    /// Makes the repairs that are due, and adds those that failed to their profiles' warnings.
    pub(super) async fn repair(&mut self, shared: &Shared, survey: &mut Survey) {
        let wanted: HashSet<_> = survey.repairs.iter().map(|repair| &repair.pod.uid).collect();
        self.0.retain(|uid, _| wanted.contains(uid));

        let is_due =
            |it: &&Repair| self.0.get(&it.pod.uid).is_none_or(|it| it.retry.at <= Instant::now());
        let attempts: Vec<_> = survey
            .repairs
            .iter()
            .filter(is_due)
            .take(PER_ROUND)
            .map(|it| apply(shared, it))
            .collect();
        let results: Vec<_> = stream::iter(attempts).buffer_unordered(CONCURRENCY).collect().await;
        for (repair, result) in results {
            let earlier = self.0.remove(&repair.pod.uid);
            // A pod that has changed or gone is looked at again when the cache shows that.
            if let Some(error) = result.err().filter(|error| !error.is_outdated()) {
                warn!("{error}; retrying");
                let reason = error.detail().replace(&format!(" \"{}\"", repair.name), "");
                let message = format!(
                    "its tolerations cannot be added in place, so recreate the pod: {reason}"
                );
                let retry = Retry::after(earlier.map(|it| it.retry));
                self.0.insert(repair.pod.uid.clone(), Failure { message, retry });
            }
        }

        for repair in &survey.repairs {
            let Some(failure) = self.0.get(&repair.pod.uid) else { continue };
            let pod = format!("{}/{}", repair.namespace, repair.name);
            for profile in &repair.profiles {
                survey
                    .tallies
                    .entry(profile.clone())
                    .or_default()
                    .add_warning(&pod, &failure.message);
            }
        }
    }

    /// When the next failed repair is due again.
    pub(super) fn next_retry(&self) -> Option<Instant> {
        self.0.values().map(|failure| failure.retry.at).min()
    }
}

async fn apply<'a>(shared: &Shared, repair: &'a Repair) -> (&'a Repair, Result<(), ApiError>) {
    let Repair { namespace, name, pod, .. } = repair;
    let api = Api::<StoredPod>::namespaced(shared.client.clone(), namespace);
    let patched = api
        .patch(name, &write::patch_params(), &write::at_version(&pod.version, repair.patch.clone()))
        .await;
    let result = shared
        .metrics
        .wrote(Write::Repair, patched)
        .to(format_args!("add tolerations to pod {namespace}/{name}"));
    if result.is_ok() {
        let profiles = repair.profiles.join(", ");
        info!(namespace, pod = name, profiles, "added tolerations to a Pending pod");
        let regarding = events::reference("v1", "Pod", &format!("{namespace}/{name}"), &pod.uid);
        let note = format!(
            "Added the tolerations of PlacementProfile {profiles} while the pod was Pending"
        );
        events::publish(
            shared,
            &regarding,
            Notice::new(Severity::Normal, "TolerationsAdded", note),
        )
        .await;
    }
    (repair, result.map(drop))
}
