//! The commands, flags and links in the docs, against the binaries and the files.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use plimsoll_sandbox::Service;
use plimsoll_sandbox::chart::{render, repository};
use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use serde_json::{Value, json};

const SERVICES: [&str; 5] = ["collector", "aggregator", "annotator", "scheduler", "credentials"];

fn pages() -> Result<Vec<(PathBuf, String)>> {
    let paths =
        fs::read_dir(repository("docs"))?.flatten().map(|it| it.path()).chain([repository("README.md")]);
    paths
        .filter(|it| it.extension().is_some_and(|it| it == "md"))
        .map(|it| Ok((it.clone(), fs::read_to_string(it)?)))
        .collect()
}

fn events(page: &str) -> Parser<'_> {
    Parser::new_ext(page, Options::ENABLE_TABLES)
}

/// Each line of a shell's block, and each piece of code in the prose.
fn snippets(page: &str) -> Vec<String> {
    let (mut snippets, mut is_in_script) = (Vec::new(), false);
    for event in events(page) {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) => {
                is_in_script = &*language == "sh"
            }
            Event::End(TagEnd::CodeBlock) => is_in_script = false,
            Event::Text(script) if is_in_script => {
                snippets.extend(script.lines().filter_map(|line| line.split(" #").next()).map(String::from));
            }
            Event::Code(code) => snippets.push(code.into_string()),
            _ => {}
        }
    }
    snippets
}

/// The anchor of each heading, as GitHub spells it.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in events(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading.push_str(&text),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.to_lowercase().replace(' ', "-");
                anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                anchors.push(anchor);
            }
            _ => {}
        }
    }
    anchors
}

fn help(binary: &str, words: &[&str]) -> Result<String> {
    let output = Command::new(Service::binary(binary)?).args(words).arg("--help").output()?;
    ensure!(output.status.success(), "{binary} {words:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn flags(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '-');
    words.filter(|word| word.starts_with('-') && word.ends_with(|it: char| it.is_ascii_alphabetic()))
}

/// The help of every command that `plimsoll` has.
fn helps_of_the_command() -> Result<String> {
    let own = help("plimsoll", &[])?;
    let commands = own.lines().skip_while(|it| *it != "Commands:").skip(1).take_while(|it| !it.is_empty());
    let names = commands.filter(|it| !it.starts_with("   ")).filter_map(|it| it.split_whitespace().next());
    names.filter(|name| *name != "help").map(|name| help("plimsoll", &[name])).collect()
}

#[test]
fn every_command_flag_and_chart_value_in_the_docs_exists() -> Result<()> {
    let services =
        SERVICES.iter().map(|it| help(&format!("plimsoll-{it}"), &[])).collect::<Result<String>>()?;
    let (all, mut checked) = (services + &helps_of_the_command()? + &help("xtask", &["demo"])?, 0);
    for (path, page) in pages()? {
        for snippet in snippets(&page) {
            let words: Vec<_> = snippet.trim_start_matches("kubectl ").split_whitespace().collect();
            let help = match words[..] {
                ["cargo", "xtask", task @ ("bench" | "e2e"), ref rest @ ..] => {
                    help(&format!("plimsoll-{task}"), &lower_case(rest, 2))?
                }
                ["cargo", "xtask", ref rest @ ..] => help("xtask", &lower_case(rest, 1))?,
                ["plimsoll", ref rest @ ..] => help("plimsoll", &lower_case(rest, 2))?,
                ["helm", ..] => {
                    words
                        .windows(2)
                        .filter(|it| it[0] == "--set")
                        .try_for_each(|it| render(&value(it[1])).map(drop))?;
                    continue;
                }
                [first, ..] if first.starts_with("--") && !snippet.starts_with("kubectl") => all.clone(),
                _ => continue,
            };
            checked += 1;
            for flag in flags(&snippet) {
                ensure!(flags(&help).any(|it| it == flag), "{}: `{snippet}` has no {flag}", path.display());
            }
        }
    }
    ensure!(checked > 80, "only {checked} commands and flags were found");
    Ok(())
}

#[test]
fn every_helm_upgrade_in_the_docs_keeps_the_other_values() -> Result<()> {
    let snippets = pages()?.into_iter().flat_map(|(_, page)| snippets(&page));
    let upgrades: Vec<_> = snippets.filter(|snippet| snippet.starts_with("helm upgrade plimsoll")).collect();
    assert!(
        upgrades.len() >= 3 && upgrades.iter().all(|it| it.contains("--reset-then-reuse-values")),
        "{upgrades:?}"
    );
    Ok(())
}

/// The words that name a subcommand, as opposed to flags and PLACEHOLDERS.
fn lower_case<'a>(words: &[&'a str], most: usize) -> Vec<&'a str> {
    let is_name = |word: &&str| {
        !word.starts_with('-')
            && word.chars().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-')
    };
    words.iter().copied().take(most).take_while(is_name).collect()
}

/// What `--set a.b=c` means.
fn value(setting: &str) -> Value {
    let (path, text) = setting.split_once('=').unwrap_or_default();
    path.rsplit('.').fold(text.parse().unwrap_or_else(|_| json!(text)), |inner, key| json!({key: inner}))
}

#[test]
fn every_flag_of_the_command_is_in_the_docs() -> Result<()> {
    let (docs, helps) =
        (pages()?.into_iter().map(|(_, page)| page).collect::<String>(), helps_of_the_command()?);
    let missing: Vec<_> = flags(&helps)
        .filter(|flag| flag.starts_with("--") && *flag != "--help" && !flags(&docs).any(|it| it == *flag))
        .collect();
    assert_eq!(missing, [""; 0]);
    Ok(())
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() -> Result<()> {
    for (path, page) in pages()? {
        for event in events(&page) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event
            else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading =
                || fs::read_to_string(&target).is_ok_and(|page| anchors(&page).contains(&anchor.into()));
            ensure!(
                target.exists() && (anchor.is_empty() || has_heading()),
                "{}: {link} leads nowhere",
                path.display()
            );
        }
    }
    Ok(())
}
