//! Minimal clients for the hdc server, the uitest socket and the model.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use simulator::{PhoneOptions, SimulatedPhone, Simulator};

/// This timeout only keeps a broken test from hanging.
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Fixture {
    pub simulator: Simulator,
    pub phone: SimulatedPhone,
}

pub fn read_frame(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).ok()?;
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut body).unwrap();
    Some(body)
}

/// Shakes hands and sends a command.
pub fn open(simulator: &Simulator, key: &str, command: &str) -> TcpStream {
    let mut stream = TcpStream::connect(simulator.hdc_address()).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let hello = read_frame(&mut stream).unwrap();
    assert_eq!((&hello[..8], hello.len()), (&b"OHOS HDC"[..], 44));
    let framed = |body: String| [&(body.len() as u32).to_be_bytes(), body.as_bytes()].concat();
    let request = [framed(format!("OHOS HDC\0\0\0\0{key:\0<32}")), framed(format!("{command}\0"))];
    stream.write_all(&request.concat()).unwrap();
    stream
}

pub fn frames(simulator: &Simulator, key: &str, command: &str) -> Vec<Vec<u8>> {
    let mut stream = open(simulator, key, command);
    std::iter::from_fn(|| read_frame(&mut stream)).collect()
}

pub fn ask(simulator: &Simulator, key: &str, command: &str) -> String {
    String::from_utf8(frames(simulator, key, command).concat()).unwrap()
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Fixture {
    pub fn new() -> Self {
        Self::with(PhoneOptions::default())
    }

    pub fn with(options: PhoneOptions) -> Self {
        let simulator = Simulator::start([options]).unwrap();
        Self { phone: simulator.phone(0).clone(), simulator }
    }

    pub fn hdc(&self, command: &str) -> String {
        ask(&self.simulator, "any", command)
    }

    pub fn sh(&self, line: &str) -> String {
        self.hdc(&format!("shell {line}"))
    }

    pub fn input(&self, arguments: &str) {
        assert_eq!(self.sh(&format!("uitest uiInput {arguments}")), "No Error\n");
    }

    pub fn tap(&self, name: &str) {
        let (x, y) = self.phone.locate(name).unwrap_or_else(|| panic!("{name} is not on the screen"));
        self.input(&format!("click {x} {y}"));
    }

    pub fn shows(&self, text: &str) -> bool {
        self.dump().contains(text)
    }

    pub fn dump(&self) -> String {
        self.sh("uitest dumpLayout -p /data/local/tmp/l.json >/dev/null && cat /data/local/tmp/l.json")
    }

    pub fn layout(&self) -> Value {
        serde_json::from_str(&self.dump()).unwrap()
    }

    pub fn picture(&self, options: &str) -> image::RgbImage {
        let line = format!(
            "shell snapshot_display -f /data/local/tmp/s.jpeg {options} >/dev/null && cat /data/local/tmp/s.jpeg"
        );
        image::load_from_memory(&frames(&self.simulator, "any", &line).concat()).unwrap().into_rgb8()
    }

    /// Forwards a free port, trying another if some other test takes it first.
    pub fn forward(&self, remote: &str) -> u16 {
        let free = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let forwarded =
            |port: &u16| self.hdc(&format!("fport tcp:{port} {remote}")) == "Forwardport result:OK\r\n";
        std::iter::repeat_with(free).take(5).find(forwarded).unwrap()
    }

    /// Starts the daemon and connects to it.
    pub fn socket(&self) -> Socket {
        self.sh("uitest start-daemon singleness");
        Socket::connect(self.forward("localabstract:uitest_socket"))
    }
}

pub struct Socket(pub TcpStream, u32);

impl Socket {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(stream, 0)
    }

    pub fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        let body =
            json!({"module": "com.ohos.devicetest.hypiumApiHelper", "method": method, "params": params})
                .to_string();
        self.1 += 1;
        let head = [&b"_uitestkit_rpc_message_head_"[..], &self.1.to_be_bytes()].concat();
        let tail = b"_uitestkit_rpc_message_tail_";
        self.0.write_all(&[&head[..], &(body.len() as u32).to_be_bytes(), body.as_bytes(), tail].concat())?;
        let mut start = [0; 36];
        self.0.read_exact(&mut start)?;
        assert_eq!(start[..32], head);
        let length = u32::from_be_bytes(start[32..].try_into().unwrap()) as usize;
        let mut rest = vec![0; length + tail.len()];
        self.0.read_exact(&mut rest)?;
        assert!(rest.ends_with(tail));
        Ok(serde_json::from_slice(&rest[..length]).unwrap())
    }

    pub fn capture(&mut self) -> io::Result<Value> {
        self.call("Captures", json!({"api": "captureLayout", "args": {}}))
    }

    pub fn driver(&mut self, api: &str, args: Value) -> Value {
        let params = json!({"api": format!("Driver.{api}"), "this": "Driver#0", "args": args, "message_type": "hypium"});
        self.call("callHypiumApi", params).unwrap()
    }
}

/// Returns the attributes of every node, depth first.
pub fn nodes(tree: &Value) -> Vec<&Value> {
    let below = tree["children"].as_array().unwrap().iter().flat_map(nodes);
    [&tree["attributes"]].into_iter().chain(below).collect()
}

pub struct HttpReply {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl HttpReply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// Returns the JSON of each server-sent event.
    pub fn events(&self) -> Vec<Value> {
        self.body.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect()
    }
}

/// Posts to the model in HTTP/1.0, whose replies are never chunked.
pub fn post(simulator: &Simulator, path: &str, headers: &str, body: &Value) -> HttpReply {
    let mut stream = TcpStream::connect(simulator.model().address()).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let body = body.to_string();
    let request = format!("POST {path} HTTP/1.0\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes()).unwrap();
    let reply = io::read_to_string(stream).unwrap();
    let (head, body) = reply.split_once("\r\n\r\n").unwrap();
    HttpReply { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

/// Sends messages in OpenAI's form, and returns the assistant's message, its first tool and the arguments.
pub fn chat(simulator: &Simulator, tools: &[&str], messages: &[Value]) -> (Value, String, Value) {
    let tools: Vec<_> =
        tools.iter().map(|name| json!({"type": "function", "function": {"name": name}})).collect();
    let reply = post(
        simulator,
        "/v1/chat/completions",
        "",
        &json!({"model": "m", "tools": tools, "messages": messages}),
    );
    let message = reply.json()["choices"][0]["message"].take();
    let function = &message["tool_calls"][0]["function"];
    let name = function["name"].as_str().unwrap_or_else(|| panic!("{}", reply.body)).to_owned();
    let arguments = serde_json::from_str(function["arguments"].as_str().unwrap()).unwrap();
    (message, name, arguments)
}

pub fn user(text: impl Into<String>) -> Value {
    json!({"role": "user", "content": text.into()})
}
