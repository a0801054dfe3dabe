//! Tests against recorded replies of real providers.

use std::fs;
use std::path::Path;

use llm::{ErrorKind, ReplyDefect};

use crate::server::{MockResponse, MockServer, ONCE, call, hello};

#[tokio::test]
#[ignore = "needs ../shared"]
async fn every_recorded_reply_gives_its_expected_figures() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/llm-replies");

    let path = folder.join("expected.tsv");
    let table = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let rows: Vec<Vec<_>> = table.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    for row in &rows {
        let media_type = match row[0].rsplit('.').next() {
            Some("sse") => "text/event-stream",
            Some("ndjson") => "application/x-ndjson",
            _ => "application/json",
        };
        for chunk_size in [1, 7, 251, 1 << 20] {
            let response = MockResponse::new(
                row[2].parse().unwrap(),
                media_type,
                fs::read(folder.join(row[0])).unwrap(),
            );
            let server = MockServer::start([MockResponse { chunk_size, ..response }]).await;
            let client = server.client(row[1]);
            let outcome = call(&client, &hello(), ONCE).await;
            let (usage, calls, kind) = match &outcome.result {
                Ok(reply) => {
                    assert_eq!(reply.finish_reason.as_deref(), Some(row[9]), "{}", row[0]);
                    let kind = match reply.defect {
                        None => "-",
                        Some(ReplyDefect::Empty) => "empty",
                        Some(ReplyDefect::BadArguments) => "bad_tool_arguments",
                    };
                    (reply.event.usage, reply.event.tool_calls.len(), kind)
                }
                Err(error) => {
                    assert_eq!(error.finish_reason.as_deref().unwrap_or("-"), row[9], "{}", row[0]);
                    let kind = match error.kind {
                        ErrorKind::Auth => "auth",
                        ErrorKind::RateLimit => "rate_limit",
                        ErrorKind::BadRequest => "bad_request",
                        ErrorKind::ContextOverflow => "context_overflow",
                        ErrorKind::StreamError => "stream_error",
                        ErrorKind::Refusal => "refusal",
                        _ => panic!("{}: {error}", row[0]),
                    };
                    (outcome.failures[0].usage, 0, kind)
                }
            };
            let counts = [
                usage.input_tokens,
                usage.cached_tokens,
                usage.cache_write_tokens,
                usage.output_tokens,
                usage.reasoning_tokens,
            ];
            let counts = counts.map(|count| count.map_or("-".to_owned(), |count| count.to_string()));
            assert_eq!(counts, row[3..8], "{} in chunks of {chunk_size}", row[0]);
            assert_eq!((calls.to_string().as_str(), kind), (row[8], row[10]), "{}", row[0]);
        }
    }
}
