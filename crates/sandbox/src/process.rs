//! Child processes that cannot outlive us, and the folder and ports that they use.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

use crate::until;

/// A folder, and a process group for everything that is started in it.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    folder: PathBuf,
    /// Leads the group.
    anchor: Child,
    /// Reads a pipe that closes when we end, even by SIGKILL. It then kills the group and removes the folder.
    guard: Child,
    started: AtomicU32,
    secret: String,
}

impl Sandbox {
    /// Makes the folder: in memory if there is room, because etcd waits for every write to reach the disk.
    pub fn new() -> Result<Self> {
        plimsoll_runtime::install_crypto();
        // A test may have a listener and a connection for each of a thousand stand-ins.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
        let has_room = rustix::fs::statvfs("/dev/shm").is_ok_and(|it| it.f_bavail * it.f_frsize > 1 << 30);
        let parent = if has_room { "/dev/shm".into() } else { std::env::temp_dir() };
        let folder = tempfile::Builder::new().prefix("plimsoll-").tempdir_in(parent)?.keep();
        let shell = |script: &str| {
            let mut command = Command::new("sh");
            command
                .args(["-c", script, "sh"])
                .process_group(0)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            command
        };
        let anchor = shell("read -r _").spawn()?;
        let script = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;
        let guard = shell(script).arg(anchor.id().to_string()).arg(&folder).spawn()?;
        Ok(Self(Arc::new(Shared {
            folder,
            anchor,
            guard,
            started: AtomicU32::new(0),
            secret: plimsoll_credentials::password()?,
        })))
    }

    /// Keeps every CPU of this machine busy, until the processes are dropped.
    pub fn burn_cpus(&self) -> Result<Vec<Process>> {
        let burner = |_| {
            let mut command = Command::new("sh");
            command.args(["-c", "while :; do :; done"]);
            self.spawn(command)
        };
        (0..std::thread::available_parallelism()?.get()).map(burner).collect()
    }

    /// Where its processes keep their files and logs.
    pub fn folder(&self) -> &Path {
        &self.0.folder
    }

    /// A user's token for the API server, and password for NATS.
    pub fn password(&self, user: &str) -> String {
        format!("{}-{user}", self.0.secret)
    }

    /// Writes a file in the folder, all at once, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<String> {
        let (path, partial) = (self.folder().join(name), self.folder().join(format!("{name}.partial")));
        fs::write(&partial, content)?;
        fs::rename(partial, &path)?;
        Ok(path.display().to_string())
    }

    /// Starts `command` in the folder, with its output in a file there.
    pub fn spawn(&self, mut command: Command) -> Result<Process> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
        let log =
            self.folder().join(format!("{name}-{}.log", self.0.started.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&log)?;
        clear_settings(&mut command);
        command.current_dir(self.folder()).process_group(self.0.anchor.id() as i32);
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child =
            command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Process { name, command, child, log, _sandbox: self.clone() })
    }
}

/// The user's own settings are for the user's own cluster.
pub(crate) fn clear_settings(command: &mut Command) {
    for (variable, _) in std::env::vars_os().filter(|(it, _)| it.to_str().is_some_and(is_setting)) {
        if command.get_envs().all(|(set, _)| set != variable) {
            command.env_remove(variable);
        }
    }
}

fn is_setting(variable: &str) -> bool {
    variable.starts_with("PLIMSOLL_")
        || variable.starts_with("OTEL_")
        || variable.to_lowercase().ends_with("_proxy")
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = (self.guard.wait(), self.anchor.wait());
    }
}

/// A running program, which is killed when this is dropped.
pub struct Process {
    name: String,
    command: Command,
    child: Child,
    log: PathBuf,
    _sandbox: Sandbox,
}

impl Process {
    /// Its process ID.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Everything that it has written.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The file that holds its output.
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Ends it with SIGKILL.
    pub fn kill(&mut self) {
        // Either fails only if it has ended already.
        let _ = (self.child.kill(), self.child.wait());
    }

    /// Suspends it, or lets it go on.
    pub fn freeze(&self, frozen: bool) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), if frozen { Signal::STOP } else { Signal::CONT })?)
    }

    /// Makes its every write to a file fail, until it is restarted.
    pub(crate) fn deny_writes(&self) -> Result<()> {
        let none = Rlimit { current: Some(0), maximum: Some(0) };
        Ok(rustix::process::prlimit(Some(Pid::from_child(&self.child)), Resource::Fsize, none).map(drop)?)
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), Signal::TERM)?)
    }

    /// Sends SIGTERM, and waits for it to end.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.terminate()?;
        self.ended().await
    }

    /// Waits for it to end.
    pub async fn ended(&mut self) -> Result<ExitStatus> {
        until(async || self.child.try_wait()?.with_context(|| format!("{} still runs", self.name))).await
    }

    /// Kills it if it runs, and starts it again with the same arguments.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.child = self.command.spawn()?;
        Ok(())
    }

    /// Waits until `is_ready` succeeds. If the program ends or never gets there, the error has its last words.
    pub async fn ready(&mut self, mut is_ready: impl AsyncFnMut() -> Result<()>) -> Result<()> {
        let waited = until(async || match self.child.try_wait()? {
            Some(status) => Ok(Some(status)),
            None => is_ready().await.map(|()| None),
        });
        match waited.await {
            Ok(None) => Ok(()),
            Ok(Some(status)) => bail!("{} ended ({status}):\n{}", self.name, self.last_words()),
            Err(error) => bail!("{} is not ready: {error:#}\n{}", self.name, self.last_words()),
        }
    }

    pub(crate) fn last_words(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().map(|line| format!("{line:.400}")).collect();
        lines[lines.len().saturating_sub(15)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A port that nothing listens on. It is below the range that the kernel gives to outgoing connections,
/// so it stays free while a program starts or restarts.
pub fn free_port() -> Result<u16> {
    const FIRST: u32 = 12_000;
    const COUNT: u32 = 20_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    let mut ports = (0..COUNT).map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).context("no port is free")
}
