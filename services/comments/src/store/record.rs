//! How a struct becomes a row or a node, and how one is asked for.

use std::marker::PhantomData;

use uuid::Uuid;

use super::Error;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Int,
    Text,
    Bytes,
}

#[derive(Clone, Copy, Debug)]
pub enum Cell<'a> {
    Null(Kind),
    Int(i64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// Bytes in SQL, and text in a graph, where people write queries by hand.
    Id(Uuid),
}

pub trait Field: Sized + Send + Sync {
    const KIND: Kind;

    fn cell(&self) -> Cell<'_>;
    fn of(cell: Cell<'_>) -> Option<Self>;
}

macro_rules! field {
    ($type:ty, $kind:ident, |$it:ident| $cell:expr, $($pattern:pat => $value:expr),+) => {
        impl Field for $type {
            const KIND: Kind = Kind::$kind;

            fn cell(&self) -> Cell<'_> {
                let $it = self;
                $cell
            }

            fn of(cell: Cell<'_>) -> Option<Self> {
                match cell {
                    $($pattern => $value,)+
                    _ => None,
                }
            }
        }
    };
}
pub(super) use field;

field!(i64, Int, |it| Cell::Int(*it), Cell::Int(it) => Some(it));
field!(bool, Int, |it| Cell::Int((*it).into()), Cell::Int(it) => Some(it != 0));
field!(Time, Int, |it| Cell::Int(it.0), Cell::Int(it) => Some(Time(it)));
field!(Vec<u8>, Bytes, |it| Cell::Bytes(it), Cell::Bytes(it) => Some(it.into()));
field!(Uuid, Bytes, |it| Cell::Id(*it), Cell::Bytes(it) => Uuid::from_slice(it).ok(), Cell::Text(it) => it.parse().ok());
field!(String, Text, |it| Cell::Text(it), Cell::Text(it) => Some(it.into()), Cell::Bytes(it) => String::from_utf8(it.into()).ok());

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;

    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Null(T::KIND), T::cell)
    }

    fn of(cell: Cell<'_>) -> Option<Self> {
        if let Cell::Null(_) = cell { Some(None) } else { T::of(cell).map(Some) }
    }
}

pub struct Table {
    pub name: &'static str,
    /// In a graph.
    pub label: &'static str,
    /// The first is `id`.
    pub columns: &'static [&'static str],
    /// The same, with commas.
    pub list: &'static str,
}

/// A column's value by its place and kind.
pub type Cells<'a, 'row> = &'a dyn Fn(usize, Kind) -> Option<Cell<'row>>;

pub trait Record: Sized + Send + Sync + 'static {
    type Id: Field + Ord + Clone;
    const TABLE: Table;
    const ALL: Index<Self> = Index::new(None, &["id"]);

    fn id(&self) -> &Self::Id;
    fn cells(&self) -> Vec<Cell<'_>>;
    fn read(cells: Cells<'_, '_>) -> Result<Self, Error>;
}

macro_rules! record {
    ($(#[$doc:meta])* $name:ident in $table:literal { id: $id:ty, $($(#[$about:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        pub struct $name {
            pub id: $id,
            $($(#[$about])* pub $field: $type,)*
        }

        impl Record for $name {
            type Id = $id;
            const TABLE: Table = Table {
                name: concat!("comments_", $table),
                label: stringify!($name),
                columns: &["id", $(stringify!($field)),*],
                list: concat!("id", $(", ", stringify!($field)),*),
            };

            fn id(&self) -> &$id {
                &self.id
            }

            fn cells(&self) -> Vec<Cell<'_>> {
                vec![self.id.cell(), $(self.$field.cell()),*]
            }

            fn read(cells: Cells<'_, '_>) -> Result<Self, Error> {
                let mut places = 0..;
                let mut next = |kind| cells(places.next()?, kind);
                let mut read = || Some(Self {
                    id: Field::of(next(<$id>::KIND)?)?,
                    $($field: Field::of(next(<$type>::KIND)?)?,)*
                });
                read().ok_or(Error::Damaged(Self::TABLE.label))
            }
        }
    };
}
pub(super) use record;

/// An index that the schema has: the column that is given, if any, and one or two that put the rest in order.
pub struct Index<R> {
    by: Option<&'static str>,
    order: &'static [&'static str],
    record: PhantomData<fn() -> R>,
}

impl<R> Copy for Index<R> {}

impl<R> Clone for Index<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Index<R> {
    pub const fn new(by: Option<&'static str>, order: &'static [&'static str]) -> Self {
        Self { by, order, record: PhantomData }
    }

    pub fn columns(&self) -> Vec<&'static str> {
        self.by.iter().chain(self.order).copied().collect()
    }

    /// The first `limit` whose given column has `value`.
    pub fn of(self, value: &impl Field, limit: usize) -> Range<'_, R> {
        Range {
            scan: Scan {
                by: self.by.map(|column| (column, value.cell())),
                ..self.first(limit).scan
            },
            record: PhantomData,
        }
    }

    pub fn first<'a>(&self, limit: usize) -> Range<'a, R> {
        let scan = Scan {
            by: None,
            order: self.order,
            after: Vec::new(),
            backwards: false,
            offset: 0,
            limit,
        };
        Range { scan, record: PhantomData }
    }
}

pub struct Scan<'a> {
    pub by: Option<(&'static str, Cell<'a>)>,
    pub order: &'static [&'static str],
    /// Values for the first of `order`, for both, or none.
    pub after: Vec<Cell<'a>>,
    pub backwards: bool,
    pub offset: usize,
    pub limit: usize,
}

impl<'a> Scan<'a> {
    /// Its conditions, with `prefix` before each column, and their values. `mark` spells the value of a place.
    pub fn conditions(
        &self,
        prefix: &str,
        mark: impl Fn(usize) -> String,
    ) -> (Vec<String>, Vec<Cell<'a>>) {
        let (mut conditions, mut values) = (Vec::new(), Vec::new());
        let mut test = |column: &str, sign: &str, value| {
            values.push(value);
            format!("{prefix}{column} {sign} {}", mark(values.len() - 1))
        };
        let (past, from) = if self.backwards { ("<", "<=") } else { (">", ">=") };
        conditions.extend(self.by.map(|(column, value)| test(column, "=", value)));
        match (self.order, &self.after[..]) {
            ([first, ..], &[value]) => conditions.push(test(first, past, value)),
            // The first test is the one that every planner can seek by.
            ([first, second], &[value, tie]) => conditions.extend([
                test(first, from, value),
                format!("({} OR {})", test(first, past, value), test(second, past, tie)),
            ]),
            _ => {}
        }
        (conditions, values)
    }

    /// The columns of its index.
    pub fn columns(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.by.map(|(column, _)| column).into_iter().chain(self.order.iter().copied())
    }

    pub fn ordering(&self, prefix: &str) -> String {
        let way = if self.backwards { " DESC" } else { "" };
        self.columns().map(|column| format!("{prefix}{column}{way}")).collect::<Vec<_>>().join(", ")
    }
}

pub struct Range<'a, R> {
    pub scan: Scan<'a>,
    record: PhantomData<fn() -> R>,
}

impl<'a, R> Range<'a, R> {
    /// Once for each ordering column, in their order.
    pub fn after<F: Field>(mut self, value: Option<&'a F>) -> Self {
        self.scan.after.extend(value.map(F::cell));
        self.scan.after.truncate(self.scan.order.len());
        self
    }

    pub fn backwards(mut self, backwards: bool) -> Self {
        self.scan.backwards = backwards;
        self
    }

    pub fn skip(mut self, offset: usize) -> Self {
        self.scan.offset = offset;
        self
    }
}
