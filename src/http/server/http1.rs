//! The task of an HTTP/1 conn: it reads each head, and watches the client while the handler runs.

mod head;
mod transport;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};

use self::head::{RequestHead, take_head};
use self::transport::{Framing, Http1Transport, MAX_DISCARD, poll_discard};
use crate::http::Body;
use crate::http::exchange::Exchange;
use crate::http::exchange::read_after_return;
use crate::http::http1::BodyDecoder;
use crate::http::server::dispatch::{Dispatcher, Ending, Refusal};
use crate::http::timer::{Timer, after};
use crate::http::wire::Wire;
use crate::net::{self, Liveness};
use crate::time;

/// How far the task reads ahead while a handler runs, to notice a client that leaves.
const MAX_READ_AHEAD: usize = 16 << 10;
/// How often the task asks whether the client has left, while it cannot read and find out.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

type Http1Exchange = Exchange<Http1Transport>;

struct Http1Session<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    wire: &'a Arc<Wire>,
    task: &'a Waker,
    timer: &'a mut Timer,
    /// When to ask next whether the client has left.
    next_probe: Option<Instant>,
}

/// Serves a conn that was accepted at `start`, and has sent its first bytes.
pub(super) async fn serve(
    dispatcher: &Arc<Dispatcher>,
    wire: &Arc<Wire>,
    task: &Waker,
    timer: &mut Timer,
    mut start: Instant,
) -> Ending {
    let mut session = Http1Session {
        dispatcher,
        wire,
        task,
        timer,
        next_probe: None,
    };
    loop {
        if let Err(ending) = session.serve_request(start).await {
            return ending;
        }
        let deadline = after(time::now(), dispatcher.config.idle_timeout);
        if let Err(ending) = poll_fn(|cx| session.poll_idle(deadline, cx)).await {
            return ending;
        }
        start = time::now();
    }
}

impl Http1Session<'_> {
    /// Serves the request that began at `start`. It fails if no other can follow.
    async fn serve_request(&mut self, start: Instant) -> Result<(), Ending> {
        let mut seen = 0;
        let exchange = match poll_fn(|cx| self.poll_start(start, &mut seen, cx)).await? {
            Ok(exchange) => exchange,
            Err(refusal) => return Err(self.refuse(refusal).await),
        };
        self.next_probe = None;
        // Also if the task is dropped, the handler must learn that its conn has gone.
        let disconnect = scopeguard::guard(&exchange, |it| it.disconnect());
        let served = poll_fn(|cx| self.poll_handler(&exchange, cx)).await;
        if let Ok(()) | Err(Ending::Hijack) = served {
            scopeguard::ScopeGuard::into_inner(disconnect);
        }
        served?;

        let (body, keeps_alive) = {
            let mut state = exchange.transport.state.lock();
            (state.body.take(read_after_return), state.keeps_alive)
        };
        if !keeps_alive && body.remaining() == Some(0) && !self.has_unread() {
            return Err(Ending::Close);
        }
        if !keeps_alive || body.is_open() && !self.discard(body).await {
            return Err(Ending::Linger);
        }
        Ok(())
    }

    /// Reads a head, of which `seen` bytes have been looked at, and starts its handler.
    fn poll_start(
        &mut self,
        start: Instant,
        seen: &mut usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Result<Arc<Http1Exchange>, Refusal>, Ending>> {
        let config = &self.dispatcher.config;
        if self.dispatcher.lifecycle.is_closed() {
            return Poll::Ready(Err(Ending::Cut));
        }
        let head = self.wire.poll_parse(cx, |unread| {
            skip_empty_lines(unread);
            let head = take_head(unread, *seen, config);
            *seen = unread.len();
            head
        });
        match head {
            Poll::Ready(Ok(Some(head))) => Poll::Ready(Ok(head.map(|it| self.start(it, start)))),
            Poll::Ready(Ok(None) | Err(_)) => Poll::Ready(Err(Ending::Cut)),
            Poll::Pending => {
                ready!(self.poll_deadline(config.head_deadline(start), cx));
                Poll::Ready(Err(Ending::Cut))
            }
        }
    }

    fn start(&self, head: RequestHead, start: Instant) -> Arc<Http1Exchange> {
        let (dispatcher, len) = (self.dispatcher, head.body.remaining());
        let (wire, lifecycle) = (self.wire.clone(), dispatcher.lifecycle.clone());
        let (transport, parts) = Http1Transport::new(head, wire, lifecycle, self.task.clone());
        let deadlines = dispatcher.config.deadlines(start, time::now());
        let exchange = Exchange::new(transport, self.task.clone(), deadlines);
        let body = match len {
            Some(0) => Body::empty(),
            _ => Exchange::body(exchange.clone(), len),
        };
        dispatcher.start(parts, body, exchange.clone());
        exchange
    }

    /// Ready once the handler has sent its response, or the conn must end.
    fn poll_handler(
        &mut self,
        exchange: &Http1Exchange,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Ending>> {
        let status = exchange.status();
        let state = exchange.transport.state.lock();
        let abort = match state.framing {
            Some(Framing::UntilClose) => Ending::Reset,
            _ => Ending::Cut,
        };
        if state.wire.is_none() {
            return Poll::Ready(Err(Ending::Hijack));
        }
        if status.has_failed || self.dispatcher.lifecycle.is_closed() {
            return Poll::Ready(Err(abort));
        }
        if status.is_finished {
            return Poll::Ready(Ok(()));
        }
        let is_full = |unread: &[u8]| unread.len() >= MAX_READ_AHEAD;
        let peeked = if state.is_reading && state.body.is_open() {
            Poll::Ready(Ok(true))
        } else {
            self.wire.poll_peek(cx, is_full)
        };
        drop(state);
        match ready!(peeked) {
            Err(_) => return Poll::Ready(Err(abort)),
            Ok(true) if !self.has_client_left(cx) => {}
            // It may still be listening, so the response is sent all the same.
            Ok(_) => exchange.cancel(),
        }
        Poll::Pending
    }

    /// Notices a close or a reset that is behind bytes which the task must not read.
    fn has_client_left(&mut self, cx: &mut Context<'_>) -> bool {
        loop {
            let due = self
                .next_probe
                .get_or_insert_with(|| time::now() + PROBE_INTERVAL);
            if !self.timer.has_reached(Some(*due), cx) {
                return false;
            }
            self.next_probe = None;
            if self.wire.conn().liveness() == Liveness::Dead {
                return true;
            }
        }
    }

    /// Reads what the handler left of the body, and returns whether another request can follow.
    async fn discard(&mut self, mut body: BodyDecoder) -> bool {
        let deadline = self.dispatcher.config.head_deadline(time::now());
        let mut allowance = MAX_DISCARD;
        poll_fn(
            |cx| match poll_discard(&mut body, &mut allowance, self.wire, cx) {
                Poll::Pending => self.poll_deadline(deadline, cx).map(|()| false),
                ready => ready,
            },
        )
        .await
    }

    /// Answers a head that no handler can be given.
    async fn refuse(&mut self, refusal: Refusal) -> Ending {
        // A client that speaks HTTP/2 would take the answer for a frame.
        if self
            .wire
            .with_unread(|unread| unread.starts_with(b"PRI * HTTP/2"))
        {
            return Ending::Linger;
        }
        let (status, body) = (refusal.status, format!("{refusal}\n"));
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        );
        let (wire, mut rest) = (self.wire, response.as_bytes());
        let mut poll_write = |cx: &mut Context<'_>| {
            while !rest.is_empty() {
                rest.advance(ready!(wire.poll_write(cx, rest))?);
            }
            Poll::Ready(net::Result::Ok(()))
        };
        let deadline = self.dispatcher.config.head_deadline(time::now());
        poll_fn(|cx| match poll_write(cx) {
            Poll::Ready(_) => Poll::Ready(Ending::Linger),
            Poll::Pending => self.poll_deadline(deadline, cx).map(|()| Ending::Cut),
        })
        .await
    }

    /// Ready once the next request has begun to arrive.
    fn poll_idle(
        &mut self,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Ending>> {
        let begun = self.wire.poll_parse(cx, |unread| {
            skip_empty_lines(unread);
            (!unread.is_empty()).then_some(())
        });
        match begun {
            Poll::Ready(Ok(Some(()))) => return Poll::Ready(Ok(())),
            Poll::Pending if !self.dispatcher.lifecycle.is_stopped() => {
                ready!(self.poll_deadline(deadline, cx));
            }
            _ => {}
        }
        Poll::Ready(Err(Ending::Close))
    }

    fn poll_deadline(&mut self, deadline: Option<Instant>, cx: &mut Context<'_>) -> Poll<()> {
        let lifecycle = &self.dispatcher.lifecycle;
        lifecycle.poll_deadline(self.timer, deadline, cx)
    }

    /// Whether the client has sent more, so that a close would reset the conn.
    fn has_unread(&self) -> bool {
        let cx = &mut Context::from_waker(self.task);
        let peeked = self.wire.poll_peek(cx, |unread| !unread.is_empty());
        matches!(peeked, Poll::Ready(Ok(true)))
    }
}

/// Some clients send an empty line after a body, which is not the start of a request.
fn skip_empty_lines(unread: &mut BytesMut) {
    let blanks = unread.iter().take_while(|byte| b"\r\n".contains(byte));
    unread.advance(blanks.count());
}
