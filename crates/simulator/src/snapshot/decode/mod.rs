//! Building a [`Snapshot`] from Kubernetes' JSON, one object at a time.

mod custom;
mod objects;
mod pods;
mod raw;
mod status;
mod workloads;

use std::{collections::BTreeSet, fmt, sync::Arc};

use berth_core::model::{
    kind::{Kind, ObjectId},
    listing::{Coverage, Sink},
    release::Release,
    text,
};
use serde::{
    Deserialize, Deserializer as _,
    de::{self, IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Deserializer, Error, Value, value::RawValue};

use self::raw::Text;
use super::{Origin, Snapshot, Workload, owners::Indexes, storage::ClaimState};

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
    /// Reads the manifest of a pod or a workload. One of a custom kind gives one for each template.
    pub(crate) fn proposed(kind: Kind, json: &[u8]) -> Result<Vec<Self>, Error> {
        let mut input = Input { json, length: 0 };
        let mut pods = pods::Pods::default();
        let all = match kind {
            Kind::Custom => custom::read(&input.next()?, &mut pods)?,
            Kind::Pod => {
                let template = pods.template(input.next()?)?;
                vec![Self::of_template(template.id(), template, 1)]
            }
            _ => vec![input.next::<workloads::RawWorkload>()?.read(kind, &mut pods)?],
        };
        Ok(all.into_iter().map(|it| Self { is_proposed: true, ..it }).collect())
    }
}

/// Every cluster has this many namespaces: `default` and three of Kubernetes' own.
const FEWEST_NAMESPACES: usize = 4;

/// Builds a [`Snapshot`].
#[derive(Clone, Default)]
pub struct Loader {
    snapshot: Snapshot,
    pods: pods::Pods,
    /// How many pods there were when they were last put in order.
    sorted: usize,
    /// How many came from lists that were read to their end.
    covered_pods: usize,
    /// Whether it has been told how many of the pods it has.
    knows_scope: bool,
    /// How many pods there were at the end of each `PodList`.
    pod_lists: Vec<usize>,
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
            None => input.next().map(|object| self.read_custom(object)),
        };
        read.map(|()| input.length).map_err(|error| LoadError::new(kind, &error))
    }

    /// Reads one object of a known kind.
    pub fn add_as(&mut self, kind: Kind, json: &[u8]) -> Result<(), LoadError> {
        self.read(kind, &mut Input { json, length: 0 })
            .map_err(|it| LoadError::new(Some(kind), &it))
    }

    /// Takes an object for a workload if it has a pod template that can be read.
    fn read_custom(&mut self, object: &RawValue) {
        if object.get().contains("\"containers\"")
            && let Ok(object) = serde_json::from_str::<Value>(object.get())
            && let Ok(all) = custom::read(&object, &mut self.pods)
        {
            self.snapshot.workloads.extend(all.into_iter().map(|it| (it.id.clone(), it)));
        }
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

    /// Reads a manifest as if it had been applied. Names the pod or the workloads in it.
    pub fn propose(&mut self, kind: Kind, json: &[u8]) -> Result<Vec<ObjectId>, LoadError> {
        let invalid = |error| LoadError::new(Some(kind), &error);
        let input = &mut Input { json, length: 0 };
        if matches!(kind, Kind::Pod | Kind::Custom) || Kind::WORKLOADS.contains(&kind) {
            let all = Workload::proposed(kind, json).map_err(invalid)?;
            let ids = all.iter().map(|it| it.id.clone()).collect();
            for workload in all {
                let stored = self.snapshot.workloads.insert(workload.id.clone(), workload);
                self.snapshot
                    .replaced
                    .extend(stored.filter(|it| !it.is_proposed).map(|it| (it.id.clone(), it)));
            }
            return Ok(ids);
        }
        match kind {
            Kind::PersistentVolumeClaim => self.propose_claim(input.next().map_err(invalid)?),
            Kind::ResourceClaim => self.propose_device_claim(input.next().map_err(invalid)?),
            _ => self.snapshot.add(kind, input).map_err(invalid)?,
        }
        Ok(Vec::new())
    }

    /// Applying a claim again leaves it bound as it is.
    fn propose_claim(&mut self, claim: k8s_openapi::api::core::v1::PersistentVolumeClaim) {
        let namespace = objects::namespace(&claim.metadata);
        let claim = super::storage::Claim { state: ClaimState::Planned, ..claim.into() };
        let claims = self.snapshot.storage.claims.entry(namespace).or_default();
        claims.entry(claim.name.clone()).or_insert(claim);
    }

    fn propose_device_claim(&mut self, claim: k8s_openapi::api::resource::v1::ResourceClaim) {
        let claims =
            self.snapshot.devices.claims.entry(objects::namespace(&claim.metadata)).or_default();
        let claim = super::devices::DeviceClaim::from(claim);
        claims.entry(claim.name.clone()).or_insert(claim);
    }

    /// Records the end of a list of one kind, such as a `NodeList`, which may be of one namespace.
    pub fn end_list(&mut self, kind: Kind) {
        self.snapshot.coverage.entry(kind).or_insert(Coverage::Whole);
        if kind == Kind::Pod {
            self.pod_lists.push(self.snapshot.pods.len());
        }
    }

    /// Why the pods of a file seem not to be all, if they do.
    fn missing_pods(&self) -> Option<String> {
        let runs = self.snapshot.pods.chunk_by(|a, b| a.namespace == b.namespace);
        let namespaces: BTreeSet<_> = runs.filter_map(|it| Some(&it.first()?.namespace)).collect();
        // With -A, cluster-info dump has a list for every namespace, and kube-public's is empty.
        let lists = &self.pod_lists;
        let has_empty_list = lists.first() == Some(&0) || lists.windows(2).any(|it| it[0] == it[1]);
        let is_dump_of_some =
            lists.len() > 1 && (lists.len() < FEWEST_NAMESPACES || !has_empty_list);
        let names = text::list(&namespaces, 4);
        match namespaces.len() {
            _ if self.knows_scope => None,
            1 if lists.len() <= 1 => Some(format!(
                "the snapshot has pods of namespace {names} alone, as if made without -A"
            )),
            1.. if is_dump_of_some => Some(format!(
                "the snapshot has only the pods in {names}, like a cluster-info dump without -A"
            )),
            _ => None,
        }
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

    /// Records that `berth snapshot` wrote the objects, in this layout and from this version.
    pub fn mark_redacted(&mut self, layout: u64, release: Option<Release>) {
        self.snapshot.layout = Some(layout);
        self.snapshot.release = release;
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
        self.snapshot.indexes = Indexes::default();
        self.snapshot.devices.inventory.take();
        &self.snapshot
    }

    /// The same, with the workloads of custom kinds that are known only by what they have made.
    pub fn with_custom_workloads(&mut self) -> &Snapshot {
        self.snapshot();
        self.snapshot.infer_custom_workloads();
        self.snapshot()
    }

    /// Everything that was read.
    pub fn finish(mut self) -> Snapshot {
        self.snapshot();
        let missing_pods = self.missing_pods();
        let mut snapshot = self.snapshot;
        snapshot.coverage.extend(missing_pods.map(|why| (Kind::Pod, Coverage::Partial(why))));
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
