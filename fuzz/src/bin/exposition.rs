//! Lines of Prometheus's text format, against its grammar as a regular expression.

#![no_main]

// By its path, so that the rest of the collector need not be built.
#[path = "../../../services/collector/src/exposition/mod.rs"]
mod exposition;

use std::sync::LazyLock;

use exposition::{Line, metric_name};
use libfuzzer_sys::fuzz_target;
use regex_lite::Regex;

const NAME: &str = "[a-zA-Z_:][a-zA-Z0-9_:]*";

static GRAMMAR: LazyLock<Regex> = LazyLock::new(|| {
    let label = format!(r#"{NAME}~*=~*"(?:[^"\\]|\\.)*"~*"#);
    let labels = format!(r"\{{~*(?:{label},~*)*(?:{label})?\}}");
    let number = r"([^ \t\r#]+)";
    let line = format!("(?s)^({NAME})(?:~*{labels}~*|~+){number}(?:~+{number})?(?:~* # .*)?$");
    Regex::new(&line.replace('~', r"[ \t\r]")).unwrap()
});

/// A sample's name and value.
fn by_grammar(line: &str) -> Option<(&str, f64)> {
    let parts = GRAMMAR.captures(line)?;
    parts.get(3).map(|timestamp| timestamp.as_str().parse::<f64>()).transpose().ok()?;
    Some((parts.get(1)?.as_str(), parts[2].parse().ok()?))
}

fn written(line: &Line) -> String {
    let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let labels: Vec<_> = line.labels.iter().map(|(name, it)| format!("{name}=\"{}\"", escape(it))).collect();
    format!("{}{{{}}} {:e}", line.name, labels.join(","), line.value)
}

fuzz_target!(|text: &str| {
    let trimmed = text.trim_matches([' ', '\t', '\r']);
    let parsed = Line::parse(text);
    assert_eq!(parsed == Ok(None), trimmed.is_empty() || trimmed.starts_with('#'), "{text:?}");

    let line = parsed.ok().flatten();
    let bits = |(name, value): (_, f64)| (name, value.to_bits());
    assert_eq!(
        line.as_ref().map(|sample| (sample.name, sample.value)).map(bits),
        by_grammar(trimmed).map(bits),
        "{text:?}"
    );

    let Some(line) = line else { return };
    assert_eq!(metric_name(text), Some(line.name), "{text:?}");
    if let Some((name, value)) = line.labels.first() {
        assert_eq!(line.label(name), value, "{text:?}");
    }
    if !line.value.is_nan() {
        assert_eq!(Line::parse(&written(&line)), Ok(Some(line)), "{text:?}");
    }
});
