use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::Sandbox;

/// A client that talks to `mcp serve` over standard input and output.
pub struct McpClient {
    child: Child,
    replies: Lines<BufReader<ChildStdout>>,
}

pub fn greeting() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tester", "version": "1"}})
}

impl McpClient {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::start_with(sandbox, &[])
    }

    pub fn start_with(sandbox: &Sandbox, options: &[&str]) -> Self {
        let arguments = [&["mcp", "serve"], options].concat();
        let mut child =
            sandbox.command(&arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { replies: BufReader::new(child.stdout.take().unwrap()).lines(), child };
        assert_eq!(client.request("initialize", greeting())["serverInfo"]["name"], "harmonyrun");
        client.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        client
    }

    /// Starts a client, connects to the first phone and opens the shop app.
    pub fn in_the_shop(sandbox: &Sandbox) -> Self {
        let mut client = Self::start(sandbox);
        client.call("connect_device", json!({}));
        client.act("open_app", json!({"bundle": simulator::SHOP}));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    /// Sends a JSON-RPC request and returns the reply's result, or its error if there is no result.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut reply: Value = serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
        reply.get_mut("result").map(Value::take).unwrap_or_else(|| reply["error"].take())
    }

    pub fn result(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.result(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    #[track_caller]
    pub fn act(&mut self, tool: &str, arguments: Value) {
        let outcome = self.call(tool, arguments);
        assert_eq!(outcome["ok"], true, "{outcome}");
    }

    /// Calls an action that must report `ok: false`, and returns its message.
    #[track_caller]
    pub fn refusal(&mut self, tool: &str, arguments: Value) -> String {
        let outcome = self.call(tool, arguments);
        assert_eq!(outcome["ok"], false, "{outcome}");
        outcome["message"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub fn error(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.result(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Reads the screen and returns the index of the element with this id or text.
    #[track_caller]
    pub fn index_of(&mut self, name: &str) -> Value {
        let state = self.call("get_ui_state", json!({}));
        let is_it = |element: &&Value| {
            element["resourceId"] == name || element["text"].as_str().unwrap().contains(name)
        };
        let found = state["result"]["elements"].as_array().unwrap().iter().find(is_it);
        found.unwrap_or_else(|| panic!("{name} is not in {}", state["result"]["formatted_text"]))["index"]
            .clone()
    }

    #[track_caller]
    pub fn tap(&mut self, name: &str) {
        let index = self.index_of(name);
        self.act("tap_element", json!({"index": index}));
    }
}

/// Closes the server's standard input and waits for the server to exit.
impl Drop for McpClient {
    fn drop(&mut self) {
        _ = self.child.wait();
    }
}
