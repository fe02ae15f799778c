//! Undoes gzip and zstd. The first bytes tell which: archives declare nothing, and registries mislabel layers.

use std::io::{self, BufRead, Cursor, Read};

use flate2::bufread::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

pub fn decompress<'a>(mut source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    let mut magic = Vec::new();
    source.by_ref().take(4).read_to_end(&mut magic)?;
    let whole = Cursor::new(magic.clone()).chain(source);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(Zstd { source: whole, decoder: FrameDecoder::new() })
        }
        _ => Box::new(whole),
    })
}

/// Reads every frame, where ruzstd's own reader stops after one. A `zstd:chunked` layer has one for each file.
struct Zstd<R> {
    source: R,
    decoder: FrameDecoder,
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 {
            if !self.decoder.is_finished() {
                let one = BlockDecodingStrategy::UptoBlocks(1);
                self.decoder.decode_blocks(&mut self.source, one).map_err(io::Error::other)?;
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                match self.decoder.reset(&mut self.source) {
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length, ..
                    })) => {
                        io::copy(&mut self.source.by_ref().take(length.into()), &mut io::sink())?;
                    }
                    outcome => outcome.map_err(io::Error::other)?,
                }
            }
        }
        self.decoder.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;
    use crate::images::tests::gzip;

    #[test]
    fn every_frame_is_read() {
        let zstd = |text: &[u8]| compress_to_vec(text, CompressionLevel::Fastest);
        let skipped = vec![0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 9];
        let zstd = [skipped.clone(), zstd(b"a"), skipped.clone(), zstd(b"b"), skipped].concat();
        for bytes in [b"ab".to_vec(), [gzip(b"a"), gzip(b"b")].concat(), zstd] {
            assert_eq!(io::read_to_string(decompress(&bytes[..]).unwrap()).unwrap(), "ab");
        }
    }
}
