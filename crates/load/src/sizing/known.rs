//! What the sizer remembers of a workload between surveys.

use std::time::Duration;

use super::demand::Demand;
use super::record::Entry;
use super::{Pod, Record, Request};
use crate::Time;
use crate::estimate::Usage;

/// For how long requests are remembered that no pod has.
const REMEMBERED: Duration = Duration::from_hours(168);
/// How many of one workload are.
const MAX_COURSES: usize = 128;
/// By how much the clocks of two replicas may differ.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// What has been made of one workload.
#[derive(Debug, Default)]
pub(super) struct Known {
    pub(super) courses: Vec<Course>,
    pub(super) out_of_memory_at: Time,
    /// The index of the pool that most of its pods are in.
    pub(super) pool: usize,
    pub(super) replicas: usize,
    /// What they request together.
    pub(super) requested: Usage,
}

/// One request of a workload, for as long as its owner declares the same.
#[derive(Debug)]
pub(super) struct Course {
    pub(super) entry: Entry,
    /// The time of the record that `entry` is from.
    written_at: Time,
    seen_at: Time,
    pub(super) demand: Option<Demand>,
}

impl Record {
    /// One from the future would have the say for ever.
    fn is_credible(&self, now: Time) -> bool {
        self.written_at < now + CLOCK_SKEW
    }
}

impl Course {
    /// Its entry in a record that is later than what it knows.
    pub(super) fn later_entry<'a>(&self, record: &'a Record, now: Time) -> Option<&'a Entry> {
        let (own, is_later) = (&self.entry, record.written_at > self.written_at && record.is_credible(now));
        let is_same = |it: &&Entry| {
            (&it.container, it.resource, it.declared) == (&own.container, own.resource, own.declared)
        };
        record.requests.iter().find(is_same).filter(|_| is_later)
    }

    pub(super) fn follow(&mut self, record: &Record, now: Time) {
        if let Some(entry) = self.later_entry(record, now) {
            (self.entry, self.written_at) = (entry.clone(), record.written_at);
        }
    }
}

impl Known {
    pub(super) fn course(&self, request: &Request, declared: i64) -> Option<&Course> {
        self.courses.iter().find(|course| course.entry.declared == declared && course.entry.is_for(request))
    }

    /// Takes in what a pod's record says, and begins a course for each request that is new.
    pub(super) fn learn(
        &mut self,
        pod: &Pod,
        first_declared_at: impl Fn(&Request) -> Option<Time>,
        earlier: usize,
        now: Time,
    ) {
        let record = pod.record.as_ref().filter(|record| record.is_credible(now));
        let out_of_memory_at = [record.map(|it| it.out_of_memory_at), pod.out_of_memory_at];
        self.out_of_memory_at =
            out_of_memory_at.into_iter().flatten().fold(self.out_of_memory_at, Time::max).min(now);
        for request in &pod.requests {
            let declared = pod.declared(request);
            let is_same = |course: &Course| course.entry.declared == declared && course.entry.is_for(request);
            if !self.courses.iter().any(is_same) && self.courses.len() < MAX_COURSES {
                let has_changed = self.courses[..earlier].iter().any(|course| course.entry.is_for(request));
                let Some(declared_at) = has_changed.then_some(now).or_else(|| first_declared_at(request))
                else {
                    continue;
                };
                let entry = Entry::new(request, declared, declared_at);
                self.courses.push(Course { entry, written_at: Time::default(), seen_at: now, demand: None });
            }
            let Some(course) = self.courses.iter_mut().find(|course| is_same(course)) else { continue };
            course.seen_at = now;
            record.inspect(|record| course.follow(record, now));
        }
    }

    /// Forgets the requests that no pod has had for long.
    pub(super) fn forget(&mut self, is_measured: bool, now: Time) {
        let lasts = if is_measured { REMEMBERED } else { Duration::from_hours(1) };
        self.courses.retain(|course| now.since(course.seen_at) < lasts);
    }
}
