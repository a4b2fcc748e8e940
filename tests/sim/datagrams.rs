//! UDP on links with delays and faults.

use std::collections::BTreeSet;

use gonet::net::{self, Datagram, UdpConn};
use gonet::sim::{Host, Link};
use gonet::time;

use crate::common::ms;
use crate::support::{errno, read, remote, secs, simulate, taking};

const COUNT: u8 = 200;

fn listen(host: &Host) -> UdpConn {
    let socket = host.run(|| net::listen_udp("udp", "0.0.0.0:9".parse().unwrap()));
    socket.unwrap()
}

/// What arrives of [`COUNT`] numbered datagrams, in order of arrival.
fn arrivals(set_up: impl FnOnce(&Host, &Link)) -> Vec<u8> {
    let (server, link) = remote("server");
    set_up(&server, &link);
    let (socket, client) = (listen(&server), net::dial("udp", "server:9").unwrap());
    (0..COUNT).for_each(|number| _ = client.write(&[number]).unwrap());
    socket.set_deadline(time::from_now(secs(60))).unwrap();
    let mut buf = [0];
    Vec::from_iter(std::iter::from_fn(|| {
        socket.read(&mut buf).ok().map(|_| buf[0])
    }))
}

#[test]
fn without_faults_each_arrives_once_and_in_order() {
    simulate(|| {
        assert_eq!(
            arrivals(|_, link| link.set_latency(ms(5))),
            Vec::from_iter(0..COUNT)
        )
    });
}

#[test]
fn loss_drops_about_its_share() {
    simulate(|| {
        let got = arrivals(|_, link| link.set_loss(0.25));
        assert!(
            (110..190).contains(&got.len()) && got.is_sorted(),
            "{got:?}"
        );
    });
}

#[test]
fn duplication_repeats_about_its_share() {
    simulate(|| {
        let got = arrivals(|_, link| link.set_duplication(0.25));
        assert!((210..290).contains(&got.len()), "{got:?}");
        assert_eq!(BTreeSet::from_iter(got).len(), COUNT.into());
    });
}

#[test]
fn reordering_and_jitter_change_the_order_and_lose_nothing() {
    let faults: [fn(&Link); 2] = [
        |link| link.set_reordering(0.25),
        |link| link.set_jitter(ms(1)),
    ];
    for fault in faults {
        simulate(move || {
            let mut got = arrivals(|_, link| fault(link));
            assert!(!got.is_sorted());
            got.sort_unstable();
            assert_eq!(got, Vec::from_iter(0..COUNT));
        });
    }
}

#[test]
fn a_full_receive_buffer_drops_the_rest() {
    simulate(|| assert_eq!(arrivals(|server, _| server.set_buffer_size(130)), [0, 1]));
}

#[test]
fn a_partition_loses_datagrams_for_good() {
    simulate(|| {
        let (server, link) = remote("server");
        link.set_latency(ms(10));
        let (socket, client) = (listen(&server), net::dial("udp", "server:9").unwrap());
        client.write(b"on its way").unwrap();
        link.partition();
        client.write(b"during").unwrap();
        time::sleep(secs(1));
        link.heal();
        client.write(b"after").unwrap();
        assert_eq!(taking(ms(10), || socket.read(&mut [0; 16])).unwrap(), 5);
    });
}

#[test]
fn a_refusal_takes_a_round_trip() {
    simulate(|| {
        remote("server").1.set_latency(ms(10));
        let client = net::dial("udp", "server:9").unwrap();
        client.write(b"anyone?").unwrap();
        assert_eq!(errno(taking(ms(20), || read(&client))), libc::ECONNREFUSED);
    });
}

#[test]
fn batches_go_both_ways() {
    simulate(|| {
        let (socket, client) = (listen(&Host::new("server")), listen(&Host::current()));
        let to = "10.0.0.2:9".parse::<std::net::SocketAddr>().unwrap();
        let sent = [&b"one"[..], b"", b"too long"].map(|data| Datagram::new(data, to));
        assert_eq!(client.write_batch(&sent).unwrap(), 3);
        let mut batch = vec![Datagram::with_capacity(4); 8];
        assert_eq!(socket.read_batch(&mut batch).unwrap(), 3);
        let got = batch[..3].iter().map(|d| (d.data(), d.is_truncated()));
        assert!(got.eq([(&b"one"[..], false), (b"", false), (b"too ", true)]));
        assert_eq!(batch[0].addr().unwrap().to_string(), "10.0.0.1:9");
    });
}
