//! Generates slices, classes and claims.

use serde_json::{Value, json};

use super::super::dice::Dice;
use crate::devices::{API, DRIVER, claim, selectors};
use crate::objects::{With, named, node};

const NICS: &str = "nic.example.com";
pub(super) const NUMA: &str = "topology.example.com/numa";

/// An expression, and the same test of a driver's name and a device's JSON.
pub(super) type Selector = (&'static str, fn(&str, &Value) -> bool);

/// The first three are those of the classes.
pub(super) const SELECTORS: [Selector; 12] = [
    ("device.driver == 'gpu.example.com'", |driver, _| driver == DRIVER),
    ("device.driver.startsWith('nic.')", |driver, _| driver == NICS),
    ("'model' in device.attributes['gpu.example.com']", |driver, _| driver == DRIVER),
    ("device.attributes[device.driver].model == 'a100'", |_, it| model(it) == "a100"),
    ("device.attributes[device.driver].model in ['t4', 'h100']", |_, it| model(it) != "a100"),
    ("device.attributes[device.driver].model.matches('^[ah]1')", |_, it| model(it) != "t4"),
    ("cel.bind(own, device.attributes[device.driver], own.fast || own.index > 3)", |_, it| {
        it["attributes"]["fast"]["bool"] == true || it["attributes"]["index"]["int"].as_i64() > Some(3)
    }),
    ("device.capacity[device.driver].memory.compareTo(quantity('40Gi')) >= 0", |_, it| {
        it["capacity"]["memory"]["value"] != "16G"
    }),
    ("device.capacity[device.driver].memory.isLessThan(quantity('16Gi'))", |_, it| {
        it["capacity"]["memory"]["value"] == "16G"
    }),
    ("device.attributes[device.driver].version.isGreaterThan(semver('1.9.0'))", |_, it| {
        it["attributes"]["version"]["version"] == "1.10.0"
    }),
    ("device.attributes['topology.example.com'].?numa.orValue(7) != 0", |_, it| {
        it["attributes"][NUMA]["int"] != 0
    }),
    ("has(device.attributes['topology.example.com'].numa)", |_, it| !it["attributes"][NUMA].is_null()),
];

pub(super) const CLASSES: [&str; 3] = ["gpu", "nic", "accelerator"];

fn model(device: &Value) -> &Value {
    &device["attributes"]["model"]["string"]
}

/// Nodes, classes and slices. `is_settled` says that no pool lacks a slice.
pub(super) fn world(dice: &mut Dice, is_settled: bool) -> Vec<Value> {
    let class = |(name, (expression, _)): (&str, Selector)| {
        named(API, "DeviceClass", name).spec(json!({"selectors": selectors(expression)}))
    };
    let mut objects: Vec<_> = CLASSES.into_iter().zip(SELECTORS).map(class).collect();
    for name in (0..dice.0.u8(3..=7)).map(|index| format!("n{index}")) {
        objects.push(node(&name).labels(json!({"rack": dice.pick(&["1", "2"])})));
        for driver in [DRIVER, NICS] {
            if !dice.one_in(5) {
                objects.extend(pool(dice, driver, &name, &json!({"nodeName": name}), is_settled));
            }
        }
    }
    let rack = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["1"]}]}]});
    for (name, reach) in [("rack", json!({"nodeSelector": rack})), ("fabric", json!({"allNodes": true}))] {
        if dice.one_in(2) {
            objects.extend(pool(dice, NICS, name, &reach, true));
        }
    }
    objects
}

fn pool(dice: &mut Dice, driver: &str, name: &str, reach: &Value, is_complete: bool) -> Vec<Value> {
    let (count, lacking) = (dice.pick(&[1, 1, 2]), usize::from(!is_complete && dice.one_in(3)));
    let generations = std::iter::repeat_n(2, count).chain(dice.one_in(5).then_some(1));
    let slice = |(number, generation): (usize, i32)| {
        let devices: Value = (0..dice.0.usize(1..=4)).map(|index| device(dice, 4 * number + index)).collect();
        let pool = json!({"name": name, "generation": generation, "resourceSliceCount": count + lacking});
        let spec = json!({"driver": driver, "pool": pool, "devices": devices});
        named(API, "ResourceSlice", &format!("{name}-{driver}-{number}")).spec(spec).spec(reach.clone())
    };
    generations.enumerate().map(slice).collect()
}

fn device(dice: &mut Dice, index: usize) -> Value {
    let mut attributes = json!({
        "index": {"int": index}, "fast": {"bool": dice.one_in(2)}, "model": {"string": dice.pick(&["a100", "a100", "h100", "t4"])},
        "version": {"version": dice.pick(&["1.2.3", "1.10.0", "1.9.0-rc.1"])},
    });
    if !dice.one_in(5) {
        attributes[NUMA] = json!({"int": dice.0.u8(..2)});
    }
    json!({"name": format!("d{index}"), "attributes": attributes, "capacity": {"memory": {"value": dice.pick(&["16G", "40Gi", "80Gi"])}}})
}

/// The claims of one pod. A request for all devices is left out wherever the two schedulers are meant to differ: among
/// pools that are not settled, under a constraint, and as a later alternative.
pub(super) fn claims(dice: &mut Dice, is_settled: bool) -> Vec<Value> {
    let any_claim = |dice: &mut Dice| {
        let names = &["first", "second", "third"][..dice.pick(&[1, 1, 1, 2, 2, 3])];

        let constraints = dice.maybe(3, |dice| {
            let (attribute, among) =
                (dice.pick(&[NUMA, NUMA, "gpu.example.com/model"]), dice.0.usize(..=names.len()));
            json!([{"matchAttribute": attribute, "requests": names[..among]}])
        });
        let requests: Vec<_> =
            names.iter().map(|name| request(dice, name, is_settled && constraints.is_null())).collect();
        claim("", requests).spec(json!({"devices": {"constraints": constraints}}))
    };
    (0..dice.pick(&[1, 1, 1, 2])).map(|_| any_claim(dice)).collect()
}

fn request(dice: &mut Dice, name: &str, may_take_all: bool) -> Value {
    if dice.one_in(5) {
        let options = ["best", "next"]
            .map(|name| wish(dice, may_take_all && name == "best").with(json!({"name": name})));
        return json!({"name": name, "firstAvailable": options});
    }
    json!({"name": name, "exactly": wish(dice, may_take_all).with(json!({"adminAccess": dice.one_in(15).then_some(true)}))})
}

fn wish(dice: &mut Dice, may_take_all: bool) -> Value {
    let class = if dice.one_in(50) { "absent" } else { dice.pick(&CLASSES) };
    let selector = |dice: &mut Dice| json!({"cel": {"expression": dice.pick(&SELECTORS[3..]).0}});
    let amount = if may_take_all && dice.one_in(6) {
        json!({"allocationMode": "All"})
    } else {
        json!({"count": dice.pick(&[1, 1, 1, 1, 2, 2, 3, 5])})
    };
    amount.with(json!({"deviceClassName": class, "selectors": dice.maybe(2, |dice| dice.some(2, selector))}))
}
