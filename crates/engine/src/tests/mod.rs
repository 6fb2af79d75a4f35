//! Tests of the engine as a whole.

mod beside;
mod configured;
mod danger;
mod forecasts;
mod large;
mod load;
mod newer;
pub(crate) mod profiles;
mod rehearsals;
mod spread;
mod strategies;
mod volumes;
mod wake_ups;
mod worked_score;
