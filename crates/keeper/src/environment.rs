//! The environment that a root starts with.

use std::cell::{LazyCell, RefCell};

use spawnkeep_protocol::{Environment, NameCase, Program};

use crate::account::Account;

/// An environment, and what it was built from.
struct Built {
    layers: Environment,
    own: Vec<String>,
    entries: Vec<u8>,
}

thread_local! {
    /// Most commands have the environment of the one before, and the scrub would read all of it again.
    static LAST: RefCell<Option<Built>> = const { RefCell::new(None) };
}

/// The program's entries, each ended by NUL, with those that its account, tracker and confinement add.
pub fn build(program: &Program, marker: Option<&str>, account: Option<&Account>) -> Vec<u8> {
    let (layers, own) = (&program.env, own_entries(program, marker, account));
    LAST.with_borrow_mut(|last| {
        last.take_if(|built| built.layers != *layers || built.own != own);
        let build =
            || Built { entries: layers.build(&own, NameCase::Sensitive), layers: layers.clone(), own };
        last.get_or_insert_with(build).entries.clone()
    })
}

fn own_entries(program: &Program, marker: Option<&str>, account: Option<&Account>) -> Vec<String> {
    let names = account.iter().flat_map(|account| {
        [("HOME", &account.home), ("USER", &account.name), ("LOGNAME", &account.name)]
            .map(|(name, value)| format!("{name}={value}"))
    });
    // A command that was promised an empty base gets nothing of ours either.
    let marker = marker.filter(|_| !program.env.base.is_empty()).map(String::from);
    let mut own: Vec<String> = names.chain(marker).collect();
    if let Some(confine) = &program.confine {
        let env = LazyCell::new(|| program.env.build(&[], NameCase::Sensitive));
        own.extend(confine.environment(|name| {
            let mut entries = env.split(|&byte| byte == 0);
            let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
            Some(String::from_utf8_lossy(value).into_owned())
        }));
    }
    own
}
