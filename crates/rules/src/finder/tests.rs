#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::fs;
use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use spawnkeep_protocol::Confine;

use super::*;

fn strings(words: &str) -> Vec<String> {
    words.split_whitespace().map(String::from).collect()
}

fn create(root: &Path, files: &str) {
    for file in files.split_whitespace().map(|name| root.join(name)) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
}

fn rules(root: &Path) -> Rules {
    let confine = Confine {
        write: Some(strings(".")),
        hide: strings("**/.env a/key"),
        read_only: strings("**/.git"),
        except: strings("**/.env/ open"),
        ..Confine::default()
    };
    Rules::resolve(&confine, root.to_str()).unwrap()
}

#[test]
fn it_reports_what_is_new_and_protected_but_not_a_save() {
    let root = tempfile::tempdir().unwrap();
    let root = &root.path().canonicalize().unwrap();
    create(root, ".env old/.git/config");
    let mut finder = Finder::new(rules(root)).unwrap();
    create(root, "new a/key b/.env/activate b/c/.env b/.git/config node_modules/.env");
    fs::rename(root.join("new"), root.join(".env")).unwrap();
    assert_eq!(finder.update().appeared, ["a/key", "b/.git", "b/c/.env"].map(|name| root.join(name)));
    let verdict = |name| finder.rules().verdict(&root.join(name), false);
    assert_eq!([verdict("old/.git/config"), verdict("b/.git/config")], [Verdict::ReadOnly, Verdict::Open]);
    create(root, "b/plain b/d/plain");
    assert_eq!(finder.update(), News::default());
}

#[test]
fn it_follows_no_link_that_a_command_could_have_made_and_trusts_no_marker() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [root, other] = &[0, 1].map(|index| folders[index].path().canonicalize().unwrap());
    create(other, ".env");
    create(root, "b/CACHEDIR.TAG b/pyvenv.cfg b/.env");
    symlink(other, root.join("open")).unwrap();
    let finder = Finder::new(rules(root)).unwrap();
    assert_eq!(
        Vec::from_iter(finder.found().keys().cloned()),
        ["b/.env", "open"].map(|name| root.join(name))
    );
}

#[test]
fn too_many_folders_fail_the_start() {
    let root = tempfile::tempdir().unwrap();
    create(root.path(), "a/x b/x node_modules/c/x");
    assert!(Finder::start(rules(root.path()), Watch::new(false), 3).is_ok());
    let failure = Finder::start(rules(root.path()), Watch::new(false), 2).err().unwrap();
    assert!(failure.message.contains("more than 2 folders"), "{}", failure.message);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 40, ..ProptestConfig::default() })]

    #[test]
    fn after_any_changes_it_knows_what_a_new_walk_finds(
        steps in prop::collection::vec((0..6, [0..10_usize, 0..10]), 1..40),
    ) {
        let names = strings("a b a/b b/a .env a/.env a/b/.env a/key b/.git node_modules");
        let root = tempfile::tempdir().unwrap();
        let mut finder = Finder::new(rules(root.path())).unwrap();
        for (action, places) in steps {
            let [one, other] = places.map(|index| root.path().join(&names[index]));
            let _ = match action {
                0 => fs::create_dir_all(one),
                1 => fs::write(one, ""),
                2 | 3 => fs::rename(one, other),
                4 => fs::remove_file(&one).or_else(|_| fs::remove_dir_all(&one)),
                _ => {
finder.update();
Ok(())
}
            };
        }
        finder.update();
        let fresh = Finder::new(rules(root.path())).unwrap();
        prop_assert_eq!(finder.found(), fresh.found());
    }
}
