//! Why a node lacks a pod's devices: in kube-scheduler's words, and then in detail.

use super::needs::{MAX_RESULTS, Needs};
use crate::cache::{Cause, Misfit};

pub(super) const OUT_OF_REACH: &str = "resourceclaim not available on the node";
pub(super) const TIMED_OUT: &str = "timed out trying to allocate devices";

pub(super) fn reason(misfit: Misfit) -> &'static str {
    if misfit.cause == Cause::Exhausted { TIMED_OUT } else { "cannot allocate all claims" }
}

/// It names no count of what is free, so that a waiting pod's message seldom changes.
pub(super) fn detail(needs: &Needs, Misfit { claim, request, cause }: Misfit) -> String {
    let extended = needs.demand.extended.devices();
    let (spec, name) =
        (needs.demand.claims.get(usize::from(claim)), needs.unallocated.get(usize::from(claim)));
    let spec = spec.map_or(&extended, |spec| spec);
    let Some(request) = spec.requests.get(usize::from(request)).and_then(|options| options.first()) else {
        return "a request is of a kind that Plimsoll does not know".into();
    };
    let subject = match name {
        Some(claim) => format!("request {} of claim {}", request.name, claim.name),
        None => "an extended resource".into(),
    };
    let wanted = match request.count {
        Some(1) => "1 device".into(),
        Some(count) => format!("{count} devices"),
        None => "all matching devices".into(),
    };
    let obstacle = match cause {
        Cause::Class => format!("too few are of class {}", request.class),
        Cause::Selector(index) => {
            let source = request.selectors.get(usize::from(index)).map_or("", |source| source);
            format!(
                "too few pass selector #{index} ({:.120})",
                source.split_whitespace().collect::<Vec<_>>().join(" ")
            )
        }
        Cause::Tainted => "too few are without a taint that it does not tolerate".into(),
        Cause::Taken => "too few are free".into(),
        Cause::UnsoundPool => "a pool is being updated, or has two devices of one name".into(),
        Cause::TooMany => format!("a claim can hold only {MAX_RESULTS}"),
        Cause::Rivalry => "too few are left beside the pod's other requests".into(),
        Cause::Constraint(index) => {
            let attribute = spec.constraints.get(usize::from(index)).map_or("", |it| &it.attribute);
            format!("no choice keeps the constraint on {attribute}")
        }
        Cause::Exhausted => "the search has reached its bound".into(),
    };
    format!("{subject} needs {wanted}, and {obstacle}")
}
