use std::f64::consts::TAU;

use fastrand::Rng;

/// A draw whose logarithm has this mean and deviation, by the method of Box and Muller.
pub(crate) fn log_normal(rng: &mut Rng, mu: f64, sigma: f64) -> f64 {
    let normal = (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos();
    (mu + sigma * normal).exp()
}
