//! Finds where the values in a line of JSON end, and checks their syntax in the same pass.
//!
//! `serde_json` reads a `RawValue` twice, which was a quarter of the work of importing a run. These functions
//! accept only what `serde_json` accepts too. They return `None` for anything else and for a few rare forms,
//! and the caller then asks `serde_json`, which also describes the mistake.
//!
//! Each `skip_` function takes the position at which something begins, and returns the position after it.

use std::ops::Range;

/// Deeper values are left to `serde_json`, because these functions are recursive.
const MAX_DEPTH: usize = 32;

/// Calls `visit` with the key, without its quotes, and the value of each field of the object that is `text`.
pub(super) fn scan_object(text: &[u8], visit: impl FnMut(Range<usize>, Range<usize>)) -> Option<()> {
    (text.first() == Some(&b'{') && skip_object(text, 0, 0, visit)? == text.len()).then_some(())
}

fn skip_object(
    text: &[u8],
    start: usize,
    depth: usize,
    mut visit: impl FnMut(Range<usize>, Range<usize>),
) -> Option<usize> {
    skip_items(text, start, b'}', |key_start| {
        let key_end = skip_key(text, key_start)?;
        if *text.get(key_end)? != b':' {
            return None;
        }
        let value_start = skip_space(text, key_end + 1);
        let value_end = skip_value(text, value_start, depth)?;
        visit(key_start + 1..key_end - 1, value_start..value_end);
        Some(value_end)
    })
}

/// Skips the opening bracket, the items with the commas between them, and the bracket `closing`.
#[inline(always)]
fn skip_items(
    text: &[u8],
    start: usize,
    closing: u8,
    mut skip_item: impl FnMut(usize) -> Option<usize>,
) -> Option<usize> {
    let mut position = start + 1;
    if *text.get(position)? == closing {
        return Some(position + 1);
    }
    loop {
        position = skip_item(position)?;
        match *text.get(position)? {
            b',' => position = skip_space(text, position + 1),
            byte => return (byte == closing).then_some(position + 1),
        }
    }
}

/// Skips the one space that Python writes after a comma or a colon.
#[inline(always)]
fn skip_space(text: &[u8], start: usize) -> usize {
    if text.get(start) == Some(&b' ') { start + 1 } else { start }
}

#[inline(always)]
fn skip_value(text: &[u8], start: usize, depth: usize) -> Option<usize> {
    let skip_word = |word: &[u8]| text[start..].starts_with(word).then_some(start + word.len());
    match *text.get(start)? {
        b'"' => skip_string(text, start),
        b't' => skip_word(b"true"),
        b'f' => skip_word(b"false"),
        b'n' => skip_word(b"null"),
        b'{' | b'[' => skip_nested(text, start, depth + 1),
        _ => skip_number(text, start),
    }
}

fn skip_nested(text: &[u8], start: usize, depth: usize) -> Option<usize> {
    match text[start] {
        _ if depth > MAX_DEPTH => None,
        b'{' => skip_object(text, start, depth, |_, _| {}),
        _ => skip_items(text, start, b']', |item| skip_value(text, item, depth)),
    }
}

/// Accepts only a key that has no escapes, and does not begin with `$` as the private keys of `serde_json` do.
#[inline(always)]
fn skip_key(text: &[u8], start: usize) -> Option<usize> {
    let [b'"', first, ..] = *text.get(start..)? else { return None };
    let end = skip_plain_text(text, start + 1);
    (first != b'$' && *text.get(end)? == b'"').then_some(end + 1)
}

#[inline(always)]
fn skip_string(text: &[u8], start: usize) -> Option<usize> {
    let mut position = start + 1;
    loop {
        position = skip_plain_text(text, position);
        position += match text.get(position..)? {
            [b'"', ..] => return Some(position + 1),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
    }
}

/// Returns the position of the next quote, backslash or control character, or else the end of the text.
#[inline(always)]
fn skip_plain_text(text: &[u8], start: usize) -> usize {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let mut position = start;
    // Eight bytes are tested at once. The subtraction sets the top bit of the first byte that is below `limit`.
    while let Some(bytes) = text.get(position..position + 8).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*bytes);
        let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let found = (below(word, b' ') | equal(b'"') | equal(b'\\')) & (ONES << 7);
        if found != 0 {
            return position + found.trailing_zeros() as usize / 8;
        }
        position += 8;
    }
    skip_while(text, position, |byte| byte >= b' ' && byte != b'"' && byte != b'\\')
}

#[inline(always)]
fn skip_number(text: &[u8], start: usize) -> Option<usize> {
    let skip_digits =
        |start| Some(skip_while(text, start, |byte| byte.is_ascii_digit())).filter(|end| *end > start);
    let mut position = start + usize::from(text[start] == b'-');
    position = if text.get(position) == Some(&b'0') { position + 1 } else { skip_digits(position)? };
    if text.get(position) == Some(&b'.') {
        position = skip_digits(position + 1)?;
    }
    if matches!(text.get(position), Some(b'e' | b'E')) {
        let has_sign = matches!(text.get(position + 1), Some(b'+' | b'-'));
        position = skip_digits(position + 1 + usize::from(has_sign))?;
    }
    Some(position)
}

#[inline(always)]
fn skip_while(text: &[u8], start: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
    let mut position = start;
    while text.get(position).is_some_and(|byte| is_skipped(*byte)) {
        position += 1;
    }
    position
}
