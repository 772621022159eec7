//! The browser view of a recording: a small server on loopback, and the page that it serves.
//!
//! The page keeps all that the user has chosen, and says in each request where it stands. The server
//! only passes questions on to a [`Session`](reprise_debugger::Session), so tabs do not disturb
//! each other and a reload loses nothing.

#![forbid(unsafe_code)]

mod access;
mod api;
mod assets;
mod http;
mod listing;
mod run;
mod worker;

use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use self::access::AccessControl;
use self::api::Api;
use self::http::{Request, Response, Status};
pub use self::run::Recording;

/// A server that listens, and has yet to answer.
pub struct Viewer {
    listener: TcpListener,
    address: SocketAddr,
    access: AccessControl,
    api: Api,
}

impl Viewer {
    /// Reads a trace, and perhaps another to compare it with, and listens on `port` of the loopback
    /// address. Port 0 stands for any free one.
    pub fn bind(recording: Recording, other: Option<Recording>, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            let help = "help: leave out `--port` to use any free one";
            anyhow::anyhow!("cannot listen on port {port}: {error}\n{help}")
        })?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            access: AccessControl::new().context("cannot make a random token")?,
            api: Api::new([recording].into_iter().chain(other))?,
        })
    }

    /// The address of the page. It holds the token, without which nothing is served.
    pub fn url(&self) -> String {
        format!("http://{}/{}/", self.address, self.access.token())
    }

    /// Answers requests for as long as the process lives.
    pub fn serve(self) -> ! {
        let this = Arc::new(self);
        loop {
            let handle = |(stream, _)| {
                let this = this.clone();
                thread::Builder::new().spawn(move || this.handle(&stream))
            };
            // Descriptors or threads have run out. Idle connections time out, and free some.
            if this.listener.accept().and_then(handle).is_err() {
                thread::sleep(Duration::from_millis(100));
            }
        }
    }

    fn handle(&self, stream: &TcpStream) {
        let response = Request::read(stream).and_then(|request| self.respond(&request));
        response.unwrap_or_else(|refusal| refusal).send(stream);
    }

    fn respond(&self, request: &Request) -> Result<Response, Response> {
        match (request.method.as_str(), self.access.admit(request)?) {
            ("POST", "api") => Ok(self.api.answer(&request.body)),
            ("GET", name) => assets::find(name),
            _ => Err(Response::refusal(Status::BadRequest, "no such request")),
        }
    }
}
