//! Takes typed values out of one TOML table. A mistake is recorded and reading goes on, so one run finds them all.

use std::cell::RefCell;

use super::document::{Content, Entry, Node};
use super::sql::{self, Expr, Item, Name, Selected};
use super::{At, When};
use crate::base::diagnostic::{Diagnostic, Span};
use crate::time::duration::Duration;
use crate::time::{Zone, iso};

pub struct Section<'a> {
    /// `features.card`.
    pub title: String,
    pub span: Span,
    entries: &'a [Entry],
    /// The keys asked for so far: all others are unknown.
    known: RefCell<Vec<&'static str>>,
    missing: RefCell<Vec<(&'static str, &'static str)>>,
    errors: &'a RefCell<Vec<Diagnostic>>,
}

impl<'a> Section<'a> {
    pub fn new(title: String, span: &Span, node: &'a Node, errors: &'a RefCell<Vec<Diagnostic>>) -> Section<'a> {
        let mut section = Section {
            title,
            span: span.clone(),
            entries: &[],
            known: RefCell::default(),
            missing: RefCell::default(),
            errors,
        };
        match &node.content {
            Content::Table(entries) => section.entries = entries,
            _ => {
                let error = Diagnostic::new(format!("`{}` must be a table", section.title));
                section.error(error.at(span, format!("expected a table, found {}", node.describe())));
            }
        }
        section
    }

    pub fn error(&self, error: Diagnostic) {
        self.errors.borrow_mut().push(error);
    }

    pub fn wrong<T>(&self, node: &Node, expected: &str) -> Option<T> {
        let error = Diagnostic::new(format!("expected {expected} in `{}`, found {}", self.title, node.describe()));
        self.error(error.at(&node.span, format!("expected {expected}")));
        None
    }

    fn entry(&self, key: &'static str) -> Option<&'a Entry> {
        self.known.borrow_mut().push(key);
        self.entries.iter().find(|entry| entry.key == key)
    }

    pub fn get(&self, key: &'static str) -> Option<&'a Node> {
        self.entry(key).map(|entry| &entry.node)
    }

    /// Reports the key if it is absent, with an example of its value.
    pub fn require(&self, key: &'static str, example: &'static str) -> &Self {
        if self.get(key).is_none() {
            self.missing.borrow_mut().push((key, example));
        }
        self
    }

    pub fn child(&self, key: &'static str) -> Option<Section<'a>> {
        self.entry(key).map(|entry| self.enter(entry))
    }

    /// A list of tables.
    pub fn children(&self, key: &'static str) -> Vec<Section<'a>> {
        self.list(key)
            .iter()
            .map(|node| Section::new(format!("{}.{key}", self.title), &node.span, node, self.errors))
            .collect()
    }

    pub fn enter(&self, entry: &'a Entry) -> Section<'a> {
        let title = if self.title.is_empty() { entry.key.clone() } else { format!("{}.{}", self.title, entry.key) };
        Section::new(title, &entry.key_span, &entry.node, self.errors)
    }

    /// The entries of a table whose keys are the user's own names.
    pub fn named(&self, key: &'static str) -> Vec<(Name, Section<'a>)> {
        let Some(table) = self.child(key) else { return Vec::new() };
        let name = |entry: &Entry| Name { text: entry.key.clone(), span: entry.key_span.clone() };
        table.entries.iter().map(|entry| (name(entry), table.enter(entry))).collect()
    }

    /// The entries of a table whose keys are columns. `types.actor.id` names the nested field `actor.id`.
    pub fn by_column(&self, key: &'static str) -> Vec<(Name, &'a Node)> {
        fn flatten<'a>(entries: &'a [Entry], prefix: &str, out: &mut Vec<(Name, &'a Node)>) {
            for entry in entries {
                let text = format!("{prefix}{}", entry.key);
                match &entry.node.content {
                    Content::Table(inner) => flatten(inner, &format!("{text}."), out),
                    _ => out.push((Name { text, span: entry.key_span.clone() }, &entry.node)),
                }
            }
        }
        let mut out = Vec::new();
        flatten(self.child(key).map_or(&[], |table| table.entries), "", &mut out);
        out
    }

    pub fn text_of(&self, node: &'a Node) -> Option<&'a str> {
        if let Content::Text(text) = &node.content { Some(text) } else { self.wrong(node, "a string") }
    }

    /// Reads a string with `read`, whose error says what was expected.
    pub fn parse<T>(&self, node: &'a Node, what: &str, read: impl Fn(&str) -> Result<T, String>) -> Option<At<T>> {
        let Content::Text(text) = &node.content else { return self.wrong(node, &format!("{what} in quotes")) };
        let report = |expected| self.error(Diagnostic::new(format!("`{text}` is not {what}")).at(&node.span, expected));
        read(text).map(|value| At { value, span: node.span.clone() }).map_err(report).ok()
    }

    pub fn choice<T: Copy>(&self, key: &'static str, options: &[(&str, T)]) -> Option<T> {
        let node = self.get(key)?;
        let text = self.text_of(node)?;
        let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, value)| *value);
        if found.is_none() {
            let names: Vec<&str> = options.iter().map(|(name, _)| *name).collect();
            let error = Diagnostic::new(format!("`{key}` cannot be `{text}`"));
            self.error(error.at(&node.span, format!("expected one of: {}", names.join(", "))));
        }
        found
    }

    pub fn flag(&self, key: &'static str) -> Option<At<bool>> {
        let node = self.get(key)?;
        let Content::Bool(value) = node.content else { return self.wrong(node, "true or false") };
        Some(At { value, span: node.span.clone() })
    }

    pub fn duration(&self, key: &'static str) -> Option<At<Duration>> {
        let node = self.get(key)?;
        // A wrong duration still counts as stated, so that nothing asks for it again.
        self.parse(node, "a duration", Duration::parse)
            .or(Some(At { value: Duration::default(), span: node.span.clone() }))
    }

    pub fn when(&self, key: &'static str) -> Option<At<When>> {
        let expected = || "expected a date or time such as 2025-03-14 or 2025-03-14T10:00:00Z".to_string();
        self.parse(self.get(key)?, "a time", |text| iso::parse(text.as_bytes()).map(When).ok_or_else(expected))
    }

    pub fn zone(&self) -> Option<Zone> {
        let node = self.get("timezone")?;
        let text = self.text_of(node)?;
        let zone = text.parse().ok();
        if zone.is_none() {
            let error = Diagnostic::new(format!("unknown time zone `{text}`"));
            let error = error.at(&node.span, "expected an IANA name such as America/New_York");
            self.error(match Zone::meant_by(text) {
                Some(name) => error.help(format!("did you mean `{name}`?")),
                None => error.help("a zone is named for its largest city, as Asia/Kolkata and America/Los_Angeles are"),
            });
        }
        zone
    }

    /// A list, where one value means a list of one.
    pub fn list(&self, key: &'static str) -> &'a [Node] {
        self.get(key).map_or(&[], Node::items)
    }

    pub fn name_of(&self, node: &'a Node) -> Option<Name> {
        let text = self.text_of(node)?.trim();
        let text = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text);
        Some(Name { text: text.into(), span: node.span.clone() })
    }

    pub fn name(&self, key: &'static str) -> Option<Name> {
        self.name_of(self.get(key)?)
    }

    pub fn names(&self, key: &'static str) -> Vec<Name> {
        self.list(key).iter().filter_map(|node| self.name_of(node)).collect()
    }

    pub fn expr_of(&self, node: &'a Node) -> Expr {
        let parse = |text| sql::parse_expression(text, &node.span).map_err(|error| self.error(error)).ok();
        self.text_of(node).and_then(parse).unwrap_or_else(|| Expr::broken(&node.span))
    }

    pub fn expr(&self, key: &'static str) -> Option<Expr> {
        self.get(key).map(|node| self.expr_of(node))
    }

    pub fn items(&self, key: &'static str) -> Vec<Item> {
        let item = |node: &'a Node| {
            let text = self.text_of(node)?;
            Some(sql::parse_items(text, &node.span).unwrap_or_else(|error| {
                self.error(error);
                // Keeping the name of an entry that did not parse spares its readers an error each.
                let alias = match text.split_whitespace().collect::<Vec<_>>()[..] {
                    [.., word, name] if word.eq_ignore_ascii_case("as") => {
                        Some(Name { text: name.into(), span: node.span.clone() })
                    }
                    _ => None,
                };
                vec![Item { what: Selected::Expr(Expr::broken(&node.span)), alias, span: node.span.clone() }]
            }))
        };
        self.list(key).iter().filter_map(item).flatten().collect()
    }

    /// Reports the keys that nothing asked for, and the required ones that are absent. Tells whether there were none.
    pub fn finish(&self) -> bool {
        let mut known = self.known.take();
        known.sort_unstable();
        known.dedup();
        let place =
            if self.title.is_empty() { "at the top of the spec".into() } else { format!("in `{}`", self.title) };
        let mut missing = self.missing.take();
        let mut sound = missing.is_empty();
        for entry in self.entries.iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            let error = Diagnostic::new(format!("unknown key `{}` {place}", entry.key));
            let error = error.at(&entry.key_span, "not a key that can stand here").suggest(&entry.key, &known);
            missing.retain(|(key, _)| !error.help.iter().any(|help| help.contains(&format!("`{key}`"))));
            self.error(error);
            sound = false;
        }
        for (key, example) in missing {
            let error =
                Diagnostic::new(format!("`{key}` is missing {place}")).at(&self.span, format!("expected `{key}` here"));
            self.error(error.help(format!("add a line such as: {key} = {example}")));
        }
        sound
    }
}
