//! Kubernetes objects into the engine's. The API server has validated them, so nothing here fails: what
//! cannot be read takes the value that places no pod.

mod affinity;
mod allocation;
mod budget;
mod common;
pub(crate) mod devices;
mod extras;
mod gangs;
mod migration;
mod node;
mod parts;
mod pod;
mod requests;
pub(crate) mod storage;
mod tolerations;

pub(crate) use affinity::{node_selector, node_term, spread_constraint};
pub use allocation::{allocation_status, extended_claim};
pub(crate) use budget::budget;
pub(crate) use common::{ResourceList, amount, labels, selector};
pub use common::{key, minor_version};
pub(crate) use devices::device_claim;
pub use devices::{CLAIM_FINALIZER, resource_claim};
pub use extras::{asks_to_stay, extras, may_move, requested_resources, unsupported};
pub(crate) use gangs::pod_group;
pub use gangs::{gang_mark, membership, succeeded};
pub(crate) use node::{node, node_extras};
pub(crate) use parts::{condition, containers, statuses};
pub use pod::{identity, pod};
pub(crate) use requests::requests;
pub use requests::requests_and_limits;
pub use storage::{SELECTED_NODE, claim};
