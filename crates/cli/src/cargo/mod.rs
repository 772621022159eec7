//! Recording through cargo.

#[derive(clap::Args)]
pub struct TestArgs {}

pub fn test(_: TestArgs) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`test` is not built yet")
}

#[derive(clap::Args)]
pub struct RunArgs {}

pub fn run(_: RunArgs) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`run` is not built yet")
}

#[derive(clap::Args)]
pub struct RunnerArgs {}

pub fn runner(_: RunnerArgs) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`runner` is not built yet")
}
