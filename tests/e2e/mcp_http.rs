//! Tests `mcp serve` over HTTP, and with the official MCP clients.

use serde_json::json;

use crate::support::mcp::greeting;
use crate::support::{Lab, Output, Server, assert_has, peer_python, project_file, shared, wait_until};

fn serve(lab: &Lab, transport: &str, options: &[&str]) -> Server {
    Server::start(
        lab,
        &[&["mcp", "serve", "--transport", transport, "--bind", "127.0.0.1:0"], options].concat(),
    )
}

#[test]
fn the_server_refuses_other_origins_and_needs_a_token_outside_loopback() {
    let lab = Lab::new();
    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": greeting()}).to_string();
    let status = |server: &Server, path: &str, header: (&str, &str), body: &str| {
        let headers =
            [("Content-Type", "application/json"), ("Accept", "application/json, text/event-stream"), header];
        server.request("POST", path, &headers, body).status
    };
    // With the older SSE transport, an accepted request gets 404, because the session does not exist.
    for (transport, path, served) in
        [("streamable-http", "/mcp", 200), ("sse", "/messages/?session_id=1", 404)]
    {
        let (open, guarded) = (serve(&lab, transport, &[]), serve(&lab, transport, &["--token", "sesame"]));
        for (server, header, expected) in [
            (&open, ("Origin", "http://localhost:6274"), served),
            (&open, ("Origin", "https://example.com"), 403),
            (&open, ("Origin", "http://localhost.example.com"), 403),
            (&open, ("Origin", "null"), 403),
            (&open, ("Sec-Fetch-Site", "cross-site"), 403),
            (&open, ("Host", "example.com"), 403),
            (&guarded, ("Authorization", "Bearer sesame"), served),
            (&guarded, ("Authorization", "Bearer sesam"), 401),
            (&guarded, ("Origin", "http://localhost"), 401),
        ] {
            assert_eq!(status(server, path, header, &hello), expected, "{transport} {header:?}");
        }
        assert_eq!(
            status(&open, path, ("X", "y"), &(" ".repeat((256 << 10) + 1 - hello.len()) + &hello)),
            413
        );
    }
    let exposed = lab.run(&["mcp", "serve", "--transport", "sse", "--bind", "0.0.0.0:0"]);
    assert_has(&exposed.exits(2).stderr, "HARMONYRUN_MCP_TOKEN");
}

#[test]
#[ignore = "needs the official MCP clients and ../shared"]
fn the_official_clients_buy_something_over_each_transport() {
    // The `pytool` environment has version 1 of the MCP package, and the `mcp` environment has version 2.
    for (peer, transport) in
        ["pytool", "mcp"].iter().flat_map(|peer| ["stdio", "streamable-http", "sse"].map(|way| (peer, way)))
    {
        let lab = Lab::with_phones(2);
        let (server, ours) = ((transport != "stdio").then(|| serve(&lab, transport, &[])), lab.command(&[]));
        let target = server
            .as_ref()
            .map_or(ours.get_program().into(), |server| std::ffi::OsString::from(server.url()));
        let mut client = peer_python(peer);
        client
            .arg(project_file("tests/peers/mcp_purchase.py"))
            .arg(target)
            .arg(shared("reference/mcp-tools.json"));
        client
            .env_clear()
            .envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .current_dir(lab.path(""));
        Output::from(client.output().unwrap()).exits(0);

        assert_eq!(
            [0, 1].map(|phone| lab.simulator.phone(phone).state().orders),
            [1, 0],
            "{peer} {transport}"
        );
        // The clients exit without disconnecting their phones, so the server has to finish both runs.
        wait_until(|| {
            lab.rows("SELECT count(*) FROM runs WHERE origin = 'mcp' AND status = 'unjudged'") == json!([[2]])
        });
        let bought = "SELECT DISTINCT device FROM runs JOIN steps USING (run_id) WHERE screen_text LIKE '%Order placed%'";
        assert_eq!(lab.rows(bought), json!([["SIM0001"]]));
    }
}
