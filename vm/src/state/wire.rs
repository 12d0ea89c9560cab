//! Numbers and text as bytes, and the envelope around a file.

use crate::error::{Error, ErrorKind, Result, error};

#[cold]
#[inline(never)]
pub(super) fn damaged(reason: &str) -> Error {
    error!(ErrorKind::Damaged, "the data is damaged: {reason}")
}

#[inline(always)]
pub(super) fn require(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(otherwise)) }
}

#[derive(Default)]
pub(super) struct Output(pub Vec<u8>);

impl Output {
    #[inline(always)]
    pub fn flag(&mut self, flag: bool) {
        self.0.push(flag.into());
    }

    /// Seven bits to a byte, lowest first.
    #[inline(always)]
    pub fn number(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    #[inline(always)]
    pub fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    #[inline(always)]
    pub fn optional(&mut self, index: Option<usize>) {
        self.count(index.map_or(0, |index| index + 1));
    }

    /// With the sign in the lowest bit, so that small negative numbers are short too.
    #[inline(always)]
    pub fn int(&mut self, int: i64) {
        self.number((int << 1 ^ int >> 63) as u64);
    }

    #[inline(always)]
    pub fn bits(&mut self, bits: u64) {
        self.0.extend_from_slice(&bits.to_le_bytes());
    }

    pub fn text(&mut self, text: &str) {
        self.count(text.len());
        self.0.extend_from_slice(text.as_bytes());
    }

    pub fn list<T>(&mut self, items: &[T], mut write: impl FnMut(&mut Self, &T)) {
        self.count(items.len());
        items.iter().for_each(|item| write(self, item));
    }
}

#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    bytes: &'a [u8],
    pub position: usize,
}

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// What has been read since an earlier position.
    pub fn since(self, position: usize) -> Self {
        Self { bytes: &self.bytes[..self.position], position: position.min(self.position) }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.position..]
    }

    pub fn finish(&self) -> Result<()> {
        require(self.rest().is_empty(), "there is more after its end")
    }

    #[inline(always)]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let bytes = self.rest().get(..length).ok_or_else(|| damaged("it ends too soon"))?;
        self.position += length;
        Ok(bytes)
    }

    #[inline(always)]
    pub fn flag(&mut self) -> Result<bool> {
        Ok(self.index(2)? == 1)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<u64> {
        match self.bytes.get(self.position) {
            Some(byte @ ..0x80) => {
                self.position += 1;
                Ok((*byte).into())
            }
            _ => self.long_number(),
        }
    }

    fn long_number(&mut self) -> Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            number |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(damaged("a number is too long"))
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

/// A kind of file: its mark, its version, its length, its body, and a CRC-32 of all those.
pub(super) struct Format {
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
        self.check_version(sealed[8..12].try_into().map_or(0, u32::from_le_bytes).into())?;
        if Input::new(&sealed[12..]).bits()? > bytes.len() as u64 {
            return refuse("is cut off");
        }
        if crc32fast::hash(sealed) != u32::from_le_bytes(*checksum) {
            return refuse("is damaged: its checksum is wrong");
        }
        Ok(Input::new(&sealed[Self::HEAD..]))
    }
}
