use std::fmt;
use std::str::FromStr;

use crate::exposition::Line;

/// Label matchers of PromQL, without braces.
#[derive(Clone, Debug)]
pub(super) struct Selector(String);

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let matchers = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
        // With one operator in place of the other three, matchers have the form of a sample's labels.
        let labels =
            ["=~", "!~", "!="].iter().fold(matchers.to_owned(), |text, operator| text.replace(operator, "="));
        match Line::parse(&format!("a{{{labels}}} 0")) {
            Ok(_) => Ok(Self(matchers.to_owned())),
            Err(_) => {
                Err(r#"expected label matchers with double quotes, such as cluster="prod",job=~"node.*""#)
            }
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_matchers_are_accepted() {
        for text in ["", r#"a="b""#, r#" {a=~"b.*", c!="}"} "#] {
            assert!(text.parse::<Selector>().is_ok(), "{text}");
        }
        for text in ["a=b", "prod", r#"a="b"} or up{"#] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
