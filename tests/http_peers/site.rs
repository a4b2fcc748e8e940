//! A server with a route for each thing that a client should get right.

use std::io::{Read, Write};
use std::process::Command;

use gonet::http::{self, ServeMux, Server, StatusCode};
use gonet::sync::Chan;
use gonet::{go, tls};
use tempfile::TempDir;

use crate::common::tcp_listener;

/// It listens on two ports of loopback until it is dropped.
pub(crate) struct Site {
    pub(crate) http: String,
    pub(crate) https: String,
    /// Where commands run. `cert.pem` there is the server's certificate.
    pub(crate) directory: TempDir,
    server: Server,
}

impl Site {
    pub(crate) fn start() -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let config = tls::ServerConfig::from_pem(&cert, key).unwrap();
        let (plain, secure) = (tcp_listener(), tcp_listener());
        let site = Self {
            http: format!("http://{}", plain.addr()),
            https: format!("https://{}", secure.addr()),
            directory: TempDir::new().unwrap(),
            server: Server::new(routes())
                .unencrypted_http2(true)
                .error_log(|_| {}),
        };
        std::fs::write(site.directory.path().join("cert.pem"), cert).unwrap();
        let (first, second) = (site.server.clone(), site.server.clone());
        go(move || first.serve(plain));
        go(move || second.serve_tls(secure, config));
        site
    }

    /// Runs a command whose words are separated by spaces, and returns its status and output.
    pub(crate) fn run(&self, command: &str) -> (i32, String) {
        let mut bounded = Command::new("timeout");
        bounded
            .arg("100")
            .args(command.split(' '))
            .current_dir(&self.directory);
        let output = bounded.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        (output.status.code().unwrap(), text)
    }

    #[track_caller]
    pub(crate) fn output(&self, command: &str) -> String {
        let (status, output) = self.run(command);
        assert_eq!(status, 0, "{command}:\n{output:.2000}");
        output
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.server.close().unwrap();
    }
}

fn routes() -> ServeMux {
    let mut mux = ServeMux::new();
    mux.handle_func("GET /hello/{name}", |w, r| {
        Ok(write!(
            w,
            "hello, {} over {:?}",
            r.path_value("name"),
            r.version()
        )?)
    });
    mux.handle_func("POST /echo", |w, r| {
        let mut body = Vec::new();
        r.body().read_to_end(&mut body)?;
        w.trailers_mut()
            .extend(r.body().trailers().cloned().unwrap_or_default());
        w.write_bytes(body.into())
    });
    mux.handle_func("POST /form", |w, r| {
        Ok(write!(w, "{:?}", r.form_value("q")?)?)
    });
    mux.handle_func("POST /refuse", |w, _| {
        http::error(w, "no", StatusCode::FORBIDDEN)
    });
    mux.handle_func("GET /large", |w, _| Ok(w.write_all(&vec![b'x'; 1 << 20])?));
    mux.handle_func("GET /trailer", |w, _| {
        w.write_all(b"body")?;
        w.trailers_mut().insert("x-sum", 4.into());
        Ok(())
    });
    mux.handle_func("GET /fail", |w, r| {
        w.write_all(b"half")?;
        if r.query_value("flush").is_some() {
            w.flush()?;
        }
        Err(http::Error::other("the secret"))
    });
    let departures = Chan::new(8);
    let report = departures.clone();
    mux.handle_func("GET /wait", move |w, r| {
        w.flush()?;
        r.context().done().recv();
        report.send("gone").map_err(http::Error::other)
    });
    mux.handle_func("GET /departure", move |w, _| {
        Ok(write!(w, "{}", departures.recv().unwrap_or_default())?)
    });
    mux.handle_func("GET /upgrade", |w, _| {
        w.headers_mut().insert("connection", "Upgrade".parse()?);
        w.headers_mut().insert("upgrade", "echo".parse()?);
        w.write_header(StatusCode::SWITCHING_PROTOCOLS);
        let conn = w.hijack()?;
        gonet::io::copy(&conn, &conn)?;
        Ok(())
    });
    mux
}
