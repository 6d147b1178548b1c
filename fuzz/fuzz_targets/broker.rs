//! The arguments of a confined command's calls, and the memory that they point to.

#![no_main]

use std::cell::RefCell;
use std::collections::HashSet;

use libfuzzer_sys::fuzz_target;
use rustix::io::{Errno, Result};
use spawnkeep_broker::address::{UnixName, encode_ip, on_loopback, parse_ip};
use spawnkeep_broker::calls::{
    Call, FILE_CALLS, Memory, OPENING_CALLS, Place, SOCKET_CALLS, STATUS_CALLS, decode,
};

/// The input at address 0, followed by zeros up to the end of two pages.
struct Process<'a> {
    bytes: &'a [u8],
    reads: RefCell<Vec<u64>>,
}

impl Memory for Process<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        address.checked_add(buffer.len() as u64).filter(|&end| end <= 8192).ok_or(Errno::FAULT)?;
        self.reads.borrow_mut().push(address);
        for (byte, at) in buffer.iter_mut().zip(address as usize..) {
            *byte = self.bytes.get(at).copied().unwrap_or(0);
        }
        Ok(())
    }
}

fn check_place(Place { path, .. }: &Place) {
    assert!(path.len() < 4096 && !path.contains(&0));
}

/// What is judged must be what the kernel is given.
fn check_address(bytes: &[u8]) {
    if let Ok(name) = UnixName::parse(bytes) {
        assert_eq!(UnixName::parse(&name.encode()), Ok(name));
    }
    if let Ok(address) = parse_ip(bytes) {
        assert_eq!(parse_ip(&encode_ip(address)), Ok(address));
        assert!(on_loopback(address.ip()).is_none_or(|ip| ip.to_canonical().is_loopback()));
    }
}

fuzz_target!(|input: (u8, [u64; 6], &[u8])| {
    let (choice, arguments, bytes) = input;
    let flagged = OPENING_CALLS.iter().chain(&STATUS_CALLS).map(|(number, _)| number);
    let numbers = Vec::from_iter(FILE_CALLS.iter().chain(&SOCKET_CALLS).chain(flagged));
    // Half of all arguments are cut down to something that can be an address.
    let arguments = arguments.map(|it| if it >> 63 == 0 { it % 8200 } else { it });
    let process = Process { bytes, reads: RefCell::default() };
    check_address(bytes);
    match decode(*numbers[usize::from(choice) % numbers.len()], arguments, &process) {
        Ok(Call::Open { place, .. } | Call::Access { place, .. } | Call::Remove { place, .. }) => {
            check_place(&place);
            let reads = process.reads.take();
            assert_eq!(HashSet::<&u64>::from_iter(&reads).len(), reads.len(), "an argument was read twice");
        }
        Ok(Call::Make { place, .. } | Call::Change { place, .. } | Call::Status { place, .. }) => {
            check_place(&place)
        }
        Ok(Call::Rename { from, to, .. } | Call::Link { from, to }) => {
            [from, to].iter().for_each(check_place)
        }
        Ok(Call::Bind { address, .. } | Call::Connect { address, .. }) => check_address(&address),
        Ok(Call::Socket { .. } | Call::DatagramPair { .. } | Call::HandleChildren { .. }) => {}
        Err(errno) => assert_ne!(errno, Errno::NOSYS),
    }
});
