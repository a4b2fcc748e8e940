//! Futures, TLS and HTTP on simulated sockets.

use gonet::net::{self, AsyncConn, Conn, DynConn};
use gonet::sync::Chan;
use gonet::{runtime, time};

use crate::common::{HOUR, ms};
use crate::support::{connect, read, remote, secs, simulate, taking};

#[test]
fn a_future_reads_and_writes_under_a_deadline() {
    simulate(|| {
        let (server, link) = remote("server");
        let (conn, peer) = connect(&server);
        link.set_latency(ms(10));
        peer.set_deadline(time::from_now(HOUR)).unwrap();
        let echo = runtime::spawn_future(async move {
            let (mut peer, mut buf) = (AsyncConn::new(peer), [0; 16]);
            let count = peer.read_async(&mut buf).await?;
            peer.write_async(&buf[..count]).await?;
            peer.read_async(&mut buf).await
        });
        conn.write(b"ping").unwrap();
        assert_eq!(taking(ms(20), || read(&conn)).unwrap(), 4);
        let ended = taking(HOUR - ms(20), || echo.join().unwrap());
        assert!(ended.unwrap_err().is_timeout());
    });
}

#[test]
fn go_when_readable_waits_for_data_or_the_deadline_with_no_goroutine() {
    simulate(|| {
        let (server, link) = remote("server");
        let ((conn, peer), results) = (connect(&server), Chan::new(0));
        link.set_latency(ms(10));
        let next_read = || {
            let sender = results.clone();
            net::go_when_readable(peer.clone(), move |peer| _ = sender.send(read(&peer)));
            assert_eq!(gonet::num_goroutine(), 1);
            results.recv().unwrap()
        };
        conn.write(b"ping").unwrap();
        assert_eq!(taking(ms(10), next_read).unwrap(), 4);
        gonet::sim::wait();
        peer.set_deadline(time::from_now(HOUR)).unwrap();
        assert!(taking(HOUR, next_read).unwrap_err().is_timeout());
    });
}

#[cfg(feature = "tls")]
pub(crate) mod tls {
    use gonet::tls::{self, ClientConfig, ServerConfig};
    use gonet::{go, io, sim, time};

    use crate::common::{ms, tcp};
    use crate::support::{connect, remote, taking};

    pub(crate) fn configs() -> (ServerConfig, ClientConfig) {
        let identity = rcgen::generate_simple_self_signed(["server".to_owned()]).unwrap();
        let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let server = ServerConfig::from_pem(&cert, key).unwrap();
        (server, ClientConfig::trusting_pem(cert).unwrap())
    }

    #[test]
    fn a_handshake_takes_one_more_round_trip_and_data_survives_short_reads() {
        sim::explore(0..4, || {
            let ((server, link), (server_config, config)) = (remote("server"), configs());
            link.set_latency(ms(10));
            link.set_short_reads(0.5);
            let listener = server
                .run(|| tls::listen("tcp", ":443", server_config))
                .unwrap();
            go(move || listener.accept().and_then(|conn| io::copy(&conn, &conn)));
            let conn = taking(ms(40), || tls::dial("tcp", "server:443", config)).unwrap();
            let text = "secret ".repeat(10_000);
            conn.write(text.as_bytes()).unwrap();
            conn.close_write().unwrap();
            assert!(std::io::read_to_string(conn).unwrap() == text);
        });
    }

    #[test]
    fn a_close_that_is_held_back_still_delivers_to_a_peer_that_keeps_writing() {
        let (server_config, config) = configs();
        let busy_machine = sim::Config::new().max_delay(ms(50));
        busy_machine.explore(0..500, move || {
            let (near, far) = connect(&remote("server").0);
            tcp(&near).set_read_buffer(4 << 10).unwrap();
            let client = tls::client(near, config.clone(), "server").unwrap();
            let server = tls::server(far, server_config.clone()).unwrap();
            let reply = "reply ".repeat(10_000);
            let closing = go!([reply] {
                server.write(reply.as_bytes())?;
                time::sleep(ms(1500));
                server.close()
            });
            client.handshake().unwrap();
            // One arrives before the close begins, and one after.
            for _ in 0..2 {
                time::sleep(ms(1000));
                client.write(b"never read").unwrap();
            }
            assert!(std::io::read_to_string(client).unwrap() == reply);
            closing.join().unwrap().unwrap();
        });
    }
}

#[cfg(feature = "http")]
mod http {
    use std::io::{Write, read_to_string};

    use gonet::http::{self, Client, Server};
    use gonet::{go, net, sim, time};

    use crate::common::ms;
    use crate::support::{assert_has, remote, secs, simulate, taking};

    /// It takes five seconds to name its host.
    fn slow_server() -> Server {
        Server::new(http::handler_func(|w, _| {
            time::sleep(secs(5));
            Ok(write!(w, "hello from {}", sim::Host::current().name())?)
        }))
    }

    #[test]
    fn the_servers_timeouts_follow_virtual_time() {
        simulate(|| {
            let (host, link) = remote("server");
            link.set_latency(ms(10));
            let server = slow_server()
                .read_header_timeout(secs(30))
                .idle_timeout(secs(120));
            let serving = server.clone();
            host.go(move || serving.listen_and_serve(":80"));
            sim::wait();
            let exchange = |request: &str, time| {
                let conn = net::dial("tcp", "server:80").unwrap();
                conn.write(request.as_bytes()).unwrap();
                taking(time + ms(20), || read_to_string(conn).unwrap())
            };
            let reply = exchange("GET / HTTP/1.1\r\nHost: server\r\n\r\n", secs(125));
            assert_has(&reply, &["200 OK", "hello from server"]);
            assert!(!exchange("GET / HT", secs(30)).contains("200 OK"));
            server.close().unwrap();
        });
    }

    fn text(response: http::Result<http::Response>) -> String {
        read_to_string(response.unwrap().into_body()).unwrap()
    }

    #[test]
    fn each_simulation_has_a_default_client_that_reuses_its_conn_and_leaks_nothing() {
        simulate(|| {
            let ((host, link), server) = (remote("server"), slow_server());
            link.set_latency(ms(10));
            let listener = host.run(|| net::listen("tcp", ":80")).unwrap();
            host.run(|| go!([server, listener] server.serve(listener)));
            let get = || text(http::get("http://server/"));
            assert_eq!(taking(secs(5) + ms(40), get), "hello from server");
            taking(secs(5) + ms(20), get);
            listener.close().unwrap();
        });
    }

    #[test]
    fn a_clients_timeout_ends_a_request_in_a_partition_in_both_protocols() {
        for http2 in [false, true] {
            simulate(move || {
                let (host, link) = remote("server");
                let server = slow_server().unencrypted_http2(true);
                host.run(|| go!([server] server.listen_and_serve(":80")));
                sim::wait();
                let client = Client::new().unencrypted_http2(http2).timeout(secs(60));
                let get = || client.get("http://server/");
                assert_eq!(taking(secs(5), || text(get())), "hello from server");
                link.partition();
                assert!(taking(secs(60), get).unwrap_err().is_timeout());
                link.reset();
                server.close().unwrap();
            });
        }
    }

    #[test]
    fn an_upload_arrives_whole_after_an_early_response_that_closes_the_conn() {
        const LEN: usize = 500_000;
        simulate(|| {
            let (host, link) = remote("server");
            link.set_bandwidth(100_000);
            let listener = host.run(|| net::listen("tcp", ":80")).unwrap();
            let server = host.go(move || {
                let conn = listener.accept().unwrap();
                time::sleep(secs(1));
                let reply = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n";
                conn.write(reply.as_bytes()).unwrap();
                time::sleep(ms(100));
                conn.write(b"ok").unwrap();
                read_to_string(conn).unwrap().len()
            });
            let unread = Client::new().post("http://server/", "a/b", "x".repeat(LEN));
            time::sleep(secs(1));
            drop(unread.unwrap());
            assert!(server.join().unwrap() > LEN);
        });
    }

    #[test]
    fn the_last_response_of_an_http2_conn_reaches_a_slow_client_whole() {
        const LEN: usize = 2_000_000;
        simulate(|| {
            // Much of the response is then still with the server when the client widens its window.
            sim::Host::current().set_buffer_size(64 << 10);
            let (host, link) = remote("server");
            link.set_bandwidth(200_000);
            let server = Server::new(http::handler_func(|w, _| {
                w.headers_mut().insert("connection", "close".parse()?);
                Ok(w.write_all(&vec![b'x'; LEN])?)
            }));
            let server = server.unencrypted_http2(true);
            host.run(|| go!([server] server.listen_and_serve(":80")));
            sim::wait();
            let client = Client::new().unencrypted_http2(true);
            assert_eq!(text(client.get("http://server/")).len(), LEN);
            server.close().unwrap();
        });
    }

    #[test]
    fn a_test_server_and_its_client_leave_no_goroutine_behind() {
        simulate(|| {
            let server = http::httptest::Server::start(slow_server()).unwrap();
            assert_eq!(text(server.client().get(server.url())), "hello from main");
        });
    }

    #[cfg(feature = "tls")]
    #[test]
    fn http2_works_over_tls() {
        sim::explore(0..4, || {
            let ((host, link), server) = (remote("server"), slow_server());
            let (server_config, config) = super::tls::configs();
            link.set_jitter(ms(10));
            link.set_short_reads(0.5);
            let listener = host.run(|| net::listen("tcp", ":443")).unwrap();
            host.run(|| go!([server] server.serve_tls(listener, server_config)));
            let client = Client::new().tls_config(config);
            let response = client.get("https://server/");
            assert_eq!(response.as_ref().unwrap().version(), http::Version::HTTP_2);
            assert_eq!(text(response), "hello from server");
            server.close().unwrap();
        });
    }
}

#[test]
fn the_last_write_of_a_dropped_async_conn_ends_although_the_conn_ignores_contexts() {
    struct Shielded(DynConn);

    impl Conn for Shielded {
        gonet::embed!(Conn from self.0, except write);

        fn write(&self, buf: &[u8]) -> net::Result<usize> {
            gonet::context::shield(|| self.0.write(buf))
        }
    }

    simulate(|| {
        let (conn, peer) = net::pipe();
        let mut conn = AsyncConn::new(DynConn::new(Shielded(conn)));
        gonet::block_on(std::future::poll_fn(|cx| conn.poll_write(cx, b"unread"))).unwrap();
        drop(conn);
        time::sleep(secs(6));
        assert_eq!(peer.read(&mut [0; 16]).unwrap(), 0);
    });
}
