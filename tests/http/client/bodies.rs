//! Streaming both ways, trailers and gzip.

use std::io::{self, ErrorKind, Read, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use gonet::http::{self, Body, Method, Request, ResponseWriter, StatusCode, header};
use gonet::sync::Chan;

use super::mock::{Counted, Fed, Mock, body_error, client, in_both_versions, text};
use crate::common::{eventually, from_both, ms, on_goroutine, spawn};

pub(super) fn echo(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    w.flush()?;
    while let Some(chunk) = r.body().next_chunk()? {
        w.write_bytes(chunk)?;
        w.flush()?;
    }
    w.trailers_mut().insert("outcome", "whole".try_into()?);
    Ok(())
}

/// Checks that each piece comes back before the next is sent.
pub(super) fn converse(client: &http::Client, url: &str) {
    let feed = Chan::new(0);
    let body = Body::from_reader(Fed(feed.clone()), None);
    let mut response = client.post(url, "text/plain", body).unwrap();
    for word in ["one", "two", "three"] {
        feed.send(word).unwrap();
        assert_eq!(response.body().next_chunk().unwrap().unwrap(), word);
    }
    feed.close();
    assert_eq!(response.body().next_chunk().unwrap(), None);
    assert_eq!(response.body().trailers().unwrap()["outcome"], "whole");
}

#[test]
fn both_bodies_stream_at_once() {
    from_both(|| in_both_versions(|| echo, |client, url| converse(&client, url)));
}

#[test]
fn an_upload_goes_on_while_nobody_reads_the_response() {
    let count = |w: &mut ResponseWriter, r: &mut Request| {
        w.flush()?;
        let count = io::copy(r.body(), &mut io::sink())?;
        Ok(write!(w, "{count}")?)
    };
    from_both(move || {
        in_both_versions(
            || count,
            |client, url| {
                let feed = Chan::new(0);
                let response = client.post(url, "a/b", Body::from_reader(Fed(feed.clone()), None));
                (0..20).for_each(|_| feed.send("abc").unwrap());
                feed.close();
                assert_eq!(text(response), "60");
            },
        );
    });
}

#[test]
fn large_bodies_arrive_whole_however_they_are_given() {
    on_goroutine(|| {
        // That is more than the window of an HTTP/2 stream.
        let data = Vec::from_iter(0..251).repeat(18_000);
        let reader = || io::Cursor::new(data.clone());
        in_both_versions(
            || echo,
            |client, url| {
                let len = data.len() as u64;
                for body in [
                    data.clone().into(),
                    Body::from_reader(reader(), len),
                    Body::from_reader(reader(), None),
                ] {
                    let mut echoed = Vec::new();
                    let mut response = client.post(url, "a/b", body).unwrap();
                    response.body().read_to_end(&mut echoed).unwrap();
                    assert!(echoed == data);
                }
            },
        );
    });
}

#[test]
fn a_server_that_does_not_read_holds_the_upload_back() {
    let stalled = |w: &mut ResponseWriter, r: &mut Request| {
        w.flush()?;
        r.context().done().recv();
        Ok(())
    };
    on_goroutine(move || {
        in_both_versions(
            || stalled,
            |client, url| {
                let source = Counted::default();
                let _response = client
                    .post(url, "a/b", Body::from_reader(source.clone(), None))
                    .unwrap();
                eventually("the upload stops", || {
                    let before = source.count();
                    assert!(before < 64 << 20);
                    gonet::time::sleep(ms(50));
                    before > 0 && source.count() == before
                });
            },
        );
    });
}

#[test]
fn a_body_that_fails_or_has_the_wrong_length_fails_the_request_on_both_sides() {
    struct Failing(bool);
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            assert!(!self.0, "the reader panics, as the test wants");
            Err(io::Error::other("the disk is gone"))
        }
    }
    let refuse_whole = |_: &mut ResponseWriter, r: &mut Request| {
        io::copy(r.body(), &mut io::sink())?;
        Ok(())
    };
    on_goroutine(move || {
        in_both_versions(
            || refuse_whole,
            |client, url| {
                let start = || &b"start"[..];
                for (body, declared, reason) in [
                    (
                        Body::from_reader(start().chain(Failing(false)), None),
                        None,
                        "the disk is gone",
                    ),
                    (
                        Body::from_reader(start().chain(Failing(true)), None),
                        None,
                        "not read to its end",
                    ),
                    (Body::from_reader(start(), 9), None, "unexpected EOF"),
                    (
                        Body::from_reader(start(), None),
                        Some(9),
                        "declared length, 9 bytes",
                    ),
                    (
                        Body::from_reader(start(), None),
                        Some(3),
                        "declared length, 3 bytes",
                    ),
                ] {
                    let mut request = Request::new(Method::PUT, url, body).unwrap();
                    request
                        .headers_mut()
                        .extend(declared.map(|len| (header::CONTENT_LENGTH, len.into())));
                    let error = client.send(request).unwrap_err().to_string();
                    assert!(error.contains(reason), "{error}");
                }
            },
        );
    });
}

#[test]
fn a_get_can_have_a_streamed_body() {
    on_goroutine(|| {
        in_both_versions(
            || echo,
            |client, url| {
                let body = Body::from_reader(&b"query"[..], None);
                assert_eq!(
                    text(client.send(Request::new(Method::GET, url, body).unwrap())),
                    "query"
                );
            },
        );
    });
}

#[test]
fn a_refusal_is_received_though_the_server_resets_during_the_upload() {
    from_both(|| {
        for body in [
            Body::from_reader(Counted::default(), None),
            vec![0; 32 << 20].into(),
        ] {
            let mock = Mock::new();
            let url = mock.url.clone();
            let call = spawn(move || client().post(&url, "a/b", body));
            let mut peer = mock.accept();
            peer.head();
            peer.send("HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno");
            peer.conn.abort().unwrap();
            let response = call.join().unwrap().unwrap();
            assert_eq!(response.status(), StatusCode::PAYLOAD_TOO_LARGE);
            assert_eq!(text(Ok(response)), "no");
        }
    });
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

/// Sends its request's body back, labelled as gzip.
fn label_as_gzip(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    if let Some(asked) = r.headers().get(header::ACCEPT_ENCODING) {
        w.headers_mut().insert("asked", asked.clone());
    }
    w.headers_mut()
        .insert(header::CONTENT_ENCODING, "GZip".try_into()?);
    io::copy(r.body(), w)?;
    Ok(())
}

#[test]
fn gzip_is_asked_for_and_decoded() {
    from_both(|| {
        in_both_versions(
            || label_as_gzip,
            |client, url| {
                let long = "many words ".repeat(50_000);
                let members = [gzip(b"first "), gzip(long.as_bytes())].concat();
                let response = client.post(url, "a/b", members).unwrap();
                assert_eq!(response.headers()["asked"], "gzip");
                assert!(!response.headers().contains_key(header::CONTENT_ENCODING));
                assert_eq!(response.content_length(), None);
                assert!(text(Ok(response)) == format!("first {long}"));
                assert_eq!(text(client.get(url)), "");
            },
        );
    });
}

#[test]
fn a_body_stays_encoded_unless_the_client_itself_asked_for_gzip() {
    on_goroutine(|| {
        in_both_versions(
            || label_as_gzip,
            |client, url| {
                let request = |field: Option<(&'static str, &str)>| {
                    let mut request = Request::new(Method::POST, url, gzip(b"abc")).unwrap();
                    field.map(|(name, value)| {
                        request.headers_mut().insert(name, value.parse().unwrap())
                    });
                    request
                };
                for (response, has_asked) in [
                    (
                        client.send(request(Some(("accept-encoding", "gzip")))),
                        true,
                    ),
                    (client.send(request(Some(("range", "bytes=0-")))), false),
                    (client.clone().compression(false).send(request(None)), false),
                    (client.round_trip(request(None)), false),
                ] {
                    let mut response = response.unwrap();
                    assert_eq!(response.headers().contains_key("asked"), has_asked);
                    assert_eq!(response.body().next_chunk().unwrap().unwrap(), gzip(b"abc"));
                }
            },
        );
    });
}

#[test]
fn damaged_gzip_fails_every_read() {
    on_goroutine(|| {
        in_both_versions(
            || label_as_gzip,
            |client, url| {
                let whole = gzip(b"some text");
                let mut bad_sum = whole.clone();
                bad_sum[whole.len() - 6] ^= 1;
                for (data, kind) in [
                    (whole[..whole.len() - 3].to_vec(), ErrorKind::UnexpectedEof),
                    (bad_sum, ErrorKind::InvalidInput),
                    (b"this is not gzip at all".to_vec(), ErrorKind::InvalidInput),
                ] {
                    let mut response = client.post(url, "a/b", data).unwrap();
                    assert_eq!(body_error(&mut response).kind(), kind);
                    assert_eq!(body_error(&mut response).kind(), kind);
                }
            },
        );
    });
}
