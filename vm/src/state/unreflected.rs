//! The fields of a host's struct that scripts do not see, and what a snapshot does with each.

use super::decode::Decoder;
use super::encode::Encoder;
use super::stored::Stored;
use crate::image::Treatment;

impl Treatment {
    /// For a field of this type.
    pub fn stored<T: Stored>() -> Self {
        // SAFETY: as above. Neither an encoder nor a decoder gives a way to the object.
        unsafe {
            Self::Stored(
                |at, encoder| encoder.get::<Encoder<'_>>().field(&*at.cast::<T>()),
                |at, decoder| decoder.get::<Decoder<'_>>().field(&mut *at.cast::<T>()),
            )
        }
    }
}
