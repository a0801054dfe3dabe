//! Calls to the agent inside the uitest daemon: framed JSON, answered under the call's id.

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
    /// The connection was found closed, so the call was not made.
    #[error("the daemon has gone")]
    NotSent,
    /// The forwarded port takes no connection, so nothing is known about the daemon.
    #[error("{0}")]
    Unreachable(io::Error),
    /// The call may or may not have been carried out.
    #[error("{0}")]
    Broken(#[from] io::Error),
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

    /// On the connection's driver.
    pub fn driver(api: &str, args: Value) -> Self {
        Self { is_on_driver: true, ..Self::on(&Value::Null, api, args) }
    }

    /// On an object that an earlier call returned, or on null to create one.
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
    /// A call was abandoned half way, so the stream may be in the middle of a frame.
    interrupted: bool,
}

#[derive(Deserialize)]
struct Reply<'a> {
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    exception: Option<Value>,
}

impl Connection {
    /// A forward accepts connections with nothing behind it, so only an answer proves the daemon.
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

    /// The JSON of the result.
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
        // A raw value is skipped over without recursion, however deep the layout in it.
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

    /// The agent never speaks unasked, so anything to read now is the end of the stream.
    async fn is_closed(&mut self) -> bool {
        timeout(Duration::ZERO, self.stream.get_ref().peek(&mut [0]))
            .await
            .is_ok_and(|read| !matches!(read, Ok(1)))
    }

    async fn exchange(&mut self, body: &[u8]) -> io::Result<Vec<u8>> {
        self.last_id = self.last_id.wrapping_add(1);
        let frame =
            [HEAD, &self.last_id.to_be_bytes()[..], &(body.len() as u32).to_be_bytes(), body, TAIL].concat();
        self.stream.write_all(&frame).await?;
        loop {
            let mut mark = [0; 28];
            self.stream.read_exact(&mut mark).await?;
            let (id, length) = (self.stream.read_u32().await?, self.stream.read_u32().await? as usize);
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
