//! Decompressing a response that the client asked to have in gzip.

use std::io::{BufRead, Read};
use std::mem;

use bytes::{Bytes, BytesMut};
use flate2::bufread::MultiGzDecoder;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH};
use http_body::Frame;

use super::response::Response;
use crate::context::Context;
use crate::http::body::Source;
use crate::http::{Body, Result};

const CHUNK: usize = 32 << 10;

/// If the body is in gzip, replaces it with its content, and removes the fields that describe the
/// compressed form.
pub(super) fn decode(ctx: &Context, response: &mut Response) {
    let coding = response.headers().get(CONTENT_ENCODING);
    let is_gzip = coding.is_some_and(|coding| coding.as_bytes().eq_ignore_ascii_case(b"gzip"));
    let codings = response.headers().get_all(CONTENT_ENCODING).iter().count();
    if !is_gzip || codings > 1 || response.body().remaining() == Some(0) {
        return;
    }
    response.headers_mut().remove(CONTENT_ENCODING);
    response.headers_mut().remove(CONTENT_LENGTH);
    let decoding = Decoding {
        ctx: ctx.clone(),
        stage: Stage::Unread(mem::take(response.body())),
        buf: BytesMut::new(),
    };
    *response.body() = Body::from_source(decoding, None);
}

struct Decoding {
    ctx: Context,
    stage: Stage,
    /// Zeroed space for the next reads.
    buf: BytesMut,
}

enum Stage {
    /// Making a decoder reads the gzip header, which would make the request wait for the body.
    Unread(Body),
    Started(Box<MultiGzDecoder<Body>>),
    Failed(crate::http::Error),
    Ended,
}

impl Decoding {
    fn advance(&mut self) -> Result<Option<Frame<Bytes>>> {
        if let Stage::Unread(body) = &mut self.stage {
            self.stage = match body.fill_buf()? {
                [] => Stage::Ended,
                _ => Stage::Started(Box::new(MultiGzDecoder::new(mem::take(body)))),
            };
        }
        let decoder = match &mut self.stage {
            Stage::Started(decoder) => decoder,
            Stage::Failed(error) => return Err(error.clone()),
            Stage::Unread(_) | Stage::Ended => return Ok(None),
        };
        if self.buf.len() < CHUNK / 4 {
            self.buf.resize(CHUNK, 0);
        }
        let count = decoder.read(&mut self.buf)?;
        if count > 0 {
            return Ok(Some(Frame::data(self.buf.split_to(count).freeze())));
        }
        let trailers = decoder.get_ref().trailers().cloned();
        self.stage = Stage::Ended;
        Ok(trailers.map(Frame::trailers))
    }
}

impl Source for Decoding {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        // A little input can give much output with no read of the conn in between, so this is where
        // the caller notices its context and lets its neighbours run.
        super::wait::under(&self.ctx, async {})?;
        // The decoder reports a fault once, and would then pass for having ended.
        let next = self.advance();
        next.inspect_err(|error| self.stage = Stage::Failed(error.clone()))
    }
}
