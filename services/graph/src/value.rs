//! What goes into a statement, and comes out of it.

use std::borrow::Cow;

use crate::Error;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Map(Vec<(Cow<'static, str>, Value)>),
}

/// Named values, for a statement or for a map within one.
#[macro_export]
macro_rules! params {
    ($($name:ident: $value:expr),*) => {
        vec![$((stringify!($name), $crate::Value::from($value))),*]
    };
}

impl Value {
    pub fn list(items: impl IntoIterator<Item: Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    /// An entry of a map, or null.
    pub(crate) fn take(&mut self, name: &str) -> Self {
        let Self::Map(entries) = self else { return Self::Null };
        entries
            .iter_mut()
            .find(|(key, _)| key == name)
            .map(|(_, value)| std::mem::take(value))
            .unwrap_or_default()
    }
}

macro_rules! from {
    ($($type:ty => $make:expr),*) => {
        $(impl From<$type> for Value {
            fn from(value: $type) -> Self {
                $make(value)
            }
        })*
    };
}

from!(
    i64 => Self::Int,
    Option<i64> => |it: Option<i64>| it.map_or(Self::Null, Self::Int),
    String => Self::Text,
    &String => |it: &String| Self::Text(it.clone()),
    &str => |it: &str| Self::Text(it.into()),
    &[u8] => |it: &[u8]| Self::Bytes(it.into()),
    Vec<(&'static str, Value)> => |it: Vec<(&'static str, _)>| Self::Map(it.into_iter().map(|(name, value)| (name.into(), value)).collect())
);

#[derive(Debug)]
pub struct Row(pub Vec<Value>);

impl Row {
    pub fn int(&self, column: usize) -> Result<i64, Error> {
        match self.0.get(column) {
            Some(Value::Int(number)) => Ok(*number),
            _ => Err(Error::Malformed),
        }
    }

    /// Takes it out.
    pub fn text(&mut self, column: usize) -> Result<String, Error> {
        match self.0.get_mut(column) {
            Some(Value::Text(text)) => Ok(std::mem::take(text)),
            _ => Err(Error::Malformed),
        }
    }

    /// Takes them out.
    pub fn bytes(&mut self, column: usize) -> Result<Vec<u8>, Error> {
        match self.0.get_mut(column) {
            Some(Value::Bytes(bytes)) => Ok(std::mem::take(bytes)),
            _ => Err(Error::Malformed),
        }
    }
}
