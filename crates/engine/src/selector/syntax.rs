//! The macros that Kubernetes has and the `cel` crate lacks: `cel.bind`, and `all` and `exists` of two variables.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, operators};

/// The variable in which a loop gathers its result. No expression can spell it, or the next two.
pub(super) const RESULT: &str = "@result";
const RANGE: &str = "@range";
/// The function that gives a map's keys, or a list's indices.
pub(super) const KEYS: &str = "@keys";

pub(super) fn expand(expression: &mut IdedExpr) {
    children(expression).into_iter().for_each(expand);
    let Expr::Call(CallExpr { func_name, target: Some(target), args }) = &mut expression.expr else { return };
    let [IdedExpr { expr: Expr::Ident(first), .. }, second, body] = &mut args[..] else { return };
    *expression = match (func_name.as_str(), &target.expr, &second.expr) {
        ("bind", Expr::Ident(namespace), _) if namespace == "cel" => bind(first, take(second), take(body)),
        (name @ ("all" | "exists"), _, Expr::Ident(value)) => {
            let item = call(operators::INDEX, [ident(RANGE), ident(first)]);
            bind(RANGE, take(target), quantify(name == "all", first, bind(value, item, take(body))))
        }
        _ => return,
    };
}

/// A loop over nothing, whose accumulator is the variable.
fn bind(name: &str, value: IdedExpr, body: IdedExpr) -> IdedExpr {
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(ListExpr::default())),
        accu_var: name.into(),
        accu_init: value,
        loop_cond: boolean(false),
        loop_step: boolean(false),
        result: body,
        ..ComprehensionExpr::default()
    })))
}

fn quantify(is_all: bool, key: &str, test: IdedExpr) -> IdedExpr {
    let operator = if is_all { operators::LOGICAL_AND } else { operators::LOGICAL_OR };
    node(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: call(KEYS, [ident(RANGE)]),
        iter_var: key.into(),
        iter_var2: None,
        accu_var: RESULT.into(),
        accu_init: boolean(is_all),
        loop_cond: boolean(true),
        loop_step: call(operator, [ident(RESULT), test]),
        result: ident(RESULT),
    })))
}

pub(super) fn depth(expression: &mut IdedExpr) -> usize {
    1 + children(expression).into_iter().map(depth).max().unwrap_or(0)
}

pub(super) fn children(expression: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expression.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(parts) => {
            let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } = &mut **parts;
            vec![iter_range, accu_init, loop_cond, loop_step, result]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => map.entries.iter_mut().flat_map(|entry| parts_of(&mut entry.expr)).collect(),
        Expr::Struct(fields) => {
            fields.entries.iter_mut().flat_map(|entry| parts_of(&mut entry.expr)).collect()
        }
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Vec::new(),
    }
}

fn parts_of(entry: &mut EntryExpr) -> Vec<&mut IdedExpr> {
    match entry {
        EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
        EntryExpr::StructField(field) => vec![&mut field.value],
    }
}

pub(super) fn call<const N: usize>(function: &str, args: [IdedExpr; N]) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: None, args: args.into() }))
}

fn ident(name: &str) -> IdedExpr {
    node(Expr::Ident(name.into()))
}

fn boolean(value: bool) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Boolean(value.into())))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
