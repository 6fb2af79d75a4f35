//! How use follows requests in this cluster, learnt from the pods that have been measured.

/// So many different requests are needed before the measured slope counts for half.
const PRIOR: f64 = 4.0;
/// Fewer pods than this say too little of the next.
const FEWEST_PODS: usize = 5;

/// Use as a power of the request.
///
/// Where requests are good guesses the power is near 1, and this is a plain ratio. Where they are poor it
/// is near 0, and every pod is taken to use about what the others do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trend {
    factor: f64,
    power: f64,
    /// The least and the greatest request behind it.
    range: (f64, f64),
}

impl Trend {
    /// Fits pairs of a request and a use. Those that request nothing are left out.
    pub fn fit(pods: impl IntoIterator<Item = (f64, f64)>) -> Option<Self> {
        let mut pods: Vec<_> = pods.into_iter().filter(|(request, _)| *request > 0.0).collect();
        if pods.len() < FEWEST_PODS {
            return None;
        }
        pods.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        // Replicas are not separate evidence of the slope.
        let points: Vec<_> = pods
            .chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq())
            .map(|same| (same[0].0.ln(), mean(same.iter().map(|pod| pod.1)).max(1.0).ln()))
            .collect();
        let (mean_x, mean_y) = (mean(points.iter().map(|(x, _)| *x)), mean(points.iter().map(|(_, y)| *y)));
        let spread = mean(points.iter().map(|(x, _)| (x - mean_x).powi(2)));
        let slope = mean(points.iter().map(|(x, y)| (x - mean_x) * (y - mean_y))) / spread.max(f64::EPSILON);
        let evidence = (points.len() - 1) as f64;
        let power = (evidence * slope.clamp(0.0, 1.0) + PRIOR) / (evidence + PRIOR);
        // This makes the estimates add up to what is used.
        let factor = mean(pods.iter().map(|(_, used)| *used))
            / mean(pods.iter().map(|(request, _)| request.powf(power)));
        Some(Self { factor, power, range: (pods.first()?.0, pods.last()?.0) })
    }

    /// The use to expect of a pod with this request. Beyond the requests that were seen it is in proportion.
    pub fn at(self, request: f64) -> f64 {
        let seen = request.clamp(self.range.0, self.range.1);
        self.factor * seen.powf(self.power) * request / seen
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn estimates(used: impl Fn(f64) -> f64) -> [i64; 3] {
        let requests = (1..=400).map(|pod| f64::from(pod) * 10.0);
        let trend = Trend::fit(requests.map(|request| (request, used(request)))).unwrap();
        [100.0, 4000.0, 8000.0].map(|request| (trend.at(request) / 50.0).round() as i64 * 50)
    }

    #[test]
    fn requests_count_for_as_much_as_they_have_told() {
        assert_eq!(estimates(|request| request / 2.0), [50, 2000, 4000]);
        assert_eq!(estimates(|_| 500.0), [500, 500, 1000]);
    }

    #[test]
    fn equal_requests_give_a_plain_ratio_and_few_pods_nothing() {
        let pods = [10.0, 20.0, 30.0, 40.0, 150.0].map(|used| (100.0, used));
        assert_eq!(Trend::fit(pods).unwrap().at(300.0).round() as i64, 150);
        assert_eq!(Trend::fit(pods.into_iter().skip(1)), None);
    }
}
