//! `coracle completions`: a script that completes commands and flags.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

pub const EXAMPLES: &str = "Examples:
  source <(coracle completions bash)            In ~/.bashrc
  source <(coracle completions zsh)             In ~/.zshrc, after compinit
  coracle completions fish | source             In ~/.config/fish/config.fish";

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: Shell,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    // The generator panics if a write fails, as one to a closed pipe does.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Command::command(), "coracle", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
