//! A collector, as a JavaScript object. Every read is synchronous.

use napi::bindgen_prelude::{Buffer, ObjectFinalize};
use napi::{Env, Result};
use napi_derive::napi;
use spawnkeep_engine::collector::{Budget, Shared};

#[napi(object, object_from_js = false)]
pub struct Read {
    pub text: String,
    pub next_offset: f64,
    pub lossy: bool,
    pub spill_path: Option<String>,
}

#[napi(object, object_to_js = false)]
pub struct Cut {
    /// Half of this, and half of `lines`, goes to the head, and the rest to the tail.
    pub bytes: Option<u32>,
    pub lines: Option<u32>,
    pub whole_lines: Option<bool>,
    /// Ignores the mark.
    pub from_start: Option<bool>,
    /// Moves the mark to the end of the text.
    pub consume: Option<bool>,
}

#[napi(object, object_from_js = false)]
pub struct Snapshot {
    pub text: String,
    pub total_bytes: f64,
    pub omitted_bytes: f64,
    /// The offset at which the text ends.
    pub end: f64,
    pub spill_path: Option<String>,
}

#[napi(object, object_from_js = false)]
pub struct Piece {
    pub offset: f64,
    pub bytes: Buffer,
}

#[napi(custom_finalize)]
pub struct Reader {
    collector: Shared,
    /// The memory that the garbage collector has been told of.
    declared: i64,
}

#[napi]
impl Reader {
    #[napi(catch_unwind)]
    pub fn read_from(&self, offset: f64) -> Read {
        let collector = self.collector.lock();
        let read = collector.read_from(offset as u64);
        Read {
            text: read.text,
            next_offset: read.next_offset as f64,
            lossy: read.lossy,
            spill_path: collector.spill_path.clone(),
        }
    }

    /// The text since the mark. With `consume`, the mark moves to its end.
    #[napi(catch_unwind)]
    pub fn snapshot(&self, cut: Cut) -> Snapshot {
        let mut collector = self.collector.lock();
        let excerpt = collector.excerpt(Budget {
            bytes: cut.bytes.map(|n| n as usize),
            lines: cut.lines.map(|n| n as usize),
            whole_lines: cut.whole_lines == Some(true),
            from_start: cut.from_start == Some(true),
        });
        if cut.consume == Some(true) {
            collector.keep_start();
            collector.move_mark(excerpt.end);
        }
        Snapshot {
            text: excerpt.text,
            total_bytes: collector.total() as f64,
            omitted_bytes: excerpt.omitted as f64,
            end: excerpt.end as f64,
            spill_path: collector.spill_path.clone(),
        }
    }

    /// Moves the mark forward.
    #[napi(catch_unwind)]
    pub fn move_mark(&self, offset: f64) {
        let mut collector = self.collector.lock();
        collector.keep_start();
        collector.move_mark(offset as u64);
    }

    /// The raw bytes since the mark, or all that are in memory.
    #[napi(catch_unwind)]
    pub fn pieces(&self, from_start: bool) -> Vec<Piece> {
        let collector = self.collector.lock();
        let pieces = if from_start { collector.all_pieces() } else { collector.pieces().into() };
        drop(collector);
        pieces
            .into_iter()
            .map(|(offset, bytes)| Piece { offset: offset as f64, bytes: bytes.into() })
            .collect()
    }

    /// Asks for a `grew` event at the next change, and says whether the stream has already ended.
    #[napi(catch_unwind)]
    pub fn watch(&self) -> bool {
        let mut collector = self.collector.lock();
        collector.watch();
        collector.has_ended()
    }

    /// Tells the garbage collector what this holds. With `empty`, frees it first.
    #[napi(catch_unwind)]
    pub fn settle(&mut self, env: &Env, empty: bool) -> Result<()> {
        let mut collector = self.collector.lock();
        if empty {
            collector.free();
        }
        let change = collector.footprint() as i64 - self.declared;
        drop(collector);
        self.declared += change;
        if change == 0 { Ok(()) } else { env.adjust_external_memory(change).map(drop) }
    }
}

impl Reader {
    pub fn new(collector: Shared) -> Self {
        Self { collector, declared: 0 }
    }
}

impl ObjectFinalize for Reader {
    fn finalize(self, env: Env) -> Result<()> {
        // This fails only while the environment is being torn down, when it no longer matters.
        let _ = (self.declared != 0).then(|| env.adjust_external_memory(-self.declared));
        Ok(())
    }
}
