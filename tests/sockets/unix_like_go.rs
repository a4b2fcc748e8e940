//! The Unix socket scenarios whose results were recorded from Go.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use gonet::context::Context;
use gonet::net::{self, Addr, ControlMessage, DynConn, ListenConfig, UnixNetwork};

use crate::common::{Scenario, dial_to, from_both, in_child, in_network_namespace};
use crate::fixtures::{Place, assert_ends, send_fd, stream_pair};
use crate::sys::is_cloexec;

/// The dialled end and the accepted end.
fn connected(network: &str, place: &Place) -> (DynConn, DynConn) {
    let listener = net::listen(network, place.name()).unwrap();
    (dial_to(&listener), listener.accept().unwrap())
}

#[test]
fn only_the_first_close_removes_the_file() {
    from_both(|| {
        let (mut go, place) = (Scenario::new("unix-unlink-on-close"), Place::new());
        let first = net::listen("unix", place.name()).unwrap();
        go.status(&first.close());
        go.note(format_args!("exists={}", place.path.exists()));
        let _second = net::listen("unix", place.name()).unwrap();
        go.status(&first.close());
        go.note(format_args!("exists={}", place.path.exists()));
    });
}

/// In a child, where no other test's fork can hold the listener open for a moment.
#[test]
fn a_stale_file_blocks_a_listen_and_refuses_a_dial() {
    in_child(|| {
        from_both(|| {
            let (mut go, place) = (Scenario::new("unix-stale-file"), Place::new());
            let listener = net::listen_unix("unix", &place.addr(UnixNetwork::Stream)).unwrap();
            listener.set_unlink_on_close(false);
            listener.close().unwrap();
            go.status(&net::listen("unix", place.name()));
            go.status(&net::dial("unix", place.name()));
            fs::remove_file(&place.path).unwrap();
            go.status(&net::dial("unix", place.name()));
        });
    });
}

/// Abstract names belong to the network namespace, so in one of its own `@demo` is free.
#[test]
fn an_abstract_name_has_two_spellings_and_no_file() {
    in_network_namespace(|| {
        from_both(|| {
            let mut go = Scenario::new("unix-abstract");
            let listener = net::listen("unix", "@demo").unwrap();
            let client = net::dial("unix", "\0demo").unwrap();
            go.note(format_args!(
                r#"addr="{}" client remote="{}" file exists={}"#,
                listener.addr(),
                client.remote_addr(),
                Path::new("@demo").exists(),
            ));
            go.status(&net::listen("unix", "@demo"));
        });
    });
}

#[test]
fn the_kernel_names_a_listener_that_has_no_name() {
    from_both(|| {
        let mut go = Scenario::new("unix-empty-name");
        go.note(format_args!(
            "addr={}",
            net::listen("unix", "").unwrap().addr()
        ));
        go.status(&net::dial("unix", ""));
    });
}

#[test]
fn a_path_has_at_most_107_bytes() {
    from_both(|| {
        let (mut go, place) = (Scenario::new("unix-path-too-long"), Place::new());
        let path = |len| format!("{:x<len$}", place.name());
        go.status(&net::listen("unix", &path(107)));
        go.status(&net::listen("unix", &path(108)));
        go.status(&net::dial("unix", &path(108)));
    });
}

#[test]
fn a_client_without_a_name_is_an_at_sign() {
    from_both(|| {
        let mut go = Scenario::new("unix-unnamed-peer");
        let ends = <[_; 2]>::from(connected("unix", &Place::new()));
        for end in &ends {
            go.note(format_args!(
                r#"local="{}" remote="{}""#,
                end.local_addr(),
                end.remote_addr()
            ));
        }
        for end in &ends {
            end.close().unwrap();
            go.read(end.read(&mut [0; 16]));
        }
    });
}

#[test]
fn the_first_write_to_a_closed_peer_fails() {
    from_both(|| {
        let mut go = Scenario::new("unix-peer-close");
        let (client, server) = connected("unix", &Place::new());
        server.close().unwrap();
        assert_ends(&client);
        go.count(client.write(b"hello"));
        go.read(client.read(&mut [0; 16]));
    });
}

#[test]
fn a_full_backlog_fails_a_dial_at_once_and_takes_one_when_there_is_room() {
    from_both(|| {
        let place = Place::new();
        let config = ListenConfig::new().backlog(0);
        let listener = config
            .listen(&Context::background(), "unix", place.name())
            .unwrap();
        let dial = || net::dial_timeout("unix", place.name(), Duration::from_secs(5));
        let _queued = dial_to(&listener);
        Scenario::new("unix-full-backlog").status(&dial());

        listener.accept().unwrap();
        dial_to(&listener).write(b"in").unwrap();
        assert_eq!(listener.accept().unwrap().read(&mut [0; 16]).unwrap(), 2);
    });
}

#[test]
fn a_datagram_socket_hears_nameless_senders_and_leaves_its_file() {
    from_both(|| {
        let (mut go, place) = (Scenario::new("unixgram"), Place::new());
        let server = net::listen_unixgram("unixgram", &place.addr(UnixNetwork::Datagram)).unwrap();
        let client = net::dial("unixgram", place.name()).unwrap();
        client.write(&[1; 10]).unwrap();
        client.write(b"").unwrap();
        let (len, from) = server.read_from(&mut [0; 4]).unwrap();
        assert_eq!(from, Addr::Nil);
        go.note(format_args!("n={len} from=nil err=<nil>"));
        go.count(server.read(&mut [0; 4]));
        server.close().unwrap();
        go.note(format_args!("exists={}", place.path.exists()));
    });
}

#[test]
fn packets_keep_their_bounds_and_an_empty_one_reads_as_the_end() {
    from_both(|| {
        let mut go = Scenario::new("unixpacket");
        let (client, server) = connected("unixpacket", &Place::new());
        for len in [10, 3, 0, 2] {
            client.write(&vec![1; len]).unwrap();
        }
        for _ in 0..4 {
            go.read(server.read(&mut [0; 4]));
        }
    });
}

#[test]
fn a_stream_cannot_dial_a_packet_listener() {
    from_both(|| {
        let place = Place::new();
        let _listener = net::listen("unixpacket", place.name()).unwrap();
        Scenario::new("unix-wrong-type").status(&net::dial("unix", place.name()));
    });
}

fn pass_a_pipe(row: &str, data: &[u8]) {
    const SPACE: usize = ControlMessage::space_for_fds(1);
    let (mut go, (a, b)) = (Scenario::new(row), stream_pair());
    let (pipe, mut writer) = io::pipe().unwrap();
    writer.write_all(b"hello").unwrap();
    drop(writer);

    let sent = send_fd(&a, data, pipe).unwrap();
    go.note(format_args!("n={sent} oobn={SPACE} err=<nil>"));
    let mut control = [0; 4 * SPACE];
    let mut got = b.read_msg(&mut [0; 16], &mut control).unwrap();
    go.note(format_args!(
        "n={} oobn={} err=<nil>",
        got.len,
        got.control_len()
    ));
    let pipe = File::from(got.fds.pop().unwrap());
    go.note(format_args!(
        "CLOEXEC={} contents={}",
        is_cloexec(&pipe),
        io::read_to_string(&pipe).unwrap()
    ));
}

#[test]
fn a_descriptor_goes_with_data() {
    from_both(|| pass_a_pipe("unix-pass-fd", b"abc"));
}

#[test]
fn a_descriptor_without_data_goes_with_a_filler_byte() {
    from_both(|| pass_a_pipe("unix-pass-fd-no-payload", b""));
}
