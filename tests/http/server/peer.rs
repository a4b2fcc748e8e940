//! A client for either protocol that does each step only when it is told to.

use std::future::poll_fn;
use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use gonet::block_on;
use gonet::http::{Bytes, HeaderMap, HeaderName, StatusCode};
use gonet::net::{AsyncConn, DynConn};
use h2::client::{ResponseFuture, SendRequest};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http1,
    Http2,
}

pub(super) struct Peer {
    pub(super) conn: DynConn,
    http2: Option<SendRequest<Bytes>>,
}

pub(super) struct Head {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
}

impl Head {
    pub(super) fn field(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

/// A request in progress.
pub(super) struct Call {
    stream: Stream,
    pub(super) trailers: HeaderMap,
}

enum Stream {
    Http1 {
        conn: DynConn,
        is_head: bool,
        /// `None` for a chunked body.
        remaining: Option<usize>,
    },
    Http2 {
        send: h2::SendStream<Bytes>,
        response: ResponseFuture,
        body: Option<h2::RecvStream>,
    },
}

impl Peer {
    pub(super) fn new(protocol: Protocol, conn: DynConn) -> Self {
        let http2 = (protocol == Protocol::Http2).then(|| {
            let io = Io(AsyncConn::new(conn.clone()));
            let (sender, driver) = block_on(h2::client::handshake(io)).unwrap();
            gonet::runtime::spawn_future(driver);
            sender
        });
        Self { conn, http2 }
    }

    /// Whether an HTTP/2 conn takes no more requests.
    pub(super) fn is_going_away(&self) -> bool {
        let sender = self.http2.clone().expect("it speaks HTTP/2");
        block_on(sender.ready()).is_err()
    }

    pub(super) fn get(&mut self, path: &str) -> Call {
        self.request("GET", path, &[])
    }

    /// Sends a head. A `POST` has a body, which is chunked unless `fields` give its length.
    pub(super) fn request(&mut self, method: &str, path: &str, fields: &[(&str, &str)]) -> Call {
        let stream = match &mut self.http2 {
            Some(sender) => {
                let start = http::Request::builder().method(method);
                let start = start.uri(format!("http://test{path}"));
                let request = fields.iter().fold(start, |it, &(k, v)| it.header(k, v));
                block_on(poll_fn(|cx| sender.poll_ready(cx))).unwrap();
                let sent = sender.send_request(request.body(()).unwrap(), method != "POST");
                let (response, send) = sent.unwrap();
                let body = None;
                Stream::Http2 {
                    send,
                    response,
                    body,
                }
            }
            None => {
                let mut head = format!("{method} {path} HTTP/1.1\r\nHost: test\r\n");
                head.extend(fields.iter().map(|(k, v)| format!("{k}: {v}\r\n")));
                if method == "POST" && !head.contains("content-length") {
                    head += "Transfer-Encoding: chunked\r\n";
                }
                self.conn.write((head + "\r\n").as_bytes()).unwrap();
                Stream::Http1 {
                    conn: self.conn.clone(),
                    is_head: method == "HEAD",
                    remaining: None,
                }
            }
        };
        let trailers = HeaderMap::new();
        Call { stream, trailers }
    }

    /// The server may answer before the body has been sent, so only the response tells of a failure.
    pub(super) fn post(&mut self, path: &str, fields: &[(&str, &str)], body: &[u8]) -> Call {
        let mut call = self.request("POST", path, fields);
        drop(call.try_send(body));
        call.finish(None);
        call
    }
}

impl Call {
    /// Sends a piece of a body whose length was not given.
    pub(super) fn send(&mut self, data: &[u8]) {
        self.try_send(data).unwrap();
    }

    fn try_send(&mut self, data: &[u8]) -> io::Result<()> {
        match &mut self.stream {
            Stream::Http1 { conn, .. } => {
                let size = format!("{:x}\r\n", data.len());
                conn.write(&[size.as_bytes(), data, b"\r\n"].concat())?;
                Ok(())
            }
            Stream::Http2 { send, .. } => {
                (send.send_data(data.to_vec().into(), false)).map_err(io::Error::other)
            }
        }
    }

    /// Ends that body. The server may have answered and gone, so a failure is not reported.
    pub(super) fn finish(&mut self, trailer: Option<(&'static str, &str)>) {
        match (&mut self.stream, trailer) {
            (Stream::Http1 { conn, .. }, _) => {
                let line = trailer.map_or(String::new(), |(k, v)| format!("{k}: {v}\r\n"));
                drop(conn.write(format!("0\r\n{line}\r\n").as_bytes()));
            }
            (Stream::Http2 { send, .. }, None) => drop(send.send_data(Bytes::new(), true)),
            (Stream::Http2 { send, .. }, Some((name, value))) => {
                let field = (HeaderName::from_static(name), value.parse().unwrap());
                drop(send.send_trailers(HeaderMap::from_iter([field])));
            }
        }
    }

    /// Closes the conn, or resets the stream.
    pub(super) fn leave(self) {
        match self.stream {
            Stream::Http1 { conn, .. } => conn.close().unwrap(),
            Stream::Http2 { mut send, .. } => send.send_reset(h2::Reason::CANCEL),
        }
    }

    pub(super) fn informational(&mut self) -> Head {
        let Stream::Http2 { response, .. } = &mut self.stream else {
            return self.head();
        };
        let response = block_on(poll_fn(|cx| response.poll_informational(cx)));
        let (parts, ()) = response.unwrap().unwrap().into_parts();
        let (status, headers) = (parts.status, parts.headers);
        Head { status, headers }
    }

    #[track_caller]
    pub(super) fn head(&mut self) -> Head {
        self.try_head().unwrap()
    }

    pub(super) fn try_head(&mut self) -> io::Result<Head> {
        match &mut self.stream {
            Stream::Http1 {
                conn,
                is_head,
                remaining,
            } => {
                let status = read_line(conn)?[9..12].parse().unwrap();
                let head = Head {
                    status,
                    headers: read_fields(conn)?,
                };
                let length = head.field("content-length").filter(|_| !*is_head);
                *remaining = match head.field("transfer-encoding") {
                    Some("chunked") => None,
                    _ => Some(length.map_or(0, |it| it.parse().unwrap())),
                };
                Ok(head)
            }
            Stream::Http2 { response, body, .. } => {
                let (parts, stream) = block_on(response).map_err(io::Error::other)?.into_parts();
                *body = Some(stream);
                let (status, headers) = (parts.status, parts.headers);
                Ok(Head { status, headers })
            }
        }
    }

    /// The next piece of the response's body, or `None` if it has ended properly.
    pub(super) fn chunk(&mut self) -> io::Result<Option<Vec<u8>>> {
        match &mut self.stream {
            Stream::Http1 {
                remaining: Some(0), ..
            } => Ok(None),
            Stream::Http1 {
                conn,
                remaining: Some(remaining),
                ..
            } => {
                let chunk = read_exact(conn, (*remaining).min(64 << 10))?;
                *remaining -= chunk.len();
                Ok(Some(chunk))
            }
            Stream::Http1 { conn, .. } => {
                let size = usize::from_str_radix(&read_line(conn)?, 16).unwrap();
                let chunk = read_exact(conn, size)?;
                self.trailers = read_fields(conn)?;
                Ok((size > 0).then_some(chunk))
            }
            Stream::Http2 { body, .. } => {
                let body = body.as_mut().expect("the head has been read");
                if let Some(data) = block_on(body.data())
                    .transpose()
                    .map_err(io::Error::other)?
                {
                    body.flow_control().release_capacity(data.len()).unwrap();
                    return Ok(Some(data.into()));
                }
                let trailers = block_on(body.trailers()).map_err(io::Error::other)?;
                self.trailers = trailers.unwrap_or_default();
                Ok(None)
            }
        }
    }

    pub(super) fn body(&mut self) -> io::Result<String> {
        let chunks = std::iter::from_fn(|| self.chunk().transpose());
        Ok(String::from_utf8(chunks.collect::<io::Result<Vec<_>>>()?.concat()).unwrap())
    }

    /// The status and the whole body.
    #[track_caller]
    pub(super) fn response(&mut self) -> (u16, String) {
        (self.head().status.as_u16(), self.body().unwrap())
    }
}

pub(super) fn read_exact(mut conn: &DynConn, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; len];
    conn.read_exact(&mut bytes).map(|()| bytes)
}

/// It reads a byte at a time, so that what follows stays in the conn.
fn read_line(conn: &DynConn) -> io::Result<String> {
    let mut line = Vec::new();
    while !line.ends_with(b"\r\n") {
        line.extend(read_exact(conn, 1)?);
    }
    line.truncate(line.len() - 2);
    Ok(String::from_utf8(line).unwrap())
}

fn read_fields(conn: &DynConn) -> io::Result<HeaderMap> {
    let mut fields = HeaderMap::new();
    while let Some((name, value)) = read_line(conn)?.split_once(": ") {
        fields.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
    }
    Ok(fields)
}

/// `AsyncConn` has Tokio's traits only with the `tokio` feature, which `http` does not need.
struct Io(AsyncConn);

impl AsyncRead for Io {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.0.poll_read(cx, buf.initialize_unfilled());
        read.map_ok(|count| buf.advance(count)).map_err(Into::into)
    }
}

impl AsyncWrite for Io {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.0.poll_write(cx, buf).map_err(Into::into)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_flush(cx).map_err(Into::into)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_close_write(cx).map_err(Into::into)
    }
}
