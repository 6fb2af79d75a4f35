//! Each node's load, with the pods on their way, kept ready so that a decision only reads columns.

mod assessment;
mod columns;
mod expected;
mod exposure;
mod forecasts;
mod in_flight;
mod load_line;
mod node_state;
mod overload;
mod profiles;
mod reports;
mod shapes;
mod state;
mod summary;
mod view;

pub use expected::Expected;
pub(crate) use exposure::{Exposure, Risk};
pub(crate) use node_state::NodeLoadState;
pub use node_state::Used;
pub(crate) use overload::Overload;
pub use reports::LoadData;
pub(crate) use state::{LoadCache, Touch};
pub use summary::{LoadSummary, NodeGpus, NodeSummary};
pub(crate) use view::ClusterView;
