//! A bearer token.

use std::str::FromStr;

use axum::http::header::{AUTHORIZATION, HeaderMap};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

/// It has no printed form.
#[derive(Clone)]
pub struct Token(String);

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let fits_a_header = !text.is_empty() && text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        fits_a_header.then(|| Self(text.to_owned())).ok_or("a token needs some text, all of it ASCII")
    }
}

impl Token {
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Digests are compared, so that the time taken does not tell the length either.
    pub fn is_in(&self, headers: &HeaderMap) -> bool {
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        credentials.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer")
                && Sha256::digest(given.trim()).ct_eq(&Sha256::digest(&self.0)).into()
        })
    }
}
