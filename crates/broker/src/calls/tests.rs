use super::*;

/// Bytes that begin at address 0, with nothing after them.
struct Bytes(Vec<u8>);

impl Memory for Bytes {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        let rest = self.0.get(address as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(rest.ok_or(Errno::FAULT)?);
        Ok(())
    }
}

fn path_at(address: u64, memory: Vec<u8>) -> Result<usize> {
    match decode(libc::SYS_mkdirat, [0, address, 0, 0, 0, 0], &Bytes(memory))? {
        Call::Make { place, .. } => Ok(place.path.len()),
        _ => Err(Errno::INVAL),
    }
}

#[test]
fn a_path_may_end_where_memory_does_and_has_the_kernels_limit() {
    let page = [vec![b'a'; 4095], vec![0]].concat();
    assert_eq!([0, 4094, 4095].map(|at| path_at(at, page.clone())), [Ok(4095), Ok(1), Err(Errno::NOENT)]);
    assert_eq!([0, 1].map(|at| path_at(at, vec![b'a'; 4096])), [Err(Errno::NAMETOOLONG), Err(Errno::FAULT)]);
}

#[test]
fn every_call_that_the_filter_sends_is_understood() {
    let flagged = OPENING_CALLS.iter().chain(&STATUS_CALLS).map(|(number, _)| number);
    for &number in FILE_CALLS
        .iter()
        .chain(&SOCKET_CALLS)
        .chain(flagged)
        .chain(&[libc::SYS_socketpair, libc::SYS_rt_sigaction])
    {
        let memory = Bytes([b"name".to_vec(), vec![0; 4092]].concat());
        assert_ne!(decode(number, [0; 6], &memory).err(), Some(Errno::NOSYS), "{number}");
    }
}
