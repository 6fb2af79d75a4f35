use super::DeviceSelector;
use crate::model::{Attribute, Device};

/// `a` stands for the device's attributes in its driver's domain, and `c` for its capacities.
fn answer(source: &str) -> Result<bool, String> {
    let attributes = [
        ("gpu.example.com/model", Attribute::String("a100".into())),
        ("gpu.example.com/index", Attribute::Int(3)),
        ("gpu.example.com/ecc", Attribute::Bool(true)),
        ("gpu.example.com/driver", Attribute::Version("1.10.0+build".into())),
        ("pci.example.com/root", Attribute::String("0".into())),
    ];
    let device = Device {
        attributes: attributes.map(|(name, value)| (name.into(), value)).into(),
        capacity: vec![("gpu.example.com/memory".into(), "40Gi".into())],
        ..Device::default()
    };
    let source = source.replace("$a", "device.attributes['gpu.example.com']");
    let source = source.replace("$c", "device.capacity['gpu.example.com']");
    DeviceSelector::compile(&source)?.selects("gpu.example.com", &device, &mut 0)
}

#[test]
fn what_kubernetes_accepts_gives_its_answer() {
    for source in [
        "device.driver == 'gpu.example.com'",
        "$a.model == 'a100' && $a.index > 2 && $a.ecc",
        "$a['model'] in ['a100', 'h100']",
        "device.attributes['pci.example.com'].root == '0'",
        "!has(device.attributes['other.example.com'].model) && has($a.model)",
        "!('other.example.com' in device.attributes) && size(device.attributes) == 2",
        "'model' in $a && size(device.capacity['other.example.com']) == 0",
        "$a.?missing.orValue(7) == 7 && optional.of(1).hasValue()",
        "cel.bind(it, $a, it.model == 'a100' && cel.bind(n, it.index + 1, n == 4))",
        "$c.memory.compareTo(quantity('40960Mi')) == 0 && $c.memory == quantity('40Gi')",
        "$c.memory.isGreaterThan(quantity('40G')) && $c.memory.isLessThan(quantity('1Ti'))",
        "quantity('1.5').add(1).sub(quantity('500m')).asInteger() == 2 && !quantity('1m').isInteger()",
        "sign(quantity('-1')) == -1 && !isQuantity('much') && quantity('1k').asApproximateFloat() == 1000.0",
        "$a.driver.isGreaterThan(semver('1.9.0')) && $a.driver == semver('1.10.0') && $a.driver.minor() == 10",
        "semver('1.0.0-rc.1').isLessThan(semver('v01', true)) && !isSemver('1.0')",
        "$a.model.matches('^a[0-9]+$') && $a.model.find('[0-9]+') == '100' && 'a1b2'.findAll('[0-9]') == ['1', '2']",
        "$a.model.upperAscii().startsWith('A') && 'a,b'.split(',').join('-') == 'a-b'",
        "sets.contains([1, 2], [2]) && !sets.intersects([1], [2]) && sets.equivalent([1, 1], [1])",
        "[1, 2, 3].sum() == 6 && [2, 1, 3].min() == 1 && [2, 3, 1].max() == 3",
        "[1, 2, 3].filter(n, n > 1).map(n, n * 2) == [4, 6] && [1, 2].exists_one(n, n == 2)",
        "[5, 6].all(i, n, n == i + 5) && $a.exists(name, value, name == 'index' && value == 3)",
        "device.attributes.exists(domain, domain.endsWith('.com'))",
        "$a.missing || true",
    ] {
        assert_eq!(answer(source), Ok(true), "{source}");
        assert_eq!(answer(&format!("!({source})")), Ok(false), "{source}");
    }
}

#[test]
fn a_failure_names_its_cause() {
    for (source, cause) in [
        ("$a.missing == 1", "no such key: missing"),
        ("device.attributes['other.example.com'].model == 'a'", "no such key: model"),
        ("$a.index", "not a bool"),
        ("isURL('https://example.com')", "isURL is not supported"),
        ("quantity('much') == $c.memory", "\"much\""),
        ("$a.model.matches('(')", "\"(\""),
        ("$a.model ==", "CEL compile error"),
    ] {
        assert!(answer(source).is_err_and(|error| error.contains(cause)), "{source}: {:?}", answer(source));
    }
}

#[test]
fn no_expression_takes_unbounded_time_memory_or_stack() {
    let ten = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    let nest =
        |times, outer: &str, inner: &str| (0..times).fold(inner.to_owned(), |it, _| outer.replace('#', &it));
    let bound = |doubling: &str| {
        format!("cel.bind(x, 'abcdefgh', {})", nest(12, &format!("cel.bind(x, {doubling}, #)"), "x == x"))
    };
    for source in [
        nest(9, &format!("{ten}.all(n, #)"), "true"),
        nest(9, &format!("{ten}.exists(n, # || 1 / 0 == 1)"), "false"),
        bound("x + x + x + x + x + x + x + x"),
        bound("[x, x, x, x, x, x, x, x]"),
        bound("{1: x, 2: x, 3: x, 4: x, 5: x}"),
        bound("x.replace('', x)"),
    ] {
        assert_eq!(answer(&source), Err("CEL runtime error: cost limit exceeded".into()), "{source}");
    }
    for source in [
        nest(5000, "(#)", "1"),
        nest(5000, "[#]", "1"),
        nest(5000, "#+1", "1"),
        nest(5000, "#.a", "device"),
        nest(3000, "#[0]", "device"),
        nest(1400, "#?1:1", "true"),
        nest(30, &format!("(#){}", "+1".repeat(30)), "1") + " > 0",
        nest(30, "[-(#)+1+1][0]", "1"),
        "'a'.matches('((a{1000}){1000}){1000}')".into(),
        "'%.2000000000f'.format([1.0]) == ''".into(),
        " ".repeat(11_000) + "true",
    ] {
        assert!(answer(&source).is_err(), "{source:.80}");
    }
}
