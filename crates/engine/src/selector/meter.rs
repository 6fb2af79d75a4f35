//! Bounds what an expression may cost. The `cel` crate has no meter, so every value is passed through a function
//! that charges for its size, and fails once the steps are spent.

use std::cell::Cell;
use std::mem::take;

use cel::common::ast::Expr;
use cel::common::types::{CelBytes, CelList, CelMap, CelOptional, CelString};
use cel::common::value::{CowVal, Val};
use cel::{ExecutionError, IdedExpr};

use super::syntax::{RESULT, call, children};

pub(super) const CHARGE: &str = "@charge";
/// How many steps one device may take.
const MAX_STEPS: usize = 50_000;
/// The largest value, in steps. One call can square the size of its arguments before they are charged for.
const MAX_SIZE: usize = 1024;
const BYTES_PER_STEP: usize = 4;
/// They look like variables, and are only the first part of a function's name.
const NAMESPACES: [&str; 4] = ["optional", "sets", "strings", "format"];

thread_local! {
    /// The crate takes only functions that capture nothing.
    static SPENT: Cell<usize> = const { Cell::new(0) };
}

pub(super) fn install(expression: &mut IdedExpr) {
    // The crate knows a loop's kind by how its accumulator is used.
    let is_exempt = |it: &IdedExpr| matches!(&it.expr, Expr::Ident(name) if name == RESULT || NAMESPACES.contains(&&**name));
    let parts = children(expression);
    let is_part_of_loop = parts.iter().any(|part| matches!(&part.expr, Expr::Ident(name) if name == RESULT));
    parts.into_iter().for_each(install);
    if !is_part_of_loop && !is_exempt(expression) {
        *expression = call(CHARGE, [take(expression)]);
    }
}

/// The result, unless it has cost too much, and the steps that were spent.
pub(super) fn run<T>(evaluate: impl FnOnce() -> T) -> (Option<T>, usize) {
    SPENT.set(0);
    let result = evaluate();
    ((SPENT.get() <= MAX_STEPS).then_some(result), SPENT.get())
}

pub(super) fn spend(steps: usize) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(steps));
    if SPENT.get() <= MAX_STEPS {
        Ok(())
    } else {
        Err(ExecutionError::function_error(CHARGE, "no steps are left"))
    }
}

pub(super) fn charge<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let size = size(&*value);
    spend(if size > MAX_SIZE { MAX_STEPS + 1 } else { size })?;
    Ok(value)
}

fn size(value: &dyn Val) -> usize {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / BYTES_PER_STEP
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / BYTES_PER_STEP
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| size(&**item)).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| size(key.inner()) + size(&**item)).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, size)
    }
}
