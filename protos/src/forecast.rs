//! Histories and forecasts on the wire. Whole millicores and MiB take a byte or two each.

use plimsoll_load::forecast::{Band, DAY, History, Hour, Method, Peak, Prediction, WEEK};
use plimsoll_load::profile::Workload;

use crate::v1;
use crate::wire::{self, Invalid, time, timestamp};

const VERSION: u32 = 1;
/// The millicores, and the bytes, that a stored 1 stands for.
const UNITS: [f32; 2] = [1.0, 1024.0 * 1024.0];
const METHODS: [(Method, v1::ForecastMethod); 3] = [
    (Method::JointHistory, v1::ForecastMethod::JointHistory),
    (Method::HourOfDay, v1::ForecastMethod::HourOfDay),
    (Method::Learned, v1::ForecastMethod::Learned),
];

/// The CPU and memory of each hour, unless nothing was measured in it.
type Recorded = Vec<Option<[Band; 2]>>;

impl v1::ForecastMethod {
    /// The value for a method, or for none.
    pub fn of(method: Option<Method>) -> Self {
        METHODS.iter().find(|(known, _)| Some(*known) == method).map_or(Self::Unspecified, |(_, wire)| *wire)
    }

    /// The method that it stands for.
    pub fn read(self) -> Option<Method> {
        METHODS.iter().find(|(_, wire)| *wire == self).map(|(method, _)| *method)
    }
}

impl v1::Bands {
    pub(crate) fn new(hours: impl Iterator<Item = Option<Band>>, unit: f32) -> Self {
        let whole = |amount: f32| (amount / unit).round() as u32;
        let (means, deviations) = hours
            .map(|band| band.map_or((0, 0), |band| (whole(band.mean).max(1), whole(band.deviation))))
            .unzip();
        Self { means, deviations }
    }

    pub(crate) fn read(field: Option<&Self>, unit: f32) -> Result<Vec<Option<Band>>, Invalid> {
        let is_sound =
            |bands: &&Self| bands.means.len() == bands.deviations.len() && bands.means.len() <= WEEK;
        let Self { means, deviations } = field.filter(is_sound).ok_or(Invalid::Field("bands"))?;
        let band =
            |(&mean, &deviation)| (mean > 0).then(|| Band::new(mean as f32 * unit, deviation as f32 * unit));
        Ok(means.iter().zip(deviations).map(band).collect())
    }
}

impl v1::Hours {
    /// The message for hours that end where `until` begins, the oldest first.
    pub fn new(until: Hour, hours: &[Option<[Band; 2]>]) -> Self {
        let [cpu, memory] = [0, 1].map(|resource| {
            Some(v1::Bands::new(
                hours.iter().map(|bands| bands.map(|bands| bands[resource])),
                UNITS[resource],
            ))
        });
        Self { until: Some(timestamp(until.start())), cpu, memory }
    }

    /// The same, back again.
    pub fn read(&self) -> Result<(Hour, Recorded), Invalid> {
        let cpu = v1::Bands::read(self.cpu.as_ref(), UNITS[0])?;
        let memory = v1::Bands::read(self.memory.as_ref(), UNITS[1])?;
        if cpu.len() != memory.len() {
            return Err(Invalid::Field("memory"));
        }
        let hours = cpu.into_iter().zip(memory).map(|(cpu, memory)| Some([cpu?, memory?]));
        Ok((Hour::of(time(self.until, "until")?), hours.collect()))
    }
}

impl v1::Prediction {
    fn read(
        field: Option<&Self>,
        unit: f32,
    ) -> Result<([f32; Method::ALL.len()], Option<Prediction>), Invalid> {
        let message = field.ok_or(Invalid::Field("prediction"))?;
        let errors = message
            .errors
            .first_chunk()
            .filter(|errors| errors.iter().all(|error| (0.0..1e18).contains(error)));
        let errors = *errors.ok_or(Invalid::Field("errors"))?;
        let Some(method) = message.method().read() else { return Ok((errors, None)) };
        let hours: Option<Vec<_>> = v1::Bands::read(message.hours.as_ref(), unit)?.into_iter().collect();
        let mut prediction = Prediction::default();
        prediction.method = method;
        prediction.hours =
            hours.and_then(|hours| <[_; DAY]>::try_from(hours).ok()).ok_or(Invalid::Field("hours"))?;
        Ok((errors, Some(prediction)))
    }
}

impl v1::History {
    /// The message for a workload's history. The hour that is being recorded is left out.
    pub fn new(workload: &Workload, history: &History, epoch: u64) -> Self {
        let [cpu, memory] = [0, 1].map(|resource| {
            let prediction = history.predictions.as_ref().map(|both| &both[resource]);
            Some(v1::Prediction {
                errors: history.errors[resource].into(),
                method: v1::ForecastMethod::of(prediction.map(|it| it.method)).into(),
                hours: prediction.map(|it| v1::Bands::new(it.hours.into_iter().map(Some), UNITS[resource])),
            })
        });
        Self {
            version: VERSION,
            workload: Some(workload.into()),
            epoch,
            hours: Some(v1::Hours::new(history.open(), &history.hours().collect::<Vec<_>>())),
            runs: history.runs().iter().filter_map(|run| (*run).try_into().ok()).collect(),
            cpu,
            memory,
        }
    }

    /// The workload and the history that this holds.
    pub fn restore(&self) -> Result<(Workload, History), Invalid> {
        if self.version != VERSION {
            return Err(Invalid::Version(self.version));
        }
        let workload = v1::Workload::read(self.workload.as_ref())?;
        let (open, hours) = self.hours.as_ref().ok_or(Invalid::Field("hours"))?.read()?;
        let runs =
            self.runs.iter().map(|run| wire::duration(Some(*run), "runs")).collect::<Result<Vec<_>, _>>()?;
        let cpu = v1::Prediction::read(self.cpu.as_ref(), UNITS[0])?;
        let memory = v1::Prediction::read(self.memory.as_ref(), UNITS[1])?;
        let mut history = History::restore(&workload, open, &hours, &runs);
        history.errors = [cpu.0, memory.0];
        history.predictions = cpu.1.zip(memory.1).map(|both| Box::new(both.into()));
        Ok((workload, history))
    }
}

impl v1::NodeForecast {
    /// The message for the peaks of a node's CPU and memory.
    pub fn new(node: &str, peaks: [Peak; 2]) -> Self {
        let [cpu, memory] =
            peaks.map(|peak| Some(v1::Peak { value: peak.value, at: Some(timestamp(peak.at)) }));
        Self { node: node.into(), cpu, memory }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_load::Time;
    use plimsoll_load::forecast::Forecaster;
    use prost::Message;

    use super::*;

    /// A CronJob that uses so many millicores and MiB in all but every tenth hour.
    fn message(name: &str, amount: f32) -> v1::History {
        let workload = Workload { namespace: "batch".into(), kind: "CronJob".into(), name: name.into() };
        let bands = UNITS.map(|unit| Band::new(amount * unit, amount * unit / 2.0));
        let hours: Vec<_> = (0..WEEK).map(|hour| (hour % 10 != 9).then_some(bands)).collect();
        let now = Time::from_millis(1_800_000_000_000);
        let mut history = History::restore(&workload, Hour::of(now), &hours, &[Duration::from_mins(20); 5]);
        Forecaster::default().update(&mut history, now);
        v1::History::new(&workload, &history, 7)
    }

    #[test]
    fn a_stored_version_1_history_opens_whole() {
        let stored = &include_bytes!("../fixtures/history-v1.bin")[..];
        let (workload, history) = v1::History::decode(stored).unwrap().restore().unwrap();
        let forecast = history.forecast().unwrap();
        assert_eq!(
            (workload.to_string().as_str(), history.hours().flatten().count()),
            ("batch/CronJob/report", 152)
        );
        assert_eq!(
            (forecast.peak().cpu as i64, forecast.remaining(Duration::ZERO)),
            (3645, Some(Duration::from_mins(20)))
        );
        assert_eq!(v1::History::new(&workload, &history, 7).encode_to_vec(), stored);
    }

    #[test]
    fn a_week_of_a_pod_of_16_cores_and_16_gib_takes_2_kib_and_none_takes_more_than_5() {
        let sizes = [(30, 16_000.0), (253, 1e9)]
            .map(|(name, amount)| message(&"n".repeat(name), amount).encoded_len());
        assert!(sizes[0] < 2 << 10 && sizes[1] < 5 << 10, "{sizes:?}");
    }

    #[test]
    fn a_damaged_or_later_history_is_refused() {
        let faults: [fn(&mut v1::History); 6] = [
            |history| history.version = 2,
            |history| history.hours = None,
            |history| history.hours.as_mut().unwrap().cpu.as_mut().unwrap().means.push(1),
            |history| history.cpu.as_mut().unwrap().errors[0] = f32::NAN,
            |history| history.memory.as_mut().unwrap().hours = Some(v1::Bands::default()),
            |history| history.runs[0].seconds = -1,
        ];
        for fault in faults {
            let mut damaged = message("report", 2000.0);
            fault(&mut damaged);
            assert!(damaged.restore().is_err(), "{damaged:?}");
        }
    }
}
