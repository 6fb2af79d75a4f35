//! The same flow without faults, and with nodes that come and go, to see that no service's memory keeps growing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use plimsoll_runtime::ticker;
use serde_json::json;

use super::audit::Tally;
use super::run::Run;
use super::system::System;
use crate::objects::{With, node};
use crate::speed::{median, meter};

/// Memory is read, and a node replaced, this often.
const STEP: Duration = Duration::from_secs(10);
const PASSING_NODES: usize = 5;
/// A run is judged in so many parts.
const PARTS: usize = 6;

/// One process's memory.
pub struct Course {
    /// Its service.
    pub name: &'static str,
    /// The median of the MiB that it held in each part of the run.
    pub mebibytes: Vec<f64>,
}

impl Course {
    /// Caches fill in the first half. In the second, the allocator's own drift is allowed for.
    pub fn keeps_growing(&self) -> bool {
        let second_half = &self.mebibytes[PARTS / 2 - 1..];
        second_half.is_sorted()
            && second_half.last() > second_half.first().map(|first| 1.03 * first + 0.5).as_ref()
    }
}

/// Returns the course of each process, and what has happened to pods.
pub async fn run(length: Duration) -> Result<(Vec<Course>, Tally)> {
    // A node that has gone is remembered for as long as the window of the peak, which must be short beside the run.
    let policy =
        format!("windows: {{average: 1m, peak: {}m}}", (length.as_secs() / 60 / PARTS as u64).max(1));
    let mut run = Run::new(System::start(&policy, &[]).await?, Rng::with_seed(1));
    let readings = run.watched(async |run| churn(run, length).await).await?;
    let courses = run.system.replicas.iter().enumerate().map(|(index, replica)| {
        let part =
            |part: usize| &readings[part * readings.len() / PARTS..(part + 1) * readings.len() / PARTS];
        Course {
            name: replica.name,
            mebibytes: (0..PARTS).map(|it| median(part(it).iter().map(|all| all[index]))).collect(),
        }
    });
    Ok((courses.collect(), run.tally()))
}

async fn churn(run: &mut Run, length: Duration) -> Result<Vec<Vec<f64>>> {
    let (started, mut ticker, mut readings, mut passing) =
        (Instant::now(), ticker(STEP), Vec::new(), VecDeque::new());
    while started.elapsed() < length {
        ticker.tick().await;
        let System { cluster, stand_ins, replicas, .. } = &mut run.system;
        // The checker knows only the lasting nodes.
        let new = node(&format!("passing-{}", readings.len())).spec(json!({"unschedulable": true}));
        stand_ins.add(cluster, new.clone(), 0.3).await?;
        passing.push_back(new);
        if let Some(old) = passing.pop_front_if(|_| readings.len() >= PASSING_NODES) {
            cluster.delete(&old).await?;
        }
        readings.push(
            replicas.iter().map(|it| meter::own_memory(it.service.process.id())).collect::<Result<_>>()?,
        );
    }
    run.recover().await.map(|_| readings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn growth_counts_only_if_it_goes_on_to_the_end() {
        let courses = [
            [5.0, 20.0, 30.0, 30.1, 30.2, 30.3],
            [5.0, 6.0, 7.0, 8.0, 9.0, 10.0],
            [5.0, 5.0, 5.0, 9.0, 8.0, 8.0],
        ];
        let verdicts = courses.map(|course| Course { name: "", mebibytes: course.into() }.keeps_growing());
        assert_eq!(verdicts, [false, true, false]);
    }
}
