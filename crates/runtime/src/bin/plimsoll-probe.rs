//! Asks a service whether it is ready, for container health checks in an image that has no shell.
//!
//! With `--pause` it does nothing until it is killed, which is all that a placeholder's container has to do.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

const DEADLINE: Duration = Duration::from_secs(3);

fn main() -> Result<()> {
    while std::env::args().nth(1).is_some_and(|argument| argument == "--pause") {
        std::thread::sleep(Duration::MAX);
    }
    let address: SocketAddr = std::env::args()
        .nth(1)
        .and_then(|argument| argument.parse().ok())
        .context("usage: plimsoll-probe IP:PORT\nusage: plimsoll-probe --pause")?;
    let mut stream =
        TcpStream::connect_timeout(&address, DEADLINE).with_context(|| format!("cannot reach {address}"))?;
    stream.set_read_timeout(Some(DEADLINE))?;
    stream.write_all(b"GET /readyz HTTP/1.0\r\n\r\n")?;
    let mut answer = String::new();
    stream.take(64 << 10).read_to_string(&mut answer)?;
    ensure!(
        answer.split(' ').nth(1) == Some("200"),
        "not ready: {}",
        answer.rsplit("\r\n").next().unwrap_or_default()
    );
    Ok(())
}
