use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn differing(rules: Value, left: &str, right: &str) -> Vec<String> {
    let mut parsed = JsonRules::default();
    parsed.extend(&serde_json::from_value(rules).unwrap()).unwrap();
    let mut found = Differences::default();
    parsed.compare(left.as_bytes(), right.as_bytes(), &mut found).unwrap();
    let mut paths: Vec<_> = found.iter().map(|d| d.path.clone()).collect();
    paths.sort();
    paths
}

#[test]
fn key_order_white_space_and_escapes_do_not_count() {
    let (left, right) =
        (r#"{"a":"<é","b":[1,{}]}"#, " {\"b\" : [1.0, { }],\n\"\\u0061\":\"\\u003c\\u00e9\"}");
    assert_eq!(differing(json!({}), left, right), [""; 0]);
}

#[test]
fn array_order_null_and_types_count() {
    let (left, right) =
        (r#"{"a":[1,2],"b":null,"c":1,"d":[1]}"#, r#"{"a":[2,1],"c":"1","d":[],"e":0}"#);
    assert_eq!(differing(json!({}), left, right), ["$.a[*]", "$.b", "$.c", "$.d", "$.e"]);
}

#[test]
fn keys_that_are_data_are_masked_and_odd_keys_quoted() {
    let left = r#"{"ann@example.com":{"n":1},"a-b":1,"7":1}"#;
    let right = r#"{"ann@example.com":{"n":2},"a-b":2,"7":2}"#;
    let paths = differing(json!({}), left, right);
    assert_eq!(paths, ["$.*", "$.*.n", "$['a-b']"]);
    assert_eq!(differing(json!({"ignore": paths}), left, right), [""; 0]);
}

#[test]
fn a_key_too_long_for_a_path_is_masked() {
    let [left, right] = [1, 2].map(|n| json!({"k".repeat(100_000): vec![n; 10_000]}).to_string());
    assert_eq!(differing(json!({}), &left, &right), ["$.*[*]"]);
}

#[test]
fn ignored_fields_may_differ_or_be_missing() {
    let rules = json!({"ignore": ["$.id", "$..at", "$.rows[?@.ad == true]"]});
    let left = r#"{"id":1,"x":{"at":1,"id":1},"rows":[{"ad":true},{"n":1}]}"#;
    let right = r#"{"x":{"at":2,"id":2},"rows":[{"n":1,"at":3}]}"#;
    assert_eq!(differing(rules, left, right), ["$.x.id"]);
}

#[test]
fn unordered_arrays_are_multisets() {
    let rules = || json!({"unordered": ["$", "$..tags"], "ignore": ["$..at"]});
    let left = r#"[{"tags":[1,2],"at":1},"x",1.0]"#;
    assert_eq!(differing(rules(), left, r#"[1,"x",{"at":2,"tags":[2,1]}]"#), [""; 0]);
    assert_eq!(differing(rules(), "[1,1,2]", "[1,2,2]"), ["$"]);
    assert_eq!(differing(rules(), "[[1,2]]", "[[2,1]]"), ["$"]);
}

#[test]
fn tolerance_and_null_rules_hold_only_at_their_paths() {
    let rules = json!({
        "nullIsAbsent": ["$.a"],
        "unordered": ["$.xs"],
        "tolerance": [
            {"path": "$.p", "absolute": 0.01, "relative": 0},
            {"path": "$.xs[*]", "absolute": 0, "relative": 0.1},
        ],
    });
    let left = r#"{"a":null,"b":null,"p":1,"q":1,"xs":[100,200]}"#;
    let near = r#"{"p":1.01,"q":1.01,"xs":[210,95]}"#;
    assert_eq!(differing(rules.clone(), left, near), ["$.b", "$.q"]);
    let far = r#"{"a":0,"b":null,"p":1.02,"q":1,"xs":[230,95]}"#;
    assert_eq!(differing(rules, left, far), ["$.a", "$.p", "$.xs"]);
}

#[test]
fn a_bad_path_names_its_field() {
    let deep = format!("$[?{}@.a{}]", "(".repeat(200), ")".repeat(200));
    for path in ["price", "$.a[", &deep] {
        let rules =
            config::Rules { unordered: vec!["$".into(), path.into()], ..Default::default() };
        assert_eq!(JsonRules::default().extend(&rules).unwrap_err().field, "unordered[1]");
    }
}

#[test]
fn nesting_past_the_limit_is_refused() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Tape::parse(nested(tape::MAX_DEPTH).as_bytes()).is_ok());
    assert_eq!(Tape::parse(nested(1_000_000).as_bytes()).err(), Some(Unparsed::Limit));
}

fn documents() -> impl Strategy<Value = Value> {
    let key =
        prop_oneof![Just("a"), Just("b"), Just("a long key 1"), Just("a long key 2"), Just("\"")];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1..2).prop_map(Value::from),
        "[a\"\\\\\né]{0,10}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((key.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

/// The same value with every object's keys, and optionally every array, reversed.
fn reversed(value: &Value, arrays: bool) -> String {
    match value {
        Value::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| reversed(item, arrays)).collect();
            if arrays {
                items.reverse();
            }
            format!("[ {} ]", items.join(" , "))
        }
        Value::Object(members) => {
            let member = |(key, value)| format!("{} : {}", json!(key), reversed(value, arrays));
            format!("{{{}}}", members.iter().rev().map(member).collect::<Vec<_>>().join(","))
        }
        scalar => scalar.to_string(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn agrees_with_serde_json_on_equality(left in documents(), other in documents()) {
        for right in [&left, &other] {
            let found = differing(json!({}), &left.to_string(), &reversed(right, false));
            prop_assert_eq!(found.is_empty(), &left == right);
        }
    }

    #[test]
    fn no_order_counts_when_all_is_unordered(value in documents()) {
        let rules = json!({"unordered": ["$", "$..*"]});
        prop_assert!(differing(rules, &value.to_string(), &reversed(&value, true)).is_empty());
    }

    #[test]
    fn agrees_with_serde_json_on_syntax(text in r#"([\[\]{},:" \n]|-?[01]|\.|e|null|true|"a":?){0,8}"#) {
        let valid = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(Tape::parse(text.as_bytes()).is_ok(), valid);
    }

    #[test]
    fn plain_paths_select_what_the_library_does(
        value in documents(),
        path in r"\$(\.\.?[ab*]|(\.\.)?\[([01*]|'a long key 1')\]){0,3}",
    ) {
        let text = value.to_string();
        let tape = Tape::parse(text.as_bytes()).unwrap();
        let plain = Selector::parse(&path).unwrap();
        prop_assert!(matches!(plain, Selector::Plain(_)));
        let general = Selector::General(path.parse().unwrap());
        prop_assert_eq!(plain.select(&tape, &OnceCell::new()), general.select(&tape, &OnceCell::new()));
    }
}
