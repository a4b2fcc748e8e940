//! TCP on links with delays and faults.

use std::io::Read;

use gonet::context::Context;
use gonet::net::{self, Dialer, DynConn, ListenConfig, Liveness};
use gonet::sim::{self, Host, Link};
use gonet::{go, io, time};

use crate::common::{HOUR, ms, tcp, tcp_pair};
use crate::support::{connect, errno, read, remote, secs, simulate, taking};

fn read_to_end(mut conn: &DynConn) -> Vec<u8> {
    let mut bytes = Vec::new();
    conn.read_to_end(&mut bytes).unwrap();
    bytes
}

fn send_and_close(conn: DynConn, len: usize) -> Vec<u8> {
    let data = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
    go!([data] conn.write(&data).unwrap());
    data
}

#[cfg(feature = "nettest")]
#[test]
fn conns_and_listeners_pass_nettest_on_loopback_and_on_a_rough_link() {
    use gonet::nettest::{self, Check, Suite};

    sim::explore(0..2, || {
        let suite = Suite::new().include(Check::ContextRun);
        suite.test(|| Ok(tcp_pair()));
        nettest::test_listener(|| {
            let listener = net::listen("tcp", "127.0.0.1:0")?;
            let address = listener.addr().to_string();
            Ok((listener, move || net::dial("tcp", &address)))
        });

        let (server, link) = remote("server");
        link.set_latency(ms(1));
        link.set_jitter(ms(1));
        link.set_short_reads(0.3);
        suite.test(|| Ok(connect(&server)));
    });
}

#[test]
fn latency_delays_the_handshake_data_the_end_and_a_refusal() {
    simulate(|| {
        let (server, link) = remote("server");
        link.set_latency(ms(10));
        let listener = server.run(|| net::listen("tcp", ":80")).unwrap();
        let conn = taking(ms(20), || net::dial("tcp", "server:80")).unwrap();
        let peer = taking(ms(10), || listener.accept()).unwrap();

        Link::one_way(&server, &Host::current()).set_latency(ms(70));
        taking(ms(0), || conn.write(b"ping")).unwrap();
        assert_eq!(taking(ms(10), || read(&peer)).unwrap(), 4);
        peer.close().unwrap();
        assert_eq!(taking(ms(70), || read(&conn)).unwrap(), 0);
        let refused = taking(ms(80), || net::dial("tcp", "server:81"));
        assert_eq!(errno(refused), libc::ECONNREFUSED);
    });
}

#[test]
fn conns_share_the_bandwidth() {
    simulate(|| {
        let (server, link) = remote("server");
        let pairs = [(); 2].map(|()| connect(&server));
        link.set_bandwidth(10_000);
        let transfers = pairs.map(|(conn, peer)| (send_and_close(conn, 25_000), peer));
        taking(secs(5), || {
            (transfers.iter()).for_each(|(data, peer)| assert!(read_to_end(peer) == *data));
        });
    });
}

#[test]
fn a_writer_stops_when_both_buffers_are_full_and_goes_on_as_they_drain() {
    simulate(|| {
        let server = Host::new("server");
        server.set_buffer_size(1000);
        let (conn, peer) = connect(&server);
        tcp(&conn).set_write_buffer(300).unwrap();
        let fill = || {
            conn.set_write_deadline(time::from_now(secs(1))).unwrap();
            conn.write(&[0; 5000]).unwrap_err().bytes_transferred()
        };
        assert_eq!(fill(), 1300);
        assert_eq!((read(&peer).unwrap(), fill()), (64, 64));
        tcp(&peer).set_read_buffer(1500).unwrap();
        assert_eq!(fill(), 500);
    });
}

#[test]
fn short_reads_jitter_and_partitions_change_no_byte() {
    simulate(|| {
        let (server, link) = remote("server");
        server.set_buffer_size(700);
        link.set_jitter(ms(30));
        link.set_short_reads(1.0);
        let (conn, peer) = connect(&server);
        conn.write(b"whole").unwrap();
        let count = read(&peer).unwrap();
        assert!((1..5).contains(&count));
        io::read_full(&peer, &mut vec![0; 5 - count]).unwrap();

        let data = send_and_close(conn, 50_000);
        let reader = go(move || read_to_end(&peer));
        while !reader.is_finished() {
            link.partition();
            time::sleep(ms(25));
            link.heal();
            time::sleep(ms(40));
        }
        assert!(reader.join().unwrap() == data);
    });
}

#[test]
fn a_partition_holds_what_is_on_its_way_until_it_heals() {
    simulate(|| {
        let (server, link) = remote("server");
        let (conn, peer) = connect(&server);
        link.set_latency(ms(10));
        conn.write(b"late").unwrap();
        link.partition();
        time::after_func_once(secs(60), move || link.heal());
        assert_eq!(taking(secs(60) + ms(10), || read(&peer)).unwrap(), 4);
    });
}

#[test]
fn a_partition_in_one_direction_leaves_the_other_open() {
    simulate(|| {
        let server = Host::new("server");
        let (conn, peer) = connect(&server);
        Link::one_way(&server, &Host::current()).partition();
        conn.write(b"there").and(peer.write(b"back")).unwrap();
        time::sleep(secs(1));
        assert_eq!(
            (peer.liveness(), conn.liveness()),
            (Liveness::Readable, Liveness::Idle)
        );
    });
}

#[test]
fn tcp_gives_up_on_a_host_that_has_gone_when_linux_would() {
    simulate(|| {
        let server = Host::new("server");
        let _listener = server.run(|| net::listen("tcp", ":80")).unwrap();
        let dial = |dialer: Dialer| dialer.dial("tcp", "server:80").unwrap();
        let [idle, writing] = [(); 2].map(|()| dial(Dialer::new()));
        let impatient = dial(Dialer::new().tcp_user_timeout(secs(20)));
        let unprobed = dial(Dialer::new().keep_alive(None));
        server.disconnect();
        writing.write(b"x").and(impatient.write(b"x")).unwrap();

        let start = time::now();
        let dialing = go(|| net::dial("tcp", "server:80"));
        let times_out_after = |time, result: net::Result<usize>| {
            assert_eq!((errno(result), time::since(start)), (libc::ETIMEDOUT, time));
        };
        times_out_after(secs(20), read(&impatient));
        times_out_after(secs(127), dialing.join().unwrap().map(|_| 0));
        times_out_after(secs(15 + 9 * 15), read(&idle));
        times_out_after(ms(924_600), read(&writing));
        time::sleep(24 * HOUR);
        assert_eq!(unprobed.liveness(), Liveness::Idle);
    });
}

#[test]
fn a_host_that_comes_back_keeps_the_conns_that_have_not_timed_out() {
    simulate(|| {
        let server = Host::new("server");
        let [(kept, kept_peer), (lost, lost_peer)] = [(); 2].map(|()| connect(&server));
        tcp(&lost).set_keep_alive_period(secs(600)).unwrap();
        tcp(&kept).set_keep_alive(false).unwrap();
        tcp(&kept_peer).set_keep_alive(false).unwrap();
        server.disconnect();
        let (local, local_peer) = server.run(tcp_pair);
        local.write(b"loopback").unwrap();
        assert_eq!(read(&local_peer).unwrap(), 8);

        assert_eq!(
            errno(taking(secs(150), || read(&lost_peer))),
            libc::ETIMEDOUT
        );
        server.reconnect();
        kept.write(b"again").unwrap();
        assert_eq!(read(&kept_peer).unwrap(), 5);
        // Its next probe finds that the peer has forgotten the conn.
        assert_eq!(errno(taking(secs(450), || read(&lost))), libc::ECONNRESET);
    });
}

#[test]
fn a_reset_ends_the_conns_of_its_link_and_no_others() {
    simulate(|| {
        let ((server, link), other) = (remote("server"), Host::new("other"));
        let ((conn, peer), (spared, _peer)) = (connect(&server), connect(&other));
        let reader = go(move || read(&peer));
        sim::wait();
        link.reset();
        assert_eq!(errno(reader.join().unwrap()), libc::ECONNRESET);
        assert_eq!(errno(conn.write(b"x")), libc::ECONNRESET);
        assert_eq!(spared.liveness(), Liveness::Idle);
        connect(&server).0.write(b"new").unwrap();
    });
}

#[test]
fn a_dial_to_a_full_backlog_succeeds_once_there_is_room() {
    simulate(|| {
        let config = ListenConfig::new().backlog(0);
        let listener = config.listen(&Context::background(), "tcp", ":80").unwrap();
        let _first = net::dial("tcp", "main:80").unwrap();
        let accepting = listener.clone();
        time::after_func_once(ms(2500), move || accepting.accept());
        taking(secs(3), || net::dial("tcp4", "main:80")).unwrap();
    });
}

#[test]
fn a_dial_falls_back_to_the_address_that_answers() {
    simulate(|| {
        let (v6, v4) = ("fd00::99".parse().unwrap(), "10.9.9.9".parse().unwrap());
        let (silent, live) = (Host::with_addrs("v6", [v6]), Host::with_addrs("v4", [v4]));
        let _listener = live.run(|| net::listen("tcp", ":80")).unwrap();
        silent.disconnect();
        net::Resolver::set_default(net::Resolver::from_fn(move |_| Ok(vec![v6, v4])));
        let conn = taking(ms(300), || net::dial("tcp", "both:80")).unwrap();
        assert_eq!(conn.remote_addr().to_string(), "10.9.9.9:80");
    });
}

#[test]
fn a_relay_and_send_file_work_without_the_kernel() {
    simulate(|| {
        let ((client, front), (back, server)) = (tcp_pair(), tcp_pair());
        go(move || io::copy_bidirectional(&front, &back).unwrap());
        let file = std::fs::File::open(file!()).unwrap();
        io::send_file(&client, &file).unwrap();
        client.close_write().unwrap();
        assert!(read_to_end(&server) == include_bytes!("streams.rs"));
    });
}

#[test]
fn loss_delays_a_stream_by_retransmission_timeouts_and_loses_nothing() {
    simulate(|| {
        let (server, link) = remote("server");
        let (conn, peer) = connect(&server);
        link.set_latency(ms(10));
        link.set_loss(0.3);
        let mut times = Vec::new();
        for number in 0..100 {
            let (start, mut byte) = (time::now(), [0]);
            conn.write(&[number]).unwrap();
            assert_eq!((peer.read(&mut byte).unwrap(), byte), (1, [number]));
            times.push(time::since(start));
        }
        times.sort();
        times.dedup();
        assert_eq!(times[..2], [ms(10), ms(230)]);
        assert!(
            times
                .iter()
                .all(|time| ((time.as_millis() - 10) / 220 + 1).is_power_of_two())
        );
    });
}

#[test]
fn a_link_that_loses_all_or_nearly_all_times_a_conn_out_unless_it_recovers() {
    for loss in [1.0, 0.999_999] {
        simulate(move || {
            let (server, link) = remote("server");
            let (conn, peer) = connect(&server);
            link.set_loss(loss);
            conn.write(b"late").unwrap();
            peer.set_deadline(time::from_now(secs(60))).unwrap();
            assert!(read(&peer).unwrap_err().is_timeout());
            peer.set_deadline(None).unwrap();
            link.set_loss(0.0);
            assert_eq!(taking(ms(0), || read(&peer)).unwrap(), 4);

            link.set_loss(loss);
            conn.write(b"never").unwrap();
            assert_eq!(errno(taking(ms(924_600), || read(&conn))), libc::ETIMEDOUT);
            let dial = || net::dial("tcp", "server:80");
            assert_eq!(errno(taking(secs(127), dial)), libc::ETIMEDOUT);
        });
    }
}

#[test]
fn loss_of_datagrams_alone_leaves_tcp_as_it_is() {
    simulate(|| {
        let (server, link) = remote("server");
        link.set_udp_loss(1.0);
        let _conns = taking(ms(0), || connect(&server));
        let inbox = server.run(|| net::listen_packet("udp", ":53")).unwrap();
        net::dial("udp", "server:53").unwrap().write(b"?").unwrap();
        inbox.set_deadline(time::from_now(secs(1))).unwrap();
        assert!(inbox.read_from(&mut [0]).unwrap_err().is_timeout());
    });
}
