//! `wavestub completions`.

use clap::{Args, ValueEnum};

/// Print a script that completes wavestub's arguments in a shell
#[derive(Debug, Args)]
#[command(after_help = "Examples:
  source <(wavestub completions bash)    # in ~/.bashrc
  source <(wavestub completions zsh)     # in ~/.zshrc, after compinit
  wavestub completions fish | source     # in ~/.config/fish/config.fish")]
pub struct Options {
    /// The shell to write it for
    shell: Shell,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

/// Offers files after a COMM, as the other shells do by themselves.
const FOR_ZSH: (&str, &str) =
    ("case $line[1] in\n", "case $line[1] in\n(*:*|/*|-|stdio) _files && ret=0 ;;\n");
/// clap_complete 4.6 offers nothing where an option before any subcommand still lacks its value.
const FOR_FISH: (&str, &str) = ("or return\n", "or return 0\n");

pub fn script(options: &Options, mut command: clap::Command) -> String {
    let (shell, amendment) = match options.shell {
        Shell::Bash => (clap_complete::Shell::Bash, None),
        Shell::Zsh => (clap_complete::Shell::Zsh, Some(FOR_ZSH)),
        Shell::Fish => (clap_complete::Shell::Fish, Some(FOR_FISH)),
    };
    let mut bytes = Vec::new();
    clap_complete::generate(shell, &mut command, "wavestub", &mut bytes);
    let script = String::from_utf8_lossy(&bytes).into_owned();
    amendment.iter().fold(script, |script, (old, new)| script.replacen(old, new, 1))
}
