//! Pods' readings and workloads' profiles on the wire.

use plimsoll_load::Sample;
use plimsoll_load::estimate::Usage;
use plimsoll_load::profile::{Reading, Stage, UsageProfile, Workload};

use crate::v1;
use crate::wire::{self, Invalid, time, timestamp};

const VERSION: u32 = 1;
/// More than any UID or label's value needs. It keeps a profile within the size that its stream accepts.
const MAX_WORD: usize = 64;

impl From<&Workload> for v1::Workload {
    fn from(Workload { namespace, kind, name }: &Workload) -> Self {
        Self { namespace: namespace.clone(), kind: kind.clone(), name: name.clone() }
    }
}

impl v1::Workload {
    /// The workload in a required field.
    pub fn read(field: Option<&Self>) -> Result<Workload, Invalid> {
        let is_name = |name: &String| (1..=253).contains(&name.len()) && !name.contains('/');
        let Self { namespace, kind, name } = field
            .filter(|workload| [&workload.namespace, &workload.kind, &workload.name].into_iter().all(is_name))
            .ok_or(Invalid::Field("workload"))?
            .clone();
        Ok(Workload { namespace, kind, name })
    }
}

impl From<Usage> for v1::Use {
    fn from(usage: Usage) -> Self {
        Self { cpu_millicores: usage.cpu, memory_bytes: usage.memory }
    }
}

pub(crate) fn amount(value: f64, field: &'static str) -> Result<f64, Invalid> {
    (0.0..1e18).contains(&value).then_some(value).ok_or(Invalid::Field(field))
}

pub(crate) fn usage(field: Option<v1::Use>) -> Result<Usage, Invalid> {
    let v1::Use { cpu_millicores, memory_bytes } = field.ok_or(Invalid::Field("use"))?;
    Ok(Usage {
        cpu: amount(cpu_millicores, "cpu_millicores")?,
        memory: amount(memory_bytes, "memory_bytes")?,
    })
}

pub(crate) fn word(text: &str, field: &'static str) -> Result<String, Invalid> {
    (text.len() <= MAX_WORD).then(|| text.to_owned()).ok_or(Invalid::Field(field))
}

impl From<&Reading> for v1::PodUsage {
    fn from(reading: &Reading) -> Self {
        Self {
            uid: reading.uid.clone(),
            revision: reading.revision.clone(),
            started_at: Some(timestamp(reading.started_at)),
            sampled_at: Some(timestamp(reading.at)),
            period: reading.period.try_into().ok(),
            r#use: Some(reading.usage.into()),
        }
    }
}

impl TryFrom<&v1::PodUsage> for Reading {
    type Error = Invalid;

    fn try_from(pod: &v1::PodUsage) -> Result<Self, Invalid> {
        let period = wire::duration(pod.period, "period")?;
        if period.is_zero() || period > Sample::MAX_PERIOD {
            return Err(Invalid::Field("period"));
        }
        Ok(Self {
            uid: word(&pod.uid, "uid")?,
            revision: word(&pod.revision, "revision")?,
            started_at: time(pod.started_at, "started_at")?,
            at: time(pod.sampled_at, "sampled_at")?,
            period,
            usage: usage(pod.r#use)?,
        })
    }
}

impl v1::Profile {
    /// The message for a workload's profile.
    pub fn new(workload: &Workload, profile: &UsageProfile, epoch: u64) -> Self {
        let stage =
            |stage: &Stage| v1::ProfileStage { weight: stage.weight, r#use: Some(stage.usage.into()) };
        let pods = profile.pods.iter().map(|(uid, (usage, expires_at))| v1::LatestUse {
            uid: uid.clone(),
            r#use: Some((*usage).into()),
            expires_at: Some(timestamp(*expires_at)),
        });
        Self {
            version: VERSION,
            workload: Some(workload.into()),
            epoch,
            revision: profile.revision.clone(),
            revision_sampled_at: Some(timestamp(profile.revision_sampled_at)),
            last_start: Some(timestamp(profile.last_start)),
            since: Some(timestamp(profile.since)),
            sampled_at: Some(timestamp(profile.sampled_at)),
            readings: profile.readings,
            stages: profile.stages.iter().map(stage).collect(),
            daily_peaks: profile.peaks.map(Into::into).into(),
            pods: pods.collect(),
            typical: profile.typical().map(Into::into),
            peak: Some(profile.peak().into()),
            warm_up: profile.warm_up().try_into().ok(),
        }
    }

    /// The workload and the profile that this holds.
    pub fn restore(&self) -> Result<(Workload, UsageProfile), Invalid> {
        let profile = self.history()?;
        Ok((v1::Workload::read(self.workload.as_ref())?, profile))
    }

    fn history(&self) -> Result<UsageProfile, Invalid> {
        if self.version != VERSION {
            return Err(Invalid::Version(self.version));
        }
        let stages = self
            .stages
            .iter()
            .map(|stage| Ok(Stage { weight: amount(stage.weight, "weight")?, usage: usage(stage.r#use)? }));
        let pods = self.pods.iter().take(UsageProfile::MAX_PODS).map(|pod| {
            Ok::<_, Invalid>((
                word(&pod.uid, "uid")?,
                (usage(pod.r#use)?, time(pod.expires_at, "expires_at")?),
            ))
        });
        let mut profile = UsageProfile::default();
        profile.revision = word(&self.revision, "revision")?;
        profile.revision_sampled_at = time(self.revision_sampled_at, "revision_sampled_at")?;
        profile.last_start = time(self.last_start, "last_start")?;
        profile.since = time(self.since, "since")?;
        profile.sampled_at = time(self.sampled_at, "sampled_at")?;
        profile.readings = self.readings;
        profile.stages = exactly(stages, "stages")?;
        profile.peaks = exactly(self.daily_peaks.iter().map(|peak| usage(Some(*peak))), "daily_peaks")?;
        profile.pods = pods.collect::<Result<_, _>>()?;
        Ok(profile)
    }
}

fn exactly<T, const N: usize>(
    items: impl Iterator<Item = Result<T, Invalid>>,
    field: &'static str,
) -> Result<[T; N], Invalid> {
    items.collect::<Result<Vec<_>, _>>()?.try_into().map_err(|_| Invalid::Field(field))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_load::Time;
    use prost::Message;

    use super::*;

    /// A pod that idles for two minutes, and then uses two cores.
    fn profile() -> (Workload, UsageProfile) {
        let (mut profile, started_at) = (UsageProfile::default(), Time::from_millis(1_800_000_000_000));
        for minute in 1..=10 {
            let usage = Usage { cpu: if minute <= 2 { 5.0 } else { 2000.0 }, memory: 1e9 };
            let (at, period) = (started_at + Duration::from_mins(minute), Duration::from_mins(1));
            let reading = Reading { uid: "u".into(), revision: "r".into(), started_at, at, period, usage };
            profile.add(&(&v1::PodUsage::from(&reading)).try_into().unwrap());
        }
        (Workload::of("shop", "web-0", Some(("StatefulSet", "web")), "r"), profile)
    }

    #[test]
    fn a_profile_comes_back_whole() {
        let (workload, profile) = profile();
        assert_eq!(v1::Profile::new(&workload, &profile, 7).restore().unwrap(), (workload, profile));
    }

    #[test]
    fn a_stored_version_1_profile_opens_whole() {
        let stored = &include_bytes!("../fixtures/profile-v1.bin")[..];
        let message = v1::Profile::decode(stored).unwrap();
        let (workload, profile) = message.restore().unwrap();
        assert_eq!(workload.to_string(), "shop/StatefulSet/web");
        assert_eq!((profile.typical().unwrap().cpu as i64, profile.warm_up().as_secs()), (2000, 120));
        assert_eq!(message.encode_to_vec(), stored);
    }

    #[test]
    fn a_damaged_or_later_profile_is_refused() {
        let faults: [fn(&mut v1::Profile); 5] = [
            |profile| profile.version = 2,
            |profile| profile.workload = None,
            |profile| profile.stages[0].weight = f64::NAN,
            |profile| profile.daily_peaks.clear(),
            |profile| profile.pods[0].r#use = Some(v1::Use { cpu_millicores: -1.0, memory_bytes: 0.0 }),
        ];
        let (workload, profile) = profile();
        for fault in faults {
            let mut message = v1::Profile::new(&workload, &profile, 7);
            fault(&mut message);
            assert!(message.restore().is_err(), "{message:?}");
        }
    }
}
