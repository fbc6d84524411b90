//! What is the caller's own: settings, follows, notifications, devices, and all their data.

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::routes;
use uuid::Uuid;

use super::extract::{Body, Id, Params, Signed};
use super::pages::{List, Paging};
use super::{Routes, discussions};
use crate::messages::Erase;
use crate::problem::{Outcome, Problem};
use crate::store::{Device, Discussion, Follow, Notification, Record, Session, User, derived_id};
use crate::time::Time;
use crate::views::{DiscussionView, NotificationView};
use crate::workers::push::{self, Target};

/// A further device takes the place of the oldest.
const MAX_DEVICES: usize = 20;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_user, erase_user))
        .routes(routes!(download_data))
        .routes(routes!(get_settings, change_settings))
        .routes(routes!(get_follow, follow, unfollow))
        .routes(routes!(list_followed))
        .routes(routes!(list_notifications))
        .routes(routes!(add_device, list_devices, remove_devices))
        .routes(routes!(remove_device))
        .routes(routes!(get_push_key))
}

impl Signed {
    pub async fn read<T, F: Future<Output = Outcome<T>>>(
        &self,
        read: impl FnOnce(Session) -> F,
    ) -> Outcome<Json<T>> {
        let _ticket = self.site.store.gate.admit()?;
        let session = self.site.store.read().await?;
        read(session).await.map(Json)
    }

    async fn user(&self) -> Outcome<User> {
        Ok(self
            .read(|mut session| async move { Ok(session.one(self.caller.id.clone()).await?) })
            .await?
            .0
            .unwrap_or_default())
    }

    fn follow_id(&self, discussion: Uuid) -> Uuid {
        derived_id(&[self.caller.id.as_bytes(), discussion.as_bytes()])
    }

    /// Removes those of `ids` that `is_meant`.
    async fn remove<R: Record>(
        &self,
        ids: Vec<R::Id>,
        is_meant: impl Fn(&R) -> bool,
    ) -> Outcome<usize> {
        let remove = || async {
            let mut change = self.change("change a setting").await?;
            change.sign_in(&[&self.caller]).await?;
            let found: Vec<R> =
                change.session()?.get(ids.clone()).await?.into_values().filter(&is_meant).collect();
            change.session()?.remove(&found).await?;
            change.commit().await.map(|()| found.len())
        };
        self.site.attempt(remove).await
    }
}

#[derive(Serialize, ToSchema)]
struct Profile {
    id: String,
    name: Option<String>,
    moderator: bool,
    banned_until: Option<Time>,
}

/// Read whom the token stands for
#[utoipa::path(get, path = "/user", security(("bearer" = [])), responses((status = 200, body = Profile)))]
async fn get_user(signed: Signed) -> Outcome<Json<Profile>> {
    let (banned_until, caller) =
        (signed.user().await?.banned_until.filter(|until| *until > Time::now()), signed.caller);
    Ok(Json(Profile {
        id: caller.id,
        name: caller.name,
        moderator: caller.is_moderator,
        banned_until,
    }))
}

/// Erase yourself
///
/// Your comments, name, follows, devices and notifications go within moments. Replies of others stay, under tombstones.
#[utoipa::path(delete, path = "/user", security(("bearer" = [])), responses((status = 202)))]
async fn erase_user(signed: Signed) -> Outcome<StatusCode> {
    signed.standing().await?.known()?;
    let erase = || async {
        let mut change = signed.change("erase a user").await?;
        change.work.send(&Erase { id: signed.caller.id.clone() })?;
        change.commit().await.map(|()| StatusCode::ACCEPTED)
    };
    signed.site.attempt(erase).await
}

/// Download all that the site holds of you
#[utoipa::path(get, path = "/user/data", security(("bearer" = [])), responses((status = 200, body = Object)))]
async fn download_data(signed: Signed) -> Outcome<Response> {
    signed.standing().await?.known()?;
    let (user, headers) = (
        signed.user().await?,
        [
            (CONTENT_TYPE, "application/json"),
            (CONTENT_DISPOSITION, "attachment; filename=comments.json"),
        ],
    );
    let data = crate::archive::personal::download(
        signed.site.store.clone(),
        User { id: signed.caller.id, ..user },
    );
    Ok((headers, axum::body::Body::from_stream(data)).into_response())
}

#[derive(Serialize, Deserialize, ToSchema)]
struct Settings {
    /// True at first. Followed discussions notify either way.
    enable_reply_notifications: bool,
}

/// Read your settings
#[utoipa::path(get, path = "/user/settings", security(("bearer" = [])), responses((status = 200, body = Settings)))]
async fn get_settings(signed: Signed) -> Outcome<Json<Settings>> {
    Ok(Json(Settings { enable_reply_notifications: !signed.user().await?.mutes_replies }))
}

/// Change your settings
#[utoipa::path(patch, path = "/user/settings", security(("bearer" = [])), request_body = Settings, responses((status = 200, body = Settings)))]
async fn change_settings(
    signed: Signed,
    Body(settings): Body<Settings>,
) -> Outcome<Json<Settings>> {
    let store = || async {
        let mut change = signed.change("change a setting").await?;
        change.sign_in(&[&signed.caller]).await?;
        let user = change.session()?.lock_one::<User>(signed.caller.id.clone()).await?;
        change
            .session()?
            .update(
                user.map(|it| User { mutes_replies: !settings.enable_reply_notifications, ..it })
                    .as_slice(),
            )
            .await?;
        change.commit().await
    };
    signed.site.attempt(store).await.map(|()| Json(settings))
}

#[derive(Serialize, ToSchema)]
struct Following {
    following: bool,
}

/// Read whether you follow a discussion
#[utoipa::path(get, path = "/discussions/{id}/follow", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 200, body = Following)))]
async fn get_follow(signed: Signed, Id(id): Id) -> Outcome<Json<Following>> {
    let follow = signed.follow_id(id);
    let read = |mut session: Session| async move {
        discussions::find(&mut session, id).await?;
        Ok(Following { following: session.one::<Follow>(follow).await?.is_some() })
    };
    signed.read(read).await
}

/// Hear of every new comment in a discussion
#[utoipa::path(post, path = "/discussions/{id}/follow", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 204)))]
async fn follow(signed: Signed, Id(id): Id) -> Outcome<StatusCode> {
    let follow = || async {
        let mut change = signed.change("follow a discussion").await?;
        // Later than every comment so far, whatever the clocks of other pods say.
        let creation_date = change.lock_discussion(id).await.map(|_| change.tick(id))?;
        change.sign_in(&[&signed.caller]).await?;
        change
            .session()?
            .add(&[Follow {
                id: signed.follow_id(id),
                user_id: signed.caller.id.clone(),
                discussion_id: id,
                creation_date,
            }])
            .await?;
        change.commit().await.map(|()| StatusCode::NO_CONTENT)
    };
    signed.site.attempt(follow).await
}

/// Stop following a discussion
#[utoipa::path(delete, path = "/discussions/{id}/follow", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 204)))]
async fn unfollow(signed: Signed, Id(id): Id) -> Outcome<StatusCode> {
    if signed.remove::<Follow>(vec![signed.follow_id(id)], |_| true).await? == 0 {
        _ = signed
            .read(|mut session| async move { discussions::find(&mut session, id).await })
            .await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

/// List the discussions that you follow
#[utoipa::path(get, path = "/user/followed-discussions", security(("bearer" = [])), params(Paging), responses((status = 200, body = List<DiscussionView>)))]
async fn list_followed(
    signed: Signed,
    Params(paging): Params<Paging>,
) -> Outcome<Json<List<DiscussionView>>> {
    let user = &signed.caller.id;
    let read = |mut session: Session| async move {
        let (follows, next_cursor) = paging.read(&mut session, Follow::BY_USER, user).await?;
        let mut found =
            session.get::<Discussion>(follows.iter().map(|it| it.discussion_id).collect()).await?;
        let found = follows
            .iter()
            .filter_map(|it| found.remove(&it.discussion_id))
            .filter(|it| !it.deleting)
            .collect();
        Ok(List { items: DiscussionView::all(&mut session, found).await?, next_cursor })
    };
    signed.read(read).await
}

/// List your notifications
///
/// They are kept for 90 days. Those of comments that are gone are left out, so a page may be short.
#[utoipa::path(get, path = "/user/notifications", security(("bearer" = [])), params(Paging), responses((status = 200, body = List<NotificationView>)))]
async fn list_notifications(
    signed: Signed,
    Params(paging): Params<Paging>,
) -> Outcome<Json<List<NotificationView>>> {
    let user = &signed.caller.id;
    let read = |mut session: Session| async move {
        let (found, next_cursor) = paging.read(&mut session, Notification::BY_USER, user).await?;
        Ok(List { items: NotificationView::all(&mut session, found).await?, next_cursor })
    };
    signed.read(read).await
}

#[derive(Serialize, ToSchema)]
#[schema(as = Device)]
struct DeviceView {
    id: Uuid,
    /// Of a browser.
    endpoint: Option<String>,
    /// Of an app.
    token: Option<String>,
    platform: Option<String>,
    creation_date: Time,
}

impl From<Device> for DeviceView {
    fn from(Device { id, target, creation_date, .. }: Device) -> Self {
        let Target { endpoint, token, platform, .. } =
            serde_json::from_str(&target).unwrap_or_default();
        Self { id, endpoint, token, platform, creation_date }
    }
}

/// Add a push target
///
/// A browser's `PushSubscription`, or an app's `token` for the site's relay. A target has one user: the last to add it.
#[utoipa::path(post, path = "/user/devices", security(("bearer" = [])), request_body = Target, responses((status = 201, body = DeviceView)))]
async fn add_device(
    signed: Signed,
    Body(target): Body<Target>,
) -> Outcome<(StatusCode, Json<DeviceView>)> {
    let (id, user) = (target.check(&signed.site.wiring)?, &signed.caller.id);
    let target = serde_json::to_string(&target).expect("it has string keys");
    let add = || async {
        let mut change = signed.change("add a device").await?;
        change.sign_in(&[&signed.caller]).await?;
        let session = change.session()?;
        let known = session.lock_one::<Device>(id).await?;
        let creation_date = known
            .as_ref()
            .filter(|it| it.user_id == *user)
            .map_or(Time::now(), |it| it.creation_date);
        let device = Device { id, user_id: user.clone(), target: target.clone(), creation_date };
        session.remove(known.as_slice()).await?;
        session
            .clear(Device::BY_USER.of(user, MAX_DEVICES).backwards(true).skip(MAX_DEVICES - 1))
            .await?;
        session.add(std::slice::from_ref(&device)).await?;
        change.commit().await.map(|()| (StatusCode::CREATED, Json(device.into())))
    };
    signed.site.attempt(add).await
}

/// List your push targets
#[utoipa::path(get, path = "/user/devices", security(("bearer" = [])), params(Paging), responses((status = 200, body = List<DeviceView>)))]
async fn list_devices(
    signed: Signed,
    Params(paging): Params<Paging>,
) -> Outcome<Json<List<DeviceView>>> {
    let user = &signed.caller.id;
    let read = |mut session: Session| async move {
        let (found, next_cursor) = paging.read(&mut session, Device::BY_USER, user).await?;
        Ok(List { items: found.into_iter().map(Into::into).collect(), next_cursor })
    };
    signed.read(read).await
}

/// Remove all your push targets
#[utoipa::path(delete, path = "/user/devices", security(("bearer" = [])), responses((status = 204)))]
async fn remove_devices(signed: Signed) -> Outcome<StatusCode> {
    let user = &signed.caller.id;
    let all = signed
        .read(|mut session| async move {
            Ok(session.scan(Device::BY_USER.of(user, 2 * MAX_DEVICES)).await?)
        })
        .await?;
    signed
        .remove::<Device>(all.iter().map(|it| it.id).collect(), |it| it.user_id == *user)
        .await
        .map(|_| StatusCode::NO_CONTENT)
}

/// Remove one push target
#[utoipa::path(delete, path = "/user/devices/{id}", security(("bearer" = [])), params(("id" = Uuid, Path)), responses((status = 204)))]
async fn remove_device(signed: Signed, Id(id): Id) -> Outcome<StatusCode> {
    let removed = signed.remove::<Device>(vec![id], |it| it.user_id == signed.caller.id).await?;
    if removed > 0 { Ok(StatusCode::NO_CONTENT) } else { Err(Problem::missing("device")) }
}

#[derive(Serialize, ToSchema)]
struct PushKey {
    /// In base64url.
    application_server_key: String,
}

/// Read the key that a browser subscribes to Web Push with
#[utoipa::path(get, path = "/user/push-key", security(("bearer" = [])), responses((status = 200, body = PushKey)))]
async fn get_push_key(signed: Signed) -> Outcome<Json<PushKey>> {
    Ok(Json(PushKey { application_server_key: push::Vapid::of(&signed.site.store).await?.public }))
}
