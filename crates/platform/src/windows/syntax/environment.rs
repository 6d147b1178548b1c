//! The environment of a new process: a block of entries that is sorted by name, in which case is ignored.

use std::collections::BTreeMap;

use spawnkeep_protocol::{Environment, NameCase};

/// Without this variable, a program cannot even open a socket or get a random number.
const ESSENTIAL: &str = "SYSTEMROOT";

/// Many programs fail without these. Node gives all but `PATHEXT` to a child whose `env` leaves them out.
const EXPECTED: [&str; 11] = [
    "HOMEDRIVE",
    "HOMEPATH",
    "LOGONSERVER",
    "PATH",
    "PATHEXT",
    "SYSTEMDRIVE",
    "TEMP",
    "USERDOMAIN",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// Entries by their names in upper case, which is the order that Windows requires.
pub struct Block(BTreeMap<Vec<u16>, String>);

impl Block {
    /// Builds a command's environment. `host` looks up the variables that Windows programs expect,
    /// where the base lacks them. The caller can still remove those by name.
    pub fn new(mut layers: Environment, host: impl Fn(&str) -> Option<String>) -> Self {
        let from_host = |name: &str| Some(format!("{name}={}\0", host(name)?));
        // These go last, and the first entry for a name is the one that counts.
        if layers.base.last().is_some_and(|&byte| byte != 0) {
            layers.base.push(0);
        }
        layers.base.extend(
            EXPECTED.into_iter().chain([ESSENTIAL]).filter_map(from_host).flat_map(String::into_bytes),
        );
        // A pattern in `dropEnv`, such as `*`, is not meant for the essential one.
        let essential: Vec<String> =
            Self::parse(&layers.base).0.remove(&key(ESSENTIAL)).into_iter().collect();
        Self::parse(&layers.build(&essential, NameCase::Ignored))
    }

    /// The value of a variable.
    pub fn get(&self, name: &str) -> Option<&str> {
        let entry = self.0.get(&key(name))?;
        entry.get(Environment::name(entry.as_bytes()).len() + 1..)
    }

    /// The entries in order, each ended by NUL.
    pub fn entries(&self) -> String {
        self.0.values().flat_map(|entry| [entry, "\0"]).collect()
    }

    fn parse(entries: &[u8]) -> Self {
        let mut block = BTreeMap::new();
        for entry in entries.split(|&byte| byte == 0).filter(|entry| !entry.is_empty()) {
            let name = String::from_utf8_lossy(Environment::name(entry));
            block.entry(key(&name)).or_insert_with(|| String::from_utf8_lossy(entry).into_owned());
        }
        Self(block)
    }
}

fn key(name: &str) -> Vec<u16> {
    name.to_uppercase().encode_utf16().collect()
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::proptest;

    use super::*;

    fn built(base: &str, drop: &[&str], overrides: &[&str]) -> String {
        let owned = |texts: &[&str]| texts.iter().map(ToString::to_string).collect();
        let layers = Environment {
            base: base.into(),
            drop: owned(drop),
            overrides: owned(overrides),
            ..Environment::default()
        };
        let host = |name: &str| ["PATH", "SYSTEMROOT", "TEMP"].contains(&name).then(|| "host".to_owned());
        Block::new(layers, host).entries().replace('\0', " ")
    }

    #[test]
    fn what_programs_expect_is_added_unless_it_is_there_or_has_been_removed() {
        assert_eq!(built("", &[], &[]), "PATH=host SYSTEMROOT=host TEMP=host ");
        assert_eq!(built("Path=own\0SystemRoot=own", &[], &["temp"]), "Path=own SystemRoot=own ");
        assert_eq!(built("a=1\0", &["*"], &[]), "SYSTEMROOT=host ");
        assert_eq!(built("", &["*"], &["SystemRoot"]), "");
    }

    #[test]
    fn names_are_sorted_in_upper_case_and_without_their_values() {
        assert_eq!(
            built("_=1\0a1=1\0a=2\0=C:=C:\\\0", &["PATH", "TEMP"], &["SYSTEMROOT"]),
            r"=C:=C:\ a=2 a1=1 _=1 "
        );
    }

    proptest! {
        #![proptest_config(super::super::seeded())]

        #[test]
        fn each_name_appears_once_in_order_with_its_last_override(
            base in vec("[aAbBéÉ_]{1,2}=[a=]{0,2}", 0..8),
            overrides in vec("[aAbBéÉ_]{1,2}(=[xy=]{0,2})?", 0..8),
        ) {
            let layers = Environment { base: base.join("\0").into(), overrides: overrides.clone(), ..Environment::default() };
            let block = Block::new(layers, |_| None);
            let name = |entry: &str| entry.split('=').next().unwrap().to_uppercase();
            let names: Vec<String> = block.entries().split_terminator('\0').map(name).collect();
            assert!(names.is_sorted_by(|one, next| one < next), "{names:?}");
            for entry in base.iter().chain(&overrides) {
                let decisive = overrides.iter().rev().chain(&base).find(|other| name(other) == name(entry)).unwrap();
                assert_eq!(block.get(&name(entry).to_lowercase()), decisive.split_once('=').map(|(_, value)| value));
            }
        }
    }
}
