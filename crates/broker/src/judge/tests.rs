#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const NAMES: [&str; 8] = ["a", "b", ".env", ".ENV", ".env.example", ".git", "node_modules", "vault"];

fn charter() -> Charter {
    let entries = [
        (List::Hide, "/home"),
        (List::Except, "/home/w"),
        (List::Hide, "/home/w/**/.env*"),
        (List::Except, "/home/w/**/.env.example"),
        (List::ReadOnly, "/home/w/**/.git"),
        (List::Hide, "/home/w/b/vault"),
    ];
    let entries = entries.map(|(list, text)| {
        let pattern = Pattern::parse(text).unwrap();
        Entry { list, base: crate::charter::bytes_of(&pattern.base), tail: pattern.tail() }
    });
    Charter {
        write: Some(vec!["/home/w".into()]),
        orders: [entries.into(), Vec::new()],
        old: vec!["/home/w/a/.git".into()],
        links_to_keep: vec!["/home/w/link".into()],
        contents: vec![("/home/.npmrc".into(), "clean".into()), ("/home/w/.env.test".into(), "git's".into())],
        ..Charter::default()
    }
}

#[test]
fn each_kind_of_place_looks_as_the_manual_says() {
    let judge = Judge::new(&charter()).unwrap();
    for (path, is_folder, sight) in [
        ("/etc/passwd", false, Sight::Real),
        ("/home", true, Sight::Empty),
        ("/home/.ssh/id", false, Sight::Absent),
        ("/home/.npmrc", false, Sight::Text("clean")),
        ("/home/w/a/.env", false, Sight::Mask("")),
        ("/home/w/A/.Env", false, Sight::Mask("")),
        ("/home/w/.env.te\u{17f}t", false, Sight::Mask("git's")),
        ("/home/w/.env.example", false, Sight::Real),
        ("/home/w/a/.git/config", false, Sight::Real),
    ] {
        assert_eq!(judge.sight(path.as_ref(), is_folder), sight, "{path}");
    }
}

#[test]
fn a_hidden_name_can_be_made_but_not_changed_and_a_read_only_one_neither() {
    let judge = Judge::new(&charter()).unwrap();
    for (path, rights) in [
        ("/home/w/file", [true, true, true]),
        ("/home/w/.env", [true, false, false]),
        ("/home/w/b/.git", [true, true, true]),
        ("/home/w/a/.git", [false, false, false]),
        ("/home/w/a/.GIT/config", [false, false, false]),
        ("/home/w/link", [true, true, false]),
        ("/home/w", [false, true, false]),
        ("/etc/new", [false, false, false]),
    ] {
        let given = [Judge::may_create, Judge::may_change, Judge::may_remove];
        assert_eq!(given.map(|may| may(&judge, path.as_ref(), false)), rights, "{path}");
    }
}

fn any_path() -> impl Strategy<Value = PathBuf> {
    prop::collection::vec(select(&NAMES[..]), 1..4)
        .prop_map(|names| format!("/home/w/{}", names.join("/")).into())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn remembering_folders_changes_no_verdict(paths in prop::collection::vec((any_path(), any::<bool>()), 30)) {
        let Judge { exact, .. } = Judge::new(&charter()).unwrap();
        for (path, is_folder) in paths {
            prop_assert_eq!(exact.verdict(&path, is_folder), exact.joined.verdict(&path, is_folder, Some(&exact.old)));
        }
    }

    /// The broker searches a folder only where the judge tells it to, so this is what makes a rename safe.
    #[test]
    fn every_fixed_place_in_a_movable_folder_is_named_or_searched_for(folder in any_path(), names in any_path()) {
        let judge = Judge::new(&charter()).unwrap();
        let mut path = folder.clone();
        prop_assume!(judge.may_remove(&folder, true));
        for name in names.iter().skip(3) {
            let is_searched = path.ancestors().take_while(|it| it.starts_with(&folder)).all(|it| judge.may_hide_inside(it));
            path.push(name);
            if judge.is_fixed(&path, true) {
                prop_assert!(is_searched || judge.named_inside(&folder).any(|it| fold(it) == fold(&path)));
                break;
            }
        }
    }
}
