//! Chooses the language of a page.

use axum::http::{HeaderMap, HeaderValue, Uri, header};

use crate::page::parse_query;

const COOKIE_NAME: &str = "harmonyrun_lang";

events::string_enum! {
    /// A language of the pages. Each string is the name of a file in `locales/`.
    Language {
        English = "en",
        Chinese = "zh",
    }
}

impl Language {
    /// Chooses by the `lang` parameter, then by the cookie, then by `Accept-Language`. The default is English.
    pub(crate) fn of_request(uri: &Uri, headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("");
        let from_cookie = header(header::COOKIE).split(';').find_map(|cookie| {
            let value = cookie.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('=')?;
            Self::from_tag(value)
        });
        let from_browser = header(header::ACCEPT_LANGUAGE).split(',').find_map(Self::from_tag);
        Self::from_query(uri).or(from_cookie).or(from_browser).unwrap_or(Self::English)
    }

    /// Parses a language tag such as `zh-CN`.
    fn from_tag(tag: &str) -> Option<Self> {
        let tag = tag.trim().to_ascii_lowercase();
        Self::ALL.iter().copied().find(|language| tag.starts_with(language.as_str()))
    }

    fn from_query(uri: &Uri) -> Option<Self> {
        let (_, tag) = parse_query(uri).into_iter().find(|(name, _)| name == "lang")?;
        Self::from_tag(&tag)
    }
}

/// Returns the cookie that remembers the `lang` parameter for a year, if `uri` has that parameter.
pub(crate) fn cookie_to_set(uri: &Uri) -> Option<HeaderValue> {
    let language = Language::from_query(uri)?;
    format!("{COOKIE_NAME}={language}; Path=/; Max-Age=31536000; SameSite=Lax").parse().ok()
}

#[cfg(test)]
mod tests {
    use std::fmt::Display;

    use events::{AgentNoticeKind, Basis, Blame, DeviceNoticeKind, FailureKind, PhaseName, Status, ToolName};
    use serde_json::{Map, Value};

    use super::*;
    use crate::step_summary::verb_key;

    #[test]
    fn the_parameter_wins_over_the_cookie_and_the_cookie_over_the_browser() {
        for (url, cookie, accept_language, expected) in [
            ("/", "", "", Language::English),
            ("/", "", "de, ZH-cn;q=0.9, en;q=0.8", Language::Chinese),
            ("/", "a=b; harmonyrun_lang=en", "zh", Language::English),
            ("/?lang=zh", "harmonyrun_lang=en", "en", Language::Chinese),
            ("/?lang=fr", "", "zh", Language::Chinese),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert(header::COOKIE, HeaderValue::from_static(cookie));
            headers.insert(header::ACCEPT_LANGUAGE, HeaderValue::from_static(accept_language));
            assert_eq!(Language::of_request(&Uri::from_static(url), &headers), expected, "{url} {cookie}");
        }
    }

    /// Returns each `group.key` of a language's file with its text, in the file's order.
    fn translations(language: Language) -> Vec<(String, String)> {
        let yaml = match language {
            Language::English => include_str!("../locales/en.yml"),
            Language::Chinese => include_str!("../locales/zh.yml"),
        };
        let groups: Map<String, Value> = serde_saphyr::from_str(yaml).unwrap();
        let mut translations = Vec::new();
        for (group, texts) in &groups {
            for (key, text) in texts.as_object().unwrap() {
                translations.push((format!("{group}.{key}"), text.as_str().unwrap().to_owned()));
            }
        }
        translations
    }

    #[test]
    fn both_languages_have_the_same_keys_and_placeholders() {
        let shape = |language| -> Vec<_> {
            translations(language).into_iter().map(|(key, text)| (key, text.contains("{}"))).collect()
        };
        assert_eq!(shape(Language::English), shape(Language::Chinese));
    }

    #[track_caller]
    fn check_translated(group: &str, values: impl IntoIterator<Item = impl Display>) {
        let keys: Vec<_> = values.into_iter().map(|value| format!("{group}.{value}")).collect();
        for &language in Language::ALL {
            let translations = translations(language);
            let has_text =
                |key: &String| translations.iter().any(|(own, text)| own == key && !text.is_empty());
            let missing: Vec<_> = keys.iter().filter(|key| !has_text(key)).collect();
            assert!(missing.is_empty(), "locales/{language}.yml lacks {missing:?}");
        }
    }

    #[test]
    fn every_value_that_a_page_can_show_is_translated() {
        check_translated("verb", ToolName::ALL.iter().map(|tool| verb_key(*tool)));
        check_translated("notice", AgentNoticeKind::KNOWN);
        check_translated("notice", DeviceNoticeKind::KNOWN);
        check_translated("kind", FailureKind::ALL);
        check_translated("status", Status::ALL);
        check_translated("phase", PhaseName::ALL);
        check_translated("basis", Basis::ALL);
        check_translated("blame", Blame::ALL);
    }
}
