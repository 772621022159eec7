//! As much of HTTP as one page on one machine needs: a request and a response for each connection.

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

/// No request of the page's comes near this.
const LONGEST_REQUEST: u64 = 1 << 20;
/// How long a client may stay silent, or leave a response unread.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The page may load only its own files, and cannot turn a string into markup even by mistake.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: &TcpStream) -> Result<Self, Response> {
        let read = || {
            stream.set_read_timeout(Some(TIMEOUT))?;
            Self::parse(stream.take(LONGEST_REQUEST))
        };
        read().map_err(|error| Response::refusal(Status::BadRequest, error.to_string()))
    }

    fn parse(mut input: impl Read) -> io::Result<Self> {
        let cut = || io::Error::other("the request is cut short, or too long");
        let (mut bytes, mut piece) = (Vec::new(), [0; 1 << 14]);
        let mut request = loop {
            match input.read(&mut piece)? {
                0 => return Err(cut()),
                len => bytes.extend(&piece[..len]),
            }
            if let Some(request) = Self::from_head(&bytes).map_err(io::Error::other)? {
                break request;
            }
        };
        let len = request.values("content-length").next().unwrap_or("0");
        let len: u64 = len.parse().map_err(io::Error::other)?;
        if len > LONGEST_REQUEST {
            return Err(cut());
        }
        let missing = len.saturating_sub(request.body.len() as u64);
        if input.take(missing).read_to_end(&mut request.body)? < missing as usize {
            return Err(cut());
        }
        request.body.truncate(len as usize);
        Ok(request)
    }

    /// `None` until the head is whole. The body is what has come with it.
    fn from_head(bytes: &[u8]) -> Result<Option<Self>, httparse::Error> {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(len) = head.parse(bytes)? else {
            return Ok(None);
        };
        let header = |header: &httparse::Header<'_>| {
            let value = String::from_utf8_lossy(header.value);
            (header.name.to_ascii_lowercase(), value.into_owned())
        };
        Ok(Some(Self {
            method: head.method.unwrap_or_default().into(),
            target: head.path.unwrap_or_default().into(),
            headers: head.headers.iter().map(header).collect(),
            body: bytes[len..].into(),
        }))
    }

    /// The values of the headers of a name, which is in lower case.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.headers.iter().filter(move |(other, _)| other == name);
        named.map(|(_, value)| value.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    BadRequest,
    Forbidden,
    NotFound,
}

#[derive(Debug)]
pub struct Response {
    pub status: Status,
    media_type: &'static str,
    body: Cow<'static, [u8]>,
}

impl Response {
    pub fn new(media_type: &'static str, body: impl Into<Cow<'static, [u8]>>) -> Self {
        Self {
            status: Status::Ok,
            media_type,
            body: body.into(),
        }
    }

    pub fn refusal(status: Status, why: impl Into<String>) -> Self {
        Self {
            status,
            ..Self::new("text/plain; charset=utf-8", why.into().into_bytes())
        }
    }

    /// A client that has gone needs no answer, so this cannot fail.
    pub fn send(&self, mut stream: &TcpStream) {
        let status = match self.status {
            Status::Ok => "200 OK",
            Status::BadRequest => "400 Bad Request",
            Status::Forbidden => "403 Forbidden",
            Status::NotFound => "404 Not Found",
        };
        let head = format!(
            "HTTP/1.1 {status}\r\n\
             Content-Type: {}\r\n\
             Content-Length: {}\r\n\
             Connection: close\r\n\
             Cache-Control: no-store\r\n\
             Content-Security-Policy: {POLICY}\r\n\
             Cross-Origin-Resource-Policy: same-origin\r\n\
             Referrer-Policy: same-origin\r\n\
             X-Content-Type-Options: nosniff\r\n\r\n",
            self.media_type,
            self.body.len(),
        );
        let mut send = || {
            stream.set_write_timeout(Some(TIMEOUT))?;
            stream.set_nodelay(true)?;
            stream.write_all(head.as_bytes())?;
            stream.write_all(&self.body)?;
            stream.shutdown(Shutdown::Write)?;
            // Closing on a request that is not all read would reset the connection, and lose the answer.
            io::copy(&mut stream.take(LONGEST_REQUEST), &mut io::sink())
        };
        let _ = send();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POST: &[u8] = b"POST /t/api HTTP/1.1\r\nHOST: localhost\r\nContent-Length: 4\r\n\r\nbody";

    #[test]
    fn a_request_may_come_in_any_two_pieces() {
        for cut in 0..POST.len() {
            let (first, second) = POST.split_at(cut);
            let request = Request::parse(first.chain(second)).unwrap();
            assert_eq!((&*request.target, &*request.body), ("/t/api", &b"body"[..]));
            assert!(request.values("host").eq(["localhost"]));
            assert!(Request::parse(first).is_err());
        }
    }

    #[test]
    fn a_length_is_checked_before_it_is_believed() {
        for len in ["-1", "x", "99999999999", "99999999999999999999999"] {
            let text = format!("POST / HTTP/1.1\r\nContent-Length: {len}\r\n\r\n");
            assert!(Request::parse(text.as_bytes().chain(io::repeat(0))).is_err());
        }
    }
}
