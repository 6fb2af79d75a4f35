//! Samples and load on the wire.

use plimsoll_load::{Figures, Fraction, NodeLoad, Sample, Time};

use crate::v1;
use crate::wire::{self, Invalid, time, timestamp};

impl v1::Sample {
    /// The message for a sample that is sent at `now`.
    pub fn new(sample: &Sample, now: Time) -> Self {
        let reading = |(signal, value): (_, &Fraction)| v1::Reading {
            signal: v1::Signal::from(signal).into(),
            value: Some(value.get()),
        };
        Self {
            node: sample.node.clone(),
            source: wire::source_number(sample.source),
            sampled_at: Some(timestamp(sample.at)),
            period: sample.period.try_into().ok(),
            readings: sample.values.known().map(reading).collect(),
            sent_at: Some(timestamp(now)),
            watts: None,
        }
    }
}

impl TryFrom<&v1::Sample> for Sample {
    type Error = Invalid;

    fn try_from(sample: &v1::Sample) -> Result<Self, Invalid> {
        let period = wire::duration(sample.period, "period")?;
        if period.is_zero() || period > Self::MAX_PERIOD {
            return Err(Invalid::Field("period"));
        }
        let values = sample.readings.iter().filter_map(|reading| {
            let signal = wire::signal(reading.signal)?;
            Some(wire::fraction(reading.value, "value").map(|value| (signal, value)))
        });
        Ok(Self {
            node: wire::node(&sample.node)?.to_owned(),
            source: wire::source(sample.source)?,
            at: time(sample.sampled_at, "sampled_at")?,
            period,
            values: values.collect::<Result<_, _>>()?,
        })
    }
}

impl v1::NodeLoad {
    /// The message for a node's load.
    pub fn new(node: &str, load: &NodeLoad, epoch: u64) -> Self {
        let figures = |(signal, figures): (_, &Figures)| v1::Figures {
            signal: v1::Signal::from(signal).into(),
            now: figures.now.map(Fraction::get),
            average: Some(figures.average.get()),
            peak: Some(figures.peak.get()),
        };
        Self {
            node: node.to_owned(),
            sampled_at: Some(timestamp(load.sampled_at)),
            expires_at: Some(timestamp(load.expires_at)),
            signals: load.signals.known().map(figures).collect(),
            epoch,
            traceparent: String::new(),
            watts: None,
        }
    }
}

impl TryFrom<&v1::NodeLoad> for NodeLoad {
    type Error = Invalid;

    fn try_from(load: &v1::NodeLoad) -> Result<Self, Invalid> {
        wire::node(&load.node)?;
        let figures = |figures: &v1::Figures| {
            Ok::<_, Invalid>(Figures {
                now: figures.now.map(Fraction::new).transpose()?,
                average: wire::fraction(figures.average, "average")?,
                peak: wire::fraction(figures.peak, "peak")?,
            })
        };
        let signals = load.signals.iter().filter_map(|windows| {
            let signal = wire::signal(windows.signal)?;
            Some(figures(windows).map(|figures| (signal, figures)))
        });
        Ok(Self {
            sampled_at: time(load.sampled_at, "sampled_at")?,
            expires_at: time(load.expires_at, "expires_at")?,
            signals: signals.collect::<Result<_, _>>()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_load::{Signal, Source};

    use super::*;

    fn sample() -> Sample {
        Sample {
            node: "a.example".into(),
            source: Source::NodeExporter,
            at: Time::from_millis(1_800_000_000_123),
            period: Duration::from_millis(2500),
            values: Signal::ALL.into_iter().map(|signal| (signal, Fraction::ZERO)).collect(),
        }
    }

    #[test]
    fn a_sample_comes_back_whole_and_a_later_signal_is_passed_over() {
        let mut message = v1::Sample::new(&sample(), Time::default());
        message.readings.push(v1::Reading { signal: 99, value: Some(7.0) });
        assert_eq!(Sample::try_from(&message).unwrap(), sample());
    }

    #[test]
    fn a_faulty_sample_is_refused() {
        let faults: [fn(&mut v1::Sample); 8] = [
            |sample| sample.readings[0].value = None,
            |sample| sample.readings[0].value = Some(f64::NAN),
            |sample| sample.readings[0].value = Some(-0.5),
            |sample| sample.node = "a b".into(),
            |sample| sample.source = 0,
            |sample| sample.sampled_at = Some(prost_types::Timestamp { seconds: i64::MAX, nanos: 0 }),
            |sample| sample.period = Some(prost_types::Duration { seconds: -1, nanos: 0 }),
            |sample| sample.period = Some(prost_types::Duration { seconds: i64::MAX, nanos: i32::MAX }),
        ];
        for fault in faults {
            let mut message = v1::Sample::new(&sample(), Time::default());
            fault(&mut message);
            assert!(Sample::try_from(&message).is_err(), "{message:?}");
        }
    }
}
