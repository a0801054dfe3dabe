//! Runs MinIO behind a relay that counts requests and can drop their connections.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;

use tempfile::TempDir;

use crate::support::{Sandbox, wait_until};

pub const STORE: &str = "s3://runs/测试 组";
const KEYS: [&str; 2] = ["tester", "a-secret-of-the-test"];

pub struct Minio {
    child: Child,
    address: SocketAddr,
    _data: TempDir,
}

/// Decides whether the relay forwards a request, given its first line and the number of earlier requests. The
/// function may block to delay the request.
type Gate = dyn Fn(&str, usize) -> bool + Send + Sync;

pub struct Relay {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Minio {
    /// Starts MinIO with a bucket named `runs`, and configures `sandbox` to use it.
    pub fn start(sandbox: &mut Sandbox) -> Self {
        let data = TempDir::new().unwrap();
        std::fs::create_dir(data.path().join("runs")).unwrap();
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut command = Command::new("minio");
        command.args(["server", "--address", &address.to_string()]).arg(data.path());
        command.envs([
            ("MINIO_ROOT_USER", KEYS[0]),
            ("MINIO_ROOT_PASSWORD", KEYS[1]),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        let child = command
            .env("HOME", sandbox.home())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect(".ci/run installs minio");
        sandbox.set("AWS_ENDPOINT_URL", format!("http://{address}"));
        sandbox.set("AWS_ACCESS_KEY_ID", KEYS[0]);
        sandbox.set("AWS_SECRET_ACCESS_KEY", KEYS[1]);
        wait_until(|| {
            sandbox.run(&["sql", "SELECT 1", "--from", STORE]).stderr.contains("nothing has been pushed")
        });
        Self { child, address, _data: data }
    }

    pub fn relay(&self, gate: impl Fn(&str, usize) -> bool + Send + Sync + 'static) -> Relay {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0").unwrap(), self.address);
        let relay =
            Relay { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, gate): (_, Arc<Gate>) = (relay.requests.clone(), Arc::new(gate));
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (requests, gate) = (requests.clone(), gate.clone());
                thread::spawn(move || pass_on(client, TcpStream::connect(server)?, &requests, &*gate));
            }
        });
        relay
    }
}

fn pass_on(
    mut client: TcpStream,
    mut server: TcpStream,
    requests: &Mutex<Vec<String>>,
    gate: &Gate,
) -> std::io::Result<()> {
    let (mut replies, mut back) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || std::io::copy(&mut replies, &mut back).and(back.shutdown(Shutdown::Both)));
    let mut chunk = vec![0; 1 << 16];
    while let Ok(count @ 1..) = client.read(&mut chunk) {
        let text = String::from_utf8_lossy(&chunk[..count]);
        if let Some(line) = text.lines().next().filter(|line| line.ends_with(" HTTP/1.1")) {
            let mut all = requests.lock().unwrap();
            let before = all.len();
            all.push(line.to_owned());
            drop(all);
            if !gate(line, before) {
                break;
            }
        }
        server.write_all(&chunk[..count])?;
    }
    client.shutdown(Shutdown::Both).and(server.shutdown(Shutdown::Both))
}

impl Relay {
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
