//! The latest requests, kept as they came and within a budget, since most carry a screenshot.

use std::collections::VecDeque;

use serde_json::Value;

use super::Request;

const BYTES_KEPT: usize = 32 << 20;

#[derive(Default)]
pub(super) struct Journal {
    /// Includes those that were dropped.
    pub count: usize,
    /// Each request without its body, and the body.
    kept: VecDeque<(Request, Box<[u8]>)>,
    bytes: usize,
}

impl Journal {
    pub fn add(&mut self, request: &Request, body: &[u8]) {
        let head =
            Request { path: request.path.clone(), headers: request.headers.clone(), body: Value::Null };
        self.kept.push_back((head, body.into()));
        self.count += 1;
        self.bytes += body.len();
        while self.bytes > BYTES_KEPT
            && let Some((_, oldest)) = self.kept.pop_front()
        {
            self.bytes -= oldest.len();
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        let whole = |(head, body): &(Request, Box<[u8]>)| Request {
            body: serde_json::from_slice(body).unwrap_or_default(),
            ..head.clone()
        };
        self.kept.iter().map(whole).collect()
    }
}
