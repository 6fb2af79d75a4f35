//! Makes one reading of each GPU out of its series.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_load::Fraction;
use plimsoll_protos::v1;

/// How many GPUs and instances one round keeps, and how many pods of each GPU.
const MAX_PARTS: usize = 200_000;
const MAX_PODS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    EngineActive,
    Utilisation,
    MemoryUsed,
    MemoryFree,
}

impl Metric {
    pub(crate) const ALL: [(Self, &str); 4] = [
        (Self::EngineActive, "DCGM_FI_PROF_GR_ENGINE_ACTIVE"),
        (Self::Utilisation, "DCGM_FI_DEV_GPU_UTIL"),
        (Self::MemoryUsed, "DCGM_FI_DEV_FB_USED"),
        (Self::MemoryFree, "DCGM_FI_DEV_FB_FREE"),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find_map(|(metric, own)| (own == name).then_some(metric))
    }
}

/// By node and UUID.
#[derive(Default)]
pub(crate) struct Gpus {
    all: BTreeMap<(String, String), Gpu>,
    parts: usize,
}

#[derive(Default)]
struct Gpu {
    model: String,
    /// Its MIG instances. One that is not divided has a single part, without an ID.
    parts: BTreeMap<String, Part>,
    pods: BTreeSet<String>,
}

#[derive(Default)]
struct Part {
    /// Its compute slices, as in the profile `3g.40gb`.
    size: f64,
    /// By [`Metric`]. A shared GPU repeats them for each pod.
    values: [Option<f64>; 4],
}

impl Gpus {
    /// `label` gives an empty text for one that is absent. `pod` is the namespace and the name of the holder.
    pub(crate) fn add<'a>(
        &mut self,
        node: &str,
        metric: Metric,
        value: f64,
        label: impl Fn(&str) -> &'a str,
        pod: [&str; 2],
    ) {
        let (id, instance) =
            ([label("UUID"), label("gpu")].into_iter().find(|id| !id.is_empty()), label("GPU_I_ID"));
        let Some(id) = id.filter(|_| self.parts < MAX_PARTS) else { return };
        let gpu = self.all.entry((node.into(), format!("{id:.100}"))).or_default();
        gpu.model = format!("{:.100}", label("modelName"));
        if let [namespace, name] = pod
            && !name.is_empty()
            && gpu.pods.len() < MAX_PODS
            && namespace.len() + name.len() < 320
        {
            gpu.pods.insert(format!("{namespace}/{name}"));
        }
        let part = gpu.parts.entry(instance.into()).or_insert_with(|| {
            self.parts += 1;
            Part::default()
        });
        let slices = label("GPU_I_PROFILE").split_once('g').and_then(|(slices, _)| slices.parse::<u8>().ok());
        part.size = slices.unwrap_or(1).max(1).into();
        // An instance's utilisation is always 0.
        part.values[metric as usize] =
            (metric != Metric::Utilisation || instance.is_empty()).then_some(value);
    }

    /// A GPU whose activity is not known has none.
    pub(super) fn into_samples(self, period: Duration) -> impl Iterator<Item = v1::GpuSample> {
        self.all.into_iter().filter_map(move |((node, id), gpu)| {
            let mut sample = v1::GpuSample::default();
            (sample.busy, sample.memory) = (Some(gpu.busy()?), gpu.memory());
            (sample.node, sample.gpu, sample.model) = (node, id, gpu.model);
            (sample.pods, sample.period) = (Vec::from_iter(gpu.pods), period.try_into().ok());
            Some(sample)
        })
    }
}

impl Gpu {
    /// Where it has instances, what is said of the whole counts them again.
    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|(id, _)| !id.is_empty() || self.parts.len() == 1).map(|(_, part)| part)
    }

    fn busy(&self) -> Option<f64> {
        let working = |Part { size, values: [active, utilisation, ..] }: &Part| {
            Some(size * active.and_then(fraction).or_else(|| fraction((*utilisation)? / 100.0))?)
        };
        let size: f64 = self.parts().map(|part| part.size).sum();
        fraction(self.parts().map(working).sum::<Option<f64>>()? / size)
    }

    fn memory(&self) -> Option<f64> {
        let sum = |metric: Metric| self.parts().map(|part| part.values[metric as usize]).sum::<Option<f64>>();
        let (used, free) = (sum(Metric::MemoryUsed)?, sum(Metric::MemoryFree)?);
        fraction(used / (used + free))
    }
}

/// DCGM gives a huge number for what it cannot read.
fn fraction(value: f64) -> Option<f64> {
    Fraction::measured(value).ok().map(Fraction::get)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exposition::Line;

    fn read(text: &str) -> Vec<(Option<f64>, Option<f64>, Vec<String>)> {
        let mut gpus = Gpus::default();
        for line in text.lines().filter_map(|line| Line::parse(line.trim()).unwrap()) {
            let metric = Metric::named(&format!("DCGM_FI_{}", line.name)).unwrap();
            gpus.add("a", metric, line.value, |name| line.label(name), ["ml", line.label("pod")]);
        }
        gpus.into_samples(Duration::from_secs(30)).map(|it| (it.busy, it.memory, it.pods)).collect()
    }

    #[test]
    fn activity_goes_before_utilisation_and_a_shared_gpu_counts_once() {
        let text = r#"DEV_GPU_UTIL{UUID="0",pod="x"} 100
            PROF_GR_ENGINE_ACTIVE{UUID="0",pod="x"} 0.5
            PROF_GR_ENGINE_ACTIVE{UUID="0",pod="y"} 0.5
            DEV_FB_USED{UUID="0",pod="x"} 10
            DEV_FB_USED{UUID="0",pod="y"} 10
            DEV_FB_FREE{UUID="0",pod="y"} 30
            DEV_GPU_UTIL{UUID="1"} 20"#;
        let shared = (Some(0.5), Some(0.25), vec!["ml/x".into(), "ml/y".into()]);
        assert_eq!(read(text), [shared, (Some(0.2), None, Vec::new())]);
    }

    #[test]
    fn instances_are_weighed_by_their_size() {
        let text = r#"PROF_GR_ENGINE_ACTIVE{UUID="0",GPU_I_ID="1",GPU_I_PROFILE="3g.40gb"} 1
            PROF_GR_ENGINE_ACTIVE{UUID="0",GPU_I_ID="2",GPU_I_PROFILE="1g.10gb"} 0
            DEV_GPU_UTIL{UUID="0"} 0"#;
        assert_eq!(read(text), [(Some(0.75), None, Vec::new())]);
    }

    #[test]
    fn an_instances_zero_and_a_value_out_of_range_are_unknown() {
        let text = r#"DEV_GPU_UTIL{UUID="0",GPU_I_ID="1"} 0
            DEV_GPU_UTIL{UUID="0"} 0
            DEV_FB_USED{UUID="0",GPU_I_ID="1"} 5
            DEV_GPU_UTIL{UUID="1"} 2147483634
            DEV_GPU_UTIL{UUID="2"} NaN
            DEV_GPU_UTIL{UUID="3",GPU_I_ID="1"} 0
            DEV_GPU_UTIL{UUID="3"} 0"#;
        assert_eq!(read(text), []);
    }
}
