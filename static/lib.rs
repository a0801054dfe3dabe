//! The files of this folder, as a part of the binary.

#[derive(rust_embed::Embed)]
#[folder = "."]
struct Folder;

/// A style sheet, a script or an icon.
pub fn get(name: &str) -> Option<rust_embed::EmbeddedFile> {
    Folder::get(name).filter(|_| [".css", ".js", ".svg"].iter().any(|ending| name.ends_with(ending)))
}
