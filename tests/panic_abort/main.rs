//! gonet in a program that is built with `panic = "abort"`, which .ci/panic-abort does.
//!
//! Nothing here may depend on unwinding, so there is no test harness: the first failure aborts.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::runtime::{self, Builder};
use gonet::sync::{Chan, Mutex, WaitGroup};
use gonet::{blocking, go, select, time};

const MOMENT: Duration = Duration::from_millis(10);
const TIME_LIMIT: Duration = Duration::from_secs(120);
const PANIC: &str = "panic";

macro_rules! run {
    ($($check:ident),* $(,)?) => {$(
        $check();
        go($check).join().unwrap();
        println!("{} ... ok", stringify!($check));
    )*};
}

fn main() {
    if !cfg!(panic = "abort") {
        panic!("this must be built with -C panic=abort");
    }
    thread::spawn(|| {
        thread::sleep(TIME_LIMIT);
        panic!("a check has hung:\n{}", runtime::dump());
    });
    if env::args().any(|arg| arg == PANIC) {
        return drop(go(|| panic!("on purpose")).join());
    }
    run! {
        a_deadline_ends_a_read_and_leaves_the_conn_usable,
        a_cancel_ends_a_read_and_leaves_the_conn_usable,
        a_close_ends_a_read,
        a_select_times_out_and_a_closed_channel_refuses,
        borrowing_closures_run_and_are_dropped,
        a_spawn_that_fails_is_an_error,
        a_panic_in_a_goroutine_is_reported_and_ends_the_process,
    }
}

fn pair() -> (DynConn, DynConn) {
    let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
    let conn = net::dial("tcp", &listener.addr().to_string()).unwrap();
    (conn, listener.accept().unwrap())
}

fn read(conn: &DynConn) -> net::Result<usize> {
    conn.read(&mut [0; 16])
}

fn assert_usable(conn: &DynConn, peer: &DynConn) {
    peer.write(b"x").unwrap();
    assert_eq!(read(conn).unwrap(), 1);
}

fn a_deadline_ends_a_read_and_leaves_the_conn_usable() {
    let (conn, peer) = pair();
    conn.set_deadline(Some(Instant::now() + MOMENT)).unwrap();
    assert!(read(&conn).unwrap_err().is_timeout());
    conn.set_deadline(None).unwrap();
    assert_usable(&conn, &peer);
}

fn a_cancel_ends_a_read_and_leaves_the_conn_usable() {
    let (conn, peer) = pair();
    let (ctx, cancel) = Context::background().with_cancel();
    time::after_func(MOMENT, move || cancel.cancel());
    assert!(ctx.run(|| read(&conn)).unwrap_err().is_canceled());
    assert_usable(&conn, &peer);
}

fn a_close_ends_a_read() {
    let (conn, _peer) = pair();
    let closing = conn.clone();
    time::after_func(MOMENT, move || closing.close().unwrap());
    assert!(read(&conn).unwrap_err().is_closed());
}

fn a_select_times_out_and_a_closed_channel_refuses() {
    let idle = Chan::<u8>::new(0);
    assert!(select! { recv(idle) => false, recv(time::after(MOMENT)) => true });
    idle.close();
    assert!(idle.send(1).is_err());
}

fn borrowing_closures_run_and_are_dropped() {
    let (count, group) = (Mutex::new(0), WaitGroup::new());
    group.go(|| time::sleep(MOMENT));
    runtime::scope(|s| {
        for _ in 0..10 {
            s.go(|| blocking(|| *count.lock() += 1));
        }
    });
    group.wait();
    assert_eq!(count.into_inner(), 10);
}

fn a_spawn_that_fails_is_an_error() {
    let impossible = Builder::new().stack_size(usize::MAX / 2);
    assert!(runtime::scope(|s| impossible.go_scoped(s, || ()).is_err()));
}

fn a_panic_in_a_goroutine_is_reported_and_ends_the_process() {
    let mut child = Command::new(env::current_exe().unwrap());
    let ended = blocking(|| child.arg(PANIC).output().unwrap());
    assert_eq!(ended.status.signal(), Some(libc::SIGABRT));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("on purpose"));
}
