//! Containers' readings and histories on the wire.

use std::collections::BTreeMap;

use plimsoll_load::estimate::Usage;
use plimsoll_load::sizing::{ContainerHistory, Histories, PoolRules, Replicas, Rules, Tally};

use crate::profile::{amount, usage, word};
use crate::v1;
use crate::wire::{Invalid, duration, time, timestamp};

const VERSION: u32 = 1;

impl v1::PodContainers {
    /// The message for the containers of the pod with this UID.
    pub fn new(uid: &str, containers: &[(String, Usage)]) -> Self {
        let container = |(name, usage): &(String, Usage)| v1::ContainerUse {
            name: name.clone(),
            r#use: Some((*usage).into()),
        };
        Self { uid: uid.into(), containers: containers.iter().map(container).collect() }
    }
}

impl v1::ContainerUse {
    /// The container's name, and what it has used.
    pub fn read(&self) -> Result<(String, Usage), Invalid> {
        Ok((word(&self.name, "name")?, usage(self.r#use)?))
    }
}

impl v1::ContainerProfiles {
    /// The message for these histories.
    pub fn new(containers: &Histories) -> Self {
        let containers = containers.iter().map(|(name, history)| v1::ContainerProfile::new(name, history));
        Self { version: VERSION, containers: containers.collect(), workload: None }
    }

    /// The histories that this holds.
    pub fn restore(&self) -> Result<Histories, Invalid> {
        if self.version > VERSION {
            return Err(Invalid::Version(self.version));
        }
        self.containers.iter().map(|it| Ok((word(&it.name, "name")?, it.restore()?))).collect()
    }
}

impl v1::ContainerProfile {
    fn new(name: &str, history: &ContainerHistory) -> Self {
        let start = |&(at, pod, cpu_millicores)| v1::Start { at: Some(timestamp(at)), pod, cpu_millicores };
        let [cpu_replicas, memory_replicas] = history.replicas.map(|it| Some(v1::Replicas::new(it)));
        Self {
            name: name.into(),
            since: Some(timestamp(history.since)),
            sampled_at: Some(timestamp(history.sampled_at)),
            revision: history.revision.clone(),
            revised_at: Some(timestamp(history.revised_at)),
            cpu: Some(v1::Bands::new(history.cpu.iter().copied(), 1.0)),
            memory: history.memory.iter().copied().collect(),
            grew_at: Some(timestamp(history.growth.0)),
            grew_to: history.growth.1,
            starts: history.starts.iter().map(start).collect(),
            cpu_replicas,
            memory_replicas,
        }
    }

    fn restore(&self) -> Result<ContainerHistory, Invalid> {
        if !(1..=ContainerHistory::DAYS).contains(&self.memory.len()) {
            return Err(Invalid::Field("memory"));
        } else if self.starts.len() > ContainerHistory::STARTS {
            return Err(Invalid::Field("starts"));
        }
        let start =
            |it: &v1::Start| Ok((time(it.at, "at")?, it.pod, amount(it.cpu_millicores, "cpu_millicores")?));
        let mut history = ContainerHistory::default();
        (history.since, history.sampled_at) =
            (time(self.since, "since")?, time(self.sampled_at, "sampled_at")?);
        (history.revision, history.revised_at) =
            (word(&self.revision, "revision")?, time(self.revised_at, "revised_at")?);
        history.cpu = v1::Bands::read(self.cpu.as_ref(), 1.0)?.into();
        history.memory = self.memory.iter().map(|peak| amount(*peak, "memory")).collect::<Result<_, _>>()?;
        history.growth = (time(self.grew_at, "grew_at")?, amount(self.grew_to, "grew_to")?);
        history.starts = self.starts.iter().map(start).collect::<Result<_, Invalid>>()?;
        history.replicas =
            [v1::Replicas::read(self.cpu_replicas)?, v1::Replicas::read(self.memory_replicas)?];
        Ok(history)
    }
}

impl v1::Replicas {
    fn new(Replicas { busiest, highest, second, company_at, own, others, .. }: Replicas) -> Self {
        let [own, others] = [own, others]
            .map(|Tally { seconds, sum, squares, most, .. }| Some(v1::Tally { seconds, sum, squares, most }));
        Self { busiest, highest, second, company_at: Some(timestamp(company_at)), own, others }
    }

    fn read(field: Option<Self>) -> Result<Replicas, Invalid> {
        let tally = |field: Option<v1::Tally>| {
            let is_sound = |it: &v1::Tally| {
                [it.seconds, it.sum, it.squares, it.most].iter().all(|sum| (0.0..1e60).contains(sum))
            };
            let (stored, mut tally) =
                (field.filter(is_sound).ok_or(Invalid::Field("tally"))?, Tally::default());
            (tally.seconds, tally.sum, tally.squares, tally.most) =
                (stored.seconds, stored.sum, stored.squares, stored.most);
            Ok::<_, Invalid>(tally)
        };
        let (stored, mut replicas) = (field.ok_or(Invalid::Field("replicas"))?, Replicas::default());
        (replicas.highest, replicas.second) =
            (amount(stored.highest, "highest")?, amount(stored.second, "second")?);
        (replicas.busiest, replicas.company_at) = (stored.busiest, time(stored.company_at, "company_at")?);
        (replicas.own, replicas.others) = (tally(stored.own)?, tally(stored.others)?);
        Ok(replicas)
    }
}

impl v1::SizingRules {
    /// The message for these rules.
    pub fn new(rules: &Rules) -> Self {
        let pool = |PoolRules { name, node_selector, average, peak, .. }| v1::SizingPool {
            name,
            node_selector: BTreeMap::into_iter(node_selector).collect(),
            average,
            peak,
        };
        Self {
            min_history: rules.min_history.try_into().ok(),
            stale_after: rules.stale_after.try_into().ok(),
            pools: rules.pools.iter().cloned().map(pool).collect(),
        }
    }

    /// The same, back again.
    pub fn read(&self) -> Result<Rules, Invalid> {
        let pool = |message: &v1::SizingPool| {
            let mut pool = PoolRules::default();
            (pool.name, pool.node_selector) =
                (message.name.clone(), message.node_selector.clone().into_iter().collect());
            (pool.average, pool.peak) = (amount(message.average, "average")?, amount(message.peak, "peak")?);
            Ok(pool)
        };
        let mut rules = Rules::default();
        rules.min_history = duration(self.min_history, "min_history")?;
        rules.stale_after = duration(self.stale_after, "stale_after")?;
        rules.pools = self.pools.iter().map(pool).collect::<Result<_, Invalid>>()?;
        Ok(rules)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[test]
    fn a_profile_opens_with_or_without_its_containers() {
        let alone = &include_bytes!("../fixtures/profile-v1.bin")[..];
        assert_eq!(v1::ContainerProfiles::decode(alone).unwrap().restore().unwrap(), BTreeMap::new());

        let whole = v1::Profile::decode(alone).unwrap().restore().unwrap();
        let containers = BTreeMap::from([("main".to_owned(), ContainerHistory::from(&whole.1))]);
        let both = [alone, &v1::ContainerProfiles::new(&containers).encode_to_vec()].concat();
        assert_eq!(v1::Profile::decode(&*both).unwrap().restore().unwrap(), whole);
        assert_eq!(v1::ContainerProfiles::decode(&*both).unwrap().restore().unwrap(), containers);
    }
}
