//! One request and its response.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{self, Poll, Waker};
use std::time::Duration;

use http::header::TRANSFER_ENCODING;
use http::{HeaderMap, Method, StatusCode};
use http_body::Body as _;
use hyper::body::Incoming;

use super::Conn;
use super::outgoing::Outgoing;
use crate::context::Context;
use crate::http::client::download::{self, Download, Next};
use crate::http::client::failure::{Attempt, Failure, Retry};
use crate::http::client::response::Response;
use crate::http::client::upload::{Payload, Upload, await_head};
use crate::http::fields::items;
use crate::http::{Body, Error};
use crate::runtime;
use crate::sync::Chan;

/// The most of a dropped body that is discarded to save its conn. Only what has arrived counts.
const MAX_DRAIN: usize = 256 << 10;

/// Sends a request and waits for the head of its response. The conn goes to `release` if it can
/// carry another request once the body has ended.
pub(in crate::http::client) fn exchange(
    ctx: &Context,
    mut conn: Box<Conn>,
    request: http::Request<()>,
    payload: &mut Payload,
    head_timeout: Option<Duration>,
    release: impl FnOnce(Box<Conn>) + Send + 'static,
) -> Result<Response, Attempt> {
    let is_connect = request.method() == Method::CONNECT;
    let (outgoing, streaming) = Outgoing::start(ctx, payload)?;
    let upload = streaming.as_ref().map(|streaming| &streaming.upload);
    conn.is_uploading = !outgoing.is_end_stream();
    let request = request.map(|()| outgoing);
    let (head, incoming) = send(ctx, &mut conn, request, head_timeout, upload)?.into_parts();

    let status = head.status;
    if status == StatusCode::SWITCHING_PROTOCOLS || is_connect && status.is_success() {
        return Ok(Response::new(head, Body::empty()).with_conn(conn.into_upgraded()));
    }
    check_transfer_coding(&head.headers)?;
    let len = incoming.size_hint().exact();
    let driver = if streaming.as_ref().is_some_and(|it| !it.is_over()) {
        Driver::Task(detach(conn, release)?)
    } else {
        Driver::Reader(conn, release)
    };
    let receiving = Receiving {
        incoming,
        driver: Some(driver),
        upload: streaming.map(|streaming| streaming.upload),
    };
    Ok(Response::new(
        head,
        download::into_body(ctx, receiving, len),
    ))
}

fn send(
    ctx: &Context,
    conn: &mut Conn,
    request: http::Request<Outgoing>,
    timeout: Option<Duration>,
    upload: Option<&Upload>,
) -> Result<http::Response<Incoming>, Attempt> {
    conn.link.take_has_sent();
    let mut response = pin!(conn.sender.send_request(request));
    if conn.version.is_none() {
        // hyper reads before it writes, and would refuse the response of a server that answers as
        // soon as it has accepted.
        conn.link.allow(0);
        conn.step();
        conn.nudge();
    }
    conn.link.allow(conn.max_head);
    let head = poll_fn(|cx| {
        conn.drive(cx, |conn, cx| match response.as_mut().poll(cx) {
            Poll::Pending if conn.link.allowance() == 0 => {
                Poll::Ready(Err(Failure::HeadTooLarge(conn.max_head).into()))
            }
            polled => polled.map_err(Error::from_hyper),
        })
    });
    let response = await_head(ctx, timeout, upload, head)?.map_err(|error| Attempt {
        error: Upload::explain(upload, error),
        retry: match (conn.version.is_some(), conn.link.take_has_sent()) {
            (true, false) => Retry::Safe,
            (true, true) if conn.link.allowance() == conn.max_head => Retry::IfIdempotent,
            _ => Retry::Never,
        },
    })?;
    if conn.link.allowance() == 0 {
        conn.nudge();
    }
    conn.link.allow(usize::MAX);
    conn.version = Some(response.version());
    Ok(response)
}

/// hyper undoes only `chunked`, so the bytes of any other coding would pass for the body.
fn check_transfer_coding(headers: &HeaderMap) -> Result<(), Failure> {
    let mut codings = items(headers, TRANSFER_ENCODING).enumerate();
    match codings.find(|(index, coding)| *index > 0 || !coding.eq_ignore_ascii_case(b"chunked")) {
        Some((_, coding)) => Err(Failure::TransferCoding(coding.escape_ascii().to_string())),
        None => Ok(()),
    }
}

/// How the body of a response has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    Whole,
    /// It has failed, or was dropped.
    Cut,
}

/// Has a task drive the conn until it is told how the response has ended. That is for a response
/// that comes while the request is still being written, since its caller may wait for the upload
/// before it reads.
fn detach(
    mut conn: Box<Conn>,
    release: impl FnOnce(Box<Conn>) + Send + 'static,
) -> crate::http::Result<Chan<End>> {
    let ends = Chan::new(1);
    let for_task = ends.clone();
    runtime::Builder::new()
        .name("http conn")
        .spawn_future(async move {
            let failure = |conn: &Conn, _: &mut task::Context<'_>| match conn.has_failed {
                true => Poll::Ready(None),
                false => Poll::Pending,
            };
            let mut told = pin!(for_task.recv_async());
            let end = poll_fn(|cx| match told.as_mut().poll(cx) {
                Poll::Pending => conn.drive(cx, failure),
                ready => ready,
            });
            let end = end.await.unwrap_or(End::Cut);
            release_or_close(conn, end, release);
        })?;
    Ok(ends)
}

fn release_or_close(mut conn: Box<Conn>, end: End, release: impl FnOnce(Box<Conn>)) {
    let is_reusable = conn.is_reusable();
    // After a whole exchange, what the kernel still holds of the upload must go out.
    let is_whole = end == End::Whole && conn.is_finished() && !conn.has_failed;
    conn.is_uploading &= !is_reusable && !is_whole;
    if is_reusable {
        release(conn);
    }
}

enum Driver<R> {
    /// Whoever reads the body drives the conn.
    Reader(Box<Conn>, R),
    /// A task does, until it receives from this.
    Task(Chan<End>),
}

struct Receiving<R: FnOnce(Box<Conn>)> {
    incoming: Incoming,
    /// `None` once the body has ended.
    driver: Option<Driver<R>>,
    upload: Option<Upload>,
}

impl<R: FnOnce(Box<Conn>)> Receiving<R> {
    /// Lets go of the conn when the body ends.
    fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<Next> {
        let mut incoming = Pin::new(&mut self.incoming);
        let polled = match &mut self.driver {
            Some(Driver::Reader(conn, _)) => {
                conn.drive(cx, |_, cx| incoming.as_mut().poll_frame(cx))
            }
            _ => incoming.poll_frame(cx),
        };
        let explain = |error| Upload::explain(self.upload.as_ref(), Error::from_hyper(error));
        let polled = polled.map(|next| next.transpose().map_err(explain));
        match polled {
            Poll::Ready(Err(_)) => self.release(End::Cut),
            Poll::Ready(Ok(None)) => self.release(End::Whole),
            // A caller that knows the length need not read on to see the end.
            _ if self.incoming.is_end_stream() => self.release(End::Whole),
            _ => {}
        }
        polled
    }

    /// Discards what has arrived, up to a limit, in case that is all the rest.
    fn drain(&mut self) {
        let (mut cx, mut drained) = (task::Context::from_waker(Waker::noop()), 0);
        while drained <= MAX_DRAIN
            && let Poll::Ready(Ok(Some(frame))) = self.poll(&mut cx)
        {
            // A tiny chunk takes as much work as a larger one.
            drained += frame.data_ref().map_or(0, |data| data.len()).max(256);
        }
    }

    fn release(&mut self, end: End) {
        match self.driver.take() {
            Some(Driver::Reader(mut conn, release)) => {
                conn.is_uploading &= end == End::Cut;
                release_or_close(conn, end, release);
            }
            Some(Driver::Task(ends)) => _ = ends.try_send(end),
            None => {}
        }
    }
}

impl<R: FnOnce(Box<Conn>) + Send + 'static> Download for Receiving<R> {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Next> {
        self.poll(cx)
    }
}

impl<R: FnOnce(Box<Conn>)> Drop for Receiving<R> {
    fn drop(&mut self) {
        if self.driver.is_some() {
            self.drain();
            self.release(End::Cut);
        }
    }
}
