//! Remedies in words.

use std::fmt;

use super::{Change, ClaimTrouble, Remedy, Reselection};
use crate::model::{Operator, Requirement, Taint};

/// A list in a message names no more.
const VALUES: usize = 5;

/// Such as `would run on n1 if it tolerated the taint gpu:NoSchedule`.
impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (added, conditions): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|it| matches!(it, Change::AddNode(_)));
        let node = &self.node;
        match (&added[..], &conditions[..]) {
            ([], _) => write!(f, "would run on {node}")?,
            ([added, ..], []) => {
                write!(f, "would run on one more node like {node}, since {node} {}", added.obstacle())?
            }
            _ => write!(f, "would run on one more node like {node}")?,
        }
        let words = ["if"].into_iter().chain(std::iter::repeat("and"));
        words.zip(conditions).try_for_each(|(word, change)| write!(f, " {word} {change}"))
    }
}

/// As a condition: `it tolerated the taint gpu:NoSchedule`.
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tolerate { taint: it, .. } => write!(f, "it tolerated the taint {}", taint(it)),
            Self::Recover(it) => write!(f, "that node no longer had the taint {}", taint(it)),
            Self::Uncordon => f.write_str("that node were uncordoned"),
            Self::Select(Reselection { from, to, is_in_selector, .. }) => {
                let place = if *is_in_selector { "nodeSelector" } else { "node affinity" };
                match to {
                    Some(to) => write!(f, "its {place} asked for {} instead of {}", label(to), label(from)),
                    None => write!(f, "its {place} did not ask for {}", label(from)),
                }
            }
            Self::Request { resource, to: 0, .. } => write!(f, "it requested no {resource}"),
            Self::Request { resource, from, to } => {
                let [from, to] = [from, to].map(|it| amount(resource, *it));
                write!(f, "its {resource} request were {to} instead of {from}")
            }
            Self::DropPort(port) => write!(f, "it did not need the host port {port}"),
            Self::SoftenSpread(key) => write!(f, "its spread over {key} were ScheduleAnyway"),
            Self::SoftenAffinity(key) => write!(f, "its pod affinity by {key} were only preferred"),
            Self::SoftenAntiAffinity(key) => write!(f, "its pod anti-affinity by {key} were only preferred"),
            Self::ProvideVolume(claim, trouble) => match trouble {
                ClaimTrouble::Missing => write!(f, "the claim {claim} existed"),
                ClaimTrouble::NoClass(class) => {
                    write!(f, "the StorageClass {class} of the claim {claim} existed")
                }
                ClaimTrouble::Unbound => write!(f, "the claim {claim} were bound"),
                ClaimTrouble::InUse => write!(f, "no other pod used the claim {claim}"),
                ClaimTrouble::AttachLimit => {
                    write!(f, "that node could attach one more volume, for the claim {claim}")
                }
                ClaimTrouble::Elsewhere => {
                    write!(f, "the volume of the claim {claim} could be reached from there")
                }
                ClaimTrouble::NoVolume => write!(f, "there were a volume for the claim {claim} there"),
            },
            Self::Cool => f.write_str("that node's load fell within its limits"),
            Self::AddNode(_) => f.write_str("there were one more node like it"),
        }
    }
}

impl Change {
    /// What is true of the node until the change is made: `has the taint gpu:NoSchedule`.
    pub fn obstacle(&self) -> String {
        match self {
            Self::Tolerate { taint: it, .. } | Self::Recover(it) => format!("has the taint {}", taint(it)),
            Self::Uncordon => "is cordoned".into(),
            Self::Select(Reselection { from, to: Some(to), .. }) => {
                format!("has {}, not {}", label(to), label(from))
            }
            Self::Select(Reselection { from, .. }) => format!("does not match {}", label(from)),
            Self::Request { resource, to: 0, .. } => format!("has no {resource} left"),
            Self::Request { resource, from, to } => {
                let [left, lacking] = [*to, from - to].map(|it| amount(resource, it));
                format!("is short of {resource}: {left} is left, which is {lacking} too little")
            }
            Self::DropPort(port) => format!("has the host port {port} in use"),
            Self::SoftenSpread(key) => format!("would break the pod's spread over {key}"),
            Self::SoftenAffinity(key) => format!("is near no pod that it must be near, by {key}"),
            Self::SoftenAntiAffinity(key) => format!("is near a pod that it must avoid, by {key}"),
            Self::ProvideVolume(claim, trouble) => {
                let why = match trouble {
                    ClaimTrouble::Missing => "does not exist, or has lost its volume",
                    ClaimTrouble::NoClass(_) => "names a StorageClass that does not exist",
                    ClaimTrouble::Unbound => "is not bound",
                    ClaimTrouble::InUse => "only one pod may use at a time",
                    ClaimTrouble::AttachLimit => "would pass its limit of attached volumes",
                    ClaimTrouble::Elsewhere => "has its volume elsewhere",
                    ClaimTrouble::NoVolume => "can get no volume there",
                };
                format!("cannot mount the claim {claim}, which {why}")
            }
            Self::Cool => "is over a load limit".into(),
            Self::AddNode(spared) => {
                spared.first().map_or_else(|| "cannot take another such pod".into(), Self::obstacle)
            }
        }
    }
}

/// As `kubectl taint` takes it.
fn taint(Taint { key, value, effect, .. }: &Taint) -> String {
    format!("{key}{}{value}:{effect:?}", if value.is_empty() { "" } else { "=" })
}

/// As `kubectl get -l` takes it.
fn label(Requirement { key, operator }: &Requirement) -> String {
    let list = |values: &[crate::model::Name]| {
        let more = if values.len() > VALUES { ",..." } else { "" };
        format!("({}{more})", values[..values.len().min(VALUES)].join(","))
    };
    match operator {
        Operator::In(values) if values.len() == 1 => format!("{key}={}", values[0]),
        Operator::In(values) => format!("{key} in {}", list(values)),
        Operator::NotIn(values) => format!("{key} notin {}", list(values)),
        Operator::Exists => key.to_string(),
        Operator::DoesNotExist => format!("!{key}"),
        Operator::Gt(bound) => format!("{key}>{bound}"),
        Operator::Lt(bound) => format!("{key}<{bound}"),
    }
}

/// As a manifest takes it, and exactly.
fn amount(resource: &str, amount: i64) -> String {
    let units: &[(i64, &str)] = match resource {
        "cpu" => &[(1000, ""), (1, "m")],
        _ if is_in_bytes(resource) => {
            &[(1 << 30, "Gi"), (1 << 20, "Mi"), (1_000_000_000, "G"), (1_000_000, "M")]
        }
        _ => &[],
    };
    let (size, unit) = units.iter().copied().find(|(size, _)| amount % size == 0).unwrap_or((1, ""));
    format!("{}{unit}", amount / size)
}

pub(super) fn is_in_bytes(resource: &str) -> bool {
    matches!(resource, "memory" | "ephemeral-storage") || resource.starts_with("hugepages-")
}
