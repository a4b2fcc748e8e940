//! The requests of an HTTP/1 conn, one after another.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use hyper::body::Incoming;

use super::codec::{Codec, Outbox, Products};
use super::response::Responder;
use crate::http::server::config::after;
use crate::http::server::dispatch::{Dispatcher, Ending};
use crate::http::timer::Timer;
use crate::http::wire::Wire;
use crate::time;

struct Session<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    wire: &'a Wire,
    task: &'a Waker,
    timer: &'a mut Timer,
}

/// Serves a conn that was accepted at `start`, and has sent its first bytes.
pub(in crate::http::server) async fn serve(
    dispatcher: &Arc<Dispatcher>,
    wire: &Wire,
    task: &Waker,
    timer: &mut Timer,
    mut start: Instant,
) -> Ending {
    let mut session = Session {
        dispatcher,
        wire,
        task,
        timer,
    };
    loop {
        // Its state is large, and without the box an idle conn would keep the room for it.
        if let Err(ending) = Box::pin(session.serve_until_idle(start)).await {
            return ending;
        }
        let deadline = after(time::now(), dispatcher.config.idle_timeout);
        if let Err(ending) = poll_fn(|cx| session.poll_idle(deadline, cx)).await {
            return ending;
        }
        start = time::now();
    }
}

impl Session<'_> {
    /// Serves the requests that have begun to arrive. hyper and its buffers exist only meanwhile, so
    /// that an idle conn is small.
    async fn serve_until_idle(&mut self, mut start: Instant) -> Result<(), Ending> {
        let (dispatcher, wire) = (self.dispatcher, self.wire);
        let products = Products::default();
        let mut codec = Codec::new(&dispatcher.config, wire, &products);
        loop {
            let deadline = dispatcher.config.head_deadline(start);
            let request = poll_fn(|cx| self.poll_request(&mut codec, deadline, cx)).await?;
            let (deadlines, task) = (
                dispatcher.config.deadlines(start, time::now()),
                self.task.clone(),
            );
            let mut responder = Responder::start(dispatcher, wire, request, deadlines, task);
            match poll_fn(|cx| responder.poll_respond(&mut codec, self.timer, cx)).await {
                Ok(()) => {}
                Err(ending @ Ending::Hijack(_)) => {
                    let body = responder.take_unread_body(&mut Context::from_waker(self.task));
                    wire.unread(&codec.into_unparsed());
                    wire.unread(&body);
                    return Err(ending);
                }
                Err(ending) => return Err(ending),
            }
            if !responder.has_read_body() && !self.discard_body(&mut responder, &mut codec).await {
                return Err(Ending::Linger);
            }
            if responder.is_last() || codec.is_done() && !codec.has_request() {
                return Err(self.ending_after(codec));
            }
            if !codec.has_request() {
                break;
            }
            start = time::now();
        }
        // Some clients send an empty line after a body, which is not the start of a request.
        let unparsed = codec.into_unparsed();
        let blank = unparsed.iter().take_while(|it| b"\r\n".contains(it));
        wire.unread(&unparsed[blank.count()..]);
        Ok(())
    }

    fn poll_request(
        &mut self,
        codec: &mut Codec<'_>,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(http::Request<Incoming>, Outbox), Ending>> {
        if self.dispatcher.lifecycle.is_closed() {
            return Poll::Ready(Err(Ending::Cut));
        }
        if let Some(request) = codec.next_request(cx) {
            return Poll::Ready(Ok(request));
        }
        // The head is malformed or too large, and hyper has encoded the refusal.
        if codec.is_done() && codec.poll_flush(cx).is_ready() {
            return Poll::Ready(Err(Ending::Linger));
        }
        self.poll_deadline(deadline, cx).map(|()| Err(Ending::Cut))
    }

    /// Returns whether another request can follow.
    async fn discard_body(&mut self, responder: &mut Responder<'_>, codec: &mut Codec<'_>) -> bool {
        let deadline = self.dispatcher.config.head_deadline(time::now());
        let discarded = poll_fn(|cx| match responder.poll_discard(codec, cx) {
            _ if responder.is_last() => Poll::Ready(false),
            // What hyper has encoded since the response is its refusal of the next request.
            Poll::Ready(is_read) if codec.poll_flush(cx).is_ready() => Poll::Ready(is_read),
            _ => self.poll_deadline(deadline, cx).map(|()| false),
        });
        discarded.await
    }

    /// Ready once the next request has begun to arrive.
    fn poll_idle(
        &mut self,
        deadline: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Ending>> {
        match self.wire.poll_peek(cx, |unread| !unread.is_empty()) {
            Poll::Ready(Ok(true)) => Poll::Ready(Ok(())),
            Poll::Ready(Ok(false) | Err(_)) => Poll::Ready(Err(Ending::Close)),
            Poll::Pending if self.dispatcher.lifecycle.is_stopped() => {
                Poll::Ready(Err(Ending::Close))
            }
            Poll::Pending => self
                .poll_deadline(deadline, cx)
                .map(|()| Err(Ending::Close)),
        }
    }

    fn poll_deadline(&mut self, deadline: Option<Instant>, cx: &mut Context<'_>) -> Poll<()> {
        self.dispatcher
            .lifecycle
            .poll_deadline(self.timer, deadline, cx)
    }

    /// How to close after the last response.
    fn ending_after(&self, codec: Codec<'_>) -> Ending {
        let cx = &mut Context::from_waker(self.task);
        let has_more = codec.has_request()
            || !codec.into_unparsed().is_empty()
            || matches!(
                self.wire.poll_peek(cx, |it| !it.is_empty()),
                Poll::Ready(Ok(true))
            );
        if has_more {
            Ending::Linger
        } else {
            Ending::Close
        }
    }
}
