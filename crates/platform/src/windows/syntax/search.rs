//! Which files a program's name may mean, in the order in which they are tried.

/// The kinds of file that can be started. `PATHEXT` also lists kinds that only a shell opens, such as `.JS`.
const STARTABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// Where to look for a program.
#[derive(Debug, Clone, Copy)]
pub struct Search<'a> {
    /// The value of `PATH`.
    pub path: &'a str,
    /// Whose rules apply.
    pub rules: Rules<'a>,
}

/// The two sets of rules for a search.
#[derive(Debug, Clone, Copy)]
pub enum Rules<'a> {
    /// spawnkeep's. A bare name never means a file in the working directory, which may be a
    /// repository that nobody has read yet.
    Own {
        /// The value of `PATHEXT`.
        extensions: Option<&'a str>,
    },
    /// Those of Node's `child_process`, which adds only `.com` and `.exe`.
    Node {
        /// Whether the working directory comes first, as it does unless `NoDefaultCurrentDirectoryInExePath` is set.
        working_directory: bool,
    },
}

impl Search<'_> {
    /// The paths to try for `name`. One that is relative is relative to the command's directory.
    pub fn candidates(&self, name: &str) -> Vec<String> {
        let file_name = name.rsplit(['\\', '/', ':']).next().unwrap_or(name);
        let has_extension = file_name.trim_end_matches('.').contains('.');
        // npm installs a shell script called `npm` beside `npm.cmd`, and Windows cannot start that.
        let endings: Vec<&str> = has_extension.then_some("").into_iter().chain(self.extensions()).collect();
        let stems = if has_directory(name) {
            vec![name.to_owned()]
        } else {
            let within = |directory: String| match directory.ends_with(['\\', '/']) {
                true => format!("{directory}{name}"),
                false => format!("{directory}\\{name}"),
            };
            self.directories().into_iter().map(within).collect()
        };
        stems.iter().flat_map(|stem| endings.iter().map(move |ending| format!("{stem}{ending}"))).collect()
    }

    fn extensions(&self) -> Vec<&'static str> {
        let startable =
            |listed: &str| STARTABLE.into_iter().find(|known| known.eq_ignore_ascii_case(listed.trim()));
        match self.rules {
            Rules::Node { .. } => vec![".com", ".exe"],
            Rules::Own { extensions: None | Some("") } => STARTABLE.to_vec(),
            Rules::Own { extensions: Some(list) } => list.split(';').filter_map(startable).collect(),
        }
    }

    fn directories(&self) -> Vec<String> {
        // Quotes are no part of an entry, and a semicolon between them does not end it.
        let mut in_quotes = false;
        let entries = self.path.split(|character| {
            in_quotes ^= character == '"';
            character == ';' && !in_quotes
        });
        let entries = entries.map(|entry| entry.replace('"', "")).filter(|entry| !entry.is_empty());
        match self.rules {
            Rules::Own { .. } => entries.filter(|entry| is_absolute(entry)).collect(),
            Rules::Node { working_directory } => {
                working_directory.then(|| ".".into()).into_iter().chain(entries).collect()
            }
        }
    }
}

/// Whether `name` says where the file is, so that `PATH` plays no part.
pub fn has_directory(name: &str) -> bool {
    name.contains(['\\', '/', ':'])
}

/// Whether `path` means the same in every working directory.
pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'\\' | b'/', b'\\' | b'/', ..] | [_, b':', b'\\' | b'/', ..])
}

#[cfg(test)]
mod tests {
    use proptest::proptest;

    use super::*;

    fn own(name: &str, path: &str, extensions: Option<&str>) -> Vec<String> {
        Search { path, rules: Rules::Own { extensions } }.candidates(name)
    }

    #[test]
    fn each_directory_is_tried_with_every_extension_before_the_next() {
        assert_eq!(
            own("npm", r#"C:\a;;"D:\b;c\";.;bin"#, Some(".CMD;.JS;.EXE")),
            [r"C:\a\npm.cmd", r"C:\a\npm.exe", r"D:\b;c\npm.cmd", r"D:\b;c\npm.exe"]
        );
        assert_eq!(own("a", r"\\host\share", None).len(), STARTABLE.len());
    }

    #[test]
    fn a_name_with_an_extension_is_first_tried_as_it_is() {
        assert_eq!(own("python3.12", r"C:\a", Some(".EXE")), [r"C:\a\python3.12", r"C:\a\python3.12.exe"]);
        assert_eq!(own(r"v1.2\tool", r"C:\a", Some(".EXE")), [r"v1.2\tool.exe"]);
    }

    #[test]
    fn node_looks_in_the_working_directory_and_for_no_batch_file() {
        let node = |working_directory| {
            Search { path: "bin", rules: Rules::Node { working_directory } }.candidates("a")
        };
        assert_eq!(node(true), [r".\a.com", r".\a.exe", r"bin\a.com", r"bin\a.exe"]);
        assert_eq!(node(false), [r"bin\a.com", r"bin\a.exe"]);
    }

    proptest! {
        #![proptest_config(super::super::seeded())]

        #[test]
        fn a_bare_name_never_means_the_working_directory(name in "[a. ]{1,5}", path in r#"(C:|[a.;"\\/]){0,12}"#) {
            for candidate in own(&name, &path, None) {
                let on_a_drive = candidate.get(1..3).is_some_and(|root| root == ":\\" || root == ":/");
                assert!(on_a_drive || candidate.replace('/', "\\").starts_with(r"\\"), "{candidate}");
            }
        }
    }
}
