//! Asking before what cannot be taken back.

use std::io::{self, IsTerminal, Write};

/// With nobody there to answer, it is no.
pub fn confirm(question: &str) -> bool {
    _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    _ = io::stdin().read_line(&mut answer);
    if !io::stdin().is_terminal() {
        super::print_stderr("");
    }
    ["y", "yes", "是"].contains(&answer.trim().to_lowercase().as_str())
}
