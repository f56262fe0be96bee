use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use sheaf_simulate::trace;

fn pairs(bytes: &[u8], limit: Option<usize>) -> Result<Vec<(u64, u64)>, String> {
    let trace = trace::parse(bytes, limit).map_err(|error| format!("{error:#}"))?;
    Ok(trace
        .requests
        .iter()
        .map(|request| (request.size, request.steps))
        .collect())
}

const SAME: [&str; 10] = [
    r#"{"name": "x", "data": [{"input_length": 1434, "output_length": 27, "id": 0}, {"output_length": 3, "input_length": 0}]}"#,
    r#"[{"input_tokens": 1434.0, "output_tokens": "27"}, {"input_tokens": 0, "output_tokens": 3e0}]"#,
    "{\"input_tokens\":1434,\"output_tokens\":27,\"data\":\"x\"}\r\n\r\n{\"inputTokens\":0,\"outputTokens\":3}",
    "input_tokens,output_tokens\n1434,27\n0,3",
    "Timestamp,Model,Request tokens,Response tokens,Total tokens\n5,GPT-4,1434,27,1461\n6,GPT-4,9,0,9\n7,GPT-4,0,3,3\n",
    "\u{feff}My trace, June\r\n\r\nOutput Tokens; Input Tokens ;\r\n27,0;1\u{a0}434;\r\n;;\r\n3;0;\r\n",
    "text,input_tokens,output_tokens\r\"a,\rb\",\"1,434\",27.0\rc,0,3\r",
    "input_tokens\toutput_tokens\n1.434e3\t27\ninput_tokens\toutput_tokens\n0\t3\n",
    "input_tokens;output_tokens;text\n1 434,0;27;5\" wide\n0;3;\"two\nlines\"\n",
    "input_length|output_length\n1'434|27\n0|3\n",
];

#[test]
fn every_format_gives_the_same_requests_in_every_encoding() {
    for text in SAME {
        let marked = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'));
        let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(text.as_bytes()).unwrap();
        for bytes in [text.into(), utf16, gzip.finish().unwrap()] {
            assert_eq!(pairs(&bytes, None), Ok(vec![(1434, 27), (0, 3)]), "{text}");
            assert_eq!(pairs(&bytes, Some(1)), Ok(vec![(1434, 27)]), "{text}");
        }
    }
}

#[test]
fn each_reply_of_a_conversation_is_a_request_with_all_before_it() {
    let text = r#"[
        {"id": "a", "conversations": [
            {"from": "human", "value": "12345678"}, {"from": "gpt", "value": "12345"},
            {"from": "human", "value": "1"}, {"from": "gpt", "value": "1234"}, {"from": "human", "value": "?"}]},
        {"conversations": []},
        {"conversations": [
            {"from": "gpt", "value": "1234"}, {"from": "user", "value": "1"}, {"from": "chatgpt", "value": "1"}]}
    ]"#;
    assert_eq!(
        pairs(text.as_bytes(), None),
        Ok(vec![(2, 2), (5, 1), (2, 1)])
    );
    assert_eq!(pairs(text.as_bytes(), Some(1)), Ok(vec![(2, 2)]));
}

#[test]
fn requests_with_no_output_are_counted() {
    let trace = trace::parse(&b"input_tokens,output_tokens\n1,1\n2,0\n3,0\n"[..], None).unwrap();
    assert_eq!(trace.skipped, Some((2, 3)));
}

#[test]
fn a_bad_row_is_named() {
    let csv = |rows: &str| format!("input_tokens,output_tokens\r\n1,1\r\n\r\n{rows}");
    let json = |row: &str| {
        format!("{{\"data\": [\n{{\"input_length\": 1, \"output_length\": 1}},\n\n{row}]}}")
    };
    for (text, cause) in [
        (
            csv("x,1"),
            "line 4: input_tokens is \"x\", which is not a number",
        ),
        (csv("1"), "line 4: output_tokens is empty"),
        (csv("1,-2"), "line 4: output_tokens is -2, but"),
        (csv("1,2.5"), "line 4: output_tokens is 2.5, but"),
        (
            csv("2.000,2"),
            "line 4: input_tokens is \"2.000\", which may hold thousands",
        ),
        (csv("1,434,27"), "line 4: it has 3 cells"),
        (
            "input_tokens,output_tokens,text\n1,1,a\n2,2,\"b\n3,3,c\n".into(),
            "line 3: it opens a quote that is never closed",
        ),
        (csv("Total,2"), "line 4: it is a row of totals"),
        (csv("1,1000001"), "line 4: the output has 1000001 tokens"),
        (json("7"), "row 2, on line 4: it is not an object"),
        (
            json(r#"{"input_length": 1}"#),
            "row 2, on line 4: it has no \"output_tokens\"",
        ),
        (
            json(r#"{"input_length": [1]}"#),
            "row 2, on line 4: input_length is not a number",
        ),
        (
            json(r#"{"conversations": [{"from": "gpt"}]}"#),
            "row 2, on line 4: its conversations",
        ),
        (json("{"), "at line 4"),
        (
            "input_tokens,output_tokens,Input tokens\n1,2,3".into(),
            "two columns",
        ),
        ("a,b\n1,2".into(), "no CSV header has both"),
        ("[]".into(), "no request"),
        (" \n".into(), "it is empty"),
    ] {
        let error = pairs(text.as_bytes(), None).unwrap_err();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_gives_requests_that_can_run() {
    for text in SAME {
        for at in 0..text.len() {
            for byte in [b'"', b'\n', b',', b'-', 0xff] {
                let mut bytes = text.as_bytes().to_vec();
                bytes[at] = byte;
                if let Ok(pairs) = pairs(&bytes, None) {
                    assert!(!pairs.is_empty() && pairs.iter().all(|&(_, steps)| steps > 0));
                }
            }
        }
    }
}
