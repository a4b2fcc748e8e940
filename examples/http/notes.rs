//! The JSON routes.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use gonet::http::{self, OrStatus, Request, ResponseWriter, ServeMux, StatusCode};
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
    let note: Value = serde_json::from_reader(r.body()).or_status(400)?;
    let text = note["text"].as_str().or_status(400)?;
    let id = notes.lock().add(text).or_status(507)?;
    w.set_header("location", format!("/notes/{id}"))?;
    reply(w, StatusCode::CREATED, id, text)
}

fn show(notes: &Mutex<Notes>, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    let id = r.path_value("id").parse().or_status(404)?;
    let text = notes.lock().texts.get(&id).cloned().or_status(404)?;
    reply(w, StatusCode::OK, id, &text)
}

fn delete(notes: &Mutex<Notes>, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    let id = r.path_value("id").parse().or_status(404)?;
    notes.lock().texts.remove(&id).or_status(404)?;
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

fn reply(w: &mut ResponseWriter, status: StatusCode, id: u64, text: &str) -> http::Result<()> {
    w.set_header("content-type", "application/json")?;
    w.write_header(status);
    Ok(writeln!(w, "{}", json!({ "id": id, "text": text }))?)
}
