//! What each container should request.
//!
//! A node autoscaler packs nodes full by requests, and cannot see load. So sizes are chosen such that a pool which is
//! full by requests is still within its limits, and that means raising requests as well as lowering them.
//!
//! ```text
//! Reading ─▶ ContainerHistory ─▶ Demand ─▶ its share, times the pool's factor ─▶ bounds and pace ─▶ Resize
//! ```
//!
//! ```
//! use std::time::Duration;
//!
//! use plimsoll_load::estimate::Usage;
//! use plimsoll_load::profile::Reading;
//! use plimsoll_load::sizing::{ContainerHistory, Pod, Request, Resource, Rules, Scope, Sizer};
//! use plimsoll_load::Time;
//!
//! let (mut history, period, mut now) = (ContainerHistory::default(), Duration::from_hours(1), Time::default());
//! for _ in 0..48 {
//!     now = now + period;
//!     history.add(&Reading { at: now, period, usage: Usage { cpu: 450.0, memory: 1e9 }, ..Reading::default() });
//! }
//! let mut pod = Pod::default();
//! pod.requests.push(Request::new("main", Resource::Cpu, 1000));
//!
//! let mut sizer = Sizer::default();
//! sizer.cluster.namespace(&pod.workload.namespace).scope = Some(Scope::Cpu);
//! sizer.cluster.set_histories(pod.workload.clone(), [("main".into(), history)].into());
//! sizer.cluster.set_pod(pod.clone());
//! sizer.survey(Rules::default(), now);
//! assert_eq!(sizer.size(&pod, now).map(|resize| resize.changes[0].to), Some(750));
//! ```

mod advice;
mod bounds;
mod case;
mod cluster;
mod demand;
mod exemption;
mod history;
mod joint;
mod known;
mod namespace;
mod pod;
mod pool;
mod record;
mod replicas;
mod request;
mod resize;
mod rules;
mod sizer;
mod survey;
#[cfg(test)]
mod tests;

pub use advice::{Advice, Saving};
pub use cluster::{Cluster, Histories, Node};
pub use exemption::Exemption;
pub use history::{ContainerHistory, WHOLE_POD};
pub use namespace::{LimitRange, Namespace, Quota, Range, Scaler, Scope};
pub use pod::{Pod, State};
pub use record::Record;
pub use replicas::{Replicas, Tally};
pub use request::{Request, Resource};
pub use resize::{Cause, Change, Resize};
pub use rules::{PoolRules, Rules};
pub use sizer::Sizer;
