//! The comparison of answers, held against serde_json.

use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use graff_switch::compare::{Answer, Comparer};
use graff_switch::config::Rules;
use serde::de::IgnoredAny;
use serde_json::Value;

static STRICT: LazyLock<Arc<Comparer>> = LazyLock::new(Arc::default);
static UNORDERED: LazyLock<Arc<Comparer>> =
    LazyLock::new(|| comparer(br#"{"unordered": ["$", "$..*"]}"#).unwrap());

fn comparer(rules: &[u8]) -> Option<Arc<Comparer>> {
    Comparer::default().with(&serde_json::from_slice::<Rules>(rules).ok()?).ok().map(Arc::new)
}

/// None for answers that are past a limit, or large enough to be compared on another thread.
fn is_equal(comparer: &Arc<Comparer>, left: &[u8], right: &[u8]) -> Option<bool> {
    let answer = |body: &[u8]| Answer {
        status: http::StatusCode::OK,
        headers: [(http::header::CONTENT_TYPE, "application/json".parse().unwrap())]
            .into_iter()
            .collect(),
        body: body.to_vec().into(),
    };
    if left.len() + right.len() > 200_000 {
        return None;
    }
    let found = comparer.compare(&answer(left), &answer(right), 1 << 20).now_or_never()?.ok()?;
    Some(!found.is_mismatch())
}

/// `change` applied to every value, innermost first.
fn mapped(value: &Value, change: fn(Value) -> Value) -> Value {
    change(match value {
        Value::Array(items) => items.iter().map(|item| mapped(item, change)).collect(),
        Value::Object(all) => all.iter().map(|(key, it)| (key, mapped(it, change))).collect(),
        scalar => scalar.clone(),
    })
}

/// serde_json rounds numbers, and tells 1 from 1.0.
fn rounded(value: Value) -> Value {
    value.as_f64().map_or(value, Value::from)
}

fn reversed(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().rev().collect(),
        other => other,
    }
}

/// With other white space and escapes, and its keys in order.
fn rewritten(value: &Value) -> Vec<u8> {
    let mut value = value.clone();
    value.sort_all_objects();
    serde_json::to_vec_pretty(&value).unwrap()
}

/// The input is two documents and a set of rules, with a form feed between them.
pub fn compare(input: &[u8]) {
    let mut parts = input.split(|byte| *byte == b'\x0c');
    let [left, right, rules] = [(); 3].map(|()| parts.next().unwrap_or_default());
    let verdict = is_equal(&STRICT, left, right);
    assert_eq!(verdict, is_equal(&STRICT, right, left));
    let spaced = [left, b" "].concat();
    if let Some(comparer) = comparer(rules) {
        is_equal(&comparer, left, right);
        assert_eq!(is_equal(&comparer, left, &spaced), is_equal(&STRICT, left, &spaced));
    }
    // What is no JSON is compared by its bytes. Strings are not checked, but compared as they are.
    if let Some(is_json) = is_equal(&STRICT, left, &spaced).filter(|_| !left.contains(&b'\\')) {
        assert_eq!(is_json, serde_json::from_slice::<IgnoredAny>(left).is_ok());
    }

    let Ok(value) = serde_json::from_slice::<Value>(left) else { return };
    let (plain, one) = (value.to_string(), mapped(&value, rounded));
    let colons = |text: &[u8]| text.iter().filter(|byte| **byte == b':').count();
    let has_every_key = colons(left) == colons(plain.as_bytes())
        && !left.windows(4).any(|it| it.eq_ignore_ascii_case(b"003a"));
    let is_exact = value == mapped(&value, |it| if it.is_f64() { Value::Null } else { it });
    if has_every_key && is_exact {
        assert_ne!(is_equal(&STRICT, left, &rewritten(&value)), Some(false));
    }
    let backwards = rewritten(&mapped(&value, reversed));
    assert_ne!(is_equal(&UNORDERED, plain.as_bytes(), &backwards), Some(false));

    let Ok(other) = serde_json::from_slice(right).map(|it| mapped(&it, rounded)) else { return };
    assert!(one == other || verdict == Some(false));
    let verdict = is_equal(&STRICT, one.to_string().as_bytes(), &rewritten(&other));
    assert_ne!(verdict, Some(one != other));
}
