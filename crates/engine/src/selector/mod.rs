//! The CEL expressions that select devices, with Kubernetes' functions and a bound on their cost.

mod compiled;
mod functions;
mod meter;
mod syntax;
#[cfg(test)]
mod tests;
mod values;

pub(crate) use compiled::DeviceSelector;
