use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::Time;
use crate::profile::{Reading, Workload};

const STEP: Duration = Duration::from_mins(10);
const CPU: Usage = Usage { cpu: 1.0, memory: 0.0 };

/// So many hours after a midnight.
fn at(hours: usize) -> Time {
    Time::from_millis(1_800_057_600_000) + Duration::from_hours(hours as u64)
}

/// A workload that has been recorded and predicted for so many hours. `cpu` is of the hour.
fn record(forecaster: &mut Forecaster, hours: usize, cpu: impl Fn(usize) -> f64) -> History {
    let mut history = History::default();
    for hour in 0..hours {
        for step in 1..=6 {
            let usage = Usage { cpu: cpu(hour), memory: 1e9 };
            history.add(&Reading { at: at(hour) + STEP * step, period: STEP, usage, ..Reading::default() });
        }
        forecaster.update(&mut history, at(hour + 1));
    }
    history
}

fn week_of(cpu: impl Fn(usize) -> f64) -> Forecast {
    record(&mut Forecaster::default(), WEEK, cpu).forecast().unwrap()
}

fn nightly(from: usize) -> impl Fn(usize) -> f64 {
    move |hour| if (from..from + 3).contains(&(hour % DAY)) { 4000.0 } else { 100.0 }
}

/// A node of 8 cores with one pod, and a tenth of it in use besides, at the end of the week.
fn node(pod: &Forecast) -> (NodeForecast, Horizon) {
    let (mut node, horizon) = (NodeForecast::default(), Horizon::at(at(WEEK)));
    let (capacity, rest) = (Usage { cpu: 8000.0, memory: 32e9 }, Usage { cpu: 0.1, memory: 0.1 });
    node.add(pod, None, &horizon);
    node.anchor(capacity, Usage { cpu: 0.1125, memory: 0.13 }, rest, &horizon);
    (node, horizon)
}

fn level(resident: &Forecast, pod: &Forecast, remaining: Option<Duration>) -> f64 {
    let (node, horizon) = node(resident);
    node.level_met_by(pod, remaining, CPU, &horizon)
}

#[test]
fn a_history_holds_a_week_and_has_a_forecast_from_its_first_whole_day() {
    let lengths = [23, 24, 400].map(|hours| {
        let history = record(&mut Forecaster::default(), hours, nightly(2));
        (history.hours().len(), history.forecast().is_some())
    });
    assert_eq!(lengths, [(23, false), (24, true), (WEEK, true)]);
}

#[test]
fn a_nodes_peak_is_its_pods_and_the_rest_and_says_when() {
    let (node, horizon) = node(&week_of(nightly(2)));
    let [cpu, memory] = node.peaks(&horizon);
    assert_eq!(
        ([cpu, memory].map(|peak| format!("{:.2}", peak.value)), cpu.at),
        (["0.60", "0.13"].map(String::from), at(WEEK + 2))
    );
}

#[test]
fn a_pod_costs_more_beside_one_that_peaks_with_it() {
    let pod = week_of(nightly(2));
    let [together, apart] = [2, 14].map(|from| level(&week_of(nightly(from)), &pod, None));
    assert!(together > apart + 0.3, "{together} and {apart}");
}

#[test]
fn bursts_that_came_together_count_together_although_each_hour_of_the_day_is_alike() {
    let on =
        |weekday: usize| week_of(move |hour| if hour / DAY == weekday { nightly(2)(hour) } else { 100.0 });
    // The day before yesterday is left out, since it weighs more than the rest.
    let [together, apart] = [3, 4].map(|weekday| level(&on(weekday), &on(3), None));
    assert!(together > apart + 0.1, "{together} and {apart}");
}

#[test]
fn on_a_steady_node_a_small_pod_meets_about_the_nodes_own_load() {
    let (mut node, horizon, half) =
        (NodeForecast::default(), Horizon::at(at(5) + STEP), Usage { cpu: 0.5, memory: 0.5 });
    node.anchor(Usage { cpu: 64_000.0, memory: 256e9 }, half, half, &horizon);
    let met = node.level_met_by(&Forecast::flat(Usage::default()), None, half, &horizon);
    assert_eq!([met, node.level(half, &horizon)].map(|level| format!("{level:.2}")), ["0.48"; 2]);
}

#[test]
fn a_pod_that_needs_memory_fills_up_a_node_that_is_kept_short_of_cpu_work_but_not_to_the_brink() {
    let met = |cpu, memory| {
        let (mut node, horizon, load) = (NodeForecast::default(), Horizon::at(at(5)), Usage { cpu, memory });
        node.anchor(Usage { cpu: 8000.0, memory: 32e9 }, load, load, &horizon);
        let pod = Forecast::flat(Usage { cpu: 5.0, memory: 1e9 });
        node.level_met_by(&pod, None, Usage { cpu: 50.0, memory: 40.0 }, &horizon)
    };
    assert!(met(0.45, 0.7) < met(0.65, 0.6) && met(0.65, 0.6) < met(0.3, 0.88));
}

#[test]
fn a_job_counts_for_as_long_as_its_earlier_runs_took() {
    let mut history = History::of(&Workload::of("batch", "", Some(("Job", "report-29123456")), ""));
    for step in 1..=5 {
        let (started_at, usage) = (at(WEEK - 3), Usage { cpu: 4000.0, memory: 1e9 });
        history.add(&Reading {
            started_at,
            at: started_at + STEP * step,
            period: STEP,
            usage,
            ..Reading::default()
        });
    }
    Forecaster::default().update(&mut history, at(WEEK));
    let job = history.forecast().unwrap();
    assert_eq!([0, 2, 6].map(|steps| job.remaining(STEP * steps)), [Some(STEP * 6), Some(STEP * 4), None]);
    let resident = week_of(nightly(2));
    let [brief, lasting] =
        [job.remaining(Duration::ZERO), None].map(|remaining| level(&resident, &job, remaining));
    assert!(lasting > brief + 0.2, "{lasting} and {brief}");
}

#[test]
fn each_workload_takes_the_method_that_has_been_best_for_it() {
    let method =
        |cpu: &dyn Fn(usize) -> f64| record(&mut Forecaster::default(), 2 * WEEK, cpu).forecast()?.method();
    let unpunctual = |hour: usize| nightly(2 + hour / DAY * 7 / 3 % 2)(hour);
    assert_eq!(method(&nightly(2)), Some(Method::JointHistory));
    assert_eq!(method(&|hour| 5000.0 - 12.0 * hour as f64), Some(Method::Learned));
    assert_ne!(method(&unpunctual), Some(Method::Learned));
}

#[test]
fn what_is_learnt_from_some_workloads_helps_with_the_next() {
    let wave = |shift: usize| move |hour: usize| 1000.0 + 500.0 * ((hour + shift) as f64 / 6.0).sin();
    let error = |forecaster: &mut Forecaster| {
        record(forecaster, 4 * DAY, wave(0)).errors[0][Method::Learned as usize]
    };
    let mut taught = Forecaster::default();
    (1..20).for_each(|shift| drop(record(&mut taught, WEEK, wave(7 * shift))));
    let [taught, fresh] = [error(&mut taught), error(&mut Forecaster::default())];
    assert!(taught < 0.7 * fresh, "{taught} and {fresh}");
}

#[test]
fn hours_from_elsewhere_fill_only_gaps_and_give_the_forecast_that_recording_would_have() {
    let whole = record(&mut Forecaster::default(), WEEK, nightly(2));
    let mut late = History::default();
    late.advance(at(WEEK));
    let mut hours: Vec<_> = whole.hours().collect();
    assert!(late.fill(whole.open(), &hours));
    hours.reverse();
    assert!(!late.fill(whole.open(), &hours));
    Forecaster::default().update(&mut late, at(WEEK));
    assert_eq!(late.forecast(), whole.forecast());
}

#[test]
fn a_clock_that_was_ahead_costs_only_the_hours_that_it_skipped() {
    let mut history = record(&mut Forecaster::default(), 2 * DAY, nightly(2));
    let before: Vec<_> = history.hours().collect();
    history.advance(at(2 * DAY + 5));
    history.rewind(at(2 * DAY));
    assert_eq!((history.hours().collect::<Vec<_>>(), history.measured_until()), (before, at(2 * DAY)));
}

proptest! {
    #![proptest_config(Config { cases: 30, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn any_use_gives_figures_that_are_numbers(powers in prop::collection::vec(-30..18_i32, 1..40)) {
        let cpu = |hour: usize| 10_f64.powi(powers[hour % powers.len()]);
        let pod = record(&mut Forecaster::default(), 3 * DAY, cpu).forecast().unwrap();
        let (node, horizon) = node(&pod);
        let lines = Usage { cpu: 0.9, memory: f64::INFINITY };
        let figures = [level(&pod, &pod, None), node.level(CPU, &horizon), node.overload(lines, &horizon)];
        prop_assert!(figures.iter().all(|figure| figure.is_finite() && *figure >= 0.0), "{figures:?}");
    }
}
