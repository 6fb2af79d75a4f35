//! Devices, and the claims that hold them.

mod claims;
mod inventory;
mod load;
mod selection;
mod state;
mod verdicts;
mod writes;

pub(crate) use claims::{ClaimState, ClaimWrite};
pub(crate) use inventory::Slice;
pub use state::DeviceUpdate;
pub(crate) use state::{DeviceEvent, Devices};
pub(crate) use verdicts::{Cause, Demand, Misfit, Verdict};
pub use writes::{ClaimRelease, ClaimReservation, ExtendedClaim};
