//! The trial beside other schedulers. It runs in shadow, and goes on for their pods once this scheduler places its own.

mod keeper;
mod reviewer;

pub(crate) use keeper::Keeper;
pub(crate) use reviewer::Reviewer;
