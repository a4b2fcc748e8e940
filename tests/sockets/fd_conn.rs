//! Pipes, terminals and other descriptors as conns. `every_conn` has what they share with sockets.

use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use gonet::context::Context;
use gonet::net::{AsyncConn, FdConn};
use gonet::time::from_now;
use rustix::event::{EventfdFlags, eventfd};
use rustix::fs::{self, Mode, OFlags};
use rustix::pty::{self, OpenptFlags};

use crate::common::{blocked, from_both, in_child, ms, stop_ignoring_sigpipe, watchdog};

fn is_nonblocking(fd: impl AsFd) -> bool {
    fs::fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK)
}

/// The master and the slave.
fn terminal() -> (OwnedFd, OwnedFd) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = pty::openpt(flags).unwrap();
    pty::unlockpt(&master).unwrap();
    let name = pty::ptsname(&master, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    (master, fs::open(name, flags, Mode::empty()).unwrap())
}

/// A deadline, a context and a close each end a read of `conn`, which has nothing to read.
fn assert_reads_can_be_ended(conn: FdConn) {
    conn.set_read_deadline(from_now(ms(2))).unwrap();
    assert!(conn.read(&mut [0; 8]).unwrap_err().is_timeout());
    conn.set_read_deadline(None).unwrap();
    let (ctx, _cancel) = Context::background().with_timeout(ms(2));
    assert!(ctx.run(|| conn.read(&mut [0; 8])).unwrap_err().is_timeout());

    let conn = gonet::net::DynConn::from(conn);
    let same = conn.clone();
    let reading = blocked(move || same.read(&mut [0; 8]));
    conn.close().unwrap();
    assert!(reading.join().unwrap().unwrap_err().is_closed());
}

#[test]
fn a_child_is_one_conn_whose_half_close_ends_its_input() {
    from_both(|| {
        let mut cat = Command::new("cat");
        let cat = cat.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = cat.spawn().unwrap();
        let output = FdConn::new(child.stdout.take().unwrap()).unwrap();
        let conn = FdConn::join(output, FdConn::new(child.stdin.take().unwrap()).unwrap());
        let mut input = AsyncConn::new(conn.clone());
        let writing = gonet::runtime::spawn_future(async move {
            input.write_async(&[b'x'; 200_000]).await?;
            input.close_write_async().await
        });
        assert_eq!(io::read_to_string(conn).unwrap().len(), 200_000);
        writing.join().unwrap().unwrap();
        assert!(gonet::blocking(|| child.wait()).unwrap().success());
    });
}

#[test]
fn both_ends_of_a_terminal_are_conns() {
    from_both(|| {
        let (master, shared) = terminal();
        let master = FdConn::new(master).unwrap();
        let slave = FdConn::duplicate(&shared).unwrap();
        assert!(!is_nonblocking(&shared));
        master.write(b"line\n").unwrap();
        assert_eq!(slave.read(&mut [0; 16]).unwrap(), 5);
        let mut echo = [0; 6];
        (&master).read_exact(&mut echo).unwrap();
        assert_eq!(&echo, b"line\r\n");
        assert_reads_can_be_ended(slave);
        assert_reads_can_be_ended(master);
    });
}

#[test]
fn a_fifo_is_a_conn() {
    from_both(|| {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("fifo");
        fs::mkfifoat(fs::CWD, &path, Mode::RWXU).unwrap();
        let mut file = File::options().read(true).write(true).open(path).unwrap();
        let conn = FdConn::duplicate(&file).unwrap();
        file.write_all(b"abc").unwrap();
        assert_eq!(conn.read(&mut [0; 16]).unwrap(), 3);
        assert_reads_can_be_ended(conn);
    });
}

#[test]
fn an_eventfd_is_a_conn_but_a_blocking_one_cannot_be_shared() {
    from_both(|| {
        let counter = eventfd(7, EventfdFlags::CLOEXEC).unwrap();
        let refusal = FdConn::duplicate(&counter).unwrap_err().to_string();
        assert!(refusal.ends_with("others share that flag"), "{refusal}");
        assert!(!is_nonblocking(&counter));

        let (conn, mut value) = (FdConn::new(counter).unwrap(), [0; 8]);
        assert_eq!(conn.read(&mut value).unwrap(), 8);
        assert_eq!(u64::from_ne_bytes(value), 7);
        assert_reads_can_be_ended(conn);
    });
}

#[test]
fn a_shared_pipe_or_socket_stays_blocking_for_its_other_users() {
    from_both(|| {
        let (pipe, _writer) = io::pipe().unwrap();
        let (socket, _peer) = UnixStream::pair().unwrap();
        for shared in [pipe.as_fd(), socket.as_fd()] {
            assert_reads_can_be_ended(FdConn::duplicate(shared).unwrap());
            assert!(!is_nonblocking(shared));
        }
    });
}

#[test]
fn taking_over_a_copy_of_standard_input_leaves_that_blocking() {
    in_child(|| {
        let (pipe, _writer) = io::pipe().unwrap();
        rustix::stdio::dup2_stdin(&pipe).unwrap();
        assert_reads_can_be_ended(FdConn::new(pipe).unwrap());
        assert!(!is_nonblocking(io::stdin()));
    });
}

#[test]
fn the_null_device_is_at_its_end() {
    watchdog(|| {
        let null = FdConn::duplicate(File::open("/dev/null").unwrap()).unwrap();
        assert_eq!(null.read(&mut [0]).unwrap(), 0);
    });
}

#[test]
fn a_write_to_a_pipe_with_no_reader_raises_no_sigpipe() {
    in_child(|| {
        stop_ignoring_sigpipe();
        from_both(|| {
            let (reader, writer) = io::pipe().unwrap();
            let conn = gonet::net::DynConn::from(FdConn::new(writer).unwrap());
            let same = conn.clone();
            let writing = blocked(move || same.write(&vec![0; 2 << 20]));
            drop(reader);
            let failures = [
                writing.join().unwrap(),
                conn.write_vectored(&[IoSlice::new(b"x"); 2]),
                gonet::block_on(AsyncConn::new(conn).write_async(b"x")),
            ];
            for failure in failures {
                assert_eq!(failure.unwrap_err().kind(), ErrorKind::BrokenPipe);
            }
        });
    });
}

#[test]
fn a_regular_file_is_refused_and_given_back() {
    let refusal = FdConn::new(tempfile::tempfile().unwrap()).unwrap_err();
    let text = refusal.to_string();
    assert!(text.starts_with("open file fd "), "{text}");
    assert!(text.ends_with("a regular file cannot be polled: use it inside gonet::blocking"));
    assert!(!is_nonblocking(refusal.into_inner()));

    let refusal = FdConn::duplicate(File::open("/").unwrap()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidInput);
}

#[test]
fn an_error_names_the_descriptor() {
    let conn = FdConn::new(io::pipe().unwrap().0).unwrap();
    let name = conn.local_addr();
    conn.set_deadline(crate::common::past()).unwrap();
    let error = conn.read(&mut [0]).unwrap_err();
    assert_eq!(error.to_string(), format!("read file {name}: i/o timeout"));
}
