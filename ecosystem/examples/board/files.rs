//! The files that users share: a row for each, and its content in a folder.

use gonet::http::{self, OrStatus, Request, ResponseWriter, StatusCode};
use gonet_ecosystem::postgres::Row;
use serde_json::{Value, json};

use crate::Board;

const MAX_UPLOAD: u64 = 20 << 20;
const MAX_NAME: usize = 255;
/// The least that a file costs of its owner's quota, so that empty files are bounded too.
const MIN_COST: u64 = 4096;

impl Board {
    pub(crate) fn list_files(&self, w: &mut ResponseWriter, r: &Request) -> http::Result<()> {
        self.user(r)?;
        let sql = "SELECT id, owner, name FROM files ORDER BY id DESC LIMIT 100";
        let rows = self.db.query(r.context(), sql, &[])?;
        let files: Value = rows.iter().map(describe).collect();
        w.set_header("content-type", "application/json")?;
        w.set_header("cache-control", "no-store")?;
        serde_json::to_writer(w, &files).or_status(500)
    }

    pub(crate) fn upload(&self, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
        let user = self.user(r)?;
        r.limit_body(MAX_UPLOAD);
        let file = r.form_file("file")?.or_status(400)?;
        let name = file.file_name().to_str().or_status(400)?;
        if name.len() > MAX_NAME {
            return http::error(w, "That name is too long.", StatusCode::BAD_REQUEST);
        }
        let cost = i64::try_from(file.size().max(MIN_COST)).or_status(413)?;

        // The whole file is here by now, so a slow client holds no connection to the database.
        // Any return before the commit rolls back.
        let ctx = r.context();
        let mut tx = self.db.begin(ctx)?;
        let sql =
            "UPDATE users SET bytes_left = bytes_left - $2 WHERE name = $1 AND bytes_left >= $2";
        if tx.execute(ctx, sql, &[&user, &cost])? == 0 {
            return http::error(w, "Your space is full.", StatusCode::PAYLOAD_TOO_LARGE);
        }
        let sql = "INSERT INTO files (owner, name) VALUES ($1, $2) RETURNING id, owner, name";
        let row = tx.query_one(ctx, sql, &[&user, &name])?;
        let id: i64 = row.get("id");
        file.save(self.upload_folder.join(id.to_string()))?;
        tx.commit(ctx)?;

        self.news.publish(&describe(&row));
        w.write_header(StatusCode::CREATED);
        Ok(())
    }

    pub(crate) fn download(&self, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
        self.user(r)?;
        let id: i64 = r.path_value("id").parse().or_status(404)?;
        // A browser must save a user's HTML, and never run it as a page of this site.
        w.set_header("content-type", "application/octet-stream")?;
        w.set_header("content-disposition", "attachment")?;
        w.set_header("cache-control", "private")?;
        http::serve_file(w, r, self.upload_folder.join(id.to_string()))
    }
}

fn describe(file: &Row) -> Value {
    json!({
        "id": file.get::<_, i64>("id"),
        "owner": file.get::<_, &str>("owner"),
        "name": file.get::<_, &str>("name"),
    })
}
