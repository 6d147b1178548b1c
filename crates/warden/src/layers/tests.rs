#![allow(clippy::unwrap_used, reason = "a test may panic")]

use std::fs;
use std::os::unix::fs::symlink;

use spawnkeep_protocol::Confine;

use super::*;

fn strings(words: &str) -> Vec<String> {
    words.split_whitespace().map(String::from).collect()
}

/// The layers in a folder with these files and `link>target`s, in which `tmp` is private.
fn layers(files: &str, confine: Confine) -> String {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    for entry in files.split_whitespace() {
        let (name, target) = entry.split_once('>').unwrap_or((entry, ""));
        let path = root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        if target.is_empty() { fs::write(path, "") } else { symlink(target, path) }.unwrap();
    }
    let finder = Finder::new(Rules::resolve(&confine, root.to_str()).unwrap()).unwrap();
    let private = root.join("tmp").canonicalize().into_iter().collect();
    let layers = choose(&finder, &Extras { private, ..Extras::default() });
    let describe = |it: &Layer| format!("{}:{:?}", it.path.strip_prefix(&root).unwrap().display(), it.cover);
    layers[1..].iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_place_that_is_like_its_folder_gets_no_mount() {
    let confine = Confine {
        write: Some(strings("w w/a w/r/x")),
        read_only: strings("w/r other"),
        hide: strings("w/h w/h/x absent"),
        ..Confine::default()
    };
    assert_eq!(layers("w/a/x w/r/x w/h/x other", confine), "w:Writable w/h:Mask w/r:ReadOnly");
}

#[test]
fn a_hidden_home_shows_what_is_given_back_even_through_a_link() {
    let confine = Confine {
        write: Some(strings("h/w")),
        hide: strings("h h/w/**/.env"),
        except: strings("h/w h/tool h/cache/known"),
        overlay: strings("h/cache h/cache/known h/absent"),
        contents: [("h/settings".into(), String::new())].into(),
        ..Confine::default()
    };
    assert_eq!(
        layers("h/w/a/.env h/big/tool/x h/tool>big/tool h/cache/known/x h/other>w", confine),
        "h:Mask h/absent:Blank h/big/tool:ReadOnly h/cache:Blank h/cache/known:Overlay h/settings:Text \
         h/tool:Link h/w:Writable h/w/a/.env:Mask"
    );
}

#[test]
fn a_private_folder_gets_back_only_what_is_named() {
    let confine = Confine {
        write: Some(strings("tmp/h/w")),
        hide: strings("tmp/h tmp/secret"),
        except: strings("tmp/h/w tmp/h/w/planted"),
        read_only: strings("tmp/*/.git"),
        ..Confine::default()
    };
    assert_eq!(
        layers("tmp/h/w/planted>../../other tmp/secret tmp/other/.git", confine),
        "tmp:Private tmp/h:Mask tmp/h/w:Writable"
    );
}

#[test]
fn a_link_that_matches_a_pattern_never_hides_its_target() {
    let confine =
        Confine { hide: strings("**/.env"), read_only: strings("**/.vscode"), ..Confine::default() };
    assert_eq!(
        layers(".env a/.env>../.env b/.env>../code code .vscode>shared shared/x", confine),
        ".env:Mask .vscode:Link a/.env:Link b/.env:Mask shared:ReadOnly"
    );
}

#[test]
fn what_a_default_gives_back_does_not_lift_a_firm_rule() {
    let firm = Confine { read_only: strings("h/w"), ..Confine::default() };
    let confine = Confine {
        write: Some(strings("h/w")),
        hide: strings("h"),
        except: strings("h/w"),
        firm: Some(Box::new(firm.clone())),
        ..firm
    };
    assert_eq!(layers("h/w/x", confine), "h:Mask h/w:ReadOnly");
}
