//! The flags that say where NATS is, and how to be let in.

use std::path::PathBuf;

use clap::{ArgMatches, Args, Command, FromArgMatches, value_parser};
use url::Url;

const EXPECTED: &str = "expected nats://HOST:PORT or tls://HOST:PORT, or a list of those with commas";

#[derive(Args, Clone, Debug, Default)]
#[group(skip)]
#[expect(clippy::struct_field_names, reason = "the fields name the flags")]
pub(crate) struct Flags {
    /// How many servers of a NATS cluster hold each stream [default: 1]
    #[arg(long, env = "PLIMSOLL_NATS_REPLICAS", value_name = "COUNT", value_parser = value_parser!(u8).range(1..=5))]
    pub(super) nats_replicas: Option<u8>,
    /// A credentials file, as nsc writes it
    #[arg(long, env = "PLIMSOLL_NATS_CREDS_FILE", value_name = "FILE")]
    pub(super) nats_creds_file: Option<PathBuf>,
    /// A PEM file of the authorities that sign NATS's certificate. It turns TLS on [default: the system's]
    #[arg(long, env = "PLIMSOLL_NATS_CA_FILE", value_name = "FILE")]
    pub(super) nats_ca_file: Option<PathBuf>,
    /// The name in that certificate [default: the host of the URL]
    #[arg(long, env = "PLIMSOLL_NATS_SERVER_NAME", value_name = "NAME")]
    pub(super) nats_server_name: Option<String>,
    /// A PEM file with a client's certificate for NATS
    #[arg(long, env = "PLIMSOLL_NATS_CERT_FILE", value_name = "FILE", requires = "nats_key_file")]
    pub(super) nats_cert_file: Option<PathBuf>,
    /// A PEM file with its key
    #[arg(long, env = "PLIMSOLL_NATS_KEY_FILE", value_name = "FILE", requires = "nats_cert_file")]
    pub(super) nats_key_file: Option<PathBuf>,
}

/// The servers of `--nats-url` after its first, which is all that the released field can hold.
#[derive(Clone, Debug)]
pub(crate) struct FurtherServers(pub(super) Vec<Url>);

impl FromArgMatches for FurtherServers {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let lists = matches.get_raw("nats_url").into_iter().flatten();
        Ok(Self(lists.filter_map(|list| servers(list.to_str()?)).flatten().skip(1).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for FurtherServers {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

pub(crate) fn first_server(list: &str) -> Result<Url, &'static str> {
    servers(list).and_then(|servers| servers.into_iter().next()).ok_or(EXPECTED)
}

/// It becomes part of the subject that answers come to.
pub(crate) fn user(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_plain.then(|| text.to_owned()).ok_or("expected letters, digits, `-` and `_`")
}

/// A password may hold a comma, so only one before a scheme divides the list.
fn servers(list: &str) -> Option<Vec<Url>> {
    let mut texts = Vec::<String>::new();
    for piece in list.trim().trim_end_matches(',').split(',') {
        match texts.last_mut() {
            Some(text) if !piece.contains("://") => *text = format!("{text},{piece}"),
            _ => texts.push(piece.into()),
        }
    }
    texts.iter().map(|text| server(text.trim())).collect()
}

/// Few people escape a `/` or a `#` in a password, so the login is taken off before the rest is parsed.
fn server(text: &str) -> Option<Url> {
    let (scheme, rest) = text.split_once("://")?;
    let (login, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) =
        login.split_once(':').map_or((login, None), |(user, password)| (user, Some(password)));
    let mut url = Url::parse(&format!("{scheme}://{address}")).ok()?;
    url.set_username(user).and_then(|()| url.set_password(password)).ok()?;
    (["nats", "tls"].contains(&url.scheme()) && !address.contains(',')).then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_divided_between_its_urls_and_nowhere_else() {
        let read =
            |list| servers(list).map(|urls| urls.iter().map(Url::as_str).collect::<Vec<_>>().join(" "));
        assert_eq!(read("nats://a:1, tls://[::1]:2,\n").unwrap(), "nats://a:1 tls://[::1]:2");
        assert_eq!(read("nats://u:p,/#@w@a,nats://b").unwrap(), "nats://u:p,%2F%23%40w@a nats://b");
        for wrong in ["", "a:4222", "http://a", "nats://", "nats://a,b", "nats://a:port"] {
            assert_eq!(read(wrong), None, "{wrong}");
        }
    }
}
