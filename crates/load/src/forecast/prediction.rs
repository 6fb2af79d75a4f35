//! What is expected of one resource, and by which method.

use super::{Band, DAY};

/// A way of predicting an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// The hour goes as it did on one of the last seven days.
    #[default]
    JointHistory,
    /// It goes as the hours around that time of day do.
    HourOfDay,
    /// An autoregressive model predicts it, and a neural net corrects that.
    Learned,
}

impl Method {
    /// The plainest first, which wins a tie.
    pub const ALL: [Self; 3] = [Self::JointHistory, Self::HourOfDay, Self::Learned];

    /// The name in decisions and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::JointHistory => "joint history",
            Self::HourOfDay => "hour of day",
            Self::Learned => "learned",
        }
    }
}

/// What is expected of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Prediction {
    /// The method that made it.
    pub method: Method,
    /// From the present hour on.
    pub hours: [Band; DAY],
}
