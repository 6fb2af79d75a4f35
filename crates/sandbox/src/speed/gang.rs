//! The engine alone decides for a gang of 1,000, on 5,000 nodes with 30 measured pods each.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use plimsoll_engine::model::{GangApi, GangKey, Key, Membership, Pod, PodExtras, PodGroup, Requests};
use plimsoll_engine::{GangUpdate, Outcome, Update};

use super::engine::{at, cluster, pod};
use super::fleet::NODES;
use super::{median, millis};

const MEMBERS: usize = 1000;

/// Prints the medians of so many runs.
pub fn run(runs: usize) -> Result<()> {
    for (name, last, priority) in
        [("It fits", 8, 0), ("One member fits nowhere", 500, 0), ("The same, and it may preempt", 500, 100)]
    {
        let times = (0..runs).map(|_| decide(last, priority)).collect::<Result<Vec<_>>>()?;
        println!("{name}: {:.0} ms", median(times.into_iter().map(millis)));
    }
    Ok(())
}

/// Each member requests 8 cores, but for the last, which requests so many.
fn decide(last: i64, priority: i32) -> Result<Duration> {
    let (mut engine, key) =
        (cluster(NODES, false, true), GangKey::new(GangApi::SchedulerPlugins, Key::new("default", "train")));
    let (mut group, mut extras) = (PodGroup::default(), PodExtras::default());
    (group.minimum, extras.gang) =
        (MEMBERS, Some(Membership::new(key.clone(), "".into(), "plimsoll".into())));
    for index in 1..=MEMBERS {
        let cpu = 1000 * if index == MEMBERS { last } else { 8 };
        let requests = Requests { cpu, nonzero_cpu: cpu, ..Requests::default() };
        let member = Pod { requests, priority, owner: None, ..pod(NODES, NODES * 100 + index, false) };
        engine.apply(Update::PodExtras(member.key.clone(), Some(extras.clone())));
        engine.apply(Update::Pending(member.into()));
    }
    engine.apply(Update::Gangs(GangUpdate::Group(key, Some(group))));
    let (started, mut placed, mut decided) = (Instant::now(), 0, 0);
    while let Some((_, decision)) = engine.schedule_next(at(Duration::ZERO), drop) {
        placed += usize::from(matches!(decision.outcome, Outcome::Place(_)));
        decided += 1;
    }
    ensure!(
        (decided, placed) == (MEMBERS, if last == 8 { MEMBERS } else { 0 }),
        "{placed} of {decided} were placed"
    );
    Ok(started.elapsed())
}
