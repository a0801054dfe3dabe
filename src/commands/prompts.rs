//! `harmonyrun prompts`.

use std::path::PathBuf;

use runtime::Prompts;

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write them to, in English and in Chinese
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Also replace the files that you have edited
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { folder, force }: Arguments) -> CliResult {
    let (mut written, mut kept) = (0, 0);
    for (name, text) in Prompts::built_in() {
        let path = folder.join(name);
        if !force && std::fs::read(&path).is_ok_and(|own| own != text.as_bytes()) {
            kept += 1;
            continue;
        }
        let outcome =
            path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
        outcome.map_err(|error| CliError::error(format!("cannot write {}: {error}", path.display())))?;
        written += 1;
    }
    print_stdout(format_args!("Wrote {} to {}.", counted(written, "prompt"), folder.display()));
    if kept > 0 {
        print_stdout(format_args!(
            "Kept {} with other contents; --force replaces them.",
            counted(kept, "file")
        ));
    }
    print_stdout(
        "Edit the ones that you want to change, delete the others, and set agent.prompts_dir to that folder.",
    );
    Ok(Exit::Passed)
}
