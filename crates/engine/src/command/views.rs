//! What is made of an output besides passing it on. Most outputs have neither of these.

use spawnkeep_protocol::session::Event;
use spawnkeep_protocol::{Failure, Size, Spec};

use super::display::Display;
use super::transcript::Transcript;
use crate::collector::Shared;

#[derive(Default)]
pub struct Views {
    pub transcript: Option<Box<Transcript>>,
    pub display: Option<Box<Display>>,
}

impl Views {
    /// The views that `spec` asks for, for stdout and for stderr.
    pub fn for_spec(spec: &Spec, collectors: &[Option<Shared>]) -> Result<[Self; 2], Failure> {
        let mut views = [Self::default(), Self::default()];
        views[0].display = spec.terminal.filter(|_| spec.screen).map(Display::new).transpose()?.map(Box::new);
        for (config, (stream, collector)) in
            spec.transcripts.iter().zip((0..=u8::MAX).zip(collectors).skip(spec.stdio.len()))
        {
            if let (Some(views), Some(collector)) = (Self::of(&mut views, config.fd), collector) {
                let transcript = Transcript::new(config, stream, collector.clone(), spec.terminal)?;
                views.transcript = Some(Box::new(transcript));
            }
        }
        Ok(views)
    }

    /// The entry of such a pair that belongs to a descriptor.
    pub fn of(pair: &mut [Self; 2], fd: u8) -> Option<&mut Self> {
        pair.get_mut(usize::from(fd).checked_sub(1)?)
    }

    pub fn push(&mut self, bytes: &[u8], events: &mut Vec<Event>) {
        self.transcript.iter_mut().for_each(|transcript| transcript.push(bytes, events));
        self.display.iter_mut().for_each(|display| display.push(bytes));
    }

    pub fn resize(&mut self, size: Size) {
        self.transcript.iter_mut().for_each(|transcript| transcript.resize(size));
        self.display.iter_mut().for_each(|display| display.resize(size));
    }
}
