//! A change of one pod's requests, and why.

use std::fmt;

use super::{Exemption, Pod, Record, Resource};

/// What to do to a pod.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resize {
    /// A new pod may have none.
    pub changes: Vec<Change>,
    /// It must be on the pod before they are made, since it holds the originals.
    pub record: Record,
}

/// The change of one request.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The container's name.
    pub container: String,
    /// What is requested.
    pub resource: Resource,
    /// The present amount.
    pub from: i64,
    /// The next.
    pub to: i64,
    /// Why.
    pub cause: Cause,
}

/// Why a request is changed.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Cause {
    /// The mean of the container's CPU, or the peak of its memory, is so much.
    Use(f64),
    /// Its workload has this size, or it may have no other.
    Size,
    /// A pod of its workload has run out of memory.
    OutOfMemory,
    /// It uses far more than the other replicas.
    Runaway,
    /// It is no longer to be sized.
    Exempt(Exemption),
    /// The kubelet has not made the last change.
    Refused,
}

impl Resize {
    /// The changes that lower a request, other than by taking one back.
    pub fn lowerings(&self) -> impl Iterator<Item = &Change> {
        let is_restored = |cause| matches!(cause, Cause::Exempt(_) | Cause::Refused);
        self.changes.iter().filter(move |change| change.to < change.from && !is_restored(change.cause))
    }

    /// Makes the pod what it will be once its kubelet has acted.
    pub fn apply_to(self, pod: &mut Pod) {
        for Change { container, resource, to, .. } in self.changes {
            let same =
                pod.requests.iter_mut().filter(|it| it.container == container && it.resource == resource);
            same.for_each(|request| (request.current, request.in_force) = (to, to));
        }
        pod.total = pod.total_with(|request| request.current);
        pod.record = Some(self.record);
    }
}

impl fmt::Display for Resize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.changes.iter().map(Change::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { container, resource, from, to, cause } = self;
        write!(
            f,
            "{resource} of {container} from {} to {}, as ",
            resource.quantity(*from),
            resource.quantity(*to)
        )?;
        match (cause, resource) {
            (Cause::Use(used), Resource::Cpu) => write!(f, "it typically uses {used:.0}m"),
            (Cause::Use(used), Resource::Memory) => {
                write!(f, "it peaks at {:.0}Mi", used / f64::from(1 << 20))
            }
            (Cause::Size, _) => f.write_str("that is its workload's size"),
            (Cause::OutOfMemory, _) => f.write_str("a pod of its workload has run out of memory"),
            (Cause::Runaway, _) => f.write_str("it uses far more than the other replicas"),
            (Cause::Exempt(exemption), _) => exemption.fmt(f),
            (Cause::Refused, _) => f.write_str("the kubelet has not made the last resize"),
        }
    }
}
