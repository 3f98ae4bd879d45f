//! Parquet as the `parquet` crate writes and reads it, where pyarrow cannot.

use std::fs::File;
use std::sync::Arc;

use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::data_type::{FixedLenByteArrayType, Int96, Int96Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::project::Project;

#[test]
fn our_statistics_are_those_of_the_library() {
    let log = "t,x,n,s\n2025-01-01,0.0,0,b\n2025-01-02,,,\n2025-01-03,2.5,-3,a\n";
    let spec = "sources.e = { path = 'e.csv', time = 't' }\n\
        matrix = { from = 'e', select = ['x', '-x AS minus', '-x * 0 AS zero', 'x + 1 AS more', 'n', 's'] }";
    let project = Project::new([("e.csv", log), ("spec.toml", spec)]);
    project.hash("m.parquet", &[]);
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(project.path("m.parquet")).unwrap()).unwrap();
    let ours = reader.metadata().clone();
    let mut writer = ArrowWriter::try_new(Vec::new(), reader.schema().clone(), None).unwrap();
    reader.build().unwrap().for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    let theirs = writer.close().unwrap();
    assert_eq!(ours.row_group(0).num_columns(), 7);
    for (ours, theirs) in ours.row_group(0).columns().iter().zip(theirs.row_group(0).columns()) {
        let name = ours.column_path();
        let [ours, theirs] = [ours, theirs].map(|chunk| chunk.statistics().unwrap());
        assert_eq!(ours.min_bytes_opt(), theirs.min_bytes_opt(), "{name}");
        assert_eq!(ours.max_bytes_opt(), theirs.max_bytes_opt(), "{name}");
        assert_eq!(ours.nan_count_opt(), theirs.nan_count_opt(), "{name}");
        assert_eq!(ours.null_count_opt(), theirs.null_count_opt(), "{name}");
    }
}

/// Avro's writer lays out lists in two levels, where others have three.
#[test]
fn an_old_list_keeps_its_uuids_and_far_times() {
    const JULIAN_DAY_OF_9999_12_31: u32 = 5_373_484;
    let schema = "message m {
        required int96 t;
        required group ids (LIST) { repeated fixed_len_byte_array(16) array (UUID); }
        required group ends (LIST) { repeated int96 array; }
    }";
    let spec = "sources.e = { path = 'e.parquet', time = 't' }\nmatrix = { from = 'e', select = ['ids', 'ends'] }";
    let project = Project::new([("spec.toml", spec)]);
    let file = File::create(project.path("e.parquet")).unwrap();
    let mut file =
        SerializedFileWriter::new(file, Arc::new(parse_message_type(schema).unwrap()), Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut times = group.next_column().unwrap().unwrap();
    let far = [Int96::from(vec![0, 0, JULIAN_DAY_OF_9999_12_31])];
    times.typed::<Int96Type>().write_batch(&far, None, None).unwrap();
    times.close().unwrap();
    let mut ids = group.next_column().unwrap().unwrap();
    let id = b"0123456789abcdef".to_vec().into();
    ids.typed::<FixedLenByteArrayType>().write_batch(&[id], Some(&[1]), Some(&[0])).unwrap();
    ids.close().unwrap();
    let mut ends = group.next_column().unwrap().unwrap();
    ends.typed::<Int96Type>().write_batch(&far, Some(&[1]), Some(&[0])).unwrap();
    ends.close().unwrap();
    group.close().unwrap();
    file.close().unwrap();

    let matrix = project.run(&["build", "spec.toml", "-o", "-"]).succeeded().stdout;
    assert_eq!(
        matrix.lines().nth(1).unwrap().replace('"', ""),
        "9999-12-31T00:00:00Z,[30313233-3435-3637-3839-616263646566],[9999-12-31T00:00:00Z]"
    );
}
