use super::*;

fn parse(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap()
}

#[test]
fn the_documented_defaults_are_the_defaults() {
    let page = include_str!("../../../../docs/configuration.md");
    let listing = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(listing.contains("maxPerSecond"));
    assert_eq!(parse(listing), Policy::default());
}

#[test]
fn an_empty_file_or_section_changes_nothing() {
    for text in ["", "# nothing\n", "---\n", "{}", "signals:\n  cpu:\n    limits:\nwindows:\n"] {
        assert_eq!(parse(text), Policy::default(), "{text:?}");
    }
}

#[test]
fn a_partial_file_overrides_only_what_it_names() {
    let mut expected = Policy::default();
    expected.windows.average = Duration::from_mins(2);
    expected.signals[Signal::Cpu].limits.0 =
        [None, Some(Fraction::clamped(0.5)), Some(Fraction::clamped(0.85))];
    expected.signals[Signal::DiskIo].weight = 5.0;
    let text =
        "windows: {average: 2m}\nsignals: {cpu: {limits: {now: null, average: 0.5}}, disk-io: {weight: 5}}";
    assert_eq!(parse(text), expected);
}

#[test]
fn a_pool_overrides_only_what_it_names_and_the_first_that_matches_counts() {
    let policy = parse(
        "signals: {cpu: {weight: 7}}\npools:\n- {name: a, nodeSelector: {x: 1, zone: z}, strategy: pack}\n\
         - {name: b, nodeSelector: {x: 1}, signals: {cpu: {limits: {average: 80%}}}}",
    );
    let of = |labels: &[(&str, &'static str)]| {
        policy.for_node(|key| Some(labels.iter().find(|it| it.0 == key)?.1))
    };
    assert_eq!(*of(&[("x", "1"), ("zone", "z")]), parse("signals: {cpu: {weight: 7}}\nstrategy: pack"));
    assert_eq!(*of(&[("x", "1")]), parse("signals: {cpu: {weight: 7, limits: {average: 0.8}}}"));
    assert_eq!(*of(&[("zone", "z")]), policy);
}

#[test]
fn files_are_read_however_they_were_saved() {
    let plain = "relaxAfter: 30s\nsignals:\n  cpu:\n    limits:\n      average: 0.571\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{plain}").encode_utf16().flat_map(unit).collect();
    let forms: [Vec<u8>; 8] = [
        plain.replace('\n', "\r\n").into(),
        format!("\u{feff}{plain}").into(),
        format!("---\n{plain}---\n").into(),
        plain.replace("0.571", "57.1%").into(),
        plain.replace("0.571", "'0.571'").into(),
        "{\n\t\"relaxAfter\": \"30s\",\n\t\"signals\": {\"cpu\": {\"limits\": {\"average\": 0.571}}}\n}"
            .into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    assert_ne!(parse(plain), Policy::default());
    for form in forms {
        assert_eq!(Policy::parse(&form), Ok(parse(plain)), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn values_may_be_quoted_as_templates_do() {
    let quoted = "preemption: {enabled: 'false', breakBudgetsAbove: '5000'}\ntaints: {overloaded: 'true'}\nscores: {load: '7'}";
    assert_eq!(parse(quoted), parse(&quoted.replace('\'', "")));
    assert_eq!(parse(quoted).preemption.break_budgets_above, 5000);
}

#[test]
fn an_error_names_the_field_the_value_and_what_is_allowed() {
    for (text, parts) in [
        ("relaxAftr: 1s", &["relaxAftr", "`relaxAfter`"][..]),
        (
            "signals: {cpu: {limits: {average: 65}}}",
            &["signals.cpu.limits.average", "65 is not", "0.65", "65%"],
        ),
        ("signals: {cpu: {limits: {avg: 0.5}}}", &["signals.cpu.limits.avg", "`average`"]),
        ("signals: {gpu: {weight: 1}}", &["signals", "`gpu`", "`disk-io`"]),
        ("signals: {cpu: {weight: -1}}", &["signals.cpu.weight", "-1", "from 0"]),
        ("signals: {cpu: {weight: 0}, memory: {weight: 0}, disk: {weight: 0}}", &["signals", "at least one"]),
        ("windows: {average: 0s}", &["windows.average", "0s", "from 1s"]),
        ("windows: {average: 300}", &["windows.average", "300", "its unit"]),
        ("windows: {average: 2h}", &["windows.average", "2h", "windows.peak, 1h"]),
        ("staleAfter: 1m", &["annotations.heartbeat", "5m", "staleAfter, 1m"]),
        ("scores: {load: 1.5}", &["scores.load", "1.5", "whole number"]),
        ("preemption: {breakBudgetsAbove: 3e9}", &["preemption.breakBudgetsAbove", "whole number"]),
        ("taints: {conditions: [{type: a/b}]}", &["taints.conditions[0].type", "a/b", "letters"]),
        ("pools: [{name: a, nodeSelector: {}}]", &["pools[0].nodeSelector", "at least one label"]),
        ("pools: [{name: a, nodeSelector: {v: 1.10}}]", &["pools[0].nodeSelector.v", "in quotes"]),
        ("pools: [{name: a, nodeSelector: {a: b}, relaxAfter: 1s}]", &["pools[0].relaxAfter", "`strategy`"]),
        (
            "preset: classic\npools: [{name: a, nodeSelector: {a: b}, strategy: pack}]",
            &["pools[0].strategy", "classic"],
        ),
        ("strategy: cpuIo", &["strategy", "`cpu-io`"]),
        ("preset: Classic", &["preset", "`Classic`", "`classic`"]),
        ("apiVersion: plimsoll.dev/v2", &["apiVersion", "plimsoll.dev/v1alpha1"]),
        ("preset: classic\npreset: adaptive", &["preset", "line 2"]),
        ("preset: classic\n---\npreset: adaptive", &["2 documents"]),
        ("- preset", &["expected fields"]),
    ] {
        let error = Policy::parse(text.as_bytes()).unwrap_err().to_string();
        assert!(parts.iter().all(|part| error.contains(part)), "{text}: {error}");
    }
}

#[test]
fn durations_are_spelt_in_one_unit() {
    let spelt = [300_000, 3_600_000, 90_000, 1500].map(|millis| spell(Duration::from_millis(millis)));
    assert_eq!(spelt, ["5m", "1h", "90s", "1500ms"]);
}
