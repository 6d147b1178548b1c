//! A command's environment, and how it is built from layers.

use std::borrow::Cow;
use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Deserialize;
use ts_rs::TS;

use crate::scrub::is_credential;

/// An environment in layers: the filtered base, then the platform's own entries, then the overrides.
#[derive(Debug, Clone, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize, Deserialize, TS)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Environment {
    /// `NAME=value` entries, each ended by NUL. Filled in on the machine that runs the command.
    #[serde(skip)]
    pub base: Vec<u8>,
    /// Whether the command is to have a base at all.
    pub inherit: bool,
    /// Drops credentials from the base.
    #[ts(as = "Option<_>", optional)]
    pub scrub: bool,
    /// Drops names that match these patterns from the base. `*` is any text; case is ignored.
    #[ts(as = "Option<_>", optional)]
    pub drop: Vec<String>,
    /// Keeps names that match these patterns, whatever `scrub` and `keep_only` say. `drop` wins over it.
    #[ts(as = "Option<_>", optional)]
    pub keep: Vec<String>,
    /// Drops every name that is not in `keep`.
    #[ts(as = "Option<_>", optional)]
    pub keep_only: bool,
    /// `NAME=value` sets a name, and a bare `NAME` removes it.
    #[ts(as = "Option<_>", optional)]
    pub overrides: Vec<String>,
}

/// Whether `Path` and `PATH` are two variables, as on Unix, or one, as on Windows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NameCase {
    /// They are two variables.
    Sensitive,
    /// They are the same variable.
    Ignored,
}

impl NameCase {
    /// A form of `name` that is equal for all spellings of one variable.
    fn fold(self, name: &[u8]) -> Cow<'_, [u8]> {
        match self {
            Self::Sensitive => name.into(),
            Self::Ignored => String::from_utf8_lossy(name).to_uppercase().into_bytes().into(),
        }
    }
}

impl Environment {
    /// The `NAME=value` entries that the command gets, each ended by NUL. The entries in `own`,
    /// such as another user's `HOME`, replace those of the base and give way to the overrides.
    pub fn build(&self, own: &[String], case: NameCase) -> Vec<u8> {
        // The layers are read from the top down, so the first mention of a name is the one that counts.
        let mut decided = BTreeSet::new();
        let upper = self.overrides.iter().rev().chain(own).map(String::as_bytes);
        let upper: Vec<&[u8]> = upper.filter(|entry| decided.insert(case.fold(Self::name(entry)))).collect();
        let base = self.entries().filter(|entry| {
            let name = Self::name(entry);
            !decided.contains(&case.fold(name)) && !self.drops(entry)
        });
        let mut entries = Vec::with_capacity(self.base.len());
        for entry in base.chain(upper.into_iter().rev()).filter(|entry| entry.contains(&b'=')) {
            entries.extend_from_slice(entry);
            entries.push(0);
        }
        entries
    }

    /// The part of an entry before its `=`. On Windows a name may itself start with one, as `=C:` does.
    pub fn name(entry: &[u8]) -> &[u8] {
        let end = entry.iter().skip(1).position(|&byte| byte == b'=');
        &entry[..end.map_or(entry.len(), |end| end + 1)]
    }

    /// The names that the filters take out of the base, and that no override mentions.
    pub fn dropped(&self) -> Vec<String> {
        let is_overridden =
            |name: &[u8]| self.overrides.iter().any(|entry| Self::name(entry.as_bytes()) == name);
        let names = self.entries().filter(|entry| self.drops(entry)).map(Self::name);
        let dropped = names.filter(|name| !name.is_empty() && !is_overridden(name));
        dropped.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
    }

    fn entries(&self) -> impl Iterator<Item = &[u8]> {
        self.base.split(|&byte| byte == 0)
    }

    fn drops(&self, entry: &[u8]) -> bool {
        let (name, rest) = entry.split_at(Self::name(entry).len());
        let name = String::from_utf8_lossy(name);
        let is_in = |patterns: &[String]| {
            patterns.iter().any(|pattern| matches(&pattern.to_ascii_uppercase(), &name.to_ascii_uppercase()))
        };
        // Git fails outright if this promises a setting that has been dropped.
        let counts_a_dropped_setting = || {
            let is_setting = |entry: &&[u8]| {
                entry.starts_with(b"GIT_CONFIG_KEY_") || entry.starts_with(b"GIT_CONFIG_VALUE_")
            };
            name == "GIT_CONFIG_COUNT" && self.entries().filter(is_setting).any(|entry| self.drops(entry))
        };
        let is_scrubbed =
            || is_credential(&name, rest.get(1..).unwrap_or_default()) || counts_a_dropped_setting();
        is_in(&self.drop) || ((self.keep_only || (self.scrub && is_scrubbed())) && !is_in(&self.keep))
    }
}

/// Whether `text` is `pattern`, with any text in place of each `*`.
fn matches(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inner
        .and_then(|inner| middle.split('*').try_fold(inner, |left, part| Some(left.split_once(part)?.1)))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_is_not_promised_a_setting_that_held_a_password() {
        let base =
            b"GIT_CONFIG_COUNT=1\0GIT_CONFIG_KEY_0=http.proxy\0GIT_CONFIG_VALUE_0=http://u:p@h\0".into();
        let layers = Environment { base, scrub: true, ..Environment::default() };
        assert_eq!(layers.dropped(), ["GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE_0"]);
    }

    #[test]
    fn patterns_match_whole_names() {
        for (pattern, text) in [("A", "A"), ("A*", "A"), ("*B*", "ABC"), ("A*B*C", "AXBXC"), ("*", "")] {
            assert!(matches(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("A", "AB"), ("A*A", "A"), ("*B", "BA"), ("A*C*B*D", "ABCD")] {
            assert!(!matches(pattern, text), "{pattern} {text}");
        }
    }

    #[test]
    fn overrides_lie_over_the_account_and_that_over_the_base() {
        let layers = Environment {
            base: b"A=1\0B=2\0HOME=/root\0USER=root\0my_token=x\0".into(),
            scrub: true,
            overrides: vec!["B".into(), "USER=me".into(), "API_KEY=a=b".into()],
            ..Environment::default()
        };
        let own = ["HOME=/bin", "USER=bin", "LOGNAME=bin"].map(String::from);
        assert_eq!(
            built(&layers, &own, NameCase::Sensitive),
            "A=1 LOGNAME=bin HOME=/bin USER=me API_KEY=a=b "
        );
    }

    #[test]
    fn an_override_replaces_another_spelling_only_where_case_is_ignored() {
        let layers = Environment {
            base: b"=C:=C:\\a\0Path=old\0".into(),
            overrides: vec!["PATH=new".into()],
            ..Environment::default()
        };
        assert_eq!(built(&layers, &[], NameCase::Sensitive), "=C:=C:\\a Path=old PATH=new ");
        assert_eq!(built(&layers, &[], NameCase::Ignored), "=C:=C:\\a PATH=new ");
    }

    fn built(layers: &Environment, own: &[String], case: NameCase) -> String {
        String::from_utf8(layers.build(own, case)).unwrap().replace('\0', " ")
    }
}
