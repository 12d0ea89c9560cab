//! Numbers and text as bytes, and the envelope around a file.
//!
//! Numbers are LEB128, since most are small. Reading checks every length against what is left, so a
//! damaged file gives an error and never a large allocation.
#![expect(unsafe_code, reason = "a check for each byte would be much of what a snapshot costs")]
#![expect(missing_docs, reason = "each method writes or reads what it is named after")]

use std::mem::MaybeUninit;

use bpvm_model::error::{Error, ErrorKind, Result, error};

#[cold]
#[inline(never)]
pub fn damaged(reason: &str) -> Error {
    error!(ErrorKind::Damaged, "the data is damaged: {reason}")
}

#[inline(always)]
pub fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(otherwise)) }
}

pub(crate) const MOST_NUMBER_BYTES: usize = 10;

/// With the sign in the lowest bit, so that small negative numbers are short too.
#[inline(always)]
fn zigzag(int: i64) -> u64 {
    (int << 1 ^ int >> 63) as u64
}

/// Fourteen bits, with seven in each byte.
#[inline(always)]
fn spread(bits: u64) -> u16 {
    (bits + (bits & 0x3F80)) as u16
}

/// Writes into room that an [`Output`] has made, with no check for each value. Whoever calls a
/// method has to know that there is room: a number takes up to [`MOST_NUMBER_BYTES`].
pub(crate) struct Cursor(*mut u8);

impl Cursor {
    #[inline(always)]
    unsafe fn put<const N: usize>(&mut self, bytes: [u8; N]) {
        // SAFETY: there is room for these bytes.
        unsafe {
            self.0.cast::<[u8; N]>().write(bytes);
            self.0 = self.0.add(N);
        }
    }

    /// Seven bits to a byte, lowest first.
    #[inline(always)]
    pub unsafe fn number(&mut self, mut number: u64) {
        // Two bytes at a time, since an index into a game's tables usually needs two.
        // SAFETY: 64 bits make at most ten bytes.
        unsafe {
            if number >= 0x80 {
                while number >= 0x4000 {
                    std::hint::cold_path();
                    self.put((spread(number & 0x3FFF) | 0x8080).to_le_bytes());
                    number >>= 14;
                }
                if number >= 0x80 {
                    return self.put((spread(number) | 0x80).to_le_bytes());
                }
            }
            self.put([number as u8]);
        }
    }

    /// A number below 128.
    #[inline(always)]
    pub unsafe fn tag(&mut self, tag: u8) {
        debug_assert!(tag < 0x80);
        // SAFETY: it is one number.
        unsafe { self.put([tag]) }
    }

    #[inline(always)]
    pub unsafe fn flag(&mut self, flag: bool) {
        // SAFETY: it takes less than a number.
        unsafe { self.put([flag.into()]) }
    }

    #[inline(always)]
    pub unsafe fn count(&mut self, count: usize) {
        // SAFETY: it is one number.
        unsafe { self.number(count as u64) }
    }

    #[inline(always)]
    pub unsafe fn int(&mut self, int: i64) {
        // SAFETY: it is one number.
        unsafe { self.number(zigzag(int)) }
    }

    #[inline(always)]
    pub unsafe fn bits(&mut self, bits: u64) {
        // SAFETY: it takes less than a number.
        unsafe { self.put(bits.to_le_bytes()) }
    }

    /// So many floats that lie in a row.
    #[inline(always)]
    pub unsafe fn floats<const IS_HASH: bool>(&mut self, first: *const u64, count: usize) {
        // SAFETY: each takes less than a number, and the caller has that many to read.
        unsafe {
            if !IS_HASH && cfg!(target_endian = "little") {
                self.0.copy_from_nonoverlapping(first.cast(), 8 * count);
                self.0 = self.0.add(8 * count);
                return;
            }
            for index in 0..count {
                // Volatile, or the optimiser prepares for far longer runs than there are.
                self.float::<IS_HASH>(first.add(index).read_volatile());
            }
        }
    }

    #[inline(always)]
    pub unsafe fn float<const IS_HASH: bool>(&mut self, bits: u64) {
        // SAFETY: it takes less than a number.
        unsafe { self.bits(if IS_HASH { hashed_float(bits) } else { bits }) }
    }
}

/// A few numbers that are written together, after one check for room. The count of them is known when
/// the code is compiled, so its own checks cost nothing.
pub(crate) struct Row {
    cursor: Cursor,
    numbers_left: usize,
}

macro_rules! row_methods {
    ($($method:ident: $ty:ty),*) => {$(
        #[inline(always)]
        pub fn $method(&mut self, value: $ty) {
            self.numbers_left = self.numbers_left.checked_sub(1).expect("the row is full");
            // SAFETY: there was room for one more number, and this takes no more than one.
            unsafe { self.cursor.$method(value) }
        }
    )*};
}

impl Row {
    row_methods!(number: u64, count: usize, tag: u8, flag: bool, bits: u64);
}

/// Processors, and so the tiers, differ in a NaN's bits.
#[inline(always)]
pub(crate) fn hashed_float(bits: u64) -> u64 {
    if f64::from_bits(bits).is_nan() { u64::MAX } else { bits }
}

#[derive(Default)]
pub struct Output(pub Vec<u8>);

impl Output {
    #[inline(always)]
    pub fn flag(&mut self, flag: bool) {
        self.0.push(flag.into());
    }

    /// Makes room for so many more bytes.
    #[inline(always)]
    pub(crate) fn open(&mut self, bytes: usize) -> Cursor {
        self.0.reserve(bytes);
        Cursor(self.0.spare_capacity_mut().as_mut_ptr().cast())
    }

    /// Writes up to so many numbers.
    #[inline(always)]
    pub(crate) fn row<T>(&mut self, numbers: usize, write: impl FnOnce(&mut Row) -> T) -> T {
        let mut row = Row {
            cursor: self.open(numbers.saturating_mul(MOST_NUMBER_BYTES)),
            numbers_left: numbers,
        };
        let outcome = write(&mut row);
        // SAFETY: the cursor has just been opened, and the output was borrowed meanwhile.
        unsafe { self.close(row.cursor) };
        outcome
    }

    /// Keeps what has been written.
    ///
    /// # Safety
    /// The cursor must be the last that was opened, with nothing else written since.
    #[inline(always)]
    pub(crate) unsafe fn close(&mut self, cursor: Cursor) {
        // SAFETY: the cursor is within the capacity, and all before it has been written.
        unsafe { self.0.set_len(cursor.0.offset_from_unsigned(self.0.as_ptr())) }
    }

    #[inline(always)]
    pub fn number(&mut self, number: u64) {
        let mut cursor = self.open(MOST_NUMBER_BYTES);
        // SAFETY: there is room for one number.
        unsafe {
            cursor.number(number);
            self.close(cursor);
        }
    }

    #[inline(always)]
    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    #[inline(always)]
    pub fn optional(&mut self, index: Option<usize>) {
        self.count(index.map_or(0, |index| index + 1));
    }

    #[inline(always)]
    pub fn int(&mut self, int: i64) {
        self.number(zigzag(int));
    }

    #[inline(always)]
    pub fn bits(&mut self, bits: u64) {
        self.0.extend_from_slice(&bits.to_le_bytes());
    }

    /// Writes a stored field that is one number, with its length, if that is short and there is room.
    #[inline(always)]
    pub fn short_field(&mut self, number: u64) -> bool {
        let Some(room) = self.0.spare_capacity_mut().first_chunk_mut::<8>() else { return false };
        let (length, bytes) = match number {
            ..0x80 => (1, number),
            0x80..0x4000 => (2, u64::from(spread(number) | 0x80)),
            _ => return false,
        };
        *room = (length | bytes << 32).to_le_bytes().map(MaybeUninit::new);
        // SAFETY: eight bytes have been written, of which these are the first.
        unsafe { self.0.set_len(self.0.len() + 4 + length as usize) };
        true
    }

    #[inline]
    pub fn text(&mut self, text: &str) {
        self.count(text.len());
        self.0.extend_from_slice(text.as_bytes());
    }

    pub fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        self.count(items.len());
        for item in items {
            write(self, item);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Input<'a> {
    bytes: &'a [u8],
    /// Never past the end.
    position: usize,
}

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.position
    }

    /// Goes back to an earlier position, or on to where a copy has come.
    #[inline(always)]
    pub fn seek(&mut self, position: usize) {
        self.position = position.min(self.bytes.len());
    }

    /// What has been read since an earlier position.
    pub fn since(self, position: usize) -> Self {
        Self { bytes: &self.bytes[..self.position], position: position.min(self.position) }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        // SAFETY: the position moves only over bytes that are there, or back to where it has been.
        unsafe { self.bytes.get_unchecked(self.position..) }
    }

    #[inline(always)]
    pub fn is_at_end(&self) -> bool {
        self.position == self.bytes.len()
    }

    /// The four bytes that say how long a stored field is.
    #[inline(always)]
    pub fn field_length(&mut self) -> Result<usize> {
        Ok(self.take(4)?.try_into().map_or(0, u32::from_le_bytes) as usize)
    }

    /// The number in what [`Output::short_field`] has written, and how many bytes that takes.
    #[inline(always)]
    pub fn peek_short_field(&self) -> Option<(u64, usize)> {
        let word = u64::from_le_bytes(*self.rest().first_chunk()?);
        if word & 0x80_FFFF_FFFF == 1 {
            return Some((word >> 32 & 0x7F, 5));
        }
        let is_pair = word & 0x8080_FFFF_FFFF == 0x0080_0000_0002;
        is_pair.then_some((word >> 32 & 0x7F | word >> 33 & 0x3F80, 6))
    }

    pub fn skip_field(&mut self) -> Result<()> {
        let length = self.field_length()?;
        self.take(length).map(drop)
    }

    pub fn finish(&self) -> Result<()> {
        require(self.is_at_end(), "there is more after its end")
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let Some(bytes) = self.rest().get(..length) else {
            return Err(damaged("it ends too soon"));
        };
        self.position += length;
        Ok(bytes)
    }

    /// Takes the next byte if it is zero.
    #[inline(always)]
    pub fn skip_zero(&mut self) -> bool {
        if self.position < self.bytes.len() && self.bytes[self.position] == 0 {
            self.position += 1;
            return true;
        }
        false
    }

    #[inline(always)]
    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.tag(2)? == 1)
    }

    /// A number below `limit`, which is at most 128, and so takes one byte.
    #[inline(always)]
    pub fn tag(&mut self, limit: usize) -> Result<usize> {
        let tag = self.byte()? as usize;
        require(tag < limit, "a number is out of range").map(|()| tag)
    }

    #[inline(always)]
    fn byte(&mut self) -> Result<u64> {
        if self.position >= self.bytes.len() {
            return Err(damaged("it ends too soon"));
        }
        self.position += 1;
        Ok(self.bytes[self.position - 1].into())
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        if first < 0x80 {
            return Ok(first);
        }
        let second = self.byte()?;
        let start = first & 0x7F | second << 7;
        if second < 0x80 {
            return Ok(start);
        }
        let (number, length) = rest_of_number(start & 0x3FFF, self.rest());
        self.position += length;
        require(length > 0, "a number is too long, or cut off").map(|()| number)
    }

    #[inline(always)]
    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T> {
        self.number()?.try_into().map_err(|_| damaged("a number is too large"))
    }

    /// A number below `limit`.
    #[inline(always)]
    pub fn index(&mut self, limit: usize) -> Result<usize> {
        let index = self.narrow()?;
        require(index < limit, "a number is out of range").map(|()| index)
    }

    #[inline(always)]
    pub fn optional(&mut self, limit: usize) -> Result<Option<usize>> {
        Ok(self.index(limit + 1)?.checked_sub(1))
    }

    /// How many things follow. Everything takes at least a byte, so this bounds each loop.
    #[inline(always)]
    pub fn count(&mut self) -> Result<usize> {
        self.index(self.rest().len())
    }

    #[inline(always)]
    pub fn int(&mut self) -> Result<i64> {
        self.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    #[inline(always)]
    pub fn bits(&mut self) -> Result<u64> {
        Ok(self.take(8)?.try_into().map_or(0, u64::from_le_bytes))
    }

    pub fn text(&mut self) -> Result<&'a str> {
        let length = self.narrow()?;
        str::from_utf8(self.take(length)?).map_err(|_| damaged("some text is not UTF-8"))
    }

    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.count()?).map(|_| read(self)).collect()
    }
}

/// Goes on after a number's first two bytes. Gives it with how many more it has, or with zero.
#[inline(never)]
fn rest_of_number(start: u64, bytes: &[u8]) -> (u64, usize) {
    if let Some(last @ ..0x80) = bytes.first() {
        return (start | u64::from(*last) << 14, 1);
    }
    let word = match bytes.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        // What is missing reads as bytes that never end.
        None => bytes.iter().rev().fold(u64::MAX, |word, byte| word << 8 | u64::from(*byte)),
    };
    let ends = !word & 0x8080_8080_8080_8080;
    if ends == 0 {
        return (0, 0);
    }
    // Keep the bytes up to the first end, and close the gaps between their groups of seven bits.
    let mut bits = word & (ends ^ (ends - 1));
    bits = bits & 0x007F_007F_007F_007F | (bits & 0x7F00_7F00_7F00_7F00) >> 1;
    bits = bits & 0x0000_3FFF_0000_3FFF | (bits & 0x3FFF_0000_3FFF_0000) >> 2;
    bits = bits & 0x0FFF_FFFF | bits >> 32 << 28;
    (start | bits << 14, ends.trailing_zeros() as usize / 8 + 1)
}

/// A kind of file: its mark, its version, its length, its body, and a CRC-32 of all those.
pub(crate) struct Format {
    pub name: &'static str,
    pub mark: [u8; 8],
    pub version: u32,
}

impl Format {
    const HEAD: usize = 20;
    const TAIL: usize = 4;

    pub fn seal(&self, write_body: impl FnOnce(&mut Output)) -> Vec<u8> {
        let mut output = Output([&self.mark[..], &self.version.to_le_bytes(), &[0; 8]].concat());
        write_body(&mut output);
        let Output(mut bytes) = output;
        let length = (bytes.len() + Self::TAIL) as u64;
        bytes[12..Self::HEAD].copy_from_slice(&length.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn check_version(&self, version: u64) -> Result<()> {
        let Self { name, version: newest, .. } = *self;
        if version > newest.into() {
            return Err(error!(
                ErrorKind::Incompatible,
                "the {name} is from a newer bpvm: its format is {version}, and this one reads up to {newest}"
            ));
        }
        require(version > 0, "its format is 0")
    }

    pub fn open<'a>(&self, bytes: &'a [u8]) -> Result<Input<'a>> {
        let refuse = |problem: &str| Err(error!(ErrorKind::Damaged, "the {} {problem}", self.name));
        if !self.mark.starts_with(&bytes[..bytes.len().min(self.mark.len())]) {
            return Err(error!(ErrorKind::Damaged, "this is not a bpvm {}", self.name));
        }
        let Some((sealed, checksum)) =
            bytes.split_last_chunk::<{ Self::TAIL }>().filter(|it| it.0.len() >= Self::HEAD)
        else {
            return refuse("is cut off");
        };
        self.check_version(Self::version_of(bytes).into())?;
        if Input::new(&sealed[12..]).bits()? > bytes.len() as u64 {
            return refuse("is cut off");
        }
        if crc32fast::hash(sealed) != u32::from_le_bytes(*checksum) {
            return refuse("is damaged: its checksum is wrong");
        }
        Ok(Input::new(&sealed[Self::HEAD..]))
    }

    /// The version that a file's head gives.
    pub fn version_of(bytes: &[u8]) -> u32 {
        bytes.get(8..).and_then(<[u8]>::first_chunk).map_or(0, |it| u32::from_le_bytes(*it))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_length_are_leb128() {
        let edges =
            (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, 0x5A5A_5A5A_5A5A_5A5A >> bit]);
        for number in edges.chain([u64::MAX]) {
            let mut expected = Vec::new();
            let mut rest = number;
            while rest >= 0x80 {
                expected.push(rest as u8 | 0x80);
                rest >>= 7;
            }
            expected.push(rest as u8);
            let mut output = Output::default();
            output.number(number);
            assert_eq!(output.0, expected);

            assert!(Input::new(&expected[..expected.len() - 1]).number().is_err());
            for after in [&[][..], &[0; 9], &[0xFF; 9]] {
                let bytes = [&expected, after].concat();
                let mut input = Input::new(&bytes);
                assert_eq!((input.number().unwrap(), input.position), (number, expected.len()));
            }
        }
        assert!(Input::new(&[0x80; 11]).number().is_err());
    }
}
