//! Parses bearer tokens and checks them against requests.

use std::str::FromStr;

use axum::http::header::{AUTHORIZATION, HeaderMap};
use config::LoadedConfig;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// A bearer token. It implements neither `Display` nor `Debug`, so that it cannot be logged by accident.
#[derive(Clone)]
pub struct Token(String);

/// The text cannot be sent in an HTTP header. The message does not repeat the text, which is a secret.
#[derive(Debug, thiserror::Error)]
#[error("a token must not be empty, and may contain only printable ASCII characters")]
pub struct InvalidToken;

impl FromStr for Token {
    type Err = InvalidToken;

    fn from_str(text: &str) -> Result<Self, InvalidToken> {
        let text = text.trim();
        if text.is_empty() || !text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
            return Err(InvalidToken);
        }
        Ok(Self(text.to_owned()))
    }
}

impl Token {
    /// Parses the value of `--token`, or else that of `variable`. Returns `None` if neither is set.
    ///
    /// The option is parsed here and not by clap, because clap would print an invalid token in its error.
    pub fn from_option_or_variable(
        option: Option<&String>,
        variable: &str,
        loaded: &LoadedConfig,
    ) -> Result<Option<Self>, InvalidToken> {
        let text = option.cloned().or_else(|| loaded.variables.get(variable));
        text.map(|text| text.parse()).transpose()
    }

    /// Returns the secret text, for a client to send.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Returns true if the `Authorization` header carries this token.
    ///
    /// Digests are compared in constant time, so the time taken reveals neither the token nor its length.
    pub fn authorizes(&self, headers: &HeaderMap) -> bool {
        let header = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let Some((scheme, given)) = header.and_then(|header| header.split_once(' ')) else { return false };
        scheme.eq_ignore_ascii_case("bearer")
            && Sha256::digest(given.trim()).ct_eq(&Sha256::digest(&self.0)).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_trimmed_and_must_be_printable_ascii() {
        let check = |text: &str, expected: Option<&str>| {
            assert_eq!(text.parse::<Token>().ok().as_ref().map(Token::expose), expected, "{text:?}");
        };
        check("abc", Some("abc"));
        check(" a b~\n", Some("a b~"));
        check("", None);
        check("  ", None);
        check("a\tb", None);
        check("令牌", None);
    }

    #[test]
    fn only_the_whole_token_with_the_bearer_scheme_authorizes() {
        let token: Token = "secret".parse().unwrap();
        let check = |header: &str, expected: bool| {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, header.parse().unwrap())]);
            assert_eq!(token.authorizes(&headers), expected, "{header:?}");
        };
        check("Bearer secret", true);
        check("bearer  secret ", true);
        check("Bearer Secret", false);
        check("Bearer secre", false);
        check("Bearer secrets", false);
        check("Bearer ", false);
        check("Basic secret", false);
        check("secret", false);
        assert!(!token.authorizes(&HeaderMap::new()));
    }
}
