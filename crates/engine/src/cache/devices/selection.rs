//! What each selector has said of each device, so that no expression is compiled or evaluated twice.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use crate::model::{Name, ResourceSlice};
use crate::selector::DeviceSelector;

/// How many expressions are kept compiled, and how many one slice keeps the answers of.
const COMPILED: usize = 256;
const ANSWERED: usize = 64;

/// What is behind such a lock can always be worked out again, so a panic elsewhere spoils nothing.
pub(super) fn lock<T>(memo: &Mutex<T>) -> MutexGuard<'_, T> {
    memo.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug, Default)]
pub(crate) struct Selectors(Mutex<FxHashMap<Name, Result<Arc<DeviceSelector>, String>>>);

impl Selectors {
    pub(crate) fn compiled(&self, source: &Name) -> Result<Arc<DeviceSelector>, String> {
        let compile = || DeviceSelector::compile(source).map(Arc::new);
        remembered(&mut lock(&self.0), COMPILED, source, compile).clone()
    }
}

/// By expression, then by device. It goes with its slice, and so is never out of date.
#[derive(Debug, Default)]
pub(super) struct Selections(Mutex<FxHashMap<Name, Box<[Option<bool>]>>>);

impl Selections {
    /// A failure is not kept, and so costs its steps each time.
    pub(super) fn selects(
        &self,
        selectors: &Selectors,
        source: &Name,
        (slice, device): (&ResourceSlice, usize),
        steps: &mut usize,
    ) -> Result<bool, String> {
        let mut all = lock(&self.0);
        let answers = remembered(&mut all, ANSWERED, source, || vec![None; slice.devices.len()].into());
        match &mut answers[device] {
            Some(answer) => Ok(*answer),
            unknown => {
                let answer =
                    selectors.compiled(source)?.selects(&slice.driver, &slice.devices[device], steps)?;
                Ok(*unknown.insert(answer))
            }
        }
    }
}

fn remembered<'a, T>(
    memo: &'a mut FxHashMap<Name, T>,
    most: usize,
    key: &Name,
    make: impl FnOnce() -> T,
) -> &'a mut T {
    if memo.len() >= most && !memo.contains_key(key) {
        memo.clear();
    }
    memo.entry(key.clone()).or_insert_with(make)
}
