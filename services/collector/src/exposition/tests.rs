use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

#[test]
fn awkward_but_valid_lines_are_read() {
    for (text, label, value) in [
        (r#"a{x="1,y=\"2\"}"} 3"#, r#"1,y="2"}"#, 3.0),
        (r#"a:b { x = "\\n\z" , } +Inf 1700000000000"#, r"\n\z", f64::INFINITY),
        (r#"a{x=" # "} 1e3 12.5 # {trace="1"} 0.5"#, " # ", 1000.0),
        ("a{} 007\r", "", 7.0),
    ] {
        let line = Line::parse(text).unwrap().unwrap();
        assert_eq!((line.label("x"), line.value), (label, value), "{text}");
    }
}

#[test]
fn malformed_lines_are_refused() {
    for text in
        ["a", "a{x=1} 1", r#"a{x="1} 1"#, r#"a{x="1" y="2"} 1"#, "a 1 2 3", "a one", "1a 1", "<html>", "a{"]
    {
        assert!(Line::parse(text).is_err(), "{text}");
    }
}

#[test]
fn the_end_of_a_name_is_never_taken_for_its_value() {
    for text in ["t+Inf", "node_load1.5 2", "a-1"] {
        assert_eq!(Line::parse(text), Err(Malformed("a blank or `{` after a metric's name")), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_is_read_back(
        name in "[a-z_:][a-zA-Z0-9_:]{0,12}",
        labels in prop::collection::vec(("[a-z_][a-z0-9_]{0,5}", r#"[a-z\\"\n{},=# é]{0,8}"#), 0..4),
        value in any::<f64>(),
        tail in "( 1700000000)?( # \\{a=\"b\"\\} 1)?",
    ) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let written: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let text = format!("{name}{{{}}} {value:e}{tail}", written.join(","));
        let labels = labels.iter().map(|(name, text)| (name.as_str(), text.into())).collect();
        prop_assert_eq!(Line::parse(&text), Ok(Some(Line { name: &name, labels, value })));
    }

    #[test]
    fn any_line_that_parses_has_the_name_that_the_shortcut_finds(text in r#"[a-c]{0,2}[a{}=",\\ #1é\t]{0,12}"#) {
        if let Ok(Some(line)) = Line::parse(&text) {
            prop_assert_eq!(metric_name(&text), Some(line.name));
        }
    }
}
