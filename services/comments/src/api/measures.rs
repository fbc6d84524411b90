//! What moderators do to a user: bans, and erasure.

use axum::Json;
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::Routes;
use super::extract::{Body, Id, MAX_NOTE, Moderator, Params, Signed, check_text};
use super::pages::{List, NO_CURSOR, Paging};
use crate::login::is_user_id;
use crate::messages::Erase;
use crate::problem::{Outcome, Problem};
use crate::store::{AuditEntry, Session, User};
use crate::time::Time;

/// The start of the year 9000.
const FOR_GOOD: Time = Time(221_845_392_000_000_000);

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_bans))
        .routes(routes!(ban_user, unban_user))
        .routes(routes!(erase_other_user))
}

#[derive(Serialize, ToSchema)]
struct Banned {
    id: String,
    name: String,
    until: Option<Time>,
}

/// The end of the last ban that was read, and its user, in hex. The cursors of other lists hold a UUID.
#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Cursor(Time, String);

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let bytes = hex::decode(text).map_err(|_| NO_CURSOR)?;
        let (until, user) = bytes.split_first_chunk().ok_or(NO_CURSOR)?;
        // PostgreSQL takes no U+0000.
        Ok(Self(Time(i64::from_be_bytes(*until)), String::from_utf8_lossy(user).replace('\0', "")))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Place {
    #[param(minimum = 1, maximum = 100, default = 20)]
    limit: Option<u32>,
    #[param(maximum = 1000000)]
    offset: Option<u32>,
    /// The `next_cursor` of the page before.
    #[param(value_type = Option<String>, pattern = "^([0-9a-f]{2}){8,263}$")]
    cursor: Option<Cursor>,
}

/// List banned users, those whose bans end soonest first
#[utoipa::path(get, path = "/moderation/bans", security(("bearer" = [])), params(Place), responses((status = 200, body = List<Banned>)))]
async fn list_bans(
    Moderator(signed): Moderator,
    Params(Place { limit, offset, cursor }): Params<Place>,
) -> Outcome<Json<List<Banned>>> {
    let ((limit, offset), now) =
        (Paging { limit, offset, ..Paging::default() }.bounds()?, Time::now());
    let (after, user) = cursor.filter(|it| it.0 > now).map_or((now, None), |it| (it.0, Some(it.1)));
    let read = |mut session: Session| async move {
        let range = User::BANNED.first(limit + 1).after(Some(&after)).after(user.as_ref());
        let mut found = session.scan(range.skip(offset)).await?;
        let next_cursor = found.get(limit).map(|_| &found[limit - 1]).map(|last| {
            hex::encode(last.banned_until.unwrap_or(now).0.to_be_bytes()) + &hex::encode(&last.id)
        });
        found.truncate(limit);
        let view = |it: User| Banned {
            id: it.id,
            name: it.name,
            until: it.banned_until.filter(|it| *it != FOR_GOOD),
        };
        Ok(List { items: found.into_iter().map(view).collect(), next_cursor })
    };
    signed.read(read).await
}

#[derive(Deserialize, ToSchema)]
struct Ban {
    /// Default: for good.
    until: Option<Time>,
    #[serde(default)]
    #[schema(max_length = 1000, pattern = r"^[^\x00]*$")]
    note: String,
}

enum Measure {
    Ban(Option<Time>),
    Erase,
}

async fn take_measure(signed: Signed, id: String, measure: Measure, note: &str) -> Outcome<()> {
    check_text("note", note, MAX_NOTE)?;
    let id = Some(id).filter(|id| is_user_id(id)).ok_or_else(|| Problem::missing("user"))?;
    let take = || async {
        let mut change = signed.change("moderate a user").await?;
        change.sign_in(&[&signed.caller]).await?;
        let user: User = change
            .session()?
            .lock_one(id.clone())
            .await?
            .ok_or_else(|| Problem::missing("user"))?;
        let action = match measure {
            Measure::Ban(until) if until == user.banned_until => return Ok(()),
            Measure::Ban(banned_until) => {
                change.session()?.update(&[User { banned_until, ..user }]).await?;
                if banned_until.is_some() { "ban" } else { "unban" }
            }
            Measure::Erase => change.work.send(&Erase { id: user.id }).map(|()| "erase")?,
        };
        change
            .audit(
                action,
                Some(&signed.caller),
                AuditEntry { user_id: Some(id.clone()), note: note.into(), ..Default::default() },
            )
            .await?;
        change.commit().await
    };
    signed.site.attempt(take).await
}

/// Keep a user from posting, editing and reporting
#[utoipa::path(put, path = "/moderation/bans/{id}", security(("bearer" = [])), params(("id" = String, Path)), request_body = Ban, responses((status = 204)))]
async fn ban_user(
    Moderator(signed): Moderator,
    Id(id): Id<String>,
    Body(ban): Body<Ban>,
) -> Outcome<StatusCode> {
    take_measure(signed, id, Measure::Ban(ban.until.or(Some(FOR_GOOD))), &ban.note)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

/// Lift a ban
#[utoipa::path(delete, path = "/moderation/bans/{id}", security(("bearer" = [])), params(("id" = String, Path)), responses((status = 204)))]
async fn unban_user(Moderator(signed): Moderator, Id(id): Id<String>) -> Outcome<StatusCode> {
    take_measure(signed, id, Measure::Ban(None), "").await.map(|()| StatusCode::NO_CONTENT)
}

/// Erase a user, as they could themselves
#[utoipa::path(delete, path = "/moderation/users/{id}", security(("bearer" = [])), params(("id" = String, Path)), responses((status = 202)))]
async fn erase_other_user(Moderator(signed): Moderator, Id(id): Id<String>) -> Outcome<StatusCode> {
    take_measure(signed, id, Measure::Erase, "").await.map(|()| StatusCode::ACCEPTED)
}
