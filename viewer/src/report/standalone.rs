//! Cutting a page loose from the server: what it loads goes into it, and its links lead to files or nowhere.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};

use crate::files::{Served, served};
use crate::folder::Folder;

/// Of screenshots in one file. Past it, the earliest are left out.
const MOST_BYTES: u64 = 200 << 20;
const LONGEST_TEXT: usize = 4 << 20;

/// Only a template can write this, as a quote in any text is escaped.
static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#" (href|src)="(/[^"?#]*)([^"]*)""#).expect("it is valid"));
static IMPORT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"from "\./([^"]+)""#).expect("it is valid"));

/// From the address of another page to its file, if it has one.
pub type Links<'a> = dyn Fn(&str) -> Option<String> + 'a;

pub struct Standalone<'a> {
    folder: &'a Folder,
    own_address: &'a str,
    links: &'a Links<'a>,
    /// The paths of the files that the page names, each with its number.
    files: std::collections::BTreeMap<String, usize>,
}

/// With the modules that it imports.
fn as_data_url(name: &str) -> String {
    let Some(asset) = static_files::get(name) else { return "data:,".to_owned() };
    let text = String::from_utf8_lossy(&asset.data);
    let whole =
        IMPORT.replace_all(&text, |import: &Captures| format!(r#"from "{}""#, as_data_url(&import[1])));
    format!("data:{};charset=utf-8;base64,{}", asset.metadata.mimetype(), BASE64_STANDARD.encode(&*whole))
}

impl<'a> Standalone<'a> {
    pub fn new(folder: &'a Folder, own_address: &'a str, links: &'a Links<'a>) -> Self {
        Self { folder, own_address, links, files: Default::default() }
    }

    /// `parts` are pieces of the page that its script shows on demand, by their names.
    pub fn write(mut self, page: &str, parts: &[(String, String)], file: &Path) -> io::Result<()> {
        let (body, ending) = page.split_at(page.rfind("</body>").unwrap_or(page.len()));
        fs::create_dir_all(file.with_file_name(""))?;
        let draft = file.with_added_extension("draft");
        let mut out = BufWriter::new(File::create(&draft)?);
        out.write_all(self.cut_loose(body).as_bytes())?;
        for (name, html) in parts {
            writeln!(out, r#"<template data-part="{name}">{}</template>"#, self.cut_loose(html))?;
        }
        self.write_files(&mut out)?;
        out.write_all(ending.as_bytes())?;
        drop(out.into_inner()?);
        fs::rename(draft, file)
    }

    fn cut_loose(&mut self, html: &str) -> String {
        let replace = |found: &Captures| {
            let (attribute, path, rest) = (&found[1], &found[2], &found[3]);
            if let Some(name) = path.strip_prefix("/static/") {
                return format!(r#" {attribute}="{}""#, as_data_url(name));
            }
            if let Some(path) = path.strip_prefix("/files/") {
                let next = self.files.len();
                let number = self
                    .files
                    .entry(percent_decode_str(path).decode_utf8_lossy().into_owned())
                    .or_insert(next);
                return format!(r#" data-file="{number}""#);
            }
            let own =
                (path == self.own_address).then(|| if rest.starts_with('?') { "" } else { "?" }.to_owned());
            own.or_else(|| (self.links)(path))
                .map(|file| format!(r#" {attribute}="{file}{rest}""#))
                .unwrap_or_default()
        };
        ADDRESS.replace_all(html, replace).into_owned()
    }

    fn write_files(&self, out: &mut impl Write) -> io::Result<()> {
        let mut bytes_so_far = 0;
        for (path, number) in self.files.iter().rev() {
            let (kind, bytes) = match served(self.folder, path) {
                Some(Served::Media(real)) if bytes_so_far < MOST_BYTES => {
                    let Ok(bytes) = fs::read(&real) else { continue };
                    let ending = real.extension().unwrap_or_default().to_string_lossy().to_lowercase();
                    (format!("image/{}", ending.replace("jpg", "jpeg")), bytes)
                }
                Some(Served::Text(Ok(text))) => {
                    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(LONGEST_TEXT))..];
                    ("text/plain;charset=utf-8".to_owned(), tail.into())
                }
                _ => continue,
            };
            bytes_so_far += bytes.len() as u64;
            let encoded = BASE64_STANDARD.encode(bytes);
            writeln!(
                out,
                r#"<script type="text/plain" id="file-{number}" data-kind="{kind}">{encoded}</script>"#
            )?;
        }
        Ok(())
    }
}
