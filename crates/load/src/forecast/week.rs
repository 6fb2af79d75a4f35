//! One resource of a history, as it was known when some hour began.

use std::array::from_fn;

use super::{Band, DAY, DAY_WEIGHTS, History, Hour, Moments};

/// Its arrays are by the hour of the day, counted from that one.
pub(super) struct Week {
    /// The weighted days. An hour of the day that was never measured is like the others together.
    pub(super) profile: [Band; DAY],
    pub(super) overall: Band,
    /// The last 24 hours, with the profile in any gap.
    pub(super) yesterday: [Band; DAY],
}

impl Week {
    /// `None` if nothing had been measured.
    pub(super) fn before(origin: Hour, history: &History, resource: usize) -> Option<Self> {
        let known: [_; DAY] = from_fn(|ahead| {
            let days = days_before(origin + ahead, history, resource);
            days.map(|(_, band, weight)| (band, weight)).collect::<Moments>().band()
        });
        let overall = pooled(known.into_iter().flatten())?;
        let profile = known.map(|band| band.unwrap_or(overall));
        let yesterday =
            from_fn(|ahead| history.at(origin + ahead - DAY).map_or(profile[ahead], |bands| bands[resource]));
        Some(Self { profile, overall, yesterday })
    }

    /// The profile blurred by an hour each way, for habits that are not punctual.
    pub(super) fn around(&self, ahead: usize) -> Band {
        let near = [DAY - 1, 0, 0, 1].map(|offset| self.profile[(ahead + offset) % DAY]);
        pooled(near).unwrap_or_default()
    }

    /// The last so many hours as one.
    pub(super) fn last(&self, hours: usize) -> Band {
        pooled(self.yesterday.into_iter().skip(DAY - hours)).unwrap_or_default()
    }
}

/// The same hour on each earlier day on which it was measured, with what was used and that day's weight.
pub(super) fn days_before(
    hour: Hour,
    history: &History,
    resource: usize,
) -> impl Iterator<Item = (Hour, Band, f32)> {
    (1..).zip(DAY_WEIGHTS).filter_map(move |(days, weight)| {
        let earlier = hour - DAY * days;
        Some((earlier, history.at(earlier)?[resource], weight))
    })
}

fn pooled(bands: impl IntoIterator<Item = Band>) -> Option<Band> {
    bands.into_iter().map(|band| (band, 1.0)).collect::<Moments>().band()
}
