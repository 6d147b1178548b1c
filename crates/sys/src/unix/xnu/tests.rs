use super::*;

/// A structure of zeros, but for these fields.
fn structure<const SIZE: usize>(fields: &[(usize, &[u8])]) -> [u8; SIZE] {
    let mut bytes = [0; SIZE];
    for (offset, field) in fields {
        bytes[*offset..][..field.len()].copy_from_slice(field);
    }
    bytes
}

fn process(stat: u8, name: &[u8], session: Option<i32>) -> Entry {
    let ignored: u32 = 1 << (Signal::SIGCHLD as i32 - 1) | 1 << (Signal::SIGTERM as i32 - 1);
    let record = structure(&[
        (0, &7u64.to_ne_bytes()),
        (8, &25u32.to_ne_bytes()),
        (36, &[stat]),
        (40, &90i32.to_ne_bytes()),
        (232, &ignored.to_ne_bytes()),
        (236, &1u32.to_ne_bytes()),
        (243, name),
        (560, &80i32.to_ne_bytes()),
        (564, &70i32.to_ne_bytes()),
    ]);
    entry(&record, |_| session.map(Pid::from_raw)).unwrap()
}

#[test]
fn a_record_gives_a_process() {
    let entry = process(2, b"sleep", Some(60));
    let ids = [entry.pid, entry.parent, entry.group, entry.session.unwrap()];
    assert_eq!((ids.map(Pid::as_raw), entry.born), ([90, 80, 70, 60], 7_000_025));
    assert!(entry.handled.contains(Signal::SIGHUP) && !entry.is_helper);
    let states = [2, 4, 5].map(|stat| process(stat, b"", None).state);
    assert_eq!(states, [State::Running, State::Waiting, State::Dead]);
}

#[test]
fn a_debugger_is_not_taken_for_the_parent_of_what_it_has_attached_to() {
    let (real, debugger) = (50i32.to_ne_bytes(), 80i32.to_ne_bytes());
    let record = structure(&[(44, &real), (560, &debugger)]);
    assert_eq!(entry(&record, |_| None).unwrap().parent.as_raw(), 50);
}

#[test]
fn a_process_that_is_exiting_is_alive_and_in_no_known_session() {
    let entry = process(2, b"sleep", None);
    assert_eq!((entry.state, entry.session), (State::Running, None));
}

#[test]
fn the_default_action_of_sigchld_does_not_count_as_ignoring_it() {
    let Entry { ignored, .. } = process(2, b"sh", None);
    assert!(ignored.contains(Signal::SIGTERM) && !ignored.contains(Signal::SIGCHLD));
}

#[test]
fn a_helper_is_known_by_the_first_sixteen_bytes_of_its_file_name() {
    assert!(process(2, b"spawnkeep-keeper", None).is_helper);
}

#[test]
fn an_older_kernel_gives_a_lineage_without_the_original_parent() {
    let info = |original: u32| {
        let [serial, parent] = [500u64, 400].map(u64::to_ne_bytes);
        structure::<56>(&[
            (16, &serial),
            (24, &parent),
            (32, &9u32.to_ne_bytes()),
            (36, &original.to_ne_bytes()),
        ])
    };
    let older = Lineage { serial: 500, parent_serial: 400, version: 9, parent_version: None };
    assert_eq!(lineage(&info(0)), Some(older));
    assert_eq!(lineage(&info(8)), Some(Lineage { parent_version: Some(8), ..older }));
    assert_eq!(lineage(&info(8)[..30]), None);
}

#[test]
fn arguments_are_told_from_the_environment_which_may_be_hidden() {
    let answer = |rest: &[u8]| [&3u32.to_ne_bytes(), &b"/bin/sh\0\0\0sh\0\0-c\0"[..], rest].concat();
    let arguments = b"sh\0\0-c\0".to_vec();
    assert_eq!(arguments_and_environment(&answer(b"A=1\0")), (arguments.clone(), b"A=1\0".into()));
    assert_eq!(arguments_and_environment(&answer(b"")), (arguments, Vec::new()));
    assert_eq!(arguments_and_environment(b"\x01"), Default::default());
}

#[test]
fn pipes_and_terminals_have_identities_and_sockets_have_none() {
    let identity = |kind: u8, offset: usize, value: u8| {
        file_identity(|flavour| (flavour == kind).then(|| structure::<184>(&[(offset, &[value])]).into()))
    };
    for (kind, offset) in [(PIPE_INFO, 160), (VNODE_INFO, 24), (VNODE_INFO, 32)] {
        assert_eq!(identity(kind, offset, 1), identity(kind, offset, 1));
        assert_ne!(identity(kind, offset, 1), identity(kind, offset, 2));
    }
    assert_eq!(identity(SOCKET_INFO, 160, 1), None);
}

#[test]
fn only_a_listening_tcp_socket_has_an_address() {
    let socket = |family: u8, kind: u8, state: u8| {
        let info = structure::<792>(&[
            (184, &[family]),
            (256, &[kind]),
            (268, &8080u16.to_be_bytes()),
            (324, &[127, 0, 0, 1]),
            (344, &[state]),
        ]);
        listener(&info).map(|address| address.to_string())
    };
    assert_eq!(socket(2, 2, 1).unwrap(), "127.0.0.1:8080");
    assert_eq!(socket(30, 2, 1).unwrap(), "[::7f00:1]:8080");
    assert_eq!([socket(2, 2, 4), socket(2, 1, 1)], [None, None]);
}

#[test]
fn a_process_is_asleep_when_no_thread_runs() {
    let task = |running: u8| structure::<96>(&[(84, &[3]), (88, &[running])]);
    assert_eq!([is_asleep(&task(0)), is_asleep(&task(1)), is_asleep(&[])], [true, false, false]);
}

#[test]
fn a_second_is_a_second_on_either_processor_and_under_rosetta() {
    let times = [(1_000_000_000, [1, 1], false), (24_000_000, [125, 3], false), (24_000_000, [1, 1], true)];
    for (ticks, timebase, is_translated) in times {
        assert_eq!(duration(ticks, timebase, is_translated), Duration::from_secs(1));
    }
}
