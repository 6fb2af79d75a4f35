//! Whether it is worth switching, and what weakens that answer.

use std::time::Duration;

use plimsoll_load::trial::{Tally, Worth};

use crate::spell::{age, count, percent};

pub(super) const NO_HEAT: &str = "To learn whether switching is worth it, upgrade the scheduler: this one does not count how long nodes are hot.";
const DAY: Duration = Duration::from_hours(24);

pub(super) fn answer(tally: &Tally, lasted: Duration) -> String {
    let (heat, lately) = (tally.heat, format!("in the last {}", age(lasted)));
    let was_hot = match heat.hot {
        0.0 => format!("no node was hot {lately}"),
        hot => format!("nodes were hot for {} {lately}", node_time(hot)),
    };
    let avoided = || {
        format!(
            "Plimsoll's choices would have avoided an estimated {} of that",
            percent(heat.gain() / heat.hot)
        )
    };
    match tally.worth() {
        Worth::TooEarly => format!(
            "It is too early to say whether switching is worth it: no pod of another scheduler was reviewed {lately}."
        ),
        Worth::Blind => {
            format!("There is no telling whether switching is worth it: there was no load data {lately}.")
        }
        Worth::Yes => format!("So far, switching looks worth it: {was_hot}, and {}.", avoided()),
        Worth::Little if heat.hot > 0.0 => {
            format!("So far, switching would have helped little: {was_hot}, and {}.", avoided())
        }
        Worth::Little => format!(
            "So far, switching would have helped little: {was_hot}, though Plimsoll would have kept {} from going to a node \
             that was over a limit.",
            count(tally.avoidable.pods, "pod")
        ),
        _ => {
            let instead = match heat.gain() {
                0.0 if heat.hot == 0.0 => String::new(),
                0.0 => ", and would have been as hot under Plimsoll's choices".into(),
                gain => {
                    format!(", and Plimsoll's choices would have added an estimated {}", node_time(-gain))
                }
            };
            format!("So far, switching would not have helped: {was_hot}{instead}.")
        }
    }
}

pub(super) fn cautions(tally: &Tally, lasted: Duration, unkept: &str) -> Vec<String> {
    let pods_were = |pods| format!("{} {}", count(pods, "pod"), if pods == 1 { "was" } else { "were" });
    let watched = tally.watched * 3600.0 / lasted.as_secs_f64();
    let cautions = [
        (!unkept.is_empty()).then(|| format!("This is only in one replica's memory, and ends with it: {unkept}.")),
        (tally.pods > 0 && lasted < DAY)
            .then(|| "The trial is less than a day old, so it may have missed the busiest hours.".into()),
        (tally.passed_over > 0).then(|| {
            format!("{} passed over, as the scheduler had no time to spare for a review.", pods_were(tally.passed_over))
        }),
        (tally.without_data > 0).then(|| {
            format!("{} placed while there was no load data: run `plimsoll doctor`.", pods_were(tally.without_data))
        }),
        (tally.watched > 0.0 && watched < 0.9 && lasted > DAY / 24)
            .then(|| format!("The nodes' load was watched for only {} of the time.", percent(watched))),
        (tally.unmeasured > 0.25 * tally.heat.hot).then(|| {
            let share = percent(tally.unmeasured / tally.heat.hot);
            format!("{share} of the heat was divided between pods by their requests, as their use was not measured.")
        }),
        (tally.forgotten > 0).then(|| {
            format!("{} no longer followed, and so counted as no gain and no loss.", pods_were(tally.forgotten))
        }),
    ];
    cautions.into_iter().flatten().collect()
}

/// The largest unit of which `hours` has at least one, and how many of it make an hour.
pub(super) fn unit(hours: f64) -> (&'static str, f64) {
    let units = [("node-hour", 1.0), ("node-minute", 60.0)];
    units.into_iter().find(|(_, to_the_hour)| hours * to_the_hour >= 1.0).unwrap_or(("node-second", 3600.0))
}

fn node_time(hours: f64) -> String {
    match unit(hours) {
        (unit, 1.0) => format!("{hours:.1} {unit}s"),
        (unit, to_the_hour) => count((hours * to_the_hour).round().max(1.0) as u64, unit),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_load::trial::Heat;

    use super::*;

    fn tally(heat: Heat) -> Tally {
        let mut tally = Tally::default();
        (tally.pods, tally.heat, tally.watched) = (9, heat, 72.0);
        tally
    }

    #[test]
    fn the_answer_comes_first_and_counts_the_heat_that_would_be_added() {
        for (heat, expected) in [
            (
                Heat::new(6.0, 5.0, 0.5),
                "looks worth it: nodes were hot for 6.0 node-hours in the last 3d, and Plimsoll's choices would have \
                 avoided an estimated 75% of that.",
            ),
            (Heat::default(), "would not have helped: no node was hot in the last 3d."),
            (
                Heat::new(0.02, 0.02, 0.02),
                "would not have helped: nodes were hot for 1 node-minute in the last 3d, and would have been as hot \
                 under Plimsoll's choices.",
            ),
            (
                Heat::new(0.0, 0.0, 0.5),
                "would not have helped: no node was hot in the last 3d, and Plimsoll's choices would have added an estimated \
                 30 node-minutes.",
            ),
        ] {
            assert_eq!(answer(&tally(heat), 3 * DAY), format!("So far, switching {expected}"));
        }
    }

    #[test]
    fn one_pod_is_singular_and_a_sound_trial_needs_no_caution() {
        let mut tally = tally(Heat::default());
        assert!(cautions(&tally, 3 * DAY, "").is_empty());
        (tally.without_data, tally.passed_over) = (1, 2);
        let expected = [
            "2 pods were passed over, as the scheduler had no time to spare for a review.",
            "1 pod was placed while there was no load data: run `plimsoll doctor`.",
            "The nodes' load was watched for only 50% of the time.",
        ];
        assert_eq!(cautions(&tally, 6 * DAY, ""), expected);
    }
}
