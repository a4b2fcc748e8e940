//! URLs and `Values`, beside what Go does with the same input.

use gonet::http::url::{self, Url};
use gonet::http::{self, Uri, Values};
use serde_json::Value;

/// Go's recorded calls of `function`.
fn recorded(function: &str) -> Vec<Value> {
    let lines = include_str!("../../data/http/url.jsonl").lines();
    let rows = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let rows = Vec::from_iter(rows.filter(|row| row["fn"] == function));
    assert!(!rows.is_empty());
    rows
}

fn text<'a>(row: &'a Value, key: &str) -> &'a str {
    row[key].as_str().unwrap()
}

/// Checks that `call` gives Go's result, or fails with Go's reason, for every row.
fn compare(function: &str, call: impl Fn(&Value) -> http::Result<String>) {
    let mut differences = String::new();
    for row in recorded(function) {
        let result = call(&row);
        let is_same = match (&result, row["err"].as_str()) {
            (Ok(out), None) => row["out"] == **out,
            // Go quotes the error of its address parser.
            (Err(error), Some(_)) if error.to_string().ends_with("invalid IP-literal") => true,
            (Err(error), Some(reason)) => error.to_string().ends_with(reason),
            _ => false,
        };
        if !is_same {
            differences += &format!("{row}: {result:?}\n");
        }
    }
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn parsing_finds_the_parts_and_the_faults_that_go_finds() {
    compare("Parse", |row| {
        let url = Url::parse(text(row, "in"))?;
        let decoded = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap_or_default());
        let parts = [
            url.scheme().unwrap_or_default(),
            &decoded(url.username()).unwrap(),
            &decoded(url.password()).unwrap(),
            &decoded(url::path_unescape(url.hostname()).ok()).unwrap(),
            url.port().unwrap_or_default(),
            url.path(),
            url.query().unwrap_or_default(),
            url.fragment().unwrap_or_default(),
        ];
        assert_eq!(Value::from(parts.to_vec()), row["parts"], "{row}");
        assert_eq!(Url::parse(&url.to_string())?, url);
        Ok(String::new())
    });
}

#[test]
fn references_resolve_as_in_go() {
    compare("Resolve", |row| {
        let base = Url::parse(text(row, "base"))?;
        let resolved = base.resolve(text(row, "in"))?;
        // Go writes such a path bare, so that it reads back as a host. The last test covers that.
        if resolved.to_string().starts_with("/.//") {
            return Ok(resolved.path().to_owned());
        }
        Ok(resolved.to_string())
    });
}

#[test]
fn paths_join_as_in_go() {
    compare("JoinPath", |row| {
        let elements = row["in"].as_array().unwrap().iter();
        let elements = elements.map(|element| element.as_str().unwrap());
        let base = Url::parse(text(row, "base"))?;
        Ok(base.join_path(elements)?.to_string())
    });
}

#[test]
fn every_byte_is_escaped_and_unescaped_as_in_go() {
    let every = Vec::from_iter(0..=u8::MAX);
    compare("QueryEscape", |_| Ok(url::query_escape(&every)));
    compare("PathEscape", |_| Ok(url::path_escape(&every)));
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    compare("QueryUnescape", |row| {
        url::query_unescape(text(row, "in")).map(hex)
    });
    compare("PathUnescape", |row| {
        url::path_unescape(text(row, "in")).map(hex)
    });
}

#[test]
fn sorted_values_encode_as_in_go() {
    compare("Encode", |row| {
        let mut values = Values::parse(text(row, "in"))?;
        values.sort();
        Ok(values.encode())
    });
}

/// Go would decode the whole path and encode it again, which turns `%2F` into a slash.
#[test]
fn a_byte_that_needs_an_escape_changes_no_other() {
    let url = Url::parse("http://h/a%2Fb/../(c) d?e='f' \"é\"").unwrap();
    assert_eq!(
        url.to_string(),
        "http://h/a%2Fb/../(c)%20d?e='f'%20%22%C3%A9%22"
    );
}

#[test]
fn a_uri_has_the_ascii_form_of_an_international_name() {
    let uri = |text| Uri::try_from(&Url::parse(text).unwrap());
    for (text, expected) in [
        (
            "http://u@BÜcher.example:81#f",
            "http://u@xn--bcher-kva.example:81/",
        ),
        (
            "http://b%C3%BCcher.example/",
            "http://xn--bcher-kva.example/",
        ),
        ("http://faß。example/", "http://xn--fa-hia.example/"),
    ] {
        assert_eq!(uri(text).unwrap().to_string(), expected);
    }
    // The first maps to `a/c`, which would move the end of the host.
    for text in ["http://℀.example/", "http://%ff/", "http://\u{ad}/"] {
        let error = uri(text).unwrap_err();
        assert_eq!(error.to_string(), "invalid international host name");
    }
}

#[test]
fn errors_and_debug_output_hide_the_password() {
    let url = Url::parse("http://u:secret@h/a:b@c").unwrap();
    assert_eq!(format!("{url:?}"), "\"http://u:***@h/a:b@c\"");
    assert_eq!(
        Url::parse("http://u:secret@h:x").unwrap_err().to_string(),
        "parse \"http://u:***@h:x\": invalid port \":x\" after host"
    );
}

#[test]
fn a_value_that_is_not_utf8_is_never_altered() {
    let mut values = Values::parse("v=Ren%E9&v=b&w=100%;").unwrap();
    assert_eq!(values.get("v"), None);
    assert_eq!(values.get_bytes("v").unwrap(), b"Ren\xe9");
    assert!(values.iter().eq([("v", "b"), ("w", "100%;")]));
    assert_eq!(values.iter_bytes().count(), 3);
    values.del("w");
    assert_eq!(values.encode(), "v=Ren%E9&v=b");
}

#[test]
fn set_takes_the_place_of_the_first_value_and_removes_the_others() {
    let mut values = Values::parse("a=1&b=2&c=3&b=4").unwrap();
    values.set("b", "x");
    values.set("d", [0xff]);
    values.add("a", "5");
    assert_eq!(values.encode(), "a=1&b=x&c=3&d=%FF&a=5");
}

#[test]
fn one_value_of_a_query_is_what_parsing_all_of_it_gives() {
    let query = "ab=1&a=2&a=3&%62=4&c+d=5+6&e%2Bf=7&g%=8&=9&h&v=%9f%01%c3&";
    let request = http::Request::new(http::Method::GET, &format!("/?{query}"), "").unwrap();
    let values = Values::parse(query).unwrap();
    for (name, expected) in [
        ("a", Some("2")),
        ("abc", None),
        ("b", Some("4")),
        ("%62", None),
        ("c d", Some("5 6")),
        ("c+d", None),
        ("e+f", Some("7")),
        ("g%", Some("8")),
        ("", Some("9")),
        ("h", Some("")),
        ("v", None),
    ] {
        assert_eq!(request.query_value(name).as_deref(), expected, "{name}");
        assert_eq!(values.get(name), expected, "{name}");
    }
}

#[test]
fn a_path_is_never_written_so_that_it_passes_for_a_host() {
    for base in ["http:/a", "/a"] {
        let resolved = Url::parse(base).unwrap().resolve("/..///evil").unwrap();
        assert_eq!((resolved.host(), resolved.path()), ("", "//evil"));
        assert_eq!(Url::parse(&resolved.to_string()).unwrap().host(), "");
    }
}
