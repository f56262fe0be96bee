use std::sync::Arc;

use arrow_array::{
    builder::{Int32Builder, MapBuilder, StringBuilder},
    types::{Float16Type, Float32Type, Float64Type, Int8Type, Int32Type, UInt8Type},
    *,
};
use half::f16;
use parquet::{
    arrow::ArrowWriter,
    basic::Compression,
    data_type::{FloatType, Int96, Int96Type},
    file::{metadata::KeyValue, properties::WriterProperties, writer::SerializedFileWriter},
    schema::parser::parse_message_type,
};
use sheaf_core::PointId;
use sheaf_formats::{Options, edges::EdgeReader, id_of_text};

use crate::{read_with, refused, row, rows};

fn write(columns: Vec<(&str, ArrayRef)>, codec: Compression, pandas: Option<&str>) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let pairs = pandas.map(|text| vec![KeyValue::new("pandas".into(), text.to_owned())]);
    let properties = WriterProperties::builder()
        .set_compression(codec)
        .set_max_row_group_row_count(Some(3))
        .set_key_value_metadata(pairs);
    let properties = Some(properties.build());
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn table(columns: Vec<(&str, ArrayRef)>) -> Vec<u8> {
    write(columns, Compression::UNCOMPRESSED, None)
}

fn items<T: Copy>(vectors: &[Vec<T>]) -> impl Iterator<Item = Option<Vec<Option<T>>>> {
    let items = |vector: &Vec<T>| Some(vector.iter().copied().map(Some).collect());
    vectors.iter().map(items)
}

fn list<T: ArrowPrimitiveType>(vectors: &[Vec<T::Native>]) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<T, _, _>(items(vectors)))
}

pub fn of_vectors(vectors: &[Vec<f32>]) -> Vec<u8> {
    table(vec![("vector", list::<Float32Type>(vectors))])
}

/// A file of one row, with this column beside its vector.
fn beside(name: &str, column: ArrayRef) -> Vec<u8> {
    let vector = list::<Float32Type>(&[vec![1.0]]);
    table(vec![("vector", vector), (name, column)])
}

#[test]
fn every_kind_of_list_reads_under_every_compression() {
    let floats = [vec![1.0, 2.0], vec![3.0, 4.0]];
    let halves = floats
        .clone()
        .map(|v| v.into_iter().map(f16::from_f32).collect());
    let columns: [ArrayRef; 8] = [
        list::<Float32Type>(&floats),
        Arc::new(LargeListArray::from_iter_primitive::<Float32Type, _, _>(
            items(&floats),
        )),
        Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(items(&floats), 2)),
        list::<Float16Type>(&halves),
        list::<Float64Type>(&[vec![1.0, 2.0], vec![3.0, 4.0]]),
        list::<Int8Type>(&[vec![1, 2], vec![3, 4]]),
        list::<UInt8Type>(&[vec![1, 2], vec![3, 4]]),
        Arc::new(StringArray::from(vec!["[1, 2]", "[3, 4]"])),
    ];
    let expected = [row(7, &floats[0], ""), row(9, &floats[1], "")];
    for column in columns {
        for codec in [
            Compression::UNCOMPRESSED,
            Compression::SNAPPY,
            Compression::GZIP(Default::default()),
            Compression::BROTLI(Default::default()),
            Compression::ZSTD(Default::default()),
            Compression::LZ4,
            Compression::LZ4_RAW,
        ] {
            let ids: ArrayRef = Arc::new(Int64Array::from(vec![7, 9]));
            let bytes = write(vec![("id", ids), ("x", column.clone())], codec, None);
            assert_eq!(rows("a.parquet", bytes), expected);
        }
    }
}

#[test]
fn a_vector_may_have_a_number_to_a_column() {
    let bytes = table(vec![
        ("0", Arc::new(Float64Array::from(vec![0.5]))),
        ("1", Arc::new(Int32Array::from(vec![2]))),
    ]);
    assert_eq!(rows("a.parquet", bytes), [row(None, &[0.5, 2.0], "")]);
}

fn object() -> ArrayRef {
    let member: ArrayRef = Arc::new(BooleanArray::from(vec![true]));
    Arc::new(StructArray::try_from(vec![("b", member)]).unwrap())
}

#[test]
fn other_columns_become_json() {
    let mut map = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    map.keys().append_value(1);
    map.values().append_null();
    map.append(true).unwrap();
    let cents = Decimal128Array::from(vec![-1_050]).with_precision_and_scale(9, 2);
    let time = TimestampMillisecondArray::from(vec![86_400_500]);
    let cases: [(ArrayRef, &str); 13] = [
        (
            Arc::new(UInt64Array::from(vec![u64::MAX])),
            "18446744073709551615",
        ),
        (Arc::new(Float32Array::from(vec![0.1])), "0.1"),
        (Arc::new(Float64Array::from(vec![f64::NAN])), "null"),
        (Arc::new(cents.unwrap()), "-10.50"),
        (
            Arc::new(LargeStringArray::from(vec!["é\"\n"])),
            r#""é\"\n""#,
        ),
        (
            Arc::new(DictionaryArray::<Int32Type>::from_iter(["x"])),
            r#""x""#,
        ),
        (
            Arc::new(BinaryArray::from_vec(vec![b"\xff\0"])),
            r#""/wA=""#,
        ),
        (Arc::new(Date32Array::from(vec![1])), r#""1970-01-02""#),
        (Arc::new(time.clone()), r#""1970-01-02T00:00:00.500""#),
        (
            Arc::new(time.with_timezone("+02:00")),
            r#""1970-01-02T00:00:00.500Z""#,
        ),
        (list::<Int32Type>(&[vec![1, 2]]), "[1,2]"),
        (object(), r#"{"b":true}"#),
        (Arc::new(map.finish()), r#"{"1":null}"#),
    ];
    for (column, value) in cases {
        let payload = rows("a.parquet", beside("a", column)).remove(0).payload;
        assert_eq!(payload, format!(r#"{{"a":{value}}}"#));
    }
    let null = beside("a", Arc::new(Int32Array::from(vec![None])));
    assert_eq!(rows("a.parquet", null)[0].payload, "");
    let whole = beside("payload", object());
    assert_eq!(rows("a.parquet", whole)[0].payload, r#"{"b":true}"#);
}

#[test]
fn a_timestamp_of_spark_may_be_in_the_year_9999() {
    let schema = "message m { repeated float vector; required group a { required int96 b; } }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let vector = column.typed::<FloatType>();
    vector.write_batch(&[1.0], Some(&[1]), Some(&[0])).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // Nanoseconds, and a Julian day.
    let time = Int96::from(vec![1_000, 0, 5_373_484]);
    column
        .typed::<Int96Type>()
        .write_batch(&[time], None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    let expected = row(None, &[1.0], r#"{"a":{"b":"9999-12-31T00:00:00.000001"}}"#);
    assert_eq!(rows("a.parquet", writer.into_inner().unwrap()), [expected]);
}

#[test]
fn ids_are_integers_text_or_uuids() {
    let uuid = FixedSizeBinaryArray::try_from_iter([[7; 16]].into_iter()).unwrap();
    let cases: [(ArrayRef, PointId, &str); 4] = [
        (
            Arc::new(Float64Array::from(vec![7.0])),
            PointId::Integer(7),
            "",
        ),
        (Arc::new(uuid), PointId::from_bytes(&[7; 16]).unwrap(), ""),
        (
            Arc::new(Int8Array::from(vec![-1])),
            id_of_text("-1"),
            r#"{"id":-1}"#,
        ),
        (
            Arc::new(StringArray::from(vec!["a"])),
            id_of_text("a"),
            r#"{"id":"a"}"#,
        ),
    ];
    for (column, id, payload) in cases {
        let row = rows("a.parquet", beside("id", column)).remove(0);
        assert_eq!((row.id, &*row.payload), (Some(id), payload));
    }
    let null = beside("id", Arc::new(Int32Array::from(vec![None])));
    refused("a.parquet", null, "row 1: column `id`: the id is null");
    let rounded = beside("id", Arc::new(Float32Array::from(vec![2e7])));
    refused("a.parquet", rounded, "may have lost digits");
}

#[test]
fn the_index_of_a_pandas_frame_is_its_id_unless_it_only_counts() {
    let range = |name, stop| {
        format!(r#"{{"kind":"range","name":{name},"start":10,"stop":{stop},"step":5}}"#)
    };
    for (index, column, id) in [
        (range(r#""key""#, 20), "other", Some(15)),
        (range(r#""key""#, 99), "other", None),
        (range("null", 20), "other", None),
        (r#""key""#.into(), "key", Some(1)),
        (r#""__index_level_0__""#.into(), "__index_level_0__", None),
    ] {
        let columns: Vec<(_, ArrayRef)> = vec![
            ("vector", list::<Float32Type>(&[vec![1.0], vec![2.0]])),
            (column, Arc::new(Int64Array::from(vec![0, 1]))),
        ];
        let pandas = format!(r#"{{"index_columns":[{index}]}}"#);
        let bytes = write(columns, Compression::SNAPPY, Some(&pandas));
        assert_eq!(rows("a.parquet", bytes)[1].id, id.map(PointId::Integer));
    }
}

#[test]
fn a_bad_row_in_a_later_group_is_named() {
    for (bad, cause) in [
        (None, "column `vector`: the vector is null"),
        (
            Some(vec![None]),
            "column `vector`: a number of the vector is null",
        ),
        (Some(vec![]), "the vector is empty"),
        (Some(vec![Some(1.0); 2]), "the vector has 2 numbers"),
        (Some(vec![Some(f32::NAN)]), "number 1 of the vector is NaN"),
    ] {
        let lists = [vec![Some(vec![Some(1.0)]); 4], vec![bad]].concat();
        let lists = ListArray::from_iter_primitive::<Float32Type, _, _>(lists);
        let bytes = table(vec![("vector", Arc::new(lists))]);
        refused("a.parquet", bytes, &format!(", row 5: {cause}"));
    }
}

#[test]
fn a_cut_file_is_refused_and_a_changed_byte_never_panics() {
    let (mut bytes, options) = (beside("a", object()), Options::default());
    for at in 0..bytes.len() {
        assert!(read_with("a.parquet", &bytes[..at], &options).is_err());
        for flip in [1, 0x80] {
            bytes[at] ^= flip;
            if let Err(error) = read_with("a.parquet", &bytes, &options) {
                assert_eq!(error.io, None, "byte {at}: {error}");
            }
            bytes[at] ^= flip;
        }
    }
}

#[test]
fn the_score_of_an_edge_is_a_number_of_any_type() {
    let scores: [ArrayRef; 4] = [
        Arc::new(Int64Array::from(vec![Some(3), None])),
        Arc::new(Float16Array::from(vec![Some(f16::from_f32(3.0)), None])),
        Arc::new(Float64Array::from(vec![Some(3.0), None])),
        Arc::new(StringArray::from(vec![Some("3"), None])),
    ];
    for score in scores {
        let ids: ArrayRef = Arc::new(Int64Array::from(vec![1, 2]));
        let bytes = table(vec![("src", ids.clone()), ("dst", ids), ("score", score)]);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let edges = EdgeReader::open(file.path())
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert!(
            edges[0].score == 3.0 && edges[1].score.is_nan(),
            "{edges:?}"
        );
    }
}
