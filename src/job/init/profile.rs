//! Reads all the columns of a log that has no spec, and measures what the guesses go by.

use super::text::string;
use crate::base::diagnostic::{Diagnostic, Error, Result};
use crate::base::parallel::par_map;
use crate::base::progress::Meter;
use crate::plan::Field;
use crate::resolve::{Need, Needs};
use crate::source::{Catalog, Reader, reads_as_number};
use crate::spec::sql::fold_case;
use crate::spec::{self, Spec};
use crate::value::{Column, Type, Value, key};

pub struct Profile {
    pub name: String,
    pub paths: Vec<String>,
    /// The reading options that its files call for, each with the reason.
    pub options: Vec<(String, String)>,
    pub rows: usize,
    pub columns: Vec<Measured>,
    pub warnings: Vec<Diagnostic>,
}

pub struct Measured {
    pub name: String,
    pub values: Column,
    /// Its value for `types`, unless it has no values or is a list.
    pub declared: Option<String>,
    /// If it is text that mostly holds times: the `types` values that would read them.
    pub time_readings: Vec<String>,
    /// Counted only for ints, bools and strings.
    pub distinct: usize,
}

impl Measured {
    pub fn filled(&self) -> usize {
        self.values.len() - self.values.null_count()
    }
}

/// Every row gets the same time, so the rows stay in the order of the files.
fn bare_spec(name: &str, paths: &[String], options: &[(String, String)]) -> Result<Spec> {
    let paths: Vec<String> = paths.iter().map(|path| string(path)).collect();
    let options: String = options.iter().map(|(line, _)| format!("{line}\n")).collect();
    let text = format!("[sources.{name}]\npath = [{}]\ntime = \"'2000-01-01T00:00Z'\"\n{options}", paths.join(", "));
    let mut errors = Vec::new();
    let spec = spec::read(&super::parse(&text)?, false, &mut errors);
    if errors.is_empty() { Ok(spec) } else { Err(Error(errors)) }
}

impl Profile {
    /// Reads again with each option that the files turn out to call for.
    pub fn read(name: String, paths: &[&str], meter: &dyn Meter) -> Result<Profile> {
        let paths: Vec<String> = paths.iter().map(ToString::to_string).collect();
        let mut options: Vec<(String, String)> = Vec::new();
        loop {
            let spec = bare_spec(&name, &paths, &options)?;
            let unplaced = |error| Diagnostic { places: Vec::new(), notes: Vec::new(), ..error };
            let catalog = Catalog::open(&spec.sources[0], "".as_ref());
            let catalog = catalog.map_err(|Error(errors)| Error(errors.into_iter().map(unplaced).collect()))?;
            let is_new = |line: &String| options.iter().all(|(set, _)| set.split(' ').next() != line.split(' ').next());
            let mut hinted =
                catalog.schema.hints.iter().filter_map(|hint| Some((hint.line.clone()?, hint.text.clone())));
            if let Some(option) = hinted.find(|(line, _)| is_new(line)) {
                options.push(option);
                continue;
            }
            let profile = Profile::measure(&spec, &catalog, &options, meter)?;
            match profile.decimal_mark().filter(|(line, _)| is_new(line)) {
                Some(option) => options.push(option),
                None => return Ok(profile),
            }
        }
    }

    /// The `decimal` line that makes numbers of a column of text, if just one does and it spoils no other column.
    fn decimal_mark(&self) -> Option<(String, String)> {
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
            Some((
                format!("decimal = \"{mark}\""),
                format!("`{}` holds numbers only with this decimal mark", column.name),
            ))
        })
    }

    fn measure(spec: &Spec, catalog: &Catalog, options: &[(String, String)], meter: &dyn Meter) -> Result<Profile> {
        let fit = || catalog.schema.columns.iter().filter(|column| !column.unfit);
        let keys = || fit().map(|column| catalog.schema.keys.of(&column.name));
        let needs = Needs {
            columns: keys().map(|key| (key, Need::default())).collect(),
            kept: keys().collect(),
            ..Needs::default()
        }
        .beyond(&Needs::default());
        let mut log = Reader::new(spec, 0, catalog, &needs, None).read(meter)?;
        log.error.take().map_or(Ok(()), Err)?;
        let measure = |name: &String| {
            let values = log.data.fields[&Field::Column(catalog.schema.keys.of(name))].load();
            let declared = log
                .types
                .iter()
                .find(|(typed, how)| typed == name && how.is_declarable())
                .map(|(_, how)| how.to_string());
            Measured {
                name: name.clone(),
                declared,
                time_readings: log.time_readings.get(&catalog.schema.keys.of(name)).cloned().unwrap_or_default(),
                distinct: distinct(&values),
                values,
            }
        };
        let columns = par_map(fit().map(|column| &column.name), measure);
        let hints = catalog.schema.hints.iter().map(|hint| Diagnostic::new(&hint.text));
        let warnings = log.warnings.into_iter().chain(catalog.unfit_warning(&spec.sources[0])).chain(hints).collect();
        let name = &spec.sources[0].name.text;
        let paths = spec.sources[0].paths.iter().map(|path| path.pattern.clone());
        Ok(Profile {
            name: name.clone(),
            paths: paths.collect(),
            options: options.into(),
            rows: log.data.rows,
            columns,
            warnings,
        })
    }

    pub fn column(&self, name: &str) -> Option<&Measured> {
        self.columns.iter().find(|column| fold_case(&column.name) == fold_case(name))
    }

    pub fn listed(&self) -> String {
        self.columns.iter().take(30).map(|column| format!("`{}`", column.name)).collect::<Vec<_>>().join(", ")
    }
}

fn distinct(column: &Column) -> usize {
    if !matches!(column.ty, Type::Int | Type::Text | Type::Bool) {
        return 0;
    }
    let numbered = key::number_alone(std::slice::from_ref(column), column.len(), false);
    let mut seen = vec![false; numbered.count as usize];
    numbered
        .own
        .iter()
        .filter_map(|id| seen.get_mut(*id as usize).map(|seen| !std::mem::replace(seen, true)))
        .filter(|new| *new)
        .count()
}
