//! Follows `/dev/kmsg`, from its end.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use coracle_model::world::yield_now;
use tokio::net::unix::pipe::Receiver;

/// A read gives one whole record, or fails.
const LONGEST_RECORD: usize = 8192;

pub async fn follow(hear: impl Fn(&[u8])) -> io::Result<Infallible> {
    let mut device = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/kmsg")?;
    device.seek(SeekFrom::End(0))?;
    let (device, mut record) = (Receiver::from_file_unchecked(device)?, vec![0; LONGEST_RECORD]);
    loop {
        // A plain `read` would take a short record to mean that no other waits.
        device.readable().await?;
        match device.try_read(&mut record) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(length) => hear(message(&record[..length])),
            // A broken pipe is records that were overwritten before they were read.
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::BrokenPipe) => {}
            Err(error) => return Err(error),
        }
        yield_now().await;
    }
}

/// A record is its numbers, a semicolon, its message, and lines of properties.
fn message(record: &[u8]) -> &[u8] {
    let line = record.split(|&byte| byte == b'\n').next().unwrap_or_default();
    line.splitn(2, |&byte| byte == b';').nth(1).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_what_stands_between_the_numbers_and_the_properties() {
        assert_eq!(message(b"3,91,1042,-;Buffer I/O error; on sda\n SUBSYSTEM=block\n"), b"Buffer I/O error; on sda");
        assert_eq!(message(b"no record"), b"");
    }
}
