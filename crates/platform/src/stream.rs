//! Byte streams: a command's pipes and terminal, and the connection that carries a link.

use std::io::IoSlice;
use std::mem::MaybeUninit;
use std::task::{Context, Poll};

use spawnkeep_protocol::Failure;

/// Both directions of a connection.
pub type Duplex = (Box<dyn Reader>, Box<dyn Writer>);

/// The reading end of a stream. Dropping it closes the stream.
pub trait Reader: Send {
    /// Takes the next bytes, when there are any. They are appended to `buffer`, unless they come as
    /// spliced bytes. An error means that output may have been lost, so a normal end is never an error.
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limits: ReadLimits,
    ) -> Poll<Result<Chunk, Failure>>;

    /// Like `poll_read`, but it asks the operating system rather than the runtime, which may not have
    /// noticed the bytes yet. `Pending` means that all that has been written so far has been read,
    /// and arranges no wake-up.
    fn try_read(&mut self, buffer: &mut Vec<u8>, limits: ReadLimits) -> Poll<Result<Chunk, Failure>>;

    /// Whether the root cannot finish exiting until this has been read, as with a terminal on macOS.
    fn holds_up_exit(&self) -> bool {
        false
    }
}

/// How much one read may take. A reader may always take less, and need never splice.
#[derive(Debug, Clone, Copy)]
pub struct ReadLimits {
    /// The most bytes to append to the buffer. It is never zero.
    pub bytes: usize,
    /// The most bytes to splice, or zero if the caller takes none.
    pub spliced_bytes: usize,
}

impl ReadLimits {
    /// Up to this many bytes, and none spliced.
    pub fn bytes(bytes: usize) -> Self {
        Self { bytes, spliced_bytes: 0 }
    }
}

/// The outcome of a read.
pub enum Chunk {
    /// At least one byte has been appended to the buffer.
    Bytes,
    /// The bytes are still in the kernel.
    Spliced(Box<dyn SplicedBytes>),
    /// Every writer has closed the stream.
    End,
}

/// Output that is still in the kernel, so that the host can copy it straight to where it is wanted.
/// The pieces of one stream must be unpacked in order.
pub trait SplicedBytes: Send {
    /// How many bytes it holds, which is at least one.
    fn length(&self) -> usize;

    /// Fills the whole of `buffer`, which has that length, or fails.
    fn unpack(self: Box<Self>, buffer: &mut [MaybeUninit<u8>]) -> Result<(), Failure>;
}

/// The writing end of a stream. Dropping it gives the reader EOF, after the bytes already written.
pub trait Writer: Send {
    /// Writes as much of `slices` as fits, when any does, and says how many bytes that was. The error
    /// is `EPIPE` if nothing reads the stream any more.
    fn poll_write(&mut self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<Result<usize, Failure>>;
}
