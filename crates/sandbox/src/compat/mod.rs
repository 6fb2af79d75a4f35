//! Today's binaries beside those of the last release. Run it with `cargo xtask compat`.

pub mod chart;
pub mod flags;
mod losses;
mod plan;
mod rolling;
mod stage;
mod stored;

use std::path::Path;

use anyhow::Result;

use self::stage::Build;

/// Has each build read what the other has stored, and then rolls from one to the other and back.
///
/// `binaries` is the folder of the release's programs, and `protos` that of its protos.
pub async fn upgrade(binaries: &Path, protos: &Path) -> Result<()> {
    let (release, today) = (Build::release(binaries), Build::today()?);
    stored::check(&release, &today, protos).await?;
    plan::check(&release, &today).await?;
    rolling::check(&release, &today).await
}
