//! Tests of the engine as a whole.

mod load;
mod volumes;
mod wake_ups;
