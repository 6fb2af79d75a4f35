//! Placing by measured load: the limits, the scores, and the way back in for pods that a limit holds.

mod aim;
mod forecast;
mod limits;
mod pack;
mod requeue;
mod scores;
mod spread;
mod strategies;

pub(super) use aim::Aim;
pub(super) use forecast::Forecast;
pub(super) use limits::{AdaptiveLimits, ClassicLimits};
pub(crate) use requeue::LoadRequeue;
pub(super) use scores::{Complement, Contention, OutOfDanger, WithinLimits};
pub(super) use spread::{SpreadByNode, SpreadByZone};
pub(super) use strategies::Load;
