//! Tests of proxies, and of how streams are split into events.

use std::time::Duration;

use llm::{CallOptions, Client, ErrorKind, Prices, ProfileError};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;

use crate::server::{MockResponse, MockServer, ONCE, call, hello, outcome_of, profile};

/// Creates a client that uses `proxy`. Its host name is reserved, so only the test's own proxy can connect it
/// to a server.
fn client_behind(proxy: &str) -> Result<Client, ProfileError> {
    let written = profile(json!({"provider": "Ollama", "model": "m", "base_url": "http://model.invalid"}));
    Client::new(&written, &Prices::default(), |name| (name == "ALL_PROXY").then(|| proxy.to_owned()))
}

/// Serves one SOCKS5 connection, which leads to `target` whichever host it names.
async fn serve_socks(listener: TcpListener, target: String, named_host: oneshot::Sender<Vec<u8>>) {
    let (mut client, _) = listener.accept().await.unwrap();
    client.read_exact(&mut [0; 3]).await.unwrap();
    client.write_all(&[5, 0]).await.unwrap();
    let mut head = [0; 5];
    client.read_exact(&mut head).await.unwrap();
    let mut host = vec![0; head[4].into()];
    client.read_exact(&mut host).await.unwrap();
    let _port = client.read_u16().await.unwrap();
    named_host.send(host).unwrap();
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await.unwrap();
    copy_bidirectional(&mut client, &mut TcpStream::connect(target).await.unwrap()).await.ok();
}

#[tokio::test]
async fn a_socks_proxy_carries_the_request() {
    for scheme in ["socks", "socks5h"] {
        let server = MockServer::start([MockResponse::ok()]).await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = client_behind(&format!("{scheme}://{}", listener.local_addr().unwrap())).unwrap();
        let (sender, named_host) = oneshot::channel();
        tokio::spawn(serve_socks(listener, server.url.replace("http://", ""), sender));
        call(&client, &hello(), ONCE).await.result.unwrap();
        assert_eq!(named_host.await.unwrap(), b"model.invalid");
    }
    assert!(client_behind("socks5://127.0.0.1:1080").is_ok());
    assert_eq!(client_behind("ftp://127.0.0.1:21").unwrap_err(), ProfileError::BadProxy);
}

#[tokio::test]
async fn a_line_of_30_megabytes_is_read_or_times_out() {
    let start = format!(r#"data: {{"choices":[{{"delta":{{"content":"{}"#, "x".repeat(30_000_000));
    let response =
        |body: String| MockResponse { chunk_size: 4096, ..MockResponse::new(200, "text/event-stream", body) };
    let whole = response(format!("{start}\"}}}}]}}\n\ndata: [DONE]\n\n"));
    assert_eq!(outcome_of("OpenAI", whole).await.result.unwrap().event.text.unwrap().len(), 30_000_000);

    let client = MockServer::start([response(start).stalling()]).await.client("OpenAI");
    let options = CallOptions { timeout: Duration::from_millis(200), ..ONCE };
    assert_eq!(call(&client, &hello(), options).await.result.unwrap_err().kind, ErrorKind::Timeout);
}

#[tokio::test]
async fn an_event_may_span_lines_with_any_line_ending() {
    let stream =
        ": hello\n\nid: 1\ndata: {\"choices\":\ndata:[{\"delta\":{\"content\":\"Hi\"}}]}\n\ndata: [DONE]\n\n";
    for ending in ["\n", "\r", "\r\n"] {
        for chunk_size in [1, 2, 1000] {
            let response = MockResponse {
                chunk_size,
                ..MockResponse::new(200, "text/event-stream", stream.replace('\n', ending))
            };
            assert_eq!(outcome_of("OpenAI", response).await.deltas, ["Hi"]);
        }
    }
}
