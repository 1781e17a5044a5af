//! Moving a pod with no downtime: start its replacement, wait until that serves, and only then let
//! the pod go.
//!
//! A move keeps no state of its own. [`next_step`] looks at a [`Workload`] as it is, and gives the
//! one write to make next. So any process can finish a move that another began, and two can work on
//! the same one. No workload's spec is ever written.
//!
//! The replacement is made from the ReplicaSet's template without `pod-template-hash`, so that its
//! Services select it and the ReplicaSet does not. When it serves, the old pod gets the lowest
//! deletion cost and the new one gets the hash. The ReplicaSet adopts it, and deletes the old pod.

mod budget;
pub mod replacement;
pub mod request;
mod step;
mod surge;
pub mod walk;
mod workload;

pub use budget::{Blocker, BudgetManager, DisruptionBudget};
pub use step::{Intent, MoveState, Step, Waiting, Write, next_step};
pub use surge::{NoSurge, Surge, is_shareable, max_surge};
pub use workload::{Health, Limits, Owners, PodState, Replica, Role, Unavailable, Workload};
