//! Multipart bodies, and the forms and files in them.

use std::ffi::OsStr;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;

use gonet::http::multipart::{Reader, Writer};
use gonet::http::{self, Body, Method, Request, httptest};

use super::{pattern, status_of};
use crate::common::watchdog;

const TYPE: &str = "multipart/form-data; boundary=b";

/// Gives at most so many bytes to each read.
struct Pieces<'a>(&'a [u8], usize);

impl Read for Pieces<'_> {
    fn read(&mut self, buf: &mut [u8]) -> io::Result<usize> {
        let len = buf.len().min(self.1);
        self.0.read(&mut buf[..len])
    }
}

fn contents(body: impl Read) -> http::Result<Vec<String>> {
    let mut reader = Reader::new(body, TYPE)?;
    let mut contents = Vec::new();
    while let Some(part) = reader.next_part()? {
        contents.push(io::read_to_string(part)?);
    }
    Ok(contents)
}

fn post(content_type: &str, body: impl Into<Body>) -> Request {
    let mut r = Request::new(Method::POST, "/?a=query&q=1", body).unwrap();
    r.set_header("content-type", content_type).unwrap();
    r
}

fn form(write: impl FnOnce(&mut Writer<Vec<u8>>)) -> Request {
    let mut writer = Writer::new(Vec::new());
    write(&mut writer);
    post(&writer.content_type(), writer.close().unwrap())
}

#[test]
fn parts_are_the_same_however_the_body_is_cut_up() {
    let cases: [(&str, &[&str]); 8] = [
        ("--b--", &[]),
        ("--b\r\n\r\n1\r\n--b--\r\n", &["1"]),
        (
            "before\r\n--b \t\r\nA: 1\r\n\r\n1\r\n--b-- \r\nafter",
            &["1"],
        ),
        ("--b\nA: 1\n\n1\r\n--b\n\n\n--b--\n", &["1\r", ""]),
        ("--b\r\nA: 1\r\n\r\n--b\r\n\r\n\r\n--b--", &["", ""]),
        ("--b\r\n\r\n\r\n\r\n\r\n--b--", &["\r\n\r\n"]),
        ("--b\r\n\r\n--bb\r\n--b-x\r\n--b--", &["--bb\r\n--b-x"]),
        ("--b\r\n\r\n1\n--b\r\n2--b\r\n--b--", &["1\n--b\r\n2--b"]),
    ];
    for (body, expected) in cases {
        for piece in 1..=body.len() {
            let found = contents(Pieces(body.as_bytes(), piece)).unwrap();
            assert_eq!(found, expected, "{body:?} in pieces of {piece}");
        }
    }
}

#[test]
fn a_body_that_is_cut_short_or_malformed_is_a_bad_request() {
    let body = "--b\r\nA: 1\r\n\r\none\r\n--b\r\n\r\ntwo\r\n--b--";
    for len in 0..body.len() {
        let read = contents(&body.as_bytes()[..len]);
        assert_eq!(status_of(read), 400, "{:?}", &body[..len]);
    }
    let long = format!("--b\r\nA: {}\r\n\r\n\r\n--b--", "x".repeat(40_000));
    let many = format!("--b\r\n{}\r\n\r\n--b--", "A: 1\r\n".repeat(101));
    for body in [
        "--b\r\nno colon\r\n\r\n\r\n--b--",
        "--b\r\n\r\n\r\n--b--x",
        &long,
        &many,
    ] {
        assert_eq!(status_of(contents(body.as_bytes())), 400);
    }
    for content_type in ["text/plain; boundary=b", "multipart/form-data"] {
        assert_eq!(status_of(post(content_type, "").multipart_reader()), 400);
    }
}

#[test]
fn a_long_header_that_comes_a_byte_at_a_time_is_parsed_once() {
    watchdog(|| {
        let part = format!("--b\r\n{}: 1\r\n\r\n\r\n", "a".repeat(32_000));
        let body = part.repeat(20) + "--b--";
        assert_eq!(contents(Pieces(body.as_bytes(), 1)).unwrap().len(), 20);
    });
}

#[test]
fn a_field_of_a_part_may_be_folded() {
    let body = "--b\r\nContent-Disposition: form-data;\r\n\tname=f; filename=\"a\r\n  b\"\r\n\r\n1\r\n--b--";
    let file = post(TYPE, body).form_file("f").unwrap().unwrap();
    assert_eq!((file.file_name(), file.size()), (OsStr::new("a b"), 1));
}

#[test]
fn the_name_of_a_field_may_be_escaped() {
    let body = "--b\r\nContent-Disposition: form-data; name*=utf-8''%C3%A9\r\n\r\n1\r\n--b--";
    assert_eq!(post(TYPE, body).form_value("é").unwrap().unwrap(), "1");
}

/// The file name of a part whose `Content-Disposition` has `parameters`.
fn file_name(parameters: &str) -> Option<String> {
    let body = format!("--b\nContent-Disposition: form-data; {parameters}; name=f\n\n\n--b--");
    let mut reader = Reader::new(body.as_bytes(), TYPE).unwrap();
    let part = reader.next_part().unwrap().unwrap();
    assert_eq!(part.form_name(), Some("f"));
    Some(part.file_name()?.to_str().unwrap().to_owned())
}

#[test]
fn a_file_name_cannot_leave_a_directory() {
    for (parameters, expected) in [
        (r#"filename="a; b=\"c\".txt""#, Some(r#"a; b="c".txt"#)),
        ("FILENAME=é.txt", Some("é.txt")),
        (r#"filename="../../x""#, Some("x")),
        (r#"filename="C:\dir\x""#, Some("x")),
        (r#"filename="a/..""#, Some("_")),
        ("filename=e; filename*=UTF-8''..%2F%C3%A9%00", Some("é_")),
        ("filename*0=.; filename*1*=%2E", Some("_")),
        (r#"filename="""#, None),
    ] {
        assert_eq!(file_name(parameters).as_deref(), expected, "{parameters}");
    }
}

#[test]
fn the_pieces_of_a_parameter_are_joined() {
    for (parameters, expected) in [
        (r#"filename*0="a b"; filename*1=c%20"#, "a bc%20"),
        ("filename*1*=%A9; filename*0*=UTF-8'fr'%C3", "é"),
        ("filename=x; FileName*0=a; filename*1*=%20b", "a b"),
        ("filename*0=a; filename*2=c", "a"),
        ("filename=x; filename*1=b", "x"),
        ("filename*=utf-8''x; filename*0=a; filename*1=b", "x"),
        ("filename=x; filename*=iso-8859-1''%E9", "x"),
        ("filename=x; filename*=y", "x"),
    ] {
        assert_eq!(file_name(parameters).unwrap(), expected, "{parameters}");
    }
    let pieces = Vec::from_iter((0..1500).map(|number| format!("filename*{number}=a")));
    assert_eq!(file_name(&pieces.join(";")).unwrap(), "a".repeat(1500));

    let body = "--ab\nContent-Disposition: form-data; name*0=c; name*1=d\n\n1\n--ab--";
    let mut r = post("multipart/form-data; boundary*0=a; boundary*1=b", body);
    assert_eq!(r.form_value("cd").unwrap().unwrap(), "1");
}

#[test]
fn names_that_are_not_utf8_keep_their_bytes() {
    let body: &[u8] = b"--b\nContent-Disposition: form-data; name=\"n\xe9\"\n\n1\n\
        --b\nContent-Disposition: form-data; name=n\xe8; filename=\"../caf\xe9\"\n\n2\n\
        --b\nContent-Disposition: form-data; name=f; filename*=iso-8859-1''%E0%00\n\n3\n--b--";
    let mut reader = Reader::new(body, TYPE).unwrap();
    let part = reader.next_part().unwrap().unwrap();
    assert_eq!(part.form_name(), None);
    assert_eq!(part.form_name_bytes().unwrap(), b"n\xe9");

    let mut r = post(TYPE, body.to_vec());
    let values = Vec::from_iter(r.post_form().unwrap().iter_bytes());
    assert_eq!(values, [(&b"n\xe9"[..], &b"1"[..])]);
    assert!(r.form_file("n\u{fffd}").unwrap().is_none());
    let files = r.form_files().unwrap();
    assert_eq!(files[0].form_name(), None);
    assert_eq!(files[0].form_name_bytes(), b"n\xe8");
    assert_eq!(files[0].file_name().as_bytes(), b"caf\xe9");
    assert_eq!(files[1].file_name().as_bytes(), b"\xe0_");
}

#[test]
fn a_form_gives_its_values_and_its_files_from_memory_and_disk() {
    let sizes = [0, 10, 3 << 20, 7];
    let mut r = form(|form| {
        for size in sizes {
            let file = form
                .create_form_file("f", &format!("{size}\"\\.bin"))
                .unwrap();
            file.write_all(&pattern(size)).unwrap();
        }
        form.write_field("a", "é\r\n").unwrap();
        form.write_field("x\"\r\nb", "1").unwrap();
    });
    assert_eq!(r.form_value("a").unwrap().unwrap(), "é\r\n");
    assert_eq!(r.form_value("q").unwrap().unwrap(), "1");
    assert_eq!(r.form_value("x\"%0D%0Ab").unwrap().unwrap(), "1");
    assert_eq!(r.form_value("f").unwrap(), None);
    assert!(r.form_file("a").unwrap().is_none());
    assert_eq!(r.form_file("f").unwrap().unwrap().size(), 0);
    assert!(r.multipart_reader().is_err());

    let files = r.form_files().unwrap();
    drop(r);
    assert_eq!(files.len(), sizes.len());
    let dir = tempfile::tempdir().unwrap();
    for (mut file, size) in files.into_iter().zip(sizes) {
        assert_eq!(file.content_type(), Some("application/octet-stream"));
        let mut half = Vec::new();
        file.seek(SeekFrom::End(-(size as i64 / 2))).unwrap();
        file.read_to_end(&mut half).unwrap();
        assert!(half == pattern(size)[size - size / 2..]);
        file.save(dir.path().join("saved")).unwrap();
        assert!(std::fs::read(dir.path().join("saved")).unwrap() == pattern(size));
    }
    assert_eq!(dir.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_form_beyond_a_limit_is_too_large() {
    let fields = |count, len| {
        let mut r = form(|form| {
            for _ in 0..count {
                form.write_field("a", "x".repeat(len)).unwrap();
            }
        });
        status_of(r.post_form())
    };
    assert_eq!(fields(10_000, 1), 200);
    assert_eq!(fields(10_001, 1), 413);
    assert_eq!(fields(11, 1 << 20), 413);

    // A body of known length is refused unread, unless the handler has allowed that much.
    let large = || post(TYPE, Body::from_reader(&b"--b--\r\n"[..], 300 << 20));
    assert_eq!(status_of(large().post_form()), 413);
    let mut allowed = large();
    allowed.limit_body(1 << 30);
    assert_eq!(status_of(allowed.post_form()), 200);
}

#[test]
fn a_part_reaches_the_handler_before_the_next_is_written() {
    watchdog(|| {
        let seen = gonet::sync::Chan::new(0);
        let report = seen.clone();
        let server = httptest::Server::new(http::handler_func(move |_, r| {
            let mut parts = r.multipart_reader()?;
            while let Some(mut part) = parts.next_part()? {
                let mut word = [0; 4];
                part.read_exact(&mut word)?;
                report.send(word).unwrap();
            }
            assert_eq!(r.form_value("q")?.unwrap(), "1");
            Ok(())
        }))
        .unwrap();
        let (reader, writer) = gonet::io::pipe();
        let mut form = Writer::new(writer);
        let mut r = post(&form.content_type(), Body::from_reader(reader, None));
        *r.uri_mut() = format!("{}/?q=1", server.url()).parse().unwrap();
        let client = server.client();
        let sending = gonet::go(move || client.send(r).unwrap().status());
        for word in [b"ping", b"pong"] {
            form.write_field("a", word).unwrap();
            assert_eq!(seen.recv(), Some(*word));
        }
        form.close().unwrap();
        assert_eq!(sending.join().unwrap(), 200);
    });
}
