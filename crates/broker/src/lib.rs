//! The broker: confinement for machines that refuse namespaces.
//!
//! A seccomp [`filter`] stops each call with which a command names a file or a socket's address. A thread of
//! the command's keeper then copies the arguments, finds what they lead to, and asks the [`Judge`]. If that
//! agrees, the thread makes the call itself, as the command's user, and hands back the result. It has to be
//! the keeper, because Yama lets only an ancestor read a process's memory.
//!
//! Three rules keep it free of races:
//!
//! - No call that grants or changes anything is let through. The kernel would read its arguments again, and they
//!   may have changed.
//! - What is judged is an open descriptor, by the path that the kernel gives for it. The call is then made on
//!   that descriptor, or on one name in it.
//! - No command can move or link a protected thing, or a folder that holds one. So such a thing keeps its path.
//!
//! Running a program is the one thing that cannot be done on another's behalf. Landlock decides that, within
//! the [`bounds`] that the warden works out.

#![cfg(target_os = "linux")]

pub mod address;
pub mod bounds;
mod caller;
pub mod calls;
mod charter;
mod files;
mod filter;
mod interruptions;
mod judge;
mod ledger;
mod paths;
mod processes;
mod reply;
mod serve;
mod sockets;

pub use charter::{Charter, Network, Terms};
pub use filter::filter;
pub use judge::Judge;
pub use ledger::Ledger;
pub use serve::{Masks, obstacle, start};

type Result<T> = rustix::io::Result<T>;
