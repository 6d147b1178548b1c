//! How a tree is ended, and whether it is released, as a value with no system call, thread or clock.
//!
//! A keeper turns its system's events into [`Input`]s, and carries out the [`Output`]s. Some outputs
//! are questions, which it answers with another input before it takes the next output.
//!
//! ```text
//! Running ─► Lingering ─► Listing ─► Grace ─► Killing ─► GivenUp
//!    └──────────────────────┴──────────┴─────────┴──────────┴──► Over, once the tree is empty
//! ```

mod earlier;
mod grace;
mod killing;
mod machine;
mod messages;
#[cfg(test)]
mod tests;

pub use killing::{GIVE_UP_AFTER, Killing};
pub use machine::{Settings, Termination};
pub use messages::{Input, KILL, Member, Output, Reach, Signal, StopRequest, TERM, Time};
