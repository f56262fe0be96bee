//! Files of edges.

use std::{fs, path::Path};

use sheaf_core::{Edge, PointId};
use sheaf_formats::{
    Result,
    edges::{EdgeReader, EdgeWriter},
    id_of_text, npy,
};
use tempfile::TempDir;

fn read(path: &Path) -> Result<Vec<Edge>> {
    Ok(EdgeReader::open(path)?
        .collect::<Result<Vec<_>>>()?
        .concat())
}

fn pairs(edges: &[Edge]) -> Vec<(PointId, PointId)> {
    edges.iter().map(|it| (it.source, it.target)).collect()
}

fn read_text(text: &str) -> Result<Vec<(PointId, PointId)>, String> {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("edges.csv");
    fs::write(&path, text).unwrap();
    read(&path)
        .map(|it| pairs(&it))
        .map_err(|it| it.to_string())
}

fn edges(count: u64, source: PointId) -> Vec<Edge> {
    let edge = |n| Edge {
        source,
        target: PointId::Integer(n),
        score: n as f32 / 2.0,
    };
    (0..count).map(edge).collect()
}

#[test]
fn what_is_written_reads_back_and_nothing_is_there_before_it_is_whole() {
    let (large, uuid) = (PointId::Integer(u64::MAX), id_of_text("a"));
    for (name, count, source) in [
        ("a.parquet", 70_000, large),
        ("a.parquet", 3, uuid),
        ("a.parquet", 0, large),
        ("a.npy", 70_000, PointId::Integer(5)),
        ("a.npy", 2, large),
        ("a.npy", 0, large),
    ] {
        let (folder, edges) = (TempDir::new().unwrap(), edges(count, source));
        let path = folder.path().join(name);
        let write = || {
            let mut writer = EdgeWriter::create(&path, source == uuid).unwrap();
            edges.chunks(999).for_each(|it| writer.write(it).unwrap());
            writer
        };
        drop(write());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
        assert_eq!(write().finish().unwrap(), count);
        let found = read(&path).unwrap();
        assert!(pairs(&found) == pairs(&edges), "{name} of {count}");
        assert!(name == "a.npy" || found == edges);
    }
}

#[test]
fn numpy_gets_an_edge_index_and_a_row_of_scores_or_a_refusal() {
    let folder = TempDir::new().unwrap();
    let [path, scores] = ["a.npy", "s.npy"].map(|name| folder.path().join(name));
    let writer = || EdgeWriter::create(&path, false).unwrap();
    assert!(writer().with_scores(&path).is_err());
    let mut both = writer().with_scores(&scores).unwrap();
    both.write(&edges(3, PointId::Integer(7))).unwrap();
    both.finish().unwrap();
    let mut matrix = npy::Reader::open(&path).unwrap();
    assert_eq!(matrix.read_integers(2).unwrap(), [7, 7, 7, 0, 1, 2]);
    let bytes = fs::read(&scores).unwrap();
    assert!(String::from_utf8_lossy(&bytes[..128]).contains("'shape': (3,)"));
    assert_eq!(
        bytes[128..],
        [0f32, 0.5, 1.0].map(f32::to_le_bytes).concat()
    );

    let refusal = |name: &str| EdgeWriter::create(&folder.path().join(name), true).err();
    assert!(refusal("b.npy").unwrap().cause.contains("UUIDs"));
    assert!(refusal("b.csv").unwrap().cause.contains(".parquet or .npy"));
}

#[test]
fn a_matrix_has_two_rows_or_two_columns() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a.npy");
    let of = |columns, values: &[i64]| {
        npy::write_integers(&path, columns, values).unwrap();
        read(&path).map(|it| pairs(&it)).map_err(|it| it.cause)
    };
    let expected =
        [(1, 4), (2, 5), (3, 6)].map(|(a, b)| (PointId::Integer(a), PointId::Integer(b)));
    assert_eq!(of(3, &[1, 2, 3, 4, 5, 6]).unwrap(), expected);
    assert_eq!(of(2, &[1, 4, 2, 5, 3, 6]).unwrap(), expected);
    assert!(of(3, &[0; 9]).unwrap_err().contains("(3, 3)"));
    assert!(of(2, &[1, -1]).unwrap_err().contains("negative"));
}

#[test]
fn text_is_read_as_people_save_it_and_what_is_unclear_is_refused() {
    let expected = [("1", "2"), ("3", "4")].map(|(a, b)| (id_of_text(a), id_of_text(b)));
    for text in [
        "source,target\n1,2\n3,4\n",
        "\u{feff}My graph\r\n\r\n\"Target\";note;Source\r\n2;\"a;b\";1\r\n\r\n4;;3",
        ",src,dst,score\n0,1.0,2.0,0.5\n1,3.0,4.0,\n",
        "# edges from here to there\n1\t2\n3\t4\n",
        "1.000000000000000000e+00 2.0e+00\n3.0e+00 4.0e+00\n",
    ] {
        assert_eq!(read_text(text).as_deref(), Ok(&expected[..]), "{text}");
    }
    let named = read_text("source,target\ndoc-1,007\n");
    assert_eq!(named, Ok(vec![(id_of_text("doc-1"), id_of_text("007"))]));
    for text in ["a,b\nc,d", "a,2\n1,2", "1,2\na,b", "\"1,20\",2"] {
        assert!(
            read_text(&format!("source,target\n{text}")).is_ok(),
            "{text}"
        );
    }
    for (text, cause) in [
        (
            "a,b\n1,2\n",
            "line 1: edges need the columns `source` and `target`",
        ),
        ("\n", "neither a header nor an edge"),
        ("1,2,3\n", "line 1: edges need the columns"),
        ("1,2\n3,4,5\n", "line 2: the cell `5` is in no column"),
        (
            "source,target\n1,2\n3\n",
            "line 3: the target: the id is empty",
        ),
        (
            "source,target\n7,\"1,203\"\n",
            "line 2: the target: the id `1,203` may be text",
        ),
        ("source;target\n1 203 000;7\n", "thousands"),
        (
            "source,target\n(id),(id)\n1,2\n",
            "line 2: `(id)` and `(id)` look like units",
        ),
        ("source,src,target\n1,1,2\n", "could both be the source"),
    ] {
        let error = read_text(text).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}
