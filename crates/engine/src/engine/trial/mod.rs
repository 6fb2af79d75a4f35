//! A trial beside other schedulers: what Plimsoll would have done with their pods, and what would have come of it.

mod diversions;
mod reviews;
mod site;
mod survey;
#[cfg(test)]
mod tests;

pub use reviews::Trial;
