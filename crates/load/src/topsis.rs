//! TOPSIS: ranks alternatives by how close each is to the best value of every criterion.

/// From 0 to 1 for each of `count` alternatives, where 1 is the ideal. Each criterion has a value for each
/// alternative. Less is better, and all weigh the same.
///
/// A criterion that no alternative has a value for is left out. Where only some lack one, they count as the mean.
pub fn closeness(count: usize, criteria: &[Vec<Option<f64>>]) -> Vec<f64> {
    // The squares of the distances to the best and to the worst.
    let mut distances = vec![(0.0, 0.0); count];
    for criterion in criteria {
        let known = || criterion.iter().flatten().copied();
        let mean = known().sum::<f64>() / known().count() as f64;
        let values = || criterion.iter().map(|value| value.unwrap_or(mean));
        let norm = values().map(|value| value * value).sum::<f64>().sqrt();
        if norm > 0.0 {
            let (best, worst) = (known().fold(f64::INFINITY, f64::min), known().fold(0.0, f64::max));
            for ((to_best, to_worst), value) in distances.iter_mut().zip(values()) {
                *to_best += ((value - best) / norm).powi(2);
                *to_worst += ((value - worst) / norm).powi(2);
            }
        }
    }
    let closeness = |(to_best, to_worst): (f64, f64)| {
        if to_best > 0.0 { to_worst.sqrt() / (to_best.sqrt() + to_worst.sqrt()) } else { 1.0 }
    };
    distances.into_iter().map(closeness).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn closeness_is_as_worked_out_by_hand_and_an_empty_criterion_changes_nothing() {
        // The norms are 5 and 13. The first is 0.2 from the best and 7/13 from the worst.
        let mut criteria = vec![vec![Some(4.0), Some(3.0)], vec![Some(5.0), Some(12.0)]];
        for _ in 0..2 {
            let scores: Vec<_> = closeness(2, &criteria).iter().map(|score| format!("{score:.4}")).collect();
            assert_eq!(scores, ["0.7292", "0.2708"]);
            criteria.push(vec![None, None]);
        }
    }
}
