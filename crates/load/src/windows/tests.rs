use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const START: i64 = 1_800_000_000;

fn sample(second: i64, period: u64, cpu: f64) -> Sample {
    Sample {
        node: "a".into(),
        source: Source::Host,
        at: Time::from_millis((START + second) * 1000),
        period: Duration::from_secs(period),
        values: [(Signal::Cpu, Fraction::new(cpu).unwrap())].into_iter().collect(),
    }
}

/// Samples every two seconds, for each (seconds, value) in turn.
fn steps(steps: &[(i64, f64)]) -> Vec<Sample> {
    let values = steps.iter().flat_map(|&(seconds, cpu)| (0..seconds / 2).map(move |_| cpu));
    values.zip(1..).map(|(cpu, n)| sample(2 * n, 2, cpu)).collect()
}

fn fold<'a>(samples: impl IntoIterator<Item = &'a Sample>) -> NodeWindows {
    let mut node = NodeWindows::default();
    for sample in samples {
        node.add(&Windows::default(), sample);
    }
    node
}

fn cpu(node: &NodeWindows) -> [f64; 3] {
    let figures = node.load().unwrap().signals[Signal::Cpu].unwrap();
    [figures.now.unwrap().get(), figures.average.get(), figures.peak.get()]
}

#[track_caller]
fn assert_near(found: [f64; 3], expected: [f64; 3]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01), "{found:?} is not {expected:?}");
}

#[test]
fn each_window_covers_its_own_length() {
    assert_near(cpu(&fold(&steps(&[(600, 0.8), (600, 0.2), (30, 0.5)]))), [0.5, 0.23, 0.8]);
}

#[test]
fn the_peak_ends_after_an_hour() {
    assert_near(cpu(&fold(&steps(&[(600, 0.8), (3500, 0.2)]))), [0.2, 0.2, 0.8]);
    assert_near(cpu(&fold(&steps(&[(600, 0.8), (4000, 0.2)]))), [0.2, 0.2, 0.2]);
}

#[test]
fn the_peak_forgets_a_boot() {
    assert_near(cpu(&fold(&steps(&[(20, 0.95)]))), [0.95, 0.95, 0.95]);
    assert_near(cpu(&fold(&steps(&[(20, 0.95), (80, 0.1)]))), [0.1, 0.27, 0.27]);
    assert_near(cpu(&fold(&steps(&[(20, 0.95), (600, 0.1)]))), [0.1, 0.1, 0.157]);
}

#[test]
fn the_peak_forgets_a_reboot() {
    let mut samples = steps(&[(600, 0.2)]);
    samples.extend((1..=50).map(|n| sample(1200 + 2 * n, 2, if n <= 10 { 0.95 } else { 0.1 })));
    assert_near(cpu(&fold(&samples)), [0.1, 0.27, 0.27]);
}

#[test]
fn samples_weigh_by_the_time_they_cover() {
    assert_near(cpu(&fold(&[sample(90, 90, 0.0), sample(100, 10, 1.0)])), [1.0, 0.1, 0.1]);
}

#[test]
fn now_is_the_latest_sample_of_a_slow_source() {
    assert_near(cpu(&fold(&[sample(60, 60, 0.2), sample(120, 60, 0.6)])), [0.6, 0.4, 0.4]);
}

#[test]
fn a_signal_that_stops_becomes_unknown() {
    let mut node = fold(&steps(&[(60, 0.9)]));
    let mut memory_only = sample(120, 2, 0.0);
    memory_only.values = [(Signal::Memory, Fraction::new(0.4).unwrap())].into_iter().collect();
    node.add(&Windows::default(), &memory_only);
    let known: Vec<_> = node.load().unwrap().signals.known().map(|(signal, _)| signal).collect();
    assert_eq!(known, [Signal::Memory]);
}

#[test]
fn a_lesser_source_is_used_only_while_the_greater_is_silent() {
    let from_prometheus = |second| Sample { source: Source::Prometheus, ..sample(second, 60, 0.9) };
    let mut node = fold(&steps(&[(60, 0.2)]));
    assert!(!node.add(&Windows::default(), &from_prometheus(62)));
    assert!(node.add(&Windows::default(), &from_prometheus(122)));
    assert!((cpu(&node)[0] - 0.9).abs() < 0.01);
    assert!(node.add(&Windows::default(), &sample(124, 2, 0.2)));
}

#[test]
fn a_checkpoint_survives_a_change_of_windows() {
    let node = fold(&steps(&[(600, 0.8), (600, 0.2)]));
    let stored = || node.series().map(|(signal, series)| (signal, series.clone()));
    assert_eq!(NodeWindows::restore(&Windows::default(), stored()), node);
    let longer = Windows {
        now: Duration::from_secs(20),
        average: Duration::from_mins(10),
        peak: Duration::from_hours(2),
    };
    assert_near(cpu(&NodeWindows::restore(&longer, stored())), [0.2, 0.2, 0.8]);
}

/// Back-to-back samples of any period.
fn runs() -> impl Strategy<Value = Vec<Sample>> {
    prop::collection::vec((1..40_u64, 0.0..=1.0), 1..120).prop_map(|run| {
        let mut second = 0;
        let next = |(period, cpu)| {
            second += period as i64;
            sample(second, period, cpu)
        };
        run.into_iter().map(next).collect()
    })
}

fn exact_mean(samples: &[Sample], window: Duration) -> f64 {
    let start = samples.last().unwrap().at - window;
    let weight = |sample: &Sample| sample.at.since(start).min(sample.period).as_secs_f64();
    let sum: f64 =
        samples.iter().map(|sample| weight(sample) * sample.values[Signal::Cpu].unwrap().get()).sum();
    sum / samples.iter().map(weight).sum::<f64>()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_means_are_close_to_the_exact_ones(samples in runs()) {
        prop_assume!(samples.last().unwrap().at >= sample(60, 1, 0.0).at);
        let ([now, average, peak], windows) = (cpu(&fold(&samples)), Windows::default());
        prop_assert!((now - exact_mean(&samples, windows.now)).abs() < 0.03);
        prop_assert!((average - exact_mean(&samples, windows.average)).abs() < 0.03);
        prop_assert!(peak >= average);
    }

    #[test]
    fn the_peak_is_the_highest_full_average(samples in runs()) {
        let window = Windows::default().average;
        let full = (1..=samples.len()).filter(|&n| n == samples.len() || samples[n - 1].at >= sample(300, 1, 0.0).at);
        let highest = full.map(|n| exact_mean(&samples[..n], window)).fold(0.0, f64::max);
        prop_assume!(samples.last().unwrap().at >= sample(60, 1, 0.0).at);
        prop_assert!((cpu(&fold(&samples))[2] - highest).abs() < 0.03);
    }

    #[test]
    fn order_and_repeats_do_not_change_the_means(
        (samples, shuffled) in runs().prop_flat_map(|run| {
            (Just(run.clone()), Just([run.clone(), run].concat()).prop_shuffle())
        })
    ) {
        let (ordered, shuffled) = (cpu(&fold(&samples)), cpu(&fold(&shuffled)));
        prop_assert!((ordered[0] - shuffled[0]).abs() < 1e-4 && (ordered[1] - shuffled[1]).abs() < 1e-4);
    }

    #[test]
    fn any_times_give_figures_within_the_samples(
        samples in prop::collection::vec((any::<i64>(), 0..=600_u64, 0.25..=0.75), 1..20)
    ) {
        let samples: Vec<_> = samples
            .into_iter()
            .map(|(millis, period, cpu)| Sample { at: Time::from_millis(millis >> (millis & 63)), ..sample(0, period, cpu) })
            .collect();
        prop_assert!(cpu(&fold(&samples)).iter().all(|figure| (0.249..=0.751).contains(figure)));
    }
}
