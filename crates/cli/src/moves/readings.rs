//! Fresh readings of the part of the cluster that a step depends on.

use std::{
    collections::{BTreeSet, HashMap},
    rc::Rc,
};

use berth_client::list::{self, Query, UNFINISHED};
use berth_core::model::kind::Kind;
use berth_simulator::{
    evict::{EvictionStep, Stage},
    snapshot::{Loader, Snapshot},
};
use kube::Client;

use super::Stop;

/// What a snapshot covers: a namespace, some kinds in it, and all the pods on a node.
type Scope = (String, BTreeSet<Kind>, Option<String>);

pub(crate) struct Readings<'a> {
    client: &'a Client,
    /// Those read since [`Self::forget`].
    snapshots: HashMap<Scope, Rc<Snapshot>>,
}

impl<'a> Readings<'a> {
    pub(crate) fn new(client: &'a Client) -> Self {
        Self { client, snapshots: HashMap::new() }
    }

    /// For after a pause or a write.
    pub(super) fn forget(&mut self) {
        self.snapshots.clear();
    }

    /// These kinds in a step's namespace and, after the first stage, the pods on its node.
    pub(super) async fn of_step(
        &mut self,
        step: &EvictionStep,
        kinds: BTreeSet<Kind>,
    ) -> Result<Rc<Snapshot>, Stop> {
        let namespace = &step.subject.namespace;
        let node = step.pod.node.as_deref().filter(|_| step.stage != Stage::Workloads);
        let scope = (namespace.clone(), kinds, node.map(str::to_owned));
        if let Some(cluster) = self.snapshots.get(&scope) {
            return Ok(cluster.clone());
        }
        let mut queries: Vec<_> =
            scope.1.iter().map(|kind| Query::new(*kind, Some(namespace))).collect();
        queries.extend(node.map(pods_on));
        let cluster = Rc::new(self.read(queries).await?);
        self.snapshots.insert(scope, cluster.clone());
        Ok(cluster)
    }

    /// A node, and the pods on it.
    pub(crate) async fn of_node(&self, node: &str) -> Result<Snapshot, Stop> {
        let fields = Some(format!("metadata.name={node}"));
        self.read(vec![Query { fields, ..Query::new(Kind::Node, None) }, pods_on(node)]).await
    }

    /// Whether a step's pod still exists. One that has finished is in no other reading.
    pub(super) async fn has_pod(&self, step: &EvictionStep) -> Result<bool, Stop> {
        let fields = Some(format!("metadata.name={}", step.pod.name));
        let query = Query { fields, ..Query::new(Kind::Pod, Some(&step.pod.namespace)) };
        Ok(self.read(vec![query]).await?.pods().any(|it| it.uid == step.pod.uid))
    }

    async fn read(&self, queries: Vec<Query>) -> Result<Snapshot, Stop> {
        let kinds: Vec<_> = queries.iter().map(|query| query.kind).collect();
        let mut loader = Loader::default();
        list::read(self.client, queries, self.client.default_namespace(), &mut loader).await?;
        let cluster = loader.finish();
        let gap = kinds.into_iter().find_map(|kind| cluster.gap(kind));
        gap.map_or(Ok(cluster), |why| Err(Stop::Unread(why)))
    }
}

fn pods_on(node: &str) -> Query {
    let fields = Some(format!("spec.nodeName={node},{UNFINISHED}"));
    Query { fields, ..Query::new(Kind::Pod, None) }
}
