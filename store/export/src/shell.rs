//! Text in a command that a person will paste.

use std::path::Path;

pub fn shell_argument(path: &Path) -> String {
    let path = path.display().to_string();
    match path.contains(|letter: char| {
        !letter.is_alphanumeric() && !"_-./:".contains(letter) && letter != std::path::MAIN_SEPARATOR
    }) {
        true if cfg!(windows) => format!("\"{path}\""),
        true => format!("'{}'", path.replace('\'', r"'\''")),
        false => path,
    }
}
