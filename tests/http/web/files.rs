//! `file_server`, `serve_file` and `serve_content`.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::os::unix::fs::symlink;
use std::time::{Duration, UNIX_EPOCH};

use gonet::http::httptest::{self, ResponseRecorder};
use gonet::http::{self, Handler, Method, Request, multipart};
use tempfile::TempDir;

use super::{Fields, call, pattern, request, text};
use crate::common::watchdog;

const DATE: &str = "Tue, 10 Nov 2009 23:00:00 GMT";
const EARLIER: &str = "Tue, 10 Nov 2009 22:59:59 GMT";

/// Serves ten digits, with an `ETag` and a time just after `DATE`.
fn digits(w: &mut http::ResponseWriter, r: &mut Request) -> http::Result<()> {
    w.set_header("etag", r#""a,b""#)?;
    let modified = UNIX_EPOCH + Duration::from_millis(1_257_894_000_500);
    http::serve_content(w, r, "n.txt", Some(modified), Cursor::new("0123456789"))
}

/// A directory with `secret` and the root `www`, and a server of that root.
fn site() -> (TempDir, impl Handler) {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("www");
    fs::create_dir_all(root.join("docs")).unwrap();
    fs::create_dir(root.join("plain")).unwrap();
    fs::write(dir.path().join("secret"), "secret").unwrap();
    fs::write(root.join("app.js"), "app").unwrap();
    fs::write(root.join("docs/index.html"), "index").unwrap();
    (dir, http::file_server(root))
}

#[test]
fn a_range_gives_its_bytes_or_a_416() {
    for (range, status, content_range, body) in [
        ("bytes=2-4", 206, Some("bytes 2-4/10"), "234"),
        ("bytes=8-", 206, Some("bytes 8-9/10"), "89"),
        ("bytes=-1", 206, Some("bytes 9-9/10"), "9"),
        ("bytes=-99", 206, Some("bytes 0-9/10"), "0123456789"),
        (
            "bytes=9-18446744073709551615",
            206,
            Some("bytes 9-9/10"),
            "9",
        ),
        ("bytes=10-, 0-0", 206, Some("bytes 0-0/10"), "0"),
        ("bytes=0-8,1-9", 200, None, "0123456789"),
        (
            "bytes=10-",
            416,
            Some("bytes */10"),
            "invalid range: failed to overlap\n",
        ),
        ("bytes=4-2", 416, Some("bytes */10"), "invalid range\n"),
        ("lines=1-2", 416, Some("bytes */10"), "invalid range\n"),
    ] {
        let w = call(&digits, "/", &[("range", range)]);
        let found = (w.status().as_u16(), w.header("content-range"), text(&w));
        assert_eq!(found, (status, content_range, body), "{range}");
        assert_eq!(w.header("etag").is_some(), status != 416);
    }
}

#[test]
fn several_ranges_are_the_parts_of_one_body() {
    let w = call(&digits, "/", &[("range", "bytes=7-,0-1")]);
    assert_eq!(w.status(), 206);
    assert_eq!(w.headers()["content-length"], w.body().len().to_string());
    let mut parts = multipart::Reader::new(w.body(), w.header("content-type").unwrap()).unwrap();
    for (range, content) in [("bytes 7-9/10", "789"), ("bytes 0-1/10", "01")] {
        let part = parts.next_part().unwrap().unwrap();
        assert_eq!(part.headers()["content-range"], range);
        assert_eq!(part.headers()["content-type"], "text/plain; charset=utf-8");
        assert_eq!(io::read_to_string(part).unwrap(), content);
    }
    assert!(parts.next_part().unwrap().is_none());
}

#[test]
fn conditions_are_answered_in_the_order_of_the_standard() {
    let range = ("range", "bytes=0-0");
    let cases: [(Fields, u16); 15] = [
        (&[("if-none-match", r#""x", W/"a,b""#)], 304),
        (&[("if-none-match", "*")], 304),
        (
            &[("if-none-match", r#""a""#), ("if-modified-since", DATE)],
            200,
        ),
        (&[("if-modified-since", DATE)], 304),
        (&[("if-modified-since", EARLIER)], 200),
        (&[("if-modified-since", "never")], 200),
        (
            &[("if-match", r#""a,b""#), ("if-unmodified-since", EARLIER)],
            200,
        ),
        (&[("if-match", r#"W/"a,b""#), ("if-none-match", "*")], 412),
        (&[("if-unmodified-since", EARLIER)], 412),
        (&[("if-unmodified-since", DATE)], 200),
        (&[range, ("if-range", r#""a,b""#)], 206),
        (&[range, ("if-range", DATE)], 206),
        (&[range, ("if-range", r#"W/"a,b""#)], 200),
        (&[range, ("if-range", EARLIER)], 200),
        (&[range, ("if-none-match", r#""a,b""#)], 304),
    ];
    for (fields, status) in cases {
        let w = call(&digits, "/", fields);
        assert_eq!(w.status(), status, "{fields:?}");
        assert_eq!(w.body().is_empty(), status >= 300, "{fields:?}");
    }
}

#[test]
fn a_path_leads_to_a_file_an_index_page_or_a_redirect() {
    let (dir, server) = site();
    fs::write(dir.path().join("www/page"), "<html>").unwrap();
    for (path, content_type, body) in [
        ("/app.js", "text/javascript; charset=utf-8", "app"),
        ("/docs/../%61pp.js", "text/javascript; charset=utf-8", "app"),
        ("/docs/", "text/html; charset=utf-8", "index"),
        ("/page", "text/html; charset=utf-8", "<html>"),
    ] {
        let w = call(&server, path, &[]);
        assert_eq!(
            (w.header("content-type"), text(&w)),
            (Some(content_type), body)
        );
    }
    fs::create_dir(dir.path().join("www/javascript:x")).unwrap();
    for (path, location) in [
        ("/docs?q=1", "docs/?q=1"),
        ("/docs/index.html", "./"),
        ("/app.js/", "../app.js"),
        ("/javascript:x", "javascript%3Ax/"),
    ] {
        let w = call(&server, path, &[]);
        assert_eq!(
            (w.status().as_u16(), w.header("location")),
            (301, Some(location))
        );
    }
}

#[test]
fn no_path_leaves_the_root_or_opens_what_is_not_a_file() {
    let (dir, server) = site();
    let root = dir.path().join("www");
    symlink("../secret", root.join("relative")).unwrap();
    symlink(dir.path(), root.join("absolute")).unwrap();
    symlink("../../secret", root.join("plain/index.html")).unwrap();
    symlink("loop", root.join("loop")).unwrap();
    symlink("../app.js", root.join("docs/near")).unwrap();
    symlink(root.join("app.js"), root.join("far")).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, root.join("fifo"), 0o600.into()).unwrap();
    let long = format!("/{}", "x".repeat(5000));
    let absolute = format!("/%2F{}/secret", dir.path().display());
    // The second round finds the paths in the kernel's cache.
    for _ in 0..2 {
        for path in [
            "/../secret",
            "/docs/%2e%2e/%2E%2E/secret",
            "/docs%2f..%2f..%2fsecret",
            "/..%5csecret",
            "/relative",
            "/absolute/",
            "/absolute/secret",
            "/loop",
            "/fifo",
            "/app.js%00",
            "/app.js/x",
            &long,
            &absolute,
        ] {
            assert_eq!(call(&server, path, &[]).status(), 404, "{path}");
        }
        assert!(!text(&call(&server, "/plain/", &[])).contains("secret"));
        for path in ["/docs/near", "/far"] {
            assert_eq!(text(&call(&server, path, &[])), "app");
        }
    }
}

#[test]
fn serve_file_follows_links_but_refuses_a_request_that_climbs() {
    let (dir, _) = site();
    let link = dir.path().join("www/link");
    symlink("../secret", &link).unwrap();
    let handler = http::handler_func(move |w, r| http::serve_file(w, r, &link));
    assert_eq!(text(&call(&handler, "/a..b/", &[])), "secret");
    for path in ["/a/../b", "/%2e%2e%2fb", "/a/%2Fetc"] {
        assert_eq!(call(&handler, path, &[]).status(), 400, "{path}");
    }
}

#[test]
fn names_stay_text_in_a_listing() {
    let (dir, server) = site();
    fs::write(dir.path().join("www/plain/a:<b>\"?#%"), "odd").unwrap();
    fs::create_dir(dir.path().join("www/plain/Z")).unwrap();
    let link = "a%3A%3Cb%3E%22%3F%23%25";
    let list = format!("<a href=\"Z/\">Z/</a>\n<a href=\"{link}\">a:&lt;b&gt;&#34;?#%</a>\n");
    let w = call(&server, "/plain/", &[]);
    assert!(
        text(&w).ends_with(&format!("<pre>\n{list}</pre>\n")),
        "{}",
        text(&w)
    );
    assert_eq!(text(&call(&server, &format!("/plain/{link}"), &[])), "odd");
}

#[test]
fn an_etag_changes_with_its_file_and_a_404_is_not_cached() {
    let (dir, server) = site();
    let etag = call(&server, "/app.js", &[])
        .header("etag")
        .unwrap()
        .to_owned();
    let revalidate = || call(&server, "/app.js", &[("if-none-match", &etag)]).status();
    assert_eq!(revalidate(), 304);
    let file = File::open(dir.path().join("www/app.js")).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.set_modified(modified + Duration::from_millis(1))
        .unwrap();
    assert_eq!(revalidate(), 200);

    let mut w = ResponseRecorder::new();
    w.set_header("cache-control", "max-age=31536000").unwrap();
    server
        .serve_http(&mut w, &mut request("/missing", &[]))
        .unwrap();
    assert_eq!(
        (w.status().as_u16(), w.header("cache-control")),
        (404, None)
    );
}

#[test]
fn a_large_file_arrives_whole_whether_or_not_it_is_cached() {
    watchdog(|| {
        let (dir, files) = site();
        let (path, content) = (dir.path().join("www/large"), pattern((5 << 20) + 3));
        fs::write(&path, &content).unwrap();
        let file = File::open(&path).unwrap();
        file.sync_all().unwrap();
        let mut mux = http::ServeMux::new();
        mux.handle("/large", files);
        mux.handle_func("/content", move |w, r| {
            http::serve_content(w, r, "", None, File::open(&path)?)
        });
        let servers = {
            let mux = std::sync::Arc::new(mux);
            [
                #[cfg(feature = "tls")]
                httptest::Server::new_tls(mux.clone()).unwrap(),
                httptest::Server::new(mux).unwrap(),
            ]
        };
        for server in &servers {
            for (path, start) in [("large", 0), ("large", 70_001), ("content", 70_001)] {
                rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();
                for method in [Method::GET, Method::HEAD, Method::GET] {
                    let url = format!("{}/{path}", server.url());
                    let mut r = Request::new(method.clone(), &url, "").unwrap();
                    r.set_header("range", format!("bytes={start}-")).unwrap();
                    let mut response = server.client().send(r).unwrap();
                    let expected = &content[start..];
                    assert_eq!(response.content_length(), Some(expected.len() as u64));
                    let mut body = Vec::new();
                    response.body().read_to_end(&mut body).unwrap();
                    assert!(method == Method::HEAD || body == expected);
                }
            }
        }
    });
}
