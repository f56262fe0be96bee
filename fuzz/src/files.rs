//! The readers of files.

use std::{
    io::{self, Cursor, Write},
    sync::{Arc, Mutex},
};

use sheaf_core::{Payload, PointId};
use sheaf_formats::{Format, Input, Options, Result, Writer, edges::EdgeReader};

use crate::{Target, check_payload, owned};

pub const NPY: Target = Target {
    name: "npy",
    run: |bytes| check("a.npy", bytes),
    samples: || {
        let npy = |descr: &str, fortran: &str, shape: &str| {
            let text = format!("{{'descr':'{descr}','fortran_order':{fortran},'shape':{shape}}}");
            let length = [text.len() as u8, 0];
            [&b"\x93NUMPY\x01\0"[..], &length, text.as_bytes(), &[60; 24]].concat()
        };
        vec![
            npy("<f4", "False", "(2,3)"),
            npy(">f2", "True", "(4,3)"),
            npy("<i8", "False", "(1L, 3L)"),
        ]
    },
};

/// The first byte chooses the format.
pub const VECS: Target = Target {
    name: "vecs",
    run: |bytes| {
        let names = ["a.fvecs", "a.bvecs", "a.fbin", "a.u8bin", "a.i8bin"];
        let chosen = bytes.split_first();
        chosen.is_some_and(|(&at, rest)| check(names[usize::from(at) % names.len()], rest))
    },
    samples: || {
        owned(&[
            "\0\x02\0\0\0abcdefgh\x02\0\0\0hgfedcba",
            "\x01\x03\0\0\0abc\x03\0\0\0def",
            "\x02\x02\0\0\0\x01\0\0\0abcdefgh",
            "\x04\x02\0\0\0\x03\0\0\0abcdef",
        ])
    },
};

pub const JSON_LINES: Target = Target {
    name: "jsonl",
    run: |bytes| check("a.jsonl", bytes),
    samples: || {
        owned(&[
            "{\"id\":1,\"vector\":[0.5,-2],\"a\":\"\\u00e9\"}\r\n\n{\"vector\":[1e3,3],\"id\":2.0}",
            r#"{"id":"doc-1","vector":{"text":[1]},"payload":{"id":[{}]},"score":null}"#,
            r#"{"_id":-1,"e0":1,"e1":"2","payload":{ }}"#,
            "\u{feff}[0.5, 1]\n[2, 3]\n",
        ])
    },
};

pub const CSV: Target = Target {
    name: "csv",
    run: |bytes| check("a.csv", bytes),
    samples: || {
        owned(&[
            "id,vector,a\n1,\"[0.5, 1]\",\"x \"\"y\"\"\nz\"\ndoc-2,[2,3],NA\n",
            "\u{feff}Titel;;\r\n\r\nid;e0;e1;n;b\r\n1,0;0,5;1;1,234;TRUE\r\n2,0;2;3;-,5;false\r\n",
            ",0,1,tags\n0,0.5,1e-3,{}\n1,2,3,\"[\"\"a\"\"]\"\n",
            "id\tvector\tpayload\na\t{0.5,1}\t{\"id\":1}\nb\t0.5 1.5\t\"so\" it is\n",
            "2 2\nthe 0.5 1.5\nof 2.5 3.5\n",
        ])
    },
};

/// The first bytes tell NumPy from text.
pub const EDGES: Target = Target {
    name: "edges",
    run: |bytes| {
        let read = |input: Input| -> Result<Vec<_>> {
            let edges = EdgeReader::of(input)?.collect::<Result<Vec<_>>>()?.concat();
            Ok(edges.iter().map(|it| (it.source, it.target)).collect())
        };
        let whole = read(Input::bytes("a.csv", bytes.into())).ok();
        let piped = read(Input::stream("a.csv", Cursor::new(bytes.to_vec()))).ok();
        assert_eq!(whole, piped);
        whole.is_some()
    },
    samples: || {
        owned(&[
            "Title\r\ntarget;\"source\";score\r\n1;doc-2;0,5\r\n3.0;4;\r\n",
            "# comment\n1 2\n3 4\n",
        ])
        .into_iter()
        .chain(["(2,3)", "(3,2)"].map(|shape| {
            let text = format!("{{'descr':'<i4','fortran_order':False,'shape':{shape}}}");
            let length = [text.len() as u8, 0];
            [&b"\x93NUMPY\x01\0"[..], &length, text.as_bytes(), &[60; 24]].concat()
        }))
        .collect()
    },
};

type Row = (Option<PointId>, Vec<f32>, Payload);

fn read(input: Input, batch_rows: usize) -> Result<Vec<Row>> {
    let options = Options {
        batch_rows,
        ..Options::default()
    };
    let mut rows = Vec::new();
    for batch in sheaf_formats::open(input, &options)? {
        let batch = batch?;
        assert_eq!(batch.vectors.len(), batch.len() * batch.dimensions);
        assert!(batch.vectors.iter().all(|x| x.is_finite()));
        for (at, vector) in batch.vectors.chunks(batch.dimensions).enumerate() {
            check_payload(&batch.payloads[at]);
            let id = batch.ids.as_ref().map(|ids| ids[at]);
            rows.push((id, vector.to_vec(), batch.payloads[at].clone()));
        }
    }
    Ok(rows)
}

/// A file reads as a pipe of it does, and its points survive an export.
fn check(name: &str, bytes: &[u8]) -> bool {
    let piped = read(Input::stream(name, Cursor::new(bytes.to_vec())), 2);
    let rows = match read(Input::bytes(name, bytes.to_vec()), 0) {
        Ok(rows) => rows,
        Err(error) => {
            assert!(piped.is_err(), "only the file is refused: {error}");
            assert!(error.io.is_none(), "no disk is to blame: {error}");
            return false;
        }
    };
    assert_eq!(piped.expect("the file was read"), rows);
    if let Some((Some(_), vector, _)) = rows.first() {
        check_export(&rows, vector.len(), Format::Csv);
        check_export(&rows, vector.len(), Format::JsonLines);
    }
    true
}

fn check_export(rows: &[Row], dimensions: usize, format: Format) {
    let (name, out) = (format!("out.{format}"), Shared::default());
    let mut writer = Writer::stream(&name, out.clone(), format, dimensions).unwrap();
    let mut expected = Vec::new();
    for (id, vector, payload) in rows {
        let payloads = std::slice::from_ref(payload);
        writer.write(id.as_slice(), vector, payloads).unwrap();
        let one_line = String::from_utf8_lossy(payload).replace(['\r', '\n'], " ");
        expected.push((*id, vector.clone(), Payload::from(one_line)));
    }
    writer.finish().unwrap();
    let bytes = out.0.lock().unwrap().clone();
    assert_eq!(read(Input::bytes(name, bytes), 0).unwrap(), expected);
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Vec<u8>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
