use fastrand::Rng;
use serde_json::{Value, json};

use crate::objects::With;

/// Seeded choices, and the bits of JSON that several generators need.
pub(super) struct Dice(pub(super) Rng);

impl Dice {
    /// True once in so many times.
    pub(super) fn one_in(&mut self, times: u32) -> bool {
        self.0.u32(..times) == 0
    }

    pub(super) fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())].clone()
    }

    /// From one to `most` values.
    pub(super) fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.0.usize(1..=most)).map(|_| make(self)).collect()
    }

    /// A value once in so many times, and otherwise null, which the API server takes for absent.
    pub(super) fn maybe(&mut self, times: u32, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.one_in(times) { make(self) } else { Value::Null }
    }

    /// Each key has one of its values, or once in so many times is left out.
    pub(super) fn map(&mut self, absent_one_in: u32, options: &[(&str, &[&str])]) -> Value {
        let entry = |(key, values): &(&str, &[&str])| {
            (!self.one_in(absent_one_in)).then_some(((*key).to_owned(), Value::from(self.pick(values))))
        };
        options.iter().filter_map(entry).collect()
    }

    /// A test of one of these labels.
    pub(super) fn requirement(&mut self, labels: &[(&str, &[&str])]) -> Value {
        let ((key, values), operator) =
            (self.pick(labels), self.pick(&["In", "In", "In", "NotIn", "Exists", "DoesNotExist"]));
        let values = if operator.ends_with("In") {
            self.some(2, |dice| dice.pick(values).into())
        } else {
            Value::Null
        };
        json!({"key": key, "operator": operator}).with(json!({"values": values}))
    }
}
