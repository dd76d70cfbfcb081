//! What a server boots from.

use std::fmt;

use base64::Engine;
use base64::alphabet;
use base64::engine::general_purpose::{GeneralPurpose, PAD, STANDARD};

use crate::Error;

/// Accepts what Go's decoder does.
const LENIENT: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);

/// Rendered user data. It may hold a token, so `Debug` shows only its size.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct UserData(Vec<u8>);

impl UserData {
    pub fn new(bytes: impl Into<Vec<u8>>) -> Self {
        Self(bytes.into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The base64 that a cloud takes. Data that is valid base64 already passes unchanged.
    pub fn encoded(&self) -> String {
        match str::from_utf8(&self.0) {
            Ok(text) if LENIENT.decode(text.replace(['\r', '\n'], "")).is_ok() => text.to_owned(),
            _ => STANDARD.encode(&self.0),
        }
    }

    /// Refuses what is longer than `limit` once encoded. A cloud's own refusal may repeat the data.
    pub fn fit(self, limit: usize) -> Result<Self, Error> {
        match self.encoded().len() {
            encoded if encoded > limit => Err(Error::Oversize { encoded, limit }),
            _ => Ok(self),
        }
    }
}

impl fmt::Debug for UserData {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UserData({} bytes)", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encodes_all_but_base64() {
        let cases: [(&[u8], &str); 5] = [
            (b"", ""),
            (b"#!/bin/sh\n", "IyEvYmluL3NoCg=="),
            (b"\x1f\x8b\x08", "H4sI"),
            (b"IyEvYmluL3NoCg==", "IyEvYmluL3NoCg=="),
            (b"IyEvYmlu\r\nL3NoCg==\n", "IyEvYmlu\r\nL3NoCg==\n"),
        ];
        for (bytes, encoded) in cases {
            assert_eq!(UserData::new(bytes).encoded(), encoded);
        }
    }

    #[test]
    fn the_limit_counts_encoded_bytes() {
        assert!(UserData::new("###").fit(4).is_ok());
        assert_eq!(
            UserData::new("####").fit(4),
            Err(Error::Oversize {
                encoded: 8,
                limit: 4
            })
        );
    }

    #[test]
    fn debug_hides_the_content() {
        assert_eq!(
            format!("{:?}", UserData::new("secret")),
            "UserData(6 bytes)"
        );
    }
}
