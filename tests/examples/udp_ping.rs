//! The `udp_ping` example.

use gonet::{net, time};

use crate::common::{LATE, watchdog};
use crate::program::{ANY_PORT, Program};

#[test]
fn it_gets_every_reply_from_its_own_lossy_server() {
    watchdog(|| {
        let stdout = Program::start("udp_ping", &[])
            .wait()
            .assert_success()
            .stdout;
        assert_eq!(stdout.matches("\nreply ").count(), 5, "{stdout}");
        assert!(stdout.matches("on try 1,").count() < 5, "{stdout}");
    });
}

#[test]
fn it_takes_no_stray_for_a_reply_and_gives_up_after_five_tries() {
    watchdog(|| {
        let [target, stranger] = [(); 2].map(|()| net::listen_packet("udp", ANY_PORT).unwrap());
        let ping = Program::serve("udp_ping", &[&target.local_addr().to_string()]);
        for _ in 0..5 {
            let mut buf = [0; 64];
            target.set_read_deadline(time::from_now(LATE)).unwrap();
            let (n, from) = target.read_from(&mut buf).unwrap();
            assert_eq!(&buf[..n], b"ping 1");
            target.write_to(b"ping 0", &from).unwrap();
            stranger.write_to(b"ping 1", &from).unwrap();
        }
        ping.assert_fails_with("i/o timeout");
    });
}
