//! A host that does not ignore `SIGPIPE` survives a broken conn, and keeps its own signals.
#![allow(unsafe_code)]

use std::io::{ErrorKind, IoSlice};
use std::{mem, ptr};

use gonet::io;
use gonet::net::{self, DynConn};

use crate::common::{from_both, in_child, stop_ignoring_sigpipe, tcp_pair};
use crate::support::*;

/// Blocks or unblocks it for this thread, and returns whether it was blocked.
fn mask_sigpipe(how: libc::c_int) -> bool {
    // SAFETY: all zeroes is the empty set.
    let [mut set, mut before]: [libc::sigset_t; 2] = unsafe { mem::zeroed() };
    // SAFETY: the set is live.
    unsafe { libc::sigaddset(&raw mut set, libc::SIGPIPE) };
    // SAFETY: both sets are live.
    unsafe { libc::pthread_sigmask(how, &raw const set, &raw mut before) };
    // SAFETY: the set is live.
    unsafe { libc::sigismember(ptr::from_ref(&before), libc::SIGPIPE) == 1 }
}

fn sigpipe_is_pending() -> bool {
    // SAFETY: all zeroes is the empty set.
    let mut set: libc::sigset_t = unsafe { mem::zeroed() };
    // SAFETY: the set is live.
    unsafe { libc::sigpending(&raw mut set) };
    // SAFETY: as above.
    unsafe { libc::sigismember(&raw const set, libc::SIGPIPE) == 1 }
}

fn write_in_every_way_to_broken_conns() {
    let ways: [fn(&DynConn) -> Option<net::Error>; 4] = [
        |conn| conn.write(b"x").err(),
        |conn| conn.write_vectored(&[IoSlice::new(b"x"); 2]).err(),
        |conn| io::send_file(conn, &file_of(&noise(300_000))).err(),
        |conn| {
            let (producer, src) = tcp_pair();
            produce(producer, 300_000);
            io::copy(conn, &src).err()
        },
    ];
    for pair in [tcp_pair, unix_pair] {
        for write in ways {
            let (conn, _) = pair();
            // On TCP the first write provokes the reset, and the next may report that.
            let mut errors = std::iter::repeat_with(|| write(&conn)).flatten().take(2);
            assert!(errors.any(|error| error.kind() == ErrorKind::BrokenPipe));
        }
    }
}

#[test]
fn a_broken_conn_is_an_error_on_any_thread() {
    in_child(|| {
        stop_ignoring_sigpipe();
        from_both(|| {
            write_in_every_way_to_broken_conns();
            assert!(!mask_sigpipe(libc::SIG_UNBLOCK), "it was left blocked");
        });
    });
}

#[test]
fn a_host_that_blocks_sigpipe_keeps_its_mask_and_its_pending_signal() {
    in_child(|| {
        stop_ignoring_sigpipe();
        mask_sigpipe(libc::SIG_BLOCK);
        write_in_every_way_to_broken_conns();
        assert!(!sigpipe_is_pending());

        // SAFETY: the signal is blocked, so it only becomes pending.
        unsafe { libc::raise(libc::SIGPIPE) };
        write_in_every_way_to_broken_conns();
        assert!(sigpipe_is_pending());
        assert!(mask_sigpipe(libc::SIG_BLOCK));
    });
}
