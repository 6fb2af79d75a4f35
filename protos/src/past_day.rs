//! A node's last 24 hours, as they are stored and served.

use plimsoll_load::{Fraction, PastDay};

use crate::v1;
use crate::wire::{time, timestamp};

impl From<&PastDay> for v1::PastDay {
    fn from(day: &PastDay) -> Self {
        let column = |resource: usize| {
            let figures = day.steps().map(|(_, figures)| figures[resource]);
            figures.map(|figure| figure.map_or(0, |figure| (1000.0 * figure).round() as u32 + 1)).collect()
        };
        Self { since: day.steps().next().map(|(at, _)| timestamp(at)), cpu: column(0), memory: column(1) }
    }
}

impl v1::PastDay {
    /// A figure that is out of range is taken as unknown.
    pub fn restore(&self) -> PastDay {
        let (mut day, Ok(mut at)) = (PastDay::default(), time(self.since, "since")) else {
            return PastDay::default();
        };
        for (cpu, memory) in self.cpu.iter().zip(&self.memory) {
            day.note(at, [cpu, memory].map(|it| Fraction::new(f64::from(it.checked_sub(1)?) / 1000.0).ok()));
            at = at + PastDay::STEP;
        }
        day
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn a_stored_version_1_day_opens_whole() {
        let stored = b"\xc2\x0c\x03\x08\xd8\x04\xca\x0c\x04\x01\x00\xf5\x03\xd2\x0c\x04\xe9\x07\x00\x00";
        let day = v1::PastDay::decode(&stored[..]).unwrap().restore();
        let steps: Vec<_> = day.steps().map(|(at, figures)| (at.millis() / 60_000, figures)).collect();
        assert_eq!(steps, [(10, [Some(0.0), Some(1.0)]), (20, [None, None]), (30, [Some(0.5), None])]);
        assert_eq!(v1::PastDay::from(&day).encode_to_vec(), stored);
    }
}
