//! No value that the API server accepts may fail a list, wrap a sum, or cost more than in proportion to its size.
//!
//! `objects.json` has every field that scheduling reads. A `#` stands for a number that tells copies apart.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as api;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::storage::v1 as storage;
use plimsoll_engine::model::{Key, Placement};
use plimsoll_engine::{Engine, Outcome, Update};
use plimsoll_kube::{Convert, Slim, convert};
use plimsoll_load::Policy;
use plimsoll_load::annotations::Format;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use serde_json::{Value, json};

use super::{decode, now};
use crate::recorders::record;
use crate::watches::Input;

const TIMES: [&str; 6] = [
    "9999-12-31T23:59:59Z",
    "10000-01-01T22:59:59Z",
    "0001-01-01T00:00:00Z",
    "-0001-12-31T01:00:00Z",
    "1969-12-31T23:59:59Z",
    "2262-04-12T00:00:00Z",
];
/// Three of the third, or four of the fourth, add up to about nothing in 64 bits.
const QUANTITIES: [&str; 9] = [
    "0",
    "1n",
    "6148914691236517206",
    "4Ei",
    "9223372036854775807",
    "9223372036854775807m",
    "8Ei",
    "1e2147483647",
    "-1",
];

fn template() -> Value {
    serde_json::from_str(include_str!("../../../../crates/kube/fixtures/objects.json")).unwrap()
}

/// The JSON pointer of every value within `value`, itself included.
fn pointers(value: &Value, own: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(fields) => {
            fields.iter().map(|(name, field)| (name.replace('/', "~1"), field)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| pointers(child, &format!("{own}/{step}")));
    below.chain([own.to_owned()]).collect()
}

/// The extremes of a time, a quantity or a count. Nothing else has any.
fn extremes(pointer: &str, value: &Value) -> Vec<Value> {
    let is_wide = ["Seconds", "sizeBytes", "eneration"].iter().any(|end| pointer.ends_with(end));
    match value {
        Value::Number(_) if is_wide => [i64::MIN, -1, 0, i64::MAX].map(Value::from).into(),
        Value::Number(_) => [i32::MIN, -1, 0, i32::MAX].map(Value::from).into(),
        Value::String(text) if text.starts_with("2026-") => TIMES.map(Value::from).into(),
        Value::String(text) if text.ends_with(['m', 'i', 'k']) && text.starts_with(char::is_numeric) => {
            QUANTITIES.map(Value::from).into()
        }
        _ => Vec::new(),
    }
}

fn numbered(value: &Value, number: usize) -> Value {
    let text = value.to_string().replace(r##""hostPort":"#""##, &format!(r#""hostPort":{}"#, number + 1));
    text.replace('#', &number.to_string()).parse().unwrap()
}

/// The template, with so many copies of the last part of one list or map. `None` if that cannot be copied.
fn grown(pointer: &str, copies: usize) -> Option<Value> {
    let mut objects = template();
    match objects.pointer_mut(pointer)? {
        Value::Array(items) => {
            *items =
                (0..copies).flat_map(|copy| items.iter().map(move |item| numbered(item, copy))).collect();
        }
        Value::Object(fields) => {
            let (name, value) =
                fields.iter().find(|(name, _)| name.contains('#')).map(|(n, v)| (n.clone(), v.clone()))?;
            fields.extend(
                (1..copies).map(|copy| (name.replace('#', &copy.to_string()), numbered(&value, copy))),
            );
        }
        _ => return None,
    }
    Some(numbered(&objects, 0))
}

struct World {
    engine: Engine,
    /// By node: what is allocatable and not requested, in a width that cannot wrap.
    free: BTreeMap<String, [i128; 2]>,
}

impl World {
    /// The odd node with four odd pods, one of them terminating, and a sound node that has nothing to do with them.
    fn new(objects: &Value) -> Self {
        let mut world = Self { engine: Engine::new(Policy::default(), 1), free: BTreeMap::new() };
        let resources = json!({"cpu": "8", "memory": "32Gi", "pods": "110"});
        world.add_node(&objects["node"]);
        world.add_node(&json!({"metadata": {"name": "sound"}, "status": {"capacity": resources, "allocatable": resources}}));
        world.add::<PodDisruptionBudget>("data", &objects["budget"]);
        world.add::<api::PersistentVolumeClaim>("data", &objects["claim"]);
        world.add::<api::PersistentVolume>("disk", &objects["volume"]);
        world.add::<storage::StorageClass>("late", &objects["class"]);
        world.add::<storage::CSIStorageCapacity>("data", &objects["capacity"]);
        world.add::<storage::CSINode>("odd", &objects["csiNode"]);
        for name in ["a", "b", "c", "d"] {
            let mut pod = objects["pod"].clone();
            pod["spec"]["nodeName"] = "odd".into();
            if name == "d" {
                pod["metadata"]["deletionTimestamp"] = objects["terminating"]["deletionTimestamp"].clone();
            }
            world.add_pod(name, pod);
        }
        world
    }

    fn add<K: Convert>(&mut self, name: &str, object: &Value) {
        for update in K::updates(Key::new("default", name), Some(decode(object))) {
            self.engine.apply(update);
        }
    }

    fn add_node(&mut self, object: &Value) {
        let object = decode::<Slim<api::Node>>(object);
        let (key, annotations) =
            (convert::key(&object.metadata), object.metadata.annotations.clone().unwrap_or_default());
        let load = Format::new(&Policy::default()).read(&annotations, now(), drop);
        self.engine.apply(Update::AnnotatedLoad(key.name.clone(), load));
        for update in Slim::updates(key, Some(object)) {
            if let Update::Node(name, Some(node)) = &update {
                let has = |resource| node.allocatable.get(resource).map_or(0, |amount| i128::from(*amount));
                self.free.insert(name.to_string(), [has("cpu"), has("memory")]);
            }
            self.engine.apply(update);
        }
    }

    /// Returns the node that a pending pod gets.
    fn add_pod(&mut self, name: &str, mut object: Value) -> Option<String> {
        (object["metadata"]["name"], object["metadata"]["uid"]) = (name.into(), name.into());
        let pod = match Input::of_pod(
            &decode(&object),
            Some(crate::settings::SchedulerNames::new("plimsoll", [])),
            now(),
        ) {
            Input::Own(placement) | Input::Update(Update::Placed(placement)) => {
                self.charge(&placement);
                self.engine.apply(Update::Placed(placement));
                return None;
            }
            Input::Pending(seen) => seen.pod,
            other => panic!("{other:?}"),
        };
        self.engine.apply(Update::Pending(pod.clone()));
        self.engine.advance(now());
        let (_, decision) = self.engine.schedule_next_if(now(), |next| next.key == pod.key, drop).unwrap();
        assert!(decision.candidates.iter().all(|candidate| candidate.total.is_finite()), "{decision:?}");
        assert_eq!(decision.candidates.len(), decision.feasible);
        let proposal = record::propose(&pod, &decision, now());
        assert!(proposal.encoded_len() <= record::MAX_BYTES);
        let scores = record::encoded_scores(&decision, &record::ranking(&decision));
        assert_eq!(plimsoll_protos::v1::Decision::decode(&*scores).unwrap().candidates, proposal.candidates);
        let Outcome::Place(place) = decision.outcome else { return None };
        let wanted = [pod.requests.cpu, pod.requests.memory];
        let left = self.charge(&Placement { pod, node: place.node.clone() });
        assert!(
            wanted.into_iter().zip(left).all(|(wanted, left)| wanted == 0 || left >= 0),
            "{name} overcommits"
        );
        Some(place.node.into())
    }

    fn charge(&mut self, Placement { pod, node }: &Placement) -> [i128; 2] {
        let [cpu, memory] = self.free.get_mut(node.as_str()).unwrap();
        (*cpu, *memory) = (*cpu - i128::from(pod.requests.cpu), *memory - i128::from(pod.requests.memory));
        [*cpu, *memory]
    }
}

/// Puts a small pod and an odd one through the engine, and sees that the sound node serves all along.
fn exercise(objects: &Value) {
    let mut world = World::new(objects);
    let small = |node| {
        let terms = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}]);
        json!({"metadata": {"namespace": "other"}, "spec": {
            "schedulerName": "plimsoll",
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
            "containers": [{"name": "main", "resources": {"requests": {"memory": "1Mi"}}}],
        }})
    };
    world.add_pod("beside", small("odd"));
    let mut urgent = objects["pod"].clone();
    urgent["spec"]["priority"] = 1000.into();
    world.add_pod("urgent", urgent);
    assert_eq!(world.add_pod("apart", small("sound")).as_deref(), Some("sound"));
    for name in ["a", "b", "c", "d"] {
        world.engine.apply(Update::PodGone(Key::new("default", name)));
    }
    std::iter::from_fn(|| world.engine.schedule_next(now(), drop)).for_each(drop);
    world.engine.load_summary();
}

#[test]
fn the_template_reaches_preemption_and_then_placement() {
    let objects = numbered(&template(), 0);
    let (mut world, mut urgent) = (World::new(&objects), objects["pod"].clone());
    urgent["spec"]["priority"] = 1000.into();
    assert_eq!(world.add_pod("urgent", urgent), None);
    for name in ["a", "b", "c", "d"] {
        world.engine.apply(Update::PodGone(Key::new("default", name)));
    }
    let (_, decision) = world.engine.schedule_next(now(), drop).unwrap();
    assert!(matches!(&decision.outcome, Outcome::Place(place) if place.claims.len() == 1), "{decision:?}");
}

/// Each field that has extremes, with them.
fn fields(objects: &Value) -> Vec<(String, Vec<Value>)> {
    let all = pointers(objects, "").into_iter().map(|at| (extremes(&at, objects.pointer(&at).unwrap()), at));
    all.filter(|(values, _)| !values.is_empty()).map(|(values, at)| (at, values)).collect()
}

#[test]
fn each_extreme_alone_does_no_harm() {
    let objects = numbered(&template(), 0);
    let fields = fields(&objects);
    assert!(fields.len() > 50, "{}", fields.len());
    for (pointer, value) in
        fields.iter().flat_map(|(pointer, values)| values.iter().map(move |it| (pointer, it)))
    {
        let mut objects = objects.clone();
        *objects.pointer_mut(pointer).unwrap() = value.clone();
        assert!(std::panic::catch_unwind(|| exercise(&objects)).is_ok(), "{pointer} is {value}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn nor_do_any_together(choices in prop::collection::vec(any::<(Index, Index)>(), 2..24)) {
        let mut objects = numbered(&template(), 0);
        let fields = fields(&objects);
        for (field, value) in choices {
            let (pointer, values) = field.get(&fields);
            *objects.pointer_mut(pointer).unwrap() = value.get(values).clone();
        }
        exercise(&objects);
    }
}

#[test]
fn memory_grows_in_proportion_to_the_length_of_any_list() {
    let allocated = |objects: Value| allocation_counter::measure(|| exercise(&objects)).bytes_total as f64;
    let base = allocated(numbered(&template(), 0));
    let mut measured = 0;
    for pointer in pointers(&template(), "") {
        let Some((short, long)) = grown(&pointer, 50).zip(grown(&pointer, 200)) else { continue };
        // Four times the length, with room for tables that double. A square would give sixteen.
        let (short, long) = (allocated(short), allocated(long));
        assert!(
            long - base <= 8.0 * (short - base).max(base / 8.0),
            "{pointer}: {base}, {short} and {long} bytes"
        );
        measured += 1;
    }
    assert!(measured > 50, "{measured}");
}
