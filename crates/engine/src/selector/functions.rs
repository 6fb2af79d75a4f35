//! Kubernetes' functions for quantities, versions, regular expressions, lists and sets.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::rc::Rc;

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelDouble, CelInt, CelList, CelString, DYN_TYPE, Type};
use cel::common::value::{CowVal, FromVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use regex::{Regex, RegexBuilder};

use super::values::{Quantity, Semver, boxed};
use super::{meter, syntax};

type Outcome<T> = Result<T, ExecutionError>;
type Declared = Result<(), DeclarationError>;

/// The most memory that a compiled pattern may take, and what compiling one costs in the meter's steps.
const PATTERN_BYTES: usize = 256 << 10;
const PATTERN_STEPS: usize = 5000;

/// Declares functions or methods by their typed arguments. Each gives a value, or leaves early with an error.
macro_rules! declare {
    ($env:ident, $($style:ident $name:literal ($($argument:ident: $type:ty),*) => $body:expr;)*) => {$(
        $style($env, $name, vec![$(<$type>::cel_type().to_owned()),*], |args| {
            let mut args = args.iter();
            $(let $argument: &$type = cast(args.next().map(|it| &**it))?;)*
            Ok(CowVal::owned($body))
        })?;
    )*};
}

pub(super) fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings)?;
    function(&mut env, meter::CHARGE, vec![DYN_TYPE], meter::charge)?;
    function(&mut env, syntax::KEYS, vec![DYN_TYPE], keys)?;
    for extension in [quantities, versions, ordered::<Quantity>, ordered::<Semver>, patterns, lists] {
        env.add_extension(extension)?;
    }
    Ok(env)
}

fn quantities(env: &mut Env) -> Declared {
    fn whole(quantity: Quantity) -> Option<i64> {
        (quantity.0 / Quantity::ONE).try_into().ok().filter(|_| quantity.0 % Quantity::ONE == 0)
    }
    fn units(count: CelInt) -> i128 {
        i128::from(*count) * Quantity::ONE
    }
    declare! {env,
        function "quantity"(text: CelString) => Quantity::parse(text).ok_or_else(|| failed("quantity", text))?;
        function "isQuantity"(text: CelString) => CelBool::from(Quantity::parse(text).is_some());
        function "sign"(it: Quantity) => CelInt::from(it.0.signum() as i64);
        method "sign"(it: Quantity) => CelInt::from(it.0.signum() as i64);
        method "isInteger"(it: Quantity) => CelBool::from(whole(*it).is_some());
        method "asInteger"(it: Quantity) => CelInt::from(whole(*it).ok_or_else(|| failed("asInteger", "a fraction"))?);
        method "asApproximateFloat"(it: Quantity) => CelDouble::from(it.0 as f64 / Quantity::ONE as f64);
        method "add"(it: Quantity, other: Quantity) => Quantity(it.0.saturating_add(other.0));
        method "add"(it: Quantity, other: CelInt) => Quantity(it.0.saturating_add(units(*other)));
        method "sub"(it: Quantity, other: Quantity) => Quantity(it.0.saturating_sub(other.0));
        method "sub"(it: Quantity, other: CelInt) => Quantity(it.0.saturating_sub(units(*other)));
    }
    Ok(())
}

fn versions(env: &mut Env) -> Declared {
    fn read(text: &str, normalises: CelBool) -> Option<Semver> {
        if *normalises { Semver::normalised(text) } else { Semver::parse(text) }
    }
    declare! {env,
        function "semver"(text: CelString) => Semver::parse(text).ok_or_else(|| failed("semver", text))?;
        function "semver"(text: CelString, loose: CelBool) => read(text, *loose).ok_or_else(|| failed("semver", text))?;
        function "isSemver"(text: CelString) => CelBool::from(Semver::parse(text).is_some());
        function "isSemver"(text: CelString, loose: CelBool) => CelBool::from(read(text, *loose).is_some());
        method "major"(it: Semver) => CelInt::from(it.0.major as i64);
        method "minor"(it: Semver) => CelInt::from(it.0.minor as i64);
        method "patch"(it: Semver) => CelInt::from(it.0.patch as i64);
    }
    Ok(())
}

fn ordered<T: StaticVal + Ord>(env: &mut Env) -> Declared {
    declare! {env,
        method "compareTo"(it: T, other: T) => CelInt::from(it.cmp(other) as i64);
        method "isGreaterThan"(it: T, other: T) => CelBool::from(it > other);
        method "isLessThan"(it: T, other: T) => CelBool::from(it < other);
    }
    Ok(())
}

fn patterns(env: &mut Env) -> Declared {
    fn found(text: &str, regex: &str, most: i64) -> Outcome<CelList<'static>> {
        let regex = pattern(regex)?;
        let all = regex.find_iter(text).take(most.try_into().unwrap_or(usize::MAX));
        Ok(all.map(|it| boxed(CelString::from(it.as_str().to_owned()))).collect::<Vec<_>>().into())
    }
    declare! {env,
        function "matches"(text: CelString, regex: CelString) => CelBool::from(pattern(regex)?.is_match(text));
        method "matches"(text: CelString, regex: CelString) => CelBool::from(pattern(regex)?.is_match(text));
        method "find"(text: CelString, regex: CelString) =>
            CelString::from(pattern(regex)?.find(text).map_or("", |it| it.as_str()).to_owned());
        method "findAll"(text: CelString, regex: CelString) => found(text, regex, -1)?;
        method "findAll"(text: CelString, regex: CelString, most: CelInt) => found(text, regex, **most)?;
    }
    Ok(())
}

/// One expression is tried on many devices in a row, so its few patterns are kept.
fn pattern(source: &str) -> Outcome<Rc<Regex>> {
    thread_local!(static RECENT: RefCell<Vec<Rc<Regex>>> = const { RefCell::new(Vec::new()) });
    RECENT.with_borrow_mut(|recent| {
        if let Some(known) = recent.iter().find(|known| known.as_str() == source) {
            return Ok(known.clone());
        }
        meter::spend(PATTERN_STEPS)?;
        let regex = RegexBuilder::new(source).size_limit(PATTERN_BYTES).build();
        let regex = Rc::new(regex.map_err(|_| failed("matches", source))?);
        recent.truncate(15);
        recent.insert(0, regex.clone());
        Ok(regex)
    })
}

fn lists(env: &mut Env) -> Declared {
    /// How many of `items` are in `list`.
    fn shared(list: &CelList, items: &CelList) -> Outcome<usize> {
        meter::spend(list.inner().len() * items.inner().len())?;
        Ok(items.inner().iter().filter(|item| list.inner().iter().any(|it| it.equals(&***item))).count())
    }
    fn includes(list: &CelList, items: &CelList) -> Outcome<bool> {
        Ok(shared(list, items)? == items.inner().len())
    }
    declare! {env,
        function "sets.contains"(list: CelList, items: CelList) => CelBool::from(includes(list, items)?);
        function "sets.equivalent"(a: CelList, b: CelList) => CelBool::from(includes(a, b)? && includes(b, a)?);
        function "sets.intersects"(a: CelList, b: CelList) => CelBool::from(shared(a, b)? > 0);
    }
    let list = || vec![CelList::cel_type().to_owned()];
    method(env, "sum", list(), |args| {
        let sum = fold(&args, |sum, item| {
            let adder = sum.as_adder().ok_or_else(|| failed("sum", sum.get_type().name()))?;
            Ok(adder.add(item)?.into_owned())
        });
        Ok(sum?.map_or_else(|| CowVal::owned(CelInt::from(0)), CowVal::Owned))
    })?;
    method(env, "min", list(), |args| extreme(&args, Ordering::Less))?;
    method(env, "max", list(), |args| extreme(&args, Ordering::Greater))
}

fn extreme<'b, 'v>(args: &[CowVal<'b, 'v>], wanted: Ordering) -> Outcome<CowVal<'b, 'v>> {
    let best = fold(args, |best, item| {
        let comparer = item.as_comparer().ok_or_else(|| failed("min or max", item.get_type().name()))?;
        Ok(if comparer.compare(best)? == wanted { item } else { best }.clone_as_boxed())
    });
    best?.map(CowVal::Owned).ok_or_else(|| failed("min or max", "an empty list"))
}

/// Folds the list that is the only argument.
fn fold<'v>(
    args: &[CowVal<'_, 'v>],
    step: impl Fn(&(dyn Val + 'v), &(dyn Val + 'v)) -> Outcome<Box<dyn Val + 'v>>,
) -> Outcome<Option<Box<dyn Val + 'v>>> {
    let list: &CelList = cast(args.first().map(|it| &**it))?;
    let Some((first, rest)) = list.inner().split_first() else { return Ok(None) };
    rest.iter().try_fold(first.clone(), |folded, item| step(&*folded, &**item)).map(Some)
}

fn keys<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<CowVal<'b, 'v>> {
    let range = args.pop().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let Some(list) = range.downcast_ref::<CelList>() else { return Ok(range) };
    let indices = (0..list.inner().len()).map(|index| boxed(CelInt::from(index as i64)));
    Ok(CowVal::owned(CelList::from(indices.collect::<Vec<_>>())))
}

fn cast<'b, 'v, T: FromVal<'b, 'v>>(value: Option<&'b (dyn Val + 'v)>) -> Outcome<&'b T> {
    value.and_then(T::from_val).ok_or(ExecutionError::MissingArgumentOrTarget)
}

fn failed(function: &str, given: &str) -> ExecutionError {
    ExecutionError::function_error(function, format_args!("it cannot take {given:?}"))
}

fn function(env: &mut Env, name: &str, types: Vec<Type>, body: Function) -> Declared {
    env.add_overload(name, &format!("{name}{types:?}"), types, body)
}

fn method(env: &mut Env, name: &str, mut types: Vec<Type>, body: Function) -> Declared {
    let (id, target) = (format!("{types:?}.{name}"), types.remove(0));
    env.add_member_overload(name, &id, target, types, body)
}
