//! Reads and writes SPDY/3 frames. Each direction of a connection compresses all its header blocks as one zlib stream.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};

use super::dictionary;

const HEAD_BYTES: usize = 8;
/// The control bit, and the version.
const CONTROL: u32 = 0x8003_0000;
const ID_BITS: u32 = 0x7fff_ffff;
const LENGTH_BITS: u32 = 0x00ff_ffff;
const FIN: u32 = 0x0100_0000;
const SYN_STREAM: u32 = CONTROL | 1;
const SYN_REPLY: u32 = CONTROL | 2;
const RST_STREAM: u32 = CONTROL | 3;
const PING: u32 = CONTROL | 6;
const HEADERS: u32 = CONTROL | 8;
const REFUSED_STREAM: u32 = 3;
/// For a control frame, and for its header block once inflated. Clients send less than a hundred bytes.
const MAX_CONTROL_BYTES: usize = 16 << 10;

pub type Headers = Vec<(String, String)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    Open { id: u32, headers: Headers, is_last: bool },
    Accept(u32),
    Data { id: u32, bytes: Bytes, is_last: bool },
    Reset(u32),
    Ping(u32),
}

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("the frame is not of SPDY version 3")]
    Version,
    #[error("the frame or its headers are over the limit")]
    TooLarge,
    #[error("the frame ends too soon")]
    Short(#[from] bytes::TryGetError),
    #[error("cannot inflate the headers: {0}")]
    Inflate(#[from] flate2::DecompressError),
    #[error("cannot deflate the headers: {0}")]
    Deflate(#[from] flate2::CompressError),
}

/// A long data frame comes out in parts, as its bytes arrive. Settings, windows and farewells are passed over.
pub struct Decoder {
    unread: BytesMut,
    /// The stream, the bytes to come and the end flag of the data frame that is being read.
    data: Option<(u32, usize, bool)>,
    zlib: Decompress,
}

impl Default for Decoder {
    fn default() -> Self {
        Self { unread: BytesMut::new(), data: None, zlib: Decompress::new(true) }
    }
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// Nothing until more is pushed. An error is the end of the connection.
    pub fn pop(&mut self) -> Result<Option<Frame>, FrameError> {
        loop {
            if let Some((id, left, is_last)) = self.data {
                let bytes = self.unread.split_to(left.min(self.unread.len())).freeze();
                self.data = (bytes.len() < left).then(|| (id, left - bytes.len(), is_last));
                let is_whole = self.data.is_none();
                return Ok((is_whole || !bytes.is_empty()).then_some(Frame::Data {
                    id,
                    bytes,
                    is_last: is_last && is_whole,
                }));
            }
            let Some(mut head) = self.unread.get(..HEAD_BYTES) else { return Ok(None) };
            let (kind, second) = (head.try_get_u32()?, head.try_get_u32()?);
            let (length, is_last) = ((second & LENGTH_BITS) as usize, second & FIN != 0);
            if kind <= ID_BITS {
                self.unread.advance(HEAD_BYTES);
                self.data = Some((kind, length, is_last));
            } else if kind >> 16 != CONTROL >> 16 {
                return Err(FrameError::Version);
            } else if length > MAX_CONTROL_BYTES {
                return Err(FrameError::TooLarge);
            } else if self.unread.len() < HEAD_BYTES + length {
                return Ok(None);
            } else {
                let frame = self.unread.split_to(HEAD_BYTES + length);
                if let Some(frame) = self.control(kind, is_last, &frame[HEAD_BYTES..])? {
                    return Ok(Some(frame));
                }
            }
        }
    }

    fn control(&mut self, kind: u32, is_last: bool, mut body: &[u8]) -> Result<Option<Frame>, FrameError> {
        if ![SYN_STREAM, SYN_REPLY, RST_STREAM, PING, HEADERS].contains(&kind) {
            return Ok(None);
        }
        let first = body.try_get_u32()?;
        let id = first & ID_BITS;
        Ok(Some(match kind {
            SYN_STREAM => {
                let _parent_and_priority = body.try_get_uint(6)?;
                Frame::Open { id, headers: self.headers(body)?, is_last }
            }
            SYN_REPLY => self.headers(body).map(|_| Frame::Accept(id))?,
            HEADERS => self.headers(body).map(|_| Frame::Data { id, bytes: Bytes::new(), is_last })?,
            RST_STREAM => Frame::Reset(id),
            _ => Frame::Ping(first),
        }))
    }

    fn headers(&mut self, deflated: &[u8]) -> Result<Headers, FrameError> {
        let (mut block, before) = (Vec::with_capacity(MAX_CONTROL_BYTES + 1), self.zlib.total_in());
        match self.zlib.decompress_vec(deflated, &mut block, FlushDecompress::Sync) {
            Err(error) if error.needs_dictionary().is_some() => {
                self.zlib.set_dictionary(&dictionary::bytes())?;
                let rest = deflated.get((self.zlib.total_in() - before) as usize..).unwrap_or_default();
                self.zlib.decompress_vec(rest, &mut block, FlushDecompress::Sync)?
            }
            outcome => outcome?,
        };
        if block.len() > MAX_CONTROL_BYTES {
            return Err(FrameError::TooLarge);
        }
        let mut block = block.as_slice();
        (0..block.try_get_u32()?).map(|_| Ok((text(&mut block)?, text(&mut block)?))).collect()
    }
}

fn text(block: &mut &[u8]) -> Result<String, FrameError> {
    let length = block.try_get_u32()? as usize;
    Ok(String::from_utf8_lossy(block.split_off(..length).ok_or(FrameError::TooLarge)?).into_owned())
}

pub struct Encoder(Compress);

impl Default for Encoder {
    fn default() -> Self {
        Self(Compress::new(Compression::fast(), true))
    }
}

impl Encoder {
    pub fn encode(&mut self, frame: &Frame) -> Result<Bytes, FrameError> {
        match frame {
            Frame::Open { id, headers, is_last } => {
                join(SYN_STREAM, *is_last, &[&id.to_be_bytes(), &[0; 6], &self.headers(headers)?])
            }
            Frame::Accept(id) => join(SYN_REPLY, false, &[&id.to_be_bytes(), &self.headers(&[])?]),
            Frame::Data { id, bytes, is_last } => join(*id, *is_last, &[bytes]),
            Frame::Reset(id) => join(RST_STREAM, false, &[&id.to_be_bytes(), &REFUSED_STREAM.to_be_bytes()]),
            Frame::Ping(number) => join(PING, false, &[&number.to_be_bytes()]),
        }
    }

    fn headers(&mut self, headers: &[(String, String)]) -> Result<Vec<u8>, FrameError> {
        if self.0.total_out() == 0 {
            self.0.set_dictionary(&dictionary::bytes())?;
        }
        let mut block = Vec::from((headers.len() as u32).to_be_bytes());
        for text in headers.iter().flat_map(|(name, value)| [name, value]) {
            block.put_u32(text.len() as u32);
            block.put_slice(text.as_bytes());
        }
        // More than deflating can ever come to.
        let mut deflated = Vec::with_capacity(2 * block.len() + 64);
        self.0.compress_vec(&block, &mut deflated, FlushCompress::Sync)?;
        Ok(deflated)
    }
}

fn join(kind: u32, is_last: bool, parts: &[&[u8]]) -> Result<Bytes, FrameError> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    if length > LENGTH_BITS as usize {
        return Err(FrameError::TooLarge);
    }
    let mut frame = BytesMut::with_capacity(HEAD_BYTES + length);
    frame.put_u32(kind);
    frame.put_u32(length as u32 | if is_last { FIN } else { 0 });
    parts.iter().for_each(|part| frame.put_slice(part));
    Ok(frame.freeze())
}

#[cfg(test)]
mod tests {
    use rand::rngs::ChaCha8Rng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn open(id: u32, value: &str) -> Frame {
        Frame::Open { id, headers: vec![("streamtype".into(), value.into())], is_last: id == 1 }
    }

    fn data(bytes: &'static str, is_last: bool) -> Frame {
        Frame::Data { id: 3, bytes: bytes.into(), is_last }
    }

    fn encode(frames: &[Frame]) -> Vec<u8> {
        let mut encoder = Encoder::default();
        frames.iter().flat_map(|frame| encoder.encode(frame).unwrap()).collect()
    }

    fn decode(bytes: &[u8], step: usize) -> Result<Vec<Frame>, FrameError> {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for chunk in bytes.chunks(step) {
            decoder.push(chunk);
            while let Some(frame) = decoder.pop()? {
                frames.push(frame);
            }
        }
        Ok(frames)
    }

    fn sample() -> [Frame; 7] {
        let [first, second] = [open(1, "error"), open(3, "stdin")];
        [first, second, Frame::Accept(1), data("x", false), data("", true), Frame::Reset(3), Frame::Ping(u32::MAX)]
    }

    #[test]
    fn frames_read_back_however_they_are_cut() {
        for step in [1, 5, 1000] {
            assert_eq!(decode(&encode(&sample()), step).unwrap(), sample());
        }
    }

    #[test]
    fn a_data_frame_is_passed_on_as_it_arrives_and_only_its_last_part_ends_the_stream() {
        assert_eq!(decode(&encode(&[data("abcd", true)]), 10).unwrap(), [data("ab", false), data("cd", true)]);
    }

    #[test]
    fn what_is_too_large_or_of_another_version_is_refused_and_unknown_frames_are_passed_over() {
        let bomb = encode(&[open(1, &"a".repeat(100_000))]);
        assert!(bomb.len() < MAX_CONTROL_BYTES);
        assert!(matches!(decode(&bomb, 100), Err(FrameError::TooLarge)));
        assert!(matches!(decode(b"\x80\x03\0\x01\0\xff\xff\xff", 8), Err(FrameError::TooLarge)));
        assert!(matches!(decode(b"\x80\x02\0\x06\0\0\0\x04", 8), Err(FrameError::Version)));
        assert!(matches!(decode(b"\x80\x03\0\x06\0\0\0\0", 8), Err(FrameError::Short(_))));
        assert_eq!(
            decode(b"\x80\x03\0\x63\0\0\0\x01?\x80\x03\0\x06\0\0\0\x04\0\0\0\x07", 99).unwrap(),
            [Frame::Ping(7)]
        );
    }

    #[test]
    fn damaged_frames_give_errors_and_no_panic() {
        let (mut chance, sound) = (ChaCha8Rng::seed_from_u64(1), encode(&sample()));
        let refused = (0..2000).filter(|_| {
            let mut bytes = sound.clone();
            bytes[chance.random_range(..sound.len())] = chance.random();
            decode(&bytes, chance.random_range(1..50)).is_err()
        });
        assert!(refused.count() > 100);
    }
}
