//! The few labels, taints and images that generated objects draw on, so that they often meet.

pub(super) const HOST: &str = "kubernetes.io/hostname";
pub(super) const ZONE: &str = "topology.kubernetes.io/zone";
pub(super) const ZONES: &[&str] = &["z1", "z2", "z3"];
pub(super) const NODE_LABELS: &[(&str, &[&str])] =
    &[(ZONE, ZONES), ("disk", &["ssd", "hdd"]), ("rack", &["1", "2", "3"])];
pub(super) const POD_LABELS: &[(&str, &[&str])] =
    &[("app", &["web", "db", "cache"]), ("tier", &["front", "back"])];
pub(super) const NAMESPACES: [(&str, &str); 2] = [("blue", "one"), ("green", "two")];
pub(super) const TAINTS: &[&str] = &["gpu", "spot", "team"];
pub(super) const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute"];
pub(super) const IMAGES: [(&str, i64); 3] = [
    ("example.invalid/a:1", 900),
    ("example.invalid/b:latest", 400),
    ("example.invalid:5000/c:latest", 1800),
];
