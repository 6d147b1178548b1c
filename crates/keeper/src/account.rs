//! Looks up users.
//!
//! A static executable cannot load the C library's name services. So this reads `/etc/passwd` and
//! `/etc/group`, and for any other user (LDAP, systemd, macOS) asks the system's own tools.
//! That can be slow, so it is done in the command's own process, where a timeout can end it.

use std::process::{Command, Stdio};

/// A user of this machine.
#[derive(Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is named after its field of `passwd`")]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    /// Every group, the primary one included.
    pub groups: Vec<u32>,
    pub home: String,
}

impl Account {
    /// Finds the account with this name, or failing that this decimal id.
    pub fn find(user: &str) -> Option<Self> {
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        let in_files = cfg!(target_os = "linux")
            .then(|| Self::from_files(user, &read("/etc/passwd"), &read("/etc/group")));
        in_files.flatten().or_else(|| Self::from_tools(user))
    }

    fn from_files(user: &str, passwd: &str, group: &str) -> Option<Self> {
        let accounts = || passwd.lines().filter_map(Self::parse);
        let by_id = || accounts().find(|account| user.parse() == Ok(account.uid));
        let mut account = accounts().find(|account| account.name == user).or_else(by_id)?;
        for line in group.lines() {
            if let [_, _, gid, members] = line.split(':').collect::<Vec<_>>()[..]
                && members.split(',').any(|member| member == account.name)
                && let Ok(gid) = gid.parse()
                && !account.groups.contains(&gid)
            {
                account.groups.push(gid);
            }
        }
        Some(account)
    }

    fn from_tools(user: &str) -> Option<Self> {
        let lookup =
            if cfg!(target_os = "linux") { ["/usr/bin/getent", "passwd"] } else { ["/usr/bin/id", "-P"] };
        let mut account = Self::parse(ask(lookup, user)?.lines().next()?)?;
        let groups = ask(["/usr/bin/id", "-G"], &account.name)?;
        account.groups =
            groups.split_ascii_whitespace().map(|gid| gid.parse().ok()).collect::<Option<_>>()?;
        Some(account)
    }

    /// One line of `passwd`. macOS has more fields, but also ends with the home and the shell.
    fn parse(line: &str) -> Option<Self> {
        let [name, _, uid, gid, _, .., home, _] = line.split(':').collect::<Vec<_>>()[..] else {
            return None;
        };
        let (uid, gid) = (uid.parse().ok()?, gid.parse().ok()?);
        Some(Self { name: name.into(), uid, gid, groups: vec![gid], home: home.into() })
    }
}

fn ask([tool, option]: [&str; 2], user: &str) -> Option<String> {
    let output = Command::new(tool).args([option, "--", user]).stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWD: &str = "# note\n+::::::\napp:x:1000:100:App:/srv/app:/bin/sh\n";
    const GROUP: &str = "users:x:100:app\ndocker:x:999:other,app\nwheel:x:10:apps\n";

    #[test]
    fn the_files_give_an_account_and_exactly_its_groups() {
        let app = Account {
            name: "app".into(),
            uid: 1000,
            gid: 100,
            groups: vec![100, 999],
            home: "/srv/app".into(),
        };
        assert_eq!(Account::from_files("app", PASSWD, GROUP).as_ref(), Some(&app));
        assert_eq!(Account::from_files("1000", PASSWD, GROUP), Some(app));
        assert_eq!(Account::from_files("+", PASSWD, GROUP), None);
    }

    #[test]
    fn the_tools_know_root_and_take_a_dash_as_a_name() {
        assert_eq!(Account::from_tools("root").map(|root| root.uid), Some(0));
        assert_eq!(Account::from_tools("--help"), None);
    }
}
