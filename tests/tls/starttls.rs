//! Securing a conn that has carried plain text.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use gonet::net::DynConn;
use gonet::tls::rustls::Error;
use gonet::tls::{self, TlsConn};

use crate::common::{from_both, ms, tcp_pair, watchdog};
use crate::pairs::{converse, tls_error};
use crate::pki::{NAME, client_config, server_config};

/// Reads the client's command and secures the conn. Also returns how far the reader had run ahead.
fn accept_starttls(conn: DynConn) -> (TlsConn, usize) {
    let mut commands = BufReader::with_capacity(64, conn.clone());
    let mut line = String::new();
    commands.read_line(&mut line).unwrap();
    assert_eq!(line, "STARTTLS\n");
    let server = tls::server(conn, server_config()).unwrap();
    (
        server.with_buffered(commands.buffer()),
        commands.buffer().len(),
    )
}

#[test]
fn a_conn_is_secured_after_plain_commands() {
    from_both(|| {
        let (near, far) = tcp_pair();
        near.write(b"STARTTLS\n").unwrap();
        let (server, _) = accept_starttls(far.clone());
        assert_eq!(server.net_conn(), &far);
        let client = tls::client(near, client_config(), NAME).unwrap();
        converse(&(client.into(), server.into()));
    });
}

#[test]
fn a_hello_that_was_read_along_with_the_command_is_not_lost() {
    from_both(|| {
        let (near, far) = gonet::net::buffered_pipe(64 << 10);
        near.write(b"STARTTLS\n").unwrap();
        let client = Arc::new(tls::client(near, client_config(), NAME).unwrap());
        client
            .set_read_deadline(gonet::time::from_now(ms(1)))
            .unwrap();
        assert!(client.handshake().unwrap_err().is_timeout());
        client.set_read_deadline(None).unwrap();
        let (server, ahead) = accept_starttls(far);
        assert!(ahead > 0);
        converse(&(client, server.into()));
    });
}

#[test]
fn plain_text_slipped_in_after_the_command_fails_the_handshake() {
    watchdog(|| {
        let (near, far) = tcp_pair();
        near.write(b"STARTTLS\nDELETE everything\n").unwrap();
        let (server, ahead) = accept_starttls(far);
        assert!(ahead > 0);
        assert!(matches!(
            tls_error(server.read(&mut [0; 64])),
            Error::InvalidMessage(_)
        ));
    });
}
