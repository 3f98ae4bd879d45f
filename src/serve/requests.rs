//! Requests for features.

use serde_json::json;

use super::posted::{PostedAs, Refusal};
use super::{Quota, Service, State};
use crate::base::diagnostic::{Result, counted};
use crate::base::progress::Silent;
use crate::journal::Entry;
use crate::plan::Field;
use crate::value::Value;

pub const GUARD: &str = "guard the expression with CASE or if(), or use TRY_CAST";

/// A line for each of some requests: its answer, or why it has none.
#[derive(Default)]
pub struct Answers {
    pub text: String,
    pub answered: usize,
}

/// A row's place in the reply is kept even when there is no room to say why it has no answer.
fn error_line(refusal: Refusal, quota: &mut Quota) -> serde_json::Value {
    match quota.admits(&refusal) {
        true => json!({ "error": refusal.reasons.join("; "), "line": refusal.line, "help": refusal.help }),
        false => json!({ "error": "left out", "line": refusal.line, "help": [] }),
    }
}

/// For a reply with no answer, in which no place needs keeping: one line stands for all the errors that were left out.
pub fn abridged(text: String, quota: &Quota) -> String {
    let Some(line) = quota.first_left_out else { return text };
    let listed: String = text.split_inclusive('\n').take(quota.listed).collect();
    let error = format!("from this line on, {} could not be answered", counted(quota.left_out, "more row"));
    format!("{listed}{}\n", json!({ "error": error, "line": line, "help": [], "left_out": quota.left_out }))
}

struct Question {
    line: u64,
    text: String,
    request_path: usize,
    /// The instant that its own time asks at.
    instant: Option<i64>,
    cells: Vec<Value>,
}

impl<'a> Service<'a> {
    /// One turn.
    pub fn answer(&self, lines: &[(u64, &[u8])], quota: &mut Quota) -> Result<Answers> {
        let mut questions = self.parse(lines)?;
        questions
            .sort_by_key(|question| question.as_ref().map_or_else(|refusal| refusal.line, |question| question.line));
        let answers = self.par_map(|state| {
            let (mut answers, mut journal) = (Answers::default(), String::new());
            for question in questions {
                let start = answers.text.len();
                match question.and_then(|question| self.ask(state, question, &mut answers.text, &mut journal)) {
                    Ok(()) => answers.answered += 1,
                    Err(refusal) => {
                        answers.text.truncate(start);
                        answers.text += &error_line(refusal, quota).to_string();
                    }
                }
                answers.text.push('\n');
            }
            self.journal.write(&journal).map(|()| answers)
        })?;
        self.metrics.asked(answers.answered, lines.len() - answers.answered);
        Ok(answers)
    }

    fn parse(&self, lines: &[(u64, &[u8])]) -> Result<Vec<Result<Question, Refusal>>> {
        let (mut questions, mut sorted) = (Vec::new(), vec![Vec::new(); self.doors.len()]);
        for line in lines {
            match self.model.request_path(*line) {
                Ok(request_path) => sorted[request_path].push(*line),
                Err(refusal) => questions.push(Err(refusal)),
            }
        }
        for (request_path, lines) in sorted.iter().enumerate().filter(|(_, lines)| !lines.is_empty()) {
            let way = &self.model.request_paths[request_path];
            let mut validated = self.model.intakes[way.source].validate(lines, PostedAs::Request)?;
            questions.extend(validated.refusals.drain(..).filter(|refusal| !refusal.kept).map(Err));
            let times = validated.column(&Field::Time).into_iter().flat_map(|times| times.values());
            for (((line, text), cells), time) in
                validated.lines.iter().zip(validated.rows(&self.doors[request_path].fields)).zip(times)
            {
                let instant =
                    time.word().map(|time| way.lead.map_or(time, |(lead, calendar)| lead.before(time, calendar)));
                questions.push(Ok(Question { line: *line, text: text.clone(), request_path, instant, cells }));
            }
        }
        Ok(questions)
    }

    fn ask(
        &self,
        state: &mut State<'a>,
        question: Question,
        out: &mut String,
        journal: &mut String,
    ) -> Result<(), Refusal> {
        let (Question { line, text, request_path, instant, mut cells }, start) = (question, out.len());
        let stamp = state.next_stamp(instant).map_err(|why| Refusal::new(line, why.into(), ""))?;
        let door = &self.doors[request_path];
        state.use_stamp(stamp);
        state.engine.advance(stamp, &Silent);
        door.set(&mut cells, &Field::Time, Some(stamp));
        let values = state.engine.ask(request_path, door.row(cells, door.serial(0), door.serial(0)));
        self.model.write_answer(values, out).map_err(|why| Refusal::new(line, why, GUARD))?;
        let name = self.model.names[request_path].as_str().into();
        Entry { stamp, name, row: &text, answer: Some(&out[start..]) }.write(journal);
        Ok(())
    }
}
