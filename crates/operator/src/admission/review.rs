//! `AdmissionReview` on the wire.
//!
//! kube's types for it would build the whole pod as a tree, on every call. These borrow from the
//! request and skip what Berth does not read.

use std::{borrow::Cow, fmt::Display};

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_api::names::PROBE_ANSWER;
use berth_core::model::{
    placement_mode::PlacementMode, pod::Pod, requester::is_daemon_set_controller,
    spec::is_namespace_name,
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;

use super::Failure;

const API_VERSION: &str = "admission.k8s.io/v1";
const KIND: &str = "AdmissionReview";

/// The API server cuts a request's warnings at 4 KiB in all.
pub(super) const MAX_WARNINGS: usize = 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an AdmissionReview")]
struct Review<'a, R> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    request: R,
}

/// Nearly every call is about a pod, so the object is read as one in the same pass as the rest.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an admission request")]
pub(super) struct Request<'a, O = Pod> {
    #[serde(borrow)]
    uid: Cow<'a, str>,
    #[serde(borrow)]
    kind: Kind<'a>,
    #[serde(borrow)]
    pub(super) operation: Cow<'a, str>,
    #[serde(default, borrow)]
    namespace: Cow<'a, str>,
    #[serde(default, borrow)]
    user_info: UserInfo<'a>,
    pub(super) dry_run: Option<bool>,
    object: Option<O>,
    /// The whole review, from which anything else is read when it is asked for.
    #[serde(skip)]
    text: &'a str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Objects<'a> {
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind<'a> {
    #[serde(default, borrow)]
    group: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

#[derive(Default, Deserialize)]
struct UserInfo<'a> {
    #[serde(default, borrow)]
    username: Cow<'a, str>,
}

/// The parts of a pod's metadata that are read only on uncommon paths.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Identity<'a> {
    name: Option<String>,
    generate_name: Option<String>,
    #[serde(borrow)]
    owner_references: Vec<Kind<'a>>,
}

fn read<'a, R: Deserialize<'a>>(text: &'a str) -> Result<R, Failure> {
    let review: Review<R> = serde_json::from_str(text).map_err(not_a_review)?;
    if review.api_version != API_VERSION {
        return Err(Failure::Malformed(format!("the request's apiVersion must be {API_VERSION}")));
    }
    Ok(review.request)
}

fn not_a_review(error: impl Display) -> Failure {
    Failure::Malformed(format!("the request is not an {KIND}: {error}"))
}

impl<'a> Request<'a> {
    pub(super) fn parse(body: &'a [u8]) -> Result<Self, Failure> {
        let text = str::from_utf8(body).map_err(not_a_review)?;
        if let Ok(request) = read(text) {
            return Ok(Self { text, ..request });
        }
        let Request::<IgnoredAny> { uid, kind, operation, namespace, user_info, dry_run, .. } =
            read(text)?;
        Ok(Self { uid, kind, operation, namespace, user_info, dry_run, object: None, text })
    }

    /// The object's group and kind.
    pub(super) fn kind(&self) -> (&str, &str) {
        (&self.kind.group, &self.kind.kind)
    }

    pub(super) fn user(&self) -> &str {
        &self.user_info.username
    }

    pub(super) fn pod(&self) -> Result<Cow<'_, Pod>, Failure> {
        match &self.object {
            Some(pod) => Ok(Cow::Borrowed(pod)),
            // Reading it by itself says what is wrong with it.
            None => self.object().map(Cow::Owned),
        }
    }

    pub(super) fn object<T: Deserialize<'a>>(&self) -> Result<T, Failure> {
        self.decode("object", read::<Objects>(self.text)?.object)
    }

    pub(super) fn old_object<T: Deserialize<'a>>(&self) -> Result<T, Failure> {
        self.decode("oldObject", read::<Objects>(self.text)?.old_object)
    }

    fn decode<T: Deserialize<'a>>(
        &self,
        field: &str,
        raw: Option<&'a RawValue>,
    ) -> Result<T, Failure> {
        let raw = raw.ok_or_else(|| Failure::Malformed(format!("the request has no {field}")))?;
        serde_json::from_str(raw.get()).map_err(|error| {
            let kind = self.kind.kind.to_lowercase();
            Failure::Malformed(format!("the request's {field} is not a {kind}: {error}"))
        })
    }

    /// The namespace of a pod.
    pub(super) fn namespace(&self) -> Result<&str, Failure> {
        Some(&*self.namespace)
            .filter(|name| is_namespace_name(name))
            .ok_or_else(|| Failure::Malformed("the request has no valid namespace".to_owned()))
    }

    pub(super) fn placement_mode(&self, pod: &Pod) -> PlacementMode {
        let is_daemon_pod =
            || self.identity().owner_references.iter().any(|it| it.kind == "DaemonSet");
        if is_daemon_set_controller(self.user(), is_daemon_pod) {
            PlacementMode::DaemonSet
        } else {
            PlacementMode::of_new(pod)
        }
    }

    /// The pod's name, or the prefix of the one that it will get.
    pub(super) fn pod_name(&self) -> String {
        let identity = self.identity();
        identity.name.or(identity.generate_name).unwrap_or_default()
    }

    fn identity(&self) -> Identity<'a> {
        #[derive(Deserialize)]
        struct Object<'a> {
            #[serde(borrow)]
            metadata: Identity<'a>,
        }
        self.object::<Object>().map(|object| object.metadata).unwrap_or_default()
    }

    /// The body of the answer.
    pub(super) fn respond(&self, verdict: &Verdict) -> serde_json::Result<Vec<u8>> {
        let (patch, status) = match &verdict.decision {
            Decision::Allow => (None, None),
            Decision::Patch(patch) => (Some(BASE64_STANDARD.encode(patch)), None),
            Decision::Refuse(message) | Decision::AnswerProbe(message) => {
                (None, Some(Status { code: 403, reason: None, message }))
            }
            Decision::Hold(message) => {
                (None, Some(Status { code: 429, reason: Some("TooManyRequests"), message }))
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
        let answer = Answer { api_version: API_VERSION, kind: KIND, response };
        let mut json = Vec::with_capacity(1000);
        serde_json::to_writer(&mut json, &answer)?;
        Ok(json)
    }
}

pub(super) struct Verdict {
    pub(super) decision: Decision,
    pub(super) warnings: Vec<String>,
}

pub(super) enum Decision {
    Allow,
    /// A JSON patch, as JSON.
    Patch(Vec<u8>),
    Refuse(String),
    /// A refusal that drainers take as "ask again". Any other code would fail the drain.
    Hold(String),
    /// A refusal too, since that reaches the caller whatever later admission would make of the pod.
    AnswerProbe(String),
}

impl Verdict {
    /// Allows the request, with a warning if there is one.
    pub(super) fn warning(warning: Option<impl Display>) -> Self {
        let warnings = warning.map(|it| format!("berth: {it}")).into_iter().collect();
        Self { decision: Decision::Allow, warnings }
    }
}

impl Decision {
    pub(super) fn answer_probe(replica: &str) -> Self {
        Self::AnswerProbe(format!("{PROBE_ANSWER}{replica} (v{})", env!("CARGO_PKG_VERSION")))
    }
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
    patch: Option<String>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Status<'a> {
    code: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    message: &'a str,
}
