//! Builds a command's environment from its layers.

use std::collections::BTreeSet;

use spawnkeep_protocol::Environment;

use crate::account::Account;

/// A name that holds one of these, in any case, is taken for a credential.
const SENSITIVE: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];

/// Words that hold one of the above by accident.
const INNOCENT: [&str; 5] = ["KEYBOARD", "KEYMAP", "KEYRING", "KEYTIMEOUT", "TOKENIZER"];

/// The `NAME=value` entries that the command gets, each ended by NUL.
pub fn build(layers: &Environment, account: Option<&Account>) -> Vec<u8> {
    let own = account.iter().flat_map(|account| {
        [("HOME", &account.home), ("USER", &account.name), ("LOGNAME", &account.name)]
            .map(|(name, value)| format!("{name}={value}"))
    });
    let own: Vec<String> = own.collect();
    // From the top down, so that the first mention of a name is the one that counts.
    let mut decided = BTreeSet::new();
    let upper = layers.overrides.iter().rev().chain(&own).map(String::as_bytes);
    let upper: Vec<&[u8]> = upper.filter(|entry| decided.insert(name(entry))).collect();
    let base = layers.base.split(|&byte| byte == 0).filter(|entry| {
        let name = name(entry);
        !decided.contains(name) && !is_dropped(layers, name)
    });
    let mut entries = Vec::with_capacity(layers.base.len());
    for entry in base.chain(upper.into_iter().rev()).filter(|entry| entry.contains(&b'=')) {
        entries.extend_from_slice(entry);
        entries.push(0);
    }
    entries
}

/// What comes before the first `=`.
pub fn name(entry: &[u8]) -> &[u8] {
    entry.split(|&byte| byte == b'=').next().unwrap_or_default()
}

fn is_dropped(layers: &Environment, name: &[u8]) -> bool {
    if !layers.scrub && layers.drop.is_empty() {
        return false;
    }
    let mut name = String::from_utf8_lossy(name);
    if name.bytes().any(|byte| byte.is_ascii_lowercase()) {
        name.to_mut().make_ascii_uppercase();
    }
    (layers.scrub && is_credential(&name))
        || layers.drop.iter().any(|pattern| matches(&pattern.to_ascii_uppercase(), &name))
}

fn is_credential(name: &str) -> bool {
    let sensitive = |text: &str| {
        let starts_one = |rest: &[u8]| SENSITIVE.iter().any(|word| rest.starts_with(word.as_bytes()));
        (0..text.len()).any(|start| starts_one(&text.as_bytes()[start..]))
    };
    // Git fails outright if GIT_CONFIG_COUNT promises a key that is missing.
    let is_git_key =
        || name.strip_prefix("GIT_CONFIG_KEY_").is_some_and(|index| index.parse::<u32>().is_ok());
    sensitive(name)
        && !is_git_key()
        && sensitive(&INNOCENT.iter().fold(name.to_owned(), |rest, word| rest.replace(word, "_")))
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
    fn credentials_are_told_from_their_lookalikes() {
        for name in
            ["OPENAI_API_KEY", "APIKEY", "PGPASSWORD", "GH_TOKEN", "KEYRING_PASSWORD", "GIT_CONFIG_KEY_X"]
        {
            assert!(is_credential(name), "{name}");
        }
        for name in ["PATH", "PWD", "GIT_CONFIG_KEY_12", "TOKENIZERS_PARALLELISM", "PYTHON_KEYRING_BACKEND"] {
            assert!(!is_credential(name), "{name}");
        }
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
        let account = Account { name: "bin".into(), uid: 2, gid: 2, groups: vec![2], home: "/bin".into() };
        let built = String::from_utf8(build(&layers, Some(&account))).unwrap().replace('\0', " ");
        assert_eq!(built, "A=1 LOGNAME=bin HOME=/bin USER=me API_KEY=a=b ");
    }
}
