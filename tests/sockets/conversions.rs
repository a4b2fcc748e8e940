//! Descriptors and std's sockets, in and out.

use std::fs::File;
use std::io::{Read, Write};
use std::net as std_net;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net as std_unix;

use gonet::net::{
    self, Datagram, TcpConn, TcpListener, UdpConn, UnixConn, UnixListener, UnixNetwork,
};
use socket2::{Domain, SockRef, Socket, Type};

use crate::common::{
    Limit, blocked, dial_to, from_both, in_child, set_limit, tcp, tcp_listener, tcp_pair,
};
use crate::fixtures::{
    Place, UNIX_NETWORKS, addr_of, assert_ends, assert_fails, assert_silent, assert_times_out,
    loopback, next, stream_pair, udp_pair, udp_socket,
};
use crate::sys::is_cloexec;

fn make_blocking(fd: &OwnedFd) {
    SockRef::from(fd).set_nonblocking(false).unwrap();
}

#[test]
fn a_listener_keeps_its_deadline_and_its_close_when_a_duplicate_is_made_blocking() {
    from_both(|| {
        let listener = tcp_listener();
        let duplicate = listener
            .downcast_ref::<TcpListener>()
            .unwrap()
            .file()
            .unwrap();
        assert!(is_cloexec(&duplicate) && SockRef::from(&duplicate).nonblocking().unwrap());
        make_blocking(&duplicate);
        assert_times_out(|t| listener.set_deadline(t), || listener.accept());

        listener.set_deadline(None).unwrap();
        let acceptor = listener.clone();
        let accept = blocked(move || acceptor.accept());
        listener.close().unwrap();
        assert!(accept.join().unwrap().unwrap_err().is_closed());
    });
}

#[test]
fn a_conn_keeps_its_deadlines_when_a_duplicate_is_made_blocking() {
    from_both(|| {
        let (unix, _peer) = stream_pair();
        make_blocking(&unix.file().unwrap());
        let (data, set) = (vec![0; 4 << 20], |t| unix.set_deadline(t));
        assert_silent(&unix);
        assert_times_out(set, || unix.write_msg(&data, &[], None));
        assert_times_out(set, || unix.write(&data));

        let udp = udp_socket();
        make_blocking(&udp.file().unwrap());
        let set = |t| udp.set_deadline(t);
        assert_times_out(set, || udp.read_from(&mut [0; 4]));
        assert_times_out(set, || udp.read_msg(&mut [0; 4], &mut []));
        assert_times_out(set, || udp.read_batch(&mut [Datagram::with_capacity(4)]));
    });
}

#[test]
fn an_imported_blocking_listener_has_deadlines_and_accepts() {
    from_both(|| {
        let bind = || std_net::TcpListener::bind(loopback(0)).unwrap();
        for listener in [
            net::file_listener(bind()).unwrap(),
            TcpListener::try_from(bind()).unwrap().into(),
        ] {
            assert_times_out(|t| listener.set_deadline(t), || listener.accept());
            listener.set_deadline(None).unwrap();
            dial_to(&listener).write(b"hello").unwrap();
            assert_eq!(next(&listener.accept().unwrap()), b"hello");
        }
    });
}

#[test]
fn a_duplicate_has_the_same_addresses_and_outlives_the_original() {
    from_both(|| {
        let (client, server) = tcp_pair();
        assert_silent(&server);
        let duplicate = net::file_conn(tcp(&server).file().unwrap()).unwrap();
        assert_eq!(duplicate.local_addr(), server.local_addr());
        assert_eq!(duplicate.remote_addr(), server.remote_addr());
        server.close().unwrap();
        assert!(tcp(&server).file().unwrap_err().is_closed());

        let read = blocked(move || next(&duplicate));
        client.write(b"still").unwrap();
        assert_eq!(read.join().unwrap(), b"still");
        assert_ends(&client);
    });
}

#[test]
fn file_functions_pick_the_concrete_type() {
    from_both(|| {
        let (client, server) = udp_pair();
        let (conn, packets) = (
            net::file_conn(&client).unwrap(),
            net::file_packet_conn(&server).unwrap(),
        );
        assert!(
            conn.downcast_ref::<UdpConn>().is_some() && packets.downcast_ref::<UdpConn>().is_some()
        );
        conn.write(b"x").unwrap();
        assert_eq!(
            packets.read_from(&mut [0; 4]).unwrap(),
            (1, client.local_addr())
        );

        for network in UNIX_NETWORKS {
            let (original, _peer) = UnixConn::pair(network).unwrap();
            let conn = net::file_conn(&original).unwrap();
            assert_eq!(
                conn.downcast_ref::<UnixConn>().unwrap().remote_addr(),
                original.remote_addr()
            );
        }

        let place = Place::new();
        let original = net::listen_unix("unixpacket", &place.addr(UnixNetwork::Packet)).unwrap();
        let listener = net::file_listener(&original).unwrap();
        assert_eq!(
            listener.downcast_ref::<UnixListener>().unwrap().addr(),
            original.addr()
        );
    });
}

#[test]
fn a_tcp_stream_goes_in_and_out_with_its_number_and_its_options() {
    from_both(|| {
        let listener = net::listen_tcp("tcp", loopback(0)).unwrap();
        let stream = std_net::TcpStream::connect(listener.addr().socket_addr().unwrap()).unwrap();
        let (number, peer) = (stream.as_raw_fd(), listener.accept().unwrap());
        let conn = TcpConn::try_from(stream).unwrap();
        assert_silent(&conn);

        let mut stream = std_net::TcpStream::try_from(conn).unwrap();
        assert_eq!(
            (stream.as_raw_fd(), stream.nodelay().unwrap()),
            (number, false)
        );
        assert!(SockRef::from(&stream).nonblocking().unwrap());
        stream.write_all(b"out").unwrap();
        assert_eq!(next(&peer), b"out");

        // The number can join the same poller again only if it had left it.
        assert_silent(&TcpConn::try_from(stream).unwrap());
        let addr = listener.addr().socket_addr();
        assert_eq!(
            std_net::TcpListener::try_from(listener)
                .unwrap()
                .local_addr()
                .ok(),
            addr
        );
    });
}

#[test]
fn udp_and_unix_sockets_go_in_and_out() {
    from_both(|| {
        let (client, server) = udp_pair();
        let client = UdpConn::try_from(std_net::UdpSocket::try_from(client).unwrap()).unwrap();
        assert_eq!(client.remote_addr().socket_addr(), Some(addr_of(&server)));
        client.write(b"udp").unwrap();
        assert_eq!(next(&server), b"udp");

        let (a, mut b) = std_unix::UnixStream::pair().unwrap();
        let a = std_unix::UnixStream::try_from(UnixConn::try_from(a).unwrap()).unwrap();
        (&a).write_all(b"unix").unwrap();
        assert_eq!(b.read(&mut [0; 8]).unwrap(), 4);

        let (a, b) = std_unix::UnixDatagram::pair().unwrap();
        let a = std_unix::UnixDatagram::try_from(UnixConn::try_from(a).unwrap()).unwrap();
        a.send(b"gram").unwrap();
        assert_eq!(b.recv(&mut [0; 8]).unwrap(), 4);
    });
}

#[test]
fn an_inherited_descriptor_becomes_close_on_exec() {
    in_child(|| {
        let inherited = Socket::new_raw(Domain::IPV4, Type::DGRAM, None).unwrap();
        assert!(!is_cloexec(&inherited));
        assert!(is_cloexec(
            UdpConn::try_from(OwnedFd::from(inherited)).unwrap()
        ));
    });
}

#[test]
fn a_refused_import_names_the_cause_and_gives_the_descriptor_back_unchanged() {
    let udp = std_net::UdpSocket::bind(loopback(0)).unwrap();
    let listening = std_net::TcpListener::bind(loopback(0)).unwrap();
    let netlink = Socket::new(libc::AF_NETLINK.into(), Type::RAW, None).unwrap();
    let cases: [(OwnedFd, _); 4] = [
        (
            File::open("/dev/null").unwrap().into(),
            "getsockopt: socket operation on non-socket",
        ),
        (netlink.into(), "protocol not supported"),
        (udp.into(), "socket is udp conn, want tcp conn"),
        (listening.into(), "socket is tcp listener, want tcp conn"),
    ];
    for (fd, cause) in cases {
        let number = fd.as_raw_fd();
        let refusal = TcpConn::try_from(fd).unwrap_err();
        assert_eq!(
            refusal.to_string(),
            format!("file file+net fd {number}: {cause}")
        );
        let fd = refusal.into_inner();
        assert_eq!(fd.as_raw_fd(), number);
        assert!(!SockRef::from(&fd).nonblocking().unwrap());
    }
}

#[test]
fn file_functions_refuse_the_wrong_kind_of_socket() {
    from_both(|| {
        let ((conn, _peer), listener) = (tcp_pair(), net::listen_tcp("tcp", loopback(0)).unwrap());
        assert_fails(
            net::file_listener(tcp(&conn)),
            "socket is tcp conn, want listener",
        );
        assert_fails(
            net::file_packet_conn(tcp(&conn)),
            "socket is tcp conn, want packet conn",
        );
        assert_fails(
            net::file_conn(&listener),
            "socket is tcp listener, want conn",
        );
    });
}

#[test]
fn an_import_at_the_descriptor_limit_loses_nothing() {
    in_child(|| {
        let socket = std_net::UdpSocket::bind(loopback(0)).unwrap();
        let old = set_limit(Limit::Descriptors, 0);
        // The first socket of a process starts a poller, which needs descriptors of its own.
        let refusal = UdpConn::try_from(socket).unwrap_err();
        assert_eq!(refusal.error().raw_os_error(), Some(libc::EMFILE));
        set_limit(Limit::Descriptors, old);
        assert_silent(&UdpConn::try_from(refusal.into_inner()).unwrap());
    });
}

#[test]
fn a_refused_export_names_the_cause_and_gives_the_conn_back() {
    from_both(|| {
        let (a, b) = stream_pair();
        let refusal = std_unix::UnixDatagram::try_from(a).unwrap_err();
        assert_eq!(
            refusal.to_string(),
            "file unix @->@: socket is unix conn, want unixgram conn"
        );
        refusal.into_inner().write(b"back").unwrap();
        assert_eq!(next(&b), b"back");

        b.close().unwrap();
        assert!(OwnedFd::try_from(b).unwrap_err().error().is_closed());
    });
}
