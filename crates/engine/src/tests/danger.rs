use plimsoll_load::Signal::{self, Cpu, Disk, Memory};

use super::load::engine;
use crate::Update;
use crate::testing::{at, load, node, pod};

const GIB: i64 = 1 << 30;

/// Whether a pod goes to an idle node of 64 GiB with this figure, and not to one that is over its limit for CPU.
fn is_chosen(allocatable_gib: i64, huge_gib: i64, figure: (Signal, f64)) -> bool {
    let (mut engine, mut a) = (engine("", &[0.0, 0.0]), node("a", &[]));
    a.capacity.extend([("memory".into(), 64 * GIB), ("hugepages-1Gi".into(), huge_gib * GIB)]);
    a.allocatable.insert("memory".into(), allocatable_gib * GIB);
    engine.set_node(a);
    engine.apply(Update::StreamedLoad("a".into(), Some(load(0, &[(Cpu, 0.0), figure]))));
    engine.apply(Update::StreamedLoad("b".into(), Some(load(0, &[(Cpu, 0.7), (figure.0, 0.1)]))));
    engine.decide(&pod("web", 100), at(0)).answer() == "a"
}

#[test]
fn a_disk_is_in_danger_before_the_kubelet_acts_at_85_percent() {
    assert_eq!([0.83, 0.845].map(|disk| is_chosen(64, 0, (Disk, disk))), [true, false]);
}

#[test]
fn memory_is_in_danger_once_what_is_allocatable_is_used_up() {
    assert_eq!([64, 35].map(|allocatable| is_chosen(allocatable, 0, (Memory, 0.8))), [true, false]);
    assert!(is_chosen(35, 0, (Memory, 0.6)));
}

#[test]
fn huge_pages_are_not_taken_for_reserved_memory() {
    assert!(is_chosen(8, 56, (Memory, 0.7)));
}
