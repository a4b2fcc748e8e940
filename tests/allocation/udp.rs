//! No way of moving a datagram allocates.

use gonet::net::{self, Datagram, DynPacketConn, UdpConn};
use gonet::time::from_now;

use crate::allocations_during;
use crate::common::{HOUR, eventually, from_both, in_child, spawn};

fn echo_in_every_way(server: &DynPacketConn) -> net::Result<()> {
    let udp: &UdpConn = server.downcast_ref().unwrap();
    let (mut buf, mut control) = ([0; 64], [0; 40]);
    let mut batch = vec![Datagram::with_capacity(64); 8];
    loop {
        server.set_deadline(from_now(HOUR))?;
        let (len, from) = server.read_from(&mut buf)?;
        server.write_to(&buf[..len], &from)?;

        let got = udp.read_msg(&mut buf, &mut control)?;
        let info = got.control_messages().next().unwrap();
        udp.write_msg(&buf[..got.len], &[info], Some(got.from))?;

        let count = udp.read_batch(&mut batch)?;
        udp.write_batch(&batch[..count])?;
    }
}

/// In a child, since the count is of the whole process.
#[test]
fn echoing_datagrams_allocates_nothing() {
    in_child(|| {
        from_both(|| {
            let server = net::listen_udp("udp", "127.0.0.1:0".parse().unwrap()).unwrap();
            server.set_receive_packet_info(true).unwrap();
            let client = net::dial("udp", &server.local_addr().to_string()).unwrap();
            spawn(move || echo_in_every_way(&server.into()));
            let round_trips = || {
                for _ in 0..200 {
                    client.write(&[7; 64]).unwrap();
                    assert_eq!(client.read(&mut [0; 64]).unwrap(), 64);
                }
            };
            eventually("200 round trips allocate nothing", || {
                allocations_during(round_trips) == 0
            });
        });
    });
}
