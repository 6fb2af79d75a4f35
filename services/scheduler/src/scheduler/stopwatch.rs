//! The span and the times of one attempt, which may pause while extenders are asked.

use std::time::{Duration, Instant, SystemTime};

use plimsoll_engine::Stage;
use tracing::Span;
use tracing::field::Empty;

pub(super) struct Stopwatch {
    pub(super) span: Span,
    pub(super) started: Instant,
    /// The same moment on the wall clock.
    clock: SystemTime,
    /// When the engine's latest run began, and when each of its stages ended.
    pub(super) resumed: SystemTime,
    pub(super) laps: Vec<(Stage, SystemTime)>,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        let span = tracing::info_span!(
            "schedule",
            answer = Empty,
            namespace = Empty,
            pod = Empty,
            node = Empty,
            attempt = Empty,
            outcome = Empty,
            reason = Empty
        );
        let clock = SystemTime::now();
        Self { span, started: Instant::now(), clock, resumed: clock, laps: Vec::new() }
    }

    pub(super) fn now(&self) -> SystemTime {
        self.clock + self.started.elapsed()
    }

    /// The engine begins again, so its earlier stages no longer count.
    pub(super) fn resume(&mut self) {
        self.resumed = self.now();
        self.laps.clear();
    }

    pub(super) fn lap(&mut self, stage: Stage) {
        self.laps.push((stage, self.now()));
    }

    /// How long each stage took.
    pub(super) fn stages(&self) -> impl Iterator<Item = (Stage, Duration)> {
        self.laps.iter().scan(self.resumed, |before, &(stage, end)| {
            Some((stage, end.duration_since(std::mem::replace(before, end)).unwrap_or_default()))
        })
    }
}
