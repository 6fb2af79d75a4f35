//! The commands, flags and variables of a build, read from its programs' help.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Build;
use crate::process::clear_settings;

const PROGRAMS: [&str; 6] = [
    "plimsoll",
    "plimsoll-aggregator",
    "plimsoll-annotator",
    "plimsoll-collector",
    "plimsoll-credentials",
    "plimsoll-scheduler",
];

/// Every name that today's programs take, each after the command that takes it:
/// `plimsoll top --output`, `plimsoll top --output=json` or `plimsoll top --output $PLIMSOLL_OUTPUT`.
pub fn today() -> Result<BTreeSet<String>> {
    of(&Build::today()?)
}

/// Fails unless today's programs take every name that those in `binaries` do.
pub fn check(binaries: &Path) -> Result<()> {
    let (released, today) = (of(&Build::release(binaries))?, today()?);
    let gone: Vec<_> = released.difference(&today).map(String::as_str).collect();
    ensure!(gone.is_empty(), "the release takes these, and today's programs do not:\n{}", gone.join("\n"));
    println!("today's programs take all {} commands, flags and variables of the release", released.len());
    Ok(())
}

fn of(build: &Build) -> Result<BTreeSet<String>> {
    let mut names = probe(build)?;
    let mut commands = Vec::from(PROGRAMS.map(String::from));
    while let Some(command) = commands.pop() {
        let help = help(build, &command)?;
        commands.extend(subcommands(&help).map(|name| format!("{command} {name}")));
        names.extend(help.lines().flat_map(argument).map(|name| format!("{command} {name}")));
        names.insert(command);
    }
    Ok(names)
}

/// The probe has no help, but states its usage when it is given nothing.
fn probe(build: &Build) -> Result<BTreeSet<String>> {
    let said = String::from_utf8(Command::new(build.program("plimsoll-probe")).output()?.stderr)?;
    let usages: BTreeSet<_> =
        said.lines().filter_map(|line| Some(line.split_once("usage: ")?.1.into())).collect();
    ensure!(!usages.is_empty(), "plimsoll-probe states no usage");
    Ok(usages)
}

/// The short help, so wide that each entry is one line.
fn help(build: &Build, command: &str) -> Result<String> {
    let mut words = command.split(' ');
    let mut program = Command::new(build.program(words.next().unwrap_or_default()));
    clear_settings(program.args(words).arg("-h").env("COLUMNS", "10000"));
    let output = program.output().with_context(|| format!("cannot run {command}"))?;
    ensure!(output.status.success(), "{command} -h: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn subcommands(help: &str) -> impl Iterator<Item = &str> {
    let lines = help.lines().skip_while(|it| *it != "Commands:").skip(1).take_while(|it| !it.is_empty());
    lines.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help")
}

/// The names in a line such as `  -o, --output <FORM>  Its form [env: NAME=] [possible values: a, b]`.
fn argument(line: &str) -> Vec<String> {
    let mut names: Vec<String> = match line.trim_start().chars().next() {
        Some('-') => {
            let flags = line.split_whitespace().take_while(|word| word.starts_with('-'));
            flags.map(|flag| flag.split(['[', '=', ',', '.']).take(1).collect()).collect()
        }
        // What a placeholder is called is no part of the interface.
        Some('<' | '[') => vec!["ARGUMENT".into()],
        _ => Vec::new(),
    };
    let Some(name) = names.last().cloned() else { return names };
    let note = |label| line.split_once(label).and_then(|(_, rest)| rest.split(['=', ']']).next());
    names.extend(note("[env: ").map(|variable| format!("{name} ${variable}")));
    let values = note("[possible values: ").into_iter().flat_map(|list| list.split(", "));
    names.extend(values.map(|value| format!("{name}={value}")));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_gives_its_flags_variable_and_values_but_none_of_its_prose() {
        assert_eq!(
            argument("  -o, --output <FORM>  Unlike --html [env: FORM=] [possible values: a, b]"),
            ["-o", "--output", "--output $FORM", "--output=a", "--output=b"]
        );
        assert_eq!(argument("  [POD]  The pod's name"), ["ARGUMENT"]);
        assert_eq!(argument("Usage: plimsoll top [OPTIONS] --all"), [""; 0]);
    }
}
