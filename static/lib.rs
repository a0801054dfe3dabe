//! The viewer's style sheets, scripts and icons, embedded in the binary.
//!
//! There is no build step: [`get`] returns the files of this folder as they are. `page.js` and `base.css`
//! are on every page. The scripts are ES modules, whose types are in JSDoc comments that `tsc` checks.

#![deny(missing_docs)]

const SERVED_EXTENSIONS: [&str; 3] = [".css", ".js", ".svg"];

#[derive(rust_embed::Embed)]
#[folder = "."]
struct Assets;

/// Returns the style sheet, script or icon with this file name. The crate's own sources are not returned.
pub fn get(name: &str) -> Option<rust_embed::EmbeddedFile> {
    Assets::get(name).filter(|_| SERVED_EXTENSIONS.iter().any(|extension| name.ends_with(extension)))
}
