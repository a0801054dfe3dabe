//! Rewrites a page so that it needs no server. Styles, scripts and files are embedded, and each link
//! either leads to another saved page or is removed. `static/embedded.js` reads the embedded parts.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

use crate::files::{FileContent, load_file};
use crate::format;
use crate::run_page::HtmlFragment;
use crate::runs_folder::{OpenError, RunsFolder};

/// Once this many bytes are embedded in one page, its earlier screenshots are left out.
const MAX_EMBEDDED_BYTES: usize = 200 << 20;
/// Only the end of a longer text file is embedded.
const MAX_TEXT_BYTES: usize = 4 << 20;

/// Matches an attribute that holds one of the viewer's URLs. Text from a run cannot match, because
/// templates escape its quotes.
static URL_ATTRIBUTE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#" (href|src)="(/[^"?#]*)([^"]*)""#).expect("the pattern is valid"));
static JS_IMPORT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"from "\./([^"]+)""#).expect("the pattern is valid"));

/// Maps the URL of another page to the relative path of its saved file, or to `None` if it is not saved.
pub(crate) type LinkResolver<'a> = dyn Fn(&str) -> Option<String> + 'a;

/// Writes one page as a file.
pub(crate) struct StandaloneWriter<'a> {
    folder: &'a RunsFolder,
    page_url: &'a str,
    resolve_link: &'a LinkResolver<'a>,
    /// The path of each file that the page refers to, with the number under which it is embedded.
    file_numbers: BTreeMap<String, usize>,
}

/// Encodes a file of `static/` as a data URL, together with the modules that it imports.
fn asset_data_url(name: &str) -> String {
    let Some(asset) = static_files::get(name) else { return "data:,".to_owned() };
    let text = String::from_utf8_lossy(&asset.data);
    let inlined =
        JS_IMPORT.replace_all(&text, |import: &Captures| format!(r#"from "{}""#, asset_data_url(&import[1])));
    format!("data:{};charset=utf-8;base64,{}", asset.metadata.mimetype(), BASE64_STANDARD.encode(&*inlined))
}

impl<'a> StandaloneWriter<'a> {
    pub fn new(folder: &'a RunsFolder, page_url: &'a str, resolve_link: &'a LinkResolver<'a>) -> Self {
        Self { folder, page_url, resolve_link, file_numbers: BTreeMap::new() }
    }

    /// Writes the page and its fragments. `file` is replaced in one step, so nobody reads half a page.
    pub fn write(mut self, html: &str, fragments: &[HtmlFragment], file: &Path) -> io::Result<()> {
        let (body, closing_tags) = html.split_at(html.rfind("</body>").unwrap_or(html.len()));
        fs::create_dir_all(file.with_file_name(""))?;
        let draft = file.with_added_extension("draft");
        let mut out = BufWriter::new(File::create(&draft)?);
        out.write_all(self.rewrite_urls(body).as_bytes())?;
        for HtmlFragment { name, html } in fragments {
            writeln!(out, r#"<template data-part="{name}">{}</template>"#, self.rewrite_urls(html))?;
        }
        self.embed_files(&mut out)?;
        out.write_all(closing_tags.as_bytes())?;
        drop(out.into_inner()?);
        fs::rename(draft, file)
    }

    fn rewrite_urls(&mut self, html: &str) -> String {
        let rewrite = |found: &Captures| self.rewrite_attribute(&found[1], &found[2], &found[3]);
        URL_ATTRIBUTE.replace_all(html, rewrite).into_owned()
    }

    /// Returns the text that replaces one attribute. `suffix` is the query and anchor of its URL.
    fn rewrite_attribute(&mut self, attribute: &str, path: &str, suffix: &str) -> String {
        if let Some(name) = path.strip_prefix("/static/") {
            return format!(r#" {attribute}="{}""#, asset_data_url(name));
        }
        if let Some(escaped) = path.strip_prefix("/files/") {
            let file = percent_decode_str(escaped).decode_utf8_lossy().into_owned();
            let next_number = self.file_numbers.len();
            let number = self.file_numbers.entry(file).or_insert(next_number);
            return format!(r#" data-file="{number}""#);
        }
        if path == self.page_url {
            // Without a `?`, the link would keep the query that the page has when it is clicked.
            let separator = if suffix.starts_with('?') { "" } else { "?" };
            return format!(r#" {attribute}="{separator}{suffix}""#);
        }
        match (self.resolve_link)(path) {
            Some(file) => format!(r#" {attribute}="{file}{suffix}""#),
            None => String::new(),
        }
    }

    fn embed_files(&self, out: &mut impl Write) -> io::Result<()> {
        let mut embedded_bytes = 0;
        // The last screenshots come first, because they show how the run ended.
        for (path, number) in self.file_numbers.iter().rev() {
            let (media_type, bytes) = match load_file(self.folder, path) {
                Ok(FileContent::Media(file)) if embedded_bytes < MAX_EMBEDDED_BYTES => {
                    let Ok(bytes) = fs::read(&file) else { continue };
                    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
                    (format!("image/{}", extension.replace("jpg", "jpeg")), bytes)
                }
                Ok(FileContent::EmbeddedPicture(kind, bytes)) if embedded_bytes < MAX_EMBEDDED_BYTES => {
                    (format!("image/{kind}"), bytes)
                }
                Ok(FileContent::RedactedText(text)) => {
                    ("text/plain;charset=utf-8".to_owned(), format::tail(&text, MAX_TEXT_BYTES).into())
                }
                Ok(FileContent::Media(_) | FileContent::EmbeddedPicture(..) | FileContent::Withheld(_))
                | Err(OpenError::NotFound(_)) => {
                    continue;
                }
                Err(error @ OpenError::TeamStore(_)) => return Err(error.into()),
            };
            embedded_bytes += bytes.len();
            let encoded = BASE64_STANDARD.encode(bytes);
            writeln!(
                out,
                r#"<script type="text/plain" id="file-{number}" data-kind="{media_type}">{encoded}</script>"#
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use runs::Location;

    use super::*;
    use crate::ViewerSettings;

    #[test]
    fn no_url_of_the_server_remains() {
        let root = tempfile::tempdir().unwrap();
        let folder =
            RunsFolder::frozen(Location::of(root.path()).unwrap(), ViewerSettings::new(|_| Vec::new()));
        let resolve_link = |url: &str| (url == "/suites/s").then(|| "../report.html".to_owned());
        let mut writer = StandaloneWriter::new(&folder, "/runs/a", &resolve_link);
        for (html, expected) in [
            (r#"<a href="/runs/a?step=2">"#, r#"<a href="?step=2">"#),
            (r#"<a href="/runs/a#calls">"#, r#"<a href="?#calls">"#),
            (r#"<a href="/suites/s?status=failed">"#, r#"<a href="../report.html?status=failed">"#),
            (r#"<a href="/history">"#, "<a>"),
            (r#"<img src="/files/a/0.png">"#, r#"<img data-file="0">"#),
            (r#"<img src="/files/a/1.png">"#, r#"<img data-file="1">"#),
            (r#"<a href="/files/a/0.png">"#, r#"<a data-file="0">"#),
        ] {
            assert_eq!(writer.rewrite_urls(html), expected);
        }
    }
}
