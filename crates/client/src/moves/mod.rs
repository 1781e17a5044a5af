//! The mover, which `berth drain`, `berth evict`, `berth cleanup` and the operator share. It reads a
//! workload, has [`next_step`] decide, makes that write, and reads again.

mod read;
mod spares;

use berth_core::{
    eviction::{
        Intent, MoveState, NoSurge, Step, Waiting, Workload, Write, next_step,
        replacement::{mark, unmark},
        request::allow,
    },
    model::kind::Kind,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, Patch, Preconditions},
    core::Request,
};
use serde_json::Value;

use self::read::Reading;
use crate::{
    ApiError, Attempt,
    disruption::{self, Eviction, Target},
    list::path,
    write,
};

pub use spares::{Spare, spares};

/// More than any move needs at a stretch, unless others keep changing its pods.
const MAX_WRITES: usize = 8;

/// A pod that is to move. It may have gone already.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Move {
    /// Its namespace.
    pub namespace: String,
    /// Its UID.
    pub uid: String,
    /// The kind and the name of its controller.
    pub controller: (Kind, String),
}

/// What a call of [`Move::advance`] came to.
#[derive(Debug)]
pub struct Progress {
    /// The writes that the API server accepted, in order.
    pub written: Vec<Write>,
    /// What was last asked of the move, and where it now stands.
    pub outcome: Result<(Intent, MoveState), ApiError>,
}

/// What became of one write.
enum Written {
    Accepted,
    /// The object had changed since it was read.
    Outdated,
    /// The replacement was not admitted.
    Refused(String),
    /// The eviction has to wait.
    Held(String),
}

impl Move {
    /// Makes every write that is due, and does not wait. A new replacement records `expires`.
    pub async fn advance(
        &self,
        client: &Client,
        intent: impl Fn(&Workload) -> Intent,
        clock: fn() -> Timestamp,
        expires: Timestamp,
    ) -> Progress {
        let mut written = Vec::new();
        let outcome = self.write_what_is_due(client, intent, clock, expires, &mut written).await;
        Progress { written, outcome }
    }

    async fn write_what_is_due(
        &self,
        client: &Client,
        intent: impl Fn(&Workload) -> Intent,
        clock: fn() -> Timestamp,
        expires: Timestamp,
        written: &mut Vec<Write>,
    ) -> Result<(Intent, MoveState), ApiError> {
        let (mut refusal, mut writes_left) = (None, MAX_WRITES);
        loop {
            let mut reading = Reading::of_pods(client, self).await?;
            if intent(&reading.workload) != Intent::Cancel {
                reading = reading.complete(client, self).await?;
            }
            // A refusal may pass, so it does not change what the caller wants.
            let intent = intent(&reading.workload);
            if let Some(why) = refusal.clone() {
                reading.workload.surge = Err(NoSurge::Refused(why));
            }
            let waiting = |what| Ok((intent, MoveState::Waiting(what)));
            let now = clock();
            let write = match next_step(&self.uid, intent, &reading.workload, now) {
                Step::Stay(state) => return Ok((intent, state)),
                Step::Write(_) if writes_left == 0 => return waiting(Waiting::Conflicts),
                Step::Write(write) => write,
            };
            writes_left -= 1;
            match self.write(client, write, &reading, now, expires).await {
                Ok(Written::Accepted) => written.push(write),
                Ok(Written::Outdated) => {}
                Ok(Written::Refused(why)) => refusal = Some(why),
                Ok(Written::Held(why)) => return waiting(Waiting::EvictionRefused(why)),
                Err(error) if error.is_outdated() => {}
                Err(error) => return Err(error),
            }
        }
    }

    async fn write(
        &self,
        client: &Client,
        write: Write,
        reading: &Reading,
        now: Timestamp,
        expires: Timestamp,
    ) -> Result<Written, ApiError> {
        let (old, new) = (reading.pod(&self.uid), reading.replacement_of(&self.uid));
        match (write, old, new, &reading.replica_set) {
            (Write::Create, Some(old), _, Some(set)) => {
                let pod = set.replacement(old, |name| reading.has_pod_named(name), expires);
                self.create(client, old, &pod).await
            }
            (Write::Mark, Some(old), ..) => {
                match disruption::dry_run_evict(client, self.target(old)).await? {
                    Eviction::Accepted => self.patch(client, old, mark(&old.metadata)).await,
                    Eviction::Later(why) => Ok(Written::Held(why)),
                }
            }
            (Write::Unmark, Some(old), ..) => self.patch(client, old, unmark(&old.metadata)).await,
            (Write::Allow, Some(old), ..) => {
                self.patch(client, old, allow(&old.metadata, now)).await
            }
            (Write::Adopt, _, Some(new), Some(set)) => {
                self.patch(client, new, set.adopt(&new.metadata)).await
            }
            (Write::Discard, _, Some(new), _) => self.discard(client, new).await,
            (Write::Evict, Some(old), ..) => {
                Ok(match disruption::evict(client, self.target(old)).await? {
                    Eviction::Accepted => Written::Accepted,
                    Eviction::Later(why) => Written::Held(why),
                })
            }
            _ => Ok(Written::Outdated),
        }
    }

    fn target<'a>(&'a self, pod: &'a Pod) -> Target<'a> {
        let name = pod.metadata.name.as_deref().unwrap_or_default();
        Target { namespace: &self.namespace, name, uid: &self.uid, version: None }
    }

    async fn create(&self, client: &Client, old: &Pod, new: &Value) -> Result<Written, ApiError> {
        let pods = Request::new(path(Kind::Pod, Some(&self.namespace)));
        let request = pods.create(&write::post_params(), new.to_string().into());
        let sent = async { client.request_text(request.map_err(kube::Error::BuildRequest)?).await };
        let action = format!("create a replacement for pod {}/{}", self.namespace, old.name_any());
        match sent.await.to(action) {
            Ok(_) => Ok(Written::Accepted),
            Err(error) if error.is_conflict() || error.is_outage() => Err(error),
            Err(error) => Ok(Written::Refused(error.detail().to_owned())),
        }
    }

    async fn patch(&self, client: &Client, pod: &Pod, patch: Value) -> Result<Written, ApiError> {
        let (api, name) = (Api::<Pod>::namespaced(client.clone(), &self.namespace), pod.name_any());
        let patched = api.patch_metadata(&name, &write::patch_params(), &Patch::Merge(patch)).await;
        patched.map(|_| Written::Accepted).to(format_args!("patch pod {}/{name}", self.namespace))
    }

    /// Only at the version that was read, since another mover may just have had it adopted.
    async fn discard(&self, client: &Client, pod: &Pod) -> Result<Written, ApiError> {
        let (api, name) = (Api::<Pod>::namespaced(client.clone(), &self.namespace), pod.name_any());
        let as_read = Preconditions { uid: pod.uid(), resource_version: pod.resource_version() };
        let deleted = api.delete(&name, &DeleteParams::default().preconditions(as_read)).await;
        deleted.map(|_| Written::Accepted).to(format_args!("delete pod {}/{name}", self.namespace))
    }
}
