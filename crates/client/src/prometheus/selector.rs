use std::fmt;
use std::str::FromStr;

/// Label matchers of PromQL, without braces.
#[derive(Clone, Debug)]
pub struct Selector(String);

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let matchers = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text).trim();
        let mut rest = matchers;
        while !rest.is_empty() {
            rest = after_matcher(rest).ok_or(
                r#"expected label matchers with double quotes, such as cluster="prod",job=~"node.*""#,
            )?;
        }
        Ok(Self(matchers.to_owned()))
    }
}

/// What follows the first matcher and its comma.
fn after_matcher(text: &str) -> Option<&str> {
    let after_name = after_quoted(text)
        .unwrap_or_else(|| text.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_'));
    let operator = Some(after_name.trim_start()).filter(|_| after_name.len() < text.len())?;
    let value = ["=~", "!~", "!=", "="].into_iter().find_map(|known| operator.strip_prefix(known))?;
    let rest = after_quoted(value.trim_start())?.trim_start();
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix(',').map(str::trim_start) }
}

fn after_quoted(text: &str) -> Option<&str> {
    let mut chars = text.strip_prefix('"')?.chars();
    loop {
        match chars.next()? {
            '"' => return Some(chars.as_str()),
            '\\' => _ = chars.next(),
            _ => {}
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
        for text in ["", r#"a="b""#, r#" {a=~"b.*", c!="}"} "#, r#"a="\"", "b.c" = "d\\.","#] {
            assert!(text.parse::<Selector>().is_ok(), "{text}");
        }
        for text in ["a=b", "prod", r#"a="b"} or up{"#] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
