//! The build script. It asks the linker to merge identical functions, of which generic code has megabytes.
//!
//! Only some linkers have that option, so it is first tried on an empty program.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const MERGE_IDENTICAL_CODE: &str = "-Wl,--icf=all";

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    let is_release_for_linux = variable("PROFILE") == "release" && variable("CARGO_CFG_TARGET_OS") == "linux";
    if is_release_for_linux && linker_accepts(MERGE_IDENTICAL_CODE) {
        println!("cargo::rustc-link-arg-bins={MERGE_IDENTICAL_CODE}");
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

fn linker_accepts(option: &str) -> bool {
    let folder = PathBuf::from(variable("OUT_DIR"));
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.current_dir(&folder).args([
        "empty.rs",
        "--target",
        &variable("TARGET"),
        &format!("-Clink-arg={option}"),
    ]);
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    std::fs::write(folder.join("empty.rs"), "fn main() {}").is_ok()
        && rustc.output().is_ok_and(|output| output.status.success())
}
