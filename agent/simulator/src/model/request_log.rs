//! A log of the latest requests. Its size is limited, because most requests carry a screenshot.

use std::collections::VecDeque;

use serde_json::Value;

use super::Request;

const MAX_LOG_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct RequestLog {
    /// The number of requests so far, including those that were dropped from the log.
    pub count: usize,
    /// Each entry is a request whose `body` is null, and the body's unparsed bytes.
    entries: VecDeque<(Request, Box<[u8]>)>,
    bytes: usize,
}

impl RequestLog {
    pub fn add(&mut self, request: &Request, body: &[u8]) {
        let head =
            Request { path: request.path.clone(), headers: request.headers.clone(), body: Value::Null };
        self.entries.push_back((head, body.into()));
        self.count += 1;
        self.bytes += body.len();
        while self.bytes > MAX_LOG_BYTES
            && let Some((_, oldest)) = self.entries.pop_front()
        {
            self.bytes -= oldest.len();
        }
    }

    pub fn requests(&self) -> Vec<Request> {
        let whole = |(head, body): &(Request, Box<[u8]>)| Request {
            body: serde_json::from_slice(body).unwrap_or_default(),
            ..head.clone()
        };
        self.entries.iter().map(whole).collect()
    }
}
