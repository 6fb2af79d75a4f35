//! kube-scheduler's configuration file. What its release 1.34 refuses is refused, with the field's name.
//!
//! ```
//! use plimsoll_kube::config::{FeatureGates, SchedulerConfig};
//!
//! let file = "
//! apiVersion: kubescheduler.config.k8s.io/v1
//! kind: KubeSchedulerConfiguration
//! profiles:
//! - pluginConfig:
//!   - {name: InterPodAffinity, args: {hardPodAffinityWeight: 101}}
//! ";
//! let error = SchedulerConfig::read(file, &FeatureGates::default()).unwrap_err();
//! assert!(error.to_string().starts_with("profiles[0].pluginConfig[0].args.hardPodAffinityWeight: 101"));
//! ```

mod arguments;
mod checks;
mod connection;
mod document;
mod duration;
mod error;
mod extender;
mod file;
mod gates;
mod placement_args;
mod plugins;
mod profile;
mod resource_args;
mod rules;
#[cfg(test)]
mod tests;

pub use connection::{ClientConnection, LeaderElection};
pub use duration::GoDuration;
pub use error::ConfigError;
pub use extender::{Extender, ExtenderTls};
pub use file::SchedulerConfig;
pub use gates::FeatureGates;
pub use rules::Rules;
