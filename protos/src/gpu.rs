//! The load of GPUs on the wire.

use std::time::Duration;

use plimsoll_load::gpu::GpuLoad;
use plimsoll_load::{Fraction, Sample, Time};

use crate::v1;
use crate::wire::{self, Invalid, time, timestamp};

impl v1::GpuSample {
    /// Its checked content, as a reading that was taken at this time.
    pub fn read(&self, at: Time) -> Result<GpuLoad, Invalid> {
        let period = wire::duration(self.period, "period")?;
        wire::node(&self.node)?;
        if period.is_zero() || period > Sample::MAX_PERIOD {
            return Err(Invalid::Field("period"));
        }
        let memory = self.memory.map(Fraction::new).transpose()?;
        Ok(GpuLoad::new(wire::fraction(self.busy, "busy")?, memory, at, period))
    }
}

impl v1::GpuLoad {
    /// The message for a load, of which `latest` is the last reading.
    pub fn new(latest: v1::GpuSample, load: &GpuLoad, window: Duration) -> Self {
        Self {
            latest: Some(latest),
            sampled_at: Some(timestamp(load.sampled_at)),
            average: load.busy.get(),
            resting_since: load.resting_since.map(timestamp),
            idle: load.idle_for(window).is_some(),
        }
    }

    /// Its latest reading, and its checked content.
    pub fn restore(&self) -> Result<(&v1::GpuSample, GpuLoad), Invalid> {
        let latest = self.latest.as_ref().ok_or(Invalid::Field("latest"))?;
        let mut load = latest.read(time(self.sampled_at, "sampled_at")?)?;
        load.busy = Fraction::new(self.average)?;
        load.resting_since = time(self.resting_since, "resting_since").ok();
        Ok((latest, load))
    }
}
