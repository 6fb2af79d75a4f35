//! Finds the smallest change that would let a waiting pod run.
//!
//! Each filter is run alone, to see what each node seems to need. The nearest nodes are then mended one rejection at a
//! time, changes that turn out to be needless are taken back, and a scheduling cycle confirms the rest.

mod change;
mod needs;
mod search;
#[cfg(test)]
mod tests;
mod wording;

pub use change::{Change, ClaimTrouble, Remedy, Reselection};
pub(crate) use search::remedies;
