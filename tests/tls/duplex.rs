//! Reading and writing at once.

use std::io::{IoSlice, Read, Write};
use std::sync::Arc;

use gonet::runtime;
use gonet::tls::rustls::{AlertDescription, Error};

use crate::common::{from_both, spawn, watchdog};
use crate::pairs::{
    FLOOD, blocked_on, drain, establish, established, expect, fresh_over, narrow_tcp, pattern,
    tls_error, with_bare_server,
};
use crate::pki::{VERSIONS, client_config_for, server_config};

/// A record of application data that no key opens.
pub(crate) fn forged_record() -> Vec<u8> {
    [&[23, 3, 3, 0, 32][..], &[7; 32]].concat()
}

#[test]
fn reads_go_on_while_the_writes_of_both_ends_are_blocked() {
    from_both(|| {
        for version in VERSIONS {
            let pair = fresh_over(narrow_tcp(), client_config_for(version), server_config());
            let ends = <[_; 2]>::from(establish(pair));
            let writes = ends
                .each_ref()
                .map(|end| blocked_on(end, |end| end.write(&pattern(FLOOD))));
            for end in &ends {
                expect(end, &pattern(FLOOD));
            }
            for write in writes {
                assert_eq!(write.join().unwrap().unwrap(), FLOOD);
            }
        }
    });
}

#[test]
fn a_blocked_read_holds_up_no_write() {
    from_both(|| {
        let (client, server) = established();
        let reading = blocked_on(&client, |client| expect(client, b"pong"));
        client.write(b"ping").unwrap();
        expect(&server, b"ping");
        server.write(b"pong").unwrap();
        reading.join().unwrap();
    });
}

#[test]
fn concurrent_writes_of_several_records_never_interleave() {
    const MESSAGE: usize = 40_000;
    watchdog(|| {
        let (client, server) = established();
        let reading = spawn(move || drain(&server));
        runtime::scope(|s| {
            for writer in 0..6 {
                let client = &*client;
                s.go(move || {
                    let message = vec![writer; MESSAGE];
                    let slices = Vec::from_iter(message.chunks(25).map(IoSlice::new));
                    for _ in 0..3 {
                        assert_eq!(client.write(&message).unwrap(), MESSAGE);
                        assert_eq!(client.write_vectored(&slices).unwrap(), MESSAGE);
                    }
                });
            }
        });
        client.close_write().unwrap();
        let (got, end) = reading.join().unwrap();
        end.unwrap();
        assert_eq!(got.len(), 36 * MESSAGE);
        assert!(
            got.chunks(MESSAGE)
                .all(|message| message == vec![message[0]; MESSAGE])
        );
    });
}

#[test]
fn small_slices_share_a_record_and_empty_ones_send_nothing() {
    watchdog(|| {
        let (client, server) = established();
        assert_eq!(client.write(b"").unwrap(), 0);
        assert_eq!(client.write_vectored(&[IoSlice::new(b""); 3]).unwrap(), 0);
        assert_eq!(server.read(&mut []).unwrap(), 0);
        let slices = ["", "head", "", "body"].map(|text| IoSlice::new(text.as_bytes()));
        assert_eq!(client.write_vectored(&slices).unwrap(), 8);
        let mut header = [0; 5];
        (&mut server.net_conn()).read_exact(&mut header).unwrap();
        let with_type_and_tag = 8 + 1 + 16;
        assert_eq!(header, [23, 3, 3, 0, with_type_and_tag]);
    });
}

#[test]
fn key_updates_do_not_stop_a_read_while_a_write_is_blocked() {
    from_both(|| {
        let (client, mut server) = with_bare_server();
        let writing = blocked_on(&client, |client| client.write(&pattern(FLOOD)));
        let mut received = Vec::new();
        for round in 0..8 {
            server.conn.refresh_traffic_keys().unwrap();
            server.write_all(&[round]).unwrap();
            expect(&client, &[round]);
            (&mut server)
                .take(FLOOD as u64 / 8)
                .read_to_end(&mut received)
                .unwrap();
        }
        assert!(received == pattern(FLOOD));
        writing.join().unwrap().unwrap();
    });
}

#[test]
fn a_forged_record_fails_the_read_after_the_good_data_and_alerts_the_peer() {
    from_both(|| {
        let (client, server) = established();
        server.write(b"good").unwrap();
        server.net_conn().write(&forged_record()).unwrap();
        let (got, end) = drain(&client);
        assert_eq!(
            (&got[..], tls_error(end)),
            (&b"good"[..], Error::DecryptError)
        );
        let alert = Error::AlertReceived(AlertDescription::BadRecordMac);
        assert_eq!(tls_error(server.read(&mut [0])), alert);
        assert_eq!(tls_error(client.read(&mut [0])), Error::DecryptError);
        assert_eq!(tls_error(client.write(b"more")), Error::DecryptError);
    });
}

#[test]
fn an_alert_waits_behind_a_blocked_write_and_the_read_does_not() {
    from_both(|| {
        let (client, server) = established();
        let writing = blocked_on(&client, |client| client.write(&pattern(FLOOD)));
        server.net_conn().write(&forged_record()).unwrap();
        assert_eq!(tls_error(client.read(&mut [0])), Error::DecryptError);
        let (got, end) = drain(&server);
        assert_eq!(
            tls_error(end),
            Error::AlertReceived(AlertDescription::BadRecordMac)
        );
        let sent = writing.join().unwrap().unwrap_err().bytes_transferred();
        assert!(got == pattern(sent));
    });
}

#[test]
fn concurrent_readers_get_each_byte_once() {
    watchdog(|| {
        let (client, server) = established();
        let readers = [(); 4].map(|()| {
            let server = Arc::clone(&server);
            spawn(move || drain(&server))
        });
        client.write(&pattern(FLOOD)).unwrap();
        client.close_write().unwrap();
        let sum = |bytes: &[u8]| bytes.iter().map(|&byte| u64::from(byte) + 1).sum::<u64>();
        let sums = readers.map(|reader| sum(&reader.join().unwrap().0));
        assert_eq!(sums.iter().sum::<u64>(), sum(&pattern(FLOOD)));
    });
}
