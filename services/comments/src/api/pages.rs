//! Lists in pages, and public pages on their way out: through the cache, with an ETag, and compressed.

use std::borrow::Borrow;
use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::response::Response;
use graff_runtime::headers::{accepts, list_items};
use http::header::*;
use http::request::Parts;
use http::{Method, Request, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::extract::bearer;
use crate::Site;
use crate::cache::{Need, Page};
use crate::login::claimed_user;
use crate::problem::{Outcome, Problem};
use crate::store::{
    AuditEntry, Comment, Device, Discussion, Field, Follow, Index, Notification, Range, Record,
    Review, Session,
};

const LIMIT: u32 = 20;
const MAX_LIMIT: u32 = 100;
const MAX_OFFSET: u32 = 1_000_000;
/// A page ends early once it has so many bytes of text.
const MAX_TEXT: usize = 512 << 10;
/// Less fits one packet anyway.
const WORTH_GZIP: usize = 1024;
pub const NO_CURSOR: &str = "it is no next_cursor of this service";
const JSON: &str = "application/json";

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Oldest,
    Newest,
}

/// The order of a list, and the place of the last item that was read.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor(Order, i64, Uuid);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let order = [("o", Order::Oldest), ("n", Order::Newest)]
                .into_iter()
                .find(|(mark, _)| text.starts_with(mark))?
                .1;
            let digits = Some(&text[1..]).filter(|it| {
                it.len() == 48 && it.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
            })?;
            Some(Self(
                order,
                u64::from_str_radix(&digits[..16], 16).ok()?.cast_signed(),
                digits[16..].parse().ok()?,
            ))
        };
        parse().ok_or(NO_CURSOR)
    }
}

/// A record that is listed by a number and its id.
pub trait Placed: Record<Id = Uuid> {
    fn place(&self) -> i64;

    /// Of its text, in bytes.
    fn size(&self) -> usize {
        0
    }

    fn cursor(&self, order: Order) -> String {
        format!(
            "{}{:016x}{}",
            if order == Order::Newest { 'n' } else { 'o' },
            self.place(),
            self.id().simple()
        )
    }
}

macro_rules! by_date {
    ($($record:ty $(| $text:ident)?),*) => {
        $(impl Placed for $record {
            fn place(&self) -> i64 {
                self.creation_date.0
            }

            $(fn size(&self) -> usize {
                self.$text.len()
            })?
        })*
    };
}
by_date!(Discussion | content, Comment | content, Follow, Device, Review, AuditEntry);

impl Placed for Notification {
    fn place(&self) -> i64 {
        self.number
    }
}

#[derive(Clone, Copy, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    #[param(minimum = 1, maximum = 100, default = 20)]
    pub limit: Option<u32>,
    /// Items to pass over. A cursor is quicker, and neither skips nor repeats when the list changes.
    #[param(maximum = 1000000)]
    pub offset: Option<u32>,
    /// The `next_cursor` of the page before, which also fixes the order.
    #[param(value_type = Option<String>, pattern = "^[no][0-9a-f]{48}$")]
    pub cursor: Option<Cursor>,
    #[param(inline)]
    pub order: Option<Order>,
}

#[derive(Serialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    pub next_cursor: Option<String>,
}

impl<T> List<T> {
    pub fn whole(items: Vec<T>) -> Self {
        Self { items, next_cursor: None }
    }
}

impl Paging {
    /// The limit and the offset.
    pub fn bounds(&self) -> Outcome<(usize, usize)> {
        match (self.limit.unwrap_or(LIMIT), self.offset.unwrap_or(0)) {
            (limit @ 1..=MAX_LIMIT, offset @ ..=MAX_OFFSET) => {
                Ok((limit as usize, offset as usize))
            }
            (_, ..=MAX_OFFSET) => {
                Err(Problem::invalid("limit", format!("it must be from 1 to {MAX_LIMIT}")))
            }
            _ => Err(Problem::invalid(
                "offset",
                format!("it may be up to {MAX_OFFSET}; use a cursor"),
            )),
        }
    }

    fn order(&self) -> Order {
        self.cursor.map(|it| it.0).or(self.order).unwrap_or_default()
    }

    /// The page of those whose given column in `index` has `value`, and one more.
    pub fn range<'a, R>(&'a self, index: Index<R>, value: &'a impl Field) -> Outcome<Range<'a, R>> {
        let ((limit, offset), cursor) = (self.bounds()?, self.cursor.as_ref());
        let range =
            index.of(value, limit + 1).after(cursor.map(|it| &it.1)).after(cursor.map(|it| &it.2));
        Ok(range.backwards(self.order() == Order::Newest).skip(offset))
    }

    /// Cuts what was found in a [`Self::range`] down to the page, and gives the next cursor.
    pub fn cut<R: Placed>(&self, found: &mut Vec<impl Borrow<R>>) -> Outcome<Option<String>> {
        let (limit, _) = self.bounds()?;
        let sizes = found.iter().map(|it| it.borrow().size());
        let mut sums = sizes.scan(0, |sum, size| Some(std::mem::replace(sum, *sum + size)));
        let limit = sums.position(|before| before > MAX_TEXT).unwrap_or(limit).min(limit);
        let next = found.get(limit).map(|_| found[limit - 1].borrow().cursor(self.order()));
        found.truncate(limit);
        Ok(next)
    }

    /// The page and the next cursor.
    pub async fn read<R: Placed>(
        &self,
        session: &mut Session,
        index: Index<R>,
        value: &impl Field,
    ) -> Outcome<(Vec<R>, Option<String>)> {
        let mut found = session.scan(self.range(index, value)?).await?;
        self.cut::<R>(&mut found).map(|next| (found, next))
    }
}

fn key(uri: &Uri) -> &str {
    uri.path_and_query().map_or("", |it| it.as_str())
}

pub fn respond(
    page: &Page,
    asked: &HeaderMap,
    media_type: &'static str,
    control: &'static str,
) -> Response {
    let is_known = list_items(asked, &IF_NONE_MATCH)
        .any(|it| it == b"*" || it.strip_prefix(b"W/").unwrap_or(it) == &page.etag.as_bytes()[2..]);
    let gzips = !is_known && page.body.len() > WORTH_GZIP && accepts(asked, b"gzip");
    let mut response = Response::new(match (is_known, gzips) {
        (true, _) => Default::default(),
        (_, true) => page.gzipped().into(),
        _ => page.body.clone().into(),
    });
    *response.status_mut() = if is_known { StatusCode::NOT_MODIFIED } else { StatusCode::OK };
    let headers = response.headers_mut();
    headers.reserve(8);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    headers.insert(ETAG, page.etag.clone());
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(control));
    headers.extend(gzips.then(|| (CONTENT_ENCODING, HeaderValue::from_static("gzip"))));
    response
}

/// A gateway may keep a hot page for a second, but not for a reader who may have just written.
fn control(is_hot: bool, asked: &HeaderMap) -> &'static str {
    match (asked.contains_key(AUTHORIZATION), is_hot) {
        (true, _) => "private, no-cache",
        (_, true) => "public, max-age=0, s-maxage=1",
        _ => "public, no-cache",
    }
}

/// The answer to an anonymous read of a hot page, without routing it.
pub fn from_memory<B>(site: &Site, request: &Request<B>) -> Option<Response> {
    let asked = Some(request.headers())
        .filter(|it| request.method() == Method::GET && !it.contains_key(AUTHORIZATION))?;
    let page = site.cache.fresh(key(request.uri()).strip_prefix(super::PREFIX)?)?;
    site.metrics.cache_hits.inc();
    Some(respond(&page, asked, JSON, control(true, asked)))
}

/// A request for a page that is the same for every reader.
pub struct Public {
    site: Arc<Site>,
    uri: Uri,
    headers: HeaderMap,
}

impl FromRequestParts<Arc<Site>> for Public {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Infallible> {
        Ok(Self {
            site: site.clone(),
            uri: parts.uri.clone(),
            headers: std::mem::take(&mut parts.headers),
        })
    }
}

impl Public {
    pub fn query(&self) -> &str {
        self.uri.query().unwrap_or_default()
    }

    pub async fn serve<F>(
        self,
        load: impl Fn(Session) -> F + Clone + Send + 'static,
    ) -> Outcome<Response>
    where
        F: Future<Output = Outcome<Page>> + Send + 'static,
    {
        // The news of a write through another pod may still be on its way.
        let need = match self
            .site
            .peers
            .as_ref()
            .zip(bearer(&self.headers))
            .and_then(|(peers, token)| Some((peers, claimed_user(token)?)))
        {
            Some((peers, user)) if peers.may_have_written(&user).await => Need::Latest,
            _ => Need::Recent,
        };
        let load = |site: Arc<Site>| {
            let load = load.clone();
            async move {
                let session = site.store.read().await?;
                load(session).await
            }
        };
        let (page, is_hot) = self.site.page(key(&self.uri), need, load).await?;
        Ok(respond(&page, &self.headers, JSON, control(is_hot, &self.headers)))
    }
}
