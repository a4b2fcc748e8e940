//! Users, their passwords, and the cookie that says who is logged in.

use std::time::Duration;

use argon2::{Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use gonet::http::{self, Cookie, OrStatus, Request, ResponseWriter, SameSite, StatusCode};
use uuid::Uuid;

use crate::Board;

/// A browser accepts a cookie with this prefix only from this very host.
const COOKIE: &str = "__Host-session";
const SESSION_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const MAX_FORM: u64 = 4096;
/// OWASP's setting of 46 MiB and one pass. glibc returns blocks of that size to the system. With the
/// default of 19 MiB it keeps them, and a burst of logins leaves a gigabyte behind.
const HASH_COST: Params = match Params::new(46 << 10, 1, 1, None) {
    Ok(cost) => cost,
    Err(_) => panic!("the cost is out of range"),
};

impl Board {
    /// The name of the user who sent `r`. The error is a 401 if nobody is logged in.
    pub(crate) fn user(&self, r: &Request) -> http::Result<String> {
        let token = r.cookie(COOKIE).or_status(401)?;
        let sql = "SELECT owner FROM sessions WHERE token_hash = sha256($1) AND expires > now()";
        let session = self.db.query_opt(r.context(), sql, &[&token.as_bytes()])?;
        Ok(session.or_status(401)?.get("owner"))
    }

    pub(crate) fn sign_up(&self, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
        let (name, password) = credentials(r)?;
        // Hashing computes for tens of milliseconds. Once the server has seen that, it starts this
        // route's handlers on threads of their own.
        let turn = self.hashing.acquire_context(r.context(), 1)?;
        let hash = Argon2::from(HASH_COST).hash_password(password.as_bytes());
        let hash = hash.or_status(500)?.to_string();
        drop(turn);

        let sql = "INSERT INTO users (name, password_hash) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        if self.db.execute(r.context(), sql, &[&name, &hash])? == 0 {
            return http::error(w, "That name is taken.", StatusCode::CONFLICT);
        }
        self.start_session(w, r, &name)
    }

    pub(crate) fn log_in(&self, w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
        let (name, password) = credentials(r)?;
        let sql = "SELECT password_hash FROM users WHERE name = $1";
        // Names are no secret here. If they were, an unknown one would have to look the same as a
        // wrong password, and take as long.
        let Some(user) = self.db.query_opt(r.context(), sql, &[&name])? else {
            return http::error(w, "Nobody has that name.", StatusCode::UNAUTHORIZED);
        };
        let hash = PasswordHash::new(user.get("password_hash")).or_status(500)?;

        let turn = self.hashing.acquire_context(r.context(), 1)?;
        let verified = Argon2::default().verify_password(password.as_bytes(), &hash);
        drop(turn);
        if verified.is_err() {
            return http::error(w, "That password is wrong.", StatusCode::UNAUTHORIZED);
        }
        self.start_session(w, r, &name)
    }

    pub(crate) fn log_out(&self, w: &mut ResponseWriter, r: &Request) -> http::Result<()> {
        let token = r.cookie(COOKIE).or_status(401)?;
        let sql = "DELETE FROM sessions WHERE token_hash = sha256($1)";
        self.db.execute(r.context(), sql, &[&token.as_bytes()])?;
        w.set_cookie(&session_cookie("", Duration::ZERO))
    }

    fn start_session(&self, w: &mut ResponseWriter, r: &Request, name: &str) -> http::Result<()> {
        let token = Uuid::new_v4().to_string();
        self.db.execute(
            r.context(),
            "WITH expired AS (DELETE FROM sessions WHERE expires < now())
             INSERT INTO sessions VALUES (sha256($1), $2, now() + make_interval(secs => $3))",
            &[&token.as_bytes(), &name, &SESSION_LIFETIME.as_secs_f64()],
        )?;
        w.set_cookie(&session_cookie(&token, SESSION_LIFETIME))
    }
}

/// The name and password in a form. The page checks the same rules, and explains them.
fn credentials(r: &mut Request) -> http::Result<(String, String)> {
    r.limit_body(MAX_FORM);
    let name = r.form_value("name")?.or_status(400)?;
    let password = r.form_value("password")?.or_status(400)?;
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric());
    if !is_word || !(1..=32).contains(&name.len()) || password.len() < 8 {
        return Err(StatusCode::BAD_REQUEST.into());
    }
    Ok((name, password))
}

fn session_cookie(token: &str, lifetime: Duration) -> Cookie {
    Cookie::new(COOKIE, token)
        .path("/")
        .max_age(lifetime)
        .http_only(true)
        .secure(true)
        .same_site(SameSite::Lax)
}
