//! Text out of bytes, however an editor saved them.

use super::{Error, MAX_BYTES};

const BOM: char = '\u{feff}';

/// Decodes UTF-8 or UTF-16, drops byte-order marks and turns every line ending into `\n`.
pub fn text(bytes: &[u8]) -> Result<String, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error {
            line: None,
            message: format!("larger than the limit of {} MiB", MAX_BYTES >> 20),
        });
    }
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => utf8(bytes)?,
    };
    // The parser would take a NUL for the end of the file.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(not_text(before));
    }
    // Joining files with `cat` leaves marks at the start of later lines too.
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Ok(text
        .split_inclusive('\n')
        .map(|line| line.trim_start_matches(BOM))
        .collect())
}

fn utf8(bytes: &[u8]) -> Result<String, Error> {
    match bytes.utf8_chunks().next() {
        Some(chunk) if !chunk.invalid().is_empty() => Err(not_text(chunk.valid())),
        chunk => Ok(chunk
            .map(|chunk| chunk.valid().to_owned())
            .unwrap_or_default()),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| not_text(&text))?);
    }
    if rest.is_empty() {
        Ok(text)
    } else {
        Err(not_text(&text))
    }
}

fn not_text(valid_prefix: &str) -> Error {
    Error::at(
        valid_prefix.matches('\n').count() + 1,
        "this is neither UTF-8 nor UTF-16 text; save the file as UTF-8",
    )
}
