//! The `proxy` example, with TLS on either side.

use std::fs;

use tempfile::NamedTempFile;

use crate::common::{tcp_listener, watchdog};
use crate::program::Program;
use crate::proxy::accept;

/// A self-signed certificate for 127.0.0.1 and its key, in one file.
fn identity() -> NamedTempFile {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, made.cert.pem() + &made.signing_key.serialize_pem()).unwrap();
    file
}

fn path(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

fn terminator(upstream: &str, identity: &NamedTempFile, timeout: &str) -> Program {
    let pem = path(identity);
    Program::serve(
        "proxy",
        &[upstream, "--cert", pem, "--key", pem, "--timeout", timeout],
    )
}

fn originator(upstream: &Program, trusted: &NamedTempFile) -> Program {
    Program::serve(
        "proxy",
        &[&upstream.address(), "--upstream-ca", path(trusted)],
    )
}

#[test]
fn a_half_close_passes_into_tls_and_out_again_only_if_the_certificate_is_trusted() {
    watchdog(|| {
        let (upstream, genuine) = (tcp_listener(), identity());
        let exit = terminator(&upstream.addr().to_string(), &genuine, "60");

        let another = identity();
        let suspicious = originator(&exit, &another);
        suspicious.connect().send("secret").expect_dropped();
        suspicious.await_output("invalid peer certificate");

        let entrance = originator(&exit, &genuine);
        let mut client = entrance.connect();
        client.send("request").finish();
        let mut server = accept(&upstream);
        assert_eq!(server.rest(), "request");
        server.send("reply").finish();
        assert_eq!(client.rest(), "reply");
    });
}

#[test]
fn a_client_that_never_shakes_hands_is_dropped_at_the_timeout() {
    watchdog(|| {
        let (upstream, identity) = (tcp_listener(), identity());
        let proxy = terminator(&upstream.addr().to_string(), &identity, "0.1");
        proxy.connect().expect_dropped();
        proxy.await_output("i/o timeout");
    });
}

#[test]
fn a_file_that_is_missing_or_holds_the_wrong_thing_is_named() {
    watchdog(|| {
        let identity = identity();
        let pem = path(&identity);
        for (args, error) in [
            (&["--cert", pem][..], "--cert and --key go together"),
            (&["--cert", pem, "--key", "/dev/null"], "/dev/null: "),
            (
                &["--upstream-ca", "/dev/null"],
                "/dev/null: no PEM certificate",
            ),
            (&["--upstream-ca", "/dev/null/ca"], "/dev/null/ca: "),
        ] {
            Program::serve("proxy", args).assert_fails_with(error);
        }
    });
}
