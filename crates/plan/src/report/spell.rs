//! Figures as people read them.

use plimsoll_load::Time;

pub(super) fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", whole(count as f64), if count == 1 { "" } else { "s" })
}

/// Rounded, with commas between the thousands.
pub(super) fn whole(amount: f64) -> String {
    let mut text = format!("{:.0}", amount.abs());
    for comma in (1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(comma, ',');
    }
    text
}

/// With one decimal while that tells something.
pub(super) fn figure(amount: f64) -> String {
    match format!("{amount:.1}") {
        text if amount < 9.95 => text.trim_end_matches(".0").into(),
        _ => whole(amount),
    }
}

pub(super) fn span(hours: f64) -> String {
    let (amount, unit) = if hours < 23.5 { (hours, "hour") } else { (hours / 24.0, "day") };
    measure(amount, unit)
}

/// A [`figure`] with its unit.
pub(super) fn measure(amount: f64, unit: &str) -> String {
    let amount = figure(amount);
    format!("{amount} {unit}{}", if amount == "1" { "" } else { "s" })
}

/// The words that go with so many things.
pub(super) fn agree<'a>(count: usize, one: &'a str, more: &'a str) -> &'a str {
    if count == 1 { one } else { more }
}

/// What follows a [`figure`] of them.
pub(super) fn hot_node_hours(amount: f64) -> &'static str {
    if figure(amount) == "1" { "hot node-hour" } else { "hot node-hours" }
}

pub(super) fn percent(fraction: f64) -> String {
    format!("{:.0}%", 100.0 * fraction)
}

pub(super) fn cores(millicores: f64) -> String {
    measure(millicores / 1000.0, "core")
}

pub(super) fn gibibytes(bytes: f64) -> String {
    format!("{} GiB", figure(bytes / f64::from(1 << 30)))
}

/// To the minute, in UTC.
pub(super) fn minute(time: Time) -> String {
    format!("{:.16}", time.to_string().replace('T', " "))
}

/// For JSON, in which more digits would only be noise.
pub(super) fn rounded(amount: f64) -> f64 {
    (amount * 1000.0).round() / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_the_digits_that_matter() {
        assert_eq!(
            [0.0, 0.44, 3.0, 9.96, 999.6, 1_234_567.0].map(figure),
            ["0", "0.4", "3", "10", "1,000", "1,234,567"]
        );
        assert_eq!([1.0, 23.9, 60.0].map(span), ["1 hour", "1 day", "2.5 days"]);
        assert_eq!([1020.0, 500.0].map(cores), ["1 core", "0.5 cores"]);
    }
}
