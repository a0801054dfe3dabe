//! `harmonyrun prompts`.

use std::path::PathBuf;

use config::{PromptExport, export_prompts};

use crate::error::{CliError, CliResult, Exit};
use crate::terminal::{counted, print_stdout};

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to write the prompts to, in English and in Chinese
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Also replace the files that you have edited
    #[arg(long)]
    force: bool,
}

pub fn run(Arguments { folder, force }: Arguments) -> CliResult {
    let PromptExport { written, kept } = export_prompts(&folder, force).map_err(CliError::error)?;
    print_stdout(format_args!("Wrote {} to {}.", counted(written, "prompt"), folder.display()));
    if kept > 0 {
        print_stdout(format_args!(
            "Kept {} with other contents; --force replaces them.",
            counted(kept, "file")
        ));
    }
    print_stdout("Edit the prompts to change, delete the others, and set agent.prompts_dir to that folder.");
    Ok(Exit::Passed)
}
