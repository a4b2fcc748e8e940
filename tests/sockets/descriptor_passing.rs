//! Descriptors arrive once, have an owner, and cannot be forged.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use gonet::net::{self, ControlMessage, UnixConn, UnixNetwork};

use crate::common::{
    Limit, blocked, emulated, from_both, in_child, open_descriptors, set_limit, skip, switch_on,
    tcp, tcp_pair,
};
use crate::fixtures::{
    UNIX_NETWORKS, assert_ends, assert_fails, assert_silent, assert_times_out, next, send_fd,
    stream_pair, watched_fd,
};

const ROOM: usize = ControlMessage::space_for_fds(8);
/// More than a socket's buffer holds.
const OVERSIZED: usize = 4 << 20;

/// Reads `len` bytes, and gathers the descriptors that come with them.
fn receive(conn: &UnixConn, mut len: usize) -> Vec<OwnedFd> {
    let (mut buf, mut control, mut fds) = (vec![0; 1 << 16], [0; ROOM], Vec::new());
    while len > 0 {
        let got = conn.read_msg(&mut buf, &mut control).unwrap();
        len -= got.len;
        fds.extend(got.fds);
    }
    fds
}

#[test]
fn a_passed_tcp_conn_works_for_its_receiver() {
    from_both(|| {
        let ((a, b), (client, server)) = (stream_pair(), tcp_pair());
        send_fd(&a, b"x", tcp(&server)).unwrap();
        server.close().unwrap();
        let server = net::file_conn(&receive(&b, 1)[0]).unwrap();
        server.write(b"new owner").unwrap();
        assert_eq!(next(&client), b"new owner");
    });
}

#[test]
fn descriptors_arrive_in_order() {
    from_both(|| {
        let (a, b) = stream_pair();
        let [(x, x_peer), (y, y_peer), (z, z_peer)] = [(); 3].map(|()| watched_fd());
        let (two, one) = ([x.as_fd(), y.as_fd()], [z.as_fd()]);
        let control = [ControlMessage::Rights(&two), ControlMessage::Rights(&one)];
        a.write_msg(b"x", &control, None).unwrap();
        let fds: [_; 3] = receive(&b, 1).try_into().unwrap();
        for (n, fd) in (0..).zip(fds) {
            UnixConn::try_from(fd).unwrap().write(&[n]).unwrap();
        }
        assert_eq!(
            [x_peer, y_peer, z_peer].map(|peer| next(&peer)),
            [[0], [1], [2]]
        );
    });
}

#[test]
fn an_empty_datagram_carries_a_descriptor_without_a_filler() {
    from_both(|| {
        let (a, b) = UnixConn::pair(UnixNetwork::Datagram).unwrap();
        assert_eq!(send_fd(&a, b"", watched_fd().0).unwrap(), 0);
        let mut control = [0; ROOM];
        let got = b.read_msg(&mut [0; 16], &mut control).unwrap();
        assert_eq!((got.len, got.fds.len(), got.truncated), (0, 1, false));
        assert_eq!(got.control_messages().count(), 0);
    });
}

#[test]
fn writes_without_data_pair_up_with_reads_without_a_buffer() {
    from_both(|| {
        for network in UNIX_NETWORKS {
            let (a, b) = UnixConn::pair(network).unwrap();
            for _ in 0..2 {
                send_fd(&a, b"", watched_fd().0).unwrap();
                let mut control = [0; ROOM];
                let got = b.read_msg(&mut [], &mut control).unwrap();
                assert_eq!((got.len, got.fds.len()), (0, 1));
            }
            a.write(b"data").unwrap();
            assert_eq!(next(&b), b"data");
        }
    });
}

#[test]
fn no_descriptors_and_no_data_put_nothing_on_a_stream() {
    from_both(|| {
        let (a, b) = stream_pair();
        a.write_msg(b"", &[ControlMessage::Rights(&[])], None)
            .unwrap();
        assert_silent(&b);
    });
}

#[test]
fn an_oversized_write_goes_whole_and_its_descriptor_once() {
    from_both(|| {
        let (a, b) = stream_pair();
        let write = blocked(move || send_fd(&a, &vec![0; OVERSIZED], watched_fd().0));
        assert_eq!(receive(&b, OVERSIZED).len(), 1);
        assert_eq!(write.join().unwrap().unwrap(), OVERSIZED);
    });
}

#[test]
fn a_write_that_is_cut_short_has_sent_its_descriptor_if_it_sent_a_byte() {
    from_both(|| {
        let (a, b) = stream_pair();
        let data = vec![0; OVERSIZED];
        let (mut bytes, mut fds) = (0, 0);
        // The last attempt meets a buffer that the others have filled.
        loop {
            let send = || send_fd(&a, &data, watched_fd().0);
            let sent = assert_times_out(|t| a.set_write_deadline(t), send).bytes_transferred();
            if sent == 0 && bytes > 0 {
                break;
            }
            (bytes, fds) = (bytes + sent, fds + usize::from(sent > 0));
        }
        assert_eq!(receive(&b, bytes).len(), fds);
        assert_silent(&b);
    });
}

#[test]
fn no_kind_of_read_leaks_a_descriptor() {
    let reads: [fn(&UnixConn); 5] = [
        |conn| assert_eq!(next(conn), b"x"),
        |conn| assert_eq!(conn.read_from(&mut [0; 4]).unwrap().0, 1),
        |conn| assert_eq!(conn.read_msg(&mut [0; 4], &mut []).unwrap().len, 1),
        |conn| {
            assert_eq!(
                conn.read_msg(&mut [0; 4], &mut [0; ROOM])
                    .unwrap()
                    .fds
                    .len(),
                1
            )
        },
        |conn| conn.close().unwrap(),
    ];
    from_both(move || {
        for network in UNIX_NETWORKS {
            for read in reads {
                let ((a, b), (fd, watcher)) = (UnixConn::pair(network).unwrap(), watched_fd());
                send_fd(&a, b"x", fd).unwrap();
                read(&b);
                assert_ends(&watcher);
            }
        }
    });
}

#[test]
fn a_control_buffer_that_is_too_small_reports_it_and_leaks_nothing() {
    if emulated() {
        return skip("an emulator keeps the descriptors that do not fit");
    }
    from_both(|| {
        let header = ControlMessage::space(0);
        for len in 0..header + 5 * 4 {
            let ((a, b), (fd, watcher)) = (stream_pair(), watched_fd());
            a.write_msg(b"x", &[ControlMessage::Rights(&[fd.as_fd(); 5])], None)
                .unwrap();
            let mut control = vec![0; len];
            let got = b.read_msg(&mut [0; 4], &mut control).unwrap();
            assert!(got.control_truncated);
            assert_eq!(got.fds.len(), len.saturating_sub(header) / 4);
            drop((got, fd));
            assert_ends(&watcher);
        }
    });
}

#[test]
fn at_the_descriptor_limit_the_data_arrives_and_the_loss_is_reported() {
    in_child(|| {
        let ((a, b), (fd, watcher)) = (stream_pair(), watched_fd());
        send_fd(&a, b"x", fd).unwrap();
        let (mut control, old) = ([0; ROOM], set_limit(Limit::Descriptors, 0));
        let got = b.read_msg(&mut [0; 4], &mut control).unwrap();
        set_limit(Limit::Descriptors, old);
        assert_eq!(
            (got.len, got.fds.len(), got.control_truncated),
            (1, 0, true)
        );
        assert_ends(&watcher);
    });
}

#[test]
fn old_bytes_in_the_control_buffer_are_not_taken_for_descriptors() {
    from_both(|| {
        let (a, b) = stream_pair();
        let mut control = [0; ROOM];
        send_fd(&a, b"x", watched_fd().0).unwrap();
        let kept = b.read_msg(&mut [0; 4], &mut control).unwrap().fds;
        a.write(b"y").unwrap();
        let again = b.read_msg(&mut [0; 4], &mut control).unwrap().fds;
        assert_eq!((kept.len(), again.len()), (1, 0));
    });
}

#[test]
fn a_pidfd_has_an_owner_too() {
    const SO_PASSPIDFD: i32 = 76;
    in_child(|| {
        let (a, b) = stream_pair();
        if let Err(error) = switch_on(&b, libc::SOL_SOCKET, SO_PASSPIDFD) {
            return skip(format_args!("no SO_PASSPIDFD: {error}"));
        }
        a.write(b"x").unwrap();
        let (before, mut control) = (open_descriptors(), [0; ROOM]);
        let got = b.read_msg(&mut [0; 4], &mut control).unwrap();
        assert!(got.pidfd.is_some() && got.fds.is_empty());
        assert_eq!(got.control_messages().count(), 0);
        drop(got);
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn a_bare_number_cannot_be_sent_as_a_descriptor() {
    from_both(|| {
        let (a, b) = stream_pair();
        let data = &a.as_raw_fd().to_ne_bytes();
        let forged = ControlMessage::Other {
            level: libc::SOL_SOCKET,
            kind: libc::SCM_RIGHTS,
            data,
        };
        assert_fails(
            a.write_msg(b"x", &[forged], None),
            "must be sent as ControlMessage::Rights",
        );
        assert_silent(&b);
    });
}

#[test]
fn a_message_carries_at_most_253_descriptors() {
    in_child(|| {
        let ((a, b), (fd, _watcher)) = (stream_pair(), watched_fd());
        let send = |count| {
            a.write_msg(
                b"x",
                &[ControlMessage::Rights(&vec![fd.as_fd(); count])],
                None,
            )
        };
        assert_fails(send(254), "sendmsg: invalid argument");
        send(253).unwrap();
        let mut control = [0; ControlMessage::space_for_fds(253)];
        assert_eq!(
            b.read_msg(&mut [0; 4], &mut control).unwrap().fds.len(),
            253
        );
    });
}
