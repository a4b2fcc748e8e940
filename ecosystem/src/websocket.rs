//! WebSockets for the handlers of `gonet::http`, with a half for reading and a half for writing.
//!
//! ```
//! use gonet::http::{self, Request, ResponseWriter};
//! use gonet_ecosystem::websocket;
//!
//! fn echo(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
//!     let (mut reader, writer) = websocket::upgrade(w, r)?;
//!     while let Some(message) = reader.recv()? {
//!         writer.send(message)?;
//!     }
//!     Ok(())
//! }
//! ```
//!
//! One `tungstenite::WebSocket` cannot read and write at once. So here it only reads, and the
//! replies that it would send go through the [`Writer`].

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use gonet::context::Context;
use gonet::http::header::{ORIGIN, SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION};
use gonet::http::{self, HeaderValue, Request, ResponseWriter, StatusCode};
use gonet::net::{self, DynConn};
use gonet::runtime::Builder;
use gonet::sync::Mutex;
use gonet::time;
use tungstenite::error::ProtocolError;
use tungstenite::handshake::server::{self as handshake, create_response};
use tungstenite::protocol::frame::FrameHeader;
use tungstenite::protocol::frame::coding::{CloseCode, Control, Data, OpCode};
use tungstenite::protocol::{Role, WebSocketConfig};
use tungstenite::{Bytes, WebSocket};

const DEFAULT_MAX_MESSAGE_SIZE: usize = 16 << 20;

/// How long the peer has to take a close frame and to answer it.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// What a control frame holds after a code of two bytes.
const MAX_REASON: usize = 123;
const READ_BUFFER: usize = 4 << 10;

/// Answers a WebSocket request with the defaults of [`Upgrader`], and takes over its conn.
///
/// # Errors
///
/// Those of [`Upgrader::upgrade`].
pub fn upgrade(w: &mut ResponseWriter, r: &Request) -> http::Result<(Reader, Writer)> {
    Upgrader::new().upgrade(w, r)
}

/// Options for accepting WebSockets.
#[derive(Clone, Debug)]
#[must_use = "nothing is accepted until `upgrade`"]
pub struct Upgrader {
    origins: Vec<String>,
    protocols: Vec<String>,
    max_message_size: usize,
    write_timeout: Duration,
}

impl Upgrader {
    /// Starts with the defaults.
    pub fn new() -> Self {
        Self {
            origins: Vec::new(),
            protocols: Vec::new(),
            max_message_size: DEFAULT_MAX_MESSAGE_SIZE,
            write_timeout: Duration::from_secs(30),
        }
    }

    /// Also accepts pages from `origin`, such as `https://app.example.com`.
    ///
    /// By default a page must come from the request's own host, since a browser sends its cookies
    /// whichever site opens the socket. A client that names no origin is accepted.
    #[doc(alias = "CheckOrigin")]
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    /// Also accepts a subprotocol. The first one that the client offers too is chosen.
    #[doc(alias = "Subprotocols")]
    pub fn protocol(mut self, name: impl Into<String>) -> Self {
        self.protocols.push(name.into());
        self
    }

    /// The longest message that is read. Zero is the default of 16 MiB. A longer one closes the socket.
    #[doc(alias = "SetReadLimit")]
    pub fn max_message_size(mut self, bytes: usize) -> Self {
        self.max_message_size = if bytes == 0 {
            DEFAULT_MAX_MESSAGE_SIZE
        } else {
            bytes
        };
        self
    }

    /// How long a send may make no progress before it fails, 30 seconds by default. Zero is no
    /// timeout.
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.write_timeout = if timeout.is_zero() {
            Duration::MAX
        } else {
            timeout
        };
        self
    }

    /// Answers a WebSocket request, and takes over its conn. The halves may outlive the handler.
    ///
    /// # Errors
    ///
    /// It is not a WebSocket request, its origin is not allowed, or the client has gone. The reply,
    /// a 400 or a 403, has been written, so a handler only has to return.
    #[doc(alias("Upgrade", "Accept"))]
    pub fn upgrade(&self, w: &mut ResponseWriter, r: &Request) -> http::Result<(Reader, Writer)> {
        let mut request = handshake::Request::new(());
        *request.method_mut() = r.method().clone();
        *request.headers_mut() = r.headers().clone();
        let response = match create_response(&request) {
            Ok(response) => response,
            Err(error) => {
                let version = HeaderValue::from_static("13");
                w.headers_mut().insert(SEC_WEBSOCKET_VERSION, version);
                return refuse(w, &error.to_string(), StatusCode::BAD_REQUEST);
            }
        };
        if !self.allows_origin_of(r) {
            return refuse(w, "WebSocket origin not allowed", StatusCode::FORBIDDEN);
        }
        let protocol = self.protocol_for(r);
        w.headers_mut().extend(response.into_parts().0.headers);
        if let Some(name) = protocol {
            w.headers_mut()
                .insert(SEC_WEBSOCKET_PROTOCOL, name.parse()?);
        }
        w.write_header(StatusCode::SWITCHING_PROTOCOLS);
        Ok(self.split(w.hijack()?, protocol.cloned()))
    }

    fn allows_origin_of(&self, r: &Request) -> bool {
        let Some(origin) = r.headers().get(ORIGIN) else {
            return true;
        };
        let origin = origin.to_str().unwrap_or_default();
        if let Some((_scheme, host)) = origin.split_once("://")
            && host.eq_ignore_ascii_case(r.host())
        {
            return true;
        }
        let mut allowed = self.origins.iter();
        allowed.any(|allowed| allowed.eq_ignore_ascii_case(origin))
    }

    fn protocol_for(&self, r: &Request) -> Option<&String> {
        let fields = r.headers().get_all(SEC_WEBSOCKET_PROTOCOL);
        self.protocols.iter().find(|&name| {
            let lists = fields.iter().filter_map(|field| field.to_str().ok());
            let mut offered = lists.flat_map(|list| list.split(','));
            offered.any(|offer| offer.trim() == name)
        })
    }

    fn split(&self, conn: DynConn, protocol: Option<String>) -> (Reader, Writer) {
        let config = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER)
            .max_frame_size(Some(self.max_message_size))
            .max_message_size(Some(self.max_message_size));
        let socket = WebSocket::from_raw_socket(Input(conn.clone()), Role::Server, Some(config));
        let output = Arc::new(Output {
            conn,
            write_timeout: self.write_timeout,
            has_sent_close: Mutex::new(false),
            pong: Mutex::new(None),
            has_ended: AtomicBool::new(false),
        });
        let writer = Writer(Arc::new(EndOnDrop(output)));
        let reader = Reader {
            socket,
            writer: writer.clone(),
            protocol,
        };
        (reader, writer)
    }
}

impl Default for Upgrader {
    fn default() -> Self {
        Self::new()
    }
}

fn refuse<T>(w: &mut ResponseWriter, reason: &str, status: StatusCode) -> http::Result<T> {
    http::error(w, reason, status)?;
    Err(http::Error::other(reason))
}

/// A whole message. `.into()` makes one of a string or of bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    /// UTF-8 text.
    Text(String),
    /// Any bytes.
    Binary(Vec<u8>),
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Vec<u8>> for Message {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Binary(bytes)
    }
}

/// The half of a WebSocket that reads. Pings and a close are answered only while it does.
#[derive(Debug)]
pub struct Reader {
    socket: WebSocket<Input>,
    writer: Writer,
    protocol: Option<String>,
}

impl Reader {
    /// Waits for the next message. It returns `None` once either end has closed the socket, or the
    /// peer has hung up.
    ///
    /// # Errors
    ///
    /// The context that it [runs](Context::run) under has ended, which loses nothing. Any other
    /// error closes the socket: the peer broke the protocol or the size limit, or the conn failed.
    #[doc(alias("ReadMessage", "read"))]
    pub fn recv(&mut self) -> net::Result<Option<Message>> {
        let output = self.writer.output();
        while !output.has_ended.load(SeqCst) {
            match self.socket.read() {
                Ok(tungstenite::Message::Text(text)) => return Ok(Some(text.as_str().into())),
                Ok(tungstenite::Message::Binary(bytes)) => {
                    return Ok(Some(Vec::from(bytes).into()));
                }
                Ok(tungstenite::Message::Ping(payload)) => output.pong(payload),
                Ok(tungstenite::Message::Close(frame)) => {
                    output.end(frame.map_or(CloseCode::Normal, |frame| frame.code));
                }
                Ok(_) => {}
                Err(error) => output.handle_read_error(error)?,
            }
        }
        Ok(None)
    }

    /// The subprotocol that was [chosen](Upgrader::protocol).
    #[doc(alias = "Subprotocol")]
    pub fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }
}

/// The half of a WebSocket that writes. Its clones can send from any number of goroutines.
///
/// The socket closes when the [`Reader`] finds its end, or when both halves have been dropped.
#[derive(Clone, Debug)]
pub struct Writer(Arc<EndOnDrop>);

impl Writer {
    /// Sends a message, and waits until the conn has taken all of it.
    ///
    /// # Errors
    ///
    /// The socket is closed, the peer has read nothing for the [timeout](Upgrader::write_timeout),
    /// or the context that it [runs](Context::run) under has ended. A message that was cut short
    /// closes the socket.
    #[doc(alias("WriteMessage", "write"))]
    pub fn send(&self, message: impl Into<Message>) -> net::Result<()> {
        let (kind, payload) = match message.into() {
            Message::Text(text) => (Data::Text, text.into_bytes()),
            Message::Binary(bytes) => (Data::Binary, bytes),
        };
        self.output().send(OpCode::Data(kind), &payload)
    }

    /// Sends a ping, which keeps a proxy from closing a quiet socket.
    ///
    /// # Errors
    ///
    /// Those of [`send`](Self::send).
    pub fn ping(&self) -> net::Result<()> {
        self.output().send(OpCode::Control(Control::Ping), &[])
    }

    /// Tells the peer to close, with a code such as 1001 for a server that is going away.
    ///
    /// The reader gets the messages that were on their way, and then `None`, within five seconds.
    ///
    /// # Errors
    ///
    /// RFC 6455 does not allow `code`, `reason` has more than 123 bytes, or the frame could not be
    /// sent within those five seconds.
    pub fn close(&self, code: u16, reason: &str) -> net::Result<()> {
        if !CloseCode::from(code).is_allowed() || reason.len() > MAX_REASON {
            let rule = "a WebSocket closes with a code that RFC 6455 allows, and at most 123 bytes";
            return Err(io::Error::new(ErrorKind::InvalidInput, rule).into());
        }
        self.output().send_close(code.into(), reason)
    }

    fn output(&self) -> &Arc<Output> {
        &self.0.0
    }
}

#[derive(Debug)]
struct EndOnDrop(Arc<Output>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.0.end(CloseCode::Normal);
    }
}

/// The conn as tungstenite sees it: what it writes is discarded.
#[derive(Debug)]
struct Input(DynConn);

impl Read for Input {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        Ok(self.0.read(buf)?)
    }
}

impl Write for Input {
    fn write(&mut self, buf: &[u8]) -> io::Result<usize> {
        Ok(buf.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The sending side of a socket. The reader leaves its replies to goroutines, because a read that
/// waited for a send could be waiting for a peer that does the same.
#[derive(Debug)]
struct Output {
    conn: DynConn,
    write_timeout: Duration,
    /// Held while a frame is written.
    has_sent_close: Mutex<bool>,
    /// The payload of the last ping, while a goroutine is on its way to answer it.
    pong: Mutex<Option<Bytes>>,
    /// Nothing more will be read.
    has_ended: AtomicBool,
}

impl Output {
    fn send(&self, opcode: OpCode, payload: &[u8]) -> net::Result<()> {
        let is_close = opcode == OpCode::Control(Control::Close);
        let mut has_sent_close = self.has_sent_close.lock_context(&Context::current())?;
        if *has_sent_close || (self.has_ended.load(SeqCst) && !is_close) {
            return Err(net::Error::closed());
        }
        *has_sent_close = is_close;
        self.write_frame(opcode, payload)
    }

    /// Writes a frame, for the holder of `has_sent_close`. If that fails, it closes the conn.
    fn write_frame(&self, opcode: OpCode, payload: &[u8]) -> net::Result<()> {
        let header = FrameHeader {
            opcode,
            ..FrameHeader::default()
        };
        let mut head = Vec::new();
        let formatted = header.format(payload.len() as u64, &mut head);
        formatted.expect("a Vec takes every write");
        let mut unsent = &mut [IoSlice::new(&head), IoSlice::new(payload)][..];
        loop {
            let deadline = time::from_now(self.write_timeout);
            self.conn.set_write_deadline(deadline)?;
            match self.conn.write_vectored(unsent) {
                Ok(_) => return Ok(()),
                Err(error) if error.is_timeout() && error.bytes_transferred() > 0 => {
                    IoSlice::advance_slices(&mut unsent, error.bytes_transferred());
                }
                Err(error) => {
                    let _ = self.conn.abort();
                    return Err(error);
                }
            }
        }
    }

    /// Sends a close frame, and makes reads fail once the peer has had its time to answer.
    fn send_close(&self, code: CloseCode, reason: &str) -> net::Result<()> {
        let deadline = time::from_now(CLOSE_TIMEOUT);
        self.conn.set_read_deadline(deadline)?;
        let payload = [&u16::from(code).to_be_bytes(), reason.as_bytes()].concat();
        let (ctx, _) = Context::background().with_deadline(deadline);
        ctx.run(|| self.send(OpCode::Control(Control::Close), &payload))
    }

    /// Answers a ping. Of those that come while a send is waiting, only the last is answered.
    fn pong(self: &Arc<Self>, payload: Bytes) {
        if self.pong.lock().replace(payload).is_some() {
            return;
        }
        let output = Arc::clone(self);
        let answering = Builder::new().name("websocket pong").go(move || {
            let has_sent_close = output.has_sent_close.lock();
            let payload = output.pong.lock().take().unwrap_or_default();
            if !*has_sent_close {
                // A failure closes the conn, which both halves notice.
                let _ = output.write_frame(OpCode::Control(Control::Pong), &payload);
            }
        });
        if answering.is_err() {
            *self.pong.lock() = None;
        }
    }

    /// Ends the socket unless only the caller's context has ended, and returns what is a failure.
    fn handle_read_error(self: &Arc<Self>, error: tungstenite::Error) -> net::Result<()> {
        let (code, cause) = match error {
            tungstenite::Error::Io(error) => return self.handle_conn_error(error.into()),
            tungstenite::Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => {
                self.end(CloseCode::Away);
                return Ok(());
            }
            error @ tungstenite::Error::Capacity(_) => (CloseCode::Size, error),
            error @ tungstenite::Error::Utf8(_) => (CloseCode::Invalid, error),
            error => (CloseCode::Protocol, error),
        };
        self.end(code);
        Err(io::Error::new(ErrorKind::InvalidData, cause).into())
    }

    fn handle_conn_error(self: &Arc<Self>, error: net::Error) -> net::Result<()> {
        if Context::current().err().is_some() && (error.is_timeout() || error.is_canceled()) {
            return Err(error);
        }
        self.end(CloseCode::Away);
        let is_hangup = matches!(
            error.kind(),
            ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof
        );
        // Only a close sets a read deadline.
        if is_hangup || error.is_closed() || error.is_deadline_exceeded() {
            return Ok(());
        }
        Err(error)
    }

    /// Sends a close frame if none has been sent, and closes the conn, in the background.
    fn end(self: &Arc<Self>, code: CloseCode) {
        if self.has_ended.swap(true, SeqCst) {
            return;
        }
        let output = Arc::clone(self);
        // If the goroutine cannot start, the conn closes with its last handle.
        let _ = Builder::new().name("websocket close").go(move || {
            let _ = output.send_close(code, "");
            // Closing with unread input would reset the conn, and lose what has just been sent.
            let _ = output.conn.close_write();
            let _ = io::copy(&mut &output.conn, &mut io::sink());
            output.conn.close()
        });
    }
}
