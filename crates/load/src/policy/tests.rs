use super::*;

fn parse(text: &str) -> Policy {
    Policy::parse(text.as_bytes()).unwrap()
}

#[test]
fn the_documented_defaults_are_the_defaults() {
    let page = include_str!("../../../../docs/configuration.md");
    let listing = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(listing, Policy::DEFAULT_FILE);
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
fn a_label_is_the_text_that_was_written_and_a_switch_may_still_be_a_word() {
    let policy = parse("pools: [{name: no, nodeSelector: {spot: yes, rack: 007, gpu: true}}]");
    let labels = [("spot", "yes"), ("rack", "007"), ("gpu", "true")];
    let pool = policy.pool_of(|key| Some(labels.iter().find(|it| it.0 == key)?.1));
    assert_eq!(pool.unwrap().name, "no");
    assert_eq!(
        parse("preemption: {enabled: Off}\ntaints: {overloaded: yes}\nscores: {load: 010}"),
        parse("preemption: {enabled: false}\ntaints: {overloaded: true}\nscores: {load: 10}")
    );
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
        ("relaxAfter: 5M", &["relaxAfter", "5M", "lower case"]),
        ("sizing: {minHistory: 1M}", &["sizing.minHistory", "1M", "lower case"]),
        ("windows:\n  now: 1s\n average: 2s", &["line 3, column"]),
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
        assert!(parts.iter().all(|part| error.contains(part)) && !error.contains('\n'), "{text}: {error}");
    }
}

#[test]
fn durations_are_spelt_in_one_unit() {
    let spelt = [300_000, 3_600_000, 90_000, 1500].map(|millis| spell(Duration::from_millis(millis)));
    assert_eq!(spelt, ["5m", "1h", "90s", "1500ms"]);
}

/// The parser lists what it expects in place of a word that it does not know.
fn expected_by_the_parser(document: &serde_json::Value) -> Vec<String> {
    let error = Policy::parse(document.to_string().as_bytes()).unwrap_err().to_string();
    let mut words: Vec<_> = error.split('`').skip(3).step_by(2).map(String::from).collect();
    words.sort();
    words
}

#[test]
fn the_schema_has_the_parsers_fields_and_names() {
    use serde_json::{Value, json};
    fn compare(schema: &Value, wrap: &dyn Fn(Value) -> Value) -> usize {
        if let Some(fields) = schema["properties"].as_object() {
            let mut names: Vec<_> = fields.keys().cloned().collect();
            names.sort();
            assert_eq!(names, expected_by_the_parser(&wrap(json!({"bogus": {}}))));
            1 + fields
                .iter()
                .map(|(name, it)| compare(it, &|inner| wrap(json!({name: inner}))))
                .sum::<usize>()
        } else if schema["items"].is_object() {
            compare(&schema["items"], &|inner| wrap(json!([inner])))
        } else if let Ok(mut names) = serde_json::from_value::<Vec<String>>(schema["enum"].clone()) {
            names.sort();
            assert_eq!(names, expected_by_the_parser(&wrap("bogus".into())));
            1
        } else {
            0
        }
    }
    assert!(compare(&Policy::schema(), &|document| document) > 45);
}

#[test]
fn a_policy_that_evicts_below_the_level_at_which_it_admits_is_refused() {
    let error = |text: &str| Policy::parse(text.as_bytes()).unwrap_err().to_string();
    assert_eq!(
        error("rebalancing: {evictAbove: {cpu: 60%}}"),
        "rebalancing.evictAbove.cpu: 0.600 would evict from nodes that still admit pods: \
         expected at least signals.cpu.limits.average, 0.650"
    );
    let evicts = "rebalancing: {evictAbove: {cpu: 0.7}}\n";
    assert!(error(&format!("{evicts}signals: {{cpu: {{limits: {{average: null}}}}}}")).contains("to be set"));
    let pool = "pools: [{name: a, nodeSelector: {a: b}, signals: {cpu: {limits: {average: 0.8}}}}]";
    assert!(error(&format!("{evicts}{pool}")).starts_with("pools[0].signals: rebalancing.evictAbove.cpu"));
    let thresholds: Vec<_> = parse(evicts).eviction_thresholds().collect();
    assert_eq!(thresholds, [(Signal::Cpu, 0.7), (Signal::MemoryPressure, 0.2)]);
}

#[test]
fn overload_begins_at_nine_tenths_or_at_a_higher_limit_and_gives_way_to_a_threshold() {
    let lines = |policy| {
        let lines = parse(policy).overload_lines();
        format!("{} {}", lines.cpu, lines.memory)
    };
    assert_eq!(lines(""), "0.9 0.9");
    assert_eq!(
        lines("signals: {cpu: {limits: {average: 0.95}}, memory: {limits: {average: null}}}"),
        "0.95 inf"
    );
    assert_eq!(lines("rebalancing: {evictAbove: {cpu: 0.7}}"), "inf 0.9");
}

#[test]
fn a_fingerprint_follows_the_meaning_and_not_the_spelling() {
    let [a, b, c] =
        ["relaxAfter: 60s", r#"{"relaxAfter": "1m"}"#, "relaxAfter: 61s"].map(|it| parse(it).fingerprint());
    assert!(a == b && b != c);
}
