//! The RPC protocol of the agent in the uitest daemon. Each request is a frame of JSON with an id, and its
//! reply has the same id.

use std::io::{self, ErrorKind};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use thiserror::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::time::timeout;

const HEAD: &[u8; 28] = b"_uitestkit_rpc_message_head_";
const TAIL: &[u8; 28] = b"_uitestkit_rpc_message_tail_";
const MAX_REPLY_BYTES: usize = 64 << 20;

#[derive(Debug, Error)]
pub(super) enum RpcError {
    /// The connection was already closed, so the request was not sent.
    #[error("the daemon has gone")]
    NotSent,
    /// The forwarded port accepts no connection, so nothing is known about the daemon.
    #[error("{0}")]
    Unreachable(io::Error),
    /// The connection failed during the call, which may or may not have been carried out.
    #[error("{0}")]
    Broken(#[from] io::Error),
    /// The uitest agent replied with an exception.
    #[error("{0}")]
    Refused(String),
}

impl RpcError {
    /// Returns true if the connection stayed open, but no answer came.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Broken(error) if error.kind() == ErrorKind::TimedOut)
    }
}

#[derive(Clone)]
pub(super) struct Request {
    method: &'static str,
    /// Whether the connection must fill in its driver object as `this`.
    is_on_driver: bool,
    params: Value,
}

impl Request {
    pub fn layout() -> Self {
        Self { method: "Captures", is_on_driver: false, params: json!({"api": "captureLayout", "args": {}}) }
    }

    pub fn gesture(api: &str, args: Value) -> Self {
        Self { method: "Gestures", is_on_driver: false, params: json!({"api": api, "args": args}) }
    }

    /// Creates a call to a method of the connection's driver object.
    pub fn driver(api: &str, args: Value) -> Self {
        Self { is_on_driver: true, ..Self::on(&Value::Null, api, args) }
    }

    /// Creates a call to a method of `this`, an object that an earlier call returned. For a call that creates
    /// an object, `this` is null.
    pub fn on(this: &Value, api: &str, args: Value) -> Self {
        Self {
            method: "callHypiumApi",
            is_on_driver: false,
            params: json!({"api": api, "this": this, "args": args, "message_type": "hypium"}),
        }
    }
}

pub(super) struct Connection {
    stream: BufReader<TcpStream>,
    driver: Value,
    last_id: u32,
    /// Whether a call was cancelled before it ended, so that the stream may be in the middle of a frame.
    interrupted: bool,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    exception: Option<Value>,
}

impl Connection {
    /// Connects and creates the driver object. A forwarded port accepts connections even if no daemon is
    /// behind it, so only a reply proves that the daemon is running.
    pub async fn open(host: &str, port: u16, limit: Duration) -> Result<Self, RpcError> {
        let connecting = async { timeout(limit, TcpStream::connect((host, port))).await? };
        let stream = connecting.await.map_err(RpcError::Unreachable)?;
        stream.set_nodelay(true)?;
        let mut connection = Self {
            stream: BufReader::new(stream),
            driver: Value::Null,
            last_id: fastrand::u32(1 << 24..1 << 30),
            interrupted: false,
        };
        let driver = connection.call(Request::driver("Driver.create", json!([])), limit).await?;
        connection.driver = serde_json::from_slice(&driver).map_err(io::Error::from)?;
        Ok(connection)
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    /// Sends `request` and returns the JSON of its result.
    pub async fn call(&mut self, mut request: Request, limit: Duration) -> Result<Vec<u8>, RpcError> {
        if self.is_closed().await {
            return Err(RpcError::NotSent);
        }
        if request.is_on_driver {
            request.params["this"] = self.driver.clone();
        }
        let body = json!({
            "module": "com.ohos.devicetest.hypiumApiHelper", "method": request.method, "params": request.params,
        });
        self.interrupted = true;
        let reply =
            timeout(limit, self.exchange(body.to_string().as_bytes())).await.map_err(io::Error::from)??;
        self.interrupted = false;
        // A `RawValue` is parsed without recursion, so a deep layout cannot overflow the stack.
        let reply = String::from_utf8_lossy(&reply);
        let reply: Reply = serde_json::from_str(&reply).map_err(io::Error::from)?;
        match reply.exception {
            Some(exception) => {
                let message = exception.get("message").unwrap_or(&exception);
                Err(RpcError::Refused(message.as_str().map_or_else(|| message.to_string(), Into::into)))
            }
            None => Ok(reply.result.map_or("null", RawValue::get).into()),
        }
    }

    /// Returns true if the stream has ended or failed. It does not wait, and consumes no data.
    async fn is_closed(&mut self) -> bool {
        timeout(Duration::ZERO, self.stream.get_ref().peek(&mut [0]))
            .await
            .is_ok_and(|read| !matches!(read, Ok(1)))
    }

    /// Sends one frame, and returns the body of the reply with the same id. Other replies are skipped.
    async fn exchange(&mut self, body: &[u8]) -> io::Result<Vec<u8>> {
        self.last_id = self.last_id.wrapping_add(1);
        let frame =
            [HEAD, &self.last_id.to_be_bytes()[..], &(body.len() as u32).to_be_bytes(), body, TAIL].concat();
        self.stream.write_all(&frame).await?;
        loop {
            let mut mark = [0; 28];
            self.stream.read_exact(&mut mark).await?;
            let id = self.stream.read_u32().await?;
            let length = self.stream.read_u32().await? as usize;
            if &mark != HEAD || length > MAX_REPLY_BYTES {
                return Err(io::Error::new(ErrorKind::InvalidData, "the answer is not a uitest frame"));
            }
            let mut reply = vec![0; length];
            self.stream.read_exact(&mut reply).await?;
            self.stream.read_exact(&mut mark).await?;
            if id == self.last_id {
                return Ok(reply);
            }
        }
    }
}
