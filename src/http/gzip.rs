//! `gzip_handler`, which needs nothing of the writer that other middleware could not use.

use std::io::Write;
use std::mem;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{
    ACCEPT_ENCODING, ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_RANGE, ETAG, IF_MATCH,
    IF_NONE_MATCH, TRANSFER_ENCODING, VARY,
};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{Handler, Request, ResponseWrapper, ResponseWriter, Result, fields, handler_func};

/// A shorter body fits in one packet as it is.
const MIN_LEN: usize = 1024;
/// The most that is compressed before the result is passed on.
const PIECE: usize = 64 << 10;
/// Ends the `ETag` of a compressed response, in place of its closing quote.
const ETAG_END: &str = "+gzip\"";

/// Compresses the responses of `next` for clients that accept gzip, as they stream.
///
/// It compresses text, JSON, XML, SVG, WebAssembly and uncompressed fonts, from 1 KiB up, and a flush
/// sends all that has been written. It leaves alone ranges, a response with a `Content-Encoding` or
/// `Cache-Control: no-transform`, and server-sent events, where each open stream would hold a
/// compressor's 300 KiB.
///
/// It adds `Vary: Accept-Encoding`. A compressed response has `+gzip` at the end of its `ETag`, which
/// is taken off a request's `If-None-Match` and `If-Match` before `next` sees them.
///
/// Do not compress a page that has both a secret and text which another site can choose: its length
/// gives the secret away.
pub fn gzip_handler(next: impl Handler) -> impl Handler {
    handler_func(move |w, r| {
        let is_accepted = accepts_gzip(r.headers());
        restore_etags(r, IF_MATCH)?;
        let gzip = Gzip {
            is_accepted,
            client_has_gzip: is_accepted && restore_etags(r, IF_NONE_MATCH)?,
            stage: GzipStage::Plain,
        };
        w.wrap(gzip, |w| next.serve_http(w, r))
    })
}

fn accepts_gzip(headers: &HeaderMap) -> bool {
    let verdict_on = |wanted: &str| {
        fields::items(headers, ACCEPT_ENCODING).find_map(|item| {
            let item = str::from_utf8(item).ok()?;
            let (coding, weight) = item.split_once(';').unwrap_or((item, "q=1"));
            let weight = weight.split_once('=')?.1.trim_ascii().parse::<f32>().ok()?;
            let is_wanted = coding.trim_ascii().eq_ignore_ascii_case(wanted);
            is_wanted.then_some(weight > 0.0)
        })
    };
    verdict_on("gzip").or_else(|| verdict_on("*")) == Some(true)
}

/// Turns the entity tags in the field `name` back into the handler's own, and returns whether any was
/// that of a compressed response.
fn restore_etags(r: &mut Request, name: HeaderName) -> Result<bool> {
    let mut found = false;
    if let http::header::Entry::Occupied(lists) = r.headers_mut().entry(name) {
        for list in lists {
            if let Some(text) = list.to_str().ok().filter(|it| it.contains(ETAG_END)) {
                *list = text.replace(ETAG_END, "\"").try_into()?;
                found = true;
            }
        }
    }
    Ok(found)
}

fn mark_etag(w: &mut ResponseWriter) -> Result<()> {
    match w.header("etag").and_then(|etag| etag.strip_suffix('"')) {
        Some(start) => w.set_header(ETAG, format!("{start}{ETAG_END}")),
        None => Ok(()),
    }
}

fn is_compressible(content_type: &str) -> bool {
    match fields::media_type(content_type).split_once('/') {
        Some(("text", subtype)) => subtype != "event-stream",
        Some(("font", subtype)) => matches!(subtype, "ttf" | "otf"),
        Some((_, subtype)) => matches!(
            subtype.rsplit(['+', '-']).next(),
            Some("json" | "ndjson" | "xml" | "javascript" | "yaml" | "wasm" | "sfnt")
        ),
        None => false,
    }
}

struct Gzip {
    is_accepted: bool,
    /// Whether the request revalidates a compressed response.
    client_has_gzip: bool,
    stage: GzipStage,
}

enum GzipStage {
    Plain,
    /// The header is held back until the body proves long enough, or is flushed.
    Undecided {
        status: StatusCode,
        start: Vec<u8>,
    },
    /// There is no encoder before the first write, which a reply to `HEAD` may never make.
    Compressing(Option<Box<GzEncoder<Vec<u8>>>>),
}

impl Gzip {
    /// Decides to compress, if that is still open.
    fn begin(&mut self, w: &mut ResponseWriter) -> Result<()> {
        let GzipStage::Undecided { status, start } = &mut self.stage else {
            return Ok(());
        };
        // These speak of the bytes before compression.
        for name in ["content-length", "content-digest", "repr-digest"] {
            w.headers_mut().remove(name);
        }
        w.headers_mut().remove(ACCEPT_RANGES);
        w.set_header(CONTENT_ENCODING, "gzip")?;
        mark_etag(w)?;
        w.write_header(*status);
        let start = mem::take(start);
        self.stage = GzipStage::Compressing(None);
        self.write(w, &start)
    }

    /// Makes `call` of the encoder, and passes on what comes out.
    fn encode(
        &mut self,
        w: &mut ResponseWriter,
        call: impl FnOnce(&mut GzEncoder<Vec<u8>>) -> std::io::Result<()>,
    ) -> Result<()> {
        if let GzipStage::Compressing(encoder) = &mut self.stage {
            let encoder = encoder.get_or_insert_with(|| {
                Box::new(GzEncoder::new(Vec::new(), Compression::default()))
            });
            call(encoder)?;
            w.write_all(encoder.get_ref())?;
            encoder.get_mut().clear();
        }
        Ok(())
    }
}

impl ResponseWrapper for Gzip {
    fn write_header(&mut self, w: &mut ResponseWriter, status: StatusCode) -> Result<()> {
        if !fields::has_token(w.headers(), VARY, "accept-encoding") {
            let vary = HeaderValue::from_static("Accept-Encoding");
            w.headers_mut().append(VARY, vary);
        }
        if status == StatusCode::NOT_MODIFIED && self.client_has_gzip {
            mark_etag(w)?;
        }
        let headers = w.headers();
        let len = fields::declared_len(headers);
        let is_whole_and_plain = [CONTENT_ENCODING, CONTENT_RANGE, TRANSFER_ENCODING]
            .iter()
            .all(|name| !headers.contains_key(name));
        let may_compress = self.is_accepted
            && !matches!(status.as_u16(), 101 | 204 | 206 | 304)
            && is_whole_and_plain
            && !fields::has_token(headers, CACHE_CONTROL, "no-transform")
            && len.is_none_or(|len| len >= MIN_LEN as u64)
            && w.header("content-type").is_some_and(is_compressible);
        if !may_compress {
            w.write_header(status);
            return Ok(());
        }
        let start = Vec::new();
        self.stage = GzipStage::Undecided { status, start };
        match len {
            Some(_) => self.begin(w),
            None => Ok(()),
        }
    }

    fn write(&mut self, w: &mut ResponseWriter, data: &[u8]) -> Result<()> {
        if let GzipStage::Undecided { start, .. } = &mut self.stage
            && start.len() + data.len() < MIN_LEN
        {
            start.extend_from_slice(data);
            return Ok(());
        }
        self.begin(w)?;
        for piece in data.chunks(PIECE) {
            self.encode(w, |encoder| encoder.write_all(piece))?;
        }
        Ok(())
    }

    fn flush(&mut self, w: &mut ResponseWriter) -> Result<()> {
        self.begin(w)?;
        self.encode(w, GzEncoder::flush)?;
        Ok(w.flush()?)
    }

    fn finish(&mut self, w: &mut ResponseWriter) -> Result<()> {
        match &self.stage {
            GzipStage::Undecided { status, start } => {
                w.write_header(*status);
                Ok(w.write_all(start)?)
            }
            GzipStage::Compressing(Some(_)) => self.encode(w, GzEncoder::try_finish),
            GzipStage::Compressing(None) | GzipStage::Plain => Ok(()),
        }
    }

    fn wants_body(&self) -> bool {
        !matches!(self.stage, GzipStage::Plain)
    }
}
