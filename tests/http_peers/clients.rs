//! Other clients, against gonet's server.

use std::fs;

use crate::site::Site;

/// For each way to reach the site: curl's command up to the path, and the version that it speaks.
fn curls(site: &Site) -> [(String, &'static str); 4] {
    let curl = "curl -q --silent --show-error --noproxy * --cacert cert.pem";
    [
        (format!("{curl} --http1.1 {}", site.http), "1.1"),
        (
            format!("{curl} --http2-prior-knowledge {}", site.http),
            "2.0",
        ),
        (format!("{curl} --http1.1 {}", site.https), "1.1"),
        (format!("{curl} --http2 {}", site.https), "2.0"),
    ]
}

#[test]
fn curl_gets_and_posts() {
    let site = Site::start();
    let upload = "0123456789".repeat(300_000);
    fs::write(site.directory.path().join("upload"), &upload).unwrap();
    for (curl, version) in curls(&site) {
        let fetch = |rest: &str| site.output(&format!("{curl}{rest}"));
        assert_eq!(
            fetch("/hello/curl"),
            format!("hello, curl over HTTP/{version}")
        );
        assert!(
            fetch("/hello/curl --head")
                .to_lowercase()
                .contains("content-length: 25\r\n")
        );
        assert_eq!(fetch("/form --data-urlencode q=a&b"), "Some(\"a&b\")");
        assert!(
            fetch("/trailer --dump-header -")
                .to_lowercase()
                .contains("x-sum: 4")
        );
        // If the server did not say to continue, curl would outwait the limit on the command.
        let patient = "-H Expect:100-continue --expect100-timeout 1000";
        assert!(fetch(&format!("/echo --data-binary @upload {patient}")) == upload);
    }
}

#[test]
fn curl_can_tell_a_failure_from_a_response() {
    let site = Site::start();
    for (curl, _) in curls(&site) {
        assert_eq!(
            site.output(&format!("{curl}/fail")),
            "500 Internal Server Error\n"
        );
        let (status, output) = site.run(&format!("{curl}/fail?flush"));
        // These are curl's codes for a partial transfer, a failed receive and a reset stream.
        assert!([18, 56, 92].contains(&status), "{status}: {output}");
    }
    let mistaken = site.https.replace("https", "http");
    let output = site.output(&format!("curl -q --silent --noproxy * {mistaken}"));
    assert_eq!(output, "Client sent an HTTP request to an HTTPS server.\n");
}

#[test]
fn curl_gets_a_response_that_comes_during_its_upload() {
    let site = Site::start();
    fs::write(site.directory.path().join("upload"), vec![0; 3_000_000]).unwrap();
    fs::write(site.directory.path().join("short"), vec![0; 900_000]).unwrap();
    for (curl, version) in curls(&site) {
        if version == "2.0" {
            for _ in 0..20 {
                let output = site.output(&format!("{curl}/refuse --data-binary @upload"));
                assert_eq!(output, "no\n");
                let upload = "-X GET --data-binary @short";
                let output = site.output(&format!("{curl}/hello/curl {upload}"));
                assert_eq!(output, "hello, curl over HTTP/2.0");
            }
        }
    }
}

#[test]
fn h2load_gets_every_response() {
    let site = Site::start();
    for base in [&site.http, &site.https] {
        for (count, options, path) in [
            (2000, "-c 8 -m 32", "/hello/h2load"),
            (2000, "-c 8 -m 4 --h1", "/hello/h2load"),
            (16, "-c 2 -m 8 -w 14 -W 16", "/large"),
        ] {
            let report = site.output(&format!("h2load -n {count} {options} {base}{path}"));
            assert!(
                report.contains(&format!("{count} succeeded, 0 failed")),
                "{report}"
            );
            assert!(
                report.contains(&format!("status codes: {count} 2xx")),
                "{report}"
            );
        }
    }
}

#[test]
fn nghttp_sees_trailers_resets_and_the_servers_limits() {
    let site = Site::start();
    for base in [&site.http, &site.https] {
        let frames = site.output(&format!("nghttp --verbose --continuation {base}/trailer"));
        assert!(
            frames.contains("SETTINGS_MAX_CONCURRENT_STREAMS(0x03):250"),
            "{frames:.2000}"
        );
        let frames = site.output(&format!("nghttp --verbose {base}/trailer"));
        assert!(frames.contains("x-sum: 4"), "{frames}");
        let (_, frames) = site.run(&format!("nghttp --verbose {base}/fail?flush"));
        assert!(frames.contains("error_code=INTERNAL_ERROR"), "{frames}");
    }
}

#[test]
fn gos_client_finds_what_it_expects() {
    let site = Site::start();
    fs::write(
        site.directory.path().join("client.go"),
        include_str!("client.go"),
    )
    .unwrap();
    let output = site.output(&format!("go run client.go {} {}", site.http, site.https));
    assert_eq!(output, "HTTP/1.1 ok\nHTTP/1.1 ok\nHTTP/2.0 ok\n");
}
