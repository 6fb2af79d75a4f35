//! Checks in the scheduler's machine code that each loop which is meant to vectorise has.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::Service;

/// Prints how many instructions of each such loop work on four values at once. It needs `objdump`.
pub fn run() -> Result<()> {
    ensure!(cfg!(target_arch = "x86_64"), "this check reads only x86_64 code");
    let mut objdump = Command::new("objdump");
    objdump
        .args(["--disassemble", "--demangle", "--no-show-raw-insn"])
        .arg(Service::binary("plimsoll-scheduler")?);
    let code = String::from_utf8(objdump.output().context("cannot run objdump: install binutils")?.stdout)?;
    let is_wide = |line: &&str| {
        line.contains("%ymm")
            && ["vaddpd", "vsubpd", "vmulpd", "vdivpd", "vroundpd", "vcmp", "vminpd", "vpcmp"]
                .iter()
                .any(|it| line.contains(it))
    };
    let (mut loops, mut scalar) = (0, Vec::new());
    for (name, body) in code.split("\n\n").filter_map(|function| function.split_once('<')?.1.split_once(">:"))
    {
        if let Some((name, _)) = name
            .strip_prefix("plimsoll_engine::")
            .filter(|it| it.contains("avx2"))
            .and_then(|it| it.rsplit_once("::"))
        {
            let wide = body.lines().filter(is_wide).count();
            println!("{wide:>4}  {name}");
            loops += 1;
            scalar.extend((wide == 0).then_some(name));
        }
    }
    ensure!(loops > 0 && scalar.is_empty(), "of {loops} loops, these have not vectorised: {scalar:?}");
    Ok(())
}
