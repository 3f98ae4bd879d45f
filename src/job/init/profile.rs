//! Reads all the columns of a log that has no spec, with the options that its files turn out to call for.

use super::columns::Measured;
use super::toml;
use crate::base::diagnostic::{Diagnostic, Error, Result, Topic};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::plan::Field;
use crate::resolve::{Need, Needs};
use crate::source::{Catalog, Reader, reads_as_number};
use crate::spec::sql::fold_case;
use crate::spec::{self, Spec};
use crate::time::Zone;
use crate::value::{Type, Value};

pub struct Profile {
    pub name: String,
    pub paths: Vec<String>,
    pub options: Vec<ReadingOption>,
    pub zone: Zone,
    pub rows: usize,
    pub columns: Vec<Measured>,
    /// The names of the columns that cannot be read.
    pub unfit: Vec<String>,
    /// Signs that its files are misread, which no option is known to mend.
    pub doubts: Vec<Diagnostic>,
    /// Whether every column was read with no warning.
    pub is_clean: bool,
}

#[derive(Clone)]
pub struct ReadingOption {
    /// As `key = value`.
    pub line: String,
    /// Why the files call for it, unless the user gave it.
    pub reason: Option<String>,
}

impl ReadingOption {
    /// From `KEY=VALUE`, where the value is TOML or else a string.
    pub fn given(setting: &str) -> ReadingOption {
        let (key, value) = setting.split_once('=').unwrap_or((setting, ""));
        let is_toml = super::parse(setting).is_ok() && !value.contains('\n');
        // A sheet may well be named for a year.
        let is_toml = is_toml && !(key.trim() == "sheet" && value.parse::<f64>().is_ok());
        let value = if is_toml { value.trim().into() } else { toml::string(value) };
        ReadingOption { line: format!("{} = {value}", key.trim()), reason: None }
    }

    fn found(line: &str, reason: &str) -> ReadingOption {
        let reason = reason.strip_suffix(&format!(": set {line}")).unwrap_or(reason);
        ReadingOption { line: line.into(), reason: Some(reason.into()) }
    }

    fn key(&self) -> &str {
        self.line.split(" = ").next().unwrap_or_default()
    }
}

/// Every row gets the same time, so the rows stay in the order of the files.
fn bare_spec(name: &str, paths: &[String], options: &[ReadingOption]) -> Result<Spec> {
    let options: String = options.iter().map(|option| format!("{}\n", option.line)).collect();
    let text = format!("[sources.{name}]\npath = {}\ntime = \"'2000-01-01T00:00Z'\"\n{options}", toml::list(paths));
    let mut errors = Vec::new();
    let spec = spec::read(&super::parse(&text)?, false, &mut errors);
    if errors.is_empty() { Ok(spec) } else { Err(Error(errors)) }
}

/// The options that would open a source, or read it better.
fn called_for(opened: &Result<Catalog>) -> Vec<ReadingOption> {
    let of_error = |error: &Diagnostic| match error.topic.as_deref()? {
        Topic::LacksOption(line) => Some(ReadingOption::found(line, &error.message)),
        _ => None,
    };
    match opened {
        Ok(catalog) => {
            let hints = catalog.schema.hints.iter();
            hints.filter_map(|hint| Some(ReadingOption::found(hint.line.as_ref()?, &hint.text))).collect()
        }
        Err(Error(errors)) => errors.iter().filter_map(of_error).collect(),
    }
}

impl Profile {
    pub fn read(
        name: String,
        paths: Vec<String>,
        mut options: Vec<ReadingOption>,
        meter: &dyn Meter,
    ) -> Result<Profile> {
        loop {
            let spec = bare_spec(&name, &paths, &options)?;
            let opened = Catalog::open(&spec.sources[0], "".as_ref());
            let is_new = |option: &ReadingOption| options.iter().all(|set| set.key() != option.key());
            if let Some(option) = called_for(&opened).into_iter().find(is_new) {
                options.push(option);
                continue;
            }
            let unplaced = |error| Diagnostic { places: Vec::new(), ..error };
            let catalog = opened.map_err(|Error(errors)| Error(errors.into_iter().map(unplaced).collect()))?;
            let profile = Profile::measure(&spec, &catalog, &options, meter)?;
            match profile.decimal_mark().filter(is_new) {
                Some(option) => options.push(option),
                None => return Ok(profile),
            }
        }
    }

    /// The `decimal` line that makes numbers of a column of text, if just one does and it spoils no other column.
    fn decimal_mark(&self) -> Option<ReadingOption> {
        let fits = |column: &Measured, mark| {
            let is_number = |value: Value| value.as_str().is_none_or(|text| reads_as_number(text, mark));
            column.values.ty == Type::Text && column.values.values().all(is_number)
        };
        let has_points = self.columns.iter().any(|column| column.values.ty == Type::Float);
        self.columns.iter().find_map(|column| {
            let mark = match (fits(column, b'.'), fits(column, b',')) {
                (true, false) => '.',
                (false, true) if !has_points => ',',
                _ => return None,
            };
            let reason = format!("`{}` holds numbers only with this decimal mark", column.name);
            Some(ReadingOption::found(&format!("decimal = \"{mark}\""), &reason))
        })
    }

    fn measure(spec: &Spec, catalog: &Catalog, options: &[ReadingOption], meter: &dyn Meter) -> Result<Profile> {
        let source = &spec.sources[0];
        let schema = &catalog.schema;
        let (unfit, fit): (Vec<_>, Vec<_>) = schema.columns.iter().partition(|column| !column.is_listed());
        let keys = || fit.iter().map(|column| schema.keys.of(&column.name));
        let needs = Needs {
            columns: keys().map(|key| (key, Need::default())).collect(),
            kept: keys().collect(),
            ..Needs::default()
        };
        let mut log = Reader::new(spec, 0, catalog, &needs.beyond(&Needs::default()), None).read(meter)?;
        log.error.take().map_or(Ok(()), Err)?;
        let measure = |name: &String| {
            let key = schema.keys.of(name);
            let read_as = log.types.iter().find(|(typed, how)| typed == name && how.is_declarable());
            let readings = log.time_readings.get(&key).cloned().unwrap_or_default();
            let values = log.data.fields[&Field::Column(key.clone())].load();
            let mut column = Measured::new(name, values, read_as.map(|(_, how)| how.to_string()), readings);
            column.is_declared = source.reading.declared(&key, &schema.keys).is_some();
            column
        };
        let columns = par_map(fit.iter().map(|column| &column.name), measure);
        let doubts = Vec::from_iter(schema.hints.iter().map(|hint| Diagnostic::new(&hint.text)));
        Ok(Profile {
            name: source.name.text.clone(),
            paths: source.paths.iter().map(|path| path.pattern.clone()).collect(),
            options: options.into(),
            zone: source.reading.zone,
            rows: log.data.rows,
            is_clean: log.warnings.is_empty() && unfit.is_empty() && doubts.is_empty(),
            columns,
            unfit: unfit.iter().map(|column| column.name.clone()).collect(),
            doubts,
        })
    }

    pub fn sets(&self, key: &str) -> bool {
        self.options.iter().any(|option| option.key() == key)
    }

    pub fn column(&self, name: &str) -> Option<&Measured> {
        self.columns.iter().find(|column| fold_case(&column.name) == fold_case(name))
    }

    pub fn listed(&self) -> String {
        self.columns.iter().take(30).map(|column| format!("`{}`", column.name)).collect::<Vec<_>>().join(", ")
    }
}
