//! Warnings on changes to profiles, pools and the ClusterPlacement. None is ever refused here.

use berth_api::{cluster::Schedulable, pool::PlacementPoolStatus, profile::PlacementProfileStatus};
use berth_cluster::{StoredCluster, StoredPool, StoredProfile, nodes};
use berth_engine::{Catalog, node::control_plane::Workers, status::nodes::NOTHING_SCHEDULABLE};
use kube::ResourceExt;

use super::{
    Failure, live,
    review::{Request, Verdict},
};
use crate::run::Shared;

pub(super) async fn judge(
    shared: &Shared,
    catalog: &Catalog,
    request: &Request<'_>,
) -> Result<Verdict, Failure> {
    let warning = match (request.kind().1, &*request.operation) {
        ("PlacementProfile", "DELETE") => profile_in_use(&request.old_object()?),
        ("PlacementPool", "DELETE") => pool_in_use(&request.old_object()?, catalog),
        ("ClusterPlacement", "CREATE" | "UPDATE")
            if request.object::<StoredCluster>()?.read().schedulable
                == Some(Schedulable::Never) =>
        {
            let nodes = live::ask(nodes::list(&shared.client)).await?;
            let workers =
                Workers::among(nodes.iter().map(|it| it.node.as_ref()), catalog.policies());
            (workers.count == 0).then(|| NOTHING_SCHEDULABLE.to_owned())
        }
        _ => None,
    };
    Ok(Verdict::warning(warning))
}

fn profile_in_use(profile: &StoredProfile) -> Option<String> {
    let counts = profile.status::<PlacementProfileStatus>().pods?;
    let (name, pods) = (profile.name_any(), counts.current.saturating_add(counts.stale));
    (pods > 0).then(|| {
        format!(
            "profile {name} applies to {pods} pod(s); they run on, but their replacements will not get it, \
             and will be refused if they name it in berth.dev/profile"
        )
    })
}

fn pool_in_use(pool: &StoredPool, catalog: &Catalog) -> Option<String> {
    let name = pool.name_any();
    let users: Vec<_> = catalog
        .profiles()
        .filter(|it| it.pools().contains(&name))
        .map(berth_engine::Profile::name)
        .take(5)
        .collect();
    let nodes = pool.status::<PlacementPoolStatus>().nodes.unwrap_or_default().matched;
    let mut facts = Vec::new();
    if !users.is_empty() {
        facts.push(format!("new pods of profile {} will be refused", users.join(", ")));
    }
    if nodes > 0 {
        let fate = if pool.read().reverts() { "lose" } else { "keep" };
        facts.push(format!("its {nodes} node(s) {fate} what Berth put on them"));
    }
    (!facts.is_empty()).then(|| format!("pool {name} is in use: {}", facts.join(", and ")))
}
