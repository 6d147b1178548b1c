//! A command's terminal, on ConPTY.
//!
//! The console draws its screen into a pipe some time after a program writes to it, and draws the last
//! of it only when it is closed. Closing waits until that has been read. So a thread of ours always
//! reads the pipe, and closing never depends on the engine, or on a host that has stopped reading.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use spawnkeep_protocol::{Failure, Size};
use spawnkeep_sys::windows::pipe::{self, CAPACITY, ChildEnd};
use spawnkeep_sys::windows::pseudo_console::PseudoConsole;

use super::{in_thread, os_failure, stream};
use crate::{Chunk, Duplex, ReadLimits, Reader};

/// How long a console that has been closed may take to finish its output.
const LAST_OUTPUT: Duration = Duration::from_secs(5);

/// A terminal, and the bytes between its console and the engine.
#[derive(Default)]
pub struct Terminal {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Present from the start of the root until the terminal is closed.
    console: Option<PseudoConsole>,
    /// A size that the console has still to be told.
    size: Option<(i16, i16)>,
    bytes: VecDeque<u8>,
    /// Set once the pipe has ended, or has failed.
    end: Option<io::Result<()>>,
    /// Lifts the limit on `bytes`. No program is left to write, so little more can come.
    is_closing: bool,
    /// The engine has dropped its reader.
    is_unwanted: bool,
    waker: Option<Waker>,
}

/// The console's ends of the two pipes.
pub struct Unopened {
    size: Size,
    keyboard: OwnedHandle,
    screen: io::PipeWriter,
}

impl Unopened {
    /// Starts the console's process, which blocks.
    pub fn open(self) -> Result<PseudoConsole, Failure> {
        let (rows, cols) = dimensions(self.size)?;
        PseudoConsole::new(self.keyboard.as_handle(), self.screen.as_handle(), rows, cols)
            .map_err(|error| os_failure(error, "cannot open a terminal"))
    }
}

impl Terminal {
    /// Makes the pipes, and returns both ends of them.
    pub fn new(size: Size) -> io::Result<(Arc<Self>, Unopened, Duplex)> {
        let (input, keyboard) = pipe::pair(ChildEnd::Reads)?;
        let (output, screen) = io::pipe()?;
        let (terminal, writer) = (Arc::<Self>::default(), stream::writer(input)?);
        let (filled, reader) = (terminal.clone(), Box::new(OutputReader(terminal.clone())));
        in_thread("spawnkeep-screen", move || filled.fill_from(output))?;
        Ok((terminal, Unopened { size, keyboard, screen }, (reader, writer)))
    }

    /// Takes the console, once the root has been created on it.
    pub fn adopt(&self, console: PseudoConsole) {
        self.change(|state| {
            state.console = Some(console);
            let _ = state.send_size();
        });
    }

    /// Changes its size.
    pub fn resize(&self, size: Size) -> Result<(), Failure> {
        let mut state = self.state.lock();
        state.size = Some(dimensions(size)?);
        state.send_size().map_err(|error| os_failure(error, "cannot resize the terminal"))
    }

    /// Ends the programs that are still attached, and waits for the last output.
    pub fn close(&self) {
        let Some(console) = self.change(|state| {
            state.is_closing = true;
            state.console.take()
        }) else {
            return;
        };
        // Before Windows 11 24H2, this waits for as long as the console takes to exit.
        let _ = in_thread("spawnkeep-close", move || drop(console));
        self.changed.wait_while_for(&mut self.state.lock(), |state| state.end.is_none(), LAST_OUTPUT);
    }

    fn fill_from(&self, mut pipe: PipeReader) {
        let mut buffer = vec![0; CAPACITY];
        loop {
            match pipe.read(&mut buffer) {
                Ok(count @ 1..) => self.change(|state| {
                    if !state.is_unwanted {
                        state.bytes.extend(&buffer[..count]);
                    }
                }),
                end => return self.change(|state| state.end = Some(end.map(drop))),
            }
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |state| state.is_stalled());
            let _ = state.send_size();
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        if let Some(waker) = state.waker.take() {
            waker.wake();
        }
        self.changed.notify_all();
        change(&mut state)
    }
}

impl State {
    fn is_stalled(&self) -> bool {
        self.bytes.len() >= CAPACITY && !self.is_closing
    }

    /// A console whose output is not being read takes no messages either, and sending one could block.
    fn send_size(&mut self) -> io::Result<()> {
        let Some(console) = self.console.as_ref().filter(|_| !self.is_stalled()) else { return Ok(()) };
        self.size.take().map_or(Ok(()), |(rows, cols)| console.resize(rows, cols))
    }
}

/// A size as a console takes it.
fn dimensions(Size { rows, cols }: Size) -> Result<(i16, i16), Failure> {
    rows.try_into().ok().zip(cols.try_into().ok()).ok_or_else(|| {
        Failure::system("EINVAL", format!("a terminal on Windows has at most {} rows and cols", i16::MAX))
    })
}

struct OutputReader(Arc<Terminal>);

impl Reader for OutputReader {
    fn poll_read(
        &mut self,
        cx: &mut Context<'_>,
        buffer: &mut Vec<u8>,
        limits: ReadLimits,
    ) -> Poll<Result<Chunk, Failure>> {
        self.0.state.lock().waker = Some(cx.waker().clone());
        self.try_read(buffer, limits)
    }

    fn try_read(&mut self, buffer: &mut Vec<u8>, limits: ReadLimits) -> Poll<Result<Chunk, Failure>> {
        let mut state = self.0.state.lock();
        let count = state.bytes.len().min(limits.bytes);
        if count > 0 {
            buffer.extend(state.bytes.drain(..count));
            self.0.changed.notify_all();
            return Poll::Ready(Ok(Chunk::Bytes));
        }
        let Some(end) = &mut state.end else { return Poll::Pending };
        Poll::Ready(stream::chunk(std::mem::replace(end, Ok(())).map(|()| 0)))
    }
}

impl Drop for OutputReader {
    fn drop(&mut self) {
        self.0.change(|state| (state.bytes, state.is_unwanted) = (VecDeque::new(), true));
    }
}
