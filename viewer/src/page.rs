//! What every page has: its reader's language, and its address.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fmt::Display;

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};

const COOKIE: &str = "harmonyrun_lang";

#[derive(Clone)]
pub struct Page {
    /// `en` or `zh`.
    pub language: &'static str,
    /// It is to be saved, and so offers nothing that needs the server.
    pub is_file: bool,
    path: String,
    query: Vec<(String, String)>,
}

fn query_of(uri: &Uri) -> Vec<(String, String)> {
    serde_urlencoded::from_str(uri.query().unwrap_or("")).unwrap_or_default()
}

fn known_language(tag: &str) -> Option<&'static str> {
    ["en", "zh"].into_iter().find(|language| tag.trim().to_ascii_lowercase().starts_with(language))
}

fn chosen_language(uri: &Uri) -> Option<&'static str> {
    query_of(uri).iter().find(|(name, _)| name == "lang").and_then(|(_, tag)| known_language(tag))
}

/// Remembers a language chosen with `?lang=`.
pub fn language_cookie(uri: &Uri) -> Option<HeaderValue> {
    format!("{COOKIE}={}; Path=/; Max-Age=31536000; SameSite=Lax", chosen_language(uri)?).parse().ok()
}

impl<S: Sync> FromRequestParts<S> for Page {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let header = |name| parts.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let remembered = header(header::COOKIE)
            .split(';')
            .find_map(|cookie| known_language(cookie.trim().strip_prefix(COOKIE)?.strip_prefix('=')?));
        let preferred = header(header::ACCEPT_LANGUAGE).split(',').find_map(known_language);
        let mut query = query_of(&parts.uri);
        query.retain(|(name, value)| name != "lang" && !value.is_empty());
        Ok(Self {
            language: chosen_language(&parts.uri).or(remembered).or(preferred).unwrap_or("en"),
            is_file: false,
            path: parts.uri.path().to_owned(),
            query,
        })
    }
}

impl Page {
    pub fn of_a_file(language: &'static str, address: &str) -> Self {
        Self { language, is_file: true, path: address.to_owned(), query: Vec::new() }
    }

    /// The same page, as if its address had only this parameter.
    pub fn asking(&self, name: &str, value: &str) -> Self {
        Self { query: vec![(name.to_owned(), value.to_owned())], ..self.clone() }
    }

    /// The wording for `key` in `locales/`.
    pub fn t<'a>(&self, key: &'a str) -> Cow<'a, str> {
        rust_i18n::t!(key, locale = self.language)
    }

    /// The same, with `{}` filled in.
    pub fn t_with(&self, key: &str, value: impl Display) -> String {
        self.t(key).replace("{}", &value.to_string())
    }

    /// The wording for one of the log's words, such as a status; the word itself if there is none.
    pub fn word(&self, group: &str, word: impl Display) -> String {
        self.wording(&format!("{group}.{word}")).unwrap_or_else(|| word.to_string())
    }

    pub fn wording(&self, key: &str) -> Option<String> {
        Some(self.t(key)).filter(|wording| !wording.ends_with(key)).map(Cow::into_owned)
    }

    /// Empty if the address does not have it.
    pub fn parameter(&self, name: &str) -> &str {
        self.query.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn parameters(&self, name: &str) -> impl Iterator<Item = &str> {
        self.query.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// This page's address with one parameter changed, or removed if `value` is empty. Any other
    /// change goes back to a list's first page.
    pub fn with(&self, name: &str, value: impl Display) -> String {
        let value = value.to_string();
        let is_kept = |key: &str| {
            key != name
                && key != "part"
                && (name == "lang" || name.ends_with("page") || !key.ends_with("page"))
        };
        let others = self
            .query
            .iter()
            .filter(|(key, _)| is_kept(key))
            .map(|(key, value)| (key.as_str(), value.as_str()));
        let pairs: Vec<_> = others.chain((!value.is_empty()).then_some((name, value.as_str()))).collect();
        let query = serde_urlencoded::to_string(pairs).unwrap_or_default();
        // A path that began with two slashes would be another host's address.
        format!(
            "/{}{}{query}",
            self.path.trim_start_matches(['/', '\\']),
            if query.is_empty() { "" } else { "?" }
        )
    }

    pub fn not_found(&self, what: &str) -> Response {
        self.problem(StatusCode::NOT_FOUND, "not_found.title", self.t_with("not_found.text", what))
    }

    /// What an archive could not give.
    pub fn unreachable(&self, why: String) -> Response {
        self.problem(StatusCode::BAD_GATEWAY, "failed.title", why)
    }

    pub fn problem(&self, status: StatusCode, title_key: &str, text: String) -> Response {
        (status, render(&Message { page: self, title: self.t(title_key).into_owned(), text })).into_response()
    }
}

#[derive(Template)]
#[template(path = "message.html")]
struct Message<'a> {
    page: &'a Page,
    title: String,
    text: String,
}

pub fn render(template: &impl Template) -> Response {
    respond(template.render())
}

pub fn respond(html: askama::Result<String>) -> Response {
    match html {
        Ok(html) => Html(html).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// One page of a list, which always says how long the whole is.
pub struct Paging {
    pub parameter: &'static str,
    /// From 1.
    pub number: usize,
    pub size: usize,
    pub total: usize,
}

impl Paging {
    pub fn new(page: &Page, parameter: &'static str, size: usize, total: usize) -> Self {
        let size = if page.is_file { total.max(1) } else { size };
        let number = page.parameter(parameter).parse().unwrap_or(1).clamp(1, total.div_ceil(size).max(1));
        Self { parameter, number, size, total }
    }

    pub fn of<'a, T>(&self, all: &'a [T]) -> &'a [T] {
        &all[self.start()..self.end()]
    }

    pub fn start(&self) -> usize {
        (self.number - 1) * self.size
    }

    pub fn end(&self) -> usize {
        self.total.min(self.number * self.size)
    }
}
