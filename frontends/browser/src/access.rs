//! Keeps out other users of this machine, and other sites in this user's browser.
//!
//! A trace holds a program's environment and all that it read.

use crate::http::{Request, Response, Status};

pub struct AccessControl {
    token: String,
}

impl AccessControl {
    pub fn new() -> Result<Self, getrandom::Error> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes)?;
        let token = format!("{:032x}", u128::from_le_bytes(bytes));
        Ok(Self { token })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The path that a request asks for, after the token.
    pub fn admit<'a>(&self, request: &'a Request) -> Result<&'a str, Response> {
        let refuse = |why| Err(Response::refusal(Status::Forbidden, why));
        // A site can point a name of its own at loopback, but the browser then sends that name.
        let host = match request.values("host").collect::<Vec<_>>()[..] {
            [host] if is_loopback(host) => host,
            _ => return refuse("reprise answers only to 127.0.0.1 and localhost"),
        };
        if (request.values("origin")).any(|origin| origin.strip_prefix("http://") != Some(host)) {
            return refuse("reprise answers only its own page");
        }
        let path = request.target.split('?').next().unwrap_or_default();
        match path.strip_prefix('/').and_then(|path| path.split_once('/')) {
            Some((token, rest)) if self.is_token(token) => Ok(rest),
            _ => refuse("open the whole address that `reprise view` printed, up to its last `/`"),
        }
    }

    /// Takes as long whichever byte is wrong.
    fn is_token(&self, word: &str) -> bool {
        let differences = self.token.bytes().zip(word.bytes()).map(|(a, b)| a ^ b);
        word.len() == self.token.len() && differences.fold(0, |all, bits| all | bits) == 0
    }
}

/// Any port will do, since a tunnel may end on another.
fn is_loopback(host: &str) -> bool {
    let with_port = host.rsplit_once(':');
    let with_port = with_port.filter(|(_, port)| port.parse::<u16>().is_ok());
    let name = with_port.map_or(host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
}
