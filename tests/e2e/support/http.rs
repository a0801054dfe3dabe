use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

/// Reads an HTTP request and returns its first line and its body.
pub fn read_request(stream: &TcpStream) -> (String, String) {
    let mut stream = BufReader::new(stream);
    let mut head: Vec<_> =
        stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let mut body = vec![0; length.parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    (head.remove(0), String::from_utf8(body).unwrap())
}

pub fn respond(mut stream: TcpStream, status: u16, body: &serde_json::Value) {
    write!(stream, "HTTP/1.0 {status} X\r\nContent-Type: application/json\r\n\r\n{body}").unwrap();
}
