//! A call means the same whichever traits are imported, and needs no `mut` binding.

use gonet::net;

use crate::common::{tcp_pair, watchdog};

/// Makes a test for each set of imports. The annotations prove that a call is gonet's, not std's.
macro_rules! with_imports {
    ($($name:ident: $($import:path),*;)*) => {$(
        #[test]
        fn $name() {
            $(#[allow(unused_imports)] use $import;)*

            watchdog(|| {
                let (conn, peer) = tcp_pair();
                round_trip!(conn, peer);
                let reference = &conn;
                round_trip!(reference, peer);
                let object: &dyn net::Conn = &conn;
                round_trip!(object, peer);
                let boxed: Box<dyn net::Conn> = Box::new(conn.clone());
                round_trip!(boxed, peer);
                let shared: std::sync::Arc<dyn net::Conn> = std::sync::Arc::new(conn.clone());
                round_trip!(shared, peer);
                let tcp = conn.downcast_ref::<net::TcpConn>().unwrap();
                round_trip!(tcp, peer);

                let (unix, peer) = net::UnixConn::pair(net::UnixNetwork::Datagram).unwrap();
                round_trip!(unix, peer);
                let shared = std::sync::Arc::new(unix);
                round_trip!(shared, peer);

                let udp = net::listen_udp("udp", ([127, 0, 0, 1], 0).into()).unwrap();
                datagram_to_self!(udp);
                let shared = std::sync::Arc::new(udp);
                datagram_to_self!(shared);
                let object: std::sync::Arc<dyn net::PacketConn> = shared;
                datagram_to_self!(object);
                let handle = net::DynPacketConn::new(object);
                datagram_to_self!(handle);
                assert!(handle.downcast_ref::<net::UdpConn>().is_some());
            });
        }
    )*};
}

macro_rules! round_trip {
    ($conn:ident, $peer:ident) => {
        $conn.set_deadline(None).unwrap();
        let written: net::Result<usize> = $conn.write(b"?");
        let echoed: net::Result<usize> = $peer.read(&mut [0; 8]).and_then(|_| $peer.write(b"!"));
        let read: net::Result<usize> = $conn.read(&mut [0; 8]);
        assert_eq!([written, echoed, read].map(Result::unwrap), [1, 1, 1]);
    };
}

macro_rules! datagram_to_self {
    ($conn:ident) => {
        $conn.set_deadline(None).unwrap();
        let addr = $conn.local_addr();
        $conn.write_to(b"?", &addr).unwrap();
        assert_eq!($conn.read_from(&mut [0; 8]).unwrap(), (1, addr));
    };
}

with_imports! {
    with_no_trait: ;
    with_conn: net::Conn;
    with_packet_conn: net::PacketConn;
    with_read_and_write: std::io::Read, std::io::Write;
    with_conn_read_and_write: net::Conn, std::io::Read, std::io::Write;
    with_every_trait: net::Conn, net::PacketConn, net::Listener, std::io::Read, std::io::Write;
}
