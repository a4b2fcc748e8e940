//! The JSON routes.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::sync::Arc;

use gonet::http::header::{CONTENT_TYPE, LOCATION};
use gonet::http::{self, HeaderValue, Request, ResponseWriter, ServeMux, StatusCode};
use gonet::sync::Mutex;
use serde_json::{Value, json};

const MAX_NOTES: usize = 10_000;
const MAX_NOTE_BYTES: u64 = 4 << 10;

#[derive(Default)]
struct Notes {
    last_id: u64,
    texts: HashMap<u64, String>,
}

type Route = fn(&Mutex<Notes>, &mut ResponseWriter, &mut Request) -> http::Result<()>;

pub(crate) fn add_routes(mux: &mut ServeMux) {
    let notes = Arc::new(Mutex::new(Notes::default()));
    let routes: [(&str, Route); 3] = [
        ("POST /notes", create),
        ("GET /notes/{id}", show),
        ("DELETE /notes/{id}", delete),
    ];
    for (pattern, route) in routes {
        let notes = Arc::clone(&notes);
        mux.handle_func(pattern, move |w, r| route(&notes, w, r));
    }
}

fn create(notes: &Mutex<Notes>, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    r.limit_body(MAX_NOTE_BYTES);
    let mut body = Vec::new();
    r.body().read_to_end(&mut body)?;
    let note: Value = match serde_json::from_slice(&body) {
        Ok(note) => note,
        Err(error) => return refuse(w, StatusCode::BAD_REQUEST, &error.to_string()),
    };
    let Some(text) = note["text"].as_str() else {
        return refuse(w, StatusCode::BAD_REQUEST, "a note needs a text");
    };
    let Some(id) = notes.lock().add(text) else {
        return refuse(w, StatusCode::INSUFFICIENT_STORAGE, "too many notes");
    };
    w.headers_mut()
        .insert(LOCATION, format!("/notes/{id}").try_into()?);
    reply(w, StatusCode::CREATED, &json!({ "id": id, "text": text }))
}

fn show(notes: &Mutex<Notes>, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    let note =
        id_of(r).and_then(|id| Some(json!({ "id": id, "text": notes.lock().texts.get(&id)? })));
    match note {
        Some(note) => reply(w, StatusCode::OK, &note),
        None => refuse(w, StatusCode::NOT_FOUND, "no such note"),
    }
}

fn delete(notes: &Mutex<Notes>, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    if id_of(r)
        .and_then(|id| notes.lock().texts.remove(&id))
        .is_none()
    {
        return refuse(w, StatusCode::NOT_FOUND, "no such note");
    }
    w.write_header(StatusCode::NO_CONTENT);
    Ok(())
}

impl Notes {
    fn add(&mut self, text: &str) -> Option<u64> {
        (self.texts.len() < MAX_NOTES).then(|| {
            self.last_id += 1;
            self.texts.insert(self.last_id, text.to_owned());
            self.last_id
        })
    }
}

fn id_of(r: &Request) -> Option<u64> {
    r.path_value("id").parse().ok()
}

fn reply(w: &mut ResponseWriter, status: StatusCode, value: &Value) -> http::Result<()> {
    w.headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    w.write_header(status);
    Ok(writeln!(w, "{value}")?)
}

fn refuse(w: &mut ResponseWriter, status: StatusCode, reason: &str) -> http::Result<()> {
    reply(w, status, &json!({ "error": reason }))
}
