//! Lets the engine place every pod anew, on as few nodes as would have stayed cool in the earlier history.

mod attempt;
mod board;
mod floor;
mod round;
mod search;

pub(crate) use attempt::Requests;
pub(crate) use board::Seat;
pub(crate) use search::{Arrangement, arrange};
