//! All that a site holds of one user, as one JSON object that is read a page at a time.

use bytes::Bytes;
use futures::stream::{BoxStream, iter, try_unfold};
use futures::{Stream, StreamExt};
use serde::Serialize;

use crate::store::*;
use crate::time::Time;

const PAGE: usize = 128;

type Piece = Result<Bytes, Error>;
/// A record's values for the ordering columns of its index, of which the first is a number or nothing.
type Place<R> = fn(&R) -> Option<i64>;

fn list<R: Record + Serialize>(
    store: &Store,
    user: &str,
    name: &str,
    index: Index<R>,
    place: Place<R>,
) -> BoxStream<'static, Piece> {
    let pages = try_unfold(
        (store.clone(), user.to_owned(), None::<R>),
        move |(store, user, last)| async move {
            let number = last.as_ref().and_then(place);
            let range =
                index.of(&user, PAGE).after(number.as_ref()).after(last.as_ref().map(R::id));
            let mut page = store.read().await?.scan(range).await?;
            let mut text = serde_json::to_vec(&page).expect("a record has string keys");
            text.pop();
            text[0] = if last.is_some() { b',' } else { b' ' };
            Ok(page.pop().map(|last| (text.into(), (store, user, Some(last)))))
        },
    );
    iter([Ok(format!(",\n\"{name}\": [").into())])
        .chain(pages)
        .chain(iter([Ok("]".into())]))
        .boxed()
}

pub fn download(store: Store, user: User) -> impl Stream<Item = Piece> {
    let (store, id) = (&store, &user.id);
    let start = format!("{{\"date\": \"{}\",\n\"user\": {}", Time::now(), serde_json::json!(user));
    let lists = [
        list(store, id, "discussions", Discussion::BY_AUTHOR, |_| None),
        list(store, id, "comments", Comment::BY_AUTHOR, |_| None),
        list(store, id, "follows", Follow::BY_USER, |it| Some(it.creation_date.0)),
        list(store, id, "devices", Device::BY_USER, |it| Some(it.creation_date.0)),
        list(store, id, "notifications", Notification::BY_USER, |it| Some(it.number)),
        list(store, id, "reports", Report::BY_USER, |_| None),
    ];
    iter([Ok(start.into())]).chain(iter(lists).flatten()).chain(iter([Ok("}\n".into())]))
}
