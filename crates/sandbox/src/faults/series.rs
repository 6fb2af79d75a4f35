//! A seeded series of faults, two or three at a time.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::audit::Tally;
use super::evidence;
use super::fault::{Deck, Fault, Part};
use super::round::Round;
use super::run::Run;
use super::system::System;
use crate::objects::named;

/// A peak leaves the windows after an hour, so each is looked for in only so many rounds.
const ROUNDS_PER_PEAK: usize = 10;

/// A series that has yet to be suffered.
#[derive(clap::Args)]
pub struct Series {
    /// How many faults
    #[arg(long, default_value_t = 1000)]
    pub count: usize,
    /// The seed of the faults and the pods
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Suffer just these together in every round, to look into a violation
    #[arg(long, value_delimiter = ',')]
    pub only: Vec<Fault>,
    /// The folder of the last release's programs. Without it, an upgrade is from today's.
    #[arg(long, hide = true)]
    pub release: Option<PathBuf>,
}

/// What a series came to. Any violation ends it with an error instead.
#[derive(Debug, Default)]
pub struct Report {
    /// How often each fault was suffered.
    pub faults: BTreeMap<Fault, usize>,
    /// In how many rounds.
    pub rounds: usize,
    /// How often the scheduler's Lease changed hands.
    pub takeovers: u64,
    /// What happened to pods meanwhile.
    pub pods: Tally,
}

impl Series {
    /// `progress` is told of each round as it begins, with the number of faults before it.
    pub async fn run(&self, progress: impl FnMut(usize, &[Fault])) -> Result<Report> {
        let mut rng = Rng::with_seed(self.seed);
        let mut run = Run::new(System::start("", &[]).await?, rng.fork());
        let result = async {
            let report = run.watched(async |run| self.suffer(run, rng, progress).await).await?;
            run.release().await.map(|()| report)
        };
        match result.await {
            Err(error) => {
                let folder = evidence::keep(&run.system).await?;
                Err(error.context(format!("the logs and the last state are in {}", folder.display())))
            }
            report => report,
        }
    }

    async fn suffer(
        &self,
        run: &mut Run,
        mut rng: Rng,
        mut progress: impl FnMut(usize, &[Fault]),
    ) -> Result<Report> {
        let (mut report, mut deck, mut suffered, mut witness) = (Report::default(), Deck::default(), 0, None);
        while suffered < self.count {
            let faults = if self.only.is_empty() {
                deck.deal(self.count - suffered, &mut rng)
            } else {
                self.only.clone()
            };
            progress(suffered, &faults);
            let round = async {
                let node = format!("witness-{}", report.rounds);
                if witness.is_none() || report.rounds.is_multiple_of(ROUNDS_PER_PEAK) {
                    run.give_a_peak(witness.insert(node)).await?;
                }
                self.round(run, &faults, &mut rng).await?;
                witness.take_if(|_| faults.contains(&Fault::NatsWiped));
                match &witness {
                    Some(node) => run.has_its_peak(node).await,
                    None => Ok(()),
                }
            };
            round
                .await
                .with_context(|| format!("after {suffered} faults of seed {}, {faults:?}", self.seed))?;
            for fault in &faults {
                *report.faults.entry(*fault).or_default() += 1;
            }
            (suffered, report.rounds) = (suffered + faults.len(), report.rounds + 1);
        }
        let lease = named("coordination.k8s.io/v1", "Lease", "plimsoll");
        let takeovers =
            run.system.cluster.get(&lease).await?["spec"]["leaseTransitions"].as_u64().unwrap_or(0);
        Ok(Report { takeovers, pods: run.tally(), ..report })
    }

    async fn round(&self, run: &mut Run, faults: &[Fault], rng: &mut Rng) -> Result<()> {
        // A second loss before the first has been made good would lose what is stored, whatever the clients do.
        if faults.iter().any(|fault| fault.parts().contains(&Part::Nats)) {
            run.comes_to_hold(async || run.system.nats.is_whole().await).await?;
        }
        run.flow.lock().await.allow_hopeless_gangs(!faults.contains(&Fault::RollingUpgrade)).await?;
        let leader = run.comes_to_hold(async || run.system.leader().await).await?;
        Round::new(&mut run.system, rng, self.release.as_deref(), leader).suffer(faults).await?;
        run.recover().await.map(drop)
    }
}
