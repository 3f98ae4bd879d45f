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
        let mut decisions: Vec<Decision> = Vec::with_capacity(self.keys.len());
        for (key, evidence) in self.keys.iter().zip(evidence) {
            // The keys are sorted, so a list comes before its fields.
            let around = self.lists_around(key).map(|list| decisions[list].how.depth()).max().unwrap_or(0);
            let depth = self.least_depth(key).max(around);
            decisions.push(match evidence.stored_list() {
                Some(stored) if self.takes_as_stored(key, stored, depth) => {
                    Decision::new(Declared::Plain(stored.clone()))
                }
                Some(stored) => self.decide_list(key, evidence, depth.max(stored.depth())),
                None if depth > 0 => self.decide_list(key, evidence, depth),
                None => self.decide_one(key, evidence, self.needs.columns[key], self.declared(key)),
            });
        }
        decisions
    }

    /// The places among the keys of the lists that a column may be a field of, from the outermost in.
    pub(super) fn lists_around(&self, key: &str) -> impl Iterator<Item = usize> {
        self.catalog.schema.lists_around(key).filter_map(|list| self.keys.binary_search(list).ok())
    }

    /// How many lists, one within the other, the spec makes of a column.
    fn least_depth(&self, key: &str) -> usize {
        self.needs.columns[key].depth().max(self.declared(key).map_or(0, Declared::depth))
    }

    /// Whether the lists of a columnar file are read as the type that it gives them.
    fn takes_as_stored(&self, key: &str, stored: &Type, depth: usize) -> bool {
        let is_parsed = *stored.innermost() == Type::Text && self.needs.columns[key].of_items().is_strict();
        self.declared(key).is_none() && stored.depth() >= depth && !is_parsed
    }

    /// Its innermost items are typed as the cells of a column would be.
    fn decide_list(&self, key: &str, evidence: &Evidence, depth: usize) -> Decision {
        if let Some(declared) = self.declared(key).filter(|declared| declared.depth() == 0)
            && self.lists_around(key).next().is_none()
        {
            return self.decide_one(key, evidence, self.needs.columns[key], Some(declared));
        }
        let declared = self.declared(key).map(Declared::innermost).filter(|item| *item.ty() != Type::Unknown);
        let items = self.decide_one(key, &evidence.of_items(), self.needs.columns[key].of_items(), declared.as_ref());
        Decision { undecided: items.undecided, ..Decision::new(items.how.within_lists(depth)) }
    }

    /// A journal keeps the type that it was served with, so that training sees the values that were served, but only
    /// while the logs' cells lose nothing by it. In an unbounded source no journaled row changes what the logs say, or
    /// one start of a server could come to another type than the one before it.
    fn decide_one(&self, key: &str, of_logs: &Evidence, need: Need, declared: Option<&Declared>) -> Decision {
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
        let served = served.as_ref().map(Declared::innermost).filter(|served| *served.ty() != Type::Unknown);
        let served = served.filter(|served| need.admits(served.ty()) && suits_logs(served));
        let given = declared.or(served.as_ref());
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
