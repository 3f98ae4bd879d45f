//! What a server says of the rows that it takes and the answers that it gives.

use serde_json::{Value as Json, json};

use super::model::ColumnType;
use super::{Model, Options};
use crate::plan::Output;
use crate::{manifest, time};

fn column_schema(column: &ColumnType) -> Json {
    json!({ "name": column.name, "type": column.ty })
}

impl Model<'_> {
    pub(super) fn schema(&self, options: Options) -> Json {
        json!({
            "format": manifest::FORMAT,
            "replay": options.clock.is_none(),
            "max_delay_seconds": time::seconds(options.max_delay),
            "sources": Vec::from_iter((0..self.intakes.len()).map(|source| self.source_schema(source))),
            "requests": Vec::from_iter((0..self.request_paths.len()).map(|path| self.request_schema(path))),
            "answer": Vec::from_iter(self.plan.served().map(|output| self.output_schema(output))),
        })
    }

    fn source_schema(&self, source: usize) -> Json {
        let section = &self.spec.sources[source];
        json!({
            "name": section.name.text,
            "id": Vec::from_iter(section.id.iter().map(|name| &name.text)),
            "columns": Vec::from_iter(self.columns[source].iter().map(column_schema)),
        })
    }

    fn request_schema(&self, request_path: usize) -> Json {
        let source = self.request_paths[request_path].source;
        let reads = self.reads(request_path);
        let is_read = |column: &&ColumnType| reads.contains(&self.intakes[source].field(&column.name));
        json!({
            "stream": self.names[request_path],
            "source": self.spec.sources[source].name.text,
            "columns": Vec::from_iter(self.columns[source].iter().filter(is_read).map(column_schema)),
        })
    }

    fn output_schema(&self, output: &Output) -> Json {
        json!({ "name": output.name, "type": self.plan.graph[output.whole].ty.to_string(), "role": output.role.name() })
    }
}
