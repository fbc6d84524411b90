//! PackStream, Bolt's encoding of values.

use bytes::{Buf, BufMut};

use crate::Value;

const MAX_DEPTH: u8 = 32;

/// `wide` is the marker for a size of one byte; those for two and four follow it.
fn size(out: &mut Vec<u8>, tiny: Option<u8>, wide: u8, size: usize) {
    match tiny.filter(|_| size < 16) {
        Some(tiny) => out.push(tiny | size as u8),
        None => {
            let step = u8::from(size > 0xff) + u8::from(size > 0xffff);
            out.push(wide + step);
            out.put_uint(size as u64, 1 << step);
        }
    }
}

fn text(out: &mut Vec<u8>, text: &str) {
    size(out, Some(0x80), 0xd0, text.len());
    out.put_slice(text.as_bytes());
}

pub fn write(out: &mut Vec<u8>, value: &Value) {
    match value {
        Value::Null => out.push(0xc0),
        Value::Bool(it) => out.push(0xc2 + u8::from(*it)),
        Value::Int(it @ -16..=127) => out.put_i8(*it as i8),
        Value::Int(it) => out.extend([0xcb].into_iter().chain(it.to_be_bytes())),
        Value::Float(it) => out.extend([0xc1].into_iter().chain(it.to_be_bytes())),
        Value::Text(it) => text(out, it),
        Value::Bytes(it) => {
            size(out, None, 0xcc, it.len());
            out.put_slice(it);
        }
        Value::List(items) => {
            size(out, Some(0x90), 0xd4, items.len());
            items.iter().for_each(|item| write(out, item));
        }
        Value::Map(entries) => {
            size(out, Some(0xa0), 0xd8, entries.len());
            for (name, value) in entries {
                text(out, name);
                write(out, value);
            }
        }
    }
}

/// None for what is cut short, too deep, or a structure such as a node, which no statement here returns.
pub fn read(input: &mut &[u8]) -> Option<Value> {
    nested(input, MAX_DEPTH)
}

fn nested(input: &mut &[u8], depth: u8) -> Option<Value> {
    let (marker, depth) = (input.try_get_u8().ok()?, depth.checked_sub(1)?);
    let size = match marker {
        0x80..=0xaf => usize::from(marker & 0x0f),
        0xcc..=0xda if marker & 3 < 3 => input.try_get_uint(1 << (marker & 3)).ok()? as usize,
        _ => 0,
    };
    Some(match marker {
        0x00..=0x7f | 0xf0..=0xff => Value::Int(marker.cast_signed().into()),
        0xc0 => Value::Null,
        0xc1 => Value::Float(input.try_get_f64().ok()?),
        0xc2 | 0xc3 => Value::Bool(marker == 0xc3),
        0xc8..=0xcb => Value::Int(input.try_get_int(1 << (marker & 3)).ok()?),
        0xcc..=0xce => Value::Bytes(input.split_off(..size)?.into()),
        0x80..=0x8f | 0xd0..=0xd2 => {
            Value::Text(str::from_utf8(input.split_off(..size)?).ok()?.into())
        }
        0x90..=0x9f | 0xd4..=0xd6 => {
            // A size is only a claim.
            let mut items = Vec::with_capacity(size.min(32));
            for _ in 0..size {
                items.push(nested(input, depth)?);
            }
            Value::List(items)
        }
        0xa0..=0xaf | 0xd8..=0xda => {
            let entry = |_| match nested(input, depth)? {
                Value::Text(name) => Some((name.into(), nested(input, depth)?)),
                _ => None,
            };
            Value::Map((0..size).map(entry).collect::<Option<_>>()?)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn reads_the_narrow_integers_that_it_never_writes() {
        for (mut bytes, number) in
            [(&[0xc8, 0xef][..], -17), (&[0xc9, 0x80, 0], -32768), (&[0xca, 0, 1, 0, 0], 65536)]
        {
            assert_eq!(read(&mut bytes), Some(Value::Int(number)));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(200) })]

        #[test]
        fn what_is_written_is_read(number: i64, text: String, size in prop::sample::select(vec![0, 15, 16, 255, 256, 65535, 65536])) {
            let items = vec![Value::Int(number), Value::Int(number % 200), Value::Bytes(vec![7; size]), "x".repeat(size).into()];
            let (value, mut bytes) = (Value::Map(vec![(text.into(), Value::List(items))]), Vec::new());
            write(&mut bytes, &value);
            prop_assert_eq!(read(&mut &bytes[..]), Some(value));
            prop_assert_eq!(read(&mut &bytes[..bytes.len() - 1]), None);
        }
    }
}
