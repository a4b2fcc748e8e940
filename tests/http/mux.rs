//! `ServeMux`, against what Go's does. `tests/data/http/record_mux.go` makes the recording.

use std::io::Write;

use gonet::http::httptest::ResponseRecorder;
use gonet::http::{self, Handler, Request, ResponseWriter, ServeMux, header};
use serde_json::Value;

use crate::common::panic_message;

/// The recorded rows, each of which begins with its kind.
fn recording() -> impl Iterator<Item = Vec<Value>> {
    let lines = include_str!("../data/http/mux.jsonl").lines();
    lines.map(|line| serde_json::from_str(line).unwrap())
}

fn rows(kind: &str) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let rows = recording().filter(|row| row[0] == kind);
    rows.map(|row| (text(&row[1]), text(&row[2]))).collect()
}

fn describe(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    write!(w, "{}", r.pattern().unwrap())?;
    for name in ["x", "y", "z", "rest"] {
        if !r.path_value(name).is_empty() {
            write!(w, " {name}={}", r.path_value(name))?;
        }
    }
    Ok(())
}

fn mux_of<'a>(patterns: impl IntoIterator<Item = &'a str>) -> http::Result<ServeMux> {
    let mut mux = ServeMux::new();
    for pattern in patterns {
        mux.try_handle(pattern, describe)?;
    }
    Ok(mux)
}

/// The status, and then the match, the Location or the Allow header.
fn answer(handler: &impl Handler, method: &str, host: &str, target: &str) -> String {
    // `Request::new` would refuse a malformed escape, which a client can still send.
    let mut r = Request::new(method.parse().unwrap(), "/", "").unwrap();
    *r.uri_mut() = target.parse().unwrap();
    r.headers_mut().insert(header::HOST, host.parse().unwrap());
    let mut w = ResponseRecorder::new();
    handler.serve_http(&mut w, &mut r).unwrap();
    let detail = match w.status().as_u16() {
        200 => w.body(),
        307 => w.headers()[header::LOCATION].as_bytes(),
        405 => w.headers()[header::ALLOW].as_bytes(),
        _ => b"",
    };
    let detail = String::from_utf8_lossy(detail);
    format!("{} {detail}", w.status().as_u16()).trim().into()
}

fn get(handler: &impl Handler, target: &str) -> String {
    answer(handler, "GET", "any.example", target)
}

#[test]
fn patterns_are_accepted_and_refused_as_in_go() {
    let rows = rows("syntax");
    assert!(rows.len() > 60);
    for (pattern, refusal) in rows {
        let expected = match (&*pattern, &*refusal) {
            (_, "") => None,
            ("", _) => Some("parsing \"\": empty pattern".into()),
            _ => Some(format!("parsing {pattern:?}: {refusal}")),
        };
        let error = mux_of([&*pattern]).err().map(|error| error.to_string());
        assert_eq!(error, expected, "{pattern:?}");
    }
}

#[test]
fn the_same_pairs_of_patterns_conflict_as_in_go() {
    let rows = rows("conflicts");
    assert!(rows.len() > 100);
    for (first, verdicts) in &rows {
        assert_eq!(verdicts.len(), rows.len());
        for ((second, _), verdict) in rows.iter().zip(verdicts.chars()) {
            let conflicts = mux_of([&**first, second]).is_err();
            assert_eq!(conflicts, verdict == 'x', "{first:?} and {second:?}");
        }
    }
}

#[test]
fn requests_get_gos_answers_in_either_order_of_registration() {
    let (mut muxes, mut asked) = (Vec::new(), 0);
    for row in recording() {
        if row[0] == "mux" {
            let patterns = || {
                row[1]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|p| p.as_str().unwrap())
            };
            muxes = vec![
                mux_of(patterns()).unwrap(),
                mux_of(patterns().rev()).unwrap(),
            ];
        } else if row[0] == "request" {
            let [method, host, target, go] = [1, 2, 3, 4].map(|at| row[at].as_str().unwrap());
            // Go decodes the escapes of a path that it adds a slash to, which can change its segments.
            let expected =
                match go.starts_with("307") && target.split('?').next().unwrap().contains('%') {
                    true => &format!("307 {target}/"),
                    false => go,
                };
            for mux in &muxes {
                let answer = answer(mux, method, host, target);
                assert_eq!(answer, expected, "{method} {host} {target} to {mux:?}");
            }
            asked += 1;
        }
    }
    assert!(asked > 700);
}

#[test]
fn a_redirect_keeps_the_escapes_of_the_path_and_stays_on_the_site() {
    let mux = mux_of(["/{x}/"]).unwrap();
    assert_eq!(get(&mux, "/a/../b%20c/"), "307 /b%20c/");
    assert_eq!(get(&mux, "/%2Fother.example"), "307 /%2Fother.example/");
    assert_eq!(get(&mux, "/\\other.example"), "307 /%5Cother.example/");
}

#[test]
fn a_path_that_cannot_be_decoded_is_a_bad_request() {
    let mux = mux_of(["/", "/one/{x}", "/all/{rest...}"]).unwrap();
    for target in ["/%", "/a%2", "/%zz/b", "/one/%ff", "/all/a/%C3"] {
        assert_eq!(get(&mux, target), "400", "{target}");
    }
    assert_eq!(get(&mux, "/%ff"), "200 /");
}

#[test]
fn a_conflict_panics_with_both_patterns_their_lines_and_a_shared_path() {
    let register = || {
        let mut mux = ServeMux::new();
        mux.handle("/posts/{id}/", describe);
        mux.handle_func("/{kind}/latest/{$}", describe);
    };
    let line = line!();
    let payload = std::panic::catch_unwind(register).unwrap_err();
    let message = panic_message(&payload);
    for part in [
        &format!(
            "\"/posts/{{id}}/\" (registered at {}:{}:",
            file!(),
            line - 3
        ),
        &format!("latest/{{$}}\" (registered at {}:{}:", file!(), line - 2),
        "both match \"/posts/latest/\"",
    ] {
        assert!(message.contains(part), "{part} is not in: {message}");
    }
}

#[test]
fn a_refused_pattern_leaves_the_mux_as_it_was() {
    let mut mux = mux_of(["/a/{x}"]).unwrap();
    let error = mux.try_handle("/{y}/b", describe).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::InvalidInput);
    assert_eq!(get(&mux, "/c/b"), "404");
    assert_eq!(get(&mux, "/a/b"), "200 /a/{x} x=b");
}

#[test]
fn values_survive_a_change_of_the_target_and_can_be_set() {
    let mut mux = ServeMux::new();
    mux.handle_func("/{x}/{y}", |w, r| {
        *r.uri_mut() = "/elsewhere".parse()?;
        r.set_path_value("y", "set");
        describe(w, r)
    });
    assert_eq!(get(&mux, "/a/b"), "200 /{x}/{y} x=a y=set");
}

#[test]
fn an_inner_mux_replaces_the_outer_ones_values_but_not_those_of_middleware() {
    let inner = mux_of(["/{y}/b"]).unwrap();
    let mut outer = ServeMux::new();
    outer.handle_func("/{x}/", move |w, r| {
        r.set_path_value("z", "set");
        inner.serve_http(w, r)
    });
    assert_eq!(get(&outer, "/%61/b"), "200 /{y}/b y=a z=set");
}

#[test]
fn many_patterns_and_long_paths_are_routed() {
    let patterns = Vec::from_iter((0..5_000).map(|n| format!("GET /r{n}/{{x}}/{{rest...}}")));
    let mux = mux_of(patterns.iter().map(String::as_str)).unwrap();
    let long = "s/".repeat(30_000);
    let expected = format!("200 GET /r4321/{{x}}/{{rest...}} x=a rest={long}");
    let answer = crate::common::on_goroutine(move || get(&mux, &format!("/r4321/a/{long}")));
    assert_eq!(answer, expected);
}

#[test]
fn a_wildcard_conflicts_with_any_of_many_literals_whenever_that_was_registered() {
    let mut mux = ServeMux::new();
    for n in 0..10_000 {
        mux.handle(&format!("/a{n}/x"), gonet::http::not_found);
        mux.handle(&format!("/{{w}}/b{n}"), gonet::http::not_found);
    }
    for (pattern, rival) in [("GET /{w}/x", "/a0/x"), ("/a7/{w}", "/{w}/b0")] {
        let error = mux.try_handle(pattern, gonet::http::not_found).unwrap_err();
        assert!(error.to_string().contains(rival), "{error}");
    }
    mux.handle("/late/y/{z}", gonet::http::not_found);
    let error = mux.try_handle("/{w}/{y}/z", gonet::http::not_found);
    assert!(error.unwrap_err().to_string().contains("/late/y/{z}"));
}
