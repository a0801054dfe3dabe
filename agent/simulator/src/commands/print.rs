//! The `echo` and `printf` commands.

use super::Output;

/// As in mksh, `echo` reads backslash escapes unless it is given `-E`.
pub(super) fn echo(arguments: &[&str]) -> Output {
    let is_option = |word: &&&str| {
        word.strip_prefix('-').is_some_and(|letters| {
            !letters.is_empty() && letters.chars().all(|letter| "neE".contains(letter))
        })
    };
    let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
    let options = options.concat();
    let text = words.join(" ");
    let mut out = if options.contains('E') { text.into_bytes() } else { unescape(&text) };
    if !options.contains('n') {
        out.push(b'\n');
    }
    Output::bytes(out)
}

pub(super) fn printf(arguments: &[&str]) -> Output {
    let Some((format, values)) = arguments.split_first() else {
        return Output::unix_error("printf: Needs 1 argument");
    };
    let mut values = values.iter();
    let mut out = Vec::new();
    loop {
        let mut rest = *format;
        let unused = values.len();
        while let Some((text, directive)) = rest.split_once('%') {
            out.extend(unescape(text));
            match directive.chars().next() {
                Some('%') => out.push(b'%'),
                Some('s') => out.extend(values.next().unwrap_or(&"").bytes()),
                Some('d') => out.extend(values.next().unwrap_or(&"0").bytes()),
                Some('b') => out.extend(unescape(values.next().unwrap_or(&""))),
                _ => return Output::unix_error(format!("printf: bad %{directive}")),
            }
            rest = &directive[1..];
        }
        out.extend(unescape(rest));
        // The format is repeated while it consumes values and some values are left.
        if values.len() == 0 || values.len() == unused {
            return Output::bytes(out);
        }
    }
}

fn unescape(mut text: &str) -> Vec<u8> {
    let mut out = Vec::new();
    while let Some((before, escape)) = text.split_once('\\') {
        out.extend(before.bytes());
        let number = |digits: &str, radix, max_digits| {
            let length = digits.chars().take(max_digits).take_while(|digit| digit.is_digit(radix)).count();
            u8::from_str_radix(&digits[..length], radix).ok().map(|byte| (byte, length))
        };
        let read = match escape.chars().next() {
            Some('n') => Some((b'\n', 1)),
            Some('t') => Some((b'\t', 1)),
            Some('r') => Some((b'\r', 1)),
            Some('\\') => Some((b'\\', 1)),
            Some('x') => number(&escape[1..], 16, 2).map(|(byte, length)| (byte, length + 1)),
            _ => number(escape, 8, 3),
        };
        let (byte, length) = read.unwrap_or((b'\\', 0));
        out.push(byte);
        text = &escape[length..];
    }
    out.extend(text.bytes());
    out
}
