//! Hands a stream of bytes to blocking code.

use std::io::{self, BufRead, Read};
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;

const CHUNKS_AHEAD: usize = 16;

/// Runs `work` on a thread. Its reads fail if `chunks` is silent for too long, or if this future is dropped.
pub async fn to_thread<T: Send + 'static>(
    chunks: impl Stream<Item = io::Result<Bytes>>,
    silence: Duration,
    work: impl FnOnce(Feed) -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel(CHUNKS_AHEAD);
    let mut worker = tokio::task::spawn_blocking(|| work(Feed { receiver, chunk: Some(Bytes::new()) }));
    let pump = async move {
        let mut chunks = pin!(chunks);
        loop {
            let stalled = |_| Err(io::Error::new(io::ErrorKind::TimedOut, format!("nothing arrived for {silence:?}")));
            let next = tokio::time::timeout(silence, chunks.next()).await.map_or_else(stalled, Option::transpose);
            let is_last = !matches!(next, Ok(Some(_)));
            if sender.send(next).await.is_err() || is_last {
                break;
            }
        }
    };
    tokio::select! {
        biased;
        outcome = &mut worker => outcome?,
        () = pump => worker.await?,
    }
}

pub struct Feed {
    receiver: mpsc::Receiver<io::Result<Option<Bytes>>>,
    /// Absent after the end.
    chunk: Option<Bytes>,
}

impl BufRead for Feed {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.chunk.as_ref().is_some_and(Bytes::is_empty) {
            self.chunk = self.receiver.blocking_recv().ok_or_else(|| io::Error::other("it was cancelled"))??;
        }
        Ok(self.chunk.as_deref().unwrap_or_default())
    }

    fn consume(&mut self, count: usize) {
        if let Some(chunk) = &mut self.chunk {
            chunk.advance(count);
        }
    }
}

impl Read for Feed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::stream;

    use super::*;

    #[tokio::test]
    async fn a_stall_is_an_error_and_not_an_end() {
        let chunks = stream::iter([Ok(Bytes::from("a"))]).chain(stream::pending());
        let outcome = to_thread(chunks, Duration::from_millis(1), io::read_to_string).await;
        assert_eq!(outcome.unwrap_err().to_string(), "nothing arrived for 1ms");
    }
}
