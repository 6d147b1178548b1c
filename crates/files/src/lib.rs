//! Reading and writing files for a host, from inside a confinement, as another user or on a far side.
//!
//! The server is an ordinary command, so the kernel holds it to its rules. It takes requests on its stdin and
//! answers on its stdout. Other commands in its confinement may have tampered with it, so the host reads those
//! answers through [`Decoder`], which trusts nothing in them. `ts/files/` is the host's half.

mod decoder;
mod protocol;
mod server;

pub use self::decoder::{BadAnswer, Decoder, Event};
pub use self::protocol::{Answer, Entry, FileType, HEADER_BYTES, Kind, MAX_PAYLOAD_BYTES, header};
pub use self::server::serve;
