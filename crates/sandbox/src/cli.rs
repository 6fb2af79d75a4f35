//! The `plimsoll` command, run as a user would.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::process::clear_settings;
use crate::{Process, Sandbox, Service, until};

/// The command, with variables in place of flags that every call needs.
#[derive(Clone)]
pub struct Cli {
    /// Each variable and its value.
    pub variables: Vec<(&'static str, String)>,
}

/// How a call has ended.
#[derive(Debug)]
pub struct Ran {
    /// Its exit code.
    pub code: Option<i32>,
    /// What it printed.
    pub stdout: String,
    /// What it complained of.
    pub stderr: String,
}

impl Cli {
    /// With nothing but this kubeconfig.
    pub fn new(kubeconfig: &str) -> Self {
        Self { variables: vec![("KUBECONFIG", kubeconfig.into())] }
    }

    /// With one more variable.
    pub fn with(mut self, variable: &'static str, value: &str) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    /// A command with these arguments, which spaces divide.
    pub fn command(&self, args: &str) -> Result<Command> {
        let mut command = Command::new(Service::binary("plimsoll")?);
        clear_settings(
            command.args(args.split_whitespace()).envs(self.variables.clone()).stdin(Stdio::null()),
        );
        // Inside a pod, it must not fall back on that pod's cluster.
        command.env_remove("KUBERNETES_SERVICE_HOST");
        Ok(command)
    }

    /// Runs it to its end, off the thread that the stand-ins need.
    pub async fn run(&self, args: &str) -> Result<Ran> {
        let mut command = self.command(args)?;
        let output = tokio::task::spawn_blocking(move || command.output()).await??;
        let (stdout, stderr) = (String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?);
        Ok(Ran { code: output.status.code(), stdout, stderr })
    }

    /// What a call that succeeds prints.
    pub async fn text(&self, args: &str) -> Result<String> {
        let ran = self.run(args).await?;
        ensure!(ran.code == Some(0), "plimsoll {args} has failed:\n{}{}", ran.stdout, ran.stderr);
        Ok(ran.stdout)
    }

    /// The same, with `-o json`.
    pub async fn json(&self, args: &str) -> Result<Value> {
        serde_json::from_str(&self.text(&format!("{args} -o json")).await?).context("not JSON")
    }

    /// Starts the console, and returns it with its URL.
    pub async fn console(&self, sandbox: &Sandbox) -> Result<(Process, String)> {
        let console = sandbox.spawn(self.command("console")?)?;
        let url = until(async || {
            let log = console.log();
            log.lines()
                .find(|line| line.starts_with("http://"))
                .map(String::from)
                .with_context(|| log.clone())
        });
        let url = url.await?;
        Ok((console, url))
    }

    /// All that a call which exits with 1 prints.
    pub async fn failure(&self, args: &str) -> Result<String> {
        let ran = self.run(args).await?;
        ensure!(ran.code == Some(1), "plimsoll {args} was expected to fail: {ran:?}");
        Ok(ran.stdout + &ran.stderr)
    }
}
