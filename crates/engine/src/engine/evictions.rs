//! Plans moves and placeholders, and hears how evictions have ended.

use plimsoll_load::Time;
use plimsoll_load::outlook::Excess;
use plimsoll_load::policy::Mode;

use super::Engine;
use crate::cache::{ClusterEvent, Eviction, Refusal, Victim};
use crate::model::{Key, Name};
use crate::planners::{Holding, Move, Obstacle, PoolPlan, Scheduling};

impl Engine {
    /// Says how the eviction of one of a pod's victims has ended. If it failed, plans are made anew.
    pub fn eviction_ended(&mut self, preemptor: &Key, victim: &Victim, eviction: Eviction, now: Time) {
        self.cache.disruptions.settle(victim, eviction, now);
        match eviction {
            Eviction::Accepted => self.cache.preemptors.count_eviction(preemptor, victim, now),
            Eviction::Unknown => {}
            Eviction::Refused { .. } | Eviction::Cancelled => self.notice(&ClusterEvent::EvictionEnded),
        }
    }

    /// Says that something other than a budget has refused an eviction. Plans are made without that victim
    /// for a while, and a pod that has no other plan quotes the refusal.
    pub fn eviction_refused(&mut self, victim: &Victim, refusal: &Refusal, now: Time) {
        self.cache.disruptions.refuse(victim, refusal, now);
        self.notice(&ClusterEvent::EvictionEnded);
    }

    /// The moves to make now. Call it about every second, after [`advance`](Self::advance), and unless the
    /// policy asks for a dry run, tell [`move_ended`](Self::move_ended) of each.
    pub fn rebalance(&mut self, now: Time) -> Vec<Move> {
        let Self { policy, profiles, cache, rebalancer, rng, .. } = self;
        let mut txn = cache.begin();
        let moves = rebalancer.plan(&mut txn, Scheduling { profiles, policy, rng, now });
        if !policy.rebalancing.dry_run {
            txn.commit();
        }
        moves
    }

    /// The same for the moves that empty a node. They share `maxMoves` with those, which should go first.
    pub fn consolidate(&mut self, now: Time) -> Vec<Move> {
        let Self { policy, profiles, cache, consolidator, rng, .. } = self;
        let mut txn = cache.begin();
        let moves = consolidator.plan(&mut txn, Scheduling { profiles, policy, rng, now });
        if policy.consolidation.mode == Mode::Apply {
            txn.commit();
        }
        moves
    }

    /// The placeholders and markers that each pool should have, given those that it has. Call it every few seconds.
    pub fn hold_nodes(&mut self, holding: &Holding, now: Time) -> Vec<PoolPlan> {
        self.cache.refresh_load(&self.policy, now);
        self.heat_watch.plan(&self.cache, &self.policy, holding, now)
    }

    /// Says how the eviction of a move has ended.
    pub fn move_ended(&mut self, moved: &Move, eviction: Eviction, now: Time) {
        self.cache.disruptions.settle(&moved.victim, eviction, now);
        if matches!(eviction, Eviction::Refused { .. } | Eviction::Cancelled) {
            self.cache.moves.cancel(&moved.victim.pod);
        }
    }

    /// The nodes that rebalancing cannot cure, each with its figure and the reason.
    pub fn incurable(&self) -> impl Iterator<Item = (&Name, Excess, Obstacle)> {
        self.rebalancer.stuck()
    }
}
