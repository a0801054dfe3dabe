//! The uitest agent's socket, which a client reaches through a port forward. It accepts framed calls and
//! lines of plain JSON.

mod calls;

use std::io::{self, ErrorKind};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use self::calls::{Exception, Session};
use crate::SimulatedPhone;
use crate::phone::ConnectionCut;

const HEAD: &[u8; 28] = b"_uitestkit_rpc_message_head_";
const TAIL: &[u8; 28] = b"_uitestkit_rpc_message_tail_";
const MAX_CALL_BYTES: u32 = 1 << 20;

pub(super) async fn serve(stream: TcpStream, phone: SimulatedPhone, socket: String) {
    phone.while_linked(serve_connection(stream, &phone, &socket)).await;
}

async fn serve_connection(stream: TcpStream, phone: &SimulatedPhone, socket: &str) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let daemon =
        || phone.lock().daemon.as_ref().filter(|daemon| daemon.socket == socket).map(|daemon| daemon.pid);
    let connected_pid = daemon();
    let mut stream = BufReader::new(stream);
    let mut session = Session::new(phone);
    loop {
        if stream.buffer().is_empty() && stream.get_ref().peek(&mut [0]).await? == 0 {
            return Ok(());
        }
        if phone.lock().options.emulator {
            phone.kill_daemon();
        }
        // Closing with the call unread resets the connection. A real forward does the same when the daemon is
        // dead.
        if connected_pid.is_none() || daemon() != connected_pid {
            return Ok(());
        }
        let (id, body) = read_call(&mut stream).await?;
        if phone.lock().is_daemon_hung() {
            continue;
        }
        let Ok(result) = answer(phone, &mut session, &body).await else { return Ok(()) };
        let reply = match result {
            Ok(result) => format!("{{\"result\":{result}}}"),
            Err(Exception(message)) => json!({"exception": {"code": 401, "message": message}}).to_string(),
        };
        let reply = match id {
            Some(id) => {
                [HEAD, &id.to_be_bytes()[..], &(reply.len() as u32).to_be_bytes(), reply.as_bytes(), TAIL]
                    .concat()
            }
            None => format!("{reply}\n").into_bytes(),
        };
        stream.write_all(&reply).await?;
    }
}

/// Reads one call, and returns its id and its JSON. A call that came as a plain line has no id.
async fn read_call(stream: &mut BufReader<TcpStream>) -> io::Result<(Option<u32>, Vec<u8>)> {
    if stream.fill_buf().await?.starts_with(b"{") {
        let mut line = Vec::new();
        stream.take(MAX_CALL_BYTES.into()).read_until(b'\n', &mut line).await?;
        return Ok((None, line));
    }
    let mut mark = [0; 28];
    stream.read_exact(&mut mark).await?;
    let id = stream.read_u32().await?;
    let length = stream.read_u32().await?;
    if &mark != HEAD || length > MAX_CALL_BYTES {
        return Err(ErrorKind::InvalidData.into());
    }
    let mut body = vec![0; length as usize];
    stream.read_exact(&mut body).await?;
    stream.read_exact(&mut mark).await?;
    if &mark == TAIL { Ok((Some(id), body)) } else { Err(ErrorKind::InvalidData.into()) }
}

/// Runs one call, and returns its result as JSON text or its exception. The outer error means that an
/// injected fault cut the connection.
async fn answer(
    phone: &SimulatedPhone,
    session: &mut Session<'_>,
    body: &[u8],
) -> Result<Result<String, Exception>, ConnectionCut> {
    let Ok(request) = serde_json::from_slice::<Value>(body) else {
        return Ok(Err("Invalid json message".into()));
    };
    let api = request["params"]["api"].as_str().unwrap_or_default();
    phone.lock().socket_calls.push(api.into());
    phone.begin_request().await?;
    let timings = phone.lock().options.switches.timings;
    timings.wait_for(api, None).await;
    Ok(match phone.apply_fault(api).await? {
        Some(answer) => Err(answer.output.into()),
        None => session.call(&request, api).await,
    })
}
