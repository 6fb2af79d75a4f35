//! The cluster that is planned: its nodes and pods, what each has used, and what may be done with each.

mod additions;
mod build;
mod catalogue;
mod coverage;
mod devices;
mod host;
mod inventory;
mod lessons;
mod measured;
mod period;
mod pools;
mod roles;
mod sizes;
mod succession;
mod tenant;
mod track;

mod typical;
mod unaccounted;
mod what_if;

pub(crate) use build::Scene;
pub(crate) use coverage::inspect;
pub(crate) use host::{HOT, Host, Standing};
pub(crate) use period::Period;
pub(crate) use roles::Neighbours;
pub(crate) use tenant::{Gang, Origin, Role, Tenant, Tie};
pub(crate) use track::{Track, pair};
