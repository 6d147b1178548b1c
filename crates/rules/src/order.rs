//! Decides between `hide`, `readOnly` and `except`.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Pattern;

/// The list that a rule is in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[allow(missing_docs, reason = "each is named after its key")]
pub enum List {
    Hide,
    ReadOnly,
    Except,
}

/// What the rules make of a place. A later one is stricter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It is as `read` and `write` make it.
    Open,
    /// It cannot be changed.
    ReadOnly,
    /// It cannot be seen or changed.
    Hidden,
}

#[derive(PartialEq, Eq)]
struct Rule {
    list: List,
    pattern: Pattern,
}

/// Rules whose bases are absolute and have no links.
#[derive(Default)]
pub struct Order {
    /// By their paths, so that a long list costs no more for each question.
    plain: HashMap<PathBuf, Vec<Rule>>,
    patterns: Vec<Rule>,
}

impl Order {
    /// Says whether the rule is new.
    pub fn add(&mut self, list: List, pattern: Pattern) -> bool {
        let rules = if pattern.is_plain() {
            self.plain.entry(pattern.base.clone()).or_default()
        } else {
            &mut self.patterns
        };
        let rule = Rule { list, pattern };
        let is_new = !rules.contains(&rule);
        rules.extend(is_new.then_some(rule));
        is_new
    }

    /// Whether it has no rule.
    pub fn is_empty(&self) -> bool {
        self.plain.is_empty() && self.patterns.is_empty()
    }

    /// The paths of the rules that have no `*`.
    pub fn plain_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.plain.keys()
    }

    /// The other rules.
    pub fn patterns(&self) -> impl Iterator<Item = (List, &Pattern)> {
        self.patterns.iter().map(|rule| (rule.list, &rule.pattern))
    }

    /// The rules of both kinds.
    pub fn rules(&self) -> impl Iterator<Item = (List, &Pattern)> {
        self.plain.values().flatten().chain(&self.patterns).map(|rule| (rule.list, &rule.pattern))
    }

    /// The lists that have a rule for this very path.
    pub fn lists_of(&self, path: &Path, is_folder: bool) -> impl Iterator<Item = List> {
        self.rules_of(path, is_folder).map(|rule| rule.list)
    }

    /// Goes down from the root, and keeps the rules that are in force. With `old`, a pattern of `readOnly`
    /// holds only for those paths.
    pub fn verdict(&self, path: &Path, is_folder: bool, old: Option<&HashSet<PathBuf>>) -> Verdict {
        let mut in_force: Vec<&Rule> = Vec::new();
        for place in path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            let holds = |rule: &&Rule| {
                rule.list != List::ReadOnly
                    || rule.pattern.is_plain()
                    || old.is_none_or(|old| old.contains(place))
            };
            let (exceptions, protections): (Vec<&Rule>, Vec<&Rule>) = self
                .rules_of(place, is_folder || place != path)
                .filter(holds)
                .partition(|rule| rule.list == List::Except);
            let is_deep = |rule: &&Rule| rule.pattern.is_deep();
            in_force.extend(&protections);
            if exceptions.is_empty() {
                continue;
            }
            if exceptions.iter().all(is_deep) && protections.iter().any(is_deep) {
                // `**/.env.example` is meant for `**/.env.*`, and not for a hidden folder that it happens to be in.
                in_force.retain(|rule| !(is_deep(rule) && protections.contains(rule)));
            } else {
                in_force.clear();
            }
        }
        let verdict =
            |rule: &&Rule| if rule.list == List::Hide { Verdict::Hidden } else { Verdict::ReadOnly };
        in_force.iter().map(verdict).max().unwrap_or(Verdict::Open)
    }

    fn rules_of(&self, path: &Path, is_folder: bool) -> impl Iterator<Item = &Rule> {
        let rules = self.plain.get(path).into_iter().flatten().chain(&self.patterns);
        rules.filter(move |rule| rule.pattern.matches(path, is_folder))
    }
}

#[cfg(test)]
mod tests;
