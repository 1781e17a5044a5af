//! `AdmissionReview` on the wire.
//!
//! kube's types for it would build the whole pod as a tree, on every call. These borrow from the
//! request and skip what Berth does not read.

use std::borrow::Cow;

use berth_engine::requester::is_daemon_set_controller;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AdmissionReview")]
struct Review<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an admission request")]
pub(super) struct Request<'a> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    kind: Kind,
    #[serde(borrow)]
    operation: Cow<'a, str>,
    #[serde(default, borrow)]
    pub(super) namespace: Cow<'a, str>,
    #[serde(default)]
    user_info: UserInfo,
    pub(super) dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind {
    #[serde(default)]
    group: String,
    kind: String,
}

#[derive(Default, Deserialize)]
struct UserInfo {
    #[serde(default)]
    username: String,
}

/// The parts of a pod's metadata that are read only on uncommon paths.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Identity {
    name: Option<String>,
    generate_name: Option<String>,
    owner_references: Vec<Kind>,
}

impl<'a> Request<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, String> {
        let review: Review = serde_json::from_slice(body)
            .map_err(|error| format!("the request is not an {KIND}: {error}"))?;
        if review.api_version != API_VERSION {
            return Err(format!("the request's apiVersion must be {API_VERSION}"));
        }
        Ok(review.request)
    }

    pub(super) fn creates_a_pod(&self) -> bool {
        self.operation == "CREATE" && self.kind.group.is_empty() && self.kind.kind == "Pod"
    }

    pub(super) fn object<T: Deserialize<'a>>(&self) -> Result<T, String> {
        let object = self.object.ok_or("the request has no object")?;
        serde_json::from_str(object.get())
            .map_err(|error| format!("the request's object is not a pod: {error}"))
    }

    pub(super) fn is_from_daemon_set_controller(&self) -> bool {
        is_daemon_set_controller(&self.user_info.username, || {
            self.identity().owner_references.iter().any(|owner| owner.kind == "DaemonSet")
        })
    }

    /// The pod's name, or the prefix of the one that it will get.
    pub(super) fn pod_name(&self) -> String {
        let identity = self.identity();
        identity.name.or(identity.generate_name).unwrap_or_default()
    }

    fn identity(&self) -> Identity {
        #[derive(Deserialize)]
        struct Object {
            metadata: Identity,
        }
        self.object::<Object>().map(|object| object.metadata).unwrap_or_default()
    }

    /// The body of the answer.
    pub(super) fn respond(&self, verdict: &Verdict) -> serde_json::Result<Vec<u8>> {
        let (patch, status) = match &verdict.decision {
            Decision::Allow => (None, None),
            Decision::Patch(patch) => (Some(ByteString(serde_json::to_vec(patch)?)), None),
            Decision::Refuse(message) | Decision::AnswerProbe(message) => {
                (None, Some(Status { code: 403, message }))
            }
        };
        let response = Response {
            uid: &self.uid,
            allowed: status.is_none(),
            status,
            patch_type: patch.as_ref().map(|_| "JSONPatch"),
            patch,
            warnings: &verdict.warnings,
        };
        serde_json::to_vec(&Answer { api_version: API_VERSION, kind: KIND, response })
    }
}

pub(super) struct Verdict {
    pub(super) decision: Decision,
    pub(super) warnings: Vec<String>,
}

pub(super) enum Decision {
    Allow,
    Patch(json_patch::Patch),
    Refuse(String),
    /// A refusal too, since that reaches the caller whatever later admission would make of the pod.
    AnswerProbe(String),
}

impl From<Decision> for Verdict {
    fn from(decision: Decision) -> Self {
        Self { decision, warnings: Vec::new() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'a str,
    kind: &'a str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<ByteString>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    message: &'a str,
}
