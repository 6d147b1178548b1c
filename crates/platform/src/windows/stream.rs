//! Our ends of pipes, as the engine's streams.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::windows::io::OwnedHandle;
use std::task::{Context, Poll, ready};

use spawnkeep_protocol::Failure;
use spawnkeep_sys::windows::overlapped::{PipeReader, PipeWriter};
use spawnkeep_sys::windows::pipe::CAPACITY;

use super::os_failure;
use crate::{Chunk, ReadLimits, Reader, Writer};

/// Reads an overlapped pipe.
pub fn reader(pipe: OwnedHandle) -> io::Result<Box<dyn Reader>> {
    Ok(Box::new(PipeReader::new(pipe)?))
}

/// Writes an overlapped pipe.
pub fn writer(pipe: OwnedHandle) -> io::Result<Box<dyn Writer>> {
    Ok(Box::new(Buffered(Some(PipeWriter::new(pipe)?))))
}

impl Reader for PipeReader {
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limits: ReadLimits,
    ) -> Poll<Result<Chunk, Failure>> {
        PipeReader::poll_read(self, cx, buffer, limits.bytes).map(chunk)
    }

    fn try_read(&mut self, buffer: &mut Vec<u8>, limits: ReadLimits) -> Poll<Result<Chunk, Failure>> {
        PipeReader::try_read(self, buffer, limits.bytes).map(chunk)
    }
}

/// The outcome of a read that has taken this many bytes.
pub fn chunk(count: io::Result<usize>) -> Result<Chunk, Failure> {
    match count {
        Ok(0) => Ok(Chunk::End),
        Ok(_) => Ok(Chunk::Bytes),
        Err(error) => Err(os_failure(error, "cannot read a command's output")),
    }
}

/// Windows cannot write only as much as fits. So one write at a time is copied and left to finish,
/// which makes the pipe look twice as large. The pipe is taken out only to be closed.
struct Buffered(Option<PipeWriter>);

impl Writer for Buffered {
    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize, Failure>> {
        let failure = |error| os_failure(error, "cannot write to a command");
        let Some(pipe) = &mut self.0 else { return Poll::Pending };
        ready!(pipe.poll_flush(cx)).map_err(failure)?;
        let mut bytes = Vec::new();
        for slice in slices {
            bytes.extend_from_slice(&slice[..slice.len().min(CAPACITY - bytes.len())]);
        }
        let count = bytes.len();
        // Some programs take an empty write for the end of their input.
        if count > 0 {
            pipe.write(bytes).map_err(failure)?;
        }
        Poll::Ready(Ok(count))
    }
}

impl Drop for Buffered {
    fn drop(&mut self) {
        // Closing would cancel the last write. It ends when it has been read, or the reader has gone.
        if let (Some(mut pipe), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(poll_fn(move |cx| pipe.poll_flush(cx)));
        }
    }
}
