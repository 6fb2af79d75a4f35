//! One expression, ready to be tried on devices.

use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, IdedExpr, Value};

use super::{functions, meter, syntax, values};
use crate::model::Device;

/// The API server has the same limit.
const MAX_BYTES: usize = 10 << 10;
/// How deep brackets may be nested, and how long a chain of operators may be.
const MAX_NESTING: u16 = 32;
/// How deep the two may make the tree together.
const MAX_DEPTH: usize = 128;
/// The `cel` crate recurses, with frames that are huge unless it is optimised. Pages that it leaves alone cost nothing.
const PARSER_STACK: usize = 64 << 20;
const STACK_PER_LEVEL: usize = 128 << 10;
/// What it costs to present a device, in the meter's steps.
const SETUP: usize = 40;

static ENV: LazyLock<Result<Arc<Env>, String>> =
    LazyLock::new(|| functions::environment().map(Arc::new).map_err(|error| error.to_string()));

#[derive(Debug)]
pub(crate) struct DeviceSelector {
    expression: IdedExpr,
    depth: usize,
}

impl DeviceSelector {
    pub(crate) fn compile(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("CEL compile error: the expression has more than {MAX_BYTES} bytes"));
        }
        stacker::grow(PARSER_STACK, || Self::parse(source))
    }

    fn parse(source: &str) -> Result<Self, String> {
        let parser = ENV.as_ref()?.parser().max_recursion_depth(MAX_NESTING);
        let mut expression = parser.parse(source).map_err(|failure| {
            format!("CEL compile error: {:.200}", failure.errors.first().map_or("", |error| &error.msg))
        })?;
        syntax::expand(&mut expression);
        let depth = syntax::depth(&mut expression);
        if depth > MAX_DEPTH {
            return Err(format!("CEL compile error: the expression is more than {MAX_DEPTH} levels deep"));
        }
        meter::install(&mut expression);
        Ok(Self { expression, depth })
    }

    /// Whether the device passes. The steps that this takes are added to `steps`.
    pub(crate) fn selects(&self, driver: &str, device: &Device, steps: &mut usize) -> Result<bool, String> {
        let mut context = Context::with_env(ENV.as_ref()?.clone());
        context.add_variable_as_val("device", values::device(driver, device));
        let stack = STACK_PER_LEVEL * (self.depth + 1);
        let (result, spent) =
            meter::run(|| stacker::maybe_grow(stack, stack, || context.resolve(&self.expression)));
        *steps += SETUP + spent;
        let cause = match result {
            Some(Ok(Value::Bool(passes))) => return Ok(passes),
            Some(Ok(other)) => format!("the result is of type {}, and not a bool", other.type_of()),
            Some(Err(ExecutionError::NoSuchKey(key))) => format!("no such key: {key}"),
            Some(Err(ExecutionError::UndeclaredReference(name))) => {
                format!("{name} is not supported by Plimsoll")
            }
            Some(Err(error)) => error.to_string(),
            None => "cost limit exceeded".into(),
        };
        Err(format!("CEL runtime error: {cause:.200}"))
    }
}
