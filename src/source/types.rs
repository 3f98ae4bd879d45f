//! Which type a column gets: the declared one, the one that a journal was served with, or the one that its cells tell.

use super::Reader;
use super::cells::{Decision, Evidence};
use crate::resolve::Need;
use crate::spec::Declared;
use crate::value::Type;

impl Reader<'_> {
    pub(super) fn declared(&self, key: &str) -> Option<&Declared> {
        self.source.reading.declared(key, &self.catalog.schema.keys)
    }

    /// For each column that is read.
    pub(super) fn decide(&self, evidence: &[Evidence]) -> Vec<Decision> {
        self.keys.iter().zip(evidence).map(|(key, evidence)| self.decide_one(key, evidence)).collect()
    }

    /// A journal keeps the type that it was served with, so that training sees the values that were served, but only
    /// while the logs' cells lose nothing by it. In an unbounded source no journaled row changes what the logs say, or
    /// one start of a server could come to another type than the one before it.
    fn decide_one(&self, key: &str, of_logs: &Evidence) -> Decision {
        let need = self.needs.columns[key];
        let all = of_logs.with_journals();
        let own = of_logs.decide(need, None);
        let follows_logs = |how: &Declared| {
            let widens = *own.how.ty() == Type::Int && *how.ty() == Type::Float && !need.has(Need::KEY);
            of_logs.values == 0 || *how == own.how || widens
        };
        // Where the cells can be read in more than one way, a server's choice holds.
        let suits_logs = |how: &Declared| match how.ty() {
            Type::Text if need.has(Need::TEXT) => true,
            Type::Time | Type::Date if own.undecided.is_some() || of_logs.may_be_versions() => true,
            _ => follows_logs(how),
        };
        let served = self.catalog.schema.get(key).and_then(|column| Declared::parse(column.served_as.as_ref()?).ok());
        let served = served.filter(|served| need.admits(served.ty()) && suits_logs(served));
        let given = self.declared(key).or(served.as_ref());
        let mut decision = all.decide(need, given);
        if self.catalog.is_unbounded {
            if given.is_none() && !follows_logs(&decision.how) {
                decision = own;
            }
            // Its types must hold for rows that are yet to come.
            decision.widen(all.values == 0 && given.is_none());
        }
        decision.keeps_text = self.keeps_text(key, &decision.how, &all);
        decision
    }

    /// Whether a text function reads a column whose values may not tell how they were written.
    fn keeps_text(&self, key: &str, how: &Declared, evidence: &Evidence) -> bool {
        let need = self.needs.columns[key];
        let schema = &self.catalog.schema;
        if matches!(how.ty(), Type::Text | Type::Null | Type::List(_)) {
            return false;
        }
        if self.source.reading.as_written.iter().any(|name| schema.keys.of(&name.text) == key) {
            return true;
        }
        // Unless it must be one, a column is found to be one of these only if every cell is written as its value is.
        let gives_text_back = !need.is_strict() && matches!(how, Declared::Plain(Type::Int | Type::Date));
        need.has(Need::TEXT)
            && self.declared(key).is_none()
            && (evidence.from_text || schema.stamped)
            && !gives_text_back
    }
}
