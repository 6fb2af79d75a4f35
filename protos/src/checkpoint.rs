//! A node's windows, as they are stored.

use plimsoll_load::policy::Windows;
use plimsoll_load::windows::{Bucket, Mean, NodeWindows, Peak, Series};

use crate::v1;
use crate::wire::{self, Invalid, time, timestamp};

const VERSION: u32 = 1;

impl v1::Checkpoint {
    /// The checkpoint of a node's windows.
    pub fn new(node: &str, windows: &NodeWindows, epoch: u64) -> Self {
        let series = windows.series().map(|(signal, series)| v1::SeriesCheckpoint {
            signal: v1::Signal::from(signal).into(),
            source: wire::source_number(series.source),
            period: series.period.try_into().ok(),
            since: Some(timestamp(series.since)),
            now: Some(store_mean(&series.now)),
            average: Some(store_mean(&series.average)),
            peak: Some(v1::Ring {
                window: series.peak.window.try_into().ok(),
                end: Some(timestamp(series.peak.end)),
                values: series.peak.maxima.to_vec(),
                covered: Vec::new(),
            }),
        });
        Self { version: VERSION, node: node.to_owned(), epoch, series: series.collect() }
    }

    /// The windows that this holds, fitted to the lengths that are now configured.
    pub fn restore(&self, windows: &Windows) -> Result<NodeWindows, Invalid> {
        if self.version != VERSION {
            return Err(Invalid::Version(self.version));
        }
        wire::node(&self.node)?;
        let series = self.series.iter().filter_map(|stored| {
            let signal = wire::signal(stored.signal)?;
            Some(read_series(stored).map(|series| (signal, series)))
        });
        Ok(NodeWindows::restore(windows, series.collect::<Result<Vec<_>, _>>()?))
    }
}

fn store_mean(mean: &Mean) -> v1::Ring {
    v1::Ring {
        window: mean.window.try_into().ok(),
        end: Some(timestamp(mean.end)),
        values: mean.buckets.iter().map(|bucket| bucket.sum).collect(),
        covered: mean.buckets.iter().map(|bucket| bucket.covered.into()).collect(),
    }
}

fn read_series(stored: &v1::SeriesCheckpoint) -> Result<Series, Invalid> {
    let peak = ring(stored.peak.as_ref())?;
    Ok(Series {
        source: wire::source(stored.source)?,
        period: wire::duration(stored.period, "period")?,
        since: time(stored.since, "since")?,
        now: read_mean(ring(stored.now.as_ref())?)?,
        average: read_mean(ring(stored.average.as_ref())?)?,
        peak: Peak {
            window: wire::duration(peak.window, "window")?,
            end: time(peak.end, "end")?,
            maxima: peak.values.as_slice().into(),
        },
    })
}

fn ring(ring: Option<&v1::Ring>) -> Result<&v1::Ring, Invalid> {
    ring.filter(|ring| ring.values.iter().all(|value| value.is_finite() && *value >= 0.0))
        .ok_or(Invalid::Field("values"))
}

fn read_mean(ring: &v1::Ring) -> Result<Mean, Invalid> {
    if ring.values.len() != ring.covered.len() {
        return Err(Invalid::Field("covered"));
    }
    let bucket = |(&sum, &covered): (&f32, &u32)| Bucket { sum, covered: covered as u16 };
    Ok(Mean {
        window: wire::duration(ring.window, "window")?,
        end: time(ring.end, "end")?,
        buckets: ring.values.iter().zip(&ring.covered).map(bucket).collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_load::{Fraction, Sample, Signal, Source, Time};
    use prost::Message;

    use super::*;

    /// Ten minutes of CPU at 0.75, then ten at 0.25.
    fn windows() -> NodeWindows {
        let mut node = NodeWindows::default();
        for minute in 1..=20 {
            let cpu = Fraction::new(if minute <= 10 { 0.75 } else { 0.25 }).unwrap();
            let sample = Sample {
                node: "a".into(),
                source: Source::Host,
                at: Time::from_millis(1_800_000_000_000 + minute * 60_000),
                period: Duration::from_mins(1),
                values: [(Signal::Cpu, cpu)].into_iter().collect(),
            };
            node.add(&Windows::default(), &sample);
        }
        node
    }

    #[test]
    fn a_checkpoint_comes_back_whole() {
        let stored = v1::Checkpoint::new("a", &windows(), 7);

        assert_eq!(stored.restore(&Windows::default()).unwrap(), windows());
    }

    #[test]
    fn a_stored_version_1_checkpoint_opens() {
        let stored = v1::Checkpoint::decode(&include_bytes!("../fixtures/checkpoint-v1.bin")[..]).unwrap();
        let cpu = stored.restore(&Windows::default()).unwrap().load().unwrap().signals[Signal::Cpu].unwrap();
        assert_eq!([cpu.average, cpu.peak].map(|figure| figure.to_string()), ["0.250", "0.750"]);
    }

    #[test]
    fn a_damaged_or_later_checkpoint_is_refused() {
        let mut stored = v1::Checkpoint::new("a", &windows(), 7);
        stored.series[0].average.as_mut().unwrap().values[3] = f32::NAN;
        assert!(matches!(stored.restore(&Windows::default()), Err(Invalid::Field("values"))));
        stored.version = 2;
        assert!(matches!(stored.restore(&Windows::default()), Err(Invalid::Version(2))));
    }
}
