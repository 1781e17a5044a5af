//! Building a [`Snapshot`] from Kubernetes' JSON, one object at a time.

mod objects;
mod pods;
mod raw;
mod workloads;

use std::{fmt, sync::Arc};

use berth_core::{
    eviction::NoSurge,
    model::{
        kind::{Kind, ObjectId},
        listing::{Coverage, Sink},
        release::Release,
    },
};
use serde::{
    Deserialize, Deserializer as _,
    de::{self, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Deserializer, Error};

use self::raw::Text;
use super::{Origin, Rollout, Snapshot, Workload, storage::ClaimState};

/// Why an object could not be read.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The text stops in the middle of the object.
    #[error("it ends in the middle of an object, so it was cut short; write it again")]
    Incomplete,
    /// It is not a Kubernetes object.
    #[error("not a Kubernetes object: it needs apiVersion and kind")]
    Nameless,
    /// It is not JSON, or a field has the wrong type.
    #[error("{0}")]
    Invalid(String),
}

impl LoadError {
    /// Describes a failure to read JSON, as an object of `kind` if that is known.
    pub fn new(kind: Option<Kind>, error: &Error) -> Self {
        if error.is_eof() {
            return Self::Incomplete;
        }
        // Its position is within the object, which would mislead.
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
        Self::Invalid(match kind {
            Some(kind) if error.is_data() => format!("not a valid {}: {cause}", kind.name()),
            _ => format!("not valid JSON: {cause}"),
        })
    }
}

fn namespace_or_default(written: &str) -> &str {
    if written.is_empty() { "default" } else { written }
}

/// Text that begins with a JSON value.
struct Input<'a> {
    json: &'a [u8],
    /// The length of the value, once it has been read.
    length: usize,
}

impl<'a> Input<'a> {
    fn next<T: Deserialize<'a>>(&mut self) -> Result<T, Error> {
        let mut values = Deserializer::from_slice(self.json).into_iter();
        let value = values.next().unwrap_or_else(|| serde_json::from_slice(b""))?;
        self.length = values.byte_offset();
        Ok(value)
    }
}

impl Workload {
    /// Reads the manifest of a pod or a workload.
    pub(crate) fn proposed(kind: Kind, json: &[u8]) -> Result<Self, Error> {
        let mut input = Input { json, length: 0 };
        let mut pods = pods::Pods::default();
        if kind != Kind::Pod {
            let workload = input.next::<workloads::RawWorkload>()?.read(kind, &mut pods)?;
            return Ok(Self { is_proposed: true, ..workload });
        }
        let template = pods.template(input.next()?)?;
        Ok(Self {
            id: template.id(),
            uid: String::new(),
            owner: None,
            template,
            replicas: 1,
            first_ordinal: 0,
            rollout: Rollout::Never,
            max_unavailable: 0,
            max_surge: Err(NoSurge::NotADeployment),
            is_rolling_out: false,
            injected: None,
            failure: None,
            is_proposed: true,
        })
    }
}

/// Builds a [`Snapshot`].
#[derive(Default)]
pub struct Loader {
    snapshot: Snapshot,
    pods: pods::Pods,
    /// How many pods there were when they were last put in order.
    sorted: usize,
    /// How many came from lists that were read to their end.
    covered_pods: usize,
    /// Whether it has been told how many of the pods it has.
    knows_scope: bool,
}

impl Loader {
    /// For a cluster of this version, if that is known.
    pub fn for_release(release: Option<Release>) -> Self {
        Self { snapshot: Snapshot { release, ..Snapshot::default() }, ..Self::default() }
    }

    /// Reads the object that `json` begins with, and gives its length. An object of another kind
    /// is passed over. `listed_as` is the `apiVersion` and `kind` of an item that has none.
    pub fn add(
        &mut self,
        json: &[u8],
        listed_as: Option<(&str, &str)>,
    ) -> Result<usize, LoadError> {
        let mut input = Input { json, length: 0 };
        let mut head = Head::default();
        // This stops with an error as soon as it has both, which is seldom beyond the first line.
        let stopped = Deserializer::from_slice(json).deserialize_map(&mut head);
        let kind = match (head, stopped) {
            (Head(Some(api_version), Some(kind)), _) => Kind::of(&api_version.0, &kind.0),
            (_, Err(error)) if error.is_data() => return Err(LoadError::Nameless),
            (_, Err(error)) => return Err(LoadError::new(None, &error)),
            (_, Ok(())) => listed_as.map(|it| Kind::of(it.0, it.1)).ok_or(LoadError::Nameless)?,
        };
        let read = match kind {
            Some(kind) => self.read(kind, &mut input),
            None => input.next().map(|IgnoredAny| ()),
        };
        read.map(|()| input.length).map_err(|error| LoadError::new(kind, &error))
    }

    /// Reads one object of a known kind.
    pub fn add_as(&mut self, kind: Kind, json: &[u8]) -> Result<(), LoadError> {
        self.read(kind, &mut Input { json, length: 0 })
            .map_err(|it| LoadError::new(Some(kind), &it))
    }

    fn read(&mut self, kind: Kind, input: &mut Input) -> Result<(), Error> {
        if kind == Kind::Pod {
            self.snapshot.pods.push(Arc::new(self.pods.read(input.next()?)?));
        } else if Kind::WORKLOADS.contains(&kind) {
            let workload = input.next::<workloads::RawWorkload>()?.read(kind, &mut self.pods)?;
            self.snapshot.workloads.insert(workload.id.clone(), workload);
        } else {
            self.snapshot.add(kind, input)?;
        }
        self.snapshot.coverage.entry(kind).or_insert(Coverage::Whole);
        Ok(())
    }

    /// Reads a manifest as if it had been applied. Gives its name if it is a pod or a workload.
    pub fn propose(&mut self, kind: Kind, json: &[u8]) -> Result<Option<ObjectId>, LoadError> {
        let invalid = |error| LoadError::new(Some(kind), &error);
        let input = &mut Input { json, length: 0 };
        if kind == Kind::Pod || Kind::WORKLOADS.contains(&kind) {
            let workload = Workload::proposed(kind, json).map_err(invalid)?;
            let id = workload.id.clone();
            self.snapshot.workloads.insert(id.clone(), workload);
            return Ok(Some(id));
        }
        match kind {
            Kind::PersistentVolumeClaim => self.propose_claim(input.next().map_err(invalid)?),
            _ => self.snapshot.add(kind, input).map_err(invalid)?,
        }
        Ok(None)
    }

    /// Applying a claim again leaves it bound as it is.
    fn propose_claim(&mut self, claim: k8s_openapi::api::core::v1::PersistentVolumeClaim) {
        let namespace = objects::namespace(&claim.metadata);
        let claim = super::storage::Claim { state: ClaimState::Planned, ..claim.into() };
        let claims = self.snapshot.storage.claims.entry(namespace).or_default();
        claims.entry(claim.name.clone()).or_insert(claim);
    }

    /// Records how much of a kind was read. Otherwise one object is taken to mean all of them.
    pub fn cover(&mut self, kind: Kind, coverage: Coverage) {
        self.knows_scope |= kind == Kind::Pod;
        let known = self.snapshot.coverage.entry(kind).or_insert(Coverage::Whole);
        // Reading more of a kind does not fill what was missing before.
        if *known == Coverage::Whole {
            *known = coverage;
        }
        self.covered_pods = self.snapshot.pods.len();
    }

    /// Records that the objects have been through a [`Redactor`](super::Redactor).
    pub fn mark_redacted(&mut self) {
        self.snapshot.is_redacted = true;
    }

    /// What has been read so far.
    pub fn snapshot(&mut self) -> &Snapshot {
        let pods = &mut self.snapshot.pods;
        if self.sorted < pods.len() {
            // Of two copies of a pod, the later one stands.
            pods.reverse();
            pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
            pods.dedup_by(|a, b| a.name == b.name && a.namespace == b.namespace);
            self.sorted = pods.len();
            self.covered_pods = self.covered_pods.min(pods.len());
        }
        &self.snapshot
    }

    /// Everything that was read.
    pub fn finish(mut self) -> Snapshot {
        self.snapshot();
        let mut snapshot = self.snapshot;
        if let [first, .., last] | [first @ last] = &snapshot.pods[..]
            && first.namespace == last.namespace
            && !self.knows_scope
        {
            let namespace = &first.namespace;
            let why = format!(
                "the snapshot has pods of namespace {namespace} alone, as if made without -A"
            );
            snapshot.coverage.insert(Kind::Pod, Coverage::Partial(why));
        }
        let mut pods = std::mem::take(&mut snapshot.pods);
        for pod in pods.iter_mut().filter(|pod| pod.origin == Origin::Unknown) {
            let origin = match snapshot.owner_of(pod) {
                Some(workload) => workload.template.origin.clone(),
                None if pod.is_mirror() || pod.is_pinned_by_longhorn() => Origin::Pinned(None),
                None => continue,
            };
            Arc::make_mut(pod).origin = origin;
        }
        for pod in pods.iter().filter(|pod| pod.is_active()) {
            snapshot.spares.extend(pod.replaces().map(|uid| (uid.clone(), pod.clone())));
        }
        snapshot.pods = pods;
        snapshot.learn_injections();
        snapshot
    }
}

impl Sink for Loader {
    type Error = LoadError;

    fn object(&mut self, kind: Kind, json: &str) -> Result<(), LoadError> {
        self.add_as(kind, json.as_bytes())
    }

    /// Of pods, which may be read in parts, this drops those since the last [`Self::cover`].
    fn discard(&mut self, kind: Kind) {
        match kind {
            Kind::Pod => self.snapshot.pods.truncate(self.covered_pods),
            _ => self.snapshot.forget(kind),
        }
    }

    fn done(&mut self, kind: Kind, coverage: Coverage) {
        self.cover(kind, coverage);
    }
}

/// An object's `apiVersion` and `kind`.
#[derive(Default)]
struct Head<'a>(Option<Text<'a>>, Option<Text<'a>>);

impl<'de> Visitor<'de> for &mut Head<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = members.next_key()? {
            match &*key {
                "apiVersion" => self.0 = members.next_value()?,
                "kind" => self.1 = members.next_value()?,
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
            if self.0.is_some() && self.1.is_some() {
                return Err(de::Error::custom(""));
            }
        }
        Ok(())
    }
}
