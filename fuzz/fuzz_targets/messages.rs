//! Any bytes are refused, or are the one spelling of a message.

#![no_main]

use borsh::{BorshDeserialize, BorshSerialize};
use libfuzzer_sys::fuzz_target;
use spawnkeep_protocol::keeper::{Inbox, NurseryOrder, Order, Report, encode};
use spawnkeep_protocol::link::{Down, Packet, Up};

fn packet<T: BorshDeserialize + BorshSerialize>(bytes: &[u8]) {
    if let Ok(packet) = Packet::<T>::read(bytes) {
        assert_eq!(borsh::to_vec(&packet).unwrap(), bytes);
    }
}

fn stream<T: BorshDeserialize + BorshSerialize>(bytes: &[u8]) {
    let (mut inbox, mut spelled) = (Inbox::default(), Vec::new());
    for chunk in bytes.chunks(61) {
        inbox.push(chunk);
        while let Ok(Some(message)) = inbox.pop::<T>() {
            encode(&message, &mut spelled);
        }
    }
    assert!(bytes.starts_with(&spelled));
}

fuzz_target!(|bytes: &[u8]| {
    packet::<Up>(bytes);
    packet::<Down>(bytes);
    stream::<NurseryOrder>(bytes);
    stream::<Order>(bytes);
    stream::<Report>(bytes);
});
