//! Strings. Positions count characters. Each function pays for the text that it reads, and checks
//! that what it makes will fit before it makes it.

use std::collections::HashMap;

use bpvm::__private::IndexedText;
use bpvm::{Error, FaultKind, Result, Runtime, ufunctions};

/// About what one string in an array takes, besides its text.
const BYTES_PER_PART: usize = 48;

pub fn charge_text(runtime: &mut Runtime, bytes: usize) -> Result<()> {
    runtime.charge_steps(bytes / 8)
}

/// Most text is short and ASCII, which the standard library would look at byte by byte.
#[inline(always)]
fn characters_in(text: &str) -> i64 {
    let bytes = text.as_bytes();
    // Two words that may overlap cover any length up to twice theirs.
    let all_bits = if bytes.len() > 32 {
        return count_characters(text);
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        let both = u128::from_ne_bytes(*first) | u128::from_ne_bytes(*last);
        both as u64 | (both >> 64) as u64
    } else if let Some((first, last)) = bytes.first_chunk().zip(bytes.last_chunk()) {
        u64::from_ne_bytes(*first) | u64::from_ne_bytes(*last)
    } else {
        bytes.iter().fold(0, |bits, byte| bits | byte).into()
    };
    if all_bits & 0x8080_8080_8080_8080 == 0 { bytes.len() as i64 } else { count_characters(text) }
}

#[inline(never)]
fn count_characters(text: &str) -> i64 {
    if text.is_ascii() { text.len() as i64 } else { text.chars().count() as i64 }
}

/// The offset of the part. Only the text up to there is paid for.
fn search(runtime: &mut Runtime, text: &str, part: &str) -> Result<Option<usize>> {
    let found = text.find(part);
    charge_text(runtime, found.unwrap_or(text.len()) + part.len()).map(|()| found)
}

/// Joins pieces, once it is known that the whole will fit.
fn joined<'a>(
    runtime: &mut Runtime,
    pieces: impl Iterator<Item = &'a str> + Clone,
) -> Result<String> {
    runtime.check_allocation(
        pieces.clone().fold(0, |bytes, piece| bytes.saturating_add(piece.len())),
    )?;
    Ok(pieces.collect())
}

fn parts<'a>(
    runtime: &mut Runtime,
    text: &str,
    parts: impl Iterator<Item = &'a str> + Clone,
) -> Result<Vec<String>> {
    runtime.check_allocation(
        parts.clone().count().saturating_mul(BYTES_PER_PART).saturating_add(text.len()),
    )?;
    charge_text(runtime, text.len())?;
    Ok(parts.map(str::to_owned).collect())
}

fn between<'a>(
    parts: impl Iterator<Item = &'a str> + Clone,
    separator: &'a str,
) -> impl Iterator<Item = &'a str> + Clone {
    parts.flat_map(move |part| [separator, part]).skip(1)
}

fn parsed<T: std::str::FromStr>(runtime: &mut Runtime, text: &str) -> Result<Option<T>> {
    charge_text(runtime, text.len()).map(|()| text.trim().parse().ok())
}

pub struct Text;

#[ufunctions(library)]
impl Text {
    /// How many characters it has.
    #[ufunction(pure, method)]
    fn len(text: &IndexedText) -> i64 {
        text.known_length().map_or_else(|| characters_in(text.as_str()), |length| length as i64)
    }

    /// Whether it has no characters.
    #[ufunction(pure, method)]
    fn is_empty(text: &str) -> bool {
        text.is_empty()
    }

    /// Whether the part is anywhere in it.
    #[ufunction(pure, method)]
    fn contains(runtime: &mut Runtime, text: &str, part: &str) -> Result<bool> {
        Ok(search(runtime, text, part)?.is_some())
    }

    /// Whether it begins with the part.
    #[ufunction(pure, method)]
    fn starts_with(runtime: &mut Runtime, text: &str, part: &str) -> Result<bool> {
        charge_text(runtime, part.len()).map(|()| text.starts_with(part))
    }

    /// Whether it ends with the part.
    #[ufunction(pure, method)]
    fn ends_with(runtime: &mut Runtime, text: &str, part: &str) -> Result<bool> {
        charge_text(runtime, part.len()).map(|()| text.ends_with(part))
    }

    /// Where the part first begins, or -1.
    #[ufunction(pure, method)]
    fn find(runtime: &mut Runtime, text: &str, part: &str) -> Result<i64> {
        Ok(search(runtime, text, part)?.map_or(-1, |at| text[..at].chars().count() as i64))
    }

    /// Count characters from Start on, or as many as there are.
    #[ufunction(pure, method)]
    fn substring(text: &IndexedText, start: i64, count: i64) -> Result<&str> {
        // Short text has no index, and is nearly always ASCII.
        if let (None, Ok(start), Ok(count)) =
            (text.known_length(), usize::try_from(start), usize::try_from(count))
            && let text = text.as_str()
            && let end = start.saturating_add(count).min(text.len())
            && start <= end
            && text.as_bytes()[..end].is_ascii()
        {
            return Ok(&text[start..end]);
        }
        let offset = |position: i64| text.offset_of(usize::try_from(position).ok()?);
        let Some(first) = offset(start) else {
            let message =
                format!("position {start} is outside a string of length {}", Self::len(text));
            return Err(Error::new(FaultKind::OutOfRange, message));
        };
        if count < 0 {
            let message = format!("a string cannot have {count} characters");
            return Err(Error::new(FaultKind::OutOfRange, message));
        }
        let text = text.as_str();
        // No text has more characters than bytes.
        let end = Some(start.saturating_add(count))
            .filter(|end| *end < text.len() as i64)
            .and_then(offset);
        Ok(&text[first..end.unwrap_or(text.len())])
    }

    /// It, with every From turned into To. An empty From changes nothing.
    #[ufunction(pure, method)]
    fn replace(runtime: &mut Runtime, text: &str, from: &str, to: &str) -> Result<String> {
        charge_text(runtime, text.len() + from.len())?;
        if from.is_empty() {
            Ok(text.to_owned())
        } else {
            joined(runtime, between(text.split(from), to))
        }
    }

    /// What lies between the separators, empty parts included. An empty separator gives `Chars()`.
    #[ufunction(pure, method)]
    fn split(runtime: &mut Runtime, text: &str, separator: &str) -> Result<Vec<String>> {
        charge_text(runtime, separator.len())?;
        if separator.is_empty() {
            parts(runtime, text, text.split_inclusive(|_| true))
        } else {
            parts(runtime, text, text.split(separator))
        }
    }

    /// Each character, as a string.
    #[ufunction(pure, method)]
    fn chars(runtime: &mut Runtime, text: &str) -> Result<Vec<char>> {
        let count = characters_in(text) as usize;
        runtime
            .check_allocation(count.saturating_mul(BYTES_PER_PART).saturating_add(text.len()))?;
        charge_text(runtime, text.len())?;
        Ok(if count == text.len() {
            text.bytes().map(char::from).collect()
        } else {
            text.chars().collect()
        })
    }

    /// It, without white space at either end.
    #[ufunction(pure, method)]
    fn trim(runtime: &mut Runtime, text: &str) -> Result<String> {
        let trimmed = text.trim();
        charge_text(runtime, text.len() - trimmed.len()).map(|()| trimmed.to_owned())
    }

    /// It, in capitals.
    #[ufunction(pure, method)]
    fn to_upper(runtime: &mut Runtime, text: &str) -> Result<String> {
        runtime.check_allocation(text.len()).map(|()| text.to_uppercase())
    }

    /// It, in small letters.
    #[ufunction(pure, method)]
    fn to_lower(runtime: &mut Runtime, text: &str) -> Result<String> {
        runtime.check_allocation(text.len()).map(|()| text.to_lowercase())
    }

    /// The parts, with the separator between them.
    #[ufunction(pure)]
    fn join(runtime: &mut Runtime, parts: &[String], separator: &str) -> Result<String> {
        joined(runtime, between(parts.iter().map(String::as_str), separator))
    }

    /// Reads a whole decimal number, and says whether the text was one.
    #[ufunction(pure)]
    fn parse_int(
        runtime: &mut Runtime,
        text: &str,
        #[uparam(out)] value: &mut i64,
    ) -> Result<bool> {
        let Some(number) = parsed(runtime, text)? else { return Ok(false) };
        *value = number;
        Ok(true)
    }

    /// Reads a finite number, and says whether the text was one.
    #[ufunction(pure)]
    fn parse_float(
        runtime: &mut Runtime,
        text: &str,
        #[uparam(out)] value: &mut f64,
    ) -> Result<bool> {
        let number = parsed(runtime, text)?.filter(|number: &f64| number.is_finite());
        let Some(number) = number else { return Ok(false) };
        *value = number;
        Ok(true)
    }

    /// The template, with each `{Key}` that the map has turned into its value.
    #[ufunction(pure)]
    fn format(
        runtime: &mut Runtime,
        template: &str,
        values: HashMap<String, String>,
    ) -> Result<String> {
        charge_text(runtime, template.len())?;
        let mut stretches = template.split('{');
        let first = stretches.next();
        let rest = stretches.flat_map(|stretch| {
            let known = stretch
                .split_once('}')
                .and_then(|(key, after)| Some([values.get(key)?.as_str(), after]));
            known.unwrap_or(["{", stretch])
        });
        joined(runtime, first.into_iter().chain(rest))
    }
}
