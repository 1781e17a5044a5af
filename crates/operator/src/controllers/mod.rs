//! What only the leader does. Each controller reads caches, has a pure function decide, and writes.

mod autoscale;
mod context;
mod driver;
mod evictions;
mod nodes;
mod profiles;
mod schedulers;
mod status;
mod webhooks;

use tokio::{sync::watch, task::JoinSet};

use self::{context::Context, driver::drive};
use crate::context::Shared;

/// Runs the controllers. Dropping the future stops them all.
pub(crate) async fn run(shared: Shared, authority: watch::Receiver<Option<Vec<u8>>>) {
    let context = Context::new(shared, authority);
    let mut tasks = JoinSet::new();
    tasks.spawn(drive::<webhooks::WebhookController>(context.clone()));
    tasks.spawn(drive::<nodes::NodeController>(context.clone()));
    tasks.spawn(drive::<profiles::ProfileController>(context.clone()));
    tasks.spawn_on(drive::<autoscale::Autoscaler>(context.clone()), &context.caches.cache_runtime);
    tasks.spawn(drive::<evictions::EvictionController>(context.clone()));
    tasks.spawn(drive::<schedulers::SchedulerController>(context));
    tasks.join_next().await;
}
