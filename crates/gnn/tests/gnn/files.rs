//! Model files and weights that are wrong.

use serde_json::{Value, json};
use sheaf_gnn::ModelFile;

use crate::{
    State,
    fixture::{self, DIMENSIONS},
    load, save,
};

#[track_caller]
fn assert_refused(json: &Value, weights: &[u8], words: &str) {
    let error = load(json, weights, DIMENSIONS).err().expect(words);
    assert!(error.message.contains(words), "{error}");
}

#[test]
fn a_wrong_layer_or_option_is_named() {
    let (good, weights) = fixture::model("gat");
    for (key, value, words) in [
        (
            "type",
            json!("gin"),
            "layer 2 (`convs.1`): `type`: unknown variant `gin`",
        ),
        (
            "activation",
            json!("swish"),
            "`activation`: unknown variant `swish`",
        ),
        (
            "edge_dim",
            json!(4),
            "unknown option `edge_dim`: expected one of type,",
        ),
        ("aggr", json!("max"), "unknown option `aggr`"),
        ("name", json!(null), "layer 2: `name` is missing"),
        ("out_channels", json!(null), "`out_channels` is missing"),
        ("heads", json!(0), "`heads` must be 1 to 65536, not 0"),
        ("heads", json!(-1), "`heads`: invalid value"),
        ("heads", json!(60_000), "300000 channels of all heads"),
        ("concat", json!("yes"), "`concat`: invalid type"),
        (
            "negative_slope",
            json!(1e99),
            "`negative_slope` is not a finite",
        ),
        (
            "in_channels",
            json!(7),
            "`in_channels` is 7, and its input has 24",
        ),
        (
            "heads",
            json!(3),
            "`convs.1.lin.weight` has the shape [10, 24], not [15, 24]",
        ),
        (
            "name",
            json!("conv"),
            "`conv.lin.weight` is missing; the weights have `convs.0.att_dst`,",
        ),
        (
            "residual",
            json!(false),
            "no layer uses `convs.1.res.weight`",
        ),
        ("bias", json!(false), "no layer uses `convs.1.bias`"),
    ] {
        let mut json = good.clone();
        json["layers"][1][key] = value;
        assert_refused(&json, &weights, words);
    }
    let loops = json!({"type": "gcn", "name": "", "out_channels": 1, "normalize": false, "add_self_loops": true});
    for (json, words) in [
        (json!([]), "the model: it is not a JSON object"),
        (json!({}), "`layers` is missing"),
        (json!({"layers": []}), "it has no layers"),
        (json!({"layers": [3]}), "layer 1: it is not a JSON object"),
        (json!({"layers": vec![0; 1_025]}), "1025 layers"),
        (json!({"layers": [], "jk": "cat"}), "unknown option `jk`"),
        (
            json!({"layers": [loops]}),
            "`add_self_loops` needs `normalize`",
        ),
    ] {
        assert_refused(&json, &weights, words);
    }
}

#[test]
fn a_module_that_is_not_run_must_be_ignored_by_name() {
    let (mut json, weights) = fixture::model("mixed");
    json["layers"].as_array_mut().unwrap().pop();
    assert_refused(&json, &weights, "no layer uses `convs.5.weight`");
    json["ignore"] = json!(["conv"]);
    assert_refused(
        &json,
        &weights,
        "`ignore` lists `conv`, which has no unused tensor",
    );
    json["ignore"] = json!(["convs.5"]);
    assert_eq!(
        load(&json, &weights, DIMENSIONS)
            .unwrap()
            .design()
            .outputs(),
        6
    );
}

#[test]
fn weights_that_cannot_be_used_say_why() {
    let layer = json!({"type": "Linear", "name": "", "out_channels": 1, "bias": false});
    let json = json!({"layers": [layer]});
    let of = |number| {
        save(&State::from([(
            "weight".into(),
            (vec![1, 6], vec![number; 6]),
        )]))
    };
    let headed = |header: Value, bytes: usize| {
        let header = header.to_string().into_bytes();
        [
            &(header.len() as u64).to_le_bytes(),
            &header[..],
            &vec![0; bytes],
        ]
        .concat()
    };
    let integers = json!({"weight": {"dtype": "I8", "shape": [1, 6], "data_offsets": [0, 6]}});
    // Together they end just short of 2^64.
    let (size, mut huge) = ((1u64 << 61) - 1, json!({}));
    for at in 0..8 {
        let offsets = [at * size, (at + 1) * size];
        huge[at.to_string()] = json!({"dtype": "U8", "shape": [size], "data_offsets": offsets});
    }
    assert!(load(&json, &of(1.0), DIMENSIONS).is_ok());
    for (weights, words) in [
        (of(f32::NAN), "the tensor `weight` has NaN at 0"),
        (headed(integers, 6), "the tensor `weight` is I8"),
        (headed(json!({}), 0), "the weights have no tensors"),
        (headed(huge, 0), "cut short"),
        (b"PK\x03\x04 and so on".to_vec(), "written by torch.save"),
        (
            b"version https://git-lfs.github.com/spec/v1".to_vec(),
            "Git LFS",
        ),
    ] {
        assert_refused(&json, &weights, words);
    }
    for length in 0..of(1.0).len() {
        assert_refused(&json, &of(1.0)[..length], "not a safetensors file");
    }
}

#[test]
fn a_model_file_names_its_weights() {
    let parse = |text: &str| ModelFile::parse(text.as_bytes()).map(|file| file.weights);
    assert_eq!(parse("\u{feff}{\"weights\": \"w\"}\r\n"), Ok("w".into()));
    assert_eq!(parse("{}").unwrap_err().message, "`weights` is missing");
    assert!(parse("{\n,").unwrap_err().message.contains("line 2"));
}
