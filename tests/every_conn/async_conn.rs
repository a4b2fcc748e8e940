//! `AsyncConn` over every kind of conn.

use std::future::poll_fn;
use std::io::{IoSlice, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use gonet::block_on;
use gonet::net::{self, AsyncConn, Cause, Conn, DynConn};
use gonet::time::from_now;

use crate::common::{HOUR, eventually, from_both, ms, past, spawn, tcp_pair, watchdog};
use crate::kinds::{Inverting, blocked_read, blocked_write, conns, pattern, streams};

/// Counts its wakes.
#[derive(Default)]
struct Task(AtomicUsize);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, SeqCst);
    }
}

impl Task {
    fn poll<T>(self: &Arc<Self>, poll: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> Poll<T> {
        poll(&mut Context::from_waker(&Waker::from(Arc::clone(self))))
    }

    /// A task whose read of `conn` is pending.
    fn reading(conn: &mut AsyncConn) -> Arc<Self> {
        let task = Arc::<Self>::default();
        assert!(
            task.poll(|cx| conn.poll_read(cx, &mut [0; 16]))
                .is_pending()
        );
        task
    }

    fn wait_for_wake(&self) {
        eventually("the task is woken", || self.0.load(SeqCst) > 0);
    }
}

fn read(conn: &mut AsyncConn) -> net::Result<Vec<u8>> {
    let mut buf = [0; 16];
    let count = block_on(conn.read_async(&mut buf))?;
    Ok(buf[..count].to_vec())
}

/// Writes `data` until the conn has no room, and returns how much it took.
fn fill(conn: &mut AsyncConn, data: &[u8]) -> usize {
    let (task, mut taken) = (Arc::<Task>::default(), 0);
    while let Poll::Ready(count) = task.poll(|cx| conn.poll_write(cx, &data[taken..])) {
        taken += count.unwrap();
        assert!(taken < data.len(), "the conn took everything");
    }
    taken
}

#[test]
fn an_async_conn_is_send_sync_and_unpin() {
    fn check<T: Send + Sync + Unpin>(_: &T) {}
    fn is_send(_: impl Send) {}
    let mut conn = AsyncConn::new(net::pipe().0);
    check(&conn);
    is_send(conn.read_async(&mut []));
    is_send(conn.write_async(&[]));
}

#[test]
fn a_stream_passes_whole_between_two_async_conns() {
    from_both(|| {
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let sent = pattern(1 << 20);
            let data = sent.clone();
            let writing = spawn(move || {
                let mut peer = AsyncConn::new(peer);
                assert_eq!(block_on(peer.write_async(&data)).unwrap(), data.len());
                match block_on(peer.close_write_async()) {
                    Err(error) if matches!(error.cause(), Cause::Unsupported) => None,
                    shut => shut.map(|()| Some(peer)).unwrap(),
                }
            });
            let mut conn = AsyncConn::new(conn);
            let (mut received, mut buf) = (Vec::<u8>::new(), [0; 5000]);
            while let count @ 1.. = block_on(conn.read_async(&mut buf)).unwrap() {
                received.extend(&buf[..count]);
            }
            assert!(received == sent);
            writing.join().unwrap();
        }
    });
}

#[test]
fn a_vectored_write_passes_over_empty_buffers_and_keeps_a_message_whole() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let mut bufs = vec![IoSlice::new(b""); 2000];
            bufs.extend([IoSlice::new(b"ab"), IoSlice::new(b"c")]);
            let mut conn = AsyncConn::new(conn);
            let written = block_on(poll_fn(|cx| conn.poll_write_vectored(cx, &bufs)));
            assert_eq!(written.unwrap(), 3);
            assert_eq!(peer.read(&mut [0; 16]).unwrap(), 3);
        }
    });
}

#[test]
fn data_wakes_the_task_that_polled_last() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let mut conn = AsyncConn::new(conn);
            let (first, last) = (Task::reading(&mut conn), Task::reading(&mut conn));
            assert_eq!(Arc::strong_count(&first), 1, "the first waker was kept");
            peer.write(b"x").unwrap();
            last.wait_for_wake();
            assert_eq!(read(&mut conn).unwrap(), b"x");
        }
    });
}

#[test]
fn a_deadline_that_is_set_later_ends_a_pending_read_and_a_new_one_revives_it() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            conn.set_read_deadline(from_now(HOUR)).unwrap();
            let mut reader = AsyncConn::new(conn.clone());
            let task = Task::reading(&mut reader);
            let deadline = from_now(ms(5));
            conn.set_read_deadline(deadline).unwrap();
            task.wait_for_wake();
            assert!(read(&mut reader).unwrap_err().is_timeout());
            assert!(Some(gonet::time::now()) >= deadline);

            conn.set_read_deadline(None).unwrap();
            let writing = spawn(move || peer.write(b"x").map(|_| peer));
            assert_eq!(read(&mut reader).unwrap(), b"x");
            writing.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_timeout_that_no_poll_saw_is_forgotten_when_the_deadline_is_renewed() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let mut conn = AsyncConn::new(conn);
            let task = Task::reading(&mut conn);
            conn.get_ref().set_read_deadline(past()).unwrap();
            task.wait_for_wake();
            conn.get_ref().set_read_deadline(None).unwrap();
            let writing = spawn(move || peer.write(b"x").map(|_| peer));
            assert_eq!(read(&mut conn).unwrap(), b"x");
            writing.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_write_that_times_out_says_what_the_peer_will_get() {
    from_both(|| {
        for kind in streams() {
            let (conn, mut peer) = (kind.open)();
            let (mut conn, data) = (AsyncConn::new(conn), pattern(8 << 20));
            conn.get_ref().set_write_deadline(from_now(ms(20))).unwrap();
            let error = block_on(conn.write_async(&data)).unwrap_err();
            assert!(error.is_timeout(), "{error}");

            let len = error.bytes_transferred();
            let reading = spawn(move || {
                let mut received = vec![0; len + 3];
                peer.read_exact(&mut received).map(|()| (received, peer))
            });
            conn.get_ref().set_write_deadline(None).unwrap();
            block_on(conn.write_async(b"end")).unwrap();
            assert!(reading.join().unwrap().unwrap().0 == [&data[..len], b"end"].concat());
        }
    });
}

#[test]
fn a_close_ends_a_pending_read() {
    from_both(|| {
        for kind in conns() {
            let (conn, _peer) = (kind.open)();
            let mut reader = AsyncConn::new(conn.clone());
            let task = Task::reading(&mut reader);
            conn.close().unwrap();
            task.wait_for_wake();
            let error = read(&mut reader).unwrap_err();
            assert!(error.is_closed() || matches!(error.cause(), Cause::ClosedPipe));
        }
    });
}

#[test]
fn dropping_a_pending_async_conn_closes_the_conn_and_frees_the_waker() {
    from_both(|| {
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let task = Task::reading(&mut AsyncConn::new(conn));
            assert_eq!(Arc::strong_count(&task), 1);
            assert_eq!(peer.read(&mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn going_back_to_blocking_calls_loses_no_byte_either_way() {
    from_both(|| {
        for kind in streams() {
            let (conn, mut peer) = (kind.open)();
            let (original, data) = (conn.clone(), pattern(8 << 20));
            let mut conn = AsyncConn::new(conn);
            Task::reading(&mut conn);
            let taken = fill(&mut conn, &data);
            let mut conn = conn.into_inner();
            assert_eq!(conn, original);

            let answering = spawn(move || {
                let mut received = vec![0; taken];
                peer.read_exact(&mut received).unwrap();
                peer.write(b"reply").unwrap();
                (received, peer)
            });
            let mut reply = [0; 5];
            conn.read_exact(&mut reply).unwrap();
            assert_eq!(&reply, b"reply");
            assert!(answering.join().unwrap().0 == data[..taken]);
        }
    });
}

#[test]
fn a_poll_waits_behind_a_blocked_read_without_blocking() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let blocked = blocked_read(&conn);
            let mut conn = AsyncConn::new(conn);
            let task = Task::reading(&mut conn);
            peer.write(b"x").unwrap();
            assert_eq!(blocked.join().unwrap().unwrap(), 1);
            peer.write(b"y").unwrap();
            task.wait_for_wake();
            assert_eq!(read(&mut conn).unwrap(), b"y");
        }
    });
}

#[test]
fn a_poll_never_writes_into_the_middle_of_a_blocked_write() {
    from_both(|| {
        for kind in streams() {
            let (conn, mut peer) = (kind.open)();
            let blocked = blocked_write(&conn);
            let writing = spawn(move || block_on(AsyncConn::new(conn).write_async(b"x")));
            let mut received = vec![0; (4 << 20) + 1];
            peer.read_exact(&mut received).unwrap();
            assert_eq!(received.last(), Some(&b'x'));
            blocked.join().unwrap().unwrap();
            writing.join().unwrap().unwrap();
        }
    });
}

#[test]
fn two_async_conns_on_one_socket_are_both_woken() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let mut conns = [conn.clone(), conn].map(AsyncConn::new);
        let tasks = conns.each_mut().map(Task::reading);
        peer.write(b"x").unwrap();
        tasks.iter().for_each(|task| task.wait_for_wake());
    });
}

#[test]
fn a_wrapper_is_not_bypassed() {
    struct Doubling(DynConn);

    impl Conn for Doubling {
        gonet::embed!(Conn from self.0, except write);

        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            self.0.write(&buf.repeat(2)).map(|_| buf.len())
        }
    }

    struct Trailing(DynConn);

    impl Conn for Trailing {
        gonet::embed!(Conn from self.0, except close_write);

        fn close_write(&self) -> net::Result<()> {
            self.0.write(b"!").and_then(|_| self.0.close_write())
        }
    }

    fn received_through(wrap: fn(DynConn) -> DynConn) -> String {
        let (conn, peer) = tcp_pair();
        let mut conn = AsyncConn::new(wrap(conn));
        block_on(conn.write_async(b"ab")).unwrap();
        block_on(conn.close_write_async()).unwrap();
        std::io::read_to_string(peer).unwrap()
    }

    watchdog(|| {
        assert_eq!(received_through(|c| DynConn::new(Doubling(c))), "abab");
        assert_eq!(received_through(|c| DynConn::new(Trailing(c))), "ab!");

        let (conn, peer) = tcp_pair();
        let mut conn = AsyncConn::new(DynConn::new(Inverting(conn)));
        assert!(conn.get_ref().downcast_ref::<Inverting>().is_some());
        peer.write(&[0]).unwrap();
        assert_eq!(read(&mut conn).unwrap(), [255]);
    });
}

#[test]
fn a_conn_that_panics_fails_the_poll() {
    struct Panicking(DynConn);

    impl Conn for Panicking {
        gonet::embed!(Conn from self.0, except read);

        fn read(&self, _: &mut [u8]) -> net::Result<usize> {
            panic!("on purpose")
        }
    }

    watchdog(|| {
        let error = read(&mut AsyncConn::new(DynConn::new(Panicking(net::pipe().0))));
        assert_eq!(error.unwrap_err().to_string(), "the conn panicked");
    });
}

#[test]
fn a_conn_that_is_always_ready_lets_other_tasks_run() {
    watchdog(|| {
        let (conn, peer) = tcp_pair();
        peer.write(&[0; 1000]).unwrap();
        let (mut conn, task) = (AsyncConn::new(conn), Arc::<Task>::default());
        block_on(conn.read_async(&mut [0])).unwrap();
        let ready =
            (0..999).take_while(|_| task.poll(|cx| conn.poll_read(cx, &mut [0])).is_ready());
        assert!(ready.count() < 999);
        assert_eq!(task.0.load(SeqCst), 1);
    });
}

#[cfg(feature = "tokio")]
#[test]
fn tokio_echoes_over_every_kind_of_stream() {
    use tokio::io::{self, AsyncReadExt, AsyncWriteExt};

    watchdog(|| {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(2).build().unwrap();
        for kind in streams() {
            let (conn, peer) = (kind.open)();
            let sent = pattern(1 << 20);
            let (len, data) = (sent.len(), sent.clone());
            let echoing = runtime.spawn(async move {
                let (from, mut to) = io::split(AsyncConn::new(peer));
                io::copy(&mut from.take(len as u64), &mut to).await?;
                to.shutdown().await
            });
            let (mut from, mut to) = io::split(AsyncConn::new(conn));
            let writing = runtime.spawn(async move { to.write_all(&data).await });
            runtime.block_on(async {
                let mut received = Vec::new();
                from.read_to_end(&mut received).await.unwrap();
                assert!(received == sent);
                writing.await.unwrap().unwrap();
                echoing.await.unwrap().unwrap();
            });
        }
    });
}

#[cfg(feature = "tokio")]
#[test]
fn tokio_sees_a_deadline_as_timed_out() {
    use tokio::io::AsyncReadExt;

    watchdog(|| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        for kind in conns() {
            let (conn, _peer) = (kind.open)();
            conn.set_read_deadline(from_now(ms(2))).unwrap();
            let error = runtime
                .block_on(AsyncConn::new(conn).read_u8())
                .unwrap_err();
            assert_eq!(error.kind(), std::io::ErrorKind::TimedOut);
        }
    });
}
