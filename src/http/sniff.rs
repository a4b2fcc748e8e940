//! Detecting a content type, by the WHATWG's MIME Sniffing standard.

const TEXT: &str = "text/plain; charset=utf-8";

/// What may follow the `<` that begins an HTML document.
const HTML_TAGS: &[&str] = &[
    "!DOCTYPE HTML",
    "HTML",
    "HEAD",
    "SCRIPT",
    "IFRAME",
    "H1",
    "DIV",
    "FONT",
    "TABLE",
    "A",
    "STYLE",
    "TITLE",
    "B",
    "BODY",
    "BR",
    "P",
    "!--",
];

/// The bytes that each type begins with. A `?` stands for any byte.
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"%PDF-", "application/pdf"),
    (b"%!PS-Adobe-", "application/postscript"),
    (b"\xFE\xFF??", "text/plain; charset=utf-16be"),
    (b"\xFF\xFE??", "text/plain; charset=utf-16le"),
    (b"\xEF\xBB\xBF?", TEXT),
    (b"\0\0\x01\0", "image/x-icon"),
    (b"\0\0\x02\0", "image/x-icon"),
    (b"BM", "image/bmp"),
    (b"GIF87a", "image/gif"),
    (b"GIF89a", "image/gif"),
    (b"RIFF????WEBPVP", "image/webp"),
    (b"\x89PNG\r\n\x1A\n", "image/png"),
    (b"\xFF\xD8\xFF", "image/jpeg"),
    (b"FORM????AIFF", "audio/aiff"),
    (b"ID3", "audio/mpeg"),
    (b"OggS\0", "application/ogg"),
    (b"MThd\0\0\0\x06", "audio/midi"),
    (b"RIFF????AVI ", "video/avi"),
    (b"RIFF????WAVE", "audio/wave"),
    (b"\x1A\x45\xDF\xA3", "video/webm"),
    (b"\0\x01\0\0", "font/ttf"),
    (b"OTTO", "font/otf"),
    (b"ttcf", "font/collection"),
    (b"wOFF", "font/woff"),
    (b"wOF2", "font/woff2"),
    (b"\x1F\x8B\x08", "application/x-gzip"),
    (b"PK\x03\x04", "application/zip"),
    (b"Rar!\x1A\x07\0", "application/x-rar-compressed"),
    (b"Rar!\x1A\x07\x01\0", "application/x-rar-compressed"),
    (b"\0asm", "application/wasm"),
];

/// The content type that the first 512 bytes of `data` suggest, or `application/octet-stream`.
///
/// ```
/// use gonet::http::detect_content_type;
///
/// assert_eq!(detect_content_type(b"<html>"), "text/html; charset=utf-8");
/// assert_eq!(detect_content_type(b"{\"a\": 1}"), "text/plain; charset=utf-8");
/// ```
#[doc(alias = "DetectContentType")]
pub fn detect_content_type(data: &[u8]) -> &'static str {
    let data = &data[..data.len().min(512)];
    if let Some(markup) = data.trim_ascii_start().strip_prefix(b"<") {
        if HTML_TAGS.iter().any(|tag| starts_with_tag(markup, tag)) {
            return "text/html; charset=utf-8";
        }
        if markup.starts_with(b"?xml") {
            return "text/xml; charset=utf-8";
        }
    }
    match SIGNATURES
        .iter()
        .find(|(start, _)| has_signature(data, start))
    {
        Some((_, content_type)) => content_type,
        None if is_mp4(data) => "video/mp4",
        None if data.iter().copied().any(is_binary) => "application/octet-stream",
        None => TEXT,
    }
}

fn starts_with_tag(markup: &[u8], tag: &str) -> bool {
    matches!(markup.get(tag.len()), Some(b' ' | b'>'))
        && markup[..tag.len()].eq_ignore_ascii_case(tag.as_bytes())
}

fn has_signature(data: &[u8], signature: &[u8]) -> bool {
    let mut pairs = signature.iter().zip(data);
    pairs.all(|(&wanted, &byte)| wanted == byte || wanted == b'?') && data.len() >= signature.len()
}

/// Whether `data` begins with an `ftyp` box that lists an MP4 brand.
fn is_mp4(data: &[u8]) -> bool {
    let size = data.first_chunk().map_or(0, |&it| u32::from_be_bytes(it));
    match data.get(..size as usize) {
        Some([_, _, _, _, b'f', b't', b'y', b'p', words @ ..]) if size % 4 == 0 => {
            // The second word is a version, and the others are brands.
            let mut words = words.chunks(4).enumerate();
            words.any(|(index, word)| index != 1 && word.starts_with(b"mp4"))
        }
        _ => false,
    }
}

fn is_binary(byte: u8) -> bool {
    matches!(byte, 0x00..=0x08 | 0x0B | 0x0E..=0x1A | 0x1C..=0x1F)
}
