use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use super::Sandbox;

/// A running viewer, MCP server or farm.
pub struct Server {
    child: Child,
    /// The server's address, as `127.0.0.1:port`.
    pub host: String,
    /// The path part of the URL that the server printed when it started.
    pub first_page: String,
}

pub struct Response {
    pub status: u16,
    pub headers: String,
    pub body: String,
    pub bytes: Vec<u8>,
}

impl Response {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{}: {}", self.status, self.body))
    }
}

impl Server {
    pub fn view(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        Self::start(sandbox, &[&["view", "--no-open"], arguments].concat())
    }

    pub fn start(sandbox: &Sandbox, arguments: &[&str]) -> Self {
        Self::from_command(sandbox, sandbox.command(arguments))
    }

    pub fn from_command(sandbox: &Sandbox, mut command: Command) -> Self {
        let log = std::fs::File::options().create(true).append(true).open(sandbox.server_log()).unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let address = lines
            .find_map(|line| Some(line.strip_prefix("http://").or(line.strip_prefix("https://"))?.to_owned()))
            .expect("an address is printed");
        let (host, path) = address.split_at(address.find('/').unwrap());
        Self { child, host: host.to_owned(), first_page: path.to_owned() }
    }

    /// Suspends the server's process. Its connections stay open, but it sends nothing.
    #[cfg(unix)]
    pub fn freeze(&self) {
        let sent = std::process::Command::new("sh")
            .args(["-c", &format!("kill -STOP {}", self.child.id())])
            .status();
        assert!(sent.unwrap().success());
    }

    /// Sends SIGINT, as Ctrl-C does, and returns the server's exit code.
    #[cfg(unix)]
    pub fn interrupt(&mut self) -> Option<i32> {
        let sent = Command::new("sh").args(["-c", &format!("kill -INT {}", self.child.id())]).status();
        assert!(sent.unwrap().success());
        self.child.wait().unwrap().code()
    }

    #[cfg(target_os = "linux")]
    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    pub fn url(&self) -> String {
        format!("http://{}{}", self.host, self.first_page)
    }

    /// Sends the request exactly as given. An HTTP client would normalise the paths and headers under test.
    pub fn request(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let mut request = format!("{method} {path} HTTP/1.0\r\nContent-Length: {}\r\n", body.len());
        let own_host =
            (!headers.iter().any(|(name, _)| *name == "Host")).then_some(("Host", self.host.as_str()));
        for (name, value) in headers.iter().copied().chain(own_host) {
            request += &format!("{name}: {value}\r\n");
        }
        let mut stream = TcpStream::connect(&self.host).unwrap();
        write!(stream, "{request}\r\n{body}").unwrap();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (headers, body) = text.split_once("\r\n\r\n").unwrap();
        Response {
            status: headers[9..12].parse().unwrap(),
            headers: headers.to_owned(),
            body: body.to_owned(),
            bytes: bytes[headers.len() + 4..].to_vec(),
        }
    }

    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path, &[], "")
    }

    pub fn post(&self, path: &str, body: serde_json::Value) -> Response {
        self.request("POST", path, &[("Content-Type", "application/json")], &body.to_string())
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let response = self.get(path);
        assert_eq!(response.status, 200, "{path}: {}", response.body);
        response.body
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
