//! A WebSocket: tungstenite over a hijacked conn.

use std::time::Duration;

use gonet::context::Context;
use gonet::http::{self, Handler, Request, ResponseWriter, StatusCode};
use gonet::net::DynConn;
use gonet::sync::WaitGroup;
use gonet::time;
use tracing::info;
use tungstenite::WebSocket;
use tungstenite::handshake::server::create_response;
use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};

const MAX_MESSAGE: usize = 1 << 20;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Serves WebSockets and counts them, since `Server::shutdown` leaves hijacked conns alone.
#[derive(Clone)]
pub(crate) struct Sockets {
    running: Context,
    open: WaitGroup,
}

impl Sockets {
    /// Each socket is closed when `running` ends.
    pub(crate) fn new(running: &Context) -> Self {
        Self {
            running: running.clone(),
            open: WaitGroup::new(),
        }
    }

    pub(crate) fn wait(&self, ctx: &Context) -> http::Result<()> {
        Ok(self.open.wait_context(ctx)?)
    }
}

impl Handler for Sockets {
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
        let mut handshake = tungstenite::http::Request::new(());
        *handshake.headers_mut() = r.headers().clone();
        let accepted = match create_response(&handshake) {
            Ok(response) => response.into_parts().0,
            Err(error) => return http::error(w, error, StatusCode::BAD_REQUEST),
        };
        self.open.add(1);
        gonet::defer! { self.open.done() }
        w.headers_mut().extend(accepted.headers);
        w.write_header(accepted.status);

        let limit = Some(MAX_MESSAGE);
        let config = WebSocketConfig::default()
            .max_message_size(limit)
            .max_frame_size(limit);
        let mut socket = WebSocket::from_raw_socket(w.hijack()?, Role::Server, Some(config));
        if let Err(end) = self.running.run(|| echo(&mut socket)) {
            info!("the socket ended: {end}");
        }
        let frame = CloseFrame {
            code: CloseCode::Away,
            reason: "going away".into(),
        };
        // It fails if the client has closed first, which is just as good.
        let _ = socket.close(Some(frame));
        Ok(())
    }
}

fn echo(socket: &mut WebSocket<DynConn>) -> http::Result<()> {
    loop {
        socket
            .get_ref()
            .set_deadline(time::from_now(IDLE_TIMEOUT))?;
        let message = socket.read().map_err(http::Error::other)?;
        if message.is_text() || message.is_binary() {
            socket.send(message).map_err(http::Error::other)?;
        }
    }
}
