//! One turn of messages. Each is judged as a posted row is.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::base::diagnostic::Result;
use crate::journal::{MessagePlace, Offsets, Reject, RejectsFile};
use crate::serve::events::{Candidate, candidates};
use crate::serve::posted::{PostedAs, Refusal, ValidatedPost};
use crate::serve::{Arrival, Receipt, Service};
use crate::source::format::{LONGEST_RECORD, jsonl};

/// A message that is no tombstone.
pub struct Delivery<'a> {
    pub source: usize,
    pub place: MessagePlace<'a>,
    pub arrival: Arrival,
    pub payload: &'a [u8],
}

/// The line that a message is, which is `number` in its turn.
fn as_line(payload: &[u8], number: u64) -> Result<Cow<'_, [u8]>, Refusal> {
    let refusal = |reason: &str, help: &str| Err(Refusal::new(number, reason.into(), help));
    let text = payload.strip_prefix("\u{feff}".as_bytes()).unwrap_or(payload).trim_ascii();
    match text {
        [] => refusal("the message is empty: expected a JSON object", ""),
        [0, ..] => refusal(
            "the message starts with a zero byte, as those of a schema registry do: expected a JSON object",
            "produce plain JSON, with no schema's id before it",
        ),
        _ if text.len() > LONGEST_RECORD => refusal("the message is past the limit of 16 MiB", ""),
        _ if memchr::memchr2(b'\n', b'\r', text).is_none() => Ok(text.into()),
        // Only in valid JSON is every line break mere space.
        _ => match jsonl::readable(text).map(|json| serde_json::from_str::<IgnoredAny>(&json)) {
            Ok(Ok(_)) => Ok(text.iter().map(|byte| if b"\n\r".contains(byte) { b' ' } else { *byte }).collect()),
            Ok(Err(error)) => refusal(&format!("not a JSON object: {error}"), "send one object in each message"),
            Err(reason) => refusal(&reason.to_string(), ""),
        },
    }
}

/// One source's messages of a turn.
struct Batch {
    source: usize,
    validated: ValidatedPost,
}

impl Service<'_> {
    /// Gives the first reason of each reject. `offsets` tells how far all is read after this turn.
    pub(super) fn consume(
        &self,
        deliveries: &[Delivery<'_>],
        offsets: impl FnOnce() -> Offsets,
        rejects_file: &mut RejectsFile,
    ) -> Result<Vec<String>> {
        let mut receipts = Vec::from_iter(self.deduplicators.iter().map(|_| Receipt::default()));
        let mut batches = Vec::new();
        for (source, receipt) in receipts.iter_mut().enumerate() {
            batches.extend(self.validate_messages(source, deliveries, receipt)?);
        }
        let mut rows: Vec<Candidate<'_>> = Vec::with_capacity(deliveries.len());
        for batch in &batches {
            for row in candidates(&self.deduplicators[batch.source], &batch.validated) {
                let delivery = &deliveries[row.line as usize];
                rows.push(row.delivered(delivery.arrival, delivery.place));
            }
        }
        rows.sort_by_key(|row| row.line);
        let sources = Vec::from_iter(rows.iter().map(|row| deliveries[row.line as usize].source));
        let mut rows = rows.into_iter();

        self.with_state(|state| {
            let mut journal = String::new();
            for run in sources.chunk_by(usize::eq) {
                let own_rows = rows.by_ref().take(run.len()).collect();
                self.ingest(state, run[0], own_rows, &mut receipts[run[0]], &mut journal)?;
            }
            for (dedup, receipt) in self.deduplicators.iter().zip(&mut receipts) {
                receipt.count_rejects();
                self.metrics.posted(dedup.name, receipt);
            }
            let refusals = receipts.iter().flat_map(|receipt| &receipt.rejects);
            let rejects =
                Vec::from_iter(refusals.map(|refusal| self.reject(&deliveries[refusal.line as usize], refusal)));
            if !rejects.is_empty() {
                rejects_file.append(&rejects)?;
                offsets().write(&mut journal);
            }
            self.record(state, &journal)?;
            Ok(rejects.iter().map(|reject| reject.reasons[0].clone()).collect())
        })
    }

    /// `None` if the source has no message in the turn. A row's line is its place among `deliveries`.
    fn validate_messages(
        &self,
        source: usize,
        deliveries: &[Delivery<'_>],
        receipt: &mut Receipt,
    ) -> Result<Option<Batch>> {
        let mut texts = Vec::new();
        for (number, delivery) in (0..).zip(deliveries).filter(|(_, delivery)| delivery.source == source) {
            match as_line(delivery.payload, number) {
                Ok(text) => texts.push((number, text)),
                Err(refusal) => receipt.rejects.push(refusal),
            }
        }
        if texts.is_empty() {
            return Ok(None);
        }
        let lines = Vec::from_iter(texts.iter().map(|(number, text)| (*number, &**text)));
        let mut validated = self.deduplicators[source].intake.validate(&lines, PostedAs::Event)?;
        receipt.note_validation(&mut validated);
        Ok(Some(Batch { source, validated }))
    }

    fn reject<'r>(&'r self, delivery: &Delivery<'r>, refusal: &'r Refusal) -> Reject<'r> {
        Reject {
            source: self.deduplicators[delivery.source].name,
            message: delivery.place,
            raw: String::from_utf8_lossy(delivery.payload),
            reasons: &refusal.reasons,
            help: &refusal.help,
            kept: refusal.kept,
            too_late: refusal.is_too_late,
        }
    }
}
