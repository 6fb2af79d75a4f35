//! `kubectl plimsoll`.

fn main() -> std::process::ExitCode {
    plimsoll_cli::main("kubectl plimsoll")
}
