//! Generates `ts/protocol/wire.ts` from the types in this crate, and fails when that file is stale.

use std::{env, fs};

use ts_rs::{Config, TS};

use crate::engine::{
    Answer, Capabilities, Containment, Event, OutputFile, Port, Query, Question, Request, Screen, ScreenRow,
    Start, Transcribed,
};
use crate::named::{NamedTree, TreeAddress};
use crate::tree::{Cause, Exit, Process, TreeEvent};
use crate::{
    Collect, Confine, ConfineSupport, Domain, Environment, ErrorCode, Failure, Leftovers, Limits, Occupant,
    PrivateNetwork, Program, RefusedConnection, Size, Spec, Spill, Stdio, Transcript, TreeLimits, TreeUsage,
};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

const HEADER: &str = "// The messages that cross the addon's boundary as JSON.
// This file is generated from crates/protocol. Change the Rust, and then run `npm run generate`.
";

fn generate() -> String {
    let config = Config::new().with_large_int("number");
    macro_rules! declare {
        ($($name:ty),*) => {
            [$(format!("\n{}export {}\n", <$name>::docs().unwrap_or_default(), <$name>::decl(&config))),*].concat()
        };
    }
    let specs =
        declare!(Spec, Program, Environment, Limits, Stdio, Collect, Spill, Transcript, Size, Leftovers);
    let limits = declare!(TreeLimits, TreeUsage);
    let confine = declare!(Confine, Occupant, PrivateNetwork, Domain, ConfineSupport, RefusedConnection);
    let requests = declare!(Start, NamedTree, TreeAddress, Request, Cause, Question, Query);
    let replies = declare!(
        Event,
        TreeEvent,
        Answer,
        Exit,
        Process,
        Port,
        Screen,
        ScreenRow,
        OutputFile,
        Transcribed,
        Capabilities,
        Containment,
        Failure,
        ErrorCode
    );
    [HEADER, &specs, &limits, &confine, &requests, &replies]
        .concat()
        .lines()
        .map(|line| format!("{}\n", line.trim_end()))
        .collect()
}

#[test]
fn the_typescript_types_are_current() {
    let path = format!("{REPOSITORY}/ts/protocol/wire.ts");
    if env::var("npm_lifecycle_event").is_ok_and(|script| script == "generate") {
        fs::write(&path, generate()).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap();
    assert!(committed.lines().eq(generate().lines()), "{path} is stale: run `npm run generate`");
}

#[test]
fn the_manual_explains_every_error_code() {
    let manual = fs::read_to_string(format!("{REPOSITORY}/docs/api.md")).unwrap();
    let declaration = ErrorCode::inline(&Config::new());
    let codes: Vec<&str> = declaration.split('"').skip(1).step_by(2).collect();
    assert!(codes.contains(&"KEEPER_LOST"), "{declaration}");
    for code in codes {
        assert!(manual.contains(&format!("`{code}`")), "docs/api.md does not mention {code}");
    }
}
