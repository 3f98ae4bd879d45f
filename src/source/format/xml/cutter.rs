//! Finds the elements of an XML document that are its records.
//!
//! `quick-xml` fetches nothing and expands no entity, and a document that defines one is refused.

use std::io::{Read, Take};

use encoding_rs::Encoding;
use hashbrown::HashMap;
use quick_xml::events::Event;
use quick_xml::{Reader, Writer};

use crate::base::diagnostic::{Diagnostic, Result, Topic};
use crate::source::files::DataFile;
use crate::source::format::blocks::{LONGEST_RECORD, count_lines, unreadable};
use crate::source::format::jsonl::DEEPEST;
use crate::source::format::records::{self, Cutter, Records, Text};
use crate::spec::Reading;

/// With no `record`, so many elements are looked at for one to suggest.
const ELEMENTS_TO_SEE: u64 = 10_000;

struct XmlCutter {
    reader: Reader<Take<Text>>,
    buffer: Vec<u8>,
    name: String,
    /// The local name of a record's element.
    record: Option<String>,
    line: u64,
    depth: usize,
    has_records: bool,
    /// Whether any text or attribute stands outside the records, those of the root aside.
    has_other_values: bool,
    /// The first elements outside any record, by name.
    others: HashMap<String, Seen>,
    others_seen: u64,
}

struct Seen {
    count: u64,
    depth: usize,
}

/// The encoding that a document's first line names, if that is not UTF-8 or UTF-16.
fn declared_encoding(file: &DataFile) -> Result<Option<&'static Encoding>> {
    let mut reader = Reader::from_reader(std::io::BufReader::new(file.unpacked(file.stream()?)?.take(256)));
    let mut buffer = Vec::new();
    let Ok(Event::Decl(declaration)) = reader.read_event_into(&mut buffer) else { return Ok(None) };
    let label = declaration.encoding().and_then(Result::ok);
    Ok(label.and_then(|label| Encoding::for_label(label.as_bytes())).map(Encoding::output_encoding))
}

pub fn blocks(file: &DataFile, reading: &Reading) -> Result<impl Iterator<Item = Result<Records>> + Send + use<>> {
    let encoding = reading.encoding.map_or_else(|| declared_encoding(file), |stated| Ok(Some(stated)))?;
    let name = file.name();
    let record = reading.record.as_deref().and_then(|record| record.rsplit(':').next()).map(String::from);
    records::blocks(file, encoding, move |text| {
        let mut reader = Reader::from_reader(text.take(0));
        // A record with a bare `&` is a reject.
        reader.config_mut().allow_dangling_amp = true;
        reader.config_mut().trim_markup_names_in_closing_tags = true;
        let others = HashMap::new();
        XmlCutter {
            reader,
            buffer: Vec::new(),
            name,
            record,
            line: 1,
            depth: 0,
            has_records: false,
            has_other_values: false,
            others,
            others_seen: 0,
        }
    })
}

impl Cutter for XmlCutter {
    fn next_record(&mut self, out: &mut Vec<u8>) -> Result<Option<u64>> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let record = self.cut(&mut buffer, out);
        self.buffer = buffer;
        record
    }
}

impl XmlCutter {
    fn error(&self, problem: &str) -> Diagnostic {
        Diagnostic::new(format!("{}, line {}: {problem}", self.name, self.line))
    }

    fn cut(&mut self, buffer: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<Option<u64>> {
        // The line and the depth at which the record starts, once it has.
        let mut start = None;
        loop {
            if start.is_none() {
                self.reader.get_mut().set_limit(LONGEST_RECORD as u64);
            }
            buffer.clear();
            let read = self.reader.read_event_into(buffer);
            if self.reader.get_ref().limit() == 0 {
                self.line = start.map_or(self.line, |(line, _)| line);
                let error = self.error("the record is past the limit of 16 MiB");
                return Err(error
                    .help("`record` names the element of one row, and not the one around all rows")
                    .into());
            }
            let event = read.map_err(|error| self.malformed(error))?;
            match &event {
                Event::Start(element) | Event::Empty(element) if start.is_none() => {
                    let name = element.local_name().into_inner();
                    if self.record.as_ref().is_some_and(|record| record.eq_ignore_ascii_case(name)) {
                        start = Some((self.line, self.depth));
                        self.has_records = true;
                    } else {
                        self.has_other_values |= self.depth > 0 && element.attributes().next().is_some();
                        self.note_other(name)?;
                    }
                }
                Event::DocType(definitions) => self.refuse_entities(definitions)?,
                Event::Text(text) if self.depth == 0 && !text.trim().is_empty() => {
                    let found = crate::base::diagnostic::excerpt(text.trim());
                    return Err(self.error(&format!("expected an element of XML, found {found}")).into());
                }
                Event::Text(text) if start.is_none() => self.has_other_values |= !text.trim().is_empty(),
                Event::CData(_) if start.is_none() => self.has_other_values = true,
                Event::Eof => return self.finish().map(|()| None),
                _ => {}
            }
            self.depth = self.depth + usize::from(matches!(event, Event::Start(_)))
                - usize::from(matches!(event, Event::End(_)));
            if self.depth > DEEPEST {
                return Err(self.error(&format!("the XML is nested past the limit of {DEEPEST} deep")).into());
            }
            self.line += count_lines(event.as_bytes());
            let Some((line, depth)) = start else { continue };
            Writer::new(&mut *out).write_event(event).map_err(|error| unreadable(&self.name, &error))?;
            if self.depth == depth {
                return Ok(Some(line));
            }
        }
    }

    fn malformed(&self, error: quick_xml::Error) -> Diagnostic {
        match error {
            quick_xml::Error::Io(error) => unreadable(&self.name, &error),
            quick_xml::Error::Syntax(error) => self.error(&format!("the XML is cut short or malformed: {error}")),
            quick_xml::Error::Encoding(_) => {
                self.error("expected UTF-8 text").help("set the file's encoding, such as encoding = \"windows-1252\"")
            }
            error => self.error(&format!("the XML is malformed: {error}")),
        }
    }

    /// Defaults of attributes are refused too, since they would be missed.
    fn refuse_entities(&self, definitions: &str) -> Result<()> {
        let help = "expand it first, if you trust the file: xmllint --noent --dtdattr --dropdtd log.xml";
        if let Some((_, rest)) = definitions.split_once("<!ENTITY") {
            let name = rest.split_whitespace().find(|word| *word != "%").unwrap_or_default();
            let problem = format!("the document defines the entity {}", crate::base::diagnostic::excerpt(name));
            return Err(self.error(&problem).note("such an entity is never expanded or fetched").help(help).into());
        }
        let has_default = |list: &str| list.split('>').next().is_some_and(|list| list.contains(['"', '\'']));
        if definitions.split("<!ATTLIST").skip(1).any(has_default) {
            return Err(self
                .error("the document gives attributes defaults, which are not filled in")
                .help(help)
                .into());
        }
        Ok(())
    }

    fn note_other(&mut self, name: &str) -> Result<()> {
        if self.others_seen < ELEMENTS_TO_SEE {
            self.others_seen += 1;
            self.others.entry_ref(name).or_insert(Seen { count: 0, depth: self.depth }).count += 1;
        } else if self.record.is_none() {
            return Err(self.lacks_records().into());
        }
        Ok(())
    }

    fn finish(&self) -> Result<()> {
        if self.depth > 0 {
            let error = self.error("the XML is cut short: it ends inside an element");
            return Err(error.help("its export may have been broken off").into());
        }
        let is_empty = self.record.is_some() && !self.has_other_values;
        if self.has_records || is_empty { Ok(()) } else { Err(self.lacks_records().into()) }
    }

    /// Suggests the outermost element that repeats, and of those the commonest.
    fn lacks_records(&self) -> Diagnostic {
        let error = Diagnostic::new(match &self.record {
            Some(record) => format!("{} has no element `{record}`, which `record` names", self.name),
            None => format!("{} is XML, so `record` must name the element of a row", self.name),
        });
        let rank = |(name, seen): &(&String, &Seen)| {
            (
                seen.count == 1,
                seen.count == 1 && seen.depth == 0,
                seen.depth,
                std::cmp::Reverse(seen.count),
                (*name).clone(),
            )
        };
        let Some((name, _)) = self.others.iter().min_by_key(rank) else { return error };
        let line = format!("record = {}", toml::Value::from(name.as_str()));
        error.help(format!("it looks like {line}")).about(Topic::LacksOption(line))
    }
}
