//! One count between replicas that all see the same pods.
//!
//! The stored record says up to when it counts. Every replica notes what it sees, and drops what the record has come to
//! cover. So whichever writes next adds exactly what is missing, though it has only just become the leader.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Tally;
use crate::Time;

/// Beyond so many entries, as while the store is away, the oldest are merged.
const ENTRIES: usize = 256;
/// A record from further ahead than this is from before a clock was set back.
const MAX_AHEAD: Duration = Duration::from_mins(1);

/// A trial's count.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// When the trial began.
    pub since: Time,
    /// Whatever was seen before this has been counted.
    pub until: Time,
    /// The count itself.
    pub tally: Tally,
}

/// The last record that one replica knows of, and what it has seen since. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Journal {
    stored: Arc<Record>,
    entries: VecDeque<Entry>,
    /// The `until` of the last draft, which may have been stored.
    drafted: Time,
}

#[derive(Clone, Debug)]
struct Entry {
    first: Time,
    last: Time,
    tally: Arc<Tally>,
}

impl Entry {
    /// One that has been merged goes with the greater part of it.
    fn is_before(&self, time: Time) -> bool {
        self.first + self.last.since(self.first) / 2 < time
    }
}

impl Journal {
    /// That of a replica which starts now.
    pub fn new(now: Time) -> Self {
        let stored = Arc::new(Record { since: now, ..Record::default() });
        Self { stored, entries: VecDeque::new(), drafted: Time::default() }
    }

    /// Notes what has just been seen.
    pub fn note(&mut self, tally: Tally, now: Time) {
        if self.entries.len() >= ENTRIES
            && let Some(second) = self.entries.remove(1)
            && let Some(oldest) = self.entries.front_mut()
        {
            *Arc::make_mut(&mut oldest.tally) += &second.tally;
            oldest.last = second.last;
        }
        // A draft may have been made since the clock was read.
        let at = if self.drafted > now + MAX_AHEAD { now } else { now.max(self.drafted) };
        self.entries.push_back(Entry { first: at, last: at, tally: tally.into() });
    }

    /// Takes in the stored record, unless a later one is known.
    pub fn read(&mut self, mut record: Record, now: Time) {
        let is_ahead = |time: Time| time > now + MAX_AHEAD;
        if is_ahead(record.until) {
            record.until = Time::default();
        } else if record.until < self.stored.until && !is_ahead(self.stored.until) {
            return;
        }
        self.entries.retain(|entry| !entry.is_before(record.until));
        self.stored = record.into();
    }

    /// The record to store next. [`read`](Self::read) it once it is stored.
    pub fn draft(&mut self, now: Time) -> Record {
        let latest = self.entries.iter().map(|entry| entry.last).fold(now, Time::max);
        self.drafted = self.stored.until.max(latest + Duration::from_millis(1));
        Record { since: self.stored.since.min(now), until: self.drafted, ..self.total() }
    }

    /// Whether anything has been seen that the stored record lacks.
    pub fn has_news(&self) -> bool {
        !self.entries.is_empty()
    }

    /// The last record that was read.
    pub fn stored(&self) -> &Record {
        &self.stored
    }

    /// The same, with all that this replica has seen since.
    pub fn total(&self) -> Record {
        let mut record = Record::clone(&self.stored);
        self.entries.iter().for_each(|entry| record.tally += &entry.tally);
        record
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Time::from_millis(1_800_000_000_000 + second * 1000)
    }

    fn see_pod<const N: usize>(replicas: [&mut Journal; N], second: i64) {
        for journal in replicas {
            journal.note(Tally { pods: 1, ..Tally::default() }, at(second));
        }
    }

    #[test]
    fn a_new_leader_adds_exactly_what_the_last_has_not_stored() {
        let (mut leader, mut standby) = (Journal::new(at(0)), Journal::new(at(1)));
        see_pod([&mut leader, &mut standby], 2);
        let stored = leader.draft(at(3));
        see_pod([&mut leader, &mut standby], 4);
        see_pod([&mut standby], 9);
        standby.read(stored, at(20));
        let record = standby.draft(at(20));
        assert_eq!((record.since, record.tally.pods), (at(0), 3));
    }

    #[test]
    fn a_write_whose_answer_is_lost_counts_once_whether_or_not_it_has_landed() {
        for has_landed in [true, false] {
            let mut journal = Journal::new(at(0));
            see_pod([&mut journal], 1);
            let draft = journal.draft(at(2));
            // The clock was read before the draft was made.
            see_pod([&mut journal], 1);
            if has_landed {
                journal.read(draft, at(3));
            }
            assert_eq!(journal.draft(at(4)).tally.pods, 2);
        }
    }

    #[test]
    fn a_long_outage_is_bounded_and_is_added_to_the_record_from_before() {
        let mut earlier = Journal::new(at(0));
        see_pod([&mut earlier], 1);
        let mut journal = Journal::new(at(5));
        (6..10_006).for_each(|second| see_pod([&mut journal], second));
        assert_eq!(journal.entries.len(), ENTRIES);
        journal.read(earlier.draft(at(8)), at(20_000));
        assert_eq!(journal.total().tally.pods, 10_001);
    }

    #[test]
    fn counting_goes_on_when_the_clock_is_set_back() {
        let mut journal = Journal::new(at(0));
        see_pod([&mut journal], 7200);
        let mut stored = journal.draft(at(7200));
        journal.read(stored.clone(), at(7200));
        for second in [10, 20] {
            see_pod([&mut journal], second);
            journal.read(stored, at(second));
            stored = journal.draft(at(second));
            journal.read(stored.clone(), at(second));
        }
        assert_eq!((stored.tally.pods, stored.until < at(21)), (3, true));
    }
}
